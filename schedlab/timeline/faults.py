"""Injects the faults of `fault` steps into a run."""

import asyncio
import contextlib
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from controllers_fake.node_lifecycle import NODE_MONITOR_PERIOD_S
from kube_model.api import APISERVER, CONTROLLERS, GONE, INJECTED, Get
from kube_model.client import Client
from kube_model.node import kubelet_host
from kube_model.trace import FaultChanged, HostLost
from kubelet_fake.node_status import PRESSURE_CONDITIONS
from kubelet_fake.signals import CRASH, POWER_OFF, SILENCE, NodeFault
from schedlab.experiment.model import Experiment
from schedlab.experiment.steps import RAY_NODE
from schedlab.experiment.steps import Fault as FaultStep
from schedlab.timeline.actions import Target
from schedlab.timeline.components import EXTERNAL_SCHEDULER, KUBECTL, shard_names
from schedlab.timeline.targets import Targets
from schedlab_actors import faults
from schedlab_actors.faults import ALL_ACTORS, Fault, SetFault
from schedlab_actors.messages import Message
from schedlab_actors.runtime import DRIVER, Runtime
from scheduler_shard.leases import LEADER_LEASE, LEASE_S, NAMESPACE, RETRY_S

_STATUS = "kube_model.api:Status"


class RealComponent(Protocol):
    """This is the process of a real scheduler or controller manager. Its link is on the driver."""

    @property
    def identity(self) -> str:
        """Return the name under which the process holds a Lease."""

    def crash(self) -> None: ...

    def restart(self) -> None: ...

    def set_paused(self, paused: bool) -> None: ...


@dataclass(frozen=True)
class BegunFault:
    step: int
    fault: FaultStep
    actors: list[str]
    #: This is the label of the zone or pool whose later nodes get the fault too, if there is one.
    group: dict[str, str]
    began_at: float

    def is_covered_by(self, others: Sequence["BegunFault"]) -> bool:
        """Tell whether every actor that has this fault, now or later, also has one of `others`."""
        if any(other.actors == [APISERVER] for other in others):
            return True
        if self.group:
            return any(other.group == self.group for other in others)
        return bool(self.actors) and {name for other in others for name in other.actors}.issuperset(self.actors)


@dataclass(frozen=True)
class _ActiveFault(BegunFault):
    #: This tells which of the nodes have been deleted since the fault began.
    deletions: dict[str, int]
    #: This is done when the fault must end. It is None if the fault cannot be healed.
    ends: asyncio.Future[None] | None


class _Lags:
    """Holds the active watchLag faults, and finds those that overlap."""

    def __init__(self) -> None:
        self._numbers = itertools.count()
        #: The faults are numbered in the order in which they began. This has each one's number by its step.
        self._number_of: dict[int, int] = {}
        self._by_number: dict[int, _ActiveFault] = {}
        self._numbers_by_target: defaultdict[Hashable, set[int]] = defaultdict(set)

    def add(self, lag: _ActiveFault) -> None:
        number = self._number_of[lag.step] = next(self._numbers)
        self._by_number[number] = lag
        for target in (*lag.actors, *lag.group.items()):
            self._numbers_by_target[target].add(number)

    def discard(self, lag: _ActiveFault) -> None:
        if (number := self._number_of.pop(lag.step, None)) is not None:
            del self._by_number[number]
            for target in (*lag.actors, *lag.group.items()):
                self._numbers_by_target[target].discard(number)

    def before(self, lag: _ActiveFault) -> list[_ActiveFault]:
        return [self._by_number[number] for number in self._overlapping(lag) if number < self._number_of[lag.step]]

    def after(self, lag: _ActiveFault) -> list[_ActiveFault]:
        return [self._by_number[number] for number in self._overlapping(lag) if number > self._number_of[lag.step]]

    def _overlapping(self, lag: _ActiveFault) -> list[int]:
        """Return the faults that share an actor, a zone or a pool with `lag`. One of the API server overlaps all."""
        if lag.actors == [APISERVER]:
            return list(self._by_number)
        targets = (APISERVER, *lag.actors, *lag.group.items())
        return sorted({number for target in targets for number in self._numbers_by_target.get(target, ())})


class FaultInjector:
    """Starts and ends faults, by crashing hosts or by sending them control messages."""

    def __init__(
        self,
        client: Client,
        runtime: Runtime,
        experiment: Experiment,
        kubelet_hosts: int,
        targets: Targets,
        real_components: Mapping[str, RealComponent],
    ) -> None:
        self._real = real_components
        self._client = client
        self._ctx = client.ctx
        self.runtime = runtime
        self._targets = targets
        self._experiment = experiment
        self.shards = shard_names(self._experiment)
        self._kubelet_hosts = [f"kubelets/{index}" for index in range(kubelet_hosts)]
        #: The active faults, by step. A restarted host gets their messages again.
        self._active: dict[int, _ActiveFault] = {}
        #: A later watchLag has ended these faults. Their steps still end at their own time, or when they are healed.
        self._replaced: dict[int, _ActiveFault] = {}
        self._lags = _Lags()
        #: Counts the active crash faults of each host. A host restarts when its count returns to 0.
        self._crashes: Counter[str] = Counter()
        self._pauses: Counter[str] = Counter()
        runtime.on_host_lost = lambda host: self._ctx.emit(HostLost(host, kubelet_hosts))
        runtime.on_host_restarted = self._on_restarted

    @property
    def no_active_faults(self) -> bool:
        return not self._active

    def in_force(self, kind: str | None = None) -> list[BegunFault]:
        """Return the active faults in the order in which they began, without the nodes that were deleted since."""
        faults: list[BegunFault] = []
        for active in self._active.values():
            if kind not in (None, active.fault.kind):
                continue
            nodes = self._targets.not_deleted_since(active.deletions)
            faults.append(replace(active, actors=[f"node/{name}" for name in nodes]) if active.deletions else active)
        return faults

    async def leader(self) -> list[str]:
        """Return the shard that holds the leader's Lease, in a list that is empty if none does."""
        lease = await self._client.call_with_retry(Get("Lease", f"{NAMESPACE}/{LEADER_LEASE}"))
        holder = lease.object["spec"].get("holderIdentity", "") if lease else ""
        if self._experiment.scheduler.real:
            return [name for name in self.shards if holder and self._real[name].identity == holder]
        return [holder.rpartition("_")[0]] if holder else []

    def begin(self, step: int, fault: FaultStep, target: Target, names: list[str]) -> asyncio.Task[None]:
        """Start a fault on the nodes or components `names`, before any later step. The task ends with the fault."""
        ends = self._ctx.host.loop.create_future()
        actors = [f"node/{name}" for name in names] if target.is_nodes else names
        deletions = self._targets.deletions(names if target.is_nodes else [])
        self._active[step] = active = _ActiveFault(step, fault, actors, target.group, self._ctx.now(), deletions, ends)
        self._announce(active, is_active=True)
        if fault.kind == "watchLag":
            self._lags.add(active)
        if self._replaces_earlier_lags(active):
            self._end_lags_replaced_by(active)
        return self._ctx.spawn(self._run_fault(active, ends))

    def heal(self, step: int) -> None:
        active = self._active.get(step) or self._replaced.get(step)
        if active and active.ends and not active.ends.done():
            active.ends.set_result(None)

    def heal_all(self) -> None:
        for step in (*self._replaced, *self._active):
            self.heal(step)

    @contextlib.contextmanager
    def powered_off_for_good(self, step: int, nodes: list[str]) -> Iterator[None]:
        """Switch machines off. The block must delete their Nodes, since nothing switches them on again."""
        fault = FaultStep.model_validate({"kind": POWER_OFF, "target": "node"})
        actors = [f"node/{name}" for name in nodes]
        deletions = self._targets.deletions(nodes)
        self._active[step] = _ActiveFault(step, fault, actors, {}, self._ctx.now(), deletions, ends=None)
        self._announce(self._active[step], is_active=True)
        yield
        del self._active[step]
        self._ctx.emit(FaultChanged(step, "reclaim", actors, active=False))

    async def kill_ray_node(self, step: int, index: int) -> str:
        """Kill a node of the Ray cluster. Return why that was not possible, or else an empty text."""
        name = f"{RAY_NODE}{index}"
        if not self.runtime.has_node(index):
            return f"the run has no Ray node {name} to kill"
        self._ctx.emit(FaultChanged(step, "crash", [name], active=True))
        await self.runtime.kill_node(index)
        self._ctx.emit(FaultChanged(step, "crash", [name], active=False))
        self._wait_for_detection(self.shards)
        return ""

    async def _run_fault(self, active: _ActiveFault, ends: asyncio.Future[None]) -> None:
        """Crash the hosts if the fault is a crash, and end the fault when its time is up or it is healed."""
        fault = active.fault
        hosts = [name for name in active.actors if fault.kind == "crash" and not name.startswith("node/")]
        timer = self._ctx.call_later(fault.length_s, self.heal, active.step) if fault.length_s < math.inf else None
        self._crashes.update(hosts)
        await asyncio.gather(*map(self._crash, hosts))
        if timer is None:
            self._wait_for_detection(active.actors)
        await ends
        if timer:
            timer.cancel()
        self._crashes.subtract(hosts)
        if not self._replaced.pop(active.step, None):
            self._end(active)
        await asyncio.gather(*(self._restart(host) for host in hosts if not self._crashes[host]))
        self._wait_for_detection(active.actors)

    def _end(self, active: _ActiveFault) -> None:
        del self._active[active.step]
        self._lags.discard(active)
        self._announce(active, is_active=False)

    def _replaces_earlier_lags(self, active: _ActiveFault) -> bool:
        """Tell whether this is a watchLag that is meant to stay. One with a `for` or a name only hides the others."""
        fault = active.fault
        return fault.kind == "watchLag" and fault.lasts is None and not self._experiment.timeline[active.step].name

    def _end_lags_replaced_by(self, newest: _ActiveFault) -> None:
        for earlier in self._lags.before(newest):
            replacing = [later for later in self._lags.after(earlier) if self._replaces_earlier_lags(later)]
            if earlier.is_covered_by(replacing):
                self._replaced[earlier.step] = earlier
                self._end(earlier)

    def _wait_for_detection(self, actors: list[str]) -> None:
        # Heartbeats and Lease renewals are background work, which does not keep the run alive. This sleep does.
        self._ctx.sleep(self._detection_time_s(actors))

    async def _crash(self, name: str) -> None:
        if name in self._real:
            self._real[name].crash()
        if name in self._hosts_of(name):
            await self.runtime.crash(name)

    async def _restart(self, name: str) -> None:
        if name in self._real:
            self._real[name].restart()
            self._real[name].set_paused(self._pauses[name] > 0)
        if name in self._hosts_of(name):
            await self.runtime.restart_host(name)

    def _detection_time_s(self, actors: list[str]) -> float:
        """Return how long Leases or heartbeats can take to show that `actors` have failed or recovered."""
        if actors and actors[0] in self.shards:
            return LEASE_S + 3 * RETRY_S
        lag = self._experiment.controllers.watch_lag
        return self._experiment.kubelet.heartbeat + lag.mean + lag.jitter + 2 * NODE_MONITOR_PERIOD_S

    def _announce(self, active: _ActiveFault, *, is_active: bool) -> None:
        """Trace that a fault begins or ends, and tell the hosts."""
        fault = active.fault
        self._ctx.emit(FaultChanged(active.step, fault.kind, active.actors, is_active, fault.lag or 0.0))
        for host, message in self._messages(active, is_active):
            self.runtime.signal(host, host, message)
        if fault.kind == "pause":
            for name in filter(self._real.__contains__, active.actors):
                self._pauses[name] += 1 if is_active else -1
                self._real[name].set_paused(self._pauses[name] > 0)

    def _messages(self, active: _ActiveFault, is_active: bool) -> list[tuple[str, Message]]:
        """Return the (host, message) pairs that start the fault, or that end it."""
        fault = active.fault
        actor_fault = _actor_fault(fault)
        by_host: defaultdict[str, list[str]] = defaultdict(list)
        if active.group or active.deletions:
            by_host.update({host: [] for host in self._kubelet_hosts if active.group})
            for node in self._targets.not_deleted_since(active.deletions):
                by_host[self._kubelet_hosts[kubelet_host(node, len(self._kubelet_hosts))]].append(node)
            effect = _effect_on_nodes(fault)
            return [
                (host, NodeFault(active.step, fault.kind, nodes, is_active, effect, actor_fault, active.group))
                for host, nodes in by_host.items()
            ]
        if actor_fault is None:
            return []
        if active.actors == [APISERVER] and fault.kind != "pause":
            # A fault of the API server is applied to each client's link to the API server.
            for name in (CONTROLLERS, *self.shards, *self._kubelet_hosts, KUBECTL):
                for host in self._hosts_of(name):
                    by_host[host].append(name if host == DRIVER else ALL_ACTORS)
        else:
            for name in active.actors:
                for host in self._hosts_of(name):
                    by_host[host].append(name)
        return [(host, SetFault(active.step, names, actor_fault, is_active)) for host, names in by_host.items()]

    def _hosts_of(self, actor: str) -> list[str]:
        if actor == CONTROLLERS and actor in self._real:
            return [DRIVER, CONTROLLERS]  # The lab still runs the controllers that the real process lacks.
        is_external = actor == KUBECTL or (actor == EXTERNAL_SCHEDULER and not self._experiment.scheduler.shards)
        return [DRIVER if is_external or actor in self._real else actor]

    def _on_restarted(self, host: str) -> None:
        """Send a restarted host its active faults again."""
        for active in self._active.values():
            for recipient, message in self._messages(active, is_active=True):
                if recipient == host:
                    self.runtime.signal(host, host, message)


def stops_heartbeats(fault: FaultStep) -> bool:
    """Tell whether a node that has this fault sends no heartbeats."""
    return _effect_on_nodes(fault) in (CRASH, POWER_OFF, SILENCE)


def _effect_on_nodes(fault: FaultStep) -> str:
    """Return the effect of the NodeFault that the kubelet hosts get for this fault."""
    if fault.kind == "pause" or (fault.kind == "partition" and fault.direction != "in"):
        return SILENCE
    if fault.kind == "pressure":
        return PRESSURE_CONDITIONS[fault.resource or "memory"]
    return fault.kind if fault.kind in (CRASH, POWER_OFF) else ""


def _actor_fault(fault: FaultStep) -> Fault | None:
    """Return the fault that the actor runtime applies for this step, or None if it applies none."""
    direction = fault.direction or "both"
    code = fault.code or 500
    if fault.target == APISERVER:
        # The fault is applied at the clients, where the directions are reversed.
        direction = {"in": "out", "out": "in"}.get(direction, direction)
    requests = (fault.verb.title(),) if fault.verb else ()
    matching: dict[str, Any] = {"requests": requests, "probability": fault.probability or 1, "times": fault.times}
    return {
        "pause": Fault(faults.PAUSE),
        "partition": Fault({"in": faults.CUT_IN, "out": faults.CUT_OUT, "both": faults.CUT_BOTH}[direction]),
        "delay": Fault(faults.DELAY, fault.latency or 0, fault.jitter or 0),
        "watchLag": Fault(faults.LAG, fault.lag or 0),
        "watchStall": Fault(faults.STALL),
        "watchReset": Fault(faults.RESET, answer=(_STATUS, GONE, "Expired", "too old resource version")),
        "reject": Fault(
            faults.REFUSE, answer=(_STATUS, code, INJECTED, f"a fault refused this with {code}"), **matching
        ),
        "loseReply": Fault(faults.LOSE_REPLY, **matching),
    }.get(fault.kind)
