"""The HorizontalPodAutoscaler controller scales a workload so that its pods' CPU use meets a target."""

from collections import defaultdict
from collections.abc import Collection

from controllers_fake.base import Controller
from controllers_fake.hpa_behavior import History
from controllers_fake.hpa_metrics import MetricError, Proposal, has_new_readings_to_come, propose
from controllers_fake.informers import SharedInformerFactory
from kube_model.api import ApiError, Get, Patch
from kube_model.cpu_usage import cpu_demand, cpu_usage, is_cpu_metric, scale_target
from kube_model.kinds import HPA, SCALABLE, has_retired_version
from kube_model.objects import EMPTY, Obj, dig, key_of, timestamp
from kube_model.pod import Pod
from kube_model.trace import ReplicasRecommended

SYNC_PERIOD_S = 15.0
_MESSAGES = {
    "SucceededGetScale": "the HPA controller was able to get the target's current scale",
    "ReadyForNewScale": "recommended size matches current size",
    "ScaleUpStabilized": "recent recommendations were lower than current one, applying the lowest recent "
    "recommendation",
    "ScaleDownStabilized": "recent recommendations were higher than current one, applying the highest recent "
    "recommendation",
    "ValidMetricFound": "the HPA was able to successfully calculate a replica count from cpu resource",
    "ScalingDisabled": "scaling is disabled since the replica count of the target is zero",
    "DesiredWithinRange": "the desired count is within the acceptable range",
    "TooManyReplicas": "the desired replica count is more than the maximum replica count",
    "TooFewReplicas": "the desired replica count is less than the minimum replica count",
    "ScaleUpLimit": "the desired replica count is increasing faster than the maximum scale rate",
    "ScaleDownLimit": "the desired replica count is decreasing faster than the maximum scale rate",
}


class _Sync:
    """This holds what one sync of one autoscaler has found out."""

    def __init__(self, hpa: Obj) -> None:
        self.hpa = hpa
        self.status = dict(hpa.get("status", EMPTY))
        #: For each type of condition, this has its status, its reason and its message.
        self.conditions: dict[str, tuple[bool, str, str]] = {}
        self.wanted = 0
        self.problem = ""
        #: This is true if a later sync would act although nothing else changes.
        self.has_more_to_do = False

    def set_condition(self, condition_type: str, status: bool, reason: str, message: str = "") -> None:
        self.conditions[condition_type] = status, reason, message or _MESSAGES[reason]


class HorizontalPodAutoscalerController(Controller):
    """Each autoscaler is synced every 15 s. That keeps the run alive only while it may have something to do."""

    name = "horizontal-pod-autoscaler"

    def __init__(self, informers: SharedInformerFactory, kinds: Collection[str]) -> None:
        super().__init__(informers, self.reconcile)
        self._hpas = informers.for_kind(HPA).objects
        self._histories: dict[str, History] = {}
        self._last_traced: dict[str, ReplicasRecommended] = {}
        #: These autoscalers found nothing to do in their last sync, and nothing has changed for them since.
        self._at_rest: set[str] = set()
        #: This has the keys of the autoscalers of each workload, by its kind and key.
        self._by_target: defaultdict[tuple[str, str], dict[str, None]] = defaultdict(dict)
        informers.subscribe(HPA, self._on_hpa)
        self._replica_sets = informers.owner_index("ReplicaSet")
        self.watch_kinds(kinds)

    def watch_kinds(self, kinds: Collection[str]) -> None:
        for kind in SCALABLE:
            if kind in kinds:
                self.informers.subscribe(kind, self._on_workload)

    async def reconcile(self, key: str) -> None:
        """Scale the target of one autoscaler if it needs that. Upstream: reconcileAutoscaler."""
        hpa = self._hpas.get(key)
        if hpa is None or has_retired_version(hpa):
            return
        sync = _Sync(hpa)
        was_at_rest = key in self._at_rest
        self._at_rest.add(key)
        try:
            if target := await self._get_target(sync, background=was_at_rest):
                await self._scale(sync, target)
            await self._write_status(sync)
        except ApiError:
            sync.has_more_to_do = not was_at_rest
        if sync.has_more_to_do:
            self._at_rest.discard(key)
        self.queue.add_after(key, SYNC_PERIOD_S, background=key in self._at_rest)

    async def _get_target(self, sync: _Sync, background: bool) -> Obj | None:
        kind, key = scale_target(sync.hpa)
        try:
            if kind in SCALABLE:
                target: Obj = (await self.client.call(Get(kind, key), background=background)).object
                sync.set_condition("AbleToScale", True, "SucceededGetScale")
                return target
            sync.problem = f"the lab cannot scale a {kind}"
        except ApiError as error:
            if not error.is_not_found_or_replaced:
                raise
            sync.problem = error.message
        message = f"the HPA controller was unable to get the target's current scale: {sync.problem}"
        sync.set_condition("AbleToScale", False, "FailedGetScale", message)
        self._trace(sync, 0, 0)
        return None

    async def _scale(self, sync: _Sync, target: Obj) -> None:
        current = target["spec"]["replicas"]
        history = self._histories.setdefault(key_of(sync.hpa), History(self.ctx.now(), current))
        desired = self._desired_replicas(sync, target, history)
        if desired != current:
            change = {"metadata": {"uid": target["metadata"]["uid"]}, "spec": {"replicas": desired}}
            await self.client.call(Patch(target["kind"], key_of(target), change))
            history.note_change(self.ctx.now(), desired - current)
            message = f"the HPA controller was able to update the target scale to {desired}"
            sync.set_condition("AbleToScale", True, "SucceededRescale", message)
            reason = "cpu resource above target" if desired > current else "All metrics below target"
            self.recorder.normal(sync.hpa, "SuccessfulRescale", f"New size: {desired}; reason: {reason}")
            sync.status["lastScaleTime"] = timestamp(self.ctx.unix_time())
            sync.has_more_to_do = True
        sync.status |= {"currentReplicas": current, "desiredReplicas": desired}
        self._trace(sync, current, desired)

    def _desired_replicas(self, sync: _Sync, target: Obj, history: History) -> int:
        spec = sync.hpa["spec"]
        current: int = target["spec"]["replicas"]
        if current == 0:
            sync.set_condition("ScalingActive", False, "ScalingDisabled")
            return 0
        if (within_bounds := _bounded(spec, current)) != current:
            return within_bounds
        pods, demand = self._pods_of(target), cpu_demand(target)
        sync.has_more_to_do = demand is not None and has_new_readings_to_come(pods, self.ctx.unix_time())
        try:
            proposals = self._proposals(spec, current, demand, pods)
        except MetricError as error:
            # A lack of demand is no problem of the run. The timeline has warned about it.
            sync.problem = "" if demand is None else str(error)
            sync.status.pop("currentMetrics", None)
            message = f"the HPA was unable to compute the replica count: {error}"
            sync.set_condition("ScalingActive", False, "FailedGetResourceMetric", message)
            return current
        sync.wanted = max(proposal.replicas for proposal in proposals)
        sync.status["currentMetrics"] = [
            {"type": "Resource", "resource": {"name": "cpu", "current": proposal.current}} for proposal in proposals
        ]
        decision = history.decide(spec, self.ctx.now(), current, sync.wanted)
        sync.set_condition("AbleToScale", True, decision.stabilized or "ReadyForNewScale")
        sync.set_condition("ScalingActive", True, "ValidMetricFound")
        sync.set_condition("ScalingLimited", bool(decision.limited), decision.limited or "DesiredWithinRange")
        rules = dig(spec, "behavior", "scaleUp" if sync.wanted > current else "scaleDown", default=EMPTY)
        sync.has_more_to_do |= _bounded(spec, sync.wanted) != current and rules.get("selectPolicy") != "Disabled"
        return decision.replicas

    def _proposals(self, spec: Obj, replicas: int, demand: int | None, pods: list[Pod]) -> list[Proposal]:
        cpu_targets = [metric["resource"]["target"] for metric in spec["metrics"] if is_cpu_metric(metric)]
        if not cpu_targets:
            raise MetricError("the lab has no metric but CPU")
        if demand is None:
            raise MetricError("no metrics returned from resource metrics API")
        usage = cpu_usage(demand, pods)
        return [propose(each, replicas, pods, usage, self.ctx.unix_time()) for each in cpu_targets]

    def _pods_of(self, target: Obj) -> list[Pod]:
        owners = self._replica_sets.owned_by(target) if target["kind"] == "Deployment" else [target]
        owned = (self.informers.pod_index.owned_by(owner["metadata"]["uid"]) for owner in owners)
        return [pod for each in owned for pod in each.pods.values()]

    async def _write_status(self, sync: _Sync) -> None:
        conditions = {each["type"]: each for each in sync.status.get("conditions", ())}
        conditions |= {kind: self.make_condition(sync.hpa, kind, *each) for kind, each in sync.conditions.items()}
        status = {"desiredReplicas": 0, **sync.status, "conditions": list(conditions.values())}
        await self.update_status(sync.hpa, status, keep_zero=("desiredReplicas",))

    def _trace(self, sync: _Sync, before: int, after: int) -> None:
        key = key_of(sync.hpa)
        _, target = scale_target(sync.hpa)
        event = ReplicasRecommended(
            key, target, before, after, sync.wanted or after, sync.hpa["spec"]["maxReplicas"], sync.problem
        )
        if after != before or event != self._last_traced.get(key):
            self._last_traced[key] = event
            self.ctx.emit(event)

    def _wake(self, key: str) -> None:
        """Keep the run alive until the autoscaler's next sync. A change does not make that sync come sooner."""
        self._at_rest.discard(key)
        self.queue.add_after(key, SYNC_PERIOD_S)

    def _on_hpa(self, old: Obj | None, new: Obj | None) -> None:
        if old and not has_retired_version(old):
            del self._by_target[scale_target(old)][key_of(old)]
        if new and not has_retired_version(new):
            self._by_target[scale_target(new)][key_of(new)] = None
            if old is None or old.get("spec") != new["spec"]:
                self._wake(key_of(new))
        elif old:
            self._histories.pop(key_of(old), None)
            self._last_traced.pop(key_of(old), None)
            self._at_rest.discard(key_of(old))

    def _on_workload(self, old: Obj | None, new: Obj | None) -> None:
        workload = new or old or EMPTY
        for key in self._by_target.get((workload["kind"], key_of(workload)), ()):
            spec = self._hpas[key]["spec"]
            replicas = workload["spec"]["replicas"]
            if cpu_demand(workload) is not None or _bounded(spec, replicas) != replicas:
                self._wake(key)


def _bounded(spec: Obj, replicas: int) -> int:
    return int(max(spec["minReplicas"], min(replicas, spec["maxReplicas"])))
