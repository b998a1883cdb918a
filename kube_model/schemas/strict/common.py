"""The strict checks of several kinds share these shapes and helpers."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

from kube_model import quantity as quantities
from kube_model.objects import Obj
from kube_model.schemas.common import dns_name, label_key, label_value
from kube_model.shapes import Partial, Path, Problem, Rule, Shape, text, validate_shape


def problems_in(value: Any, shape: Shape, path: Path = ()) -> list[Problem]:
    problems: list[Problem] = []
    validate_shape(value, shape, problems, path)
    return problems


def if_given(shape: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Return a shape that also takes an empty text."""
    return lambda value: value if value == "" else shape(value)


def repeats(keys: Iterable[Hashable], path: Path, what: str) -> Iterator[Problem]:
    """Yield a problem for each item of the list at `path` whose key an earlier item has. None is no key."""
    seen = set()
    for index, key in enumerate(keys):
        if key in seen and key is not None:
            yield Problem((*path, index), f"an earlier item has the same {what}. Change or remove one of them.")
        seen.add(key)


def distinct(field: str, *keys: str) -> Rule:
    """Return the rule that no two items of the list `field` agree in all of `keys`."""
    return lambda parent: repeats(
        (tuple(item.get(key) for key in keys) for item in parent.get(field, ())), (field,), " and ".join(keys)
    )


def all_of(*rules: Rule) -> Rule:
    return lambda value: [problem for rule in rules for problem in rule(value)]


def at_most_everything(value: Any) -> Any:
    """Check that a count or a percentage is at most 100%."""
    if isinstance(value, str) and int(value.removesuffix("%")) > 100:
        raise ValueError(f"{value} is more than all of the pods. Use at most 100%.")
    return value


def _above_zero(value: Any) -> Any:
    if not quantities.parse(value):
        raise ValueError("the size cannot be 0. Use one such as 1Gi.")
    return value


def check_access_modes(spec: Obj) -> Iterator[Problem]:
    if "ReadWriteOncePod" in spec["accessModes"] and len(set(spec["accessModes"])) > 1:
        yield Problem(("accessModes",), "ReadWriteOncePod cannot be combined with another mode. Keep one.")


def _name_prefix(value: Any) -> Any:
    return dns_name(text(value)[:-1] + "x" if value.endswith("-") else value)


def _finalizer(value: Any) -> Any:
    if "/" not in label_key(value) and value not in ("kubernetes", "orphan", "foregroundDeletion"):
        raise ValueError(f'"{value}" has no domain. Write it like example.com/{value}.')
    return value


METADATA = Partial({"generateName": if_given(_name_prefix), "finalizers": [_finalizer]})
SELECTOR = Partial({"matchExpressions": [Partial({"values": [label_value]})]})
TOLERATION = Partial({"key": if_given(label_key), "value": label_value})
SIZE = Partial({"storage": _above_zero})
STORAGE = {"storageClassName": if_given(dns_name)}
CLAIM_SPEC = Partial(
    STORAGE | {"resources": Partial({"requests": SIZE}), "selector": SELECTOR}, rule=check_access_modes
)


def _check_one_value(requirement: Obj) -> Iterator[Problem]:
    if len(requirement["values"]) > 1:
        yield Problem(("values",), "matchFields takes one name. Give each node a term of its own.")


NODE_SELECTOR = Partial(
    {
        "nodeSelectorTerms": [
            Partial(SELECTOR.fields | {"matchFields": [Partial({"values": [dns_name]}, rule=_check_one_value)]})
        ]
    }
)
