"""Carrying out a `fault` step."""

from collections import defaultdict

from actors.context import Context
from actors.runtime import Runtime
from controllers_fake.node_lifecycle import MONITOR_EVERY_S
from kube_model.node import kubelet_host
from kube_model.trace import FaultChanged
from kubelet_fake.node_status import PRESSURES
from kubelet_fake.signals import NodeFault
from schedlab.experiment.model import Experiment
from schedlab.experiment.steps import Fault


class Saboteur:
    def __init__(self, ctx: Context, runtime: Runtime, experiment: Experiment, kubelet_hosts: int) -> None:
        self._ctx, self._runtime, self._experiment, self._kubelet_hosts = ctx, runtime, experiment, kubelet_hosts

    async def inflict(self, step: int, fault: Fault, nodes: list[str]) -> None:
        self._switch(step, fault, nodes, active=True)
        if fault.lasts is not None:
            await self._ctx.sleep(fault.lasts)
            self._switch(step, fault, nodes, active=False)
        # Heartbeats are background work, so the run must be kept going until one has told the controllers.
        lag = self._experiment.controllers.watch_lag
        await self._ctx.sleep(self._experiment.kubelet.heartbeat + lag.mean + lag.jitter + 2 * MONITOR_EVERY_S)

    def _switch(self, step: int, fault: Fault, nodes: list[str], active: bool) -> None:
        self._ctx.emit(FaultChanged(step, fault.kind, [f"node/{name}" for name in nodes], active))
        by_host = defaultdict(list)
        for name in nodes:
            by_host[f"kubelets/{kubelet_host(name, self._kubelet_hosts)}"].append(name)
        kind = PRESSURES[fault.resource or "memory"] if fault.kind == "pressure" else fault.kind
        for host, names in by_host.items():
            self._runtime.signal(host, host, NodeFault(step, kind, names, active))
