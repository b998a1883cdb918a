"""These tests follow the documentation of the cluster autoscaler and of the descheduler."""

import math

import pytest

from controllers_fake.autoscaler_rules import blocks_removal_until
from controllers_fake.descheduler import is_evictable
from kube_model.objects import with_metadata
from kube_model.pod import Pod
from kube_model.trace import Evicted, NodeWritten, PoolResized
from tests.lab import apply, pod, pod_spec, pool, priority_class, stored, thing, workload

CA = "cluster-autoscaler.kubernetes.io"
EVICT = {"descheduler.alpha.kubernetes.io/evict": ""}
SAFE = {f"{CA}/safe-to-evict": "true"}
DISK = {"volumes": [{"name": "v", "emptyDir": {}}]}
MEMORY = {"volumes": [{"name": "v", "emptyDir": {"medium": "Memory"}}]}
HOST_PATH = {"volumes": [{"name": "v", "hostPath": {"path": "/a"}}]}


def owned(owner="ReplicaSet", **fields):
    references = (
        [{"apiVersion": "apps/v1", "kind": owner, "name": "o", "uid": "o", "controller": True}] if owner else []
    )
    return Pod(with_metadata(stored(pod("p", **fields)), ownerReferences=references))


#: Each row says whether the autoscaler may move the pod, and whether the descheduler may.
MOVABLE = {
    "a replica": ({}, True, True),
    "no controller": ({"owner": None}, False, False),
    "a custom controller": ({"owner": "Rollout"}, False, True),
    "an emptyDir": (DISK, False, False),
    "an emptyDir in memory": (MEMORY, True, False),
    "a hostPath": (HOST_PATH, False, False),
    "a listed volume": (DISK | {"annotations": {f"{CA}/safe-to-evict-local-volumes": "u,v"}}, True, False),
    "an unlisted volume": (DISK | {"annotations": {f"{CA}/safe-to-evict-local-volumes": "u"}}, False, False),
    "safe to evict": (DISK | {"owner": None, "annotations": SAFE}, True, False),
    "not safe to evict": ({"annotations": {f"{CA}/safe-to-evict": "false"}}, False, True),
    "a critical priority": ({"priority": 2_000_000_000}, True, False),
    "the evict annotation": (DISK | {"owner": None, "annotations": EVICT}, False, True),
}


@pytest.mark.parametrize(("fields", "by_autoscaler", "by_descheduler"), MOVABLE.values(), ids=MOVABLE)
def test_which_pods_may_be_moved(fields, by_autoscaler, by_descheduler):
    assert blocks_removal_until(owned(**fields), has_budget=False) == (0 if by_autoscaler else math.inf)
    assert is_evictable(owned(**fields)) == by_descheduler


def budget(namespace="default", **spec):
    return thing("policy/v1", "PodDisruptionBudget", "b", namespace=namespace, spec={"selector": {}, **spec})


def test_a_system_pod_keeps_its_node_for_an_hour_unless_it_has_a_budget():
    system_pod = owned(namespace="kube-system")
    assert blocks_removal_until(system_pod, has_budget=False) == system_pod.created + 3600
    assert blocks_removal_until(system_pod, has_budget=True) == 0


def run_elastic(lab, *steps, duration=400, **small):
    """Add node n-1 at 40 s for a small load, and make room for that load on n-0 at 100 s."""
    timeline = [
        apply(0, priority_class("cutoff", -10), priority_class("spare", -11), pod("anchor", nodeName="n-0")),
        {"load": {"name": "big", "requests": {"cpu": 4}}},
        {"at": 5, "load": {"name": "small", "requests": {"cpu": "100m"}, **small}},
        {"at": 100, "scale": {"deployment": "big-0", "replicas": 0}},
        *steps,
    ]
    nodes = [pool(cpu=4, autoscale={"max": 2, "delay": "30s", "idleFor": "1m"})]
    return lab(duration=duration, nodes=nodes, timeline=timeline)


def changes(run):
    return [(round(record.at, -1), record.event.change) for record in run.all(PoolResized)]


UP_AND_DOWN = [(10, 1), (170, -1)]
SCALING = {
    "a movable pod": ({}, UP_AND_DOWN),
    "local storage": ({"spec": DISK}, [(10, 1)]),
    "a priority at the cutoff": ({"spec": {"priorityClassName": "cutoff"}}, UP_AND_DOWN),
    "an expendable priority": ({"spec": {"priorityClassName": "spare"}}, []),
    "a scale-up delay": ({"annotations": {f"{CA}/pod-scale-up-delay": "20s"}}, [(30, 1), (170, -1)]),
}


@pytest.mark.parametrize(("small", "expected"), SCALING.values(), ids=SCALING)
def test_when_a_pool_is_resized(lab, small, expected):
    assert changes(run_elastic(lab, **small)) == expected


def test_a_system_pod_is_moved_after_an_hour(lab):
    assert changes(run_elastic(lab, duration=3800, namespace="kube-system")) == [(10, 1), (3670, -1)]


def test_an_expendable_pod_does_not_keep_its_node(lab):
    spare = apply(60, pod("spare", 3, nodeName="n-1", priorityClassName="spare"))
    assert changes(run_elastic(lab, spare)) == UP_AND_DOWN


def test_an_annotation_keeps_a_node(lab):
    keep = thing("v1", "Node", "n-1", annotations={f"{CA}/scale-down-disabled": "true"})
    run = run_elastic(lab, apply(130, keep))
    assert changes(run) == [(10, 1)]
    assert "taints" not in run.objects("Node")["n-1"]["spec"]


@pytest.mark.parametrize(("allowed", "removed"), [(0, 0), (1, 1)])
def test_one_allowed_disruption_is_enough_to_drain_several_pods(lab, allowed, removed):
    one_at_a_time = budget(selector={"matchLabels": {"app": "small-0"}}, maxUnavailable=allowed)
    run = run_elastic(lab, apply(0, one_at_a_time), replicas=3)
    assert (run["nodes.scaledDown"], run["evictions.api"]) == (removed, 3 * removed)


def test_a_drain_gives_up_after_two_minutes_of_refusals(lab):
    one_at_a_time = budget(selector={"matchLabels": {"app": "small-0"}}, maxUnavailable=1)
    cordon = {"at": 170.001, "cordon": {"target": "node/n-0"}}
    run = run_elastic(lab, apply(0, one_at_a_time), cordon, replicas=2)
    last = run.all(NodeWritten)[-1]
    assert (last.event.node, last.event.taints, round(last.at, -1)) == ("n-1", [], 290)


@pytest.mark.parametrize(("annotations", "evictions"), [({}, 2), ({f"{CA}/enable-ds-eviction": "false"}, 1)])
def test_a_daemon_pod_is_evicted_and_never_keeps_its_node(lab, annotations, evictions):
    run = run_elastic(lab, apply(0, workload("DaemonSet", "agent", pod_spec(**HOST_PATH), annotations)))
    assert (run["nodes.scaledDown"], run["evictions.api"]) == (1, evictions)


def crash(at):
    return {"at": at, "fault": {"kind": "crash", "target": "controllers", "for": 2}}


@pytest.mark.parametrize("at", [12, 25, 41, 115, 155])
def test_a_crash_of_the_controllers_moves_no_resize_of_a_pool(lab, at):
    run = run_elastic(lab, crash(at))
    assert changes(run) == UP_AND_DOWN
    assert round(next(record.at for record in run.all(NodeWritten) if record.event.node == "n-1")) == 40


def test_a_crash_during_a_drain_does_not_restart_the_idle_time(lab):
    assert changes(run_elastic(lab, crash(170.5))) == [(10, 1), (180, -1)]


def test_a_crash_of_the_controllers_does_not_delay_the_descheduler(lab):
    target = {"target": "node/n-1"}
    timeline = [{"cordon": target}, {"load": {"replicas": 2}}, {"at": 5, "uncordon": target}, crash(50)]
    run = lab(nodes=[pool(2)], descheduler={"strategies": ["duplicates"]}, timeline=timeline)
    assert [round(at) for at in run.times(Evicted)] == [60]
