"""These scenarios cover nodes that fail, and nodes that run short of resources."""

import pytest

from kube_model.objects import condition_of
from kube_model.trace import Admitted, Evicted, NodeWritten, OomKilled, PodDeleted
from tests.lab import apply, pod, pod_spec, pool, priority_class, workload

APART = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {}}
UNREACHABLE = "node.kubernetes.io/unreachable"


def outage(lab, pools, target, **more):
    """Run one pod on each node, with room to spare, and crash the target nodes at 15 s."""
    count = sum(each["count"] for each in pools)
    spread = {
        "podAntiAffinity": {
            "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": APART}]
        }
    }
    load = {"load": {"replicas": count, "spec": {"affinity": spread}}}
    return lab(nodes=pools, timeline=[load, {"at": 15, "fault": {"kind": "crash", "target": target, **more}}])


def first_tainted(run, effect):
    first = {}
    for record in run.all(NodeWritten):
        if f"{UNREACHABLE}:{effect}" in record.event.taints:
            first.setdefault(record.event.node, round(record.at))
    return sorted(first.values())


def test_a_lost_zone_is_evicted_one_node_every_ten_seconds(lab):
    """kubernetes/kubernetes#101674."""
    run = outage(lab, [pool(6, zones=["a", "b"])], "zone/a")
    assert first_tainted(run, "NoSchedule") == [65, 65, 65]
    assert first_tainted(run, "NoExecute") == [65, 75, 85]
    assert run.times(Evicted) == pytest.approx([365.1, 375.1, 385.1], abs=0.1)
    assert (run["pods.created"], run["pods.terminating"], run["pods.deleted"], run["nodes.notReady"]) == (9, 3, 0, 3)
    assert run.objects("Deployment")["load-0"]["status"]["readyReplicas"] == 6


@pytest.mark.parametrize(("zones", "count"), [(["a"], 3), (["a", "b"], 5)], ids=["most of a small zone", "every node"])
def test_when_too_much_is_down_nothing_is_evicted(lab, zones, count):
    run = outage(lab, [pool(5, zones=zones)], "pool/n", count=count)
    assert first_tainted(run, "NoSchedule") == [65] * count
    assert (first_tainted(run, "NoExecute"), run["evictions.taint"], run["pods.created"]) == ([], 0, 5)


def test_most_of_a_large_zone_is_evicted_slowly(lab):
    """The first taint is written 3 s late, behind the requests that mark thirty nodes."""
    assert first_tainted(outage(lab, [pool(51)], "pool/n", count=30), "NoExecute")[:3] == [68, 165, 265]


@pytest.mark.parametrize(("lasts", "noticed"), [("30s", False), ("3m", True)])
def test_containers_outlive_their_kubelet(lab, lasts, noticed):
    run = outage(lab, [pool(3)], "node/n-0", **{"for": lasts})
    assert bool(first_tainted(run, "NoExecute")) == noticed
    assert (len(run.all(Admitted)), run["evictions.taint"], run["nodes.ready"]) == (3, 0, 3)
    assert "taints" not in run.objects("Node")["n-0"]["spec"]
    assert run.objects("Deployment")["load-0"]["status"]["readyReplicas"] == 3


def test_a_node_that_comes_back_finishes_its_evicted_pods(lab):
    run = outage(lab, [pool(3)], "node/n-0", **{"for": "10m"})
    assert run.times(PodDeleted) == pytest.approx([616], abs=0.1)


def test_the_grace_period_is_a_setting(lab):
    run = lab(
        controllers={"nodeMonitorGracePeriod": "20s"},
        nodes=[pool(2)],
        timeline=[{"fault": {"kind": "crash", "target": "node/n-0"}}],
    )
    assert first_tainted(run, "NoSchedule") == [25]


def test_pods_are_collected_when_their_node_is_gone_or_out_of_service(lab):
    pods = apply(0, pod("a", nodeName="n-0"), pod("b", nodeName="n-1"))
    crash = {"at": 5, "fault": {"kind": "crash", "target": "node/n-1"}}
    out_of_service = {"at": 90, "taint": {"target": "node/n-1", "taint": "node.kubernetes.io/out-of-service:NoExecute"}}
    run = lab(
        nodes=[pool(3)], timeline=[pods, {"at": 5, "delete": {"kind": "Node", "name": "n-0"}}, crash, out_of_service]
    )
    assert run.times(PodDeleted) == pytest.approx([60, 100], abs=0.1)


def test_finished_pods_are_collected_beyond_the_threshold(lab):
    loop = apply(0, workload("ReplicaSet", "loop", pod_spec(2, nodeName="n-0")))
    stop = {"at": 10, "taint": {"target": "node/n-0", "taint": "a:NoSchedule"}}
    fixed = apply(10, workload("ReplicaSet", "loop", pod_spec(2, nodeName="n-0"), replicas=0))
    run = lab(controllers={"terminatedPodThreshold": 25}, nodes=[pool()], timeline=[loop, stop, fixed])
    assert run["pods.failed"] == 25 < run["kubelet.rejected"]


@pytest.mark.parametrize(("resource", "admitted"), [("memory", {"old", "asks"}), ("disk", {"old"}), ("pid", {"old"})])
def test_pressure_taints_a_node_and_the_kubelet_rejects_pods_that_bypass_the_scheduler(lab, resource, admitted):
    fault = {"at": 5, "fault": {"kind": "pressure", "resource": resource, "target": "node/n-0", "for": "30s"}}
    pods = apply(10, pod("scheduled"), pod("asks", "1m", nodeName="n-0"), pod("best-effort", nodeName="n-0"))
    run = lab(nodes=[pool()], timeline=[apply(0, pod("old")), fault, pods])
    assert {run.names[each.event.uid] for each in run.all(Admitted) if each.at < 35} == admitted
    assert run.times(Admitted, "scheduled") == pytest.approx([35], abs=0.1)
    assert run.objects("Pod")["best-effort"]["status"]["reason"] == "Evicted"


def using(name, usage, request=None, limit=None, **spec):
    resources = {"requests": {"memory": request}, "limits": {"memory": limit, "cpu": limit and "100m"}}
    containers = [{"name": "app", "resources": resources}]
    return pod(name, annotations={"schedlab/memory-usage": usage}, containers=containers, **spec)


def names_in(run, kind):
    return [run.names[record.event.uid] for record in run.all(kind)]


@pytest.mark.parametrize(("usage", "phase"), [("2Gi", "Failed"), ("1Gi", "Running")])
def test_a_container_is_killed_at_its_limit(lab, usage, phase):
    status = lab(nodes=[pool()], timeline=[apply(0, using("p", usage, limit="1Gi", restartPolicy="Never"))]).objects(
        "Pod"
    )["p"]["status"]
    assert status["phase"] == phase
    assert status["containerStatuses"][0]["state"].get("terminated", {}).get("reason") == {"Failed": "OOMKilled"}.get(
        phase
    )


def test_a_full_node_kills_by_score_which_spares_the_largest_pod_if_it_is_guaranteed(lab):
    pods = [
        using("guaranteed", "5Gi", limit="5Gi"),
        using("burstable", "2Gi", "1Gi"),
        using("best-effort", "1500Mi", restartPolicy="Never"),
    ]
    run = lab(nodes=[pool(capacity={"memory": "8Gi"})], timeline=[apply(0, *pods)])
    assert (names_in(run, OomKilled), run["evictions.pressure"], run["pods.running"]) == (["best-effort"], 0, 2)


@pytest.mark.parametrize(("threshold", "order"), [("7Gi", ["far-over", "best-effort", "important"]), ("100Mi", [])])
def test_eviction_goes_by_excess_and_priority_and_not_by_qos_class(lab, threshold, order):
    pods = [
        using("within", "1Gi", "1Gi", priorityClassName="low"),
        using("important", "3Gi", "100Mi", priorityClassName="high"),
        using("best-effort", "500Mi"),
        using("far-over", "2Gi", "100Mi"),
    ]
    nodes = [pool(capacity={"memory": "10Gi"}, evictionHard={"memory.available": threshold})]
    run = lab(
        duration=200, nodes=nodes, timeline=[apply(0, priority_class("low", -5), priority_class("high", 5), *pods)]
    )
    assert names_in(run, Evicted) == order
    assert run.times(Evicted) == pytest.approx([10, 20, 30][: len(order)])
    assert condition_of(run.objects("Node")["n-0"], "MemoryPressure")["status"] == str(bool(order))
    for name in order:
        assert run.objects("Pod")[name]["status"]["message"] == "The node was low on resource: memory. "


@pytest.mark.parametrize(("reserved", "runs_short"), [("0", True), ("2Gi", False)])
def test_daemons_use_memory_whether_or_not_it_is_reserved(lab, reserved, runs_short):
    nodes = [pool(capacity={"memory": "8Gi"}, systemMemoryUsage="2Gi", systemReserved={"memory": reserved})]
    run = lab(duration=200, nodes=nodes, timeline=[{"load": {"replicas": 7, "requests": {"memory": "1Gi"}}}])
    assert (run["kubelet.oomKilled"] > 0) == runs_short
    assert (run["evictions.pressure"] > 0) == runs_short
    assert run["pods.running"] == 5


def test_a_critical_pod_preempts_others_at_admission(lab):
    critical = pod("critical", 1, nodeName="n-0", priorityClassName="system-node-critical")
    run = lab(nodes=[pool()], timeline=[apply(0, pod("idle"), pod("busy", 1)), apply(5, critical)])
    assert list(run.placement()) == ["critical", "idle"]


def test_pulled_images_appear_in_node_status(lab):
    run = lab(nodes=[pool(imageSize="1Gi")], timeline=[apply(0, pod("p"))])
    assert run.objects("Node")["n-0"]["status"]["images"] == [{"names": ["app:1"], "sizeBytes": 2**30}]
