"""Which objects a list or a watch is about."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from apiserver_fake.errors import bad_request
from apiserver_fake.store import Change, Store
from kube_model.api import List
from kube_model.objects import EMPTY, Obj, labels_of
from kube_model.selectors import Selector

NAME, NODE_NAME = "metadata.name", "spec.nodeName"

_SELECTABLE = {
    "Pod": "spec.nodeName spec.schedulerName spec.restartPolicy spec.serviceAccountName spec.hostNetwork "
    "status.phase status.podIP status.nominatedNodeName",
    "Node": "spec.unschedulable",
    "Event": "involvedObject.kind involvedObject.namespace involvedObject.name involvedObject.uid "
    "involvedObject.apiVersion involvedObject.resourceVersion involvedObject.fieldPath reason type source "
    "reportingComponent",
    "Namespace": "status.phase",
    "Secret": "type",
}
_FLAGS = ("spec.hostNetwork", "spec.unschedulable")


def _reader(path: str) -> Callable[[Obj], str]:
    outer, _, inner = path.partition(".")
    if path == "source":
        return _reader("source.component")
    if path in _FLAGS:
        return lambda obj: "true" if obj[outer].get(inner) else "false"
    return (lambda obj: obj.get(outer, EMPTY).get(inner, "")) if inner else (lambda obj: obj.get(outer, ""))


_READERS = {
    kind: {path: _reader(path) for path in (NAME, "metadata.namespace", *paths.split())}
    for kind, paths in (_SELECTABLE | {"": ""}).items()
}


class Query:
    __slots__ = ("_fields", "_labels", "index", "kind", "namespace", "takes_all")

    def __init__(self, request: List) -> None:
        self.kind, self.namespace = request.kind, request.namespace
        readers = _READERS.get(request.kind) or _READERS[""]
        fields = (
            (*request.fields, ("metadata.namespace", True, request.namespace)) if request.namespace else request.fields
        )
        self._fields: list[tuple[Callable[[Obj], str], bool, tuple[str, ...]]] = []
        #: The one name or node that it is about, if it is that narrow.
        self.index: tuple[str, str] | None = None
        for path, equal, value in fields:
            if path not in readers:
                raise bad_request(f"field label not supported: {path}")
            if not equal and self._fields and self._fields[-1][:2] == (readers[path], False):
                self._fields[-1] = readers[path], False, (*self._fields[-1][2], value)  # one look rules them all out
            else:
                self._fields.append((readers[path], equal, (value,)))
            if equal and path in (NAME, NODE_NAME):
                self.index = self.index or (path, value)
        self._labels = Selector.parse(request.labels) if request.labels else None
        self.takes_all = not fields and self._labels is None

    def matches(self, obj: Obj) -> bool:
        for read, equal, values in self._fields:
            if (read(obj) in values) is not equal:
                return False
        return self._labels is None or self._labels.matches(labels_of(obj))


class Lister:
    """Answers lists. A kubelet's list costs as much as its own pods, not the cluster's."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._pods_on: defaultdict[str, dict[str, Obj]] = defaultdict(dict)
        for key, pod in store.objects["Pod"].items():
            self._pods_on[pod["spec"].get("nodeName", "")][key] = pod
        store.listeners.append(self._on_change)

    def select(self, query: Query) -> list[Obj]:
        objects = self._store.objects[query.kind]
        keys: Iterable[str] = objects
        if query.index and query.index[0] == NODE_NAME:
            keys = self._pods_on.get(query.index[1], EMPTY)
        elif query.index and query.kind == "Node":
            keys = [query.index[1]] if query.index[1] in objects else []
        return [objects[key] for key in sorted(keys) if query.matches(objects[key])]

    def pods_on(self, node: str) -> Iterable[Obj]:
        return self._pods_on.get(node, EMPTY).values()

    def _on_change(self, change: Change) -> None:
        if change.kind != "Pod":
            return
        if change.old:
            del self._pods_on[change.old["spec"].get("nodeName", "")][change.key]
        if change.new:
            self._pods_on[change.new["spec"].get("nodeName", "")][change.key] = change.new
