"""Server-side apply. What a manager applied before and now leaves out is removed. Conflicts are not tracked."""

from typing import Any

import msgspec

from apiserver_fake.patching import MERGE_KEYS, identity, patched
from kube_model.objects import Obj, dig, with_metadata, without


def applied(old: Obj, given: Obj, manager: str) -> Obj:
    given = given | {"metadata": without(given["metadata"], "managedFields")}
    entries = dig(old, "metadata", "managedFields", default=[])
    mine = [each for each in entries if (dig(each, "manager"), dig(each, "operation")) == (manager, "Apply")]
    others = [each for each in entries if each not in mine]
    fields = _field_set(
        without(given, "apiVersion", "kind") | {"metadata": without(given["metadata"], "name", "namespace")}
    )
    for entry in mine:
        still_wanted = [fields, *(dig(each, "fieldsV1", default={}) for each in others)]
        old = _pruned(old, dig(entry, "fieldsV1", default={}), still_wanted)
    entry = {"manager": manager, "operation": "Apply", "apiVersion": given["apiVersion"], "fieldsType": "FieldsV1"}
    return with_metadata(
        patched(old, _with_order(given), "strategic"), managedFields=[*others, entry | {"fieldsV1": fields}]
    )


def _members(value: Any, field: str) -> dict[str, Any]:
    """A map's fields or a merged list's items, under the names that managedFields gives them."""
    if type(value) is dict:
        return {f"f:{name}": member for name, member in value.items()}
    if type(value) is list and field in MERGE_KEYS:
        return {f"k:{msgspec.json.encode(dict([identity(field, item)])).decode()}": item for item in value}
    return {}


def _field_set(value: Any, field: str = "") -> Obj:
    return {name: _field_set(member, name[2:]) for name, member in _members(value, field).items()}


def _pruned(value: Any, owned: Obj, wanted: list[Obj], field: str = "") -> Any:
    if not (members := _members(value, field)):
        return value
    kept = {}
    for name, member in members.items():
        below = [each[name] for each in wanted if name in each]
        if name in owned and (below or (owned[name] and name.startswith("f:"))):
            member = _pruned(member, owned[name], below, name[2:])
        if name not in owned or below or (member and owned[name] and name.startswith("f:")):
            kept[name] = member
    return list(kept.values()) if type(value) is list else {name[2:]: member for name, member in kept.items()}


def _with_order(value: Any) -> Any:
    """As a strategic merge patch that keeps its lists' order."""
    if type(value) is not dict:
        return value
    lists = {field: items for field, items in value.items() if field in MERGE_KEYS and type(items) is list}
    patch = {
        field: list(map(_with_order, each)) if field in lists else _with_order(each) for field, each in value.items()
    }
    return patch | {f"$setElementOrder/{field}": items for field, items in lists.items()}
