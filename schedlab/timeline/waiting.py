"""Lets a step wait for an object to reach some state, as `kubectl wait` does."""

import asyncio
from collections.abc import Callable

from controllers_fake.deployment_status import is_complete
from kube_model.api import List
from kube_model.client import Client
from kube_model.informer import Informer, unparsed
from kube_model.objects import Obj, condition_of, key_of


class Watched:
    """The objects of one kind are watched from the first call of `start`. A wait does not keep the run alive."""

    def __init__(self, client: Client, kind: str) -> None:
        self._ctx = client.ctx
        self._informer = Informer(client, List(kind), unparsed)
        self._informer.subscribe(self._on_change)
        self._started: asyncio.Task[None] | None = None
        self._changed: dict[str, asyncio.Event] = {}
        self.objects = self._informer.objects

    async def start(self) -> None:
        self._started = self._started or self._ctx.spawn(self._informer.start())
        await asyncio.shield(self._started)

    async def until(self, stored: Obj, is_reached: Callable[[Obj], bool]) -> Obj | None:
        """Return the first version from `stored` on for which `is_reached` holds, or None if it is deleted first."""
        await self.start()
        key, metadata = key_of(stored), stored["metadata"]
        while True:
            if self._informer.resource_version >= int(metadata["resourceVersion"]):
                current = self.objects.get(key)
                if current is None or current["metadata"]["uid"] != metadata["uid"]:
                    return None
                if is_reached(current):
                    return current
            await self._changed.setdefault(key, asyncio.Event()).wait()

    def _on_change(self, old: Obj | None, new: Obj | None) -> None:
        if changed := self._changed.pop(key_of(new or old or {}), None):
            changed.set()


def is_rolled_out(deployment: Obj) -> bool:
    return is_complete(deployment, deployment["status"])


def has_missed_deadline(deployment: Obj) -> bool:
    reason = condition_of(deployment, "Progressing").get("reason")
    is_observed: bool = deployment["status"].get("observedGeneration", 0) >= deployment["metadata"]["generation"]
    return is_observed and reason == "ProgressDeadlineExceeded"
