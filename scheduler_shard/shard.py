"""One scheduler process. Pods are scheduled one at a time and bound many at a time."""

import asyncio
import contextlib
from functools import partial

from msgspec import Struct

from actors.context import Actor, Context
from kube_model.api import List
from kube_model.client import Client, RateLimit
from kube_model.events import Recorder
from kube_model.informer import Informer, as_is
from kube_model.node import Node
from kube_model.pod import DEFAULT_SCHEDULER, FINISHED, Pod
from kube_model.trace import Attempted, Queued, Waiting
from scheduler_shard.algorithm import NO_NODES, Algorithm
from scheduler_shard.assumptions import Assumptions
from scheduler_shard.cache.cache import Cache
from scheduler_shard.failure import handle_failure
from scheduler_shard.framework.framework import rejected_on_its_node
from scheduler_shard.framework.handle import Handle, Live
from scheduler_shard.framework.interface import SchedulerError, Unschedulable
from scheduler_shard.framework.waiting import WaitingPod
from scheduler_shard.handlers import Handlers
from scheduler_shard.queue import QueuedPod, SchedulingQueue
from scheduler_shard.setup import SchedulerConfig, build_frameworks, watched_kinds
from scheduler_shard.sharding import shard_of

UNFINISHED_PODS = List("Pod", fields=tuple(("status.phase", False, phase) for phase in FINISHED))


class ShardSettings(Struct, frozen=True):
    config: SchedulerConfig
    index: int = 0
    shards: int = 1
    cycle_time_s: float = 0.0
    bind_concurrency: int | None = None
    assume_ttl_s: float | None = None
    rate_limit: RateLimit = RateLimit()


class Shard(Actor):
    Settings = ShardSettings

    async def _schedule_forever(self) -> None:
        while True:
            queued = await self._next_pod()
            try:
                node = await self._scheduling_cycle(queued)
            except (Unschedulable, SchedulerError) as failure:
                await handle_failure(self._handle, self._queue, queued, failure)
            else:
                if node:
                    self.ctx.spawn(self._binding_cycle(queued, node))

    async def _scheduling_cycle(self, queued: QueuedPod) -> str | None:
        pod, node = await self._choose_node(queued)
        queued.pod, framework = pod, queued.framework
        if pod.uid not in self._queue.pods:
            return None  # deleted, or bound by someone else, while we chose
        self._assumptions.assume(pod, node)
        try:
            framework.reserve(pod, node)
            if waits := framework.permit(pod, node):
                self._live.waiting[pod.uid] = WaitingPod(self.ctx, pod, node, waits)
        except (Unschedulable, SchedulerError) as failure:
            self._take_back(queued, node, failure)
            raise
        return node

    async def _binding_cycle(self, queued: QueuedPod, node: str) -> None:
        pod, framework = queued.pod, queued.framework
        try:
            if pod.uid in self._live.waiting:
                await self._wait_on_permit(pod)
            self._queue.done(queued)
            await framework.pre_bind(pod, node)
            async with self._bind_slots:
                await framework.bind(pod, node)
        except (Unschedulable, SchedulerError) as failure:
            self._take_back(queued, node, failure)
            await handle_failure(self._handle, self._queue, queued, failure)
            return
        self._queue.remove(pod.uid)
        self._assumptions.finish_binding(pod.uid)
        self._live.recorder.normal(pod.raw, "Scheduled", f"Successfully assigned {pod.key} to {node}")
        await framework.post_bind(pod, node)

    async def _choose_node(self, queued: QueuedPod) -> tuple[Pod, str]:
        """The choice rests on the cache as it is now. What arrives during the cycle's time comes too late."""
        pod, framework = queued.pod, queued.framework
        seen = self._pods.resource_version, self._nodes.resource_version
        ends = self.ctx.now() + self._settings.cycle_time_s
        node = ""
        failure: Unschedulable | SchedulerError | None = None
        try:
            if not self._handle.cache.nodes.count:
                raise Unschedulable(NO_NODES, ())
            node, _, _, diagnosis, pod = await self._algorithm.decide(framework, pod)
            if not node:
                nomination = await framework.post_filter(pod, diagnosis)
                raise Unschedulable(diagnosis.message(nomination.message), diagnosis.plugins, nomination.node)
        except (Unschedulable, SchedulerError) as error:
            failure = error
        self.ctx.emit(Attempted(pod.uid, queued.attempts, node, str(failure or ""), *seen))
        await self.ctx.sleep_until(ends)
        if failure:
            raise failure
        return pod, node

    async def _wait_on_permit(self, pod: Pod) -> None:
        self.ctx.emit(Waiting(pod.uid, self._live.waiting[pod.uid].plugins))
        rejection = await self._live.waiting[pod.uid].outcome
        del self._live.waiting[pod.uid]
        self.ctx.emit(Waiting(pod.uid, []))
        if rejection:
            raise rejected_on_its_node(*rejection)

    def _take_back(self, queued: QueuedPod, node: str, failure: Exception) -> None:
        queued.framework.unreserve(queued.pod, node)
        self._assumptions.forget(queued.pod, str(failure))

    async def _next_pod(self) -> QueuedPod:
        while True:
            queued = self._queue.pop()
            if queued is None:
                await self._idle()
            elif queued.pod.terminating:
                self._queue.remove(queued.pod.uid)
            else:
                return queued

    async def _idle(self) -> None:
        """Until a pod is queued, a backoff ends or a flush is due."""
        self._work.clear()
        timers = [self.ctx.call_at(due, self._work.set, background=idle) for due, idle in self._queue.alarms()]
        await self._work.wait()
        for timer in timers:
            timer.cancel()

    # Setting up.

    def __init__(self, ctx: Context, settings: ShardSettings) -> None:
        super().__init__(ctx)
        self._settings = settings
        self._work = asyncio.Event()
        limit = settings.bind_concurrency
        self._bind_slots = asyncio.Semaphore(limit) if limit else contextlib.nullcontext()

        client = Client(ctx, settings.rate_limit)
        self._pods = Informer(client, UNFINISHED_PODS, Pod)
        self._nodes = Informer(client, List("Node"), Node)
        self._queue = SchedulingQueue(ctx.now, self._on_move, settings.config.backoff)
        self._live = Live(ctx, client, Recorder(ctx, DEFAULT_SCHEDULER, limit_spam=False), self._queue.activate)
        self._handle = Handle(Cache(), ctx.random, self._live, pods=self._pods.objects)
        build_frameworks(settings.config, self._handle)
        self._algorithm = Algorithm(self._handle)
        self._assumptions = Assumptions(ctx, self._handle.cache, self._queue, settings.assume_ttl_s)

    async def start(self) -> None:
        handlers = Handlers(self._handle, self._queue, self._assumptions, self._is_mine)
        for kind in watched_kinds(self._handle):
            informer = Informer(self._live.client, List(kind), as_is)
            informer.subscribe(partial(handlers.on_other, kind))
            self._handle.objects[kind] = informer.objects
            await informer.start()
        self._nodes.subscribe(handlers.on_node)
        self._pods.subscribe(handlers.on_pod)
        await self._nodes.start()
        await self._pods.start()
        self.ctx.spawn(self._schedule_forever())

    def _is_mine(self, pod: Pod) -> bool:
        index, shards = self._settings.index, self._settings.shards
        return pod.raw["spec"]["schedulerName"] in self._handle.frameworks and shard_of(pod, shards) == index

    def _on_move(self, queued: QueuedPod, cause: str) -> None:
        self.ctx.emit(Queued(queued.pod.uid, queued.place, cause))
        self._work.set()
