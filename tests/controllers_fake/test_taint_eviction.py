import pytest

from kube_model.trace import Evicted
from tests.lab import apply, pod, pool

TAINT = {"at": 10, "taint": {"target": "node/n-0", "taint": "repair=true:NoExecute"}}


def tolerating(name, **seconds):
    return pod(name, tolerations=[{"key": "repair", "operator": "Exists", "effect": "NoExecute", **seconds}])


PODS = apply(
    0,
    pod("none"),
    tolerating("zero", tolerationSeconds=0),
    tolerating("thirty", tolerationSeconds=30),
    tolerating("unset"),
)


def evictions(run):
    return {run.names[record.event.uid]: round(record.at, 1) for record in run.all(Evicted)}


def test_toleration_seconds_0_30_and_unset_evict_at_once_at_30s_and_never(lab):
    run = lab(duration="1h", nodes=[pool()], timeline=[PODS, TAINT])
    assert evictions(run) == {"none": 10, "zero": 10, "thirty": 40}
    assert run["evictions.taint"] == 3
    assert list(run.placement()) == ["unset"]


@pytest.mark.parametrize("taint", ["repair", "repair=true:NoExecute", "repair:NoExecute-"])
def test_removing_the_taint_cancels_the_eviction(lab, taint):
    run = lab(
        duration=100,
        nodes=[pool()],
        timeline=[PODS, TAINT, {"at": 39, "untaint": {"target": "pool/n", "taint": taint}}],
    )
    assert evictions(run) == {"none": 10, "zero": 10}


def test_a_running_timer_is_kept_when_another_taint_is_added(lab):
    other = {"at": 25, "taint": {"target": "node/n-0", "taint": "other:NoSchedule"}}
    assert evictions(lab(nodes=[pool()], timeline=[PODS, TAINT, other]))["thirty"] == 40


@pytest.mark.parametrize(("second", "evicted_at"), [("brief", 40), ("other", 25)])
def test_only_a_taint_that_is_not_tolerated_cuts_a_running_timer_short(lab, second, evicted_at):
    seconds = {"repair": 30, "brief": 0}
    tolerations = [
        {"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": limit}
        for key, limit in seconds.items()
    ]
    other = {"at": 25, "taint": {"target": "node/n-0", "taint": f"{second}:NoExecute"}}
    run = lab(nodes=[pool()], timeline=[apply(0, pod("p", tolerations=tolerations)), TAINT, other])
    assert evictions(run) == {"p": evicted_at}


def test_a_timer_outlives_its_node(lab):
    run = lab(nodes=[pool()], timeline=[PODS, TAINT, {"at": 35, "delete": {"kind": "Node", "name": "n-0"}}])
    assert evictions(run)["thirty"] == 40


def test_an_eviction_that_is_due_while_the_api_server_is_down_is_lost(lab):
    """The real controller does the same."""
    outage = {"at": 35, "fault": {"kind": "crash", "target": "apiserver", "for": 10}}
    assert "thirty" in lab(duration=200, nodes=[pool()], timeline=[PODS, TAINT, outage]).placement()
