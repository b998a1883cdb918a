"""A restore loads a dump of another cluster. Its objects keep their identity and status, and skip admission."""

from collections.abc import Sequence

from apiserver_fake.admission import validate_and_default
from apiserver_fake.registry import Registry
from apiserver_fake.request_context import RequestContext
from apiserver_fake.strategies import initial_fields, with_generated_selector
from kube_model.kinds import kind_of
from kube_model.objects import AFTER_DEPENDENTS, Obj, annotations_of, key_of, timestamp, with_metadata, without

#: This maps each kind of owner to the kind that it owns.
_DEPENDENT_KIND = {
    "Deployment": "ReplicaSet",
    "ReplicaSet": "Pod",
    "ReplicationController": "Pod",
    "DaemonSet": "Pod",
    "StatefulSet": "Pod",
    "Job": "Pod",
}


def restore(registry: Registry, objects: Sequence[Obj], context: RequestContext) -> None:
    """Store `objects` in one step, dependents before their owners, so that no controller acts on half of a dump.

    An object that already exists is updated, unless it is a pod.
    """
    store = registry.store
    last_version_of_kind: dict[str, int] = {}
    for given in sorted(objects, key=_restore_order):
        kind, key = kind_of(given), key_of(given)
        if key in store.objects[kind]:
            if kind != "Pod":
                registry.apply(without(given, "status"), None, context)
            continue
        obj = validate_and_default(given)
        if kind == "Job" and "selector" not in obj["spec"]:
            obj = with_generated_selector(obj)
        default_metadata = {"creationTimestamp": timestamp(registry.unix_time()), "generation": 1}
        obj = obj | {"metadata": default_metadata | without(obj["metadata"], "managedFields")}
        if "deletionTimestamp" in obj["metadata"]:
            obj = with_metadata(obj, deletionGracePeriodSeconds=obj["metadata"].get("deletionGracePeriodSeconds", 30))
        if version := last_version_of_kind.get(_DEPENDENT_KIND.get(kind, "")):
            obj = with_metadata(obj, annotations=annotations_of(obj) | {AFTER_DEPENDENTS: str(version)})
        elif AFTER_DEPENDENTS in annotations_of(obj):
            obj = with_metadata(obj, annotations=without(annotations_of(obj), AFTER_DEPENDENTS))
        initial = initial_fields(kind, obj)
        if "status" in initial:
            initial = initial | {"status": initial["status"] | obj.get("status", {})}
        store.put(kind, key, obj | initial, context, restored=True)
        last_version_of_kind[kind] = store.version


def _restore_order(obj: Obj) -> int:
    """Return the sort key of `obj`. Bound pods come before pending ones, or a scheduler would give their room away."""
    kind = kind_of(obj)
    if kind == "Pod":
        return 1 if obj["spec"].get("nodeName") else 2
    if kind == "Deployment":
        return 4
    if kind in _DEPENDENT_KIND:
        return 3
    return 0
