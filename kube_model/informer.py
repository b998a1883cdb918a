"""An informer keeps a local copy of some objects: it lists them once, and then watches. The copy may lag."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from kube_model.api import APISERVER, GONE, ApiError, List, Listed, Status, Watch, WatchEvent
from kube_model.client import Client, is_throttled
from kube_model.objects import Obj, key_of
from kube_model.trace import Relisted, Throttled, WatchWentBack

T = TypeVar("T")

#: A handler is called with (old, new). It gets (None, new) for an addition and (old, None) for a deletion.
Handler = Callable[[T | None, T | None], object]

FIRST_RETRY_S = 0.8
MAX_RETRY_S = 30.0


def unparsed(obj: Obj) -> Obj:
    """Return `obj` itself. This is the `parse` function of an informer that keeps plain objects."""
    return obj


class Informer(Generic[T]):
    """An informer updates `objects` and then calls its handlers, for each change in resourceVersion order."""

    __slots__ = (
        "_background",
        "_client",
        "_handlers",
        "_is_routine",
        "_parse",
        "_query",
        "_retry_s",
        "_routine_handlers",
        "_watching_since",
        "objects",
        "resource_version",
    )

    def __init__(
        self,
        client: Client,
        query: List,
        parse: Callable[[Obj], T],
        *,
        background: bool = False,
        is_routine: Callable[[T, T], bool] | None = None,
    ) -> None:
        """`parse` is `unparsed`, or gives a view that has the object as `raw` and its key as `key`.

        `is_routine` recognizes the frequent updates that most handlers need not see: see `subscribe_without_routine`.
        """
        self.objects: dict[str, T] = {}
        self.resource_version = 0
        self._client = client
        self._query = query
        self._parse = parse
        self._background = background
        self._is_routine = is_routine
        self._handlers: tuple[Handler[T], ...] = ()
        self._routine_handlers: tuple[Callable[[T, T], object], ...] = ()
        self._retry_s = 0.0
        self._watching_since = 0.0

    def subscribe(self, handler: Handler[T]) -> None:
        self.subscribe_without_routine(handler, on_routine=handler)

    def subscribe_without_routine(
        self, handler: Handler[T], on_routine: Callable[[T, T], object] | None = None
    ) -> None:
        """Call `handler` for each change that is not a routine update. For those, call `on_routine` if it is given."""
        self._handlers += (handler,)
        if on_routine and self._is_routine:
            self._routine_handlers += (on_routine,)

    @property
    def handler_count(self) -> int:
        return len(self._handlers)

    def replay(self, first_handler: int) -> None:
        """Show the cached objects as additions to the handlers that have subscribed late, as client-go does."""
        for obj in list(self.objects.values()):
            for handler in self._handlers[first_handler:]:
                handler(None, obj)

    async def start(self) -> None:
        """List the objects, start the watch, and return. Upstream: ListAndWatch."""
        while True:
            try:
                self._replace(await self._client.call(self._query, background=self._background))
                break
            except ApiError as error:
                if not error.is_retryable:
                    raise
                await self._back_off()
        self._watch()

    def _watch(self) -> None:
        self._watching_since = self._client.ctx.now()
        watch = Watch(self._query, self.resource_version)
        self._client.ctx.open(APISERVER, watch, self._on_event, self._on_end, background=self._background)

    def _on_event(self, event: WatchEvent) -> None:
        obj = event.object
        before = self.resource_version
        self.resource_version = int(obj["metadata"]["resourceVersion"])
        if self.resource_version <= before:
            self._client.ctx.emit(WatchWentBack(self._query.kind, before, self.resource_version))
        self._retry_s = 0.0
        if event.type == "DELETED":
            self._remove(key_of(obj))
        else:
            self._put(obj)

    def _on_end(self, close_status: Status | None) -> None:
        self._client.ctx.spawn(self._resume(close_status))

    async def _resume(self, close_status: Status | None) -> None:
        """Start a new watch after a backoff. List again first if the server no longer has our resourceVersion."""
        if self._client.ctx.now() - self._watching_since > MAX_RETRY_S:
            self._retry_s = 0.0
        if close_status and is_throttled(close_status):
            self._client.ctx.emit(Throttled("Watch"))
            await self._client.ctx.sleep(close_status.retry_after_s, background=self._background)
        else:
            await self._back_off()
        if close_status and close_status.code == GONE:
            self._client.ctx.emit(Relisted(self._query.kind, self.resource_version))
            await self.start()
        else:
            self._watch()

    async def _back_off(self) -> None:
        """Sleep for the current retry delay, with jitter, and double the delay. The first retry is immediate."""
        ctx = self._client.ctx
        wait = self._retry_s
        self._retry_s = min(MAX_RETRY_S, 2 * wait) if wait else FIRST_RETRY_S
        if wait:
            await ctx.sleep(wait * ctx.random.uniform(1, 2), background=self._background)

    def _replace(self, listed: Listed) -> None:
        """Replace the local copy with a new list, and call the handlers for each difference.

        Unlike a watch, this does not show the versions in between.
        """
        listed_by_key = {key_of(obj): obj for obj in listed.items}
        for key, known in list(self.objects.items()):
            if key not in listed_by_key or listed_by_key[key]["metadata"]["uid"] != _metadata_of(known)["uid"]:
                self._remove(key)
        for key, obj in listed_by_key.items():
            version = obj["metadata"]["resourceVersion"]
            if key not in self.objects or _metadata_of(self.objects[key])["resourceVersion"] != version:
                self._put(obj)
        self.resource_version = listed.resource_version

    def _put(self, obj: Obj) -> None:
        parse = self._parse
        new: Any = parse(obj)
        key = key_of(obj) if new is obj else new.key
        old = self.objects.get(key)
        self.objects[key] = new
        is_routine = self._is_routine
        for handler in self._routine_handlers if is_routine and old and is_routine(old, new) else self._handlers:
            handler(old, new)  # type: ignore[arg-type]

    def _remove(self, key: str) -> None:
        if key in self.objects:
            old = self.objects.pop(key)
            for handler in self._handlers:
                handler(old, None)


def _metadata_of(parsed: Any) -> Obj:
    metadata: Obj = getattr(parsed, "raw", parsed)["metadata"]
    return metadata
