"""The status manager sends a kubelet's writes to the API server."""

from collections import deque

from kube_model.api import Request
from kube_model.client import Client
from schedlab_actors.light_tasks import start_light_task


class StatusManager:
    """This class sends one write at a time, in order, and retries each one for as long as necessary."""

    __slots__ = ("_client", "_queue")

    def __init__(self, client: Client) -> None:
        self._client = client
        #: The queue exists only while a task is sending from it.
        self._queue: deque[Request] | None = None

    def send(self, request: Request) -> None:
        if self._queue is None:
            self._queue = deque()
            start_light_task(self._client.ctx, self._drain(self._queue))
        self._queue.append(request)

    async def _drain(self, queue: deque[Request]) -> None:
        while queue:
            await self._client.call_with_retry(queue.popleft())
        self._queue = None
