"""Tells whether the hosts of a run on the real clock kept up with it."""

import math
from collections.abc import Iterator

from kube_model.duration import format_duration
from kube_model.objects import Obj
from schedlab.state.cluster_state import ClusterState
from schedlab.summary.answer import INFO, WARNING, answer_line
from schedlab_actors.messages import AnyRecord, FellBehind

#: This is the period at which a shard renews its Lease. A longer lag changes what the cluster does.
MAX_LAG_S = 2.0
#: A lag of this length, on each of many messages, is enough to change start-up times.
NOTABLE_LAG_S = 0.5
#: The advice is for a speed at which the same delay would be a lag of this length.
SAFE_LAG_S = 0.25
FELL_BEHIND = "the hosts fell behind the clock"


class ClockLag:
    def __init__(self, state: ClusterState, speed: float) -> None:
        #: This is the longest that a timer or a message was late, in the run's seconds.
        self.worst_s = 0.0
        self._host = ""
        self._speed = speed
        state.subscribe({FellBehind: self._on_fell_behind})

    def warnings(self) -> list[str]:
        effect = "So the run's times are too long, and it can have timeouts that a cluster would not have."
        return [self._describe(effect)] if self.worst_s > MAX_LAG_S else []

    def lines(self) -> Iterator[Obj]:
        if self.worst_s > MAX_LAG_S:
            yield answer_line(WARNING, f"Do not trust this run: {self.warnings()[0]}")
        elif self.worst_s > NOTABLE_LAG_S:
            yield answer_line(INFO, f"In this run, {self._describe('So times of a few seconds can be too long.')}")

    def _describe(self, effect: str) -> str:
        lag, wall = format_duration(self.worst_s), format_duration(self.worst_s / self._speed)
        speed = _rounded_down(self._speed * SAFE_LAG_S / self.worst_s)
        return (
            f"{FELL_BEHIND} by up to {lag}, which is {wall} of real time on {self._host}. {effect} "
            f"Set speed to {speed:g} or less, or use the runtime sim."
        )

    def _on_fell_behind(self, record: AnyRecord) -> None:
        if record.event.lag_s > self.worst_s:
            self.worst_s, self._host = record.event.lag_s, record.event.host


def _rounded_down(number: float) -> float:
    """Keep only the first digit."""
    unit = 10.0 ** math.floor(math.log10(number))
    return number // unit * unit
