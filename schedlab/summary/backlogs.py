"""Decides which of several throughput limits in a row a wait belongs to."""

from typing import NamedTuple

from schedlab.summary import causes
from schedlab.summary.causes import Cause, Spent


class Backlog(NamedTuple):
    """A pod reached a throughput limit at `reached_at`, and the limit had been fully used since `since`."""

    cause: Cause
    since: float
    reached_at: float


def charge_backlogs(spent: Spent, backlogs: tuple[Backlog, ...], wanted_at: float) -> None:
    """Move a replica's wait from an earlier limit to a later one that was fully used during that wait.

    If it had passed the earlier limit sooner, it would only have waited longer at the later one. So the later limit is
    the one to raise.
    """
    for cause, since, reached_at in backlogs:
        movable_s = reached_at - max(since, wanted_at)
        for earlier in reversed(causes.THROUGHPUT_LIMITS[: causes.THROUGHPUT_LIMITS.index(cause)]):
            if movable_s > 0 and earlier in spent:
                moved_s = min(movable_s, spent[earlier])
                spent[earlier] -= moved_s
                spent[cause] = spent.get(cause, 0.0) + moved_s
                movable_s -= moved_s
