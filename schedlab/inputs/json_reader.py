"""Reads JSON, which is much faster than reading the same text as YAML. That matters for the dump of a large cluster."""

import json
import math
import re
from collections import Counter
from typing import Any, NamedTuple

import msgspec

from schedlab.inputs.numbers import fits_in_64_bits

MAX_DEPTH = 100

_NOT_SPACE = re.compile(r"\S")
_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"')
_LONG_NUMBER = re.compile(r"[0-9]{19}")


class BrokenJson(Exception):
    """The arguments are a line's number and what is wrong there."""


class JsonValues(NamedTuple):
    values: list[Any]
    repeated_keys: list[str]
    #: These whole numbers do not fit in 64 bits.
    large_numbers: list[str]


def read_json(text: str, trusted: bool) -> JsonValues | None:
    """Read one JSON value, or several in a row as jq writes them. Return None for any other text.

    Raise BrokenJson if a value after the first is not valid, since the text cannot be YAML then either.
    """
    try:
        value = msgspec.json.decode(text)
        if trusted:
            return JsonValues([value], [], [])
        # If there are fewer keys than colons outside strings, a key was repeated.
        without_strings = _STRING.sub("", text)
        if _count_keys(value) == without_strings.count(":") and not _LONG_NUMBER.search(without_strings):
            return JsonValues([value], [], [])
    except (msgspec.DecodeError, RecursionError, ValueError):
        pass  # The slower decoder takes more.
    try:
        return _read_stream(text)
    except (ValueError, RecursionError):
        return None


def _read_stream(text: str) -> JsonValues:
    found = JsonValues([], [], [])

    def read_map(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        fields = dict(pairs)
        if len(fields) < len(pairs):
            found.repeated_keys.extend(key for key, uses in Counter(key for key, _ in pairs).items() if uses > 1)
        return fields

    def read_integer(digits: str) -> int:
        if fits_in_64_bits(digits):
            return int(digits)
        found.large_numbers.append(digits)
        return int(digits[:100])

    decoder = json.JSONDecoder(
        object_pairs_hook=read_map, parse_int=read_integer, parse_float=_finite, parse_constant=_finite
    )
    position = 0
    while start := _NOT_SPACE.search(text, position):
        try:
            value, position = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            if found.values and start[0] == "{":
                raise BrokenJson(error.lineno, error.msg) from None
            raise
        _count_keys(value)  # This checks the depth.
        msgspec.json.encode(value)  # This refuses an escape that is only half of a character.
        found.values.append(value)
    return found


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a number of JSON")
    return number


def _count_keys(value: Any, depth: int = 0) -> int:
    """Count the keys of all the maps in `value`. Raise ValueError if it is nested too deeply."""
    if depth > MAX_DEPTH:
        raise ValueError("nested too deeply")
    if type(value) is dict:
        return len(value) + sum(_count_keys(item, depth + 1) for item in value.values() if type(item) in (dict, list))
    if type(value) is list:
        return sum(_count_keys(item, depth + 1) for item in value if type(item) in (dict, list))
    return 0
