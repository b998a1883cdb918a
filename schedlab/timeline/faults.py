"""Validates `fault` steps, and injects their faults into a run."""

import asyncio
import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from random import Random
from typing import Any, Protocol

from controllers_fake.node_lifecycle import NODE_MONITOR_PERIOD_S
from kube_model.api import APISERVER, CONTROLLERS, GONE, INJECTED, Get
from kube_model.client import Client
from kube_model.node import kubelet_host
from kube_model.shapes import suggest
from kube_model.trace import FaultChanged, HostLost
from kubelet_fake.node_status import PRESSURE_CONDITIONS
from kubelet_fake.signals import NodeFault
from schedlab.experiment.model import Experiment
from schedlab.experiment.steps import Fault as FaultStep
from schedlab_actors import faults
from schedlab_actors.faults import ALL_ACTORS, Fault, SetFault
from schedlab_actors.messages import Message
from schedlab_actors.runtime import DRIVER, Runtime
from scheduler_shard.leases import LEADER_LEASE, LEASE_S, NAMESPACE, RETRY_S

_STATUS = "kube_model.api:Status"

#: The actor that stands for external clients, such as kubectl.
KUBECTL = "kubectl"
#: With `shards: 0`, this actor stands for the external client that uses the scheduler's kubeconfig.
EXTERNAL_SCHEDULER = "scheduler/0"


class RealComponent(Protocol):
    """This is the process of a real scheduler or controller manager. Its link is on the driver."""

    @property
    def identity(self) -> str:
        """Return the name under which the process holds a Lease."""

    def crash(self) -> None: ...

    def restart(self) -> None: ...

    def set_paused(self, paused: bool) -> None: ...


def shard_names(experiment: Experiment) -> list[str]:
    return [f"scheduler/{index}" for index in range(experiment.scheduler.shards)] or [EXTERNAL_SCHEDULER]


def component_targets(experiment: Experiment) -> list[str]:
    """Return the control plane components that a fault can target."""
    targets = [APISERVER, CONTROLLERS, "scheduler", *shard_names(experiment)]
    if experiment.scheduler.mode == "leader":
        targets.append("scheduler/leader")
    return targets


def check_component(fault: FaultStep, experiment: Experiment) -> None:
    """Raise ValueError unless the fault's target is a control plane component that can have this fault."""
    if fault.target == "scheduler/leader" and experiment.scheduler.mode != "leader":
        raise ValueError('only "mode: leader" has a leader. Set scheduler.mode, or name a shard, as in scheduler/0.')
    if fault.target not in (known := component_targets(experiment)):
        raise ValueError(
            f'there is no "{fault.target}". {suggest(fault.target, [*known, "node/NAME", "pool/NAME", "zone/NAME"])}'
        )
    targets_external_scheduler = fault.target.startswith("scheduler") and not experiment.scheduler.shards
    if targets_external_scheduler and (fault.kind == "crash" or fault.target == "scheduler/leader"):
        raise ValueError(
            "with shards: 0 you run the scheduler, so the lab cannot crash it or find its leader. "
            "Use pause or partition on scheduler/0."
        )
    if fault.kind == "pressure":
        raise ValueError("only nodes can be under pressure. Write node/NAME, pool/NAME or zone/NAME.")
    if (fault.count or fault.percent) and fault.target != "scheduler":
        raise ValueError(f"there is only one {fault.target}. Remove count or percent.")


def pick_at_random(names: list[str], seed: int, target: str, count: int | None, percent: float | None) -> list[str]:
    """Pick `count` or `percent` of `names` at random, or all of them if neither is given.

    The order depends only on the seed and the target, so a later step with the same count picks the same names.
    """
    shuffled = list(names)
    Random(f"{seed}/{target}").shuffle(shuffled)
    wanted = count or math.ceil(len(names) * (percent or 100) / 100)
    return sorted(shuffled[:wanted])


class FaultInjector:
    """Starts and ends faults, by crashing hosts or by sending them control messages."""

    def __init__(
        self,
        client: Client,
        runtime: Runtime,
        experiment: Experiment,
        kubelet_hosts: int,
        real_components: Mapping[str, RealComponent],
    ) -> None:
        self._real = real_components
        self._client = client
        self._ctx = client.ctx
        self._runtime = runtime
        self._experiment = experiment
        self._shards = shard_names(experiment)
        self._kubelet_hosts = [f"kubelets/{index}" for index in range(kubelet_hosts)]
        #: Maps the step of each active fault to its (host, message) pairs. A restarted host gets its messages again.
        self._active_faults: dict[int, list[tuple[str, Message]]] = {}
        #: Counts the active crash faults of each host. A host restarts when its count returns to 0.
        self._crashes: Counter[str] = Counter()
        self._pauses: Counter[str] = Counter()
        runtime.on_host_lost = lambda host: self._ctx.emit(HostLost(host, kubelet_hosts))
        runtime.on_host_restarted = self._on_restarted

    @property
    def no_active_faults(self) -> bool:
        return not self._active_faults

    async def components(self, fault: FaultStep) -> list[str]:
        """Return the names of the control plane actors that the fault targets at this moment."""
        if fault.target == "scheduler/leader":
            lease = await self._client.call_with_retry(Get("Lease", f"{NAMESPACE}/{LEADER_LEASE}"))
            holder = lease.object["spec"].get("holderIdentity", "") if lease else ""
            if self._experiment.scheduler.real:
                return [name for name in self._shards if holder and self._real[name].identity == holder]
            return [holder.rpartition("_")[0]]
        if fault.target == "scheduler":
            return pick_at_random(self._shards, self._experiment.seed, fault.target, fault.count, fault.percent)
        return [fault.target]

    def begin(self, step: int, fault: FaultStep, actors: list[str]) -> None:
        """Start a fault on `actors`. It takes effect before any later step."""
        self._set_active(step, fault, actors, active=True)
        self._ctx.spawn(self._run_fault(step, fault, actors))

    async def _run_fault(self, step: int, fault: FaultStep, actors: list[str]) -> None:
        """Crash the hosts if the fault is a crash, and end the fault when its time is up."""
        hosts = [name for name in actors if fault.kind == "crash" and not name.startswith("node/")]
        duration_s = 0.0 if fault.lasts is None and fault.kind == "watchReset" else fault.lasts
        ended = None if duration_s is None else self._ctx.sleep(duration_s)
        self._crashes.update(hosts)
        await asyncio.gather(*map(self._crash, hosts))
        if ended is not None:
            await ended
            self._crashes.subtract(hosts)
            self._set_active(step, fault, actors, active=False)
            await asyncio.gather(*(self._restart(host) for host in hosts if not self._crashes[host]))
        # Heartbeats and Lease renewals are background work, which does not keep the run alive. This sleep does.
        await self._ctx.sleep(self._detection_time_s(actors))

    async def _crash(self, name: str) -> None:
        if name in self._real:
            self._real[name].crash()
        if name in self._hosts_of(name):
            await self._runtime.crash(name)

    async def _restart(self, name: str) -> None:
        if name in self._real:
            self._real[name].restart()
            self._real[name].set_paused(self._pauses[name] > 0)
        if name in self._hosts_of(name):
            await self._runtime.restart_host(name)

    def _detection_time_s(self, actors: list[str]) -> float:
        """Return how long Leases or heartbeats can take to show that `actors` have failed or recovered."""
        if actors and actors[0] in self._shards:
            return LEASE_S + 3 * RETRY_S
        lag = self._experiment.controllers.watch_lag
        return self._experiment.kubelet.heartbeat + lag.mean + lag.jitter + 2 * NODE_MONITOR_PERIOD_S

    def _set_active(self, step: int, fault: FaultStep, actors: list[str], active: bool) -> None:
        self._ctx.emit(FaultChanged(step, fault.kind, actors, active, fault.lag or 0.0))
        messages = self._messages(step, fault, actors, active)
        if active:
            self._active_faults[step] = messages
        else:
            self._active_faults.pop(step, None)
        for host, message in messages:
            self._runtime.signal(host, host, message)
        if fault.kind == "pause":
            for name in filter(self._real.__contains__, actors):
                self._pauses[name] += 1 if active else -1
                self._real[name].set_paused(self._pauses[name] > 0)

    def _messages(self, step: int, fault: FaultStep, actors: list[str], active: bool) -> list[tuple[str, Message]]:
        """Return the (host, message) pairs that start the fault, or that end it if `active` is false."""
        by_host = defaultdict(list)
        for name in actors:
            for host in self._hosts_of(name):
                by_host[host].append(name)
        messages: list[tuple[str, Message]] = []
        if node_fault := _node_fault(fault):
            messages += [
                (host, NodeFault(step, node_fault, [name.removeprefix("node/") for name in names], active))
                for host, names in by_host.items()
                if host in self._kubelet_hosts
            ]
        if actors == [APISERVER] and fault.kind != "pause":
            # A fault of the API server is applied to each client's link to the API server.
            by_host.clear()
            for name in (CONTROLLERS, *self._shards, *self._kubelet_hosts, KUBECTL):
                for host in self._hosts_of(name):
                    by_host[host].append(name if host == DRIVER else ALL_ACTORS)
        if actor_fault := _actor_fault(fault):
            messages += [(host, SetFault(step, names, actor_fault, active)) for host, names in by_host.items()]
        return messages

    def _hosts_of(self, actor: str) -> list[str]:
        if actor.startswith("node/"):
            return [self._kubelet_hosts[kubelet_host(actor.removeprefix("node/"), len(self._kubelet_hosts))]]
        if actor == CONTROLLERS and actor in self._real:
            return [DRIVER, CONTROLLERS]  # The lab still runs the controllers that the real process lacks.
        is_external = actor == KUBECTL or (actor == EXTERNAL_SCHEDULER and not self._experiment.scheduler.shards)
        return [DRIVER if is_external or actor in self._real else actor]

    def _on_restarted(self, host: str, ready: asyncio.Future[Any]) -> None:
        """Send a restarted host its active faults again. Node faults wait until the host is ready."""
        self._resend(host, SetFault)
        ready.add_done_callback(lambda _: self._resend(host, NodeFault))

    def _resend(self, host: str, message_type: type) -> None:
        for messages in self._active_faults.values():
            for recipient, message in messages:
                if recipient == host and isinstance(message, message_type):
                    self._runtime.signal(host, host, message)


def _node_fault(fault: FaultStep) -> str | None:
    """Return the kind of NodeFault that the kubelets get for this fault, or None if they get none."""
    if fault.kind == "pause" or (fault.kind == "partition" and fault.direction != "in"):
        return "silence"
    return {"crash": "crash", "pressure": PRESSURE_CONDITIONS[fault.resource or "memory"]}.get(fault.kind)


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
