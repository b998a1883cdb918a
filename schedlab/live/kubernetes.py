"""Implements `schedlab serve`: puts the Kubernetes REST API in front of a run."""

from collections.abc import Callable
from pathlib import Path

from apiserver_fake.rest.gateway import Gateway
from kube_model.objects import Obj
from schedlab.experiment.model import apiserver_link
from schedlab.live.metrics import Metrics
from schedlab.running.observer import RunObserver
from schedlab.serving.endpoint import Endpoint
from schedlab.serving.external_scheduler import SchedulerGateway
from schedlab.serving.kubeconfig import Kubeconfig
from schedlab.session import Session
from schedlab.timeline.components import EXTERNAL_SCHEDULER, KUBECTL
from schedlab.timeline.runner import TimelineRunner
from schedlab_actors.link import Link
from schedlab_actors.runtime import Runtime


class KubernetesApi(RunObserver):
    def __init__(self, session: Session, kubeconfig: Path, port: int, on_ready: Callable[[], None]) -> None:
        self._experiment = session.experiment
        self._on_ready = on_ready
        #: The files are written in this order. The main one is last, because clients take it as the sign of readiness.
        self._kubeconfigs = {KUBECTL: Kubeconfig(kubeconfig)}
        if not self._experiment.scheduler.shards:
            self._kubeconfigs = {EXTERNAL_SCHEDULER: Kubeconfig(Path(f"{kubeconfig}.scheduler"))} | self._kubeconfigs
        self._endpoint = Endpoint(session.plan, port)
        self._metrics = Metrics(session.state, max(1, self._experiment.scheduler.shards))

    async def on_start(self, timeline: TimelineRunner) -> None:
        experiment = self._experiment
        await self._connect(timeline.runtime, KUBECTL, Gateway, apiserver_link(experiment))
        if EXTERNAL_SCHEDULER in self._kubeconfigs:
            lagging_link = apiserver_link(experiment, experiment.scheduler.lag_of(0))
            await self._connect(timeline.runtime, EXTERNAL_SCHEDULER, SchedulerGateway, lagging_link)
        self._endpoint.start(self._metrics.text, self._metrics.dropped_watchers.inc)
        # Let the steps at time 0 be sent first, so that a client's first request finds the objects that they create.
        timeline.ctx.call_later(0, self._write_kubeconfigs)

    def on_finish(self, summary: Obj) -> None:
        for kubeconfig in self._kubeconfigs.values():
            kubeconfig.remove()
        self._endpoint.stop()

    async def _connect(self, runtime: Runtime, name: str, gateway_class: type[Gateway], link: Link) -> None:
        await runtime.driver.start_actor(name, lambda ctx: gateway_class(ctx, runtime.call_threadsafe), link)
        gateway = runtime.driver.actors[name]
        assert isinstance(gateway, Gateway)
        self._endpoint.connect(gateway)

    def _write_kubeconfigs(self) -> None:
        for name, kubeconfig in self._kubeconfigs.items():
            self._endpoint.write_kubeconfig(kubeconfig, name)
        self._on_ready()
