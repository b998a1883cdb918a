"""Whole runs in which the order of watch events and API calls decides when a pod is retried."""

import pytest

from kube_model.trace import Attempted, BindAnswered, Evicted, Forgotten, PodBound, Queued
from tests.lab import apply, node, pod, pool, thing
from tests.scheduler_shard.test_extensions import enabling
from tests.scheduler_shard.wakeup_rules import apart, term

HIGH = thing("scheduling.k8s.io/v1", "PriorityClass", "high", value=100)
HOSTNAME = "kubernetes.io/hostname"


def causes(run, name):
    return [record.event.cause for record in run.all(Queued, name)]


def test_a_pod_that_another_pods_anti_affinity_kept_out_waits_for_the_flush(lab):
    guard = pod("guard", nodeName="n-0", affinity=apart(term(HOSTNAME, app="web")))
    timeline = [apply(0, guard), apply(2, pod("p", labels={"app": "web"})), {"at": 5, "delete": {"name": "guard"}}]
    run = lab(duration="6m", nodes=[pool()], timeline=timeline)
    assert run.times(PodBound, "p") == pytest.approx([330], abs=0.1)
    assert run["hazards.lostWakeup"] == 1


def test_a_nominee_that_binds_elsewhere_wakes_the_pod_that_it_kept_out(lab):
    victim = pod("victim", 1, nodeName="a", annotations={"schedlab/shutdown": "25s"})
    timeline = [
        apply(0, HIGH, node("a", 2, labels={"disk": "ssd"}), node("b", 2)),
        apply(1, victim),
        apply(3, pod("nominee", 2, priorityClassName="high", nodeSelector={"disk": "ssd"})),
        apply(4, pod("p", 1, nodeSelector={HOSTNAME: "a"})),
        {"at": 6, "label": {"target": "node/b", "labels": {"disk": "ssd"}}},
    ]
    assert lab(timeline=timeline).times(PodBound, "p") == pytest.approx([6], abs=0.1)


def test_a_pod_that_is_deleted_during_its_bind_keeps_its_room_until_the_bind_fails(lab):
    timeline = [apply(0, pod("p", 1)), {"at": 0.5, "delete": {"name": "p"}}]
    run = lab(nodes=[pool()], apiserver={"latency": "1s"}, timeline=timeline)
    assert run.times(Forgotten, "p") == run.times(BindAnswered, "p") != []


def test_the_last_victim_is_deleted_after_the_others_and_its_deletion_wakes_the_preemptor(lab):
    victims = [pod(f"victim-{index}", 1, annotations={"schedlab/shutdown": "0s"}) for index in range(3)]
    timeline = [apply(0, HIGH, *victims), apply(5, pod("p", 3, priorityClassName="high"))]
    run = lab(nodes=[pool(cpu=3)], apiserver={"latency": "100ms"}, timeline=timeline)
    first, second, last = run.times(Evicted)
    assert last - second == pytest.approx(0.2, abs=0.05)
    assert second - first < 0.05
    assert causes(run, "p")[-1] == "PodDelete"
    assert run.placement() == {"p": "n-0"}


@pytest.mark.parametrize("delay", ["2ms", "0s"])
def test_a_preemptor_whose_victim_is_already_gone_is_activated(lab, delay):
    timeline = [
        apply(0, HIGH, pod("victim", 1)),
        apply(10, pod("p", 1, priorityClassName="high")),
        {"at": 10.1, "delete": {"name": "victim", "force": True}},
    ]
    scheduler = {"watchLag": "3s", "cycleTime": delay, "qps": "unlimited"}
    run = lab(nodes=[pool()], scheduler=scheduler, apiserver={"latency": delay}, timeline=timeline)
    assert "ForceActivate" in causes(run, "p")
    assert run.placement() == {"p": "n-0"}


REFUSERS = {
    "Reserve rejects": "def reserve(self, pod, node): return Rejection('no')",
    "Permit times out": "def permit(self, pod, node): return Wait(2)",
}


@pytest.mark.parametrize("method", REFUSERS.values(), ids=REFUSERS)
def test_a_pod_that_is_rejected_after_assume_does_not_wake_itself(lab, tmp_path, method):
    (tmp_path / "refuser.py").write_text(f"from schedlab import Rejection, Wait\nclass Refuser:\n    {method}\n")
    run = lab(duration=20, nodes=[pool()], scheduler=enabling("refuser.py:Refuser"), timeline=[apply(1, pod("p"))])
    assert len(run.all(Attempted)) == 1


def test_a_rejection_at_reserve_wakes_no_other_pod(lab, tmp_path):
    source = f"from schedlab import Rejection\nclass Refuser:\n    {REFUSERS['Reserve rejects']}\n"
    (tmp_path / "refuser.py").write_text(source)
    timeline = [apply(1, pod("huge", 9)), apply(2, pod("p"))]
    run = lab(duration=20, nodes=[pool()], scheduler=enabling("refuser.py:Refuser"), timeline=timeline)
    assert len(run.all(Attempted, "huge")) == 1
