"""Follows the requested share of each resource over time."""

from collections.abc import Iterable

from kube_model.objects import Obj
from schedlab.state.cluster_state import ClusterState
from schedlab.summary.histogram import rounded


class _Share:
    def __init__(self) -> None:
        self.value = 0.0
        self.since = 0.0
        self.peak = 0.0
        #: This is the sum of each earlier value times the seconds for which it held.
        self.integral = 0.0


class AllocationOverTime:
    def __init__(self, state: ClusterState) -> None:
        self._allocation = state.allocation
        self._shares: dict[str, _Share] = {}
        state.allocation.listeners.append(self._on_change)

    def figures(self, now: float) -> Obj:
        figures = {}
        for resource, share in self._shares.items():
            integral = share.integral + share.value * max(0.0, now - share.since)
            mean = integral / max(now, share.since) if now > 0 else share.value
            figures[resource] = {"end": rounded(share.value), "peak": rounded(share.peak), "mean": rounded(mean)}
        return figures

    def _on_change(self, at: float, resources: Iterable[str]) -> None:
        for resource in resources:
            share = self._shares.get(resource)
            if share is None:
                if not self._allocation.allocatable.get(resource):
                    continue
                share = self._shares[resource] = _Share()
            if at > share.since:
                share.integral += share.value * (at - share.since)
                share.since = at
            share.value = self._allocation.share(resource)
            if share.value > share.peak:
                share.peak = share.value
