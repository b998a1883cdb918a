"""Works out how many disruptions each PodDisruptionBudget allows. The Eviction API spends them."""

from collections import Counter

from controllers_fake.base import Controller, Shared
from kube_model.api import Update
from kube_model.objects import EMPTY, Obj, controller_of, int_or_percent, key_of, parse_timestamp
from kube_model.pod import Pod
from kube_model.selectors import Selector

BUDGET = "PodDisruptionBudget"
#: A pod that was granted an eviction and is still not going by then is taken to be staying.
DELETION_TIMEOUT_S = 120.0
_SCALABLE = ("Deployment", "ReplicaSet", "StatefulSet", "ReplicationController")


class _Covered:
    def __init__(self, budget: Obj) -> None:
        self.namespace, self.selector = budget["metadata"]["namespace"], Selector.parse(budget["spec"].get("selector"))
        self.pods = 0
        self.healthy: set[str] = set()
        self.owners: Counter[tuple[str, str]] = Counter()

    def count(self, pod: Pod, sign: int) -> bool:
        """Whether the budget covers the pod."""
        if pod.namespace != self.namespace or not self.selector.matches(pod.labels):
            return False
        self.pods += sign
        if pod.ready and not pod.terminating:
            (self.healthy.add if sign > 0 else self.healthy.discard)(pod.name)
        if owner := pod.controller:
            self.owners[owner["kind"], f"{pod.namespace}/{owner['name']}"] += sign
        return True


class DisruptionController(Controller):
    name = "disruption-controller"
    workers = 1

    def __init__(self, shared: Shared) -> None:
        super().__init__(shared)
        self._budgets = shared.informer(BUDGET).objects
        self._covered: dict[str, _Covered] = {}
        for kind in _SCALABLE:
            shared.subscribe(kind, self._on_owner)
        shared.subscribe(BUDGET, self._on_budget)
        shared.pods.subscribe(self._on_pod)

    async def sync(self, key: str) -> None:
        if (budget := self._budgets.get(key)) is None:
            return
        covered, disrupted = self._covered[key], self._still_to_go(budget)
        healthy = len(covered.healthy) - sum(name in covered.healthy for name in disrupted)
        expected, desired = self._expectation(budget["spec"], covered)
        allowed = max(0, healthy - desired) if expected else 0
        reason = "SufficientPods" if allowed else "InsufficientPods"
        status = {
            "observedGeneration": budget["metadata"]["generation"],
            "expectedPods": expected,
            "currentHealthy": healthy,
            "desiredHealthy": desired,
            "disruptionsAllowed": allowed,
            "conditions": [self.condition(budget, "DisruptionAllowed", allowed > 0, reason)],
            **({"disruptedPods": disrupted} if disrupted else {}),
        }
        # With its resourceVersion, so that an eviction granted meanwhile is not forgotten.
        if status != budget["status"]:
            await self.client.call(Update(budget | {"status": status}, "status"))

    def _still_to_go(self, budget: Obj) -> Obj:
        """The pods that were granted an eviction, and that our watch does not yet show going."""
        left = {}
        for name, granted in budget["status"].get("disruptedPods", EMPTY).items():
            pod = self.shared.pods.objects.get(f"{budget['metadata']['namespace']}/{name}")
            wait_s = parse_timestamp(granted) + DELETION_TIMEOUT_S - self.ctx.unix_time()
            if pod and not pod.terminating and wait_s > 0:
                left[name] = granted
                self.queue.add_after(key_of(budget), wait_s, background=True)
        return left

    def _expectation(self, spec: Obj, covered: _Covered) -> tuple[int, int]:
        """How many pods there should be, and how many of them must be healthy."""
        if isinstance(spec.get("minAvailable"), int):
            return covered.pods, spec["minAvailable"]
        scales = {}
        for kind, key in +covered.owners:
            owner = self.shared.find(kind, key) if kind in _SCALABLE else None
            if owner and (parent := controller_of(owner)) and parent["kind"] == "Deployment":
                owner = self.shared.find("Deployment", f"{covered.namespace}/{parent['name']}")
            if owner is None:
                return 0, 0  # nothing is allowed where the scale is unknown
            scales[owner["metadata"]["uid"]] = owner["spec"].get("replicas", 1)
        expected = sum(scales.values())
        if "maxUnavailable" in spec:
            return expected, max(0, expected - int_or_percent(spec["maxUnavailable"], expected, round_up=True))
        return expected, int_or_percent(spec.get("minAvailable", 0), expected, round_up=True)

    def _on_budget(self, old: Obj | None, new: Obj | None) -> None:
        key = key_of(new or old or EMPTY)
        if new is None:
            del self._covered[key]
            return
        if old is None or old["spec"] != new["spec"]:
            self._covered[key] = covered = _Covered(new)
            for pod in self.shared.pods.objects.values():
                covered.count(pod, +1)
        self.queue.add(key)

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        for key, covered in self._covered.items():
            if any([old and covered.count(old, -1), new and covered.count(new, +1)]):
                self.queue.add(key)

    def _on_owner(self, old: Obj | None, new: Obj | None) -> None:
        if self._covered and new and (not old or old["spec"].get("replicas") != new["spec"].get("replicas")):
            for key, covered in self._covered.items():
                if covered.namespace == new["metadata"]["namespace"]:
                    self.queue.add(key)
