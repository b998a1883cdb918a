import pytest

from schedlab.verifying.comparison import MOST_EXISTING, differences
from schedlab.verifying.end_state import add_end_state
from schedlab.verifying.observation import AVAILABLE, EXISTING, NOT_WOKEN, Observation, Wait
from tests.lab import node, pod, stored

WEB = "Deployment default/web"


def counting(name, *curve):
    return Observation(ended_at=60, curves={WEB: {name: list(curve)}})


def waiting(*waits):
    return Observation(ended_at=60, waits={WEB: list(waits)})


def aspects(model, real):
    return {difference.aspect for difference in differences(model, real)}


@pytest.mark.parametrize(("real_at", "differs"), [(10, False), (11.6, False), (8.4, False), (12, True), (8, True)])
def test_a_count_may_change_earlier_or_later_within_the_tolerance(real_at, differs):
    assert bool(aspects(counting(AVAILABLE, (10, 3)), counting(AVAILABLE, (real_at, 3)))) == differs


def test_a_short_dip_on_either_side_is_a_difference():
    steady, dipping = counting(AVAILABLE, (1, 3)), counting(AVAILABLE, (1, 3), (10, 2), (10.01, 3))
    [ours], [theirs] = differences(dipping, steady), differences(steady, dipping)
    assert (ours.at, ours.model, ours.real) == (10, "2", "3 from 8.3s to 11.7s")
    assert (theirs.model, theirs.real) == (ours.real, ours.model)


def test_the_greatest_number_of_pods_must_be_equal():
    assert MOST_EXISTING in aspects(counting(EXISTING, (1, 3), (59.9, 4)), counting(EXISTING, (1, 3)))


@pytest.mark.parametrize(
    ("other", "differs"),
    [
        (Wait("no room", "PodDelete", 1.2, 10.5), False),
        (Wait("a taint", "PodDelete", 1, 10), True),
        (Wait("no room", "NodeAdd", 1, 10), True),
        (Wait("no room", "PodDelete", 1, 20), True),
        (Wait("no room", NOT_WOKEN, 1, 60), True),
    ],
)
def test_waits_agree_in_message_cause_and_end(other, differs):
    assert bool(aspects(waiting(Wait("no room", "PodDelete", 1, 10)), waiting(other))) == differs


def test_a_wait_that_is_shorter_than_the_tolerance_is_not_compared():
    assert aspects(waiting(Wait("no room", "PodDelete", 1, 1.5)), waiting()) == set()


def ending_with(*node_names):
    nodes = [stored(node("a")), stored(node("b")), stored(node("large", cpu=16))]
    pods = [stored(pod(f"web-{name}-{index}", nodeName=name)) for index, name in enumerate(node_names)]
    observation = Observation(ended_at=60)
    add_end_state(observation, nodes + pods, {each["metadata"]["uid"]: WEB for each in pods})
    return observation


def test_equal_nodes_may_swap_their_pods_and_others_may_not():
    assert aspects(ending_with("a", "a", "b"), ending_with("b", "b", "a")) == set()
    assert aspects(ending_with("a", "b"), ending_with("a", "a")) == {"the placement at the end"}
    assert aspects(ending_with("a"), ending_with("large")) == {"the placement at the end"}
