"""resize, upgrade and reclaim, and what the autoscaler does about dead and missing machines."""

import pytest

from kube_model.trace import Evicted, NodeWritten, ObjectWritten, PoolResized, ScaleUpFailed
from schedlab.summary.known_differences import MANY_UNREADY, UNREACHABLE_NODE, KnownDifferences
from tests.game_days.builders import answer, budget, fault, load, web
from tests.lab import pool

ZONES = ["a", "b", "c"]


def node_counts(run):
    """The number of Nodes after each change."""
    nodes, counts = set(), []
    for record in run.records:
        if type(record.event) is NodeWritten:
            nodes.add(record.event.node)
        elif type(record.event) is ObjectWritten and record.event.kind == "Node":
            nodes.remove(record.event.key)
        if record.at > 0:
            counts.append(len(nodes))
    return counts


@pytest.mark.parametrize(
    ("surge", "unavailable", "fewest", "most", "rounds"),
    [(1, 0, 6, 7, 6), (3, 0, 6, 9, 2), (0, 2, 4, 6, 3), (2, 1, 5, 8, 2), ("50%", 0, 6, 9, 2), (99, 0, 6, 12, 1)],
)
def test_an_upgrade_replaces_every_node_within_its_bounds(lab, surge, unavailable, fewest, most, rounds):
    step = {"at": 10, "name": "up", "upgrade": {"pool": "n", "maxSurge": surge, "maxUnavailable": unavailable}}
    run = lab(nodes=[pool(6, cpu=4, zones=ZONES)], timeline=[load(6), budget(maxUnavailable=3), step])
    assert sorted(run.objects("Node")) == sorted(f"n-{number}" for number in range(6, 12))
    assert run["nodes.byZone"] == dict.fromkeys(ZONES, 2)
    assert (min(node_counts(run)), max(node_counts(run))) == (fewest, most)
    assert (run["steps.up.finished"], run["steps.up.seconds"] // 90) == (1, rounds)
    assert (web(run)["secondsBelowBudget"], web(run)["serving"], run["nodes.scaledUp"]) == (0, 6, 0)


def test_an_upgrade_that_takes_hours_is_not_cut_off(lab):
    run = lab(nodes=[pool(5)], timeline=[{"name": "up", "upgrade": {"pool": "n", "delay": "30m"}}])
    assert (run["steps.up.finished"], run["steps.up.seconds"] // 1800) == (1, 5)


def test_a_budget_that_allows_nothing_stops_an_upgrade_at_its_first_node(lab):
    run = lab(nodes=[pool(3)], timeline=[load(3, cpu=1), budget(minAvailable=3), {"at": 5, "upgrade": {"pool": "n"}}])
    assert (len(run.objects("Node")), run.all(Evicted)) == (4, [])
    assert "upgrade pool/n did not finish, because of default/web-0" in answer(run)


def test_an_upgrade_passes_a_dead_node_and_waits_for_a_dead_zone(lab):
    timeline = [
        load(2, cpu=1),
        fault(5, "powerOff", "zone/b", "20m"),
        fault(5, "powerOff", "node/n-0"),
        {"at": 6, "name": "up", "upgrade": {"pool": "n"}},
    ]
    run = lab(nodes=[pool(2, zones=["a", "b"])], timeline=timeline)
    assert (sorted(run.objects("Node")), web(run)["serving"]) == (["n-2", "n-3"], 2)
    assert run["steps.up.seconds"] == pytest.approx(1205, abs=10)


def test_resize_keeps_the_zones_even_and_drains_before_it_removes(lab):
    timeline = [
        {"name": "grow", "resize": {"pool": "n", "count": 7, "delay": 30}},
        {"after": "grow", **load(7, cpu="400m")},
        {"after": "grow", "expect": ["nodes.ready == 7", "nodes.byZone.* >= 2"]},
        {"after": "grow", "at": 10, "name": "shrink", "resize": {"pool": "n", "count": 4}},
        budget(maxUnavailable=1),
    ]
    run = lab(nodes=[pool(0, zones=ZONES)], timeline=timeline)
    assert (run.warnings, [each["held"] for each in run["expectations"]]) == ([], [True, True])
    assert run["steps.grow.seconds"] == pytest.approx(30, abs=0.1)
    assert sorted(run["nodes.byZone"].values()) == [1, 1, 2]
    assert (web(run)["minServing"], web(run)["serving"]) == (6, 7)


def test_operations_on_one_pool_take_turns(lab):
    timeline = [
        {"name": "up", "upgrade": {"pool": "n"}},
        {"at": 1, "name": "grow", "resize": {"pool": "n", "count": 3}},
    ]
    run = lab(nodes=[pool(2)], timeline=timeline)
    assert (sorted(run.objects("Node")), round(run["steps.grow.seconds"])) == (["n-2", "n-3", "n-4"], 269)


def test_a_reclaim_drains_what_the_budget_allows_and_then_takes_the_rest(lab):
    reclaim = {"at": 10, "name": "wave", "reclaim": {"target": "pool/n", "notice": 30}}
    run = lab(
        nodes=[pool(2, cpu=2)], timeline=[load(4, cpu=1), budget(minAvailable=3), reclaim, {"at": 20, "heal": "all"}]
    )
    assert [round(at) for at in run.times(Evicted)] == [10]
    assert (run.objects("Node"), round(run["steps.wave.seconds"], 1), run["pods.pending"]) == ({}, 30, 4)
    assert "At 40s, 3 pods lost power in the reclaim of pool/n at 40s" in answer(run)


def test_the_autoscaler_replaces_nodes_that_stay_unready(lab):
    nodes = [pool(1, name="od", cpu="100m"), pool(0, cpu=4, autoscale={"max": 4})]
    run = lab(nodes=nodes, timeline=[load(8, cpu=2), fault(300, "partition", "pool/n", count=2)])
    removals = [record.at for record in run.all(PoolResized) if record.event.change < 0]
    assert removals == [pytest.approx(355 + 1200, abs=10)] * 2
    assert (web(run)["serving"], run["nodes.ready"], run["nodes.notReady"]) == (8, 5, 0)


def test_a_pool_at_its_minimum_gets_a_replacement_for_a_dead_node(lab):
    nodes = [pool(2, autoscale={"max": 2, "unreadyFor": "2m"})]
    run = lab(nodes=nodes, timeline=[fault(10, "powerOff", "node/n-0"), fault(100, "crash", "controllers", 5)])
    assert (run["nodes.ready"], run["nodes.notReady"], max(node_counts(run))) == (2, 0, 2)


def test_a_node_that_recovers_in_time_stays(lab):
    run = lab(nodes=[pool(2, autoscale={"max": 3})], timeline=[fault(10, "powerOff", "node/n-0", "19m")])
    assert run.all(PoolResized) == []


@pytest.mark.parametrize("kind", ["crash", "powerOff", "partition", "pause"])
def test_no_node_comes_up_in_a_dead_zone_and_the_autoscaler_turns_to_another(lab, kind):
    nodes = [pool(3, cpu=4, zones=ZONES, autoscale={"max": 9})]
    run = lab(nodes=nodes, timeline=[load(9, cpu=1), fault(60, kind, "zone/a")], duration="45m")
    assert [r.event.node for r in run.all(NodeWritten) if r.event.zone == "a" and r.event.node != "n-0"] == []
    assert (web(run)["serving"], run["pods.byZone"].get("a"), run["nodes.neverCame"], run["nodes.scaledUp"]) == (
        9,
        None,
        1,
        1,
    )
    assert "never came up, in zone a of pool n" in answer(run)


def test_the_backoff_doubles_and_an_order_comes_when_the_fault_is_healed(lab):
    timeline = [fault(0, "powerOff", "pool/n", name="off"), load(1), {"at": "2h30m", "heal": "off"}]
    run = lab(nodes=[pool(0, autoscale={"max": 1})], timeline=timeline)
    assert [record.event.backoff_s for record in run.all(ScaleUpFailed)] == [300, 600, 1200, 1800, 1800]
    assert run["pods.serving"] == 1


def test_scaling_while_most_nodes_are_down_is_a_known_difference(lab):
    def warnings(dead):
        timeline = [load(8, cpu=1), fault(10, "powerOff", "pool/n", count=dead)]
        return lab(nodes=[pool(8, autoscale={"max": 20})], timeline=timeline, duration="40m")["warnings"]

    assert (MANY_UNREADY in warnings(3), MANY_UNREADY in warnings(4)) == (False, True)


def test_with_real_controllers_only_the_autoscalers_difference_gets_a_warning(lab, monkeypatch):
    def warnings():
        timeline = [load(8, cpu=1), fault(10, "powerOff", "pool/n", count=4)]
        run = lab(nodes=[pool(8, autoscale={"max": 20})], timeline=timeline, duration="40m")
        return {MANY_UNREADY, UNREACHABLE_NODE} & set(run["warnings"])

    assert warnings() == {MANY_UNREADY, UNREACHABLE_NODE}
    monkeypatch.setattr(
        "schedlab.session.KnownDifferences", lambda state, **_: KnownDifferences(state, has_real_controllers=True)
    )
    assert warnings() == {MANY_UNREADY}
