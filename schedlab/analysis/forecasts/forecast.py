"""Defines a forecast, and the two forms that it has when a fault causes no further change."""

import math
from typing import NamedTuple


class Forecast(NamedTuple):
    text: str
    #: This is when the first sentence of the text comes true. It is None if the text gives the reason for no time.
    at: float | None = None


def lasting(effect: str, until: float, afterwards: str = "") -> Forecast:
    """Return the forecast for a fault whose effect stays the same until it ends. `effect` begins in lower case."""
    if until < math.inf:
        return Forecast(sentences("The fault ends.", afterwards, f"Until then, {effect}"), until)
    return Forecast(f"No change is due. Until the fault is healed, {effect}")


def sentences(*parts: str) -> str:
    return " ".join(filter(None, parts))
