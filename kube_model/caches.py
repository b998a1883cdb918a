"""This module keeps track of the parse caches, which all actors of a process share.

A cache maps an input to its parsed value, so clearing one never changes a result.
They are cleared when a run ends, so that its objects do not stay in memory.
"""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import TypeVar, cast

F = TypeVar("F", bound=Callable[..., object])

MAX_ENTRIES = 4096

_clear_functions: list[Callable[[], None]] = []


def parse_cache(function: F) -> F:
    """Decorate a pure function, so that it remembers its recent results until the run ends."""
    cached = lru_cache(maxsize=MAX_ENTRIES)(function)
    register_cache(cached.cache_clear)
    return cast(F, cached)


def remembers_last_call(function: F) -> F:
    """Decorate a pure function of maps and lists, so that a call that equals the previous one gets the same result.

    The pods of one template go through the same steps one after another. They then share the result and its memory.
    Nobody may change the arguments or the result afterwards. The order of keys does not count in the comparison.
    """
    last: list[tuple[tuple[object, ...], object] | None] = [None]

    def clear() -> None:
        last[0] = None

    @wraps(function)
    def remembering(*arguments: object) -> object:
        known = last[0]  # Read it only once: a run on another thread may replace it at any moment.
        if known is None or known[0] != arguments:
            last[0] = known = arguments, function(*arguments)
        return known[1]

    register_cache(clear)
    return cast(F, remembering)


def register_cache(clear: Callable[[], None]) -> None:
    """Register the function that clears a cache of another kind."""
    _clear_functions.append(clear)


def clear_parse_caches() -> None:
    for clear in _clear_functions:
        clear()
