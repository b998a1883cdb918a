"""Converts numbers in exponent notation, such as `1e-05` and `1e6`.

YAML 1.2, JSON and Kubernetes read these as numbers, but YAML 1.1 reads them as text. People also use them as text:
`1e5` is a valid label value, and the quantity `1e3` keeps its spelling. So the YAML reader leaves them as text,
and each field that needs a number converts them with the functions here.
"""

import decimal
import re
from collections.abc import Sequence
from typing import Any

from kube_model.shapes import Path, Problem, wrong_type

EXPONENT_NOTATION = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)[eE](?P<sign>[-+]?)[0-9]+")


def fits_in_64_bits(digits: str) -> bool:
    """Return whether the whole number with these decimal digits can be sent between hosts."""
    return len(digits.lstrip("+-0")) <= 20 and -(2**63) <= decimal.Decimal(digits) < 2**64


def too_large(digits: str) -> str:
    shown = digits if len(digits) <= 60 else f"{digits[:60]}…"
    return f"the number {shown} does not fit in 64 bits. Use a smaller one, or put it in quotes if it is text."


def as_number(value: Any) -> Any:
    """Convert text in exponent notation to a float. Return any other value unchanged."""
    if isinstance(value, str) and EXPONENT_NOTATION.fullmatch(value):
        return float(value)
    return value


def as_integer(value: Any) -> Any:
    """Convert a whole number such as `1e3` or `4.0` to an int. Treat any other value as `as_number` does."""
    number = as_number(value)
    if isinstance(number, float) and number.is_integer():
        return int(number)
    return number


def with_integers(tree: Any, problems: Sequence[Problem]) -> Any:
    """Return `tree` with `as_integer` applied wherever one of its `problems` asks for a whole number."""
    for problem in problems:
        tree = _with_integer_at(tree, problem.path, problem.message)
    return tree


def _with_integer_at(tree: Any, path: Path, message: str) -> Any:
    if not path:
        return as_integer(tree) if message == wrong_type(tree, int) else tree
    if not isinstance(tree, list) and not (isinstance(tree, dict) and path[0] in tree):
        return tree
    changed: Any = tree.copy()  # YAML anchors may share this part of the tree.
    changed[path[0]] = _with_integer_at(changed[path[0]], path[1:], message)
    return changed


def in_scheduler_config(text: str, keys: Sequence[str]) -> Any:
    """Convert unquoted `text` if the map keys that lead to it name a number in a KubeSchedulerConfiguration.

    The args of a plugin have no declared types. There, an exponent with a sign marks a number, since programs always
    write the sign. Text such as the commit hash `1234e56` stays text.
    """
    if list(keys[-2:]) in (["clientConnection", "qps"], ["clientConnection", "burst"]):
        return as_integer(text)
    match = EXPONENT_NOTATION.fullmatch(text)
    if match and match["sign"] and "pluginConfig" in keys and "args" in keys:
        return float(text)
    return text
