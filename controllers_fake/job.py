"""The Job controller runs a Job's pods until enough of them have succeeded, or too many have failed.

It counts a pod in three steps, so that a crash at any point neither loses the pod nor counts it twice. It lists the
pod in status.uncountedTerminatedPods, removes the pod's tracking finalizer, and then moves the pod to a counter.
"""

import asyncio
import itertools
from collections import defaultdict
from collections.abc import Awaitable, Callable

from controllers_fake.base import Controller
from controllers_fake.controller_ref_manager import ControllerRefManager
from controllers_fake.informers import SharedInformerFactory
from controllers_fake.job_backoff import MAX_BACKOFF_S, Backoff, failure_annotations, index_backoff
from controllers_fake.job_pods import (
    TRACKING_FINALIZER,
    JobPods,
    completion_index,
    is_tracked,
    new_indexed_pod,
    new_pod,
    with_tracking_finalizer,
)
from controllers_fake.job_policies import replaces_only_failed_pods
from controllers_fake.job_progress import FINAL_CONDITION, JobProgress, Outcome
from controllers_fake.job_status import is_finished, with_condition, with_counted, with_progress, with_suspension
from controllers_fake.pod_control import PodControl
from controllers_fake.workqueue import Pace, WorkQueue
from kube_model.api import ApiError, Patch, Update
from kube_model.objects import Obj, condition_of, controller_of, is_terminating, key_of, timestamp
from kube_model.pod import Pod
from kube_model.workloads import is_managed_externally

#: A change to a pod or to a Job's status leads to a sync only after this long. It sets the pace of short pods.
BATCH_PERIOD_S = 1.0
#: One sync creates or deletes at most this many pods.
MAX_PODS_PER_SYNC = 500
_REMOVE_FINALIZER = {"metadata": {"$deleteFromPrimitiveList/finalizers": [TRACKING_FINALIZER]}}


class _TrackingRefManager(ControllerRefManager):
    """A pod that a Job adopts gets the tracking finalizer in the same request."""

    async def _patch_references(self, dependent: Obj, references: list[Obj]) -> None:
        if controller_of(dependent):
            await super()._patch_references(dependent, references)
            return
        metadata = {
            "resourceVersion": dependent["metadata"]["resourceVersion"],
            "ownerReferences": references,
            "finalizers": with_tracking_finalizer(dependent),
        }
        await self._controller.client.call(Patch("Pod", key_of(dependent), {"metadata": metadata}))


class JobController(Controller):
    name = "job-controller"

    def __init__(self, informers: SharedInformerFactory) -> None:
        super().__init__(informers, self.sync_job)
        retries = Pace(initial_retry_s=1.0, max_retry_s=60.0)
        self.queue = WorkQueue(self.ctx, self.sync_job, self.workers, retries._replace(batch_period_s=BATCH_PERIOD_S))
        self._orphan_queue = WorkQueue(self.ctx, self.sync_orphan_pod, self.workers, retries)
        self._jobs = informers.for_kind("Job").objects
        #: The pods and the backoffs are indexed by the Job's uid. A restart forgets the backoffs, as it does upstream.
        self._pods: defaultdict[str, JobPods] = defaultdict(JobPods)
        self._backoffs: dict[str, Backoff] = {}
        #: These pods have lost their finalizer, but the watch has not shown that yet. Upstream: finalizerExpectations.
        self._released_uids: set[str] = set()
        self._pod_control = PodControl(self, "Job")
        self._ref_manager = _TrackingRefManager(self, "Job", "Pod")
        informers.subscribe("Job", self._on_job)
        informers.pods.subscribe(self._on_pod)

    def start(self) -> None:
        super().start()
        self._orphan_queue.start()

    async def sync_job(self, key: str) -> None:
        """Create and delete the pods of one Job, and update its status. Upstream: syncJob."""
        job = self._jobs.get(key)
        if job is None or is_managed_externally(job) or is_finished(job):
            return
        if not await self._ref_manager.claim_dependents(job):
            return
        now = self.ctx.unix_time()
        uid = job["metadata"]["uid"]
        pods = self._pods.get(uid) or JobPods()
        progress = JobProgress(job, pods, self._released_uids)
        backoff = self._backoffs.get(uid, Backoff()).after(progress.newly_succeeded, progress.newly_failed)
        is_cache_current = self._pod_control.expectations_satisfied(job)
        status = job["status"] if job["spec"]["suspend"] else {"startTime": timestamp(now)} | job["status"]
        outcome = progress.early_outcome(now)
        active = list(pods.active.values()) if outcome or is_terminating(job) else []
        error = None
        if outcome:
            deleted, error = await self._for_each(active, lambda pod: self._delete_pod(job, pod))
            progress.note_deleted(deleted)
            if error or not is_cache_current:
                outcome = None  # The Job cannot end while it may have pods that were not deleted.
        else:
            if deadline_s := progress.until_deadline_s(now):
                self.queue.add_after(key, deadline_s, background=deadline_s > MAX_BACKOFF_S)
            is_managed = is_cache_current and not is_terminating(job)
            if is_managed:
                try:
                    await self._manage_job(job, pods, progress, backoff)
                except ApiError as failure:
                    error = failure
            outcome = progress.completion()
            if is_managed and not outcome:
                status = self._with_suspension(job, status)
        await self._track_status(job, status, progress, [*progress.ended, *active], outcome, backoff)
        if error:
            raise error

    async def sync_orphan_pod(self, key: str) -> None:
        """Remove the tracking finalizer from a pod that no Job will count. Upstream: syncOrphanPod."""
        pod = self.informers.pods.objects.get(key)
        if pod and self._is_orphan(pod):
            await self._remove_finalizer(pod)

    async def _manage_job(self, job: Obj, pods: JobPods, progress: JobProgress, backoff: Backoff) -> None:
        """Create or delete pods until `job` has the right number of active ones. Upstream: manageJob."""
        spec = job["spec"]
        missing = progress.wanted_active() - progress.active
        if surplus := pods.for_removal(spec, at_least=-missing):
            if not spec["suspend"]:
                surplus = surplus[:MAX_PODS_PER_SYNC]
            # The finalizers go first, so that these pods do not count as failed.
            released, error = await self._for_each(surplus, self._remove_finalizer)
            await self._pod_control.apply(job, delete=released)
            progress.note_deleted(released)
            if error:
                raise error
            return
        if replaces_only_failed_pods(spec):
            missing -= len(progress.terminating)
        if missing <= 0:
            return
        new_pods, wait_s = self._pods_to_create(job, pods, progress, backoff, min(missing, MAX_PODS_PER_SYNC))
        if new_pods:
            await self._pod_control.apply(job, create=new_pods)
            progress.active += len(new_pods)
        elif wait_s:
            self.queue.add_after(key_of(job), max(wait_s, BATCH_PERIOD_S))
            progress.active = 0  # Kubernetes 1.34 reports no active pods during a backoff, even if there are some.

    def _pods_to_create(
        self, job: Obj, pods: JobPods, progress: JobProgress, backoff: Backoff, count: int
    ) -> tuple[list[Obj], float]:
        """Return up to `count` pods that may be created now, and the shortest wait of the others."""
        spec = job["spec"]
        now = self.ctx.unix_time()
        if "backoffLimitPerIndex" not in spec and (wait_s := backoff.remaining_s(now)):
            return [], wait_s
        if not progress.is_indexed:
            return [new_pod(job)] * count, 0.0
        taken = progress.succeeded_indexes | progress.failed_indexes
        if replaces_only_failed_pods(spec):
            taken = taken.with_indexes(map(completion_index, progress.terminating))
        pending = (index for index in taken.missing_below(spec["completions"]) if index not in pods.active_by_index)
        new_pods, waits_s = [], []
        for index in itertools.islice(pending, count):
            replaced = progress.awaiting_replacement.get(index)
            if wait_s := index_backoff(replaced).remaining_s(now):
                waits_s.append(wait_s)
            else:
                new_pods.append(new_indexed_pod(job, index, failure_annotations(spec, replaced)))
        return new_pods, min(waits_s, default=0.0)

    def _with_suspension(self, job: Obj, status: Obj) -> Obj:
        changed = with_suspension(status, job["spec"]["suspend"], self.ctx.unix_time())
        if changed is not status:
            reason = "Suspended" if job["spec"]["suspend"] else "Resumed"
            self.recorder.normal(job, reason, f"Job {reason.lower()}")
        return changed

    async def _track_status(
        self, job: Obj, status: Obj, progress: JobProgress, pods: list[Pod], outcome: Outcome | None, backoff: Backoff
    ) -> None:
        """Count those of `pods` that are done, and end the Job. Upstream: trackJobStatusAndRemoveFinalizers."""
        tally = progress.tally(pods, outcome)
        tracked_uids = {pod.uid for pod in pods if is_tracked(pod)} - progress.released_uids
        status = with_counted(with_progress(job["spec"], status, progress, tally), tracked_uids)
        if outcome and condition_of(job, outcome.condition).get("status") != "True":
            status = with_condition(status, outcome.condition, outcome.reason, outcome.message, self.ctx.unix_time())
        job = await self._write_status(job, status)
        if key_of(job) in self._jobs:
            self._backoffs[job["metadata"]["uid"]] = backoff

        released, error = await self._for_each(tally.pods, self._release_pod)
        status = with_counted(status, tracked_uids - {pod.uid for pod in released})
        if outcome is None or error or not tally.is_whole or progress.terminating or status["uncountedTerminatedPods"]:
            await self._write_status(job, status)
            if error:
                raise error
            return
        final = FINAL_CONDITION[outcome.condition]
        await self._write_status(
            job, with_condition(status, final, outcome.reason, outcome.message, self.ctx.unix_time())
        )
        if final == "Complete":
            self.recorder.normal(job, "Completed", "Job completed")
        else:
            self.recorder.warning(job, outcome.reason, outcome.message)

    async def _write_status(self, job: Obj, status: Obj) -> Obj:
        """Return `job` with `status` stored. The resourceVersion stops a sync that began from an old status."""
        if status == job["status"]:
            return job
        updated: Obj = (await self.client.call(Update(job | {"status": status}, "status"))).object
        return updated

    async def _release_pod(self, pod: Pod) -> None:
        """Remove the finalizer of a counted pod, and remember that until the watch shows it."""
        cached = self.informers.pods.objects.get(pod.key)
        if cached and cached.uid == pod.uid and is_tracked(cached):
            self._released_uids.add(pod.uid)
        try:
            await self._remove_finalizer(pod)
        except ApiError:
            self._released_uids.discard(pod.uid)
            raise

    async def _remove_finalizer(self, pod: Pod) -> None:
        if not is_tracked(pod):
            return
        try:
            await self.client.call(Patch("Pod", pod.key, _REMOVE_FINALIZER, style="strategic", return_object=False))
        except ApiError as error:
            if error.reason != "NotFound":
                raise

    async def _delete_pod(self, job: Obj, pod: Pod) -> None:
        if await self.client.delete(pod.raw):
            self.recorder.normal(job, "SuccessfulDelete", f"Deleted pod: {pod.name}")

    async def _for_each(
        self, pods: list[Pod], request: Callable[[Pod], Awaitable[None]]
    ) -> tuple[list[Pod], ApiError | None]:
        """Make `request` for all `pods` at once. Return the pods for which it worked, and the first error."""

        async def attempt(pod: Pod) -> ApiError | None:
            try:
                await request(pod)
            except ApiError as error:
                return error
            return None

        errors = await asyncio.gather(*(self.ctx.spawn(attempt(pod)) for pod in pods))
        return [pod for pod, error in zip(pods, errors, strict=True) if not error], next(filter(None, errors), None)

    def _is_orphan(self, pod: Pod) -> bool:
        """Return whether `pod` has the tracking finalizer, but no controller or only a finished or deleted Job."""
        owner = pod.controller
        if not is_tracked(pod) or (owner and owner["kind"] != "Job"):
            return False
        job = owner and self._jobs.get(f"{pod.namespace}/{owner['name']}")
        if not owner or not job or job["metadata"]["uid"] != owner["uid"]:
            return True
        return is_finished(job) and not is_managed_externally(job)

    def _on_job(self, old: Obj | None, new: Obj | None) -> None:
        """Sync at once for a new Job or a new spec. The ControllerRefManager queues every other change."""
        if new and (not old or old["metadata"]["generation"] != new["metadata"]["generation"]):
            self.queue.add_now(key_of(new))
        if old and (not new or is_finished(new)):
            uid = old["metadata"]["uid"]
            self._backoffs.pop(uid, None)
            if pods := self._pods.get(uid):
                for pod in (*pods.ended.values(), *pods.active.values()):
                    self._orphan_queue.add(pod.key)

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if old and old.controller and old.controller["kind"] == "Job":
            pods = self._pods[old.controller["uid"]]
            pods.remove(old)
            if not pods.active and not pods.ended:
                del self._pods[old.controller["uid"]]
        if old and not (new and is_tracked(new)):
            self._released_uids.discard(old.uid)
        if new is None:
            return
        if new.controller and new.controller["kind"] == "Job":
            self._pods[new.controller["uid"]].add(new)
        # The Job of a pod that is not terminating may be missing only because the watch of Jobs is behind.
        if (new.terminating or not new.controller) and self._is_orphan(new):
            self._orphan_queue.add(new.key)
