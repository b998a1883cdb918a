"""The scheduling cycle and the binding cycle. Pods are scheduled one at a time, and bound many at a time.

A shard is one scheduler process. `actor.py` starts it, and its pods arrive through `event_handlers.py`. With several
shards, each pod has a shard index. A shard serves its own index, and may take over those of shards that are down.

Upstream: pkg/scheduler/schedule_one.go.
"""

import asyncio

from kube_model.pod import Pod
from kube_model.trace import Attempted, BindQueued, Waiting
from scheduler_shard.algorithm import NO_NODES, Algorithm, ScheduleResult
from scheduler_shard.assumptions import Assumptions
from scheduler_shard.attempt_details import AttemptLog
from scheduler_shard.blocking_queue import BlockingQueue
from scheduler_shard.failure import handle_scheduling_failure
from scheduler_shard.framework.framework import Framework, rejected_after_assume
from scheduler_shard.framework.handle import Handle
from scheduler_shard.framework.results import SchedulerError, Unschedulable
from scheduler_shard.framework.waiting import WaitingPod
from scheduler_shard.informers import Informers
from scheduler_shard.queue import QueuedPodInfo
from scheduler_shard.settings import ShardSettings


class Scheduler:
    """Takes pods from the queue, chooses a node for each, and binds it there."""

    def __init__(
        self,
        settings: ShardSettings,
        *,
        handle: Handle,
        queue: BlockingQueue,
        assumptions: Assumptions,
        informers: Informers,
    ) -> None:
        self._settings = settings
        self._handle = handle
        self._queue = queue
        self._assumptions = assumptions
        self._informers = informers
        #: Users' plugins can add annotations during an attempt. They are written with the bind.
        self._annotations = handle.bind_annotations
        #: This has the API client, the recorder of Kubernetes Events, and the pods that wait at Permit.
        self._cluster_access = handle.require_cluster_access()
        #: This starts tasks, and gives the clock of the *run*: one execution of an experiment, on virtual or real time.
        #: Its `emit` writes to the trace, which is the run's log.
        self._ctx = self._cluster_access.ctx
        self.attempts = AttemptLog(self._ctx, settings)
        self._algorithm = Algorithm(handle)
        max_binds = settings.bind_concurrency
        self._bind_slots = asyncio.Semaphore(max_binds) if max_binds else None

    async def run(self) -> None:
        self._queue.start_flushing()
        while True:
            await self.schedule_one()

    async def schedule_one(self) -> None:
        """Run the scheduling cycle of the next pod, and start its binding cycle. Upstream: ScheduleOne."""
        pod_info = await self._queue.next_pod()  # The queue keeps the pod, and marks it as in flight.
        if pod_info.pod.terminating:
            self._queue.delete(pod_info.pod.uid)
            return
        self._annotations.begin_attempt(pod_info.pod)
        try:
            node = await self._scheduling_cycle(pod_info)
        except (Unschedulable, SchedulerError) as failure:
            self._annotations.end_attempt(pod_info.pod)
            await handle_scheduling_failure(self._handle, self._queue, pod_info, failure)
            return
        if node:
            # The next pod's scheduling cycle does not wait for this bind.
            self._ctx.spawn(self._binding_cycle(pod_info, node))
        else:
            self._annotations.end_attempt(pod_info.pod)

    # The scheduling cycle: one pod at a time.

    async def _scheduling_cycle(self, pod_info: QueuedPodInfo) -> str | None:
        """Choose a node, assume the pod on it, and run Reserve and Permit. Upstream: schedulingCycle.

        Return the node, or None if this scheduler no longer has to place the pod.
        """
        framework = pod_info.framework
        pod, node = await self._choose_node(pod_info)
        pod_info.pod = pod  # This can be a changed copy: see `Algorithm.find_feasible_nodes`.
        if not await self._keep_pod(pod_info, node):
            return None
        self._assumptions.assume(self._annotations.added_to(pod), node)
        try:
            framework.run_reserve_plugins(pod, node)
            if timeouts := framework.run_permit_plugins(pod, node):
                self._cluster_access.waiting_pods[pod.uid] = WaitingPod(self._ctx, pod, node, timeouts)
        except (Unschedulable, SchedulerError) as failure:
            # No other pod had an attempt while this one was assumed.
            self._unreserve_and_forget(pod_info, node, failure, requeue_others=False)
            raise
        return node

    async def _choose_node(self, pod_info: QueuedPodInfo) -> tuple[Pod, str]:
        """Return the pod as it will be bound, and its node. If no node fits, run PostFilter and raise Unschedulable.

        Filter and score against the cache as it is now. Then sleep, to simulate the time that a real cycle takes.
        Watch events that arrive during the sleep do not change the choice. kube-scheduler gets the same effect from
        the snapshot that it takes at the start of a cycle. Only while an extender is being called can our cache
        change between Filter and Score.
        """
        pod = pod_info.pod
        framework = pod_info.framework
        # For the trace: these resourceVersions show how old the cache was in this attempt.
        pods_rv = self._informers.pods.resource_version
        nodes_rv = self._informers.nodes.resource_version
        began_at = self._ctx.now()
        self._handle.extra_cycle_s = 0.0

        def end_choice(node: str, message: str) -> float:
            """Trace the attempt, and return the time at which its cycle ends."""
            cycle_end = began_at + self._settings.cycle_time_s + (self._handle.extra_cycle_s or 0.0)
            self._handle.extra_cycle_s = None
            now = self._ctx.now()
            took_s = now - began_at
            sleep_s = max(0.0, cycle_end - now)
            attempt = Attempted(pod.uid, pod_info.attempts, node, message, pods_rv, nodes_rv, took_s, sleep_s)
            self.attempts.add(now, attempt)
            return cycle_end

        try:
            if not self._handle.cache.nodes.count:
                raise Unschedulable(NO_NODES, plugins=(), nominated_node="")
            wants_details = self._algorithm.keep_rejections = self.attempts.wants_details(pod.uid)
            result = await self._schedule_pod(framework, pod)
            if wants_details:
                self.attempts.add_details(result, framework)
            if not result.node:
                diagnosis = result.diagnosis
                nomination = await framework.run_post_filter_plugins(result.pod, diagnosis)
                message = diagnosis.message(nomination.message)
                raise Unschedulable(message, diagnosis.unschedulable_plugins, nominated_node=nomination.node)
        except (Unschedulable, SchedulerError) as failure:
            await self._ctx.sleep_until(end_choice(node="", message=str(failure)))
            raise
        await self._ctx.sleep_until(end_choice(node=result.node, message=""))
        return result.pod, result.node

    async def _schedule_pod(self, framework: Framework, pod: Pod) -> ScheduleResult:
        """Choose a node from the whole cluster. A subclass may try some nodes before the others."""
        return await self._algorithm.schedule_pod(framework, pod)

    async def _keep_pod(self, pod_info: QueuedPodInfo, node: str) -> bool:
        """Return whether this scheduler must still place the pod, now that its node is chosen.

        Meanwhile, the pod may have been deleted, bound by another scheduler, or assigned to another shard.
        `PartitionedScheduler` overrides this method, and may itself give the pod to another shard here.
        """
        return self._queue.pods.get(pod_info.pod.uid) is pod_info

    # The binding cycle: many pods at a time.

    async def _binding_cycle(self, pod_info: QueuedPodInfo, node: str) -> None:
        """Wait until Permit allows the pod, then run PreBind, Bind and PostBind. Upstream: bindingCycle."""
        pod = pod_info.pod
        framework = pod_info.framework
        try:
            if pod.uid in self._cluster_access.waiting_pods:
                await self._wait_on_permit(pod)
            # From here on, a failure is an error, whose retry waits only for a backoff and not for an event.
            # So this pod no longer needs the events that arrived during its attempt.
            self._queue.done(pod_info)
            await framework.run_pre_bind_plugins(pod, node)
            if self._bind_slots is None:
                await framework.run_bind_plugins(pod, node)
            else:
                if self._bind_slots.locked():
                    self._ctx.emit(BindQueued(pod.uid))
                async with self._bind_slots:
                    await framework.run_bind_plugins(pod, node)
        except (Unschedulable, SchedulerError) as failure:
            self._unreserve_and_forget(pod_info, node, failure, requeue_others=True)
            self._annotations.end_attempt(pod)
            await handle_scheduling_failure(self._handle, self._queue, pod_info, failure)
            return
        self._annotations.end_attempt(pod)
        self._queue.delete(pod.uid)
        self._assumptions.finish_binding(pod)
        self._cluster_access.recorder.normal(pod.raw, "Scheduled", f"Successfully assigned {pod.key} to {node}")
        await framework.run_post_bind_plugins(pod, node)

    async def _wait_on_permit(self, pod: Pod) -> None:
        """Wait until all Permit plugins allow the pod. Raise if one rejects it or times out. Upstream: WaitOnPermit."""
        waiting_pod = self._cluster_access.waiting_pods[pod.uid]
        self._ctx.emit(Waiting(pod.uid, waiting_pod.plugins))
        rejection = await waiting_pod.outcome
        del self._cluster_access.waiting_pods[pod.uid]
        self._ctx.emit(Waiting(pod.uid, plugins=[]))  # No plugins means that the wait is over.
        if rejection:
            plugin, reason = rejection
            raise rejected_after_assume(plugin, reason)

    def _unreserve_and_forget(
        self, pod_info: QueuedPodInfo, node: str, failure: Exception, *, requeue_others: bool
    ) -> None:
        """Undo Reserve and the assumption, after a failure in either cycle."""
        pod_info.framework.run_unreserve_plugins(pod_info.pod, node)
        self._assumptions.forget(pod_info.pod, cause=str(failure), requeue_others=requeue_others)
