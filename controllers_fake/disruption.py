"""The disruption controller computes how many disruptions each PodDisruptionBudget allows. Evictions use them up."""

from collections import defaultdict
from functools import partial

from controllers_fake.base import Controller
from controllers_fake.disruption_pods import CoveredPods, OwnerId, Scale, UnknownScale
from controllers_fake.informers import SharedInformerFactory
from kube_model.api import Update
from kube_model.label_index import LabelIndex, SelectorIndex
from kube_model.objects import EMPTY, Obj, controller_of, int_or_percent, key_of, parse_timestamp
from kube_model.pod import Pod
from kube_model.selectors import Selector

BUDGET = "PodDisruptionBudget"
#: If a pod is not terminating this long after its eviction was granted, the controller assumes that it will stay.
DELETION_TIMEOUT_S = 120.0
_SCALABLE_KINDS = ("Deployment", "ReplicaSet", "StatefulSet", "ReplicationController")


class DisruptionController(Controller):
    name = "disruption-controller"
    workers = 1

    def __init__(self, informers: SharedInformerFactory) -> None:
        super().__init__(informers, self.sync_budget)
        self._budgets = informers.for_kind(BUDGET).objects
        self._covered: dict[str, CoveredPods] = {}
        #: In each namespace, these budgets have had a sync since an owner last appeared. The rest are still queued.
        self._synced: defaultdict[str, set[str]] = defaultdict(set)
        #: Nothing that the status of these budgets depends on has changed since a sync found it right.
        self._up_to_date: set[str] = set()
        #: This maps a workload to the budgets that have read its scale, each with the pods' owner that led to it.
        self._readers: defaultdict[OwnerId, set[tuple[str, OwnerId]]] = defaultdict(set)
        self._selectors = SelectorIndex[str]()
        self._pod_labels = LabelIndex[str]()
        for kind in _SCALABLE_KINDS:
            informers.subscribe(kind, partial(self._on_owner, kind))
        informers.subscribe(BUDGET, self._on_budget)
        informers.pods.subscribe(self._on_pod)

    async def sync_budget(self, key: str) -> None:
        """Update the status of one PodDisruptionBudget. Upstream: trySync."""
        if (budget := self._budgets.get(key)) is None:
            return
        covered = self._covered[key]
        self._synced[covered.namespace].add(key)
        if key in self._up_to_date:
            return
        disrupted_pods = self._build_disrupted_pod_map(budget)
        current_healthy = len(covered.healthy_names) - len(covered.healthy_names.intersection(disrupted_pods))
        try:
            expected, desired_healthy = self._get_expected_pod_count(key, budget["spec"], covered)
        except UnknownScale as error:
            await self._fail_safe(budget, str(error))
            return
        allowed = max(0, current_healthy - desired_healthy) if expected else 0
        reason = "SufficientPods" if allowed else "InsufficientPods"
        status = {
            "observedGeneration": budget["metadata"]["generation"],
            "expectedPods": expected,
            "currentHealthy": current_healthy,
            "desiredHealthy": desired_healthy,
            "disruptionsAllowed": allowed,
            "conditions": [self.make_condition(budget, "DisruptionAllowed", allowed > 0, reason)],
        }
        if disrupted_pods:
            status["disruptedPods"] = disrupted_pods
        await self._write_status(budget, status)

    async def _fail_safe(self, budget: Obj, message: str) -> None:
        """Allow no disruption, and leave the rest of the status as it is. Upstream: failSafe."""
        condition = self.make_condition(budget, "DisruptionAllowed", False, "SyncFailed", message)
        await self._write_status(budget, budget["status"] | {"disruptionsAllowed": 0, "conditions": [condition]})

    async def _write_status(self, budget: Obj, status: Obj) -> None:
        # The update keeps the resourceVersion, so it cannot overwrite an eviction that was granted in the meantime.
        if status != budget["status"]:
            await self.client.call(Update(budget | {"status": status}, "status"))
        elif "disruptedPods" not in status:  # Those expire with time.
            self._up_to_date.add(key_of(budget))

    def _build_disrupted_pod_map(self, budget: Obj) -> Obj:
        """Return the pods whose eviction was granted, but which the watch does not yet show as terminating.

        The result maps each pod's name to the time of the grant. Upstream: buildDisruptedPodMap.
        """
        disrupted_pods = {}
        for name, granted_at in budget["status"].get("disruptedPods", EMPTY).items():
            pod = self.informers.pods.objects.get(f"{budget['metadata']['namespace']}/{name}")
            wait_s = parse_timestamp(granted_at) + DELETION_TIMEOUT_S - self.ctx.unix_time()
            if pod and not pod.terminating and wait_s > 0:
                disrupted_pods[name] = granted_at
                self.queue.add_after(key_of(budget), wait_s, background=True)
        return disrupted_pods

    def _get_expected_pod_count(self, budget_key: str, spec: Obj, covered: CoveredPods) -> tuple[int, int]:
        """Return how many pods there should be, and how many must be healthy. Upstream: getExpectedPodCount."""
        if isinstance(spec.get("minAvailable"), int):
            return covered.total, spec["minAvailable"]
        if "minAvailable" not in spec and "maxUnavailable" not in spec:
            return 0, 0
        expected = covered.expected_scale(partial(self._read_scale, budget_key))
        if "maxUnavailable" in spec:
            return expected, max(0, expected - int_or_percent(spec["maxUnavailable"], expected, round_up=True))
        return expected, int_or_percent(spec["minAvailable"], expected, round_up=True)

    def _read_scale(self, budget_key: str, owner_id: OwnerId) -> Scale | None:
        """Return the scale of a pod's owner, or of its Deployment, and note that the budget depends on it."""
        kind, key = owner_id
        if kind not in _SCALABLE_KINDS:
            return None
        self._readers[owner_id].add((budget_key, owner_id))
        owner = self.informers.find(kind, key)
        if owner and (parent := controller_of(owner)) and parent["kind"] == "Deployment":
            parent_id = "Deployment", f"{owner['metadata']['namespace']}/{parent['name']}"
            self._readers[parent_id].add((budget_key, owner_id))
            owner = self.informers.find(*parent_id) or owner
        return Scale(owner["metadata"]["uid"], owner["spec"].get("replicas", 1)) if owner else None

    def _on_budget(self, old: Obj | None, new: Obj | None) -> None:
        key = key_of(new or old or EMPTY)
        self._up_to_date.discard(key)
        if new is None:
            self._synced[self._covered.pop(key).namespace].discard(key)
            self._selectors.discard(key)
            return
        if old is None or old["spec"] != new["spec"]:
            self._covered[key] = covered = CoveredPods(new["metadata"]["namespace"])
            selector = Selector.parse(new["spec"].get("selector"))
            self._selectors.put(key, covered.namespace, selector)
            for pod_key in self._pod_labels.matching(covered.namespace, selector):
                covered.count(self.informers.pods.objects[pod_key], +1)
        self.queue.add(key)

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if new:
            self._pod_labels.put(new.key, new.namespace, new.labels)
        elif old:
            self._pod_labels.discard(old.key)
        changed = set()
        for pod, delta in ((old, -1), (new, +1)):
            if pod:
                for key in self._selectors.matching(pod.namespace, pod.labels):
                    self._covered[key].count(pod, delta)
                    changed.add(key)
        for key in self._selectors.in_order(changed):
            self._up_to_date.discard(key)
            self.queue.add(key)

    def _on_owner(self, kind: str, old: Obj | None, new: Obj | None) -> None:
        """Sync when an owner appears, which in a dump is after its pods. A new scale waits for a pod's change."""
        for key, owner_id in self._readers.pop((kind, key_of(new or old or EMPTY)), ()):
            if covered := self._covered.get(key):
                covered.changed_owners.add(owner_id)
                self._up_to_date.discard(key)
        if new and not old:
            for key in self._selectors.in_order(self._synced.pop(new["metadata"]["namespace"], ())):
                self.queue.add(key)
