"""Handles a failed scheduling or binding cycle."""

import contextlib

from kube_model.api import ApiError
from kube_model.client import status_patch
from kube_model.objects import Obj, condition_of, timestamp
from kube_model.pod import Pod
from scheduler_shard.framework.handle import Handle
from scheduler_shard.framework.results import SchedulerError, Unschedulable
from scheduler_shard.queue import QueuedPodInfo, SchedulingQueue

MAX_EVENT_LENGTH = 1024


async def handle_scheduling_failure(
    handle: Handle, queue: SchedulingQueue, pod_info: QueuedPodInfo, failure: Unschedulable | SchedulerError
) -> None:
    """Put the pod back in the queue, record an Event, and update its status. Upstream: handleSchedulingFailure."""
    cluster = handle.require_cluster_access()
    pod = handle.pods.get(pod_info.pod.key)  # This is the newest version that the informer has.
    if pod is None or pod.uid != pod_info.pod.uid or pod.node_name:
        queue.delete(pod_info.pod.uid)  # The watch has shown that the pod was deleted or bound.
        return
    pod_info.pod = pod
    pod_info.last_failure = message = str(failure)
    if isinstance(failure, Unschedulable):
        reason = "Unschedulable"
        nominated_node = failure.nominated_node
        queue.add_unschedulable(pod_info, failure.plugins)
    else:
        reason = "SchedulerError"
        nominated_node = ""  # An error clears the nomination.
        queue.add_unschedulable(pod_info, plugins=())
    if nominated_node is not None:  # None keeps the present nomination, and "" clears it.
        handle.cache.nominate(pod, nominated_node)

    cluster.recorder.warning(pod.raw, "FailedScheduling", message[:MAX_EVENT_LENGTH])
    if status := _status_change(pod, reason, message, nominated_node, now=cluster.ctx.unix_time()):
        # The cycle waits for this write, which shares one rate limit with the binds.
        with contextlib.suppress(ApiError):
            await cluster.client.call(status_patch(pod.raw, status))


def _status_change(pod: Pod, reason: str, message: str, nominated_node: str | None, now: float) -> Obj:
    """Return the status fields that must change: the PodScheduled condition, and nominatedNodeName."""
    change: Obj = {}
    condition = condition_of(pod.raw, "PodScheduled")
    if (condition.get("reason"), condition.get("message")) != (reason, message):
        transition_time = condition.get("lastTransitionTime") or timestamp(now)
        change["conditions"] = [
            {
                "type": "PodScheduled",
                "status": "False",
                "reason": reason,
                "message": message,
                "lastTransitionTime": transition_time,
            }
        ]
    if nominated_node is not None and nominated_node != pod.raw["status"].get("nominatedNodeName", ""):
        change["nominatedNodeName"] = nominated_node or None
    return change
