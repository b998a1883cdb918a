"""These scenarios cover in-place resize. The API server's messages are those of kube-apiserver 1.34.3."""

import re
from random import Random

import pytest

import schedlab
from kube_model.objects import condition_of
from kube_model.quantity import amount
from kube_model.trace import PodBound, PodChanged, ResizeDecided
from schedlab.inputs.errors import InputError
from tests.lab import apply, parsed_pod, pod, pool, priority_class, thing

NODES = [pool(cpu=4)]


def resize(at, name="a", limits=None, **requests):
    return {"at": at, "resizePod": {"pod": name, "requests": requests, "limits": limits}}


def sized_pod(name="a", requests=None, limits=None, annotations=None, policy=(), **spec):
    resources = {"requests": requests or {}, "limits": limits or {}}
    container = {"name": "app", "resources": resources, "resizePolicy": list(policy)}
    return pod(name, annotations=annotations, containers=[container], **spec)


def decisions(run, name=None):
    return [(round(record.at), record.event.reason or "Accepted") for record in run.all(ResizeDecided, name)]


def sizes(run, name="a", resource="cpu"):
    """Return the desired, allocated and actual request of a pod's container."""
    obj = run.objects("Pod")[name]
    [container], [status] = obj["spec"]["containers"], obj["status"]["containerStatuses"]
    all_requests = container["resources"]["requests"], status["allocatedResources"], status["resources"]["requests"]
    return tuple(requests[resource] for requests in all_requests)


def resize_conditions(run, name="a"):
    conditions = run.objects("Pod")[name]["status"]["conditions"]
    return {each["type"]: each.get("reason") for each in conditions if "Resize" in each["type"]}


COUNTED = {
    "a deferred resize counts as desired": ("3", "1", "1", "Deferred", 3000),
    "an infeasible resize counts as allocated": ("50", "1", "1", "Infeasible", 1000),
    "a pod that shrinks counts as it runs": ("1", "1", "3", None, 3000),
    "an allocation counts after the spec is reverted": ("1", "2", "1", None, 2000),
}


@pytest.mark.parametrize(("desired", "allocated", "actual", "reason", "counted"), COUNTED.values(), ids=COUNTED)
def test_how_a_pod_counts(desired, allocated, actual, reason, counted):
    container = {"name": "app", "allocatedResources": {"cpu": allocated}, "resources": {"requests": {"cpu": actual}}}
    conditions = [{"type": "PodResizePending", "status": "True", "reason": reason}] if reason else []
    status = {"containerStatuses": [container], "conditions": conditions}
    assert parsed_pod("a", desired, nodeName="n", status=status).requests["cpu"] == counted


def test_a_resize_that_fits_is_applied_without_a_restart(lab):
    run = lab(nodes=NODES, timeline=[apply(0, pod("a", 1), pod("other", 1)), resize(5, cpu=2)])
    assert sizes(run) == ("2", "2", "2")
    assert resize_conditions(run) == {}
    assert run.objects("Pod")["a"]["status"]["containerStatuses"][0]["restartCount"] == 0
    assert run["allocation.cpu.end"] == 0.75
    assert "resources" not in run.objects("Pod")["other"]["status"]["containerStatuses"][0]
    assert "accepted the resize" in str(schedlab.load(run.folder).story("a"))


def test_a_shrinking_pod_frees_its_room_only_once_its_kubelet_has_acted(lab):
    pause = {"at": 4, "fault": {"kind": "pause", "target": "node/n-0", "for": 16}}
    run = lab(nodes=NODES, timeline=[apply(0, pod("a", 3), pod("b", 2)), pause, resize(5, cpu=1)])
    assert run.times(PodBound, "b") == pytest.approx([20], abs=0.1)
    assert run["pods.running"] == 2


def test_an_infeasible_resize_takes_no_room(lab):
    run = lab(nodes=NODES, timeline=[apply(0, pod("a", 1)), resize(5, cpu=50), apply(10, pod("b", 3))])
    message = condition_of(run.objects("Pod")["a"], "PodResizePending")["message"]
    assert message == "Node didn't have enough capacity: cpu, requested: 50000, capacity: 4000"
    assert sizes(run) == ("50", "1", "1")
    assert run["pods.running"] == 2


FULL = [apply(0, pod("a", 1), pod("b", 2)), resize(5, cpu=3)]


def test_a_deferred_resize_keeps_the_scheduler_from_using_the_room(lab):
    run = lab(nodes=NODES, timeline=[*FULL, apply(10, pod("c", 1))])
    assert resize_conditions(run) == {"PodResizePending": "Deferred"}
    assert run.placement()["c"] is None
    assert run["endedBy"] == "quiet"


def test_the_kubelet_counts_a_deferred_resize_as_allocated(lab):
    run = lab(nodes=NODES, timeline=[*FULL, apply(10, pod("c", 1, nodeName="n-0"))])
    assert run["pods.running"] == 3


FREED = {"a deletion": ({"at": 20, "delete": {"name": "b"}}, 21), "another resize": (resize(20, "b", cpu=1), 20)}


@pytest.mark.parametrize(("step", "at"), FREED.values(), ids=FREED)
def test_a_deferred_resize_is_retried_after(lab, step, at):
    run = lab(nodes=NODES, timeline=[*FULL, step])
    assert decisions(run, "a") == [(5, "Deferred"), (at, "Accepted")]


def test_the_room_of_a_finished_pod_is_found_by_the_periodic_retry(lab):
    brief = pod("b", 2, annotations={"schedlab/run-for": "20s"}, restartPolicy="Never")
    run = lab(nodes=NODES, timeline=[apply(0, pod("a", 1), brief), resize(5, cpu=3)])
    assert decisions(run) == [(5, "Deferred"), (185, "Accepted")]


def test_the_higher_priority_gets_the_room(lab):
    pods = priority_class("high", 5), pod("a", 1), pod("b", 2), pod("c", 1, priorityClassName="high")
    steps = resize(5, cpu=3), resize(6, "c", cpu=3), {"at": 20, "delete": {"name": "b"}}
    run = lab(nodes=NODES, timeline=[apply(0, *pods), *steps])
    assert (sizes(run), sizes(run, "c")) == (("3", "1", "1"), ("3", "3", "3"))


def test_reverting_a_resize_clears_its_condition(lab):
    assert resize_conditions(lab(nodes=NODES, timeline=[*FULL, resize(9, cpu=1)])) == {}


def test_a_resize_policy_restarts_the_container(lab):
    policy = [{"resourceName": "cpu", "restartPolicy": "RestartContainer"}]
    first = apply(0, sized_pod(requests={"cpu": 1, "memory": "1Gi"}, policy=policy))
    run = lab(nodes=NODES, timeline=[first, resize(5, memory="2Gi"), resize(10, cpu=2)])
    assert run.objects("Pod")["a"]["status"]["containerStatuses"][0]["restartCount"] == 1
    assert sizes(run) == ("2", "2", "2")


def test_a_memory_limit_is_not_lowered_below_the_usage(lab):
    first = apply(0, sized_pod(limits={"memory": "4Gi"}, annotations={"schedlab/memory-usage": "2Gi"}))
    run = lab(nodes=NODES, timeline=[first, resize(5, memory="1Gi", limits={"memory": "1Gi"})])
    assert resize_conditions(run) == {"PodResizeInProgress": "Error"}
    assert sizes(run, resource="memory") == ("1Gi", "1Gi", "4Gi")
    assert [record.event.requests for record in run.all(PodChanged) if record.event.requests] == []


def test_a_pending_pod_is_scheduled_at_its_new_size(lab):
    assert lab(nodes=NODES, timeline=[apply(0, pod("a", 9)), resize(5, cpu=4)])["pods.running"] == 1


def test_a_quota_charges_only_the_increase(lab):
    quota = thing("v1", "ResourceQuota", "q", spec={"hard": {"cpu": "3"}})
    run = lab(nodes=NODES, timeline=[apply(0, quota, pod("a", 1)), resize(5, cpu=4), resize(6, cpu=3)])
    [refusal] = run["refusals"]
    assert refusal["message"].endswith("exceeded quota: q, requested: cpu=3, used: cpu=1, limited: cpu=3")
    assert run.objects("ResourceQuota")["q"]["status"]["used"] == {"cpu": "3"}


def test_a_limit_range_bounds_a_resize(lab):
    bounds = thing("v1", "LimitRange", "l", spec={"limits": [{"type": "Container", "max": {"cpu": "2"}}]})
    run = lab(nodes=NODES, timeline=[apply(0, bounds, pod("a", 1)), resize(5, limits={"cpu": 3})])
    assert run["refusals"][0]["message"].endswith("maximum cpu usage per Container is 2, but limit is 3")


INVALID = {
    "the QoS class stays": (pod("a"), {"cpu": 1}, '"BestEffort": Pod QOS Class may not change as a result of resizing'),
    "pod-level resources": (pod("a", 1, resources={"requests": {"cpu": 2}}), {"cpu": 2}, "pod-level resources cannot"),
    "other resources": (pod("a", 1), {"ephemeral-storage": "1Gi"}, "only cpu and memory can be resized"),
    "several containers": (pod("a", containers=[{"name": "x"}, {"name": "y"}]), {"cpu": 1}, "`container`: x, y."),
}


@pytest.mark.parametrize(("obj", "requests", "message"), INVALID.values(), ids=INVALID)
def test_an_invalid_resize_is_an_error(lab, obj, requests, message):
    with pytest.raises(InputError, match=re.escape(message)):
        lab(nodes=NODES, timeline=[apply(0, obj), resize(5, **requests)])


def test_a_dump_keeps_a_deferred_resize_waiting(lab):
    first = lab(duration=9, nodes=NODES, timeline=FULL)
    dump = [*first.objects("Node").values(), *first.objects("Pod").values()]
    run = lab(timeline=[apply(0, *dump), {"at": 20, "delete": {"name": "b"}}])
    assert decisions(run)[-1] == (21, "Accepted")
    assert sizes(run) == ("3", "3", "3")


@pytest.mark.parametrize("seed", range(12))
def test_random_resizes_and_crashes_end_consistent(lab, seed):
    random = Random(seed)
    names = "abc"
    timeline = [apply(0, *(pod(name, 1) for name in names))]
    for _ in range(12):
        timeline.append(resize(random.uniform(0, 30), random.choice(names), cpu=random.choice([0.5, 1, 2, 3, 9])))
    for target in ("node/n-0", "apiserver"):
        timeline.append({"at": random.uniform(0.5, 30), "fault": {"kind": "crash", "target": target, "for": 5}})
    run = lab(duration=100, nodes=NODES, timeline=timeline)
    pods = run.objects("Pod")
    counted = 0
    for name, obj in pods.items():
        if obj["status"]["phase"] != "Running":
            continue
        desired = amount("cpu", obj["spec"]["containers"][0]["resources"]["requests"]["cpu"])
        allocated = amount(
            "cpu", obj["status"]["containerStatuses"][0].get("allocatedResources", {}).get("cpu", f"{desired}m")
        )
        reason = resize_conditions(run, name).get("PodResizePending")
        assert (reason is None) == (desired == allocated)
        counted += allocated if reason == "Infeasible" else max(desired, allocated)
    assert run["allocation.cpu.end"] == counted / 4000
