"""Every ten seconds, the priority levels that need more seats borrow them from those that do not."""

import math
from collections.abc import Sequence

from apiserver_fake.capacity.flow_schemas import LEVELS, LevelConfiguration

PERIOD_S = 10.0
#: After each period, the smoothed demand keeps this part of its old value. So it halves in about five minutes.
SMOOTHING = 0.977
_ALL_SHARES = sum(level.shares for level in LEVELS.values())


class Demand:
    """This follows the number of seats that a level's requests hold or wait for."""

    def __init__(self) -> None:
        self.seats = 0
        #: These two describe the periods that have ended.
        self.peak = 0
        self.smoothed = 0.0
        self._peak = 0
        self._sum = self._sum_of_squares = 0.0
        self._changed_at = 0.0

    def change(self, seats: int, now: float) -> None:
        elapsed_s = now - self._changed_at
        self._sum += self.seats * elapsed_s
        self._sum_of_squares += self.seats * self.seats * elapsed_s
        self._changed_at = now
        self.seats += seats
        if self.seats > self._peak:
            self._peak = self.seats

    def end_periods(self, count: int, last_end: float) -> None:
        """End `count` periods. The demand did not change in any but the first."""
        self.change(0, last_end - (count - 1) * PERIOD_S)
        mean = self._sum / PERIOD_S
        deviation = math.sqrt(max(0.0, self._sum_of_squares / PERIOD_S - mean**2))
        self._smooth(mean + deviation, periods=1)
        self.peak = self._peak
        if count > 1:
            self._smooth(self.seats, periods=count - 1)
            self.peak = self.seats
        self._peak = self.seats
        self._sum = self._sum_of_squares = 0.0
        self._changed_at = last_end

    def _smooth(self, demand: float, periods: int) -> None:
        self.smoothed = demand + max(0.0, self.smoothed - demand) * SMOOTHING**periods


class Share:
    """This is one level's part of the server's seats."""

    def __init__(self, configuration: LevelConfiguration, server_seats: int) -> None:
        self.nominal = math.ceil(server_seats * configuration.shares / _ALL_SHARES)
        #: The level never lends these.
        self.lower = self.nominal - _round(self.nominal * configuration.lendable_percent / 100)
        self.limit = self.nominal
        self.demand = Demand()


def set_limits(shares: Sequence[Share], seats: int) -> None:
    """Divide `seats` among the levels. A level gets back as many of its own seats as it has lately asked for."""
    own = {share: max(share.lower, min(share.nominal, share.demand.peak)) for share in shares}
    lower_total = sum(share.lower for share in shares)
    own_total = sum(own.values())
    if seats <= own_total:
        part = max(0, seats - lower_total) / max(1, own_total - lower_total)
        for share in shares:
            share.limit = _round(share.lower + part * (own[share] - share.lower))
        return
    # The seats follow the demand in proportion, except for the levels that would then get fewer than their own.
    wanted = {share: max(own[share], share.demand.smoothed) for share in shares}
    while True:
        factor = seats / sum(wanted.values())
        short = [share for share in wanted if factor * wanted[share] < own[share]]
        if not short:
            break
        for share in short:
            share.limit = own[share]
            seats -= own[share]
            del wanted[share]
    for share, demand in wanted.items():
        share.limit = _round(factor * demand)


def _round(seats: float) -> int:
    return math.floor(seats + 0.5)
