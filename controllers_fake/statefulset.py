"""The StatefulSet controller keeps numbered pods, each with PersistentVolumeClaims of its own.

It replaces a pod only after the old Pod object is gone.
"""

import itertools
from typing import NamedTuple

from controllers_fake.base import Controller
from controllers_fake.controller_history import ControllerHistory, History, Revision
from controllers_fake.controller_ref_manager import ControllerRefManager
from controllers_fake.informers import SharedInformerFactory
from controllers_fake.statefulset_index import StatefulPods
from controllers_fake.statefulset_pods import CLAIM, StatefulPodControl, desired_ordinals, new_pod, ordinal_of
from kube_model.api import ApiError
from kube_model.objects import EMPTY, Obj, dig, is_terminating, key_of
from kube_model.pod import Pod

_REQUIRED_FIELDS = ("replicas", "availableReplicas", "collisionCount")
#: One sync builds at most this many pods, which limits its memory. Kubernetes has no such limit.
MAX_CREATIONS = 10_000


class _Plan(NamedTuple):
    """A plan is the work of one sync, in the order in which it is done. It has no pod that is terminating."""

    finished: list[Pod]
    ordinals_to_create: list[int]
    to_delete: list[Pod]


class StatefulSetController(Controller):
    """The *update* revision is that of the template. The *current* one is where the last rolling update ended."""

    name = "statefulset-controller"

    def __init__(self, informers: SharedInformerFactory) -> None:
        super().__init__(informers, self.sync_stateful_set)
        self._stateful_sets = informers.for_kind("StatefulSet").objects
        self._pod_control = StatefulPodControl(self)
        self._ref_manager = ControllerRefManager(self, "StatefulSet", "Pod", is_member=_is_member)
        self._history = ControllerHistory(self, "StatefulSet")
        #: These are indexed by the StatefulSet's uid.
        self._pods: dict[str, StatefulPods] = {}
        informers.pods.subscribe(self._on_pod)
        informers.subscribe(CLAIM, self._on_claim)

    async def sync_stateful_set(self, key: str) -> None:
        """Create and delete the pods of one StatefulSet, and update its status. Upstream: UpdateStatefulSet."""
        stateful_set = self._stateful_sets.get(key)
        if stateful_set is None or not await self._ref_manager.claim_dependents(stateful_set):
            return
        if is_terminating(stateful_set):
            status = stateful_set["status"]
            counts = self._count_replicas(stateful_set, status.get("currentRevision"), status.get("updateRevision"))
            await self.update_status(stateful_set, status | counts, keep_zero=_REQUIRED_FIELDS)
            return
        history = await self._history.sync(stateful_set)
        if history is None:
            return
        current = _current_revision(stateful_set, history)
        status = self._calculate_status(stateful_set, current, history)
        self._recheck_availability(stateful_set, status)
        if self._pod_control.expectations_satisfied(stateful_set):
            try:
                await self._update_pods(stateful_set, current, history.latest)
            except ApiError:
                await self.update_status(stateful_set, status, keep_zero=_REQUIRED_FIELDS)
                raise
        await self.update_status(stateful_set, status, keep_zero=_REQUIRED_FIELDS)
        await self._truncate_history(stateful_set, current, history)

    async def _update_pods(self, stateful_set: Obj, current: Revision, update: Revision) -> None:
        """Do the work that the pods of `stateful_set` allow now. Upstream: updateStatefulSet."""
        spec = stateful_set["spec"]
        pods = self._pods_of(stateful_set)
        is_ordered = spec["podManagementPolicy"] == "OrderedReady"
        plan = (_plan_ordered if is_ordered else _plan_parallel)(spec, pods, update.name)
        pods.unchecked = {
            ordinal
            for ordinal in pods.unchecked
            if self._pod_control.needs_repair(stateful_set, ordinal, pods.by_ordinal[ordinal])
        }
        if pods.unchecked:
            to_repair = (_to_repair_ordered if is_ordered else _to_repair_parallel)(spec, pods)
            await self._pod_control.repair(stateful_set, to_repair)
        first_updated = _first_updated_ordinal(stateful_set)
        create = [
            new_pod(stateful_set, ordinal, current if ordinal < first_updated else update)
            for ordinal in plan.ordinals_to_create
            if not self._pod_control.has_stale_claim(stateful_set, ordinal)
        ]
        if plan.finished or create or plan.to_delete:
            await self._pod_control.apply_in_order(
                stateful_set, finished=plan.finished, create=create, delete=plan.to_delete
            )

    def _calculate_status(self, stateful_set: Obj, current: Revision, history: History) -> Obj:
        spec = stateful_set["spec"]
        update = history.latest
        status = self._count_replicas(stateful_set, current.name, update.name) | {
            "currentRevision": current.name,
            "updateRevision": update.name,
            "collisionCount": history.collision_count,
            "observedGeneration": stateful_set["metadata"]["generation"],
        }
        # With OnDelete, the current revision never advances. Upstream: completeRollingUpdate.
        counts = {status[field] for field in ("replicas", "updatedReplicas", "readyReplicas")}
        if spec["updateStrategy"]["type"] == "RollingUpdate" and counts == {spec["replicas"]}:
            return status | {"currentRevision": update.name, "currentReplicas": status["updatedReplicas"]}
        return status

    def _count_replicas(self, stateful_set: Obj, current_name: str | None, update_name: str | None) -> Obj:
        """Return the counts of the status. A terminating pod can count as ready. Upstream: computeReplicaStatus."""
        pods = self._pods_of(stateful_set)
        return {
            "replicas": len(pods.by_key),
            "readyReplicas": len(pods.ready),
            "availableReplicas": len(pods.available),
            "currentReplicas": pods.staying_by_revision[current_name],
            "updatedReplicas": pods.staying_by_revision[update_name],
        }

    def _recheck_availability(self, stateful_set: Obj, status: Obj) -> None:
        """Queue a sync for after minReadySeconds, if pods are unavailable.

        Kubernetes 1.34 does not compute when a pod becomes available, and the queue keeps only the earliest time. So a
        pod that takes a moment to start holds up the next one for twice minReadySeconds.
        """
        spec = stateful_set["spec"]
        if not (min_ready_s := spec.get("minReadySeconds")):
            return
        is_waiting = status["readyReplicas"] != status["availableReplicas"]
        if status["availableReplicas"] != spec["replicas"]:
            self.queue.add_after(key_of(stateful_set), min_ready_s, background=not is_waiting)
        elif is_waiting:
            self.queue.add_after(key_of(stateful_set), min_ready_s + 1)

    async def _truncate_history(self, stateful_set: Obj, current: Revision, history: History) -> None:
        """Delete the unused revisions beyond revisionHistoryLimit, unless it is negative. Upstream: truncateHistory."""
        limit = stateful_set["spec"]["revisionHistoryLimit"]
        if 0 <= limit < len(history.older):
            in_use = {current.name, *self._pods_of(stateful_set).revision_counts}
            unused = [revision for revision in history.older if revision.name not in in_use]
            await self._history.delete(unused[: max(0, len(unused) - limit)])

    def _pods_of(self, stateful_set: Obj) -> StatefulPods:
        metadata = stateful_set["metadata"]
        pods = self._pods.get(metadata["uid"]) or StatefulPods(metadata["name"])
        pods.refresh(metadata["generation"], stateful_set["spec"].get("minReadySeconds", 0), self.ctx.unix_time())
        return pods

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if old and (owner := old.controller) and owner["kind"] == "StatefulSet":
            self._pods[owner["uid"]].remove(old)
            if not self._pods[owner["uid"]].by_key:
                del self._pods[owner["uid"]]
        if new and (owner := new.controller) and owner["kind"] == "StatefulSet":
            if owner["uid"] not in self._pods:
                self._pods[owner["uid"]] = StatefulPods(owner["name"])
            self._pods[owner["uid"]].add(new)

    def _on_claim(self, old: Obj | None, new: Obj | None) -> None:
        """Have the next sync check the claim's pod. The claim's name is that of a template, a dash, and the pod's."""
        metadata = (new or old or EMPTY)["metadata"]
        pod_name = metadata["name"]
        while pod_name := pod_name.partition("-")[2]:
            pod = self.informers.pods.objects.get(f"{metadata['namespace']}/{pod_name}")
            if pod and pod.controller and (pods := self._pods.get(pod.controller["uid"])):
                pods.mark_unchecked(pod_name)


def _plan_ordered(spec: Obj, pods: StatefulPods, update_name: str) -> _Plan:
    """Plan one step: for the lowest unavailable pod, or else the highest surplus pod, or else the rolling update.

    Upstream: processReplica and processCondemned.
    """
    ordinals = desired_ordinals(spec)
    plan = _Plan(finished=[], ordinals_to_create=[], to_delete=[])
    if (unavailable := next(pods.available_ordinals.missing_from(ordinals), None)) is not None:
        if unavailable not in pods.by_ordinal:
            plan.ordinals_to_create.append(unavailable)
        elif unavailable in pods.finished:
            plan.finished.append(pods.finished[unavailable])
    elif (surplus := next(pods.existing.outside(ordinals), None)) is None:
        plan.to_delete.extend(_next_outdated(spec, pods, update_name))
    elif surplus in pods.available_ordinals or (
        surplus in pods.staying and len(pods.available_ordinals) == len(pods.existing) - 1
    ):
        # An unavailable pod is deleted only if no lower pod is unavailable too.
        plan.to_delete.append(pods.by_ordinal[surplus])
    return plan


def _plan_parallel(spec: Obj, pods: StatefulPods, update_name: str) -> _Plan:
    """Plan all creations and deletions at once. The rolling update still replaces one pod at a time."""
    ordinals = desired_ordinals(spec)
    surplus = [pods.by_ordinal[ordinal] for ordinal in pods.staying.outside(ordinals)]
    return _Plan(
        finished=[pod for ordinal, pod in pods.finished.items() if ordinal in ordinals],
        ordinals_to_create=list(itertools.islice(pods.existing.missing_from(ordinals), MAX_CREATIONS)),
        to_delete=surplus + [pod for pod in _next_outdated(spec, pods, update_name) if not pod.finished],
    )


def _next_outdated(spec: Obj, pods: StatefulPods, update_name: str) -> list[Pod]:
    """Return the pod that the rolling update replaces now, if any: the highest outdated one from the partition on.

    All the pods above it must be available.
    """
    strategy = spec["updateStrategy"]
    if strategy["type"] == "OnDelete":
        return []
    ordinals = desired_ordinals(spec)[dig(strategy, "rollingUpdate", "partition", default=0) :]
    highest = (group.highest_in(ordinals) for name, group in pods.by_revision.items() if name != update_name)
    outdated = max((ordinal for ordinal in highest if ordinal is not None), default=None)
    if (
        outdated is not None
        and outdated in pods.staying
        and pods.available_ordinals.covers(range(outdated + 1, ordinals.stop))
    ):
        return [pods.by_ordinal[outdated]]
    return []


def _to_repair_ordered(spec: Obj, pods: StatefulPods) -> dict[int, Pod]:
    """Return the pods whose labels and claims are checked: up to the lowest unavailable one, or else all."""
    ordinals = desired_ordinals(spec)
    unavailable = next(pods.available_ordinals.missing_from(ordinals), None)
    if unavailable is None:
        checked = [*ordinals, *sorted(pods.existing.outside(ordinals))]
    else:
        checked = list(range(ordinals.start, unavailable))
        if unavailable in pods.staying and unavailable not in pods.finished:
            checked.append(unavailable)
    return {ordinal: pods.by_ordinal[ordinal] for ordinal in checked}


def _to_repair_parallel(spec: Obj, pods: StatefulPods) -> dict[int, Pod]:
    """Return the pods whose labels and claims are checked: all but the finished ones that will be replaced."""
    ordinals = desired_ordinals(spec)
    return {ordinal: pod for ordinal, pod in pods.by_ordinal.items() if not pod.finished or ordinal not in ordinals}


def _current_revision(stateful_set: Obj, history: History) -> Revision:
    """Return the revision that the status names as current, or the update revision if there is no such revision."""
    name = stateful_set["status"].get("currentRevision")
    return next((revision for revision in history.older if revision.name == name and revision.template), history.latest)


def _first_updated_ordinal(stateful_set: Obj) -> int:
    """Return the lowest ordinal whose new pod gets the update revision. Upstream: newVersionedStatefulSetPod."""
    start = desired_ordinals(stateful_set["spec"]).start
    strategy = stateful_set["spec"]["updateStrategy"]
    if strategy["type"] == "OnDelete":
        return start
    if "rollingUpdate" in strategy:
        return start + int(strategy["rollingUpdate"]["partition"])
    return start + int(stateful_set["status"].get("currentReplicas", 0))


def _is_member(stateful_set: Obj, pod: Obj) -> bool:
    return ordinal_of(stateful_set["metadata"]["name"], pod["metadata"]["name"]) is not None
