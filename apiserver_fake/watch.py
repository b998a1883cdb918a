"""Watches, and the bounded history that lets one resume."""

from collections import defaultdict, deque
from collections.abc import Callable

from msgspec import Struct

from apiserver_fake.query import NAME, NODE_NAME, Query
from apiserver_fake.store import Change
from kube_model.api import GONE, ApiError, WatchEvent
from kube_model.objects import with_metadata

#: Like the real watch cache, a kind's history holds 75 s of changes, but never fewer than 100.
HISTORY_S, HISTORY_LEAST = 75.0, 100


class Watcher(Struct, eq=False):
    query: Query
    send: Callable[[WatchEvent], None]

    def offer(self, change: Change) -> None:
        """An object that enters or leaves the selection is added or deleted, as far as this watcher knows."""
        old, new, query = change.old, change.new, self.query
        was_in = old is not None and (query.takes_all or query.matches(old))
        if new is not None and (query.takes_all or query.matches(new)):
            self.send(WatchEvent("MODIFIED" if was_in else "ADDED", new))
        elif old is not None and was_in:
            self.send(WatchEvent("DELETED", with_metadata(old, resourceVersion=str(change.version))))


class _KindWatches:
    def __init__(self, forgotten_up_to: int) -> None:
        self.history: deque[tuple[float, Change]] = deque()
        self.forgotten_up_to = forgotten_up_to
        self.watchers: dict[tuple[str, str] | None, list[Watcher]] = {}


class Watches:
    def __init__(self, version: int, history_limit: int) -> None:
        """History starts at `version`: it does not survive a restart."""
        self._limit = history_limit
        self._kinds: defaultdict[str, _KindWatches] = defaultdict(lambda: _KindWatches(version))

    def add(self, watcher: Watcher, after: int) -> None:
        kind = self._kinds[watcher.query.kind]
        if after < kind.forgotten_up_to:
            raise ApiError(GONE, "Expired", f"too old resource version: {after} ({kind.forgotten_up_to})")
        missed = []
        for _, change in reversed(kind.history):
            if change.version <= after:
                break
            missed.append(change)
        for change in reversed(missed):
            watcher.offer(change)
        kind.watchers.setdefault(watcher.query.index, []).append(watcher)

    def remove(self, watcher: Watcher) -> None:
        watchers, index = self._kinds[watcher.query.kind].watchers, watcher.query.index
        watchers[index].remove(watcher)
        if not watchers[index]:
            del watchers[index]

    def publish(self, change: Change, now: float) -> None:
        kind = self._kinds[change.kind]
        history = kind.history
        history.append((now, change))
        while len(history) > self._limit or (len(history) > HISTORY_LEAST and history[0][0] < now - HISTORY_S):
            kind.forgotten_up_to = history.popleft()[1].version
        if kind.watchers:
            for index in _indexes(change):
                for watcher in kind.watchers.get(index, ()):
                    watcher.offer(change)


def _indexes(change: Change) -> list[tuple[str, str] | None]:
    """Where the watchers that could care are filed."""
    obj = change.new or change.old
    assert obj
    indexes = [None, (NAME, obj["metadata"]["name"])]
    if change.kind == "Pod":
        indexes.append((NODE_NAME, node := obj["spec"].get("nodeName", "")))
        if node and change.old and "nodeName" not in change.old["spec"]:
            indexes.append((NODE_NAME, ""))
    return indexes
