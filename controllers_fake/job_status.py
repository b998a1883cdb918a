"""These functions each return a Job's status with one kind of change."""

from collections.abc import Collection

from controllers_fake.job_progress import FINAL_CONDITION, JobProgress, Tally
from kube_model.objects import EMPTY, Obj, condition_of, timestamp

_OMITTED_IF_EMPTY = ("active", "succeeded", "failed", "completedIndexes")


def final_condition(job: Obj) -> Obj:
    """Return the Complete or Failed condition of `job` if one is true, or else an empty map."""
    conditions = (condition_of(job, condition_type) for condition_type in FINAL_CONDITION.values())
    return next((condition for condition in conditions if condition.get("status") == "True"), EMPTY)


def is_finished(job: Obj) -> bool:
    return bool(final_condition(job))


def with_progress(spec: Obj, status: Obj, progress: JobProgress, tally: Tally) -> Obj:
    """Return `status` with the current numbers of pods, the indexes, and the pods that are about to be counted."""
    status = status | {
        "active": progress.active,
        "ready": progress.ready,
        "terminating": len(progress.terminating),
        "uncountedTerminatedPods": {"succeeded": tally.succeeded, "failed": tally.failed},
    }
    if progress.is_indexed:
        status |= {"succeeded": progress.succeeded, "completedIndexes": str(progress.succeeded_indexes)}
    if "backoffLimitPerIndex" in spec:
        status["failedIndexes"] = str(progress.failed_indexes)
    return status


def with_counted(status: Obj, tracked_uids: Collection[str]) -> Obj:
    """Move the uncounted pods that have no finalizer to the counters. Upstream: cleanUncountedPodsWithoutFinalizers."""
    changes: Obj = {"uncountedTerminatedPods": {}}
    for counter, uids in status["uncountedTerminatedPods"].items():
        waiting = [uid for uid in uids if uid in tracked_uids]
        changes[counter] = status.get(counter, 0) + len(uids) - len(waiting)
        if waiting:
            changes["uncountedTerminatedPods"][counter] = waiting
    return {field: value for field, value in (status | changes).items() if value or field not in _OMITTED_IF_EMPTY}


def with_suspension(status: Obj, suspend: bool, now: float) -> Obj:
    """Return `status` with the right Suspended condition, or `status` itself if it has that already."""
    was_suspended = condition_of({"status": status}, "Suspended").get("status") == "True"
    if suspend == was_suspended:
        return status
    if suspend:
        return with_condition(status, "Suspended", "JobSuspended", "Job suspended", now)
    # The deadline begins again, but a sync gets here only if the old one has not passed. Kubernetes 1.34 does the same.
    resumed = with_condition(status, "Suspended", "JobResumed", "Job resumed", now, is_true=False)
    return resumed | {"startTime": timestamp(now)}


def with_condition(
    status: Obj, condition_type: str, reason: str, message: str, now: float, *, is_true: bool = True
) -> Obj:
    conditions = {condition["type"]: condition for condition in status.get("conditions", ())}
    conditions[condition_type] = {
        "type": condition_type,
        "status": str(is_true),
        "lastProbeTime": timestamp(now),
        "lastTransitionTime": timestamp(now),
        "reason": reason,
        "message": message,
    }
    status = status | {"conditions": list(conditions.values())}
    if condition_type == "Complete":
        status["completionTime"] = timestamp(now)
    return status
