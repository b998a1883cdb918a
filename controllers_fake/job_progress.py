"""A Job's progress is what its status has counted, together with the pods that have ended since."""

from collections.abc import Collection
from typing import NamedTuple

from controllers_fake.job_backoff import INDEX_FAILURES, index_backoff
from controllers_fake.job_pods import JobPods, annotated_number, completion_index, is_tracked
from controllers_fake.job_policies import failure_action, has_failed, met_success_rule
from kube_model.job_indexes import IndexSet
from kube_model.objects import Obj, condition_of, dig, is_terminating, parse_timestamp
from kube_model.pod import Pod

#: A Job gets one of these interim conditions first. It gets the final one when it has no pod left to wait for.
FAILURE_TARGET = "FailureTarget"
SUCCESS_CRITERIA_MET = "SuccessCriteriaMet"
FINAL_CONDITION = {SUCCESS_CRITERIA_MET: "Complete", FAILURE_TARGET: "Failed"}
#: One sync counts at most this many pods.
MAX_UNCOUNTED_PODS = 500


class Outcome(NamedTuple):
    #: This is the type of the interim condition.
    condition: str
    reason: str
    message: str


class Tally(NamedTuple):
    """These pods may lose their finalizer, once the status lists these uids as uncounted."""

    pods: list[Pod]
    succeeded: list[str]
    failed: list[str]
    #: This is false if pods are left over for the next sync.
    is_whole: bool


class JobProgress:
    """This is what one sync knows about a Job. It makes no requests."""

    def __init__(self, job: Obj, pods: JobPods, released_uids: set[str]) -> None:
        """The pods in `released_uids` have lost their finalizer, although the cache may still show it."""
        self._job = job
        self._spec = spec = job["spec"]
        status = job["status"]
        self.released_uids = (pods.ended.keys() & released_uids) | (pods.active.keys() & released_uids)
        self._restarts = pods.restarts
        self.is_indexed = spec["completionMode"] == "Indexed"
        self.active = len(pods.active)
        self.ready = pods.ready
        self.terminating = [pod for pod in pods.ended.values() if not pod.finished]
        self.ended = list(pods.ended.values())
        self._uncounted_succeeded = list(dig(status, "uncountedTerminatedPods", "succeeded", default=()))
        self._uncounted_failed = list(dig(status, "uncountedTerminatedPods", "failed", default=()))

        tracked = [pod for pod in self.ended if is_tracked(pod) and self._has_valid_index(pod)]
        succeeded = [pod for pod in tracked if pod.phase == "Succeeded"]
        failed = [pod for pod in tracked if has_failed(spec, pod)]
        self.newly_succeeded = self._not_among(succeeded, self._uncounted_succeeded)
        self.newly_failed = self._not_among(failed, self._uncounted_failed)
        self.succeeded: int = status.get("succeeded", 0) + len(self._uncounted_succeeded) + len(self.newly_succeeded)
        self.failed: int = status.get("failed", 0) + len(self._uncounted_failed)
        self.failed += sum(1 for pod in self.newly_failed if failure_action(spec, pod).action != "Ignore")

        self.succeeded_indexes = self.failed_indexes = IndexSet()
        #: This maps an index to its last failed pod. That pod keeps its finalizer until it has been replaced, because
        #: only its annotations say how often the index has failed.
        self.awaiting_replacement: dict[int, Pod] = {}
        if self.is_indexed:
            self.succeeded_indexes = self._indexes("completedIndexes", succeeded)
            self.succeeded = len(self.succeeded_indexes)
        if "backoffLimitPerIndex" in spec:
            self.failed_indexes = self._indexes("failedIndexes", [pod for pod in failed if self._fails_index(pod)])
            done = self.succeeded_indexes | self.failed_indexes
            for pod in sorted(self._not_among(failed, ()), key=index_backoff):
                index = completion_index(pod)
                if index not in done and index not in pods.active_by_index:
                    self.awaiting_replacement[index] = pod

    def early_outcome(self, now: float) -> Outcome | None:
        """Return the outcome that ends the Job whatever its active pods do, if it has one. The order is upstream's."""
        spec = self._spec
        for condition_type in FINAL_CONDITION:
            condition = condition_of(self._job, condition_type)
            if condition.get("status") == "True":
                return Outcome(condition_type, condition.get("reason", ""), condition.get("message", ""))
        for pod in self.ended:
            if has_failed(spec, pod) and (match := failure_action(spec, pod)).action == "FailJob":
                return Outcome(FAILURE_TARGET, "PodFailurePolicy", match.message)
        restarts = self._restarts if spec["template"]["spec"]["restartPolicy"] == "OnFailure" else 0
        if self.failed > spec["backoffLimit"] or restarts >= max(1, spec["backoffLimit"]):
            return Outcome(FAILURE_TARGET, "BackoffLimitExceeded", "Job has reached the specified backoff limit")
        if self.until_deadline_s(now) == 0:
            return Outcome(FAILURE_TARGET, "DeadlineExceeded", "Job was active longer than specified deadline")
        if failed_indexes := len(self.failed_indexes):
            if failed_indexes > spec.get("maxFailedIndexes", failed_indexes):
                message = "Job has exceeded the specified maximal number of failed indexes"
                return Outcome(FAILURE_TARGET, "MaxFailedIndexesExceeded", message)
            if failed_indexes + self.succeeded >= spec["completions"]:
                return Outcome(FAILURE_TARGET, "FailedIndexes", "Job has failed indexes")
        if (position := met_success_rule(spec, self.succeeded_indexes)) is not None:
            return Outcome(SUCCESS_CRITERIA_MET, "SuccessPolicy", f"Matched rules at index {position}")
        return None

    def completion(self) -> Outcome | None:
        """Return the outcome of a Job that has enough successes and no active pod."""
        if self.active or self.succeeded < self._spec.get("completions", 1):
            return None
        return Outcome(SUCCESS_CRITERIA_MET, "CompletionsReached", "Reached expected number of succeeded pods")

    def until_deadline_s(self, now: float) -> float | None:
        """Return how much of activeDeadlineSeconds is left, or None if no deadline is running."""
        if "activeDeadlineSeconds" not in self._spec or self._spec["suspend"]:
            return None
        start_time = self._job["status"].get("startTime")
        active_s = now - parse_timestamp(start_time) if start_time else 0.0
        return max(0.0, round(int(self._spec["activeDeadlineSeconds"]) - active_s, 5))

    def wanted_active(self) -> int:
        spec = self._spec
        parallelism: int = spec["parallelism"]
        if spec["suspend"]:
            return 0
        if "completions" in spec:
            return max(0, min(parallelism, int(spec["completions"]) - self.succeeded))
        # Without `completions`, the first success means that there is no more work, so no more pods are started.
        return self.active if self.succeeded else parallelism

    def note_deleted(self, pods: list[Pod]) -> None:
        self.active -= len(pods)
        self.ready -= sum(1 for pod in pods if pod.ready)
        self.terminating += pods

    def tally(self, pods: list[Pod], outcome: Outcome | None) -> Tally:
        """Return which of `pods` may lose their finalizer, and how they count. Upstream: canRemoveFinalizer."""
        succeeded, failed = dict.fromkeys(self._uncounted_succeeded), dict.fromkeys(self._uncounted_failed)
        releases_all = outcome is not None or is_terminating(self._job)
        job_fails = outcome is not None and outcome.condition == FAILURE_TARGET
        released = []
        for pod in self._not_among(pods, ()):
            is_failed = has_failed(self._spec, pod)
            is_done = pod.phase == "Succeeded" or is_failed
            is_kept = self.awaiting_replacement.get(completion_index(pod)) is pod
            if not is_tracked(pod) or not (releases_all or (is_done and not is_kept)):
                continue
            released.append(pod)
            if pod.phase == "Succeeded":
                # An Indexed Job needs no uids for its successes, because an index cannot count twice.
                if not self.is_indexed and pod.uid not in failed:
                    succeeded[pod.uid] = None
            elif (is_failed or job_fails) and self._counts_as_failure(pod):
                failed[pod.uid] = None
            if len(released) >= MAX_UNCOUNTED_PODS:
                break
        return Tally(released, list(succeeded), list(failed), is_whole=len(released) < MAX_UNCOUNTED_PODS)

    def _counts_as_failure(self, pod: Pod) -> bool:
        return self._has_valid_index(pod) and failure_action(self._spec, pod).action != "Ignore"

    def _has_valid_index(self, pod: Pod) -> bool:
        return not self.is_indexed or 0 <= completion_index(pod) < self._spec["completions"]

    def _not_among(self, pods: list[Pod], uids: Collection[str]) -> list[Pod]:
        """Return the `pods` that have not been released, and are not in `uids`."""
        excluded = self.released_uids.union(uids)
        return [pod for pod in pods if pod.uid not in excluded]

    def _indexes(self, field: str, pods: list[Pod]) -> IndexSet:
        """Return the indexes in a field of the status, together with those of `pods`."""
        listed = IndexSet.parse(self._job["status"].get(field, ""), self._spec["completions"])
        return listed.with_indexes(map(completion_index, pods))

    def _fails_index(self, pod: Pod) -> bool:
        """Return whether the failed `pod` was its index's last attempt. Upstream: isIndexFailed."""
        action = failure_action(self._spec, pod).action
        has_no_retry: bool = annotated_number(pod, INDEX_FAILURES) >= self._spec["backoffLimitPerIndex"]
        return action == "FailIndex" or (action != "Ignore" and has_no_retry)
