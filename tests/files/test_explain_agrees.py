"""`explain` and a run agree on whether a workload's first pod fits."""

from collections import Counter
from random import Random

import pytest

from kube_model.node import ZONE
from kube_model.objects import with_metadata
from kube_model.trace import Admitted, PodCreated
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


def rolling(key, **settings):
    return {key: {"rollingUpdate": settings}}


ON_DELETE = {"updateStrategy": {"type": "OnDelete"}}
SURGE = rolling("updateStrategy", maxSurge=1, maxUnavailable=0)
PARTITION_1, PARTITION_2 = (rolling("updateStrategy", partition=partition) for partition in (1, 2))
PARALLEL = {"podManagementPolicy": "Parallel"}
FITS, PENDING, NO_POD = "would go to n", "fits nowhere", "gets no attempt"
#: A row has the kind, more of its spec, the CPU and the replicas before and after, and the outcome. The node has 4 CPU.
UPDATES = {
    "a Deployment surges": ("Deployment", {}, (3, 1), (4, 1), PENDING),
    "Recreate": ("Deployment", {"strategy": {"type": "Recreate"}}, (3, 1), (4, 1), FITS),
    "maxUnavailable": ("Deployment", rolling("strategy", maxUnavailable=1), (3, 1), (4, 1), FITS),
    "no surge, and a share below one pod": ("Deployment", rolling("strategy", maxSurge=0), (3, 1), (4, 1), FITS),
    "a Deployment shrinks": ("Deployment", {}, (2, 2), ("1900m", 1), FITS),
    "a Deployment grows": ("Deployment", rolling("strategy", maxUnavailable=1), (3, 1), (4, 2), PENDING),
    "a pending pod is the unavailable one": (
        "Deployment",
        rolling("strategy", maxUnavailable=1),
        (3, 2),
        (4, 2),
        PENDING,
    ),
    "a ReplicaSet replaces nothing": ("ReplicaSet", {}, (1, 1), (3, 1), NO_POD),
    "a ReplicaSet grows": ("ReplicaSet", {}, (1, 1), (3, 2), FITS),
    "a StatefulSet": ("StatefulSet", {}, (3, 1), (4, 1), FITS),
    "a StatefulSet shrinks": ("StatefulSet", {}, (2, 2), (4, 1), FITS),
    "a StatefulSet with OnDelete": ("StatefulSet", ON_DELETE, (3, 1), (4, 1), NO_POD),
    "a StatefulSet with OnDelete grows": ("StatefulSet", ON_DELETE, (3, 1), (2, 2), PENDING),
    "a partition above every pod": ("StatefulSet", PARTITION_1, (3, 1), (4, 1), NO_POD),
    "a partition below the last pod": ("StatefulSet", PARTITION_1, (1, 2), (3, 2), FITS),
    "a new pod below the partition is large": ("StatefulSet", PARTITION_2, (3, 1), (1, 2), PENDING),
    "a new pod below the partition is small": ("StatefulSet", PARTITION_2, ("1500m", 1), (4, 2), FITS),
    "OrderedReady waits for a pending pod": ("StatefulSet", {}, (5, 1), (3, 1), NO_POD),
    "Parallel replaces a pending pod": ("StatefulSet", PARALLEL, (5, 1), (3, 1), FITS),
    "a DaemonSet": ("DaemonSet", {}, (3, None), (4, None), FITS),
    "a DaemonSet surges without room": ("DaemonSet", SURGE, (3, None), (4, None), PENDING),
    "a DaemonSet surges with room": ("DaemonSet", SURGE, (1, None), (3, None), FITS),
    "a DaemonSet with OnDelete": ("DaemonSet", ON_DELETE, (3, None), (4, None), NO_POD),
}


def outcome_of_update(run, dumped_uids):
    """Return what became of the pods that the run has made itself."""
    new = {record.event.uid for record in run.all(PodCreated)} - dumped_uids
    if not new:
        return NO_POD
    return FITS if any(record.event.uid in new for record in run.all(Admitted)) else PENDING


@pytest.mark.parametrize(("kind", "more", "before", "after", "outcome"), UPDATES.values(), ids=UPDATES)
def test_explain_and_a_run_agree_on_an_update_of_a_dumped_workload(lab, kind, more, before, after, outcome):
    old, new = (
        workload(kind, "web", pod_spec(cpu), **more, **({"replicas": replicas} if replicas else {}))
        for cpu, replicas in (before, after)
    )
    first = lab(timeline=[apply(0, node("n"), old)])
    kinds = dict.fromkeys(["Node", "Pod", "ReplicaSet", "ControllerRevision", kind])
    dump = [obj for each in kinds for obj in first.objects(each).values()]
    run = lab(timeline=[apply(0, *dump, new)], duration=60)
    assert outcome_of_update(run, {obj["metadata"]["uid"] for obj in dump}) == outcome
    assert "default/web (" not in text_of(*dump)
    assert "these are skipped" in text_of(*dump, old)
    lines = text_of(*dump, new, of_kind("Job", pod_spec(4))).splitlines()
    answers = {line.split()[0]: line for line in lines if line.startswith("default/")}
    assert outcome in answers["default/web"]
    # The old pods are left out only for the workload that removes them.
    assert (FITS in answers["default/w"]) == (first["pods.running"] == 0)


def test_a_paused_deployment_and_a_deleted_pod_get_no_node():
    assert "the Deployment is paused" in text_of(node("n"), of_kind("Deployment", pod_spec(), paused=True), name="w")
    deleted = with_metadata(pod("p"), uid="u", deletionTimestamp="2026-01-01T00:00:00Z")
    assert (text_of(node("n"), deleted), "it is being deleted" in text_of(node("n"), deleted, name="p")) == ("", True)
