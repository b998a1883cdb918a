"""The handle through which a plugin reaches the cache, the API server and the rest of the scheduler."""

from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Protocol

from kube_model.api import Bind
from kube_model.client import Client
from kube_model.events import Recorder
from kube_model.objects import Obj
from kube_model.pod import Pod
from schedlab_actors.context import Context
from scheduler_shard.cache.cache import Cache
from scheduler_shard.cache.views import Nodes
from scheduler_shard.framework.bind_annotations import BindAnnotations
from scheduler_shard.framework.diagnosis import CombinedFilterResult
from scheduler_shard.framework.results import VictimsByNode
from scheduler_shard.framework.waiting import WaitingPod
from scheduler_shard.ties import RecordedChoices

#: This is called with the old and the new version of an object. One of them is None for an addition or a deletion.
ObjectListener = Callable[[Obj | None, Obj | None], None]


class PreemptionExtenders(Protocol):
    """The part of `Extenders` that a plugin may call."""

    def interested_in(self, pod: Pod) -> Sequence[object]: ...

    async def call_preempt(self, pod: Pod, candidates: VictimsByNode) -> VictimsByNode: ...


class PluginsRunner(Protocol):
    """The part of `Framework` that a plugin may call. Preemption, for example, runs the filters again."""

    @property
    def extenders(self) -> PreemptionExtenders: ...

    def run_filter_plugins(self, pod: Pod, nodes: Nodes, with_nominated_pods: Nodes | None) -> CombinedFilterResult: ...

    def bind_request(self, pod: Pod, node: str) -> Bind: ...


@dataclass
class ClusterAccess:
    """What a running shard uses to change the cluster. A scheduler that only answers questions has none of it."""

    ctx: Context
    client: Client
    recorder: Recorder
    #: Moves a queued pod to the active queue, even if its backoff has not ended.
    activate: Callable[[Pod], None]
    #: The pods that wait at Permit, by uid.
    waiting_pods: dict[str, WaitingPod] = field(default_factory=dict)


@dataclass
class Handle:
    cache: Cache
    random: Random
    #: This is None where no shard runs: see `offline.py`.
    cluster: ClusterAccess | None = None
    #: The index of this shard.
    shard: int = 0
    #: Whether to filter every node. A running scheduler stops when it has found enough feasible nodes.
    evaluate_all_nodes: bool = False
    #: The shard's copy of each kind that a plugin `watches`, by kind and then by key.
    objects: dict[str, dict[str, Obj]] = field(default_factory=lambda: defaultdict(dict))
    #: The number of changes to each of those kinds. A plugin uses it to notice that a memoized value is stale.
    change_counts: Counter[str] = field(default_factory=Counter)
    #: The functions that `follow` has registered, by kind.
    object_listeners: dict[str, list[ObjectListener]] = field(default_factory=dict)
    #: Every pod that has not finished, bound or not, by key.
    pods: dict[str, Pod] = field(default_factory=dict)
    #: Each of these is called with (old, new) for every change to a pod.
    pod_listeners: list[Callable[[Pod | None, Pod | None], None]] = field(default_factory=list)
    #: If this is set, ties between nodes are broken as in another run.
    recorded_choices: RecordedChoices | None = None
    #: Whether the smallest node name wins a tie. `build_frameworks` sets this.
    breaks_ties_by_name: bool = False
    #: The time that users' plugins have added to this scheduling cycle. It is None except while a node is chosen.
    extra_cycle_s: float | None = None
    #: The names under which users' plugins have recorded values.
    recorded_names: set[str] = field(default_factory=set)
    bind_annotations: BindAnnotations = field(init=False)
    #: The framework of each profile, by scheduler name. `build_frameworks` sets this.
    runners: Mapping[str, PluginsRunner] = field(init=False)
    #: Binds a pod to a node in the usual way, for users' Bind plugins. `build_frameworks` sets this.
    default_bind: Callable[[Pod, str], Awaitable[bool]] = field(init=False)

    def __post_init__(self) -> None:
        self.bind_annotations = BindAnnotations(self.cache)

    def follow(self, kind: str, listener: ObjectListener) -> None:
        """Show `listener` the objects of a watched kind as additions, and then every change to them."""
        self.object_listeners.setdefault(kind, []).append(listener)
        for obj in self.objects[kind].values():
            listener(None, obj)

    def note_change(self, kind: str, old: Obj | None, new: Obj | None) -> None:
        """Tell the plugins of a change that `objects` already shows."""
        self.change_counts[kind] += 1
        for listener in self.object_listeners.get(kind, ()):
            listener(old, new)

    def now(self) -> float:
        """Return the time on the run's clock, or 0 outside a run."""
        return self.cluster.ctx.now() if self.cluster else 0.0

    def require_cluster_access(self) -> ClusterAccess:
        """Return `cluster`, for code that only a running shard uses, such as the two cycles and their plugins."""
        assert self.cluster, "only a running shard has access to the cluster"
        return self.cluster

    def runner_for(self, pod: Pod) -> PluginsRunner:
        """Return the framework of the pod's profile."""
        return self.runners[pod.raw["spec"]["schedulerName"]]
