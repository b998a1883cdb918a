from controllers_fake.node_lifecycle import EXCLUDE_DISRUPTION
from kube_model.trace import NodeWritten
from tests.controllers_fake.test_job import crash
from tests.lab import pool


def down(node, **more):
    return {"at": 15, "fault": {"kind": "crash", "target": f"node/{node}", **more}}


def taint_changes(run, node, effect="NoExecute"):
    """Return the times when `node` got the unreachable taint, and lost it, in turn."""
    times = []
    for record in run.all(NodeWritten):
        is_tainted = f"node.kubernetes.io/unreachable:{effect}" in record.event.taints
        if record.event.node == node and is_tainted != bool(len(times) % 2):
            times.append(round(record.at))
    return times


def test_a_node_that_is_ready_again_keeps_its_no_execute_taint_until_the_next_pass(lab):
    run = lab(nodes=[pool(2)], timeline=[down("n-0", **{"for": 86})])
    assert taint_changes(run, "n-0", "NoSchedule") == [65, 101]
    assert taint_changes(run, "n-0") == [65, 105]


def test_a_restarted_controller_adds_its_no_execute_taints_again_at_the_usual_rate(lab):
    run = lab(nodes=[pool(4)], timeline=[down("n-0"), down("n-1"), crash(100, 2)])
    assert taint_changes(run, "n-1") == [75, 102, 112]


def test_an_excluded_node_does_not_count_towards_its_zone(lab):
    pools = [pool(3), pool(name="control", labels={EXCLUDE_DISRUPTION: ""}), pool(name="other")]
    # Three of five nodes would stop the evictions. Two of four do not.
    run = lab(nodes=pools, timeline=[down("n-0"), down("n-1"), down("control-0")])
    assert sorted(at for node in ("n-0", "n-1", "control-0") for at in taint_changes(run, node)) == [65, 75, 85]


def test_evictions_that_had_stopped_resume_after_a_whole_interval(lab):
    run = lab(nodes=[pool(4)], timeline=[down("n-0"), down("n-1"), down("n-2", **{"for": 86})])
    assert taint_changes(run, "n-0") == [115]
