"""Counts how the Jobs have ended."""

from collections import Counter

from kube_model.objects import Obj
from schedlab.state.cluster_state import ClusterState
from schedlab.state.workload import Workload


class Jobs:
    """A Job that has finished stays counted after its deletion, which ttlSecondsAfterFinished does at once."""

    def __init__(self, state: ClusterState) -> None:
        #: This has the outcome of each Job that exists, which is empty while the Job is active.
        self._outcomes: dict[str, str] = {}
        self._deleted: Counter[str] = Counter()
        state.workloads.spec_listeners.append(self._on_spec)

    def figures(self) -> Obj:
        existing = Counter(self._outcomes.values())
        return {
            "complete": existing["Complete"] + self._deleted["Complete"],
            "failed": existing["Failed"] + self._deleted["Failed"],
            "active": existing[""],
        }

    def _on_spec(self, at: float, workload: Workload) -> None:
        if workload.kind != "Job":
            return
        if workload.spec:
            self._outcomes[workload.key] = workload.spec.outcome
        else:
            self._deleted[self._outcomes.pop(workload.key)] += 1
