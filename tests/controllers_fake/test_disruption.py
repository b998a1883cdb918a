from kube_model.objects import condition_of
from tests.lab import apply, pod_spec, pool, thing, workload


def budget_after(lab, owner, **bound):
    budget = thing("policy/v1", "PodDisruptionBudget", "b", spec={"selector": {}, **bound})
    return lab(nodes=[pool(2)], timeline=[apply(0, owner), apply(10, budget)]).objects("PodDisruptionBudget")["b"]


def test_a_budget_with_no_bound_allows_no_disruption(lab):
    status = budget_after(lab, workload("Deployment", "web", pod_spec(), replicas=2))["status"]
    assert status["currentHealthy"] == 2
    assert status["disruptionsAllowed"] == 0


def test_a_budget_that_needs_the_scale_of_a_daemonset_fails_to_sync(lab):
    budget = budget_after(lab, workload("DaemonSet", "agent", pod_spec()), maxUnavailable=1)
    assert condition_of(budget, "DisruptionAllowed")["reason"] == "SyncFailed"
    assert budget["status"]["disruptionsAllowed"] == 0
