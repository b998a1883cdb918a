"""The scheduling queue of a running shard. The queue's rules are in `queue.py`, which needs no event loop."""

import asyncio

from kube_model.trace import Queued
from schedlab_actors.context import Context
from scheduler_shard.queue import Backoff, QueuedPodInfo, SchedulingQueue


class BlockingQueue(SchedulingQueue):
    """A SchedulingQueue that can wait for the next pod, and that traces each time that a pod is queued."""

    def __init__(self, ctx: Context, backoff: Backoff) -> None:
        #: A backoff ends on a whole second of the date, and time 0 can be within a second.
        self._offset_s = ctx.epoch % 1
        super().__init__(lambda: ctx.now() + self._offset_s, self._trace_and_wake, backoff)
        self._ctx = ctx
        self._wakeup = asyncio.Event()

    async def next_pod(self) -> QueuedPodInfo:
        """Pop the next pod, and wait for one if none is ready. Upstream: PriorityQueue.Pop."""
        while (pod_info := self.pop()) is None:
            await self._wait()
        return pod_info

    def retry_time(self, pod_info: QueuedPodInfo) -> float | None:
        time = super().retry_time(pod_info)
        return None if time is None else time - self._offset_s

    async def _wait(self) -> None:
        """Wait until a pod moves, a backoff ends or a flush is due."""
        self._wakeup.clear()
        # Without the nanosecond, rounding could make a timer fire just before its whole second.
        offset_s = self._offset_s and self._offset_s - 1e-9
        timers = [
            self._ctx.call_at(time - offset_s, self._wakeup.set, background=is_background)
            for time, is_background in self.next_wakeups()
        ]
        await self._wakeup.wait()
        for timer in timers:
            timer.cancel()

    def _trace_and_wake(self, pod_info: QueuedPodInfo, cause: str) -> None:
        pod_info.cause = cause
        self._ctx.emit(Queued(pod_info.pod.uid, pod_info.queue, cause))
        self._wakeup.set()
