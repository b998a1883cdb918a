"""The extension points, in the order in which a pod reaches them. Upstream: pkg/scheduler/framework/interface.go."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from kube_model.objects import Obj
from kube_model.pod import Pod, PodSpec
from scheduler_shard.cache.arrays import Ints, Scores
from scheduler_shard.cache.views import Nodes, NodeView
from scheduler_shard.framework.diagnosis import Diagnosis
from scheduler_shard.framework.handle import Handle
from scheduler_shard.framework.results import FilterResult, NodeTier, Nomination, Rejection, Wait

MAX_SCORE = 100

#: The kind of an event about a bound pod. A failed binding cycle, and the end of a nomination, are also reported with
#: this kind, as deletions. A nominated pod has no `node_name` in that event.
PLACED_POD = "Pod"
#: The kind of the event that a queued pod gets when it is updated itself.
QUEUED_POD_UPDATE = "Self"
#: The kind of any other update of a bound pod, or of a queued pod itself. Only extenders register for it.
POD_STATUS = "PodStatus"


class ClusterEvent(NamedTuple):
    """A change to one object. `old` is None for an addition, and `new` is None for a deletion.

    Pods and nodes are given as `Pod` and `Node`. Objects of other kinds are given as dicts.
    """

    kind: str
    old: Any
    new: Any

    def __str__(self) -> str:
        if self.old is None:
            return f"{self.kind}Add"
        if self.new is None:
            return f"{self.kind}Delete"
        return f"{self.kind}Update"


class Plugin:
    """The base class of all plugins. A plugin overrides the methods of the extension points that it serves."""

    #: The kinds, besides pods and nodes, that the plugin reads from `handle.objects`.
    watches: ClassVar[tuple[str, ...]] = ()
    #: The kinds of event that can help a pod that this plugin rejected. `queueing_hint` judges each such event.
    #: Upstream: EventsToRegister.
    events_to_register: tuple[str, ...] = ()
    #: Whether every change to a node's taints, and every uncordon, requeues a pod without a call of `queueing_hint`.
    #: Kubernetes adds this to each plugin that registers for new nodes but not for taints.
    #: Upstream: buildQueueingHintMap.
    requeues_on_any_taint_change = False
    #: Whether a node can pass the filter because of a pod on it. If so, the filter also runs without the nominated
    #: pods, because they may never arrive.
    may_rely_on_pods = False

    def __init__(self, handle: Handle, args: Obj) -> None:
        self.handle = handle
        self.name = type(self).__name__

    def implements(self, method: str) -> bool:
        """Return whether the plugin overrides the method of that name."""
        return getattr(type(self), method) is not getattr(Plugin, method)

    # The choice of a shard.

    def dispatch(self, pod: Pod, shards: int, candidates: Sequence[int]) -> int | None:
        """Dispatch: return the index of the shard that must schedule the pod, or None to leave that open.

        The `candidates` are the shards that have the pod's profile. Kubernetes has no such extension point.
        """
        raise NotImplementedError

    # The queue.

    def pre_enqueue(self, pod: Pod) -> Rejection | None:
        """PreEnqueue: return a rejection to keep the pod gated. A gated pod gets no attempts."""
        raise NotImplementedError

    def may_lift_gate(self, event: ClusterEvent) -> bool:
        """Return whether any hint is asked about this event while this plugin gates a pod."""
        return event.kind in self.events_to_register

    def sort_key(self, pod: Pod, queued_at: float) -> Any:
        """QueueSort: return the pod's sort key. The pod with the smallest key is scheduled first."""
        raise NotImplementedError

    def queueing_hint(self, pod: Pod, event: ClusterEvent) -> bool:
        """Return whether the event is a reason to retry a pod that this plugin rejected."""
        return True

    # The scheduling cycle: one pod at a time.

    def node_tiers(self, pod: Pod) -> list[NodeTier] | None:
        """NodeTiers: return groups of nodes to try in order, or None to try all nodes together.

        A tier is tried only if no node of an earlier tier fits. Kubernetes has no such extension point.
        """
        raise NotImplementedError

    def skips(self, spec: PodSpec) -> bool:
        """Return True if `pre_filter` and `filter` have nothing to check in this spec. Upstream: the status Skip."""
        return False

    def pre_filter(self, pod: Pod) -> Rejection | frozenset[str] | None:
        """PreFilter: return a rejection of all nodes, the names of the only nodes that can fit, or None."""
        raise NotImplementedError

    def filter(self, pod: Pod, nodes: Nodes) -> FilterResult | None:
        """Filter: return which of the nodes cannot take the pod, and why. None lets all of them pass."""
        raise NotImplementedError

    async def post_filter(self, pod: Pod, diagnosis: Diagnosis) -> Nomination:
        """PostFilter: try to make room for a pod that fits on no node."""
        raise NotImplementedError

    def pre_score(self, pod: Pod, nodes: Nodes) -> None:
        """PreScore: prepare for scoring the feasible nodes."""
        raise NotImplementedError

    def score(self, pod: Pod, nodes: Nodes) -> Scores | int | None:
        """Score and NormalizeScore: return a score from 0 to MAX_SCORE for each node, or one score for all nodes.

        Return None to take no part in the scoring of this pod.
        """
        raise NotImplementedError

    def select_host(self, pod: Pod, totals: dict[str, int]) -> str | None:
        """SelectHost: return one of the feasible nodes, given their total scores, or None to leave that open.

        Kubernetes has no such extension point.
        """
        raise NotImplementedError

    def reserve(self, pod: Pod, node: str) -> Rejection | None:
        """Reserve: record that the pod has been assumed on the node, or reject the pod."""
        raise NotImplementedError

    def unreserve(self, pod: Pod, node: str) -> None:
        """Undo `reserve`. This runs on any failure after the pod was assumed, even if `reserve` did not run."""
        raise NotImplementedError

    def permit(self, pod: Pod, node: str) -> Rejection | Wait | None:
        """Permit: reject the pod, make its binding cycle wait, or return None to allow it."""
        raise NotImplementedError

    # The binding cycle: many pods at a time.

    async def pre_bind(self, pod: Pod, node: str) -> None:
        """PreBind: do what must be done before the bind. Raise SchedulerError to fail the attempt."""
        raise NotImplementedError

    def binding_patch(self, pod: Pod) -> Obj | None:
        """Return a merge patch that stores what `node_tiers` added to the pod, or None. It is sent with the bind."""
        return None

    async def bind(self, pod: Pod, node: str) -> bool:
        """Bind: bind the pod and return True, or return False to leave it to the next plugin."""
        raise NotImplementedError

    async def post_bind(self, pod: Pod, node: str) -> None:
        """PostBind: react to a successful bind."""
        raise NotImplementedError

    # Explanations for users.

    def explain(self, pod: Pod, node: NodeView, rejection: Rejection) -> str:
        """Return the numbers behind this plugin's rejection of the node, as text."""
        return ""


def nominated_node_of(pod: Pod) -> str:
    """Return the node that the pod's status nominates, or "". The cache can know of a nomination earlier."""
    return str(pod.raw["status"].get("nominatedNodeName", ""))


def default_normalize_score(raw_scores: Ints) -> Ints | int:
    """Scale the scores so that the highest is MAX_SCORE. Upstream: DefaultNormalizeScore."""
    highest = int(raw_scores.max())
    return MAX_SCORE * raw_scores // highest if highest else 0
