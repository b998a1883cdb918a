"""The store holds every object, as etcd does. One counter gives the resourceVersions of all kinds."""

from collections import defaultdict
from collections.abc import Callable

from msgspec import Struct

from apiserver_fake.request_context import RequestContext
from kube_model.objects import Obj
from schedlab_actors.disk import Disk

_VERSION = "resourceVersion"


class Change(Struct, gc=False):
    """This is one write to the store. `old` is None for a new object, and `new` is None for a removed one."""

    version: int
    kind: str
    key: str
    old: Obj | None
    new: Obj | None
    writer: str
    #: A restored object comes from a dump of another cluster.
    restored: bool = False


class _Tables(dict[str, dict[str, Obj]]):
    """This has the disk's table of each kind. A kind that has no objects yet gets an empty one."""

    def __init__(self, disk: Disk) -> None:
        super().__init__((kind, table) for kind, table in disk.entries.items() if kind != _VERSION)
        self._disk = disk

    def __missing__(self, kind: str) -> dict[str, Obj]:
        self[kind] = table = self._disk.table(kind)
        return table


class Store:
    """A write is on the disk before any listener is called. A dry run changes nothing and calls no listener."""

    def __init__(self, disk: Disk) -> None:
        #: The objects are indexed by kind, and then by key. Change them only through `put` and `remove`.
        self.objects: dict[str, dict[str, Obj]] = _Tables(disk)
        versions = [int(obj["metadata"][_VERSION]) for table in self.objects.values() for obj in table.values()]
        self.version: int = max(disk.entries.get(_VERSION, 0), max(versions, default=0))
        #: These hear of the changes to one kind. They are called before those in `listeners`, which hear of all.
        self.kind_listeners: defaultdict[str, list[Callable[[Change], None]]] = defaultdict(list)
        self.listeners: list[Callable[[Change], None]] = []
        self._disk = disk

    def put(self, kind: str, key: str, obj: Obj, context: RequestContext, *, restored: bool = False) -> Obj:
        """Store `obj`, and return it with its new resourceVersion."""
        if context.dry_run:
            return obj
        self.version += 1
        obj = obj.copy()
        obj["metadata"] = metadata = obj["metadata"].copy()
        metadata[_VERSION] = f"{self.version}"
        old = self.objects[kind].get(key)
        self._disk.put_row(kind, key, obj)
        self._notify(Change(self.version, kind, key, old, obj, context.sender, restored))
        return obj

    def remove(self, kind: str, key: str, context: RequestContext) -> None:
        if context.dry_run:
            return
        self.version += 1
        # No stored object has this version, so it needs an entry of its own to survive a restart.
        self._disk.put(_VERSION, self.version)
        old = self.objects[kind][key]
        self._disk.delete_row(kind, key)
        self._notify(Change(self.version, kind, key, old, new=None, writer=context.sender))

    def _notify(self, change: Change) -> None:
        for listener in self.kind_listeners[change.kind]:
            listener(change)
        for listener in self.listeners:
            listener(change)
