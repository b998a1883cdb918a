"""A manifest gives the right result, a warning or an error."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

from kube_model.objects import with_metadata
from kube_model.patch import merge
from kube_model.trace import PodCreated, PodDeleted, Released
from reference.mutate import UNCHECKED, lab_refusal, mutants, objects_in
from schedlab.experiment.load import load_experiment
from schedlab.inputs import unmodelled
from schedlab.inputs.errors import InputError
from schedlab.inputs.files import File
from schedlab.inputs.manifests import read_manifests
from schedlab.scheduling.load import load_config
from schedlab.session import Session
from schedlab.timeline.plan import make_plan
from tests.files.test_explain_agrees import of_kind
from tests.lab import ROOT, apply, node, plan_of, pod, pod_spec, pool, profiles, thing, workload

VALIDATION = Path(__file__).with_name("validation")


def warnings_about(folder, *objects):
    return plan_of(json.dumps({"nodes": [pool()], "timeline": [apply(0, *objects)]}), folder).source.warnings


def with_container(**fields):
    return {"containers": [{"name": "app", "image": "app:1", **fields}]}


# Nodes and controllers.


@pytest.mark.parametrize(("request_", "running"), [("1Gi", 1), ("101Gi", 0)])
def test_nodes_have_ephemeral_storage(lab, request_, running):
    run = lab(nodes=[pool()], timeline=[{"load": {"requests": {"ephemeral-storage": request_}}}])
    assert run["pods.running"] == running


def test_a_written_node_without_ephemeral_storage_gets_a_warning(lab):
    run = lab(timeline=[apply(0, node("n")), {"load": {"requests": {"ephemeral-storage": "1Gi"}}}])
    assert "which no node has" in run.warnings[0]


def test_a_replication_controller_adopts_replaces_and_scales(lab):
    def controller(replicas):
        return of_kind("ReplicationController", pod_spec(), replicas=replicas)

    steps = [
        apply(0, pod("orphan", labels={"app": "w"}), controller(3)),
        {"at": 10, "delete": {"name": "orphan"}},
        {"at": 20, "expect": ["workloads.default/w.serving == 3"]},
        apply(30, controller(1)),
    ]
    run = lab(nodes=[pool()], timeline=steps)
    assert [int(at) for at in run.times(PodCreated)] == [0, 0, 0, 10]
    assert run["expectations"][0]["held"]
    assert run.objects("ReplicationController")["w"]["status"]["readyReplicas"] == len(run.placement()) == 1
    deleted = lab(
        nodes=[pool()], timeline=[steps[0], {"at": 9, "delete": {"kind": "ReplicationController", "name": "w"}}]
    )
    assert deleted.placement() == {}


def test_a_replication_controller_with_a_new_selector_releases_its_pods(lab):
    def controller(version):
        return of_kind("ReplicationController", pod_spec(), {"version": version}, selector={"version": version})

    run = lab(nodes=[pool()], timeline=[apply(0, controller("1")), apply(9, controller("2"))])
    pods = [obj["metadata"] for obj in run.objects("Pod").values()]
    assert {each["labels"]["version"]: "ownerReferences" in each for each in pods} == {"1": False, "2": True}


TEMPLATE = {"template": {"spec": pod_spec()}}
OPERATORS = [
    thing("jobset.x-k8s.io/v1alpha2", "JobSet", "a", spec={"replicatedJobs": [{"template": {"spec": TEMPLATE}}]}),
    thing("argoproj.io/v1alpha1", "Rollout", "a", spec={"workloadRef": {"name": "web"}}),
    thing("argoproj.io/v1alpha1", "Workflow", "a", spec={"templates": [{"container": {"image": "a"}}]}),
    thing("apps.kruise.io/v1beta1", "StatefulSet", "a", spec=TEMPLATE),
    thing("monitoring.coreos.com/v1", "Prometheus", "a", spec={"replicas": 2}),
]


@pytest.mark.parametrize("obj", OPERATORS, ids=lambda obj: obj["kind"])
def test_a_workload_without_a_controller_gets_a_warning(tmp_path, obj):
    [warning] = warnings_about(tmp_path, obj)
    assert f"no controller for a {obj['kind']}, so it makes no pods" in warning


def test_an_object_that_makes_no_pods_gets_no_warning(tmp_path):
    definition = thing("apiextensions.k8s.io/v1", "CustomResourceDefinition", "a", spec={"default": pod_spec()})
    assert warnings_about(tmp_path, definition, thing("example.com/v1", "Route", "a", spec={"host": "a"})) == []


def test_apply_gives_its_namespace_to_the_objects_that_name_none(lab):
    run = lab(timeline=[apply(0, node("n"), pod("a"), pod("b", namespace="default")) | {"namespace": "shop"}])
    assert {name: obj["metadata"]["namespace"] for name, obj in run.objects("Pod").items()} == {
        "a": "shop",
        "b": "default",
    }
    assert load_experiment(run.folder).experiment.timeline[0].namespace == "shop"


def test_only_apply_takes_a_namespace(tmp_path):
    with pytest.raises(InputError, match="only `apply` takes this key"):
        plan_of("timeline: [{load: {}, namespace: shop}]", tmp_path)


@pytest.mark.parametrize("name", ["podGroupRejectPercentage", "podGroupRejectThreshold"])
def test_coscheduling_gives_up_early_under_either_name(lab, name):
    def reason(**args):
        plugins = {"multiPoint": {"enabled": [{"name": "Coscheduling"}]}}
        config = profiles({"plugins": plugins, "pluginConfig": [{"name": "Coscheduling", "args": args}]})
        group = thing("scheduling.x-k8s.io/v1alpha1", "PodGroup", "g", spec={"minMember": 2})
        members = [pod(member, 1, labels={"scheduling.x-k8s.io/pod-group": "g"}) for member in "ab"]
        run = lab(nodes=[pool()], scheduler={"config": config}, timeline=[apply(0, group, *members)], duration=5)
        return json.dumps(run.objects("Pod"))

    assert "of PodGroup default/g fits nowhere" in reason(**{name: 20})
    assert "of PodGroup default/g fits nowhere" not in reason(**{name: 60})


def test_coscheduling_refuses_both_names_at_once():
    args = {"podGroupRejectPercentage": 20, "podGroupRejectThreshold": 30}
    with pytest.raises(InputError, match="another name"):
        load_config(profiles({"pluginConfig": [{"name": "Coscheduling", "args": args}]}), ROOT, str, [])


# Keys that are given twice. kubectl 1.34.3 gives these results.

HEAD = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: m}\n"
JSON = '{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "m"}, "data": {"a": "1"}, "data": {"b": "2"}}'
TWICE = {
    "a value": (HEAD + "data: {b: '1', b: '2'}", {"b": "2"}),
    "a whole map": (HEAD + "data: {a: '1'}\ndata: {b: '2'}", {"b": "2"}),
    "JSON": (JSON, {"b": "2"}),
    "JSON values in a row": (JSON + "\n{}", {"b": "2"}),
    "a merge below the key": (
        HEAD + "x: &x {a: merged, b: merged}\ndata: {a: own, <<: *x, b: own}",
        {"a": "merged", "b": "own"},
    ),
}


@pytest.mark.parametrize(("text", "data"), TWICE.values(), ids=TWICE)
def test_the_last_value_counts_with_a_warning(text, data):
    warnings = []
    [manifest] = read_manifests(File("f", text.encode()), warnings)
    assert (manifest.object["data"], ["The last value counts" in each for each in warnings]) == (data, [True])


def test_two_objects_without_a_separator_get_advice():
    warnings = []
    read_manifests(File("f", (HEAD + HEAD).encode()), warnings)
    assert "f:4:" in warnings[0]
    assert "Put a line with --- between objects" in warnings[0]


def test_an_experiment_may_repeat_a_key_only_inside_its_manifests(tmp_path):
    inline = "nodes: [{}]\ntimeline: [{apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: a, name: b}}}]"
    assert '"name" is given twice' in plan_of(inline, tmp_path).source.warnings[0]
    with pytest.raises(InputError, match='"seed" is given twice'):
        plan_of("seed: 1\nseed: 2", tmp_path)


# What the real server refuses.


@pytest.mark.parametrize("obj", objects_in(VALIDATION / "objects.yaml"), ids=lambda obj: obj["kind"])
def test_whatever_the_real_server_refused_is_refused_or_gets_a_warning(obj):
    taken = set((VALIDATION / "taken.txt").read_text().splitlines())
    (label, _), *changed = mutants(obj)
    assert (label in taken, lab_refusal(obj)) == (True, "")
    refused = [mutant for mutant in changed if mutant.label not in taken and not UNCHECKED.search(mutant.label)]
    assert refused
    assert [mutant.label for mutant in refused if not lab_refusal(mutant.object)] == []


MOUNT = workload("StatefulSet", "db", with_container(volumeMounts=[{"name": "data", "mountPath": "/d"}]))
REFUSED = {
    'the pod has no volume "data"': MOUNT,
    "has no PodSecurityPolicy in policy/v1beta1": thing("policy/v1beta1", "PodSecurityPolicy", "a"),
    "Use networking.k8s.io/v1": thing("extensions/v1beta1", "Ingress", "a"),
    "Use rbac.authorization.k8s.io/v1": thing("rbac.authorization.k8s.io/v1beta1", "Role", "a"),
    'Did you mean "ConfigMap"': thing("v1", "Configmap", "a"),
    "needs an equal limit": pod("p", **with_container(resources={"requests": {"example.com/gpu": 1}})),
}


@pytest.mark.parametrize("words", REFUSED)
def test_the_error_says(tmp_path, words):
    with pytest.raises(InputError, match=words):
        warnings_about(tmp_path, REFUSED[words])


def test_a_mistake_that_does_not_affect_scheduling_gets_a_warning(tmp_path):
    [warning] = warnings_about(tmp_path, pod("p", containers=[{"name": "c"}]))
    assert 'Kubernetes would refuse this: "image" is missing' in warning


def test_a_dump_and_a_finished_run_may_have_what_is_now_refused(lab, tmp_path):
    assert lab(nodes=[pool()], timeline=[apply(0, with_metadata(MOUNT, uid="u"))])["pods.running"] == 1
    folder = shutil.copytree(lab().folder, tmp_path / "stored")
    old = [
        MOUNT,
        thing("batch/v1beta1", "CronJob", "c", spec={}),
        thing("example.com/v1", "A", "a", spec={"n": 10**30}),
    ]
    (folder / "experiment.yaml").write_text(yaml.dump({"nodes": [pool()], "timeline": [apply(0, *old)]}))
    summary = Session(make_plan(load_experiment(folder)), tmp_path / "again").finish().summary
    assert summary["pods"]["running"] == 1
    assert "no volume" in summary["warnings"][0]


# Fields that affect placement, timing or availability.


def test_a_pod_fails_at_its_deadline(lab):
    run = lab(nodes=[pool()], timeline=[apply(0, pod("p", activeDeadlineSeconds=20))])
    status = run.objects("Pod")["p"]["status"]
    assert (status["phase"], status["reason"], round(*run.times(Released))) == ("Failed", "DeadlineExceeded", 21)


def test_a_sleep_before_the_stop_delays_it(lab):
    sleeper = pod("p", **with_container(lifecycle={"preStop": {"sleep": {"seconds": 15}}}))
    run = lab(nodes=[pool()], timeline=[apply(0, sleeper), {"at": 10, "delete": {"name": "p"}}])
    assert (round(*run.times(PodDeleted)), run.warnings) == (26, [])


EXEC = {"exec": {"command": ["a"]}}
UNMODELLED = {
    "resourceClaims": {"resourceClaims": [{"name": "a", "resourceClaimName": "a"}]},
    "gcePersistentDisk": {"volumes": [{"name": "a", "gcePersistentDisk": {"pdName": "a"}}]},
    "os.name": {"os": {"name": "windows"}},
    "sysctls": {"securityContext": {"sysctls": [{"name": "net.core.somaxconn", "value": "1"}]}},
    "readinessGates": {"readinessGates": [{"conditionType": "a"}]},
    "initContainers": {"initContainers": [{"name": "a", "image": "a"}]},
    "postStart": with_container(lifecycle={"postStart": EXEC}),
    "preStop.exec": with_container(lifecycle={"preStop": EXEC}),
    "periodSeconds": with_container(readinessProbe=EXEC | {"periodSeconds": 30}),
    "livenessProbe": with_container(livenessProbe=EXEC),
    "imagePullPolicy": with_container(imagePullPolicy="Never"),
    "restartPolicy": with_container(restartPolicy="Never"),
    "ephemeral-storage": with_container(resources={"limits": {"ephemeral-storage": "1Gi"}}),
    "sizeLimit": {"volumes": [{"name": "a", "emptyDir": {"sizeLimit": "1Gi"}}]},
}


@pytest.mark.parametrize("field", UNMODELLED)
def test_a_field_that_is_not_modelled_gets_one_warning_for_all_objects(tmp_path, field):
    spec = merge(pod_spec(), UNMODELLED[field])
    [warning] = warnings_about(tmp_path, of_kind("Deployment", spec), of_kind("Job", spec))
    assert f"{field}: " in warning
    assert warning.endswith("1 more object(s) have this too.")


def test_the_docs_list_every_field_and_kind_that_is_not_modelled():
    page = (ROOT / "docs" / "files.md").read_text()
    names = [name.rpartition(".")[2] for field in unmodelled.FIELDS for name in field.fields.split()]
    assert len(UNMODELLED) == len(unmodelled.FIELDS)
    assert [name for name in [*names, *unmodelled.KINDS] if f"{name}`" not in page] == []


def test_an_annotation_that_gives_the_time_ends_the_warning(tmp_path):
    slow = pod("p", annotations={"schedlab/startup": "30s"}, **UNMODELLED["initContainers"])
    assert warnings_about(tmp_path, slow) == []


def test_an_object_that_a_pod_needs_and_no_step_creates_gets_a_warning(tmp_path):
    sources = [{"secretRef": {"name": "keys"}}, {"configMapRef": {"name": "extra", "optional": True}}]
    needy = pod("p", serviceAccountName="robot", **with_container(envFrom=sources))
    [warning] = warnings_about(tmp_path, needy, thing("v1", "ServiceAccount", "robot"))
    assert "no step creates Secret default/keys." in warning
