"""An Indexed Job writes its sets of completion indexes as ranges, such as "1,3-5"."""

import bisect
import re
from collections.abc import Iterable, Iterator
from operator import attrgetter


class IndexSet:
    """This set never changes. Its size in memory follows the number of ranges, and not the number of indexes."""

    def __init__(self, ranges: Iterable[range] = ()) -> None:
        self._ranges: list[range] = []
        for span in sorted(filter(None, ranges), key=attrgetter("start")):
            if self._ranges and span.start <= self._ranges[-1].stop:
                last = self._ranges.pop()
                self._ranges.append(range(last.start, max(last.stop, span.stop)))
            else:
                self._ranges.append(span)

    @classmethod
    def parse(cls, text: str, completions: int) -> "IndexSet":
        """Return the indexes in `text` that are below `completions`. Parts that cannot be read are left out."""
        spans = filter(None, map(parse_range, text.split(",")))
        return cls(range(span.start, min(span.stop, completions)) for span in spans)

    def __len__(self) -> int:
        return sum(map(len, self._ranges))

    def __contains__(self, index: int) -> bool:
        position = bisect.bisect_right(self._ranges, index, key=attrgetter("start"))
        return position > 0 and index in self._ranges[position - 1]

    def __or__(self, other: "IndexSet") -> "IndexSet":
        return IndexSet([*self._ranges, *other._ranges])

    def __str__(self) -> str:
        """Write a range only for three or more indexes in a row, as Kubernetes does."""
        parts = (f"{span[0]}-{span[-1]}" if len(span) > 2 else ",".join(map(str, span)) for span in self._ranges)
        return ",".join(parts)

    def with_indexes(self, indexes: Iterable[int]) -> "IndexSet":
        return IndexSet([*self._ranges, *(range(index, index + 1) for index in indexes)])

    def count_shared(self, other: "IndexSet") -> int:
        """Return how many indexes are in both sets."""
        return len(self) + len(other) - len(self | other)

    def missing_below(self, completions: int) -> Iterator[int]:
        """Yield the indexes below `completions` that are not in the set, lowest first."""
        start = 0
        for span in self._ranges:
            yield from range(start, min(span.start, completions))
            start = span.stop
        yield from range(start, completions)


def parse_range(text: str) -> range | None:
    """Return the indexes of "3" or "3-5", or None if `text` has neither form."""
    match = re.fullmatch(r"([0-9]{1,10})(?:-([0-9]{1,10}))?", text)
    return range(int(match[1]), int(match[2] or match[1]) + 1) if match else None
