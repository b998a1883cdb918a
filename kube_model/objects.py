"""These helpers read and build objects in Kubernetes's JSON shape.

An object is never changed in place and never deep-copied: a new version shares what did not change.
"""

import time
from collections.abc import Callable
from datetime import datetime
from typing import Any, TypeVar

from kube_model.caches import MAX_ENTRIES, parse_cache, register_cache

Obj = dict[str, Any]
T = TypeVar("T")

#: This shared map is the default for any absent map. Never change it.
EMPTY: Obj = {}

#: An owner restored from a dump has this annotation: the resourceVersion at which all its dependents were restored.
AFTER_DEPENDENTS = "restore.schedlab/after-dependents"
#: A dependent has this annotation if its dump lacked its owner, so that the garbage collector does not delete it.
OWNER_NOT_IN_DUMP = "restore.schedlab/owner-elsewhere"

#: These finalizers tell the garbage collector what to do with the dependents of a deleted owner.
ORPHAN = "orphan"
FOREGROUND = "foregroundDeletion"
FINALIZER_FOR = {"Orphan": ORPHAN, "Foreground": FOREGROUND}

#: Generated names use these characters. There are no vowels, so a name cannot spell a word.
NAME_ALPHABET = "bcdfghjklmnpqrstvwxz2456789"


def full_name(name: str) -> str:
    """Return the key of a namespaced object. A name without a namespace is in the namespace `default`."""
    return name if "/" in name else f"default/{name}"


def short_name(key: str) -> str:
    return key.removeprefix("default/")


def key_of(obj: Obj) -> str:
    """Return `namespace/name`, or only the name for a cluster-scoped object."""
    metadata = obj["metadata"]
    namespace = metadata.get("namespace")
    name: str = metadata["name"]
    return f"{namespace}/{name}" if namespace else name


def dig(obj: Obj, *path: str, default: Any = None) -> Any:
    """Return the value at `path` in nested maps, or `default` if it is absent or null."""
    value: Any = obj
    for field in path:
        if not isinstance(value, dict) or (value := value.get(field)) is None:
            return default
    return value


def labels_of(obj: Obj) -> dict[str, str]:
    return obj["metadata"].get("labels") or EMPTY


def annotations_of(obj: Obj) -> dict[str, str]:
    return obj["metadata"].get("annotations") or EMPTY


def is_terminating(obj: Obj) -> bool:
    return "deletionTimestamp" in obj["metadata"]


def with_metadata(obj: Obj, **fields: Any) -> Obj:
    return {**obj, "metadata": {**obj["metadata"], **fields}}


def with_spec(obj: Obj, **fields: Any) -> Obj:
    return {**obj, "spec": {**obj.get("spec", EMPTY), **fields}}


def without(mapping: Obj, *fields: str) -> Obj:
    return {name: value for name, value in mapping.items() if name not in fields}


def controller_of(obj: Obj) -> Obj | None:
    """Return the owner reference that names the controller of `obj`, or None. Upstream: GetControllerOf."""
    references: list[Obj] = obj["metadata"].get("ownerReferences", ())
    for reference in references:
        if reference.get("controller"):
            return reference
    return None


def controller_reference(owner: Obj) -> Obj:
    """Return an owner reference that names `owner` as the controller. Upstream: NewControllerRef."""
    return {
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"],
        "controller": True,
        "blockOwnerDeletion": True,
    }


def condition_of(obj: Obj, kind: str) -> Obj:
    """Return the status condition of `obj` whose type is `kind`, or an empty map."""
    conditions: list[Obj] = obj.get("status", EMPTY).get("conditions", ())
    for condition in conditions:
        if condition["type"] == kind:
            return condition
    return EMPTY


def int_or_percent(value: int | str, total: int, *, round_up: bool) -> int:
    """Return `value` as a count, taking a percentage of `total`. Upstream: GetScaledValueFromIntOrPercent."""
    if isinstance(value, int):
        return value
    hundredths = int(value.removesuffix("%")) * total
    return -(-hundredths // 100) if round_up else hundredths // 100


def timestamp(unix_time: float) -> str:
    """Format a time in whole seconds, as Kubernetes objects hold it."""
    return _format_second(int(unix_time))


@parse_cache
def _format_second(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(second))


@parse_cache
def parse_timestamp(text: str) -> float:
    moment = datetime.fromisoformat(text)
    if moment.tzinfo is None:
        raise ValueError(f"{text} has no time zone")
    return moment.timestamp()


def parsed_once(parse: Callable[[Obj], T]) -> Callable[[Obj], T]:
    """Return a version of `parse` that caches its results by the identity of the object.

    On the sim runtime all watchers get the same Python object within a short time, so they can share one view of it.
    A view must keep a reference to its object. Otherwise Python could give the object's id to another object.
    """
    views: dict[int, T] = {}
    register_cache(views.clear)

    def cached_parse(obj: Obj) -> T:
        # Look up only once, and return the local variable: another thread may clear `views` at any moment.
        view = views.get(id(obj))
        if view is None:
            if len(views) >= MAX_ENTRIES:
                views.clear()
            view = parse(obj)
            views[id(obj)] = view
        return view

    return cached_parse
