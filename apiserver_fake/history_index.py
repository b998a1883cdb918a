"""This index lets the watch of one node or one name resume without reading the changes of all the others."""

import itertools
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable

from apiserver_fake.query import NAME, NODE_NAME, IndexKey
from apiserver_fake.store import Change


class HistoryIndex:
    """The index is filled only when a watch resumes, so that it adds nothing to the cost of a write."""

    def __init__(self) -> None:
        #: The index has this many changes, and the newest has this version.
        self.size = 0
        self.version = 0
        self._changes: defaultdict[IndexKey, list[Change]] = defaultdict(list)

    def catch_up(self, newest_first: Iterable[Change]) -> None:
        for change in reversed(list(itertools.takewhile(lambda change: change.version > self.version, newest_first))):
            self.size += 1
            self.version = change.version
            objects = list(filter(None, (change.old, change.new)))
            self._changes[NAME, objects[0]["metadata"]["name"]].append(change)
            if change.kind == "Pod":
                for node_name in {obj["spec"].get("nodeName", "") for obj in objects}:
                    self._changes[NODE_NAME, node_name].append(change)

    def after(self, version: int, key: IndexKey) -> list[Change]:
        """Return the changes after `version` that a query with this key may select, oldest first."""
        changes = self._changes.get(key, [])
        return changes[bisect_right(changes, version, key=lambda change: change.version) :]
