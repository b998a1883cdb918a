"""Runs the plugins of one profile at each extension point. Upstream: pkg/scheduler/framework/runtime/framework.go."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from kube_model.api import Bind
from kube_model.patch import merge
from kube_model.pod import Pod, PodSpec
from scheduler_shard.cache.arrays import SMALL_SCORE
from scheduler_shard.cache.views import Nodes
from scheduler_shard.framework.bind_annotations import BindAnnotations
from scheduler_shard.framework.diagnosis import CombinedFilterResult, Diagnosis
from scheduler_shard.framework.extenders import Extenders
from scheduler_shard.framework.interface import MAX_SCORE, Plugin
from scheduler_shard.framework.profile import LAB_POINTS, POINTS, Profile
from scheduler_shard.framework.results import (
    NodeTier,
    Nomination,
    Rejection,
    SchedulerError,
    ScoresByPlugin,
    Unschedulable,
    Wait,
)

MAX_PERMIT_WAIT_S = 15 * 60


class _PluginsForSpec(NamedTuple):
    """The PreFilter and Filter plugins that do not skip a pod spec."""

    pre_filter: list[Plugin]
    filter: list[Plugin]


class Framework:
    def __init__(
        self, profile: Profile, plugins: dict[str, Plugin], extenders: Extenders, annotations: BindAnnotations
    ) -> None:
        self.profile = profile
        #: The plugins by name. The extenders count as one plugin, so that the queue can ask for their queueing hint.
        self.plugins = plugins | {extenders.name: extenders}
        self.extenders = extenders
        self._annotations = annotations

        def enabled_at(point: str, method: str) -> list[Plugin]:
            enabled = [self.plugins[name] for name in profile.plugins.get(point, ())]
            return [plugin for plugin in enabled if plugin.implements(method)]

        self._plugins_at = {point: enabled_at(point, method) for point, method in (POINTS | LAB_POINTS).items()}
        self._unreserve_plugins = enabled_at("reserve", "unreserve")[::-1]
        self._score_weights = [(plugin, profile.weights.get(plugin.name, 1)) for plugin in self._plugins_at["score"]]
        total_weight = sum(weight for _, weight in self._score_weights)
        self._needs_wide_scores = MAX_SCORE * total_weight > np.iinfo(SMALL_SCORE).max
        self._plugins_for_spec = lru_cache(maxsize=4096)(self._find_plugins_for_spec)
        self.has_dispatch_plugins = bool(self._plugins_at["dispatch"])
        self.has_select_host_plugins = bool(self._plugins_at["selectHost"])
        #: If nothing compares the nodes, one feasible node is as good as any other.
        self.takes_first_feasible_node = not (self._score_weights or extenders.configs or self.has_select_host_plugins)
        self.sort_key = self._plugins_at["queueSort"][0].sort_key

    def run_dispatch_plugins(self, pod: Pod, shards: int, candidates: Sequence[int]) -> tuple[str, int | None]:
        """Return the first plugin that chooses a shard, and that shard. If none does, return the last one and None."""
        name = ""
        for plugin in self._plugins_at["dispatch"]:
            name = plugin.name
            if (shard := plugin.dispatch(pod, shards, candidates)) is not None:
                return name, shard
        return name, None

    def run_pre_enqueue_plugins(self, pod: Pod) -> tuple[str, Rejection] | None:
        """Return the first plugin that gates the pod, with its rejection, or None. Upstream: runPreEnqueuePlugins."""
        for plugin in self._plugins_at["preEnqueue"]:
            if rejection := plugin.pre_enqueue(pod):
                return plugin.name, rejection
        return None

    def run_node_tiers_plugins(self, pod: Pod) -> tuple[str, list[NodeTier]] | None:
        """Return the first plugin that divides the nodes into tiers for the pod, with its tiers, or None."""
        for plugin in self._plugins_at["nodeTiers"]:
            if (tiers := plugin.node_tiers(pod)) is not None:
                return plugin.name, tiers
        return None

    def run_pre_filter_plugins(self, pod: Pod) -> tuple[list[str], Rejection | frozenset[str] | None]:
        """Return the plugins that limit the search, and their result. Upstream: RunPreFilterPlugins.

        The result is one plugin's rejection, the node names that all the plugins allow, or None for no limit.
        """
        limiting_plugins: list[str] = []
        node_names: frozenset[str] | None = None
        rejected: tuple[list[str], Rejection] | None = None
        for plugin in self._plugins_for_spec(pod.spec).pre_filter:
            result = plugin.pre_filter(pod)
            if isinstance(result, Rejection):
                rejected = [plugin.name], result
                if not result.preemption_helps:
                    break
            elif result is not None:
                limiting_plugins.append(plugin.name)
                node_names = result if node_names is None else node_names & result
        return rejected or (limiting_plugins, node_names)

    def run_filter_plugins(self, pod: Pod, nodes: Nodes, with_nominated_pods: Nodes | None) -> CombinedFilterResult:
        """Run the Filter plugins on all the nodes at once. Upstream: RunFilterPluginsWithNominatedPods.

        `with_nominated_pods` is `nodes.with_nominated(pod)`. A node must pass both with and without those pods.
        """
        combined = CombinedFilterResult(nodes.rows)
        filters = self._plugins_for_spec(pod.spec).filter
        passes = [(nodes, filters)]
        if with_nominated_pods is not None:
            # Most filters that pass with more pods on the node also pass with fewer, so they need not run twice.
            relying_on_pods = [plugin for plugin in filters if plugin.may_rely_on_pods]
            passes = [(with_nominated_pods, filters), (nodes, relying_on_pods)]
        for view, plugins in passes:
            view.rejected = combined.rejected
            for plugin in plugins:
                if result := plugin.filter(pod, view):
                    combined.add(plugin.name, result)
                    view.rejected = combined.rejected
        return combined

    async def run_post_filter_plugins(self, pod: Pod, diagnosis: Diagnosis) -> Nomination:
        """Run the PostFilter plugins until one nominates a node. Upstream: RunPostFilterPlugins."""
        node = None
        messages = []
        for plugin in self._plugins_at["postFilter"]:
            nomination = await plugin.post_filter(pod, diagnosis)
            if nomination.node:
                return nomination
            if nomination.node is not None:
                node = ""  # This plugin clears the pod's earlier nomination.
            if nomination.message:
                messages.append(nomination.message)
        return Nomination(node, ", ".join(messages))

    def run_score_plugins(self, pod: Pod, nodes: Nodes) -> ScoresByPlugin:
        """Return each plugin's scores, multiplied by its weight. Upstream: RunPreScorePlugins and RunScorePlugins."""
        for plugin in self._plugins_at["preScore"]:
            plugin.pre_score(pod, nodes)
        weighted: ScoresByPlugin = {}
        for plugin, weight in self._score_weights:
            scores = plugin.score(pod, nodes)
            if scores is None:
                continue
            if self._needs_wide_scores and not isinstance(scores, int):
                scores = scores.astype(np.int64)
            weighted[plugin.name] = scores if weight == 1 else scores * weight
        return weighted

    def run_select_host_plugins(self, pod: Pod, totals: dict[str, int]) -> tuple[str, str] | None:
        """Return the first plugin that chooses a node, and that node, or None."""
        for plugin in self._plugins_at["selectHost"]:
            if node := plugin.select_host(pod, totals):
                return plugin.name, node
        return None

    def run_reserve_plugins(self, pod: Pod, node: str) -> None:
        """Raise Unschedulable if a Reserve plugin rejects the pod. Upstream: RunReservePluginsReserve."""
        for plugin in self._plugins_at["reserve"]:
            if rejection := plugin.reserve(pod, node):
                raise rejected_after_assume(plugin.name, rejection.reason)

    def run_unreserve_plugins(self, pod: Pod, node: str) -> None:
        """Undo Reserve, in the reverse order of the plugins. Upstream: RunReservePluginsUnreserve."""
        for plugin in self._unreserve_plugins:
            plugin.unreserve(pod, node)

    def run_permit_plugins(self, pod: Pod, node: str) -> dict[str, float]:
        """Return the timeout in seconds of each plugin that makes the pod wait. Upstream: RunPermitPlugins.

        Raise Unschedulable if a plugin rejects the pod.
        """
        timeouts = {}
        for plugin in self._plugins_at["permit"]:
            match plugin.permit(pod, node):
                case Rejection(reason):
                    raise rejected_after_assume(plugin.name, reason)
                case Wait(seconds):
                    timeouts[plugin.name] = min(seconds, MAX_PERMIT_WAIT_S)
        return timeouts

    async def run_pre_bind_plugins(self, pod: Pod, node: str) -> None:
        for plugin in self._plugins_at["preBind"]:
            await plugin.pre_bind(pod, node)

    async def run_bind_plugins(self, pod: Pod, node: str) -> None:
        """Offer the pod to the extenders, then to each Bind plugin, until one binds it. Upstream: Scheduler.bind."""
        if self.extenders.configs and await self.extenders.bind(pod, node):
            return
        for plugin in self._plugins_at["bind"]:
            if await plugin.bind(pod, node):
                return
        raise SchedulerError("no Bind plugin bound the pod: all of them skipped it")

    async def run_post_bind_plugins(self, pod: Pod, node: str) -> None:
        for plugin in self._plugins_at["postBind"]:
            await plugin.post_bind(pod, node)

    def bind_request(self, pod: Pod, node: str) -> Bind:
        """Return the API request that binds the pod. It also stores what the node's tier and the plugins added."""
        changes = None
        for plugin in self._plugins_at["nodeTiers"]:
            changes = changes or plugin.binding_patch(pod)
        if annotations := self._annotations.of(pod):
            changes = merge(changes or {}, {"metadata": {"annotations": annotations}})
        return Bind(pod.key, pod.uid, node, changes or None)

    def _find_plugins_for_spec(self, spec: PodSpec) -> _PluginsForSpec:
        return _PluginsForSpec(
            pre_filter=[plugin for plugin in self._plugins_at["preFilter"] if not plugin.skips(spec)],
            filter=[plugin for plugin in self._plugins_at["filter"] if not plugin.skips(spec)],
        )


class Frameworks(dict[str, Framework]):
    """The framework of each profile, by scheduler name."""

    def for_pod(self, pod: Pod) -> Framework:
        """Return the framework of the pod's profile. Upstream: frameworkForPod."""
        return self[pod.raw["spec"]["schedulerName"]]

    def watched_kinds(self) -> list[str]:
        """Return the kinds, besides pods and nodes, that any plugin reads."""
        plugins = [plugin for framework in self.values() for plugin in framework.plugins.values()]
        return sorted({kind for plugin in plugins for kind in plugin.watches})


def rejected_after_assume(plugin: str, reason: str) -> Unschedulable:
    """Return the failure for a rejection at Reserve or Permit. Kubernetes words it as if there were only one node."""
    return Unschedulable(f"0/1 nodes are available: 1 {reason}.", [plugin], nominated_node="")
