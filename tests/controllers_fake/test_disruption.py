from random import Random

import pytest

from controllers_fake.disruption_pods import CoveredPods, Scale, UnknownScale
from kube_model.objects import condition_of, with_metadata
from kube_model.pod import Pod
from tests.lab import apply, pod, pod_spec, pool, stored, thing, workload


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


@pytest.mark.parametrize("seed", range(5))
def test_the_kept_sum_of_scales_is_the_sum_over_all_pods(seed):
    random, covered, pods = Random(seed), CoveredPods("default"), []
    # Two sets belong to each Deployment. A Deployment without replicas does not exist.
    replicas = {"a": 1, "b": 1, "c": 1}

    def read_scale(owner_id):
        deployment = owner_id[1].removeprefix("default/")[0]
        return Scale(deployment, replicas[deployment]) if replicas[deployment] else None

    for _ in range(300):
        deployment, action = random.choice("abc"), random.choice(["add", "remove", "scale"])
        if action == "add":
            owner = {"kind": "ReplicaSet", "name": deployment + random.choice("12"), "controller": True}
            pods.append(Pod(with_metadata(stored(pod("p")), ownerReferences=[owner])))
            covered.count(pods[-1], +1)
        elif action == "remove" and pods:
            covered.count(pods.pop(random.randrange(len(pods))), -1)
        else:
            replicas[deployment] = random.randrange(6)
            covered.changed_owners |= {("ReplicaSet", f"default/{deployment}{number}") for number in "12"}
        scales = [replicas[name] for name in {each.controller["name"][0] for each in pods}]
        if all(scales):
            assert covered.expected_scale(read_scale) == sum(scales)
        else:
            with pytest.raises(UnknownScale):
                covered.expected_scale(read_scale)
