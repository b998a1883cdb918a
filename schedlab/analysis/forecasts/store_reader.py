"""Reads from the API server's disk what the trace does not have: heartbeats and tolerations."""

from collections.abc import Mapping, Sequence
from typing import Any

from kube_model.defaulting import DEFAULT_TOLERATION_SECONDS
from kube_model.node import last_heartbeat
from kube_model.objects import Obj
from kube_model.taints import NO_EXECUTE, UNREACHABLE, Taint, Toleration, seconds_tolerated
from schedlab.state.pod_state import PodState

_TAINT = Taint(UNREACHABLE, "", NO_EXECUTE)


class StoreReader:
    def __init__(self, entries: Mapping[str, Any] | None, epoch: float) -> None:
        """`entries` is None if the API server is in another process. The reader then assumes the defaults."""
        self.is_readable = entries is not None
        tables = entries or {}
        self._pods: Mapping[str, Obj] = tables.get("Pod", {})
        self._epoch = epoch
        self._heartbeats: dict[str, Obj] = dict(tables.get("Heartbeat", {}))
        #: Pods mostly come in runs with equal tolerations, so the last answer is kept.
        self._last_tolerations: Sequence[Obj] = []
        self._last_seconds: int | None = 0

    def last_heartbeat(self, node: str) -> float | None:
        """Return when a node last renewed its Lease, or None if that is not known."""
        unix_time = last_heartbeat(node, self._heartbeats)
        return None if unix_time is None else round(unix_time - self._epoch, 6)

    def seconds_tolerated(self, pod: PodState) -> int | None:
        """Return how long a pod may stay on an unreachable node, or None if it may stay for ever."""
        stored = self._pods.get(pod.created.pod)
        if stored is None:
            return None if pod.owner.startswith("DaemonSet ") else DEFAULT_TOLERATION_SECONDS
        tolerations = stored["spec"].get("tolerations", [])
        if tolerations != self._last_tolerations:
            self._last_tolerations = tolerations
            self._last_seconds = seconds_tolerated([_TAINT], list(map(Toleration.parse, tolerations)))
        return self._last_seconds
