"""The watch cache sends changes to the watchers, and keeps a bounded history so that a watch can resume."""

from collections import defaultdict, deque
from collections.abc import Callable

from msgspec import Struct

from apiserver_fake.history_index import HistoryIndex
from apiserver_fake.query import NAME, NODE_NAME, Query
from apiserver_fake.store import Change
from kube_model.api import GONE, ApiError, WatchEvent
from kube_model.objects import with_metadata

#: As in the real watch cache, the history of a kind covers 75 seconds, but it keeps at least 100 changes.
HISTORY_S = 75.0
MIN_HISTORY = 100
#: The watch of one node or one name uses an index to resume, if the history has more newer changes than this.
MAX_MISSED_WITHOUT_INDEX = 20


class Watcher(Struct, eq=False):
    query: Query
    send: Callable[[WatchEvent], None]

    def send_if_selected(self, change: Change) -> None:
        """Send the event for `change`, if the query selects the object before or after it.

        An object that enters the selection is sent as ADDED, and one that leaves it as DELETED.
        Upstream: convertToWatchEvent.
        """
        old, new = change.old, change.new
        query, send = self.query, self.send
        was_selected = old is not None and (query.selects_all or query.matches(old))
        if new is not None and (query.selects_all or query.matches(new)):
            send(WatchEvent("MODIFIED" if was_selected else "ADDED", new))
        elif old is not None and was_selected:
            send(WatchEvent("DELETED", with_metadata(old, resourceVersion=str(change.version))))


class _KindCache:
    """This holds the history and the watchers of one kind."""

    def __init__(self, min_resume_version: int) -> None:
        #: These are the changes, oldest first, and the time of each.
        self.history: deque[Change] = deque()
        self.times: deque[float] = deque()
        #: This exists from when a watch needs it until the history has dropped all the changes that it holds.
        self.index: HistoryIndex | None = None
        #: The history has every change after this version.
        self.min_resume_version = min_resume_version
        #: The watchers are indexed by the two parts of `Query.index_key`. Those without one are under "" and "".
        self.watchers: dict[str, dict[str, tuple[Watcher, ...]]] = {"": {"": ()}, NAME: {}, NODE_NAME: {}}

    def watchers_of(self, change: Change) -> tuple[Watcher, ...]:
        """Return all the watchers that may select the changed object."""
        obj = change.new or change.old
        assert obj
        watchers = self.watchers[""][""]
        if by_name := self.watchers[NAME]:
            watchers += by_name.get(obj["metadata"]["name"], ())
        if by_node := self.watchers[NODE_NAME]:
            node_name = obj["spec"].get("nodeName", "")
            watchers += by_node.get(node_name, ())
            if node_name and "" in by_node and change.old and "nodeName" not in change.old["spec"]:
                watchers += by_node[""]  # The pod has just been bound, so it leaves the watches of unbound pods.
        return watchers

    def missed_by(self, query: Query, after_version: int) -> list[Change]:
        """Return the changes after `after_version`, oldest first. Those that `query` cannot select may be left out."""
        missed: list[Change] = []
        for change in reversed(self.history):
            if change.version <= after_version:
                break
            if len(missed) == MAX_MISSED_WITHOUT_INDEX and query.index_key:
                if self.index is None or self.index.size > 2 * len(self.history):
                    self.index = HistoryIndex()
                self.index.catch_up(reversed(self.history))
                return self.index.after(after_version, query.index_key)
            missed.append(change)
        return missed[::-1]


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
        for change in cache.missed_by(watcher.query, after_version):
            watcher.send_if_selected(change)
        path, value = watcher.query.index_key or ("", "")
        index = cache.watchers[path]
        index[value] = (*index.get(value, ()), watcher)

    def remove(self, watcher: Watcher) -> None:
        path, value = watcher.query.index_key or ("", "")
        index = self._kinds[watcher.query.kind].watchers[path]
        index[value] = tuple(other for other in index[value] if other is not watcher)
        if path and not index[value]:
            del index[value]

    def dispatch(self, change: Change, now: float) -> None:
        """Add `change` to the history, and send it to the watchers that select it. Upstream: dispatchEvent."""
        cache = self._kinds[change.kind]
        times = cache.times
        times.append(now)
        cache.history.append(change)
        while len(times) > self._max_history or (times and times[0] < now - HISTORY_S and len(times) > MIN_HISTORY):
            times.popleft()
            cache.min_resume_version = cache.history.popleft().version
            if cache.index and cache.index.version <= cache.min_resume_version:
                cache.index = None
        for watcher in cache.watchers_of(change):
            watcher.send_if_selected(change)
