"""Computes the mean of a figure over the seeds of each cell, with its 95% confidence interval."""

import functools
import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

CONFIDENCE = 0.95


class Estimate(NamedTuple):
    #: This is None if no seed has a value.
    mean: float | None
    #: The confidence interval reaches this far on each side of the mean. It is None with fewer than two values.
    margin: float | None
    #: This many of the seeds have a value.
    known: int
    seeds: int

    @classmethod
    def of(cls, values: Sequence[float | None]) -> "Estimate":
        """Estimate the mean from one value for each seed. A seed whose value is None is left out."""
        known = [value for value in values if value is not None]
        mean = float(statistics.mean(known)) if known else None
        margin = None
        if len(known) > 1:
            margin = critical_t(len(known) - 1) * statistics.stdev(known) / math.sqrt(len(known))
        return cls(mean, margin, len(known), len(values))

    @property
    def interval(self) -> tuple[float, float] | None:
        if self.mean is None or self.margin is None:
            return None
        return self.mean - self.margin, self.mean + self.margin


@functools.cache
def critical_t(degrees: int) -> float:
    """Return the value that the size of Student's t stays below with the probability CONFIDENCE.

    With t = sqrt(degrees) * tan(angle), the density of the angle is proportional to cos(angle) ** (degrees - 1).
    """
    angles = np.linspace(0, math.pi / 2, 200_001)
    density = np.cos(angles) ** (degrees - 1)
    areas = np.cumsum(density[:-1] + density[1:])
    angle = np.interp(CONFIDENCE * areas[-1], areas, angles[1:])
    return math.sqrt(degrees) * math.tan(angle)
