"""The Eviction subresource deletes a pod, but only if the pod's disruption budget allows it."""

from apiserver_fake.registry import Registry
from apiserver_fake.request_context import RequestContext
from apiserver_fake.store import Store
from kube_model.api import TOO_MANY_REQUESTS, ApiError, Evict
from kube_model.budgets import BudgetIndex
from kube_model.client import disruption_patch
from kube_model.objects import EMPTY, Obj, key_of, timestamp
from kube_model.pod import Pod
from kube_model.trace import Evicted

BUDGET = "PodDisruptionBudget"


class StoredBudgets:
    """This class finds the budgets of a pod. It follows the store only from the first eviction on."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._index: BudgetIndex | None = None

    def covering(self, pod: Pod) -> list[Obj]:
        budgets = self._store.objects[BUDGET]
        if self._index is None:
            self._index = index = BudgetIndex()
            for budget in budgets.values():
                index.on_change(None, budget)
            self._store.kind_listeners[BUDGET].append(lambda change: index.on_change(change.old, change.new))
        return [budgets[key] for key in self._index.covering(pod)]


def evict(registry: Registry, budgets: StoredBudgets, message: Evict, context: RequestContext) -> Evicted | None:
    """Evict a pod. Return the event to trace, or None if the pod was already terminating or finished.

    Upstream: EvictionREST.Create.
    """
    pod = Pod(registry.get("Pod", message.key, message.uid))
    detail = message.reason
    is_running = pod.phase == "Running" and not pod.terminating
    if is_running and (budget_key := _check_and_decrement(registry, budgets, pod, context)):
        detail = f"{message.reason}, under budget {budget_key}"
    patch = disruption_patch(pod.raw, "EvictionByEvictionAPI", "Eviction API: evicting", registry.unix_time())
    registry.patch("Pod", pod.key, patch.patch, context, subresource="status")
    registry.delete("Pod", pod.key, context, grace_seconds=message.grace_seconds)
    if pod.terminating or pod.finished:
        return None
    return Evicted(uid=pod.uid, node=pod.node_name, cause="api", detail=detail)


def _check_and_decrement(registry: Registry, budgets: StoredBudgets, pod: Pod, context: RequestContext) -> str | None:
    """Use up one allowed disruption of the pod's budget, or raise 429 if it has none. Upstream: checkAndDecrement.

    Return the key of that budget, or None if the eviction counts against no budget.
    """
    budget = _only_one(budgets.covering(pod))
    if budget is None or (not pod.ready and _allows_evicting_unready_pods(budget)):
        return None
    status = budget["status"]
    is_outdated = status.get("observedGeneration", 0) < budget["metadata"]["generation"]
    if is_outdated or status.get("disruptionsAllowed", 0) < 1:
        raise _budget_violation(budget)
    # The disruption controller does not count a pod in disruptedPods as healthy, even before it sees the deletion.
    disrupted = status.get("disruptedPods", EMPTY) | {pod.name: timestamp(registry.unix_time())}
    status = status | {"disruptionsAllowed": status["disruptionsAllowed"] - 1, "disruptedPods": disrupted}
    registry.store.put(BUDGET, key_of(budget), budget | {"status": status}, context)
    return key_of(budget)


def _only_one(budgets: list[Obj]) -> Obj | None:
    if len(budgets) > 1:
        message = "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support."
        raise ApiError(500, "InternalError", message)
    return budgets[0] if budgets else None


def _allows_evicting_unready_pods(budget: Obj) -> bool:
    if budget["spec"].get("unhealthyPodEvictionPolicy") == "AlwaysAllow":
        return True
    status = budget["status"]
    return bool(status.get("currentHealthy", 0) >= status.get("desiredHealthy", 0) > 0)


def _budget_violation(budget: Obj) -> ApiError:
    name = budget["metadata"]["name"]
    desired = budget["status"].get("desiredHealthy")
    current = budget["status"].get("currentHealthy")
    cause = f"The disruption budget {name} needs {desired} healthy pods and has {current} currently"
    message = "Cannot evict pod as it would violate the pod's disruption budget."
    return ApiError(TOO_MANY_REQUESTS, "DisruptionBudget", message, causes=(("", cause),))
