"""The StatefulSet controller keeps numbered pods, each with PersistentVolumeClaims of its own.

It replaces a pod only after the old Pod object is gone.
"""

import itertools
from collections import Counter
from typing import NamedTuple

from controllers_fake.base import Controller
from controllers_fake.controller_history import ControllerHistory, History, Revision
from controllers_fake.controller_ref_manager import ControllerRefManager
from controllers_fake.informers import SharedInformerFactory
from controllers_fake.pod_index import is_available
from controllers_fake.revisions import REVISION_HASH
from controllers_fake.statefulset_pods import StatefulPodControl, desired_ordinals, new_pod, ordinal_of
from kube_model.api import ApiError
from kube_model.objects import Obj, dig, is_terminating, key_of
from kube_model.pod import Pod

_REQUIRED_FIELDS = ("replicas", "availableReplicas", "collisionCount")
#: One sync builds at most this many pods, which limits its memory. Kubernetes has no such limit.
MAX_CREATIONS = 10_000


class _Plan(NamedTuple):
    """A plan is the work of one sync, in the order in which it is done."""

    #: The labels and claims of these pods are checked. They are indexed by ordinal.
    to_repair: dict[int, Pod]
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
        pods = {
            ordinal: pod
            for pod in self._pods_of(stateful_set)
            if (ordinal := ordinal_of(stateful_set, pod.name)) is not None
        }
        min_ready_s = spec.get("minReadySeconds", 0)
        now = self.ctx.unix_time()
        available = {
            ordinal for ordinal, pod in pods.items() if not pod.terminating and is_available(pod, min_ready_s, now)
        }
        plan_update = _plan_ordered if spec["podManagementPolicy"] == "OrderedReady" else _plan_parallel
        plan = plan_update(spec, pods, available, update.name)
        await self._pod_control.repair(stateful_set, plan.to_repair)
        first_updated = _first_updated_ordinal(stateful_set)
        create = [
            new_pod(stateful_set, ordinal, current if ordinal < first_updated else update)
            for ordinal in plan.ordinals_to_create
            if not self._pod_control.has_stale_claim(stateful_set, ordinal)
        ]
        finished = [pod for pod in plan.finished if not pod.terminating]
        delete = [pod for pod in plan.to_delete if not pod.terminating and pod not in finished]
        if finished or create or delete:
            await self._pod_control.apply_in_order(stateful_set, finished=finished, create=create, delete=delete)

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
        by_revision = Counter(pod.labels.get(REVISION_HASH) for pod in pods if not pod.terminating)
        ready = available = [pod for pod in pods if pod.ready]
        if min_ready_s := stateful_set["spec"].get("minReadySeconds"):
            now = self.ctx.unix_time()
            available = [pod for pod in ready if is_available(pod, min_ready_s, now)]
        return {
            "replicas": len(pods),
            "readyReplicas": len(ready),
            "availableReplicas": len(available),
            "currentReplicas": by_revision[current_name],
            "updatedReplicas": by_revision[update_name],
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
            in_use = {current.name, *(pod.labels.get(REVISION_HASH) for pod in self._pods_of(stateful_set))}
            unused = [revision for revision in history.older if revision.name not in in_use]
            await self._history.delete(unused[: max(0, len(unused) - limit)])

    def _pods_of(self, stateful_set: Obj) -> list[Pod]:
        return list(self.informers.pod_index.owned_by(stateful_set["metadata"]["uid"]).pods.values())


def _plan_ordered(spec: Obj, pods: dict[int, Pod], available: set[int], update_name: str) -> _Plan:
    """Plan one step: for the lowest unavailable pod, or else the highest surplus pod, or else the rolling update.

    Upstream: processReplica and processCondemned.
    """
    ordinals = desired_ordinals(spec)
    plan = _Plan(to_repair={}, finished=[], ordinals_to_create=[], to_delete=[])
    for ordinal in ordinals:
        pod = pods.get(ordinal)
        if pod is None:
            plan.ordinals_to_create.append(ordinal)
        elif pod.finished:
            plan.finished.append(pod)
        elif not pod.terminating:
            plan.to_repair[ordinal] = pod
        if ordinal not in available:
            return plan
    surplus = sorted(ordinal for ordinal in pods if ordinal not in ordinals)
    plan.to_repair.update((ordinal, pods[ordinal]) for ordinal in surplus)
    if not surplus:
        plan.to_delete.extend(_next_outdated(spec, pods, available, update_name))
    elif surplus[-1] in available or available.issuperset(surplus[:-1]):
        # An unavailable pod is deleted only if no lower pod is unavailable too.
        plan.to_delete.append(pods[surplus[-1]])
    return plan


def _plan_parallel(spec: Obj, pods: dict[int, Pod], available: set[int], update_name: str) -> _Plan:
    """Plan all creations and deletions at once. The rolling update still replaces one pod at a time."""
    ordinals = desired_ordinals(spec)
    surplus = [pods[ordinal] for ordinal in sorted(pods, reverse=True) if ordinal not in ordinals]
    return _Plan(
        to_repair={ordinal: pod for ordinal, pod in pods.items() if not pod.finished or ordinal not in ordinals},
        finished=[pod for ordinal, pod in pods.items() if pod.finished and ordinal in ordinals],
        ordinals_to_create=list(
            itertools.islice((ordinal for ordinal in ordinals if ordinal not in pods), MAX_CREATIONS)
        ),
        to_delete=surplus + _next_outdated(spec, pods, available, update_name),
    )


def _next_outdated(spec: Obj, pods: dict[int, Pod], available: set[int], update_name: str) -> list[Pod]:
    """Return the pod that the rolling update replaces now, if any: the highest outdated one from the partition on.

    All the pods above it must be available.
    """
    strategy = spec["updateStrategy"]
    if strategy["type"] == "OnDelete":
        return []
    for ordinal in reversed(desired_ordinals(spec)[dig(strategy, "rollingUpdate", "partition", default=0) :]):
        if ordinal in pods and pods[ordinal].labels.get(REVISION_HASH) != update_name:
            return [pods[ordinal]]
        if ordinal not in available:
            break
    return []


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
    return ordinal_of(stateful_set, pod["metadata"]["name"]) is not None
