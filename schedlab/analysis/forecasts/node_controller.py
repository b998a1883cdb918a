"""Predicts when the node lifecycle controller will mark silent nodes as NotReady, and when it will taint them."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from controllers_fake.eviction_rates import NORMAL_RATE, Zone, eviction_rates
from controllers_fake.node_lifecycle import EXCLUDE_DISRUPTION, NODE_EVICTION_PERIOD_S, NODE_MONITOR_PERIOD_S
from kube_model.node import BETA_REGION, REGION
from kube_model.trace import NodeWritten
from schedlab.experiment.model import Experiment
from schedlab.state.cluster_state import ClusterState


class Silence(NamedTuple):
    """Faults keep a node from sending heartbeats during this time."""

    since: float
    until: float


class Disruption(NamedTuple):
    """This is how the controller judges the cluster at one moment."""

    not_ready: Counter[Zone]
    #: The rates are in nodes per second.
    rates: dict[Zone, float]
    is_every_node_down: bool


class NodeController:
    def __init__(
        self,
        state: ClusterState,
        experiment: Experiment,
        silences: Mapping[str, Silence],
        last_heartbeat: Callable[[str], float | None],
        now: float,
    ) -> None:
        """`last_heartbeat` returns None if it is not known. The latest possible time is then assumed."""
        self._state = state
        self._experiment = experiment
        self._silences = silences
        self._now = now
        self.zones = {name: _zone_of(node) for name, node in state.nodes.items()}
        self._counted = {name for name, node in state.nodes.items() if EXCLUDE_DISRUPTION not in node.labels}
        self.zone_sizes = Counter(self.zones[name] for name in self._counted)
        #: This has the silent nodes that are still Ready, unless they send a heartbeat again in time.
        self.not_ready_at: dict[str, float] = {}
        for name, silence in silences.items():
            if state.nodes[name].ready and (at := self._timeout_at(silence, last_heartbeat(name))) is not None:
                self.not_ready_at[name] = at
        self._changes_at = sorted({*self.not_ready_at.values(), *(silence.until for silence in silences.values())})
        self._disruptions: dict[int, Disruption] = {}

    def disruption_at(self, at: float) -> Disruption:
        """Return what the controller will find at this time. Upstream: handleDisruption."""
        at = max(at, self._now)
        stage = bisect_right(self._changes_at, at)
        if stage not in self._disruptions:
            down = (name for name, since in self._in_order() if since <= at < self._back_at(name))
            counts = Counter(self.zones[name] for name in down if name in self._counted)
            is_every_node_down = bool(counts) and counts == self.zone_sizes
            self._disruptions[stage] = Disruption(counts, eviction_rates(self.zone_sizes, counts), is_every_node_down)
        return self._disruptions[stage]

    def taint_times(self) -> dict[str, float]:
        """Return when each node's turn for the NoExecute taint comes. Nodes that the rules protect are left out."""
        tainted_at = self._state.not_ready_nodes.tainted_at
        times: dict[str, float] = {}
        next_turn: dict[Zone, float] = {}
        for name, since in self._in_order():
            zone = self.zones[name]
            turn = max(since + NODE_EVICTION_PERIOD_S, next_turn.get(zone, 0.0))
            # The write of a taint can come some time after the node's turn, but the next turn does not wait for it.
            if name in tainted_at and not 0 <= tainted_at[name] - turn < 1 / NORMAL_RATE:
                turn = tainted_at[name]
            disruption = self.disruption_at(turn)
            rate = 0.0 if disruption.is_every_node_down else disruption.rates.get(zone, NORMAL_RATE)
            if name not in tainted_at:
                if not rate or turn >= self._back_at(name):
                    continue
                times[name] = turn
            next_turn[zone] = turn + 1 / (rate or NORMAL_RATE)
        return times

    def backlog_s(self) -> float:
        """Estimate how long the rate limit holds back the writes for the nodes that are down and for their pods."""
        state, settings = self._state, self._experiment.controllers
        if settings.qps is None:
            return 0.0
        nodes = (*state.not_ready_nodes.since, *self.not_ready_at)
        writes = sum(1 for name in nodes for uid in state.pods_on(name) if state.pods[uid].ready)
        if self.not_ready_at:
            writes += 2 * len(self.not_ready_at) - settings.burst
        return max(0, writes) / settings.qps

    def _in_order(self) -> Iterator[tuple[str, float]]:
        """Yield each node that is or will be NotReady, and since when, in the order of the controller's queue."""
        yield from self._state.not_ready_nodes.since.items()
        yield from sorted(self.not_ready_at.items(), key=lambda item: item[1])

    def _back_at(self, name: str) -> float:
        return self._silences[name].until if name in self._silences else math.inf

    def _timeout_at(self, silence: Silence, heartbeat_at: float | None) -> float | None:
        """Return the time of the first check after the grace period, or None if a heartbeat comes before it."""
        settings, period_s = self._experiment.controllers, self._experiment.kubelet.heartbeat
        sent_at = silence.since if heartbeat_at is None else heartbeat_at
        lag_s = settings.watch_lag.mean if sent_at else 0.0  # There is no lag before time 0.
        expires_at = sent_at + lag_s + settings.node_monitor_grace_period
        check_at = (expires_at // NODE_MONITOR_PERIOD_S + 1) * NODE_MONITOR_PERIOD_S
        if silence.until >= check_at:
            return check_at
        next_heartbeat_at = sent_at + math.ceil((silence.until - sent_at) / period_s) * period_s
        return check_at if next_heartbeat_at + settings.watch_lag.mean >= check_at else None


def _zone_of(node: NodeWritten) -> Zone:
    return node.labels.get(BETA_REGION) or node.labels.get(REGION, ""), node.zone
