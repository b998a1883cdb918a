import pytest

from kube_model.objects import condition_of
from kubelet_fake.admission import AdmittedPods
from tests.lab import apply, parsed_node, parsed_pod, pod, pool

CRITICAL = {"priority": 2_000_000_000}


def guaranteed(cpu):
    return {"containers": [{"name": "app", "resources": {"limits": {"cpu": cpu, "memory": "1Gi"}}}]}


def admit(running, critical, **node_fields):
    """Admit a critical pod to a node of 4 CPUs, and return the failure and the victims' names."""
    admitted = AdmittedPods()
    for name, fields in running.items():
        admitted.add(parsed_pod(name, **fields))
    victims = []

    def evict(victim):
        victims.append(victim.name)
        admitted.remove(victim.uid)

    failure = admitted.admit_critical(parsed_pod("new", **critical, **CRITICAL), parsed_node("n", **node_fields), evict)
    return failure, victims


VICTIMS = {
    "one large pod goes before several small ones": ({"a": {"cpu": 1}, "b": {"cpu": 1}, "c": {"cpu": 2}}, 2, ["c"]),
    "the smallest pod that is enough goes": ({"a": {"cpu": 3}, "b": {"cpu": 1}}, 1, ["b"]),
    "memory breaks a tie before CPU": ({"a": {"cpu": 1, "memory": "1Gi"}, "b": {"cpu": 3}}, 1, ["b"]),
    "two Burstable pods go before one Guaranteed": (
        {"g": guaranteed(2), "a": {"cpu": 1}, "b": {"cpu": 1}},
        2,
        ["a", "b"],
    ),
    "a Guaranteed victim spares pods that it makes needless": ({"a": {"cpu": 1}, "g": guaranteed(3)}, 2, ["g"]),
    "priority does not choose": ({"a": {"cpu": 3}, "b": {"cpu": 1, "priority": 9}}, 1, ["b"]),
    "an equal critical pod stays": ({"a": {"cpu": 3}, "b": {"cpu": 1, **CRITICAL}}, 1, ["a"]),
}


@pytest.mark.parametrize(("running", "cpu", "victims"), VICTIMS.values(), ids=VICTIMS)
def test_the_victims_of_a_critical_pod(running, cpu, victims):
    assert admit(running, {"cpu": cpu}) == (None, victims)


def test_a_best_effort_pod_goes_when_only_the_pod_count_is_short():
    assert admit({"a": {"cpu": 1}, "b": {}}, {"cpu": 1}, pods="2") == (None, ["b"])


def test_nothing_is_evicted_if_that_cannot_free_enough():
    failure, victims = admit({"a": {"cpu": 1}}, {"cpu": 5})
    assert (failure.reason, victims) == ("UnexpectedAdmissionError", [])
    assert failure.message.endswith("no set of running pods found to reclaim resources: [(res: cpu, q: 1000), ]")


def test_a_critical_pod_is_rejected_for_its_other_failure():
    failure, victims = admit({"a": {"cpu": 4}}, {"cpu": 1, "nodeSelector": {"a": "b"}})
    assert (failure.reason, victims) == ("NodeAffinity", [])


def test_a_victim_is_marked_as_disrupted(lab):
    critical = pod("critical", 1, nodeName="n-0", priorityClassName="system-node-critical")
    victim = lab(nodes=[pool()], timeline=[apply(0, pod("a", 1)), apply(5, critical)]).objects("Pod")["a"]
    assert victim["status"]["reason"] == "Preempting"
    assert condition_of(victim, "DisruptionTarget")["reason"] == "TerminationByKubelet"
