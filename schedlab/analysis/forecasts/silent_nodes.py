"""Says what comes next for nodes that send no heartbeats: NotReady, then the NoExecute taint, and then evictions."""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

from controllers_fake.eviction_rates import LARGE_ZONE_THRESHOLD, NORMAL_RATE, UNHEALTHY_ZONE_THRESHOLD
from controllers_fake.node_lifecycle import NODE_MONITOR_PERIOD_S
from kube_model.defaulting import DEFAULT_TOLERATION_SECONDS
from kube_model.duration import format_duration
from schedlab.analysis.forecasts.forecast import Forecast, lasting, sentences
from schedlab.analysis.forecasts.node_controller import NodeController, Silence
from schedlab.analysis.forecasts.store_reader import StoreReader
from schedlab.experiment.model import Experiment
from schedlab.sentences import counted
from schedlab.state.cluster_state import ClusterState

#: A change that has not come this long after its time is late.
SLACK_S = 2.0
#: If the node controller's rate limit holds back its writes for longer, the order of its writes is too uncertain.
MAX_BACKLOG_S = 10.0


class _Change(NamedTuple):
    text: str
    at: float


class SilentNodes:
    def __init__(
        self,
        state: ClusterState,
        experiment: Experiment,
        silences: Mapping[str, Silence],
        store: StoreReader,
        now: float,
    ) -> None:
        self._state = state
        self._experiment = experiment
        self._store = store
        self._now = now
        self._knows_heartbeats = store.is_readable and not experiment.controllers.real
        last_heartbeat = store.last_heartbeat if self._knows_heartbeats else lambda node: None
        self._controller = controller = NodeController(state, experiment, silences, last_heartbeat, now)
        backlog_s = controller.backlog_s()
        self._is_overloaded = backlog_s > MAX_BACKLOG_S
        # The first taints wait behind the writes that mark nodes and pods as not ready.
        earliest = min(controller.not_ready_at.values(), default=now) + backlog_s if backlog_s else 0.0
        self._taint_times = {
            name: max(at, earliest) if name in controller.not_ready_at or not controller.not_ready_at else at
            for name, at in controller.taint_times().items()
        }

    def forecast(self, nodes: Collection[str], until: float) -> Forecast:
        """Return what comes next for the nodes of one fault, which ends at `until`."""
        not_ready, taint = self._next_not_ready(nodes), self._next_taint(nodes)
        eviction = self._next_eviction(nodes)
        rule = self._describe_rule(nodes)
        first = min(filter(None, (not_ready, taint, eviction)), key=lambda change: change.at, default=None)
        if first is None or first.at >= until:
            return self._without_change(nodes, until, not_ready, eviction, rule)
        if first is taint and self._is_overloaded:
            reason = "The time is not known, because the node controller waits for its rate limit."
            return Forecast(sentences(first.text, reason, rule))
        if first.at < self._now - SLACK_S:
            return Forecast(sentences(first.text, "The node controller is late, so the time is not known.", rule))
        later = ""
        if eviction and first is not eviction and eviction.at < until:
            later = self._describe_later_eviction(eviction.at)
        return Forecast(sentences(first.text, later, rule), max(first.at, self._now))

    def _next_not_ready(self, nodes: Collection[str]) -> _Change | None:
        times = {name: at for name in nodes if (at := self._controller.not_ready_at.get(name)) is not None}
        if not times:
            return None
        first_at = min(times.values())
        first = [name for name, at in times.items() if at == first_at]
        who = f"Node {first[0]} becomes" if len(first) == 1 else f"{len(first):,} nodes become"
        text = f"{who} NotReady, with the taint unreachable:NoSchedule."
        if not self._knows_heartbeats:
            margin = format_duration(self._experiment.kubelet.heartbeat + NODE_MONITOR_PERIOD_S)
            text += f" The time of the last heartbeat is not known, so this can be up to {margin} sooner."
        return _Change(text, first_at)

    def _next_taint(self, nodes: Collection[str]) -> _Change | None:
        waiting = [name for name in nodes if name in self._taint_times]
        if not waiting:
            return None
        at = min(map(self._taint_times.__getitem__, waiting))
        who = f"Node {waiting[0]}" if len(waiting) == 1 else f"The next of {len(waiting):,} nodes"
        return _Change(f"{who} gets the taint unreachable:NoExecute.", at)

    def _next_eviction(self, nodes: Collection[str]) -> _Change | None:
        """Return the first eviction that is not late. A late one may have been lost, and then it never comes."""
        state, tainted_at = self._state, self._state.not_ready_nodes.tainted_at
        taints = [(tainted_at.get(name, self._taint_times.get(name, math.inf)), name) for name in nodes]
        first_at, node, count = math.inf, "", 0
        for taint_at, name in sorted(taints):
            if taint_at >= first_at:
                break
            times = []
            for pod in map(state.pods.__getitem__, state.pods_on(name)):
                if not pod.terminating and (seconds := self._store.seconds_tolerated(pod)) is not None:
                    times.append(max(taint_at, pod.bound_at or 0.0) + seconds)
            at = min((at for at in times if at >= self._now - SLACK_S), default=math.inf)
            if at < first_at:
                first_at, node, count = at, name, times.count(at)
        if first_at == math.inf or self._controller.disruption_at(first_at).is_every_node_down:
            return None
        text = f"{counted(count, 'pod')} on node {node} {'is' if count == 1 else 'are'} evicted."
        return _Change(sentences(text, self._describe_assumption()), first_at)

    def _describe_later_eviction(self, at: float) -> str:
        if self._is_overloaded:
            return "Evictions follow when the pods' tolerations of the NoExecute taint end."
        return sentences(f"The next eviction is at about {format_duration(at)}.", self._describe_assumption())

    def _describe_assumption(self) -> str:
        if self._store.is_readable:
            return ""
        default = format_duration(DEFAULT_TOLERATION_SECONDS)
        return f"That assumes the default toleration of {default}, since only on sim can the pods' own be read."

    def _describe_rule(self, nodes: Collection[str]) -> str:
        """Name the rule that slows or stops the taints of these nodes, if there is one."""
        controller, state = self._controller, self._state
        down = [name for name in nodes if name in controller.not_ready_at or not state.nodes[name].ready]
        disruption = controller.disruption_at(max(controller.not_ready_at.values(), default=self._now))
        if down and disruption.is_every_node_down:
            return "With every node of the cluster NotReady, Kubernetes evicts no pod."
        zones = {controller.zones[name] for name in down if name not in state.not_ready_nodes.tainted_at}
        slowed = [(rate, zone) for zone, rate in disruption.rates.items() if zone in zones and rate < NORMAL_RATE]
        if not slowed:
            is_waiting = sum(1 for name in down if name in self._taint_times) > 1
            return f"In each zone, one node gets the NoExecute taint every {1 / NORMAL_RATE:g}s." if is_waiting else ""
        rate, zone = min(slowed)
        place = f"zone {zone[1]}" if zone[1] else "the cluster"
        share = f"{disruption.not_ready[zone]:,} of the {controller.zone_sizes[zone]:,} nodes of {place}"
        cause = f"With {share} NotReady, which is at least {UNHEALTHY_ZONE_THRESHOLD:.0%},"
        if rate:
            return f"{cause} only one node gets the NoExecute taint every {format_duration(1 / rate)}."
        return (
            f"{cause} no more nodes get the NoExecute taint, since the zone has at most {LARGE_ZONE_THRESHOLD} nodes."
        )

    def _without_change(
        self, nodes: Collection[str], until: float, not_ready: _Change | None, eviction: _Change | None, rule: str
    ) -> Forecast:
        """Return the forecast for a fault that causes nothing more before it ends."""
        state = self._state
        if not_ready:
            late = f"The next heartbeat comes too late, so NotReady still follows at {format_duration(not_ready.at)}."
            return Forecast(f"The fault ends. {late}", until)
        if all(state.nodes[name].ready for name in nodes):
            return Forecast("The fault ends, before Kubernetes notices it.", until)
        effect = "the node stays NotReady" if len(nodes) == 1 else "the nodes stay NotReady"
        if terminating := sum(1 for name in nodes for uid in state.pods_on(name) if state.pods[uid].terminating):
            effect += f", and {counted(terminating, 'pod')} cannot finish terminating"
        afterwards = "A node is Ready again when its kubelet reports."
        if eviction:
            afterwards += f" If that has not happened by {format_duration(eviction.at)}, an eviction still follows."
        return lasting(sentences(f"{effect}.", rule), until, afterwards)
