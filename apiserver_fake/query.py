"""A query says which objects a list or a watch selects."""

from collections import defaultdict
from collections.abc import Iterable

from apiserver_fake.errors import bad_request
from apiserver_fake.store import Change, Store
from kube_model.api import ApiError, List
from kube_model.objects import EMPTY, Obj, labels_of
from kube_model.selectors import Selector

NAME = "metadata.name"
NAMESPACE = "metadata.namespace"
NODE_NAME = "spec.nodeName"

#: An index key is the path NAME or NODE_NAME, and the value that this field must have.
IndexKey = tuple[str, str]
#: A field is (section, name), such as ("spec", "nodeName"). An empty section means the top level.
_Field = tuple[str, str]

#: A field selector can use these fields, and the name and namespace of any kind.
_SELECTABLE_FIELDS = {
    "Pod": "spec.nodeName spec.schedulerName spec.restartPolicy spec.serviceAccountName spec.hostNetwork "
    "status.phase status.podIP status.nominatedNodeName",
    "Node": "spec.unschedulable",
    "Event": "involvedObject.kind involvedObject.namespace involvedObject.name involvedObject.uid "
    "involvedObject.apiVersion involvedObject.resourceVersion involvedObject.fieldPath reason type source "
    "reportingComponent",
    "Namespace": "status.phase",
    "Secret": "type",
}
_BOOLEAN_FIELDS = ("spec.hostNetwork", "spec.unschedulable")
#: For each way to write a boolean in a selector, this has the values that match it. An absent field reads as "".
_BOOLEAN_VALUES: dict[str, tuple[object, ...]] = {"true": (True,), "false": (False, None, "")}


def _field(path: str) -> _Field:
    outer, _, inner = ("source.component" if path == "source" else path).rpartition(".")
    return outer, inner


_COMMON_FIELDS = {path: _field(path) for path in (NAME, NAMESPACE)}
_FIELDS = {
    kind: _COMMON_FIELDS | {path: _field(path) for path in paths.split()} for kind, paths in _SELECTABLE_FIELDS.items()
}


class Query:
    __slots__ = ("_field_tests", "_labels", "index_key", "kind", "namespace", "selects_all")

    def __init__(self, request: List) -> None:
        self.kind = request.kind
        self.namespace = request.namespace
        #: This is set if the query selects only one name, or only the pods of one node.
        self.index_key: IndexKey | None = None
        #: Each test has a field, whether it must be among the values or must not be, and the values.
        self._field_tests: list[tuple[_Field, bool, tuple[object, ...]]] = []
        self._labels = Selector.parse(request.labels) if request.labels else None
        requirements = request.fields
        if request.namespace:
            requirements = (*requirements, (NAMESPACE, True, request.namespace))
        fields = _FIELDS.get(request.kind, _COMMON_FIELDS)
        tests = self._field_tests
        for path, must_equal, value in requirements:
            if path not in fields:
                raise bad_request(f"field label not supported: {path}")
            values = _BOOLEAN_VALUES.get(value, ()) if path in _BOOLEAN_FIELDS else (value,)
            if not must_equal and tests and tests[-1][:2] == (fields[path], False):
                # Join `a!=x,a!=y` into one test, so that the field is read only once.
                _, _, earlier_values = tests.pop()
                values = (*earlier_values, *values)
            tests.append((fields[path], must_equal, values))
            if must_equal and path in (NAME, NODE_NAME) and self.index_key is None:
                self.index_key = (path, value)
        self.selects_all = not requirements and self._labels is None

    def matches(self, obj: Obj) -> bool:
        for (outer, inner), must_equal, values in self._field_tests:
            part = obj.get(outer, EMPTY) if outer else obj
            if (part.get(inner, "") in values) is not must_equal:
                return False
        return self._labels is None or self._labels.matches(labels_of(obj))


class Lister:
    """The lister answers lists. It indexes pods by node, so a kubelet's list reads only that node's pods."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._pods_by_node: defaultdict[str, dict[str, Obj]] = defaultdict(dict)
        #: A kind is indexed from its first list of one namespace on.
        self._keys_by_namespace: dict[str, defaultdict[str, set[str]]] = {}
        for key, pod in store.objects["Pod"].items():
            self._pods_by_node[pod["spec"].get("nodeName", "")][key] = pod
        store.kind_listeners["Pod"].append(self._index_by_node)

    def select(self, query: Query) -> list[Obj]:
        """Return a new list of the objects that match `query`, sorted by key."""
        objects = self._store.objects[query.kind]
        keys: Iterable[str] = objects
        if query.index_key:
            path, value = query.index_key
            if path == NODE_NAME:
                keys = self._pods_by_node.get(value, EMPTY)
            elif query.kind == "Node":
                keys = [value] if value in objects else []
        elif query.namespace:
            keys = self._keys_in(query.kind, query.namespace)
        listed = map(objects.__getitem__, sorted(keys))
        return list(listed if query.selects_all else filter(query.matches, listed))

    def count(self, request: List) -> tuple[int, int]:
        """Return how many objects Kubernetes expects a list to read, and how many the list returns."""
        try:
            query = Query(request)
        except ApiError:
            return 0, 0  # The list will fail when it is executed.
        is_by_name = query.index_key is not None and query.index_key[0] == NAME
        return 1 if is_by_name else len(self._store.objects[query.kind]), len(self.select(query))

    def pods_on(self, node_name: str) -> Iterable[Obj]:
        return self._pods_by_node.get(node_name, EMPTY).values()

    def _keys_in(self, kind: str, namespace: str) -> Iterable[str]:
        if kind not in self._keys_by_namespace:
            self._keys_by_namespace[kind] = defaultdict(set)
            self._store.kind_listeners[kind].append(self._index_by_namespace)
            for key in self._store.objects[kind]:
                self._keys_by_namespace[kind][key.partition("/")[0]].add(key)
        return self._keys_by_namespace[kind].get(namespace, ())

    def _index_by_namespace(self, change: Change) -> None:
        by_namespace, namespace = self._keys_by_namespace[change.kind], change.key.partition("/")[0]
        keys = by_namespace[namespace]
        if change.new:
            keys.add(change.key)
        else:
            keys.discard(change.key)
            if not keys:
                del by_namespace[namespace]

    def _index_by_node(self, change: Change) -> None:
        if change.old:
            del self._pods_by_node[change.old["spec"].get("nodeName", "")][change.key]
        if change.new:
            self._pods_by_node[change.new["spec"].get("nodeName", "")][change.key] = change.new
