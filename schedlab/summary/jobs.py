"""Counts how the Jobs have ended."""

from collections import Counter

from kube_model.objects import Obj
from schedlab.state.cluster_state import ClusterState
from schedlab.state.workload import Workload

#: This many deleted Jobs that had failed keep their names.
MAX_DELETED_NAMES = 20


class Jobs:
    """A Job that has finished stays counted after its deletion, which ttlSecondsAfterFinished does at once."""

    def __init__(self, state: ClusterState) -> None:
        #: This has the outcome of each Job that exists, which is empty while the Job is active.
        self._outcomes: dict[str, str] = {}
        self._deleted: Counter[str] = Counter()
        self._failed_and_deleted: list[str] = []
        state.workloads.spec_listeners.append(self._on_spec)

    def figures(self) -> Obj:
        existing = Counter(self._outcomes.values())
        return {
            "complete": existing["Complete"] + self._deleted["Complete"],
            "failed": existing["Failed"] + self._deleted["Failed"],
            "active": existing[""],
        }

    def failed(self) -> list[str]:
        """Return the keys of the Jobs that have failed. Some deleted ones may be missing."""
        return [*self._failed_and_deleted, *(key for key, outcome in self._outcomes.items() if outcome == "Failed")]

    def _on_spec(self, at: float, workload: Workload) -> None:
        if workload.kind != "Job":
            return
        if workload.spec:
            self._outcomes[workload.key] = workload.spec.outcome
            return
        outcome = self._outcomes.pop(workload.key)
        self._deleted[outcome] += 1
        if outcome == "Failed" and len(self._failed_and_deleted) < MAX_DELETED_NAMES:
            self._failed_and_deleted.append(workload.key)
