"""`explain` and a run agree on whether a workload's first pod fits."""

from collections import Counter
from random import Random

import pytest

from kube_model.node import ZONE
from kube_model.objects import with_metadata
from kube_model.trace import Admitted
from schedlab.explain.output import as_json, as_text
from schedlab.explain.questions import pending_pods, pod_named
from tests.lab import apply, node, pod, pod_spec, priority_class, snapshot, thing, workload

KINDS = ["Pod", "Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job", "CronJob"]


def of_kind(kind, spec, labels=None, **more):
    """Return an object named w that wants one pod with this spec."""
    labels = {"app": "w", **(labels or {})}
    if kind == "Pod":
        return thing("v1", "Pod", "w", labels, spec=spec)
    template = {"metadata": {"labels": labels}, "spec": spec}
    if kind == "ReplicationController":
        return thing("v1", kind, "w", spec={"template": template, **more})
    if kind in ("Job", "CronJob"):
        job = {"template": template | {"spec": spec | {"restartPolicy": "Never"}}, **more}
        cron_job = {"schedule": "* * * * *", "jobTemplate": {"spec": job}}
        return thing("batch/v1", kind, "w", spec=job if kind == "Job" else cron_job)
    return thing("apps/v1", kind, "w", spec={"selector": {"matchLabels": {"app": "w"}}, "template": template, **more})


def claim_spec(storage_class, size="1Gi"):
    return {
        "storageClassName": storage_class,
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": size}},
    }


def storage_class(name, provisioner="disk.example.com", mode="WaitForFirstConsumer", **more):
    return thing("storage.k8s.io/v1", "StorageClass", name, provisioner=provisioner, volumeBindingMode=mode, **more)


def limit_range(**limits):
    return thing("v1", "LimitRange", "l", spec={"limits": [{"type": "Container", **limits}]})


def quota(**hard):
    return thing("v1", "ResourceQuota", "q", spec={"hard": hard})


def random_storage(random, spec, more, kind):
    in_b = [{"matchLabelExpressions": [{"key": ZONE, "values": ["b"]}]}]
    objects = [
        storage_class("local", "kubernetes.io/no-provisioner"),
        storage_class("static", "kubernetes.io/no-provisioner", "Immediate"),
        storage_class("instant", mode="Immediate"),
        storage_class("in-b", mode=random.choice(["Immediate", "WaitForFirstConsumer"]), allowedTopologies=in_b),
    ]
    for name in random.sample(["local", "static"], random.randint(0, 2)):
        volume = {"storageClassName": name, "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "2Gi"}}
        objects.append(thing("v1", "PersistentVolume", name, spec=volume | {"hostPath": {"path": "/v"}}))
    name = random.choice([None, "local", "static", "instant", "in-b", "absent"])
    claim = claim_spec(name, random.choice(["1Gi", "1Gi", "5Gi"]))
    if kind == "StatefulSet":
        more["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": claim}]
    elif random.random() < 0.5:
        spec["volumes"] = [{"name": "data", "ephemeral": {"volumeClaimTemplate": {"spec": claim}}}]
    else:
        spec["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
        objects.append(thing("v1", "PersistentVolumeClaim", "data", spec=claim))
    return objects


def random_manifests(random, kind):
    def chance(probability=0.2):
        return random.random() < probability

    objects = []
    # With one node, a DaemonSet has only one pod.
    for name in "a" if kind == "DaemonSet" or chance(0.5) else "ab":
        taints = [{"key": "special", "effect": "NoSchedule"}] if chance(0.15) else []
        objects.append(node(name, random.choice([2, 4]), labels={ZONE: name}, taints=taints, unschedulable=chance(0.1)))
        if chance(0.1):
            objects[-1]["status"]["conditions"] = [{"type": "Ready", "status": "False"}]
    spec, more = pod_spec(random.choice([None, None, 1, 3])), {}
    if chance():
        objects.append(pod("old", 1, nodeName="a", priorityClassName="system-cluster-critical"))
    if chance(0.3):
        bound = random.choice(["defaultRequest", "default", "max", "min"])
        objects.append(limit_range(**{bound: {"cpu": random.choice([1, 3])}}))
    if chance(0.25):
        limited = ["requests.cpu", "pods", "persistentvolumeclaims", "count/replicasets.apps", "count/jobs.batch"]
        objects.append(quota(**{random.choice(limited): random.choice([0, 2])}))
    if chance():
        spec["priorityClassName"] = random.choice(["high", "high", "absent"])
        objects.append(priority_class("high", 9))
    if chance():
        spec["runtimeClassName"] = random.choice(["vm", "vm", "absent"])
        objects.append(thing("node.k8s.io/v1", "RuntimeClass", "vm", handler="vm", overhead={"podFixed": {"cpu": 2}}))
    if chance(0.15):
        spec["nodeSelector"] = {ZONE: random.choice("ab")}
    if chance(0.1) and kind != "Pod":
        spec["nodeName"] = "a"
    elif chance(0.5):
        objects += random_storage(random, spec, more, kind)
    return [*objects, of_kind(kind, spec, **more)]


def outcome_in_explain(objects):
    cluster = snapshot(*objects)
    [new] = [each for each in pending_pods(cluster) if each.name != "old"]
    answer = cluster.answer(new)
    return "fits" if as_json(answer)["feasible"] else "is refused" if answer.is_refused else "does not fit"


@pytest.mark.parametrize("kind", KINDS)
def test_explain_and_a_run_agree_on_random_manifests(lab, kind):
    outcomes = Counter()
    for seed in range(20):
        objects = random_manifests(Random(f"{kind}/{seed}"), kind)
        run = lab(timeline=[apply(0, *objects)], duration=70 if kind == "CronJob" else 10)
        is_admitted = any(run.names[record.event.uid] != "old" for record in run.all(Admitted))
        outcome = outcome_in_explain(objects)
        assert (outcome == "fits") == is_admitted, (seed, outcome)
        if outcome == "is refused":
            assert set(run.names.values()) <= {"old"}, seed
        outcomes[outcome] += 1
    assert len(outcomes) == 3


def text_of(*objects, name=None):
    cluster = snapshot(*objects)
    pods = [pod_named(cluster, name)] if name else pending_pods(cluster)
    return "\n".join([*(text for text, _ in as_text(cluster, pods, show_all=False)), *cluster.warnings])


GANG = {"scheduling.x-k8s.io/pod-group": "g"}
GROUP = thing("scheduling.x-k8s.io/v1alpha1", "PodGroup", "g", spec={"minMember": 3})
LOCAL_CLAIMS = [{"metadata": {"name": "d"}, "spec": claim_spec("local")}]
ANSWERS = {
    "default/w (requests 5 CPU) fits nowhere": [limit_range(defaultRequest={"cpu": 5}), of_kind("Job", pod_spec())],
    "default/w (requests 5 CPU) would be refused": [limit_range(max={"cpu": 1}), of_kind("Job", pod_spec(5))],
    "If the cluster has that PriorityClass, add it": [pod("p", priorityClassName="absent")],
    "claim d-w-0 finds no Available volume": [
        storage_class("local", "kubernetes.io/no-provisioner"),
        of_kind("StatefulSet", pod_spec(), volumeClaimTemplates=LOCAL_CLAIMS),
    ],
    "the pod for small; 1 of its 2 pods fit) fits nowhere": [node("small", 1), of_kind("DaemonSet", pod_spec(2))],
    "no node suits its node selector": [of_kind("DaemonSet", pod_spec(nodeSelector={"a": "b"}))],
    "would go to n, which it names": [of_kind("Deployment", pod_spec(nodeName="n"))],
    "its gang needs 3 pods to fit) would go to n": [GROUP, of_kind("Job", pod_spec(), GANG, parallelism=3)],
    "has 2 of its 3 pods": [GROUP, of_kind("Job", pod_spec(), GANG, parallelism=2)],
    "skipped, since they want no pod now": [of_kind("Job", pod_spec(), suspend=True)],
}


@pytest.mark.parametrize("words", ANSWERS)
def test_the_answer_says(words):
    assert words in text_of(node("n"), *ANSWERS[words])


@pytest.mark.parametrize("name", ["cj/w", "ds/w", "rc/w"])
def test_every_kind_can_be_named(name):
    kind = {"cj": "CronJob", "ds": "DaemonSet", "rc": "ReplicationController"}[name[:2]]
    assert "would go to n" in text_of(node("n"), of_kind(kind, pod_spec()), name=name)


@pytest.mark.parametrize(
    ("kind", "more", "fits"),
    [
        ("Deployment", {}, False),
        ("Deployment", {"strategy": {"type": "Recreate"}}, True),
        ("Deployment", {"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}, True),
        ("StatefulSet", {}, True),
        ("DaemonSet", {}, True),
    ],
)
def test_explain_and_a_run_agree_on_an_update_of_a_dumped_workload(lab, kind, more, fits):
    old, new = (workload(kind, "web", pod_spec(cpu), **more) for cpu in (3, 4))
    first = lab(timeline=[apply(0, node("n"), old)])
    kinds = ("Node", "Pod", "ReplicaSet", "ControllerRevision", kind)
    dump = [obj for each in kinds for obj in first.objects(each).values()]
    assert (lab(timeline=[apply(0, *dump, new)])["pods.unscheduled"] == 0) == fits
    assert text_of(*dump) == ""
    assert text_of(*dump, old).startswith("these are skipped")
    answers = [
        line for line in text_of(*dump, new, of_kind("Job", pod_spec(2))).splitlines() if line.startswith("default/")
    ]
    assert {line.split()[0]: "would go to n" in line for line in answers} == {"default/web": fits, "default/w": False}


def test_a_paused_deployment_and_a_deleted_pod_get_no_node():
    assert "the Deployment is paused" in text_of(node("n"), of_kind("Deployment", pod_spec(), paused=True), name="w")
    deleted = with_metadata(pod("p"), uid="u", deletionTimestamp="2026-01-01T00:00:00Z")
    assert (text_of(node("n"), deleted), "it is being deleted" in text_of(node("n"), deleted, name="p")) == ("", True)
