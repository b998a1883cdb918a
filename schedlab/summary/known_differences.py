"""Warns when a run meets a known difference in timing between the lab's controllers and the real ones."""

from kube_model import trace
from kube_model.api import CONTROLLERS
from kube_model.objects import Obj
from kube_model.taints import UNREACHABLE
from schedlab.state.cluster_state import ClusterState
from schedlab.state.pod_state import PodState
from schedlab.summary.clock_lag import FELL_BEHIND
from schedlab.summary.stopwatch import Stopwatch
from schedlab.summary.write_rate import UNLIMITED_SERVER
from schedlab_actors.messages import AnyRecord

_HOW_TO_CHECK = "Set controllers.real=true to run the real controllers."
RATE_LIMITED_ROLLOUT = (
    "controllers.qps held back a rollout. Kubernetes makes more requests, so its rollout can take longer,"
    f" and its number of available pods can differ. {_HOW_TO_CHECK}"
)
UNREACHABLE_NODE = f"pods were evicted from an unreachable node. Kubernetes can evict them 10s later. {_HOW_TO_CHECK}"
DELETED_NODE = f"the pods of a deleted node were removed. Kubernetes can remove them 20s later. {_HOW_TO_CHECK}"
MANY_UNREADY = (
    "the autoscaler changed a pool while over 45% of the nodes were NotReady. "
    "With its default flags, the real one would have waited for them."
)
_FROM_THE_RUN = (MANY_UNREADY, RATE_LIMITED_ROLLOUT, UNREACHABLE_NODE, DELETED_NODE, UNLIMITED_SERVER)

#: A shorter wait behind the rate limit is within the tolerance of `verify`.
_NOTABLE_WAIT_S = 1.5
#: The real autoscaler stops when more nodes are NotReady than both of these allow.
_OK_UNREADY_COUNT = 3
_OK_UNREADY_SHARE = 0.45


def known_differences_in(summary: Obj) -> list[str]:
    """Return the warnings of a summary that came from the run, and not from reading its experiment."""
    warnings = summary.get("warnings", ())  # The summary of an older run has none.
    return [warning for warning in warnings if warning in _FROM_THE_RUN or warning.startswith(FELL_BEHIND)]


class KnownDifferences:
    def __init__(self, state: ClusterState, *, has_real_controllers: bool) -> None:
        self._state = state
        self._met: set[str] = set()
        self._unready: set[str] = set()
        self._rate_limited_until = 0.0
        self._rollouts_held_back = Stopwatch()
        # The autoscaler is the lab's own even when the other controllers are real.
        state.subscribe({trace.PoolResized: self._on_pool_resized})
        state.node_listeners.append(self._on_node)
        if not has_real_controllers:
            state.subscribe({trace.RateLimited: self._on_rate_limited})
            state.eviction_listeners.append(self._on_evicted)
            state.pod_listeners.append(self._on_pod)

    def warnings(self, now: float) -> list[str]:
        is_held_back = self._rollouts_held_back.read(now) > _NOTABLE_WAIT_S
        return ([RATE_LIMITED_ROLLOUT] if is_held_back else []) + sorted(self._met)

    def _on_rate_limited(self, record: AnyRecord) -> None:
        if record.event.client == "replicaset-controller":
            self._rate_limited_until = record.event.until

    def _on_pool_resized(self, record: AnyRecord) -> None:
        if record.actor == CONTROLLERS and len(self._unready) > max(
            _OK_UNREADY_COUNT, _OK_UNREADY_SHARE * len(self._state.nodes)
        ):
            self._met.add(MANY_UNREADY)

    def _on_node(self, record: AnyRecord, old: trace.NodeWritten | None, new: trace.NodeWritten | None) -> None:
        if old and (new is None or new.ready):
            self._unready.discard(old.node)
        elif old and old.ready:
            self._unready.add(old.node)

    def _on_evicted(self, record: AnyRecord) -> None:
        if record.event.cause == "taint" and UNREACHABLE in record.event.detail:
            self._met.add(UNREACHABLE_NODE)

    def _on_pod(self, record: AnyRecord, old: PodState | None, new: PodState | None) -> None:
        if old is None and new and record.at < self._rate_limited_until:
            workload = self._state.workloads.of(new)
            if workload and len(workload.replica_sets) > 1:
                self._rollouts_held_back.run(record.at, self._rate_limited_until)
        elif old and new is None and old.node and old.node not in self._state.nodes:
            workload = self._state.workloads.of(old)
            # Nothing replaces the daemon pod of a deleted node, so its time does not matter.
            if record.event.by == CONTROLLERS and not (workload and workload.kind == "DaemonSet"):
                self._met.add(DELETED_NODE)
