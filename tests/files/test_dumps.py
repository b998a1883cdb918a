"""A dump keeps its state, in every form that kubectl writes."""

import json

import pytest
import yaml

from kube_model.objects import condition_of, with_metadata
from kube_model.trace import PodChanged, PodDeleted
from schedlab.explain.output import as_json
from schedlab.explain.questions import pending_pods
from schedlab.explain.reading import read_snapshot
from schedlab.inputs.errors import InputError
from tests.files.test_explain_agrees import claim_spec, of_kind, storage_class, text_of
from tests.lab import Finished, apply, command, node, plan_of, pod, pod_spec, pool, thing, workload

EARLIER, NOW = "2026-03-01T00:00:00Z", "2026-03-01T01:00:00Z"


def dumped(obj, owner=None, **status):
    obj = with_metadata(obj, uid=f"{obj['kind']}-{obj['metadata']['name']}".lower(), creationTimestamp=EARLIER)
    if owner:
        reference = {"apiVersion": "batch/v1", "kind": "Job", "name": owner, "uid": f"job-{owner}", "controller": True}
        obj = with_metadata(obj, ownerReferences=[reference])
    return obj | {"status": obj.get("status", {}) | status}


def conditions(**statuses):
    return [{"type": name, "status": status} for name, status in statuses.items()]


def dumped_node(name, ready="True", *others, **spec):
    heartbeat = {"type": "Ready", "status": ready, "lastHeartbeatTime": NOW}
    return dumped(node(name, **spec), conditions=[heartbeat, *others])


def container(state, ready=False):
    return [{"name": "app", "ready": ready, "restartCount": 7, "state": state}]


def waiting(reason):
    return container({"waiting": {"reason": reason}})


UNREADY = conditions(Ready="False", ContainersReady="False")
HEALTHY = {"phase": "Running", "conditions": conditions(Ready="True", ContainersReady="True")}
CRASHING = {"phase": "Running", "conditions": UNREADY, "containerStatuses": waiting("CrashLoopBackOff")}
STUCK = {
    "a crash loop": CRASHING,
    "a missing image": {"phase": "Pending", "containerStatuses": waiting("ImagePullBackOff")},
    "a failing init container": {"phase": "Pending", "initContainerStatuses": waiting("CrashLoopBackOff")},
    "an hour of ContainerCreating": {"phase": "Pending", "containerStatuses": waiting("ContainerCreating")},
    "a failing probe": {"phase": "Running", "conditions": UNREADY, "containerStatuses": container({"running": {}})},
    "a closed readiness gate": {"phase": "Running", "conditions": conditions(Ready="False", ContainersReady="True")},
}


def is_ready(obj):
    return condition_of(obj, "Ready").get("status") == "True"


@pytest.mark.parametrize("status", STUCK.values(), ids=STUCK)
def test_a_pod_that_was_stuck_stays_so_and_keeps_its_room(lab, status):
    objects = [dumped_node("n"), dumped(pod("p", 3, nodeName="n"), **status), pod("next", 2)]
    reboot = {"at": 60, "fault": {"kind": "powerOff", "target": "node/n", "for": 20}}
    run = lab(timeline=[apply(0, *objects), reboot, {"at": 100, "heal": "all"}], duration="10m")
    assert run.objects("Pod")["p"]["status"].items() >= status.items()
    assert run.placement() == {"p": "n", "next": None}
    assert "stay so until they are deleted: default/p" in run.warnings[0]


def test_a_pod_that_was_only_starting_becomes_ready(lab):
    starting = dumped(
        pod("p", nodeName="n"), phase="Pending", startTime=NOW, containerStatuses=waiting("PodInitializing")
    )
    run = lab(timeline=[apply(0, dumped_node("n"), starting)])
    assert (run["pods.ready"], run.warnings) == (1, [])


def test_a_budget_that_unready_pods_have_used_up_blocks_a_drain(lab):
    budget = thing("policy/v1", "PodDisruptionBudget", "b", spec={"minAvailable": 1, "selector": {}})
    pods = [dumped(pod(name, nodeName="n"), **CRASHING) for name in "ab"]
    run = lab(
        timeline=[apply(0, dumped_node("n"), budget, *pods), {"at": 10, "drain": {"target": "node/n", "timeout": 30}}]
    )
    assert (run["evictions.api"], run["pods.ready"]) == (0, 0)
    assert "the dump has on a node, and not Ready" in run["answer"][-1]["text"]


def test_a_pod_that_was_stuck_in_its_deletion_keeps_its_room(lab):
    stuck = with_metadata(dumped(pod("p", 3, nodeName="n"), **HEALTHY), deletionTimestamp=EARLIER)
    steps = [apply(0, dumped_node("n"), stuck, pod("next", 2))]
    assert lab(timeline=steps).placement() == {"p": "n", "next": None}
    assert lab(timeline=[*steps, {"at": 9, "delete": {"name": "p", "force": True}}]).placement() == {"next": "n"}


def test_a_dump_without_a_default_class_gets_none_from_the_lab(lab):
    claims = [{"metadata": {"name": "d"}, "spec": claim_spec(None)}]
    objects = [
        dumped_node("n"),
        dumped(storage_class("gp2")),
        workload("StatefulSet", "db", pod_spec(), volumeClaimTemplates=claims),
    ]
    assert lab(timeline=[apply(0, *objects)]).placement() == {"db-0": None}
    assert "fits nowhere" in text_of(*objects)


def test_a_dumped_job_without_a_selector_runs(lab):
    assert lab(timeline=[apply(0, dumped_node("n"), dumped(of_kind("Job", pod_spec())))])["jobs.complete"] == 1


def test_deleting_a_static_pod_gets_a_warning(lab):
    static = dumped(pod("p", nodeName="n", annotations={"kubernetes.io/config.mirror": "a"}), **HEALTHY)
    assert (
        "static pod"
        in lab(timeline=[apply(0, dumped_node("n"), static), {"at": 9, "delete": {"name": "p"}}]).warnings[0]
    )


def test_a_stuck_pod_can_be_deleted(lab):
    objects = [dumped_node("n"), dumped(pod("p", nodeName="n"), **CRASHING)]
    assert lab(timeline=[apply(0, *objects), {"at": 5, "delete": {"name": "p"}}]).objects("Pod") == {}


def test_a_stuck_rollout_stays_stuck(lab):
    web = workload("Deployment", "web", pod_spec(), replicas=3)
    before = lab(nodes=[pool()], timeline=[apply(0, web), {"at": 9, "rollout": {"deployment": "web"}}], duration=9.5)
    pods = [obj if is_ready(obj) else obj | {"status": CRASHING} for obj in before.objects("Pod").values()]
    others = [obj for kind in ("Node", "ReplicaSet", "Deployment") for obj in before.objects(kind).values()]
    after = lab(timeline=[apply(0, *pods, *others)], duration="20m")
    assert (after.placement(), len(pods)) == (before.placement(), 4)
    assert condition_of(after.objects("Deployment")["web"], "Progressing")["reason"] == "ProgressDeadlineExceeded"
    assert "1 for an unfinished rollout of default/web" in after["answer"][0]["text"]


TOLERATES_ALL = [{"operator": "Exists"}]
MARKED = {"phase": "Running", "conditions": conditions(Ready="False", ContainersReady="True")}


@pytest.mark.parametrize("ready", ["False", "Unknown"])
def test_a_node_that_was_not_ready_stays_so_until_everything_is_healed(lab, ready):
    objects = [
        dumped_node("up", cpu=1),
        dumped_node("down", ready),
        dumped(pod("daemon", nodeName="down", tolerations=TOLERATES_ALL), **MARKED),
        pod("big", 2),
    ]
    crash = {"at": 30, "fault": {"kind": "crash", "target": "apiserver", "for": 5}}
    waited = lab(timeline=[apply(0, *objects), crash], duration="10m")
    assert condition_of(waited.objects("Node")["down"], "Ready")["status"] == ready
    assert (waited["pods.ready"], waited.placement()["big"]) == (0, None)
    healed = lab(timeline=[apply(0, *objects), {"at": 600, "heal": "all"}])
    assert (healed["pods.ready"], healed.placement()["big"], len(healed.warnings)) == (2, "down", 1)


def test_a_node_under_pressure_stays_so_and_keeps_its_pods(lab):
    objects = [dumped_node("n", "True", *conditions(DiskPressure="True")), dumped(pod("old", nodeName="n"), **HEALTHY)]
    steps = [apply(0, *objects, pod("new"))]
    assert lab(timeline=steps, duration="10m").placement() == {"old": "n", "new": None}
    assert lab(timeline=[*steps, {"at": 60, "heal": "all"}]).placement() == {"old": "n", "new": "n"}


def test_a_claim_that_had_no_volume_gets_none_until_everything_is_healed(lab):
    objects = [
        dumped_node("n"),
        dumped(storage_class("broken", mode="Immediate")),
        dumped(thing("v1", "PersistentVolumeClaim", "data", spec=claim_spec("broken")), phase="Pending"),
        dumped(pod("p", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])),
    ]
    assert lab(timeline=[apply(0, *objects)]).placement() == {"p": None}
    assert lab(timeline=[apply(0, *objects), {"at": 60, "heal": "all"}]).placement() == {"p": "n"}


RUNNING = {
    "its node has lost the label that it selects": dumped(pod("p", nodeName="n", nodeSelector={"a": "b"}), **HEALTHY),
    "its node has become too small": dumped(pod("p", 9, nodeName="n"), **HEALTHY),
    "it runs for a Job": dumped(pod("p", nodeName="n", restartPolicy="Never"), owner="train", **HEALTHY),
}


@pytest.mark.parametrize("running", RUNNING.values(), ids=RUNNING)
def test_a_running_pod_goes_on_although(lab, running):
    run = lab(timeline=[apply(0, dumped_node("n"), running)], duration="10m")
    assert (run["pods.ready"], run.all(PodChanged), run.all(PodDeleted)) == (1, [], [])


USES_CLAIM = {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "v"}}]}
REFUSED = [{"type": "ReplicaFailure", "status": "True", "message": "exceeded quota"}]
GAPS = {
    "the dump has no claims": dumped(pod("p", **USES_CLAIM)),
    "the dump lacks the Job of default/p": dumped(pod("p"), owner="train"),
    "its cluster refused its pods (exceeded quota)": dumped(
        workload("ReplicaSet", "r", pod_spec()), conditions=REFUSED
    ),
    "the pod has no uid, so it is created afresh": pod("p") | {"status": CRASHING},
}


@pytest.mark.parametrize("warning", GAPS)
def test_what_a_dump_lacks_gets_a_warning(tmp_path, warning):
    plan = plan_of(json.dumps({"timeline": [apply(0, dumped_node("n"), GAPS[warning])]}), tmp_path)
    assert warning in "\n".join(plan.source.warnings)


# kubectl cluster-info dump.


def typed_list(kind, *objects):
    items = [{key: value for key, value in obj.items() if key not in ("apiVersion", "kind")} for obj in objects]
    return {"kind": f"{kind}List", "apiVersion": "v1", "metadata": {}, "items": items or None}


NODES = typed_list("Node", dumped_node("n"))
PODS = {
    "kube-system": [],
    "default": [dumped(pod("web", 3, namespace="default", nodeName="n"), **HEALTHY)],
    "kube-public": [],
    "shop": [dumped(pod("big", 2, namespace="shop"), phase="Pending")],
}
LOG = b'{"kind": "Pod"}\n---\n\xff\x00\x1b[0m\n==== END logs for container other of pod a/b ====\nno newline'
FORMATS = {"json": lambda value: json.dumps(value, indent=4) + "\n", "yaml": lambda value: f"---\n{yaml.dump(value)}"}


def write_folder(path, suffix, namespaces=PODS):
    path.mkdir()
    (path / f"nodes.{suffix}").write_text(FORMATS[suffix](NODES))
    for namespace in namespaces:
        (path / namespace).mkdir()
        (path / namespace / f"events.{suffix}").write_text(FORMATS[suffix](typed_list("Event")))
        (path / namespace / f"pods.{suffix}").write_text(FORMATS[suffix](typed_list("Pod", *PODS[namespace])))
        for obj in PODS[namespace]:
            (path / namespace / obj["metadata"]["name"]).mkdir()
            (path / namespace / obj["metadata"]["name"] / "logs.txt").write_bytes(LOG)


def write_stream(path, suffix, namespaces=PODS):
    data = FORMATS[suffix](NODES).encode()
    for namespace in namespaces:
        data += (FORMATS[suffix](typed_list("Event")) + FORMATS[suffix](typed_list("Pod", *PODS[namespace]))).encode()
        for obj in PODS[namespace]:
            subject = f"logs for container app of pod {namespace}/{obj['metadata']['name']} ====\n".encode()
            data += b"==== START " + subject + LOG + b"==== END " + subject
    path.write_bytes(data)


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("write", [write_folder, write_stream])
def test_a_cluster_info_dump_is_explained_and_runs(lab, tmp_path, write, suffix):
    write(tmp_path / "dump", suffix)
    warnings = []
    cluster = read_snapshot([tmp_path / "dump"], None, warnings)
    [answer] = [as_json(cluster.answer(each)) for each in pending_pods(cluster)]
    assert (answer["pod"], "1 Insufficient cpu" in answer["message"]) == ("shop/big", True)
    assert ["logs" in warning and "skipped" in warning for warning in warnings] == [True]
    assert lab(timeline=[{"apply": "dump"}]).placement() == {"web": "n", "big": None}


@pytest.mark.parametrize("write", [write_folder, write_stream])
def test_a_dump_of_only_some_namespaces_gets_a_warning(tmp_path, write):
    write(tmp_path / "dump", "json", ["kube-system", "default"])
    warnings = []
    read_snapshot([tmp_path / "dump"], None, warnings)
    assert "--all-namespaces" in "\n".join(warnings)


def test_a_run_keeps_the_folder_of_a_dump_without_its_logs(lab, tmp_path):
    write_folder(tmp_path / "dump", "json")
    first = lab(timeline=[{"apply": "dump"}])
    assert command("run", first.folder, "--out=again", cwd=tmp_path).returncode == 0
    assert Finished(tmp_path / "again")["digest"] == first["digest"]
    assert list(first.folder.rglob("logs.txt")) == []


def test_a_stream_that_ends_inside_a_log_is_refused(tmp_path):
    write_stream(tmp_path / "dump", "json")
    (tmp_path / "dump").write_bytes((tmp_path / "dump").read_bytes()[:-20])
    with pytest.raises(InputError, match=r"dump:\d+: the dump is incomplete"):
        read_snapshot([tmp_path / "dump"], None, [])


def test_the_output_names_the_files_and_folders_that_are_skipped(tmp_path):
    (tmp_path / "app" / "more").mkdir(parents=True)
    for name, text in {
        "node.yaml": yaml.dump(node("n")),
        "empty.yaml": "",
        "pod.yaml.txt": "",
        "more/p.yaml": "",
    }.items():
        (tmp_path / "app" / name).write_text(text)
    result = command("explain", "-f", "app", cwd=tmp_path)
    assert "these are skipped: more/, pod.yaml.txt." in result.stderr
    assert "app/empty.yaml has no objects" in result.stderr
    assert result.stdout.startswith("These files have no pod")


def test_explain_warns_if_the_pods_own_scheduler_found_no_room(tmp_path):
    said = [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/1 nodes."}]
    (tmp_path / "dump.yaml").write_text(yaml.dump_all([dumped_node("n"), dumped(pod("p"), conditions=said)]))
    cluster = read_snapshot([tmp_path / "dump.yaml"], None, [])
    cluster.answer(cluster.pods["default/p"])
    assert 'its own scheduler last said "0/1 nodes."' in cluster.warnings[0]
