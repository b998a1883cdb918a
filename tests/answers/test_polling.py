"""The summary agrees with an independent count, made by polling the API server in runs with faults."""

import json
from functools import reduce

import pytest

from schedlab.session import Session
from tests.answers.polling import CHECKPOINT_EVERY_S, Poller
from tests.lab import apply, plan_of, pod, pod_spec, pool, run_experiment, thing, workload

#: The summary rounds its figures by up to this much.
ROUNDING = 0.001
#: The summary takes percentiles from a histogram, with this relative error.
HISTOGRAM_ERROR = 0.001
#: The best and the worst case of a time may be this far apart. Each change adds about one polling period.
WIDEST_RANGE_S = 1


def deployment(name, replicas, cpu="500m", **spec):
    return workload("Deployment", name, pod_spec(cpu, **spec), replicas=replicas)


def budget(*apps, **spec):
    selector = {"matchExpressions": [{"key": "app", "operator": "In", "values": apps}]}
    return thing("policy/v1", "PodDisruptionBudget", apps[0], spec={"selector": selector, **spec})


def job(name, run_for, exit_code=0, **spec):
    annotations = {"schedlab/run-for": run_for, "schedlab/exit-code": str(exit_code)}
    template = {"metadata": {"annotations": annotations}, "spec": pod_spec("250m", restartPolicy="Never")}
    return thing("batch/v1", "Job", name, spec={"template": template, **spec})


def scale(at, name, replicas):
    return {"at": at, "scale": {"deployment": name, "replicas": replicas}}


def crash(at, target, seconds=None):
    return {"at": at, "fault": {"kind": "crash", "target": target, **({"for": seconds} if seconds else {})}}


def delete(at, kind, name):
    return {"at": at, "delete": {"kind": kind, "name": name}}


def quota(pods):
    return thing("v1", "ResourceQuota", "few", spec={"hard": {"pods": str(pods)}})


LEAVES_SOON = [
    {"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 15}
]
NODES = [pool(6, 4, zones=["a", "b", "c"], podStartup=2)]
SHOP = [
    deployment("web", 6, tolerations=LEAVES_SOON),
    budget("web", minAvailable=5),
    deployment("api", 5, tolerations=LEAVES_SOON),
    budget("api", minAvailable="50%"),
    deployment("local", 2, nodeSelector={"topology.kubernetes.io/zone": "a"}, tolerations=LEAVES_SOON),
    workload("StatefulSet", "db", pod_spec("500m", "1Gi"), replicas=3, serviceName="db"),
    budget("db", "local", maxUnavailable="30%"),
    workload("DaemonSet", "agent", pod_spec("100m")),
]
GPU_POD = {"containers": [{"name": "app", "image": "app:1", "resources": {"limits": {"nvidia.com/gpu": 1}}}]}

SCENARIOS = {
    "a zone crashes and heals": {
        "duration": 150,
        "nodes": NODES,
        "timeline": [apply(0, *SHOP), crash(15, "zone/a", 100), scale(80, "api", 9), scale(130, "api", 3)],
    },
    "a zone crashes for good, and one of its Nodes is deleted": {
        "duration": 200,
        "nodes": NODES,
        "timeline": [apply(0, *SHOP), crash(15, "zone/a"), delete(30, "Node", "n-0"), scale(120, "web", 30)],
    },
    "a drain, a rollout and a Node deletion": {
        "duration": 130,
        "nodes": NODES,
        "timeline": [
            apply(0, *SHOP),
            {"at": 15, "drain": {"target": "zone/b"}},
            {"at": 35, "rollout": {"deployment": "web"}},
            delete(55, "Node", "n-2"),
        ],
    },
    "the control plane crashes, one part at a time": {
        "duration": 120,
        "nodes": NODES,
        "timeline": [
            crash(0, "controllers", 4),
            apply(1, *SHOP),
            crash(20, "scheduler", 12),
            scale(22, "web", 20),
            crash(45, "controllers", 20),
            delete(47, "Pod", "db-1"),
            scale(50, "api", 12),
            scale(80, "web", 4),
            scale(85, "local", 4),
            crash(86, "apiserver", 25),
        ],
    },
    "a quota blocks replicas, and some are given up": {
        "duration": 120,
        "nodes": NODES,
        "timeline": [
            apply(0, quota(4)),
            apply(1, deployment("web", 3)),
            apply(5, deployment("api", 4)),
            scale(12, "web", 8),
            apply(20, deployment("late", 2)),
            scale(30, "web", 5),
            apply(40, quota(8)),
            scale(70, "api", 0),
        ],
    },
    "a quota makes room for only the older of two replicas": {
        "duration": 90,
        "nodes": NODES,
        "timeline": [apply(0, quota(0)), apply(1, deployment("web", 1)), scale(8, "web", 2), apply(12, quota(1))],
    },
    "two shards with lag race for too little room": {
        "duration": 60,
        "nodes": [pool(4, 2), pool(1, 1, "gpu", capacity={"nvidia.com/gpu": 4})],
        "scheduler": {"shards": 2, "watchLag": 1.5},
        "timeline": [
            apply(0, deployment("web", 7, "1"), workload("Deployment", "train", GPU_POD, replicas=3)),
            scale(15, "web", 12),
            scale(20, "train", 6),
            crash(25, "scheduler/1", 10),
            scale(40, "train", 1),
            scale(45, "web", 8),
        ],
    },
    "workloads and a namespace are deleted, and some come back": {
        "duration": 90,
        "nodes": NODES,
        "timeline": [
            apply(0, *SHOP, workload("ReplicaSet", "plain", pod_spec("100m"), replicas=3)),
            apply(0, thing("v1", "Namespace", "team")),
            {"at": 1, "load": {"name": "batch", "namespace": "team", "replicas": 3, "requests": {"cpu": 3}}},
            delete(15, "Deployment", "web"),
            delete(15, "StatefulSet", "db"),
            delete(20, "Namespace", "team"),
            apply(30, *SHOP),
            delete(50, "PodDisruptionBudget", "api"),
            {"at": 55, "taint": {"target": "zone/a", "taint": "repair=true:NoExecute"}},
        ],
    },
    "Jobs complete, fail and lose their pods": {
        "duration": 100,
        "nodes": [pool(2, 1)],
        "timeline": [
            apply(0, job("work", "6s", parallelism=3, completions=7), job("long", "1h", parallelism=2, completions=2)),
            apply(2, job("broken", "3s", exit_code=1, backoffLimit=1), pod("bare", "250m"), pod("huge", "8")),
            crash(5, "controllers", 8),
            {"at": 45, "drain": {"target": "node/n-0"}},
            delete(60, "Pod", "huge"),
        ],
    },
}


def polled_run(folder, experiment):
    session = Session(plan_of(json.dumps(experiment), folder), folder / "run")
    poller = Poller(session)
    session.observers.append(poller)
    outcome = session.finish()
    if outcome.error:
        raise outcome.error
    return poller.checkpoints


def disagreements(summary, count):
    found = {}
    for path, (low, high) in count.items():
        value = reduce(lambda section, key: section.get(key, {}), path, summary)
        slack = ROUNDING + (HISTOGRAM_ERROR * high if path[0] == "startup" and path[1] != "unfinished" else 0)
        if value in ({}, None) or not low - slack <= value <= high + slack:
            found[".".join(path)] = f"{value}, but the count is from {low:.3f} to {high:.3f}"
    return found


def assert_agreement(checkpoints):
    for at, summary, count in checkpoints:
        assert disagreements(summary, count) == {}, f"at {at:.2f} s"


@pytest.mark.parametrize("experiment", SCENARIOS.values(), ids=SCENARIOS)
def test_the_summary_agrees_with_the_count_throughout_a_run(tmp_path, experiment):
    checkpoints = polled_run(tmp_path, experiment)
    assert_agreement(checkpoints)

    last = checkpoints[-1]
    assert last.at > experiment["duration"] - 2 * CHECKPOINT_EVERY_S
    assert set(last.summary["workloads"]) == {path[1] for path in last.count if path[0] == "workloads"}
    times = {path: bounds for path, bounds in last.count.items() if "seconds" in path[-1].lower()}
    assert {path: bounds for path, bounds in times.items() if bounds.high - bounds.low > WIDEST_RANGE_S} == {}


def test_the_summary_agrees_with_the_count_after_a_dump_is_applied(tmp_path):
    first = {"seed": 1, "duration": 3, "nodes": NODES, "timeline": [apply(0, *SHOP), scale(2, "web", 9)]}
    dump = run_experiment(tmp_path, tmp_path / "first", **first).folder / "objects.json"
    timeline = [{"at": 0, "apply": str(dump)}, crash(10, "node/n-1")]
    checkpoints = polled_run(tmp_path, {"seed": 2, "duration": 100, "timeline": timeline})
    assert_agreement(checkpoints)
    assert checkpoints[-1].count["workloads", "default/web", "secondsBelowDesired"].low > 10


def test_the_summary_agrees_with_the_count_on_grpc(tmp_path):
    database = workload("StatefulSet", "db", pod_spec("500m"), replicas=1, serviceName="db")
    timeline = [apply(0, database, deployment("huge", 2, "9")), crash(14, "scheduler", 3), delete(15, "Pod", "db-0")]
    experiment = {"runtime": "grpc", "speed": 8, "duration": 60, "nodes": NODES, "timeline": timeline}
    # On the real clock the summary learns of a change a little late, so only the quiet end is compared.
    last = polled_run(tmp_path, experiment)[-1]
    assert_agreement([last])
    assert last.count["workloads", "default/db", "secondsDown"].high > 2
