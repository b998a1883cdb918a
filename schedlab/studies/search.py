"""Decides which values `find` tries next, and what the results so far show. It runs nothing itself."""

import itertools
from typing import NamedTuple

from schedlab.studies.ranges import WHOLE, Range

#: The first grid has the two ends, and the values that come from halving every gap this many times.
GRID_HALVINGS = 3
#: While every value has the same result, the gaps are halved up to this many times, by that result.
MAX_HALVINGS = {True: 4, False: 5}
#: The values at these multiples of the resolution are tried on both sides of a boundary.
#: Three whole numbers cover every way to divide nodes among three zones.
WHOLE_PROBES = (1, 2, 3)
OTHER_PROBES = (3, 10)
#: After this many values, only the main boundary is made more exact.
MAX_EXPLORED_VALUES = 60


class Boundary(NamedTuple):
    """These two values have different results, and no value between them was tried."""

    passes: float
    fails: float


class Search:
    def __init__(self, values: Range) -> None:
        self.range = values
        #: Maps each value that was tried to whether it passed.
        self.results: dict[float, bool] = {}

    def next_values(self) -> list[float]:
        """Return the values to try next, which can run in parallel. The search is over when there are none.

        Bisection alone cannot see that results are not monotonic. So a grid comes before it, and probes come after it.
        """
        if untried := self._untried(self._grid(GRID_HALVINGS)):
            return untried
        main = self.main_boundary()
        if main is None:
            for halvings in range(GRID_HALVINGS, MAX_HALVINGS[self.results[self.range.low]]):
                if untried := self._untried(self._grid(halvings + 1)):
                    return untried
            return []
        if len(self.results) >= MAX_EXPLORED_VALUES:
            return self._middles([main])
        boundaries = self.boundaries()
        probes = [value for boundary in boundaries for value in self._probes(boundary)]
        return self._middles(boundaries) or self._untried(probes)

    def boundaries(self) -> list[Boundary]:
        """Return every boundary, from the lowest to the highest."""
        return [
            Boundary(below, above) if self.results[below] else Boundary(above, below)
            for below, above in itertools.pairwise(sorted(self.results))
            if self.results[below] != self.results[above]
        ]

    def main_boundary(self) -> Boundary | None:
        """Return the boundary nearest to the only end that passes, or else the lowest boundary."""
        boundaries = self.boundaries()
        if not boundaries:
            return None
        only_high_passes = self.results[self.range.high] and not self.results[self.range.low]
        return boundaries[-1] if only_high_passes else boundaries[0]

    def stretches(self) -> list[tuple[bool, list[float]]]:
        """Return the values that were tried, in order, grouped with their neighbours of the same result."""
        groups = itertools.groupby(sorted(self.results), key=self.results.__getitem__)
        return [(passed, list(values)) for passed, values in groups]

    def _grid(self, halvings: int) -> list[float]:
        values = [self.range.low, self.range.high]
        for _ in range(halvings):
            middles = itertools.starmap(self.range.between, itertools.pairwise(values))
            values = sorted([*values, *(middle for middle in middles if middle is not None)])
        return values

    def _middles(self, boundaries: list[Boundary]) -> list[float]:
        middles = (self.range.between(*sorted(boundary)) for boundary in boundaries)
        return [middle for middle in middles if middle is not None]

    def _probes(self, boundary: Boundary) -> list[float]:
        """Return values on both sides of a boundary, a little further out than its own two."""
        below, above = sorted(boundary)
        resolution = self.range.resolution(above)
        probes = []
        for multiple in WHOLE_PROBES if self.range.kind is WHOLE else OTHER_PROBES:
            distance = multiple * resolution
            probes += [self.range.rounded(value, resolution / 2) for value in (below - distance, above + distance)]
        return [value for value in probes if self.range.low < value < self.range.high]

    def _untried(self, values: list[float]) -> list[float]:
        return sorted(set(values) - self.results.keys())
