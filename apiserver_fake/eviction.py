"""The Eviction subresource: a delete that asks the pod's disruption budget first."""

from apiserver_fake.registry import Registry
from kube_model.api import TOO_MANY_REQUESTS, ApiError, Evict
from kube_model.client import disruption_patch
from kube_model.objects import EMPTY, Obj, key_of, timestamp
from kube_model.pod import Pod
from kube_model.selectors import Selector
from kube_model.trace import Evicted

BUDGET = "PodDisruptionBudget"


def evict(registry: Registry, request: Evict, by: str) -> Evicted | None:
    """Returns the event to trace, unless the pod was on its way out already."""
    pod = Pod(registry.get("Pod", request.key, request.uid))
    spent = _spend_budget(registry, pod, by) if pod.phase == "Running" and not pod.terminating else ""
    patch = disruption_patch(pod.raw, "EvictionByEvictionAPI", "Eviction API: evicting", registry.unix_time())
    registry.patch("Pod", pod.key, patch.patch, by, "status")
    registry.delete("Pod", pod.key, by, grace_seconds=request.grace_seconds)
    detail = f"{request.reason}, under budget {spent}" if spent else request.reason
    return None if pod.terminating or pod.finished else Evicted(pod.uid, pod.node_name, "api", detail)


def _spend_budget(registry: Registry, pod: Pod, by: str) -> str:
    """Returns the budget that gave up one of its allowed disruptions, if any had to."""
    budgets = [
        budget
        for budget in registry.store.objects[BUDGET].values()
        if budget["metadata"]["namespace"] == pod.namespace
        and Selector.parse(budget["spec"].get("selector")).matches(pod.labels)
    ]
    if len(budgets) > 1:
        message = "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support."
        raise ApiError(500, "InternalError", message)
    if not budgets or (not pod.ready and _lets_unready_go(budgets[0])):
        return ""
    budget, status = budgets[0], budgets[0]["status"]
    if (
        status.get("observedGeneration", 0) < budget["metadata"]["generation"]
        or status.get("disruptionsAllowed", 0) < 1
    ):
        name, needs, has = budget["metadata"]["name"], status.get("desiredHealthy"), status.get("currentHealthy")
        cause = "", f"The disruption budget {name} needs {needs} healthy pods and has {has} currently"
        message = "Cannot evict pod as it would violate the pod's disruption budget."
        raise ApiError(TOO_MANY_REQUESTS, "DisruptionBudget", message, (cause,))
    # Until its controller sees the pod go, this note keeps it from counting the pod as healthy.
    disrupted = status.get("disruptedPods", EMPTY) | {pod.name: timestamp(registry.unix_time())}
    status = status | {"disruptionsAllowed": status["disruptionsAllowed"] - 1, "disruptedPods": disrupted}
    registry.store.put(BUDGET, key_of(budget), budget | {"status": status}, by)
    return key_of(budget)


def _lets_unready_go(budget: Obj) -> bool:
    healthy, desired = (budget["status"].get(field, 0) for field in ("currentHealthy", "desiredHealthy"))
    return bool(budget["spec"].get("unhealthyPodEvictionPolicy") == "AlwaysAllow" or healthy >= desired > 0)
