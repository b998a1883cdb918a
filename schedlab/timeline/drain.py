"""Drains nodes one at a time through the Eviction API, as `kubectl drain --ignore-daemonsets --force` does."""

import asyncio
from collections.abc import Callable

from kube_model.api import ApiError, Evict, pods_on
from kube_model.client import Client
from kube_model.pod import MIRROR, Pod

CORDON = {"spec": {"unschedulable": True}}
#: The time between attempts to evict a pod.
RETRY_S = 5.0
#: The time between checks of whether an evicted pod is gone.
POLL_S = 1.0
#: After waiting this long for a pod, a drain without a timeout no longer keeps the run alive.
BACKGROUND_AFTER_S = 60.0


class Drain:
    def __init__(
        self,
        client: Client,
        nodes: list[str],
        timeout_s: float | None,
        reason: str = "drain",
        is_down: Callable[[str], bool] = lambda node: False,
    ) -> None:
        """The drain does not wait for the evicted pods of a node that `is_down`, since no kubelet will end them."""
        self._reason = reason
        self._is_down = is_down
        self._client = client
        self._ctx = client.ctx
        self._nodes = nodes
        self._deadline = float("inf") if timeout_s is None else client.ctx.now() + timeout_s
        #: Maps the key of each pod that the drain is waiting for to the reason.
        self._blocked_pods: dict[str, str] = {}

    @property
    def obstacle(self) -> str:
        """Say what the drain waits for, in words that follow "because". It is empty once the drain has finished."""
        return next((f"of {pod}: {why}" for pod, why in self._blocked_pods.items()), "")

    async def run(self) -> None:
        """Evict the pods of the nodes, which must already be cordoned. After a timeout, `obstacle` says why."""
        for node in self._nodes:
            pods = map(Pod, (await self._client.call_with_retry(pods_on(node))).items)
            to_evict = [pod for pod in pods if pod.owner_kind != "DaemonSet" and MIRROR not in pod.annotations]
            await asyncio.gather(*(self._ctx.spawn(self._evict_and_wait(pod)) for pod in to_evict))
            if self._blocked_pods:
                return

    async def _evict_and_wait(self, pod: Pod) -> None:
        """Retry the pod's eviction until it is accepted, and then wait until the pod is gone."""
        started_at = self._ctx.now()
        evicted = False
        while self._ctx.now() < self._deadline:
            try:
                if not evicted:
                    await self._client.call(Evict(pod.key, pod.uid, self._reason))
                    evicted = True
                current = await self._client.find("Pod", pod.key)
                if current is None or current["metadata"]["uid"] != pod.uid or self._is_down(pod.node_name):
                    break
                self._blocked_pods[pod.key] = "It is still terminating."
            except ApiError as error:
                if error.is_not_found_or_replaced:
                    break
                self._blocked_pods[pod.key] = error.message
            is_background = self._ctx.now() - started_at > BACKGROUND_AFTER_S and self._deadline == float("inf")
            await self._ctx.sleep(POLL_S if evicted else RETRY_S, background=is_background)
        else:
            self._blocked_pods.setdefault(pod.key, "Time ran out before its turn.")
            return
        self._blocked_pods.pop(pod.key, None)
