"""The watch cache sends changes to the watchers, and keeps a bounded history so that a watch can resume."""

from collections import defaultdict, deque
from collections.abc import Callable

from msgspec import Struct

from apiserver_fake.query import NAME, NODE_NAME, IndexKey, Query
from apiserver_fake.store import Change
from kube_model.api import GONE, ApiError, WatchEvent
from kube_model.objects import with_metadata

#: As in the real watch cache, the history of a kind covers 75 seconds, but it keeps at least 100 changes.
HISTORY_S = 75.0
MIN_HISTORY = 100


class Watcher(Struct, eq=False):
    query: Query
    send: Callable[[WatchEvent], None]

    def send_if_selected(self, change: Change) -> None:
        """Send the event for `change`, if the query selects the object before or after it.

        An object that enters the selection is sent as ADDED, and one that leaves it as DELETED.
        Upstream: convertToWatchEvent.
        """
        old, new = change.old, change.new
        query = self.query
        was_selected = old is not None and (query.selects_all or query.matches(old))
        if new is not None and (query.selects_all or query.matches(new)):
            self.send(WatchEvent("MODIFIED" if was_selected else "ADDED", new))
        elif old is not None and was_selected:
            self.send(WatchEvent("DELETED", with_metadata(old, resourceVersion=str(change.version))))


class _KindCache:
    """This holds the history and the watchers of one kind."""

    def __init__(self, min_resume_version: int) -> None:
        #: Each change is kept with its time, oldest first.
        self.history: deque[tuple[float, Change]] = deque()
        #: The history has every change after this version.
        self.min_resume_version = min_resume_version
        #: The watchers are indexed by `Query.index_key`.
        self.watchers: dict[IndexKey | None, list[Watcher]] = {}


class WatchCache:
    def __init__(self, version: int, max_history: int) -> None:
        """Start an empty history at `version`. The history does not survive a restart."""
        self._max_history = max_history
        self._kinds: defaultdict[str, _KindCache] = defaultdict(lambda: _KindCache(version))

    def add(self, watcher: Watcher, after_version: int) -> None:
        """Send `watcher` the changes after `after_version` and register it, or raise 410 if that version is too old."""
        cache = self._kinds[watcher.query.kind]
        if after_version < cache.min_resume_version:
            raise ApiError(GONE, "Expired", f"too old resource version: {after_version} ({cache.min_resume_version})")
        missed = []
        for _, change in reversed(cache.history):
            if change.version <= after_version:
                break
            missed.append(change)
        for change in reversed(missed):
            watcher.send_if_selected(change)
        cache.watchers.setdefault(watcher.query.index_key, []).append(watcher)

    def remove(self, watcher: Watcher) -> None:
        watchers = self._kinds[watcher.query.kind].watchers
        index_key = watcher.query.index_key
        # The list is replaced and not changed, because a watcher can be cut off while `dispatch` goes through it.
        watchers[index_key] = [other for other in watchers[index_key] if other is not watcher]
        if not watchers[index_key]:
            del watchers[index_key]

    def dispatch(self, change: Change, now: float) -> None:
        """Add `change` to the history, and send it to the watchers that select it. Upstream: dispatchEvent."""
        cache = self._kinds[change.kind]
        history = cache.history
        history.append((now, change))
        while len(history) > self._max_history or (len(history) > MIN_HISTORY and history[0][0] < now - HISTORY_S):
            _, dropped = history.popleft()
            cache.min_resume_version = dropped.version
        if cache.watchers:
            for index_key in _index_keys(change):
                for watcher in cache.watchers.get(index_key, ()):
                    watcher.send_if_selected(change)


def _index_keys(change: Change) -> list[IndexKey | None]:
    """Return the index keys of all watchers that may select the changed object."""
    obj = change.new or change.old
    assert obj
    keys = [None, (NAME, obj["metadata"]["name"])]
    if change.kind == "Pod":
        node_name = obj["spec"].get("nodeName", "")
        keys.append((NODE_NAME, node_name))
        if node_name and change.old and "nodeName" not in change.old["spec"]:
            keys.append((NODE_NAME, ""))  # The pod has just been bound, so it leaves the watches of unbound pods.
    return keys
