"""A Job waits before it replaces a failed pod. The wait doubles with each failure since the last success."""

from collections.abc import Sequence
from typing import NamedTuple

from controllers_fake.job_pods import annotated_number
from controllers_fake.job_policies import failure_action
from kube_model.objects import Obj, condition_of, dig, parse_timestamp
from kube_model.pod import Pod

INITIAL_BACKOFF_S = 10.0
MAX_BACKOFF_S = 600.0
#: With backoffLimitPerIndex, each pod has the counts of its index's earlier failures in these annotations.
INDEX_FAILURES = "batch.kubernetes.io/job-index-failure-count"
INDEX_IGNORED_FAILURES = "batch.kubernetes.io/job-index-ignored-failure-count"


class Backoff(NamedTuple):
    failures: int = 0
    last_failure_at: float = 0.0

    def after(self, succeeded: Sequence[Pod], failed: Sequence[Pod]) -> "Backoff":
        """Return the backoff once these pods have finished too. Upstream: newBackoffRecord."""
        times = [finished_at(pod) for pod in failed]
        if succeeded:
            last_success_at = max(map(finished_at, succeeded))
            times = [at for at in times if at > last_success_at]
            return Backoff(len(times), max(times, default=0.0))
        return Backoff(self.failures + len(times), max(times, default=self.last_failure_at))

    def remaining_s(self, now: float) -> float:
        if not self.failures:
            return 0.0
        backoff_s = min(MAX_BACKOFF_S, INITIAL_BACKOFF_S * 2.0 ** min(20, self.failures - 1))
        return max(0.0, round(self.last_failure_at + backoff_s - now, 5))


def index_backoff(last_failed: Pod | None) -> Backoff:
    """Return the backoff of the index whose latest pod is `last_failed`. Upstream: getRemainingTimePerIndex."""
    if last_failed is None:
        return Backoff()
    earlier = annotated_number(last_failed, INDEX_FAILURES) + annotated_number(last_failed, INDEX_IGNORED_FAILURES)
    return Backoff(earlier + 1, finished_at(last_failed))


def failure_annotations(spec: Obj, replaced: Pod | None) -> dict[str, str]:
    """Return the failure counts for the pod that replaces `replaced`. Upstream: addIndexFailureCountAnnotation."""
    if "backoffLimitPerIndex" not in spec:
        return {}
    if replaced is None:
        return {INDEX_FAILURES: "0"}
    counts = {name: annotated_number(replaced, name) for name in (INDEX_FAILURES, INDEX_IGNORED_FAILURES)}
    counts[INDEX_IGNORED_FAILURES if failure_action(spec, replaced).action == "Ignore" else INDEX_FAILURES] += 1
    return {name: str(count) for name, count in counts.items() if count or name == INDEX_FAILURES}


def finished_at(pod: Pod) -> float:
    """Return the Unix time when `pod` ended, as far as the object tells. Upstream: getFinishedTime."""
    containers = pod.raw["status"].get("containerStatuses", ())
    exits = [dig(container, "state", "terminated", "finishedAt") for container in containers]
    if exits and all(exits):
        return max(map(parse_timestamp, exits))
    ready = condition_of(pod.raw, "Ready")
    if ready.get("status") == "False" and "lastTransitionTime" in ready:
        return parse_timestamp(ready["lastTransitionTime"])
    if pod.terminating:
        metadata = pod.raw["metadata"]
        return parse_timestamp(metadata["deletionTimestamp"]) - int(metadata.get("deletionGracePeriodSeconds", 0))
    return pod.created
