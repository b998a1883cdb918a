"""Type names and helpers for NumPy arrays."""

from collections.abc import Hashable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Array = NDArray[Any]
#: Scores are whole numbers of any width. The busiest plugins use SMALL_SCORE, because small items are faster to add.
Scores = NDArray[np.signedinteger[Any]]
SMALL_SCORE = np.int16

K = TypeVar("K", bound=Hashable)


def grown(array: Array, size: int) -> Array:
    """Return a copy of the array, padded with zeros to `size` items."""
    larger = np.zeros(size, array.dtype)
    larger[: len(array)] = array
    return larger


def evict_if_full(memo: dict[K, Any], row_count: int) -> None:
    """Delete the oldest entry of a full memo. The limit keeps a memo of columns to some tens of megabytes."""
    max_entries = max(64, min(2048, 2**23 // row_count))
    if len(memo) >= max_entries:
        del memo[next(iter(memo))]
