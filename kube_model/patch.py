"""JSON merge patches, and the two lists that the lab's own clients merge by key."""

from operator import itemgetter
from typing import Any

from kube_model.objects import EMPTY, Obj

_MERGE_KEYS = {"conditions": ("type",), "taints": ("key", "effect")}
#: In an item of a merged list: remove the items that agree in the keys given.
DELETE = {"$patch": "delete"}


def merge(obj: Obj, patch: Obj, *, by_key: bool = False) -> Obj:
    """Maps merge, null removes, and all else replaces."""
    result = dict(obj)
    for field, value in patch.items():
        if value is None:
            result.pop(field, None)
        elif type(value) is dict:
            old = obj.get(field)
            result[field] = merge(old if type(old) is dict else EMPTY, value, by_key=by_key)
        elif by_key and field in _MERGE_KEYS:
            result[field] = _merge_list(obj.get(field, ()), value, _MERGE_KEYS[field])
            if not result[field]:
                del result[field]
        else:
            result[field] = value
    return result


def _merge_list(items: list[Obj], changes: list[Obj], keys: tuple[str, ...]) -> list[Obj]:
    identity = itemgetter(*keys)
    merged = {identity(item): item for item in items}
    for change in changes:
        if "$patch" in change:
            given = [key for key in keys if key in change]
            merged = {have: item for have, item in merged.items() if any(item[key] != change[key] for key in given)}
        else:
            merged[identity(change)] = change
    return list(merged.values())


def with_removals(last: Obj, new: Obj) -> Obj:
    """The patch of `kubectl apply`: all of `new`, and null for what only the last applied version had."""
    patch: dict[str, Any] = {field: None for field in last if field not in new}
    for field, value in new.items():
        both_maps = isinstance(value, dict) and isinstance(last.get(field), dict)
        patch[field] = with_removals(last[field], value) if both_maps else value
    return patch
