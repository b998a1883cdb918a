"""This module describes the shape of valid input. Its checks say where a problem is and how to fix it.

A shape is a type (`str`, `int`, `bool`), a list of one shape, a `Fields`, a `Map`, a `Partial`, None for any value, or
a function that returns the normalized value or raises ValueError. Validation drops nulls, which Kubernetes reads as
absent.
"""

import difflib
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from kube_model.caches import parse_cache
from kube_model.objects import Obj

Path = tuple[str | int, ...]
Shape = Any
#: A rule checks several fields of a map together. It runs only if each field is valid by itself.
Rule = Callable[[Obj], Iterable["Problem"]]

_MAX_LISTED_CHOICES = 25


class Problem(NamedTuple):
    path: Path
    message: str
    is_warning: bool = False
    is_unknown_field: bool = False

    def __str__(self) -> str:
        return f"{format_path(self.path)}: {self.message}" if self.path else self.message


def format_path(path: Path) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.7) -> str | None:
    """Return the choice that is spelled most like `word`, or None if no choice is close."""
    lowered = {choice.lower(): choice for choice in choices}
    return next((lowered[match] for match in difflib.get_close_matches(word.lower(), lowered, 1, cutoff)), None)


def suggest(word: str, choices: Collection[str]) -> str:
    """Return the advice that ends a message about `word`, which is not one of `choices`."""
    if match := nearest(word, choices):
        return f'Did you mean "{match}"?'
    listed = [choice for choice in choices if choice]
    if not listed:
        return "Remove it."
    if len(listed) > _MAX_LISTED_CHOICES:
        listed = [*listed[:_MAX_LISTED_CHOICES], "…"]
    return f"Use one of: {', '.join(listed)}."


class Fields:
    """This is the shape of a map with known fields.

    `unchecked` names the fields that may have any value, and `requires` names those that must be present. Both are
    lists with spaces between the names. `misplaced` maps a field that users often put here by mistake to its right
    place.

    An unknown field is an error if the map is `closed`, if it looks like a typo, or if it is in `misplaced`. Otherwise
    it is a warning, because it may come from another release of Kubernetes.
    """

    def __init__(
        self,
        unchecked: str = "",
        /,
        *,
        requires: str = "",
        closed: bool = True,
        rule: Rule | None = None,
        misplaced: dict[str, str] | None = None,
        **fields: Shape,
    ) -> None:
        self.fields = dict.fromkeys(unchecked.split()) | fields
        self.requires = requires
        self.closed = closed
        self.rule = rule
        self.misplaced = misplaced or {}

    def unknown_field_problem(self, name: str, path: Path) -> Problem:
        if name in self.misplaced:
            return Problem(
                path, f"this field is in the wrong place. Move it to {self.misplaced[name]}.", is_unknown_field=True
            )
        if self.closed or nearest(name, self.fields, cutoff=0.8):
            return Problem(path, f"unknown field. {suggest(name, self.fields)}", is_unknown_field=True)
        return Problem(
            path, "Kubernetes 1.34 has no such field, so it has no effect.", is_warning=True, is_unknown_field=True
        )


@dataclass(frozen=True)
class Map:
    """This is the shape of a map whose keys all have the shape `key`, and whose values all have the shape `value`."""

    value: Shape
    key: Shape = None
    rule: Rule | None = None
    #: A null value is replaced with this. If this is None too, the entry is dropped.
    null_is: str | None = None


@dataclass(frozen=True)
class Partial:
    """This is the shape of a map in which only `fields` are checked. Any other field is allowed."""

    fields: dict[str, Shape]
    requires: str = ""
    rule: Rule | None = None


#: For each class of container shape, this gives the type that the value must have.
_CONTAINER_TYPES: dict[type, type] = {list: list, Fields: dict, Map: dict, Partial: dict}
_TYPE_NAMES = {
    str: "text",
    int: "a whole number",
    bool: "true or false",
    float: "a number",
    list: "a list",
    dict: "a map",
}


def validate_shape(value: Any, shape: Shape, problems: list[Problem], path: Path = ()) -> Any:
    """Check `value` against `shape`, append what is wrong to `problems`, and return the normalized value."""
    if shape is None:
        return value
    shape_type = type(shape)
    expected_type: Any = shape if shape_type is type else _CONTAINER_TYPES.get(shape_type)
    if expected_type is None:  # The shape is a function.
        try:
            return shape(value)
        except ValueError as error:
            problems.append(Problem(path, str(error)))
    elif type(value) is not expected_type:
        problems.append(Problem(path, wrong_type(value, expected_type)))
    elif shape_type is list:
        return [validate_shape(item, shape[0], problems, (*path, index)) for index, item in enumerate(value)]
    elif shape_type is not type:
        return _validate_map(value, shape, problems, path)
    return value


def _validate_map(value: Any, shape: Fields | Map | Partial, problems: list[Problem], path: Path) -> Obj:
    earlier_problems = len(problems)
    result = {}
    for name, item in value.items():
        item_path = (*path, name)
        if isinstance(shape, Map):
            validate_shape(name, shape.key, problems, item_path)
            if item is not None or shape.null_is is not None:
                result[name] = validate_shape(shape.null_is if item is None else item, shape.value, problems, item_path)
            continue
        if isinstance(shape, Fields) and name not in shape.fields:
            problems.append(shape.unknown_field_problem(name, item_path))
        field_shape = shape.fields.get(name)
        if item is not None and not (item == "" and type(field_shape) is OneOf and field_shape.may_be_empty):
            result[name] = validate_shape(item, field_shape, problems, item_path)
    if any(not problem.is_warning for problem in problems[earlier_problems:]):
        return result
    required = "" if isinstance(shape, Map) else shape.requires
    missing = [name for name in required.split() if result.get(name) in (None, "", [])]
    problems += [Problem(path, f'"{name}" is missing. Add it.') for name in missing]
    if shape.rule and not missing:
        problems += [problem._replace(path=(*path, *problem.path)) for problem in shape.rule(result)]
    return result


def wrong_type(value: Any, wanted: type) -> str:
    """Return the message for a value that does not have the type `wanted`."""
    found = "nothing" if value is None else _TYPE_NAMES.get(type(value), "something else")
    if wanted is str and isinstance(value, int | float):
        return f"expected text, but YAML reads this as {found}. Put it in quotes."
    if wanted in (int, bool) and isinstance(value, str):
        return f'expected {_TYPE_NAMES[wanted]}, not the text "{value}". Write it without quotes.'
    if wanted is list and value is not None:
        return f'expected a list, not {found}. Begin each item with "- ", or put the items in [ ].'
    return f"expected {_TYPE_NAMES[wanted]}, not {found}. Replace it, or check its indentation."


def text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError(wrong_type(value, str))
    return value


@dataclass(frozen=True)
class OneOf:
    choices: tuple[str, ...]
    #: If this is true, an empty text counts as absent.
    may_be_empty: bool = False

    def __call__(self, value: Any) -> str:
        if text(value) not in self.choices:
            raise ValueError(f'"{value}" is not allowed here. {suggest(value, self.choices)}')
        return str(value)


def one_of(*choices: str, may_be_empty: bool = False) -> OneOf:
    return OneOf(choices, may_be_empty)


def integer(minimum: int, maximum: int = 2**31 - 1) -> Callable[[Any], int]:
    """Return the shape of a whole number from `minimum` to `maximum`, both included."""

    def check(value: Any) -> int:
        if type(value) is not int:
            raise ValueError(wrong_type(value, int))
        if not minimum <= value <= maximum:
            raise ValueError(f"{value} is out of range. Use a number from {minimum} to {maximum}.")
        return value

    return check


def matching(pattern: str, what: str, advice: str) -> Callable[[Any], str]:
    """Return the shape of a text that matches `pattern`. `what` and `advice` go into the error message."""

    def check(value: Any) -> str:
        if not _matches(pattern, text(value)):
            raise ValueError(f'"{value}" is not {what}. {advice}')
        return str(value)

    return check


@parse_cache
def _matches(pattern: str, value: str) -> bool:
    return re.fullmatch(pattern, value) is not None
