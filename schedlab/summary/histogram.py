"""A histogram gives percentiles in bounded memory."""

import math
from collections import Counter, defaultdict

#: Each bucket is wider than the one before by this factor, which bounds a percentile's error.
BUCKET_GROWTH = 1.001
MIN_VALUE = 1e-6
_BUCKETS_PER_DOUBLING = 1 / math.log2(BUCKET_GROWTH)


class Histogram:
    def __init__(self, *parts: "Histogram") -> None:
        """Start with the values of `parts`."""
        self._counts: defaultdict[int, int] = defaultdict(int)
        self._max_in_bucket: dict[int, float] = {}
        self._last_value, self._last_bucket = math.nan, 0
        for part in parts:
            for bucket, value in part._max_in_bucket.items():
                self.add(value, part._counts[bucket])

    @property
    def count(self) -> int:
        return sum(self._counts.values())

    def add(self, value: float, count: int = 1) -> None:
        if value == self._last_value:  # Many requests take exactly the same time.
            self._counts[self._last_bucket] += count
            return
        bucket = int(math.log2(value / MIN_VALUE) * _BUCKETS_PER_DOUBLING) if value > MIN_VALUE else 0
        self._counts[bucket] += count
        if value >= self._max_in_bucket.get(bucket, -math.inf):
            self._max_in_bucket[bucket] = value
        self._last_value, self._last_bucket = value, bucket

    def add_all(self, values: list[float]) -> None:
        for value, count in Counter(values).items():
            self.add(value, count)

    def percentile(self, percent: float) -> float | None:
        """Return the nearest-rank percentile, which is one of the added values, or None if there are none."""
        rank = math.ceil(self.count * percent / 100)
        for bucket in sorted(self._counts):
            rank -= self._counts[bucket]
            if rank <= 0:
                return self._max_in_bucket[bucket]
        return None

    def figures(self) -> dict[str, float | None]:
        """Return the percentiles that a summary gives for a time."""
        return {
            "p50Seconds": rounded(self.percentile(50)),
            "p99Seconds": rounded(self.percentile(99)),
            "maxSeconds": rounded(self.percentile(100)),
        }


def rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 6)
