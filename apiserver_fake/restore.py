"""Taking in a dump of another cluster: its objects keep their identity and status, and skip admission."""

from collections.abc import Sequence

from apiserver_fake.admission import prepare
from apiserver_fake.registry import Registry, first_status
from kube_model.kinds import kind_of
from kube_model.objects import AFTER_DEPENDENTS, Obj, annotations_of, key_of, timestamp, with_metadata, without

_DEPENDENT = {"Deployment": "ReplicaSet"} | dict.fromkeys(["ReplicaSet", "DaemonSet", "StatefulSet", "Job"], "Pod")


def restore(registry: Registry, objects: Sequence[Obj], by: str) -> None:
    """All in one step, and dependents before their owners, so that no controller acts on half of it."""
    store, last_version = registry.store, dict[str, int]()
    for given in sorted(objects, key=_turn):
        kind, key = kind_of(given), key_of(given)
        if key in store.objects[kind]:
            if kind != "Pod":
                registry.apply(without(given, "status"), None, by)
            continue
        obj = prepare(given)
        made = {"creationTimestamp": timestamp(registry.unix_time()), "generation": 1}
        obj = obj | {"metadata": made | without(obj["metadata"], "managedFields")}
        if "deletionTimestamp" in obj["metadata"]:
            obj = with_metadata(obj, deletionGracePeriodSeconds=obj["metadata"].get("deletionGracePeriodSeconds", 30))
        if version := last_version.get(_DEPENDENT.get(kind, "")):
            obj = with_metadata(obj, annotations=annotations_of(obj) | {AFTER_DEPENDENTS: str(version)})
        elif AFTER_DEPENDENTS in annotations_of(obj):
            obj = with_metadata(obj, annotations=without(annotations_of(obj), AFTER_DEPENDENTS))
        fresh = first_status(kind, obj)
        status = {"status": fresh["status"] | obj.get("status", {})} if "status" in fresh else {}
        store.put(kind, key, obj | fresh | status, by, restored=True)
        last_version[kind] = store.version


def _turn(obj: Obj) -> int:
    """Placed pods come before pending ones too, or a scheduler would give their room away."""
    kind = kind_of(obj)
    if kind == "Pod":
        return 1 if obj["spec"].get("nodeName") else 2
    return 4 if kind == "Deployment" else 3 if kind in _DEPENDENT else 0
