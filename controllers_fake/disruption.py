"""The disruption controller computes how many disruptions each PodDisruptionBudget allows. Evictions use them up."""

from collections import Counter, defaultdict
from functools import partial

from controllers_fake.base import Controller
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


class _UnknownScale(Exception):
    """The owner of a covered pod does not exist, or is of a kind that has no replicas."""


class _CoveredPods:
    """This class counts the pods that one budget's selector matches."""

    def __init__(self, budget: Obj) -> None:
        self.namespace = budget["metadata"]["namespace"]
        self.total = 0
        self.healthy_names: set[str] = set()
        #: This maps the kind and key of each owner to the number of its covered pods.
        self.owners: Counter[tuple[str, str]] = Counter()

    def count(self, pod: Pod, delta: int) -> None:
        """Add a covered pod (`delta` is +1) or remove it (-1)."""
        self.total += delta
        if pod.ready and not pod.terminating:
            if delta > 0:
                self.healthy_names.add(pod.name)
            else:
                self.healthy_names.discard(pod.name)
        if owner := pod.controller:
            self.owners[owner["kind"], f"{pod.namespace}/{owner['name']}"] += delta


class DisruptionController(Controller):
    name = "disruption-controller"
    workers = 1

    def __init__(self, informers: SharedInformerFactory) -> None:
        super().__init__(informers, self.sync_budget)
        self._budgets = informers.for_kind(BUDGET).objects
        self._covered: dict[str, _CoveredPods] = {}
        self._keys_by_namespace: defaultdict[str, dict[str, None]] = defaultdict(dict)
        #: Nothing that the status of these budgets depends on has changed since a sync found it right.
        self._up_to_date: set[str] = set()
        #: This maps the kind and key of an owner to the budgets whose last sync has read its scale.
        self._readers: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        self._selectors = SelectorIndex[str]()
        self._pod_labels = LabelIndex[str]()
        for kind in _SCALABLE_KINDS:
            informers.subscribe(kind, partial(self._on_owner, kind))
        informers.subscribe(BUDGET, self._on_budget)
        informers.pods.subscribe(self._on_pod)

    async def sync_budget(self, key: str) -> None:
        """Update the status of one PodDisruptionBudget. Upstream: trySync."""
        if key in self._up_to_date or (budget := self._budgets.get(key)) is None:
            return
        covered = self._covered[key]
        disrupted_pods = self._build_disrupted_pod_map(budget)
        current_healthy = len(covered.healthy_names) - len(covered.healthy_names.intersection(disrupted_pods))
        try:
            expected, desired_healthy = self._get_expected_pod_count(key, budget["spec"], covered)
        except _UnknownScale as error:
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

    def _get_expected_pod_count(self, budget_key: str, spec: Obj, covered: _CoveredPods) -> tuple[int, int]:
        """Return how many pods there should be, and how many must be healthy. Upstream: getExpectedPodCount."""
        if isinstance(spec.get("minAvailable"), int):
            return covered.total, spec["minAvailable"]
        if "minAvailable" not in spec and "maxUnavailable" not in spec:
            return 0, 0
        replicas_by_owner = {}
        for (kind, key), pod_count in covered.owners.items():
            if pod_count <= 0:
                continue
            owner = self._read_owner(budget_key, kind, key) if kind in _SCALABLE_KINDS else None
            if owner and (parent := controller_of(owner)) and parent["kind"] == "Deployment":
                owner = self._read_owner(budget_key, "Deployment", f"{covered.namespace}/{parent['name']}") or owner
            if owner is None:
                raise _UnknownScale(f"found no scale for {kind} {key}")
            replicas_by_owner[owner["metadata"]["uid"]] = owner["spec"].get("replicas", 1)
        expected = sum(replicas_by_owner.values())
        if "maxUnavailable" in spec:
            return expected, max(0, expected - int_or_percent(spec["maxUnavailable"], expected, round_up=True))
        return expected, int_or_percent(spec["minAvailable"], expected, round_up=True)

    def _read_owner(self, budget_key: str, kind: str, key: str) -> Obj | None:
        self._readers[kind, key].add(budget_key)
        return self.informers.find(kind, key)

    def _on_budget(self, old: Obj | None, new: Obj | None) -> None:
        key = key_of(new or old or EMPTY)
        self._up_to_date.discard(key)
        if new is None:
            del self._keys_by_namespace[self._covered.pop(key).namespace][key]
            self._selectors.discard(key)
            return
        if old is None or old["spec"] != new["spec"]:
            self._covered[key] = covered = _CoveredPods(new)
            self._keys_by_namespace[covered.namespace][key] = None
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
        self._up_to_date.difference_update(self._readers.pop((kind, key_of(new or old or EMPTY)), ()))
        if new and not old:
            for key in self._keys_by_namespace.get(new["metadata"]["namespace"], ()):
                self.queue.add(key)
