import pytest

from scheduler_shard.algorithm import num_feasible_nodes_to_find
from tests.lab import parsed_node, parsed_pod
from tests.scheduler_shard.bench import Bench

ZONE = "topology.kubernetes.io/zone"


@pytest.mark.parametrize(
    ("nodes", "percentage", "wanted"),
    [(99, 0, 99), (150, 0, 100), (1000, 0, 420), (5000, 0, 500), (50_000, 0, 2500), (1000, 30, 300)],
)
def test_how_many_feasible_nodes_are_enough(nodes, percentage, wanted):
    assert num_feasible_nodes_to_find(nodes, percentage) == wanted


def test_nodes_are_tried_one_from_each_zone_in_turn():
    bench = Bench(parsed_node(name, labels={ZONE: name[0]}) for name in ("a1", "a2", "a3", "b1", "c1", "c2"))
    assert bench.schedule_pod(parsed_pod("p")).feasible.names() == ["a1", "b1", "c1", "a2", "c2", "a3"]


def test_each_search_begins_where_the_last_stopped_counting_rejected_nodes():
    bench = Bench((parsed_node(f"n{i}", cpu=1 if i % 3 == 0 else 4) for i in range(204)), evaluate_all_nodes=False)
    first, second = (bench.schedule_pod(parsed_pod("p", 2)).feasible.names() for _ in range(2))
    assert (len(first), first[0], first[-1]) == (100, "n1", "n149")
    assert (len(second), second[0], second[-1]) == (100, "n151", "n95")


def test_a_node_reports_its_first_failing_plugin_and_counts_sort_as_text():
    tainted = [parsed_node(f"t{i}", 1, taints=[{"key": "a", "effect": "NoSchedule"}]) for i in range(10)]
    small = [parsed_node("small", 1, "1Gi"), parsed_node("slow", 1), parsed_node("shut", unschedulable=True)]
    assert Bench(tainted + small).schedule_pod(parsed_pod("p", 2, "2Gi")).diagnosis.message() == (
        "0/13 nodes are available: 1 Insufficient memory, 1 node(s) were unschedulable, "
        "10 node(s) had untolerated taint(s), 2 Insufficient cpu."
    )


def test_scores_worked_by_hand():
    soft = [{"key": "a", "effect": "PreferNoSchedule"}]
    bench = Bench(
        [parsed_node("busy"), parsed_node("spot", taints=soft)], [parsed_pod("old", 2, "2Gi", nodeName="busy")]
    )
    result = bench.schedule_pod(parsed_pod("p", 1, "2Gi"))
    assert result.scores["NodeResourcesFit"].tolist() == [(25 + 75) // 2, (75 + 87) // 2]
    assert result.scores["NodeResourcesBalancedAllocation"].tolist() == [75, 93]
    assert result.scores["TaintToleration"].tolist() == [300, 0]
    assert result.node == "busy"


def test_ties_are_broken_at_random():
    bench = Bench(parsed_node(name) for name in "abc")
    assert {bench.schedule_pod(parsed_pod("p")).node for _ in range(30)} == {"a", "b", "c"}


def test_an_assumed_pod_takes_room_until_it_is_forgotten_but_not_once_confirmed():
    bench, big = Bench([parsed_node("n")]), parsed_pod("big", 3)
    bench.cache.assume_pod(big, "n")
    assert not bench.schedule_pod(parsed_pod("p", 2)).node
    assert bench.cache.forget_pod("big")
    assert bench.schedule_pod(parsed_pod("p", 2)).node
    bench.cache.assume_pod(big, "n")
    bench.cache.add_pod(parsed_pod("big", 3, nodeName="n"))
    assert not bench.cache.forget_pod("big")
    assert not bench.schedule_pod(parsed_pod("p", 2)).node


def test_pods_that_arrive_before_their_node_are_charged_to_it():
    bench = Bench([], [parsed_pod("early", 3, nodeName="n")])
    bench.cache.set_node(parsed_node("n"))
    assert not bench.schedule_pod(parsed_pod("p", 2)).node


def test_conflicts_on_different_host_ports_are_one_rejection():
    def with_ports(name, *ports, **spec):
        container = {"name": "app", "ports": [{"containerPort": port, "hostPort": port} for port in ports]}
        return parsed_pod(name, containers=[container], **spec)

    bench = Bench(map(parsed_node, "abc"), [with_ports("web", 80, nodeName="a"), with_ports("tls", 443, nodeName="b")])
    result = bench.schedule_pod(with_ports("both", 80, 443))
    assert result.node == "c"
    assert [(plugin, len(rows)) for plugin, _, rows in result.diagnosis.rejected_nodes] == [("NodePorts", 2)]
