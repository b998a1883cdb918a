"""Every controller has a work queue and a client of its own, and so its own rate limit."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, ClassVar

from controllers_fake.informers import SharedInformerFactory
from controllers_fake.workqueue import WorkQueue
from kube_model.api import Update
from kube_model.client import Client
from kube_model.events import Recorder
from kube_model.objects import Obj, condition_of, timestamp, without


class Controller:
    """A controller's watch handlers add keys to `queue`, and its workers call `sync_handler` with each key.

    The sync handler moves the key's object towards its desired state. It is retried if it raises ApiError.
    """

    name: ClassVar[str]
    workers: ClassVar[int] = 5

    def __init__(self, informers: SharedInformerFactory, sync_handler: Callable[[Any], Awaitable[None]]) -> None:
        self.informers = informers
        self.ctx = informers.ctx
        self.client = Client(self.ctx, informers.rate_limit, self.name)
        self.recorder = Recorder(self.ctx, self.name)
        self.queue: WorkQueue[Any] = WorkQueue(self.ctx, sync_handler, self.workers)

    def start(self) -> None:
        self.queue.start()

    def watch_kinds(self, kinds: Sequence[str]) -> None:
        """Take note of kinds that have come into use. Most controllers watch fixed kinds, and need not."""

    async def update_status(
        self, obj: Obj, status: Obj, keep_zero: tuple[str, ...] = ("replicas",), *, is_conditional: bool = False
    ) -> None:
        """Write `status` to `obj` if it has changed.

        Kubernetes omits most fields that are zero or empty, so only those in `keep_zero` are kept.
        If it `is_conditional`, the write fails when `obj` is not the stored version.
        """
        status = {field: value for field, value in status.items() if value or field in keep_zero}
        if status != obj.get("status"):
            metadata = obj["metadata"] if is_conditional else without(obj["metadata"], "resourceVersion")
            await self.client.call(Update({**obj, "metadata": metadata, "status": status}, "status"))

    def make_condition(self, obj: Obj, condition_type: str, status: bool | None, reason: str, message: str = "") -> Obj:
        """Return a condition for `obj`. A `status` of None means Unknown.

        If `obj` already has a condition that says the same, that very condition is returned.
        """
        current = condition_of(obj, condition_type)
        desired = {
            "type": condition_type,
            "status": "Unknown" if status is None else str(status),
            "reason": reason,
            "message": message,
        }
        if current.items() >= desired.items():
            return current
        since = current.get("lastTransitionTime") if current.get("status") == desired["status"] else None
        return desired | {"lastTransitionTime": since or timestamp(self.ctx.unix_time())}
