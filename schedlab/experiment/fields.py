"""Defines the types of the experiment file's fields."""

import math
from collections.abc import Callable, Iterable
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator, WithJsonSchema, model_validator
from pydantic.alias_generators import to_camel

from kube_model import shapes
from kube_model.duration import parse_duration
from kube_model.schemas import common
from kube_model.shapes import Map, Problem, Shape
from kube_model.taints import Taint
from schedlab.inputs.numbers import as_integer, as_number

MAX_COUNT = 10_000_000


class FieldProblems(ValueError):
    """A validator found problems. Their paths are relative to the field that it was validating."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(problems)


class Section(BaseModel):
    """A map in the experiment file. Its keys are camelCase, an unknown key is an error, and null means left out."""

    model_config = ConfigDict(alias_generator=to_camel, frozen=True, strict=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _only_known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            raise ValueError(shapes.wrong_type(given, dict))
        keys = [field.alias or name for name, field in cls.model_fields.items()]
        if unknown := [key for key in given if key not in keys]:
            raise FieldProblems(Problem((key,), f"unknown key. {shapes.suggest(key, keys)}") for key in unknown)
        return {key: value for key, value in given.items() if value is not None}


def checked(shape: Shape, schema: dict[str, Any], write: Callable[[Any], Any] = lambda value: value) -> tuple[Any, ...]:
    """Return the annotations for a field: `shape` validates it, `schema` documents it, and `write` serializes it."""

    def validate(value: Any) -> Any:
        problems: list[Problem] = []
        cleaned = shapes.validate_shape(value, shape, problems)
        if errors := [problem for problem in problems if not problem.is_warning]:
            raise FieldProblems(errors)
        return cleaned

    return PlainValidator(validate), PlainSerializer(write), WithJsonSchema(schema)


def write_duration(seconds: float) -> str | float:
    """Serialize a duration without rounding, so that the experiment in a run folder gives the same run."""
    text = f"{seconds * 1000:g}ms" if 0 < seconds < 1 else f"{seconds:g}s"
    if "e" not in text and parse_duration(text) == seconds:
        return text
    return seconds


def whole_number(minimum: int, maximum: int) -> Callable[[Any], int]:
    """Return a check for a whole number in this range. The check also accepts spellings such as 1e3 and 4.0."""
    check = shapes.integer(minimum, maximum)
    return lambda value: check(as_integer(value))


def read_duration(value: Any) -> float:
    """Return the seconds in a duration such as 250ms, or in a number."""
    return parse_duration(as_number(value))


def _number(value: Any) -> float:
    value = as_number(value)
    if type(value) not in (int, float):
        raise ValueError(shapes.wrong_type(value, float))
    return value  # type: ignore[no-any-return]


def _positive(value: Any) -> float:
    number = _number(value)
    if not 0 < number < math.inf:
        raise ValueError(f"{number} is out of range. Use a number above 0.")
    return number


def _not_negative(value: Any) -> float:
    number = _number(value)
    if not 0 <= number < math.inf:
        raise ValueError(f"{value} is out of range. Use 0 or more.")
    return number


def _positive_duration(value: Any) -> float:
    if not (seconds := read_duration(value)):
        raise ValueError("this cannot be 0. Use a longer time.")
    return seconds


def _or_word(
    word: str, check: Callable[[Any], Any], schema: dict[str, Any], write: Callable[[Any], Any] = lambda value: value
) -> tuple[Any, ...]:
    """Return the annotations for a field that takes a value, or a word such as `unlimited` that stands for None."""

    def validate(value: Any) -> Any:
        if value == word:
            return None
        try:
            return check(value)
        except ValueError as error:
            if isinstance(value, str) and shapes.nearest(value, [word]):
                raise ValueError(f'"{value}" is not allowed here. Did you mean "{word}"?') from None
            raise ValueError(f'{error} Or write "{word}".') from None

    return checked(
        validate, {"anyOf": [schema, {"const": word}]}, lambda value: word if value is None else write(value)
    )


def _taint(value: Any, shape: Shape = common.TAINT) -> str:
    problems: list[Problem] = []
    shapes.validate_shape(Taint.from_text(shapes.text(value)).as_object(), shape, problems)
    if problems:
        raise ValueError(f"{problems[0].message} A taint is written key=value:Effect, as in spot=true:NoSchedule.")
    return str(value)


def _taint_to_remove(value: Any) -> str:
    return _taint(shapes.text(value).removesuffix("-"), shapes.Partial(common.TAINT.fields, requires="key"))


_TEXT = {"type": "string"}
_WHOLE = {"type": "integer", "minimum": 0}
_DURATION = {"type": ["string", "number"], "title": "duration"}
_ABOVE_ZERO = {"type": "number", "exclusiveMinimum": 0}
_HOSTS = _WHOLE | {"minimum": 1, "maximum": 256}
_positive_count = whole_number(1, MAX_COUNT)

Duration = Annotated[float, *checked(read_duration, _DURATION, write_duration)]
Period = Annotated[float, *checked(_positive_duration, _DURATION, write_duration)]
DurationOrNever = Annotated[float | None, *_or_word("never", _positive_duration, _DURATION, write_duration)]
Count = Annotated[int, *checked(whole_number(0, MAX_COUNT), _WHOLE)]
PositiveCount = Annotated[int, *checked(_positive_count, _WHOLE | {"minimum": 1})]
Seed = Annotated[int, *checked(whole_number(-(2**63), 2**63 - 1), {"type": "integer"})]
CountOrUnlimited = Annotated[int | None, *_or_word("unlimited", _positive_count, _WHOLE | {"minimum": 1})]
HostCount = Annotated[int, *checked(whole_number(1, 256), _HOSTS)]
HostsOrAuto = Annotated[int | None, *_or_word("auto", whole_number(1, 256), _HOSTS)]
Positive = Annotated[float, *checked(_positive, _ABOVE_ZERO)]
NotNegative = Annotated[float, *checked(_not_negative, {"type": "number", "minimum": 0})]
Rate = Annotated[float | None, *_or_word("unlimited", _positive, _ABOVE_ZERO)]
Percent = Annotated[int, *checked(whole_number(0, 100), _WHOLE | {"maximum": 100})]
Quantity = Annotated[str, *checked(common.quantity, {"type": ["string", "number"], "title": "quantity"})]
Flag = Annotated[bool, *checked(bool, {"type": "boolean"})]
Text = Annotated[str, *checked(str, _TEXT)]
ShortName = Annotated[str, *checked(common.dns_label, _TEXT)]
LabelValue = Annotated[str, *checked(common.label_value, _TEXT)]
Labels = Annotated[dict[str, str], *checked(common.LABELS, {"type": "object", "additionalProperties": _TEXT})]
AnyMap = Annotated[dict[str, Any], *checked(dict, {"type": "object"})]
Amounts = Annotated[dict[str, str], *checked(Map(common.quantity, common.resource_name), {"type": "object"})]
TaintText = Annotated[str, *checked(_taint, _TEXT)]
UntaintText = Annotated[str, *checked(_taint_to_remove, _TEXT)]


def for_each_shard(field: Any) -> tuple[Any, ...]:
    """Return the annotations for a field that takes one value of the type `field`, or a list with one a shard."""
    validator, serializer, documented = field.__metadata__

    def validate(value: Any) -> Any:
        if isinstance(value, dict) and value and all(str(key).isdecimal() for key in value):
            raise ValueError("this has one value for all shards. To set one shard's, first make it a list.")
        if not isinstance(value, list):
            return validator.func(value)
        values, problems = [], []
        for index, item in enumerate(value):
            try:
                values.append(validator.func(item))
            except FieldProblems as error:
                problems += [problem._replace(path=(index, *problem.path)) for problem in error.problems]
        if problems:
            raise FieldProblems(problems)
        return values

    def write(value: Any) -> Any:
        return list(map(serializer.func, value)) if isinstance(value, list) else serializer.func(value)

    schema = {"anyOf": [documented.json_schema, {"type": "array", "items": documented.json_schema}]}
    return PlainValidator(validate), PlainSerializer(write), WithJsonSchema(schema)


def choice(*words: str) -> tuple[Any, ...]:
    """Return the annotations for a field that takes one of `words`."""
    return checked(shapes.one_of(*words), {"enum": list(words)})
