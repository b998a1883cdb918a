import pytest

from kube_model.trace import PodCreated
from tests.controllers_fake.test_workloads import pod_counts
from tests.lab import apply, node, pod, pod_spec, pool, workload


def test_a_daemon_set_follows_the_nodes_that_suit_it(lab):
    nodes = [
        pool(2, labels={"logs": "yes"}),
        pool(name="plain"),
        pool(name="tainted", labels={"logs": "yes"}, taints=["a:NoSchedule"]),
    ]
    timeline = [
        {"cordon": {"target": "node/n-1"}},
        apply(1, workload("DaemonSet", "agent", pod_spec(nodeSelector={"logs": "yes"}))),
        apply(10, node("late", labels={"logs": "yes"})),
        {"at": 20, "label": {"target": "node/n-0", "labels": {"logs": None}}},
    ]
    run = lab(nodes=nodes, timeline=timeline)
    assert sorted(run.placement().values()) == ["late", "n-1"]
    assert run["binds.ok"] == 3
    status = run.objects("DaemonSet")["agent"]["status"]
    assert status["desiredNumberScheduled"] == 2
    assert status["numberAvailable"] == 2
    assert status["numberMisscheduled"] == 0


@pytest.mark.parametrize(
    ("rolling", "max_active", "min_ready"),
    [({}, 4, 3), ({"maxUnavailable": "50%"}, 4, 2), ({"maxSurge": 1, "maxUnavailable": 0}, 5, 4)],
)
def test_a_daemon_set_rolls_within_its_bounds(lab, rolling, max_active, min_ready):
    old, new = (
        workload("DaemonSet", "agent", pod_spec(cpu), updateStrategy={"rollingUpdate": rolling}) for cpu in ("1m", "2m")
    )
    run = lab(nodes=[pool(4)], timeline=[apply(0, old), apply(10, new)])
    active, ready, _ = zip(*pod_counts(run, after=10), strict=True)
    assert max(active) == max_active
    assert min(ready) == min_ready
    assert run["pods.created"] == 8
    assert run["pods.running"] == 4


SURGE = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
ON_DELETE = {"type": "OnDelete"}


def agent(strategy=None, cpu="1m", annotations=None, min_ready_s=0, **spec):
    template_spec = pod_spec(cpu, **spec)
    return workload(
        "DaemonSet", "agent", template_spec, annotations, updateStrategy=strategy or {}, minReadySeconds=min_ready_s
    )


@pytest.mark.parametrize(
    ("strategy", "effect", "stays"),
    [
        ({}, "NoSchedule", False),
        (SURGE, "NoSchedule", False),
        (ON_DELETE, "NoSchedule", True),
        (ON_DELETE, "NoExecute", False),
    ],
)
def test_a_pod_whose_toleration_is_removed_stays_only_if_nothing_updates_or_evicts_it(lab, strategy, effect, stays):
    nodes = [pool(2), pool(name="tainted", taints=[f"a:{effect}"])]
    tolerant = agent(strategy, tolerations=[{"key": "a", "operator": "Exists"}])
    run = lab(nodes=nodes, timeline=[apply(0, tolerant), apply(10, agent(strategy))])
    assert ("tainted-0" in run.placement().values()) == stays
    assert run.objects("DaemonSet")["agent"]["status"]["numberMisscheduled"] == int(stays)


def test_a_new_no_schedule_taint_removes_no_pod(lab):
    taint = {"at": 10, "taint": {"target": "node/n-0", "taint": "a:NoSchedule"}}
    assert lab(nodes=[pool(2)], timeline=[apply(0, agent()), taint])["pods.deleted"] == 0


def test_a_pod_goes_at_once_from_a_node_that_the_selector_no_longer_matches(lab):
    nodes = [pool(2, labels={"logs": "yes"}), pool(name="plain")]
    changed = agent(ON_DELETE, nodeSelector={"logs": "yes"})
    run = lab(nodes=nodes, timeline=[apply(0, agent(ON_DELETE)), apply(10, changed)])
    assert sorted(run.placement().values()) == ["n-0", "n-1"]
    assert run["pods.created"] == 3


def test_a_surge_keeps_a_pod_on_a_node_that_it_leaves_until_the_new_nodes_pod_is_available(lab):
    nodes = [pool(name="a", taints=["a:NoSchedule"]), pool(name="b", taints=["b:NoSchedule"])]
    on_a, on_b = (agent(SURGE, tolerations=[{"key": key, "operator": "Exists"}]) for key in "ab")
    run = lab(nodes=nodes, timeline=[apply(0, on_a), apply(10, on_b)])
    assert min(ready for _, ready, _ in pod_counts(run, after=10)) == 1
    assert list(run.placement().values()) == ["b-0"]


def test_a_surge_replaces_a_terminating_pod_without_waiting_for_it(lab):
    slow = {"schedlab/shutdown": "20s"}
    selector = {"nodeSelector": {"logs": "yes"}}
    relabel = [
        {"at": at, "label": {"target": "node/n-0", "labels": {"logs": value}}}
        for at, value in ((10, "no"), (12, "yes"))
    ]
    for strategy, replaced_at in ((SURGE, 12), ({}, 30)):
        timeline = [apply(0, agent(strategy, annotations=slow, **selector)), *relabel]
        run = lab(nodes=[pool(labels={"logs": "yes"})], timeline=timeline)
        assert run.times(PodCreated) == pytest.approx([0, replaced_at], abs=0.5)


def test_a_broken_template_stops_at_max_unavailable_and_its_correction_goes_ahead(lab):
    broken = [apply(0, agent()), apply(10, agent(cpu=9))]
    assert lab(nodes=[pool(3)], timeline=broken)["pods.running"] == 2
    run = lab(nodes=[pool(3)], timeline=[*broken, apply(30, agent(cpu="2m"))])
    assert min(ready for _, ready, _ in pod_counts(run, after=10)) == 2
    assert run.objects("DaemonSet")["agent"]["status"]["updatedNumberScheduled"] == 3


def test_min_ready_seconds_paces_a_daemon_sets_update(lab):
    run = lab(nodes=[pool(3)], timeline=[apply(0, agent(min_ready_s=5)), apply(10, agent(cpu="2m", min_ready_s=5))])
    assert run.times(PodCreated)[3:] == pytest.approx([11, 18, 25], abs=0.2)


def test_only_the_oldest_pod_of_a_node_is_kept(lab):
    extra = pod("extra", labels={"app": "agent"}, nodeName="n-0")
    run = lab(nodes=[pool()], timeline=[apply(0, agent(ON_DELETE)), apply(10, extra)])
    assert run["pods.created"] == 2
    assert "extra" not in run.objects("Pod")


def test_pods_that_the_kubelet_rejects_are_replaced_with_a_backoff(lab):
    run = lab(duration=20, nodes=[pool()], timeline=[apply(0, agent(cpu=9, nodeName="n-0"))])
    assert run.times(PodCreated) == pytest.approx([0, 0, 1, 3, 7, 15], abs=0.7)
    assert run["binds.ok"] == 0
