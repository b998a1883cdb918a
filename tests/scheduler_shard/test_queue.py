import pytest

from kube_model.pod import Pod
from scheduler_shard.framework.interface import ClusterEvent
from scheduler_shard.queue import SchedulingQueue
from tests.lab import parsed_node, parsed_pod
from tests.scheduler_shard.bench import Bench

FIT, TAINTS = ["NodeResourcesFit"], ["TaintToleration"]
ROOM_FREED = ClusterEvent("Pod", parsed_pod("other", 1, nodeName="n"), None)


class Harness(SchedulingQueue):
    def __init__(self, *pods):
        self.time = 0.5
        super().__init__(lambda: self.time, lambda queued, cause: None)
        for pod in pods:
            self.add(pod, Bench().framework)

    def pop_at(self, time):
        self.time = time
        return self.pop()


def test_priority_comes_first_and_then_arrival():
    queue = Harness(parsed_pod("a"), parsed_pod("b"), parsed_pod("urgent", priority=5))
    assert [queue.pop().pod.name for _ in range(3)] == ["urgent", "a", "b"]


def test_errors_back_off_doubling_up_to_ten_seconds_and_end_on_whole_seconds():
    queue, attempts = Harness(parsed_pod("a")), []
    for tenth in range(5, 500):
        if queued := queue.pop_at(tenth / 10):
            attempts.append(queue.time)
            queue.add_unschedulable(queued, [])
    assert attempts == [0.5, 2, 5, 10, 19, 30, 41]


def test_a_woken_pod_backs_off_only_while_others_are_active():
    queue = Harness(parsed_pod("a", 1))
    queue.add_unschedulable(queue.pop(), FIT)
    queue.move_all_to_active_or_backoff(ROOM_FREED)
    queue.add(parsed_pod("b"), Bench().framework)
    assert queue.pods["a"].queue == "backoff"
    assert [queue.pop().pod.name for _ in range(2)] == ["b", "a"]


TAINTED = parsed_node("n", taints=[{"key": "a", "effect": "NoSchedule"}])
HINTS = {
    "freed room wakes a pod that lacked room": (FIT, ROOM_FREED, True),
    "but not one that met a taint": (TAINTS, ROOM_FREED, False),
    "a new pod frees nothing": (FIT, ClusterEvent("Pod", None, parsed_pod("other", nodeName="n")), False),
    "a new node that is large enough": (FIT, ClusterEvent("Node", None, parsed_node("n", 2)), True),
    "one that is too small": (FIT, ClusterEvent("Node", None, parsed_node("n", 1)), False),
    "a lifted taint": (TAINTS, ClusterEvent("Node", TAINTED, parsed_node("n")), True),
    "also wakes a pod that lacked room": (FIT, ClusterEvent("Node", TAINTED, parsed_node("n")), True),
}


@pytest.mark.parametrize("in_flight", [False, True])
@pytest.mark.parametrize(("plugins", "event", "woken"), HINTS.values(), ids=HINTS)
def test_only_a_relevant_event_wakes_a_pod_even_one_that_came_during_its_attempt(plugins, event, woken, in_flight):
    queue = Harness(parsed_pod("a", 2))
    queued = queue.pop()
    steps = [lambda: queue.add_unschedulable(queued, plugins), lambda: queue.move_all_to_active_or_backoff(event)]
    for step in reversed(steps) if in_flight else steps:
        step()
    assert (queue.pop() is not None) == woken


def test_an_event_from_before_the_attempt_is_not_replayed():
    queue = Harness(parsed_pod("a", 1), parsed_pod("b", 1))
    first = queue.pop()
    queue.move_all_to_active_or_backoff(ROOM_FREED)
    second = queue.pop()
    queue.add_unschedulable(second, FIT)
    queue.add_unschedulable(first, FIT)
    assert (first.queue, second.queue) == ("backoff", "unschedulable")


def test_a_status_change_wakes_nobody_but_a_new_toleration_does():
    queue = Harness(old := parsed_pod("a"))
    queue.add_unschedulable(queue.pop(), TAINTS)
    queue.update(old, Pod(old.raw | {"status": {"phase": "Pending", "reason": "x"}}))
    assert queue.pop() is None
    queue.update(old, parsed_pod("a", tolerations=[{"operator": "Exists"}]))
    assert queue.pop()


def test_the_flush_comes_on_the_first_half_minute_after_five_minutes():
    queue = Harness(parsed_pod("a"))
    queue.add_unschedulable(queue.pop(), FIT)
    assert queue.pop_at(329.9) is None
    assert queue.pop_at(330)


def test_the_half_minutes_count_from_when_scheduling_began():
    queue = Harness(parsed_pod("a"))
    queue.time = 17
    queue.start_flushing()
    queue.add_unschedulable(queue.pop(), FIT)
    assert queue.pop_at(346.9) is None
    assert queue.pop_at(347)


def gated_by_preemption():
    """Return a queue whose pod was gated while its victims were being deleted. The gate has opened since."""
    queue = Harness(parsed_pod("a", 1))
    queued = queue.pop()
    queue.add_unschedulable(queued, ["NodePorts", *FIT])
    preempting = queued.framework.plugins["DefaultPreemption"]._preempting
    preempting.add("a")
    queue.move_all_to_active_or_backoff(ROOM_FREED)
    assert queued.queue == "gated"
    preempting.clear()
    return queue


def test_a_gated_preemptor_is_woken_by_a_deletion_that_helps_it():
    queue = gated_by_preemption()
    queue.move_all_to_active_or_backoff(ROOM_FREED)
    assert queue.pop()


def test_neither_a_new_node_nor_the_flush_wakes_a_gated_preemptor():
    queue = gated_by_preemption()
    queue.move_all_to_active_or_backoff(ClusterEvent("Node", None, parsed_node("n", 2)))
    assert queue.pop_at(1000) is None


def test_a_pod_is_not_woken_by_the_room_that_its_own_binding_cycle_freed():
    queue = Harness(parsed_pod("a", 1))
    queued = queue.pop()
    queue.move_all_to_active_or_backoff(ClusterEvent("Pod", parsed_pod("a", 1, nodeName="n"), None))
    queue.add_unschedulable(queued, FIT)
    assert queued.queue == "unschedulable"


@pytest.mark.parametrize(("plugin", "woken"), [("Extender", True), ("NodeResourcesFit", False)])
def test_its_own_status_wakes_only_a_pod_that_an_extender_rejected(plugin, woken):
    queue = Harness(old := parsed_pod("a"))
    queue.add_unschedulable(queue.pop(), [plugin])
    queue.update(old, Pod(old.raw | {"status": {"phase": "Pending", "reason": "x"}}))
    assert (queue.pop() is not None) == woken
