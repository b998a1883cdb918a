"""API Priority and Fairness gives each priority level its own seats, and queues that treat its flows fairly."""

import itertools
import math
from collections.abc import Callable
from functools import lru_cache
from heapq import heappop, heappush
from random import Random

from apiserver_fake.capacity import borrowing
from apiserver_fake.capacity.borrowing import Demand, Share
from apiserver_fake.capacity.costs import Capacity
from apiserver_fake.capacity.flow_schemas import EXEMPT, LEVELS, QUEUE_LENGTH_LIMIT, LevelConfiguration
from apiserver_fake.capacity.retry_after import RetryAfter
from apiserver_fake.capacity.ticket import Refuse, Ticket
from schedlab_actors.context import Context, Timer

#: This is the sum of the defaults of --max-requests-inflight and --max-mutating-requests-inflight.
DEFAULT_SEATS = 600
#: A slow server has only as many seats as it can serve writes in this time. With more, seats would protect no level.
MAX_SEATED_WORK_S = 2.0
#: A list takes one seat for this many objects, but at most this part of its level's seats.
OBJECTS_PER_SEAT = 100
MAX_SHARE_OF_ONE_REQUEST = 0.15
#: A request waits for a seat for at most this part of its timeout.
WAIT_SHARE_OF_TIMEOUT = 0.25


def default_seats(capacity: Capacity) -> int:
    if not capacity.write_s:
        return DEFAULT_SEATS
    return max(capacity.workers, min(DEFAULT_SEATS, round(MAX_SEATED_WORK_S * capacity.workers / capacity.write_s)))


class PriorityAndFairness:
    def __init__(self, ctx: Context, seats: int, run: Callable[[Ticket], None], refuse: Refuse) -> None:
        self._levels = {
            name: _Level(ctx, configuration, seats, run, refuse, self._adjust_limits)
            for name, configuration in LEVELS.items()
        }
        self._now = ctx.now
        self._seats = seats
        self._run = run
        self._exempt = Demand()
        self._period_ends_at = borrowing.PERIOD_S
        self._set_limits()

    def admit(self, ticket: Ticket) -> None:
        now = self._adjust_limits()
        if ticket.level == EXEMPT:
            self._exempt.change(+ticket.seats, now)
            self._run(ticket)
        else:
            self._levels[ticket.level].admit(ticket, now)

    def release(self, ticket: Ticket) -> None:
        now = self._adjust_limits()
        if ticket.level == EXEMPT:
            self._exempt.change(-ticket.seats, now)
        else:
            self._levels[ticket.level].release(ticket, now)

    def _adjust_limits(self) -> float:
        """End the periods that have passed, and return the time. This needs no timer, so quiet time costs nothing."""
        now = self._now()
        if now >= self._period_ends_at:
            count = int((now - self._period_ends_at) // borrowing.PERIOD_S) + 1
            self._period_ends_at += count * borrowing.PERIOD_S
            for demand in (self._exempt, *(level.share.demand for level in self._levels.values())):
                demand.end_periods(count, self._period_ends_at - borrowing.PERIOD_S)
            self._set_limits()
        return now

    def _set_limits(self) -> None:
        borrowing.set_limits([level.share for level in self._levels.values()], self._seats - self._exempt.peak)
        for level in self._levels.values():
            level.dispatch()


class _Level:
    """The request that begins first in virtual time gets the next seat, so each busy queue gets equal work done."""

    def __init__(
        self,
        ctx: Context,
        configuration: LevelConfiguration,
        seats: int,
        run: Callable[[Ticket], None],
        refuse: Refuse,
        adjust_limits: Callable[[], float],
    ) -> None:
        """`adjust_limits` brings the limits of all levels up to date, and returns the time."""
        self._adjust_limits = adjust_limits
        self.share = Share(configuration, seats)
        self._ctx = ctx
        self._configuration = configuration
        self._run = run
        self._refuse = refuse
        nominal = self.share.nominal
        self._max_seats = max(1, min(math.ceil(nominal * MAX_SHARE_OF_ONE_REQUEST), nominal // configuration.hand_size))
        self._taken_seats = 0
        self._queue_lengths = [0] * configuration.queues
        #: Each queue's last request ends at this virtual time. Virtual time counts the work given to a queue.
        self._queue_ends = [0.0] * configuration.queues
        self._virtual_time = 0.0
        self._order = itertools.count()
        #: This heap has the waiting tickets by virtual time. It may still have some that have timed out.
        self._heap: list[tuple[float, int, Ticket]] = []
        #: This has the queue of each waiting ticket, and the timer that ends its wait.
        self._waiting: dict[Ticket, tuple[int, Timer]] = {}
        self._retry_after = RetryAfter()

    def admit(self, ticket: Ticket, now: float) -> None:
        if ticket.objects:
            ticket.seats = min(self._max_seats, math.ceil(ticket.objects / OBJECTS_PER_SEAT))
        if not self._waiting and self._has_seats_for(ticket):
            self.share.demand.change(+ticket.seats, now)
            self._seat(ticket)
            return
        queue = min(_hand(ticket.flow, self._configuration), key=self._queue_lengths.__getitem__)
        if self._queue_lengths[queue] >= QUEUE_LENGTH_LIMIT:
            self._refuse(ticket, "queue-full", self._retry_after.for_refusal(now))
            return
        self.share.demand.change(+ticket.seats, now)
        begins_at = max(self._virtual_time, self._queue_ends[queue])
        self._queue_ends[queue] = begins_at + _virtual_work(ticket)
        self._queue_lengths[queue] += 1
        heappush(self._heap, (begins_at, next(self._order), ticket))
        wait_s = ticket.timeout_s * WAIT_SHARE_OF_TIMEOUT
        timer = self._ctx.call_later(wait_s, self._time_out, ticket, background=ticket.is_background)
        self._waiting[ticket] = queue, timer

    def release(self, ticket: Ticket, now: float) -> None:
        self._taken_seats -= ticket.seats
        self.share.demand.change(-ticket.seats, now)
        self.dispatch()

    def dispatch(self) -> None:
        """Give seats to the waiting requests, for as long as the next one fits."""
        while self._heap:
            begins_at, _, ticket = self._heap[0]
            if ticket in self._waiting:
                if not self._has_seats_for(ticket):
                    return
                self._virtual_time = begins_at
                self._leave_queue(ticket)
                self._seat(ticket)
            heappop(self._heap)

    def _has_seats_for(self, ticket: Ticket) -> bool:
        return not self._taken_seats or self._taken_seats + ticket.seats <= self.share.limit

    def _seat(self, ticket: Ticket) -> None:
        self._taken_seats += ticket.seats
        self._run(ticket)

    def _leave_queue(self, ticket: Ticket) -> int:
        queue, timer = self._waiting.pop(ticket)
        self._queue_lengths[queue] -= 1
        timer.cancel()
        return queue

    def _time_out(self, ticket: Ticket) -> None:
        now = self._adjust_limits()
        if ticket not in self._waiting:
            return  # The new limits have just given it a seat.
        # The queue does not pay for work that it did not get.
        self._queue_ends[self._leave_queue(ticket)] -= _virtual_work(ticket)
        self.share.demand.change(-ticket.seats, now)
        self._refuse(ticket, "time-out", self._retry_after.for_refusal(now))
        self.dispatch()


def _virtual_work(ticket: Ticket) -> float:
    """Return how far a request moves its queue in virtual time. Requests that cost nothing still take turns."""
    return ticket.seats * max(ticket.cost_s, 1e-6)


@lru_cache(maxsize=8192)
def _hand(flow: str, configuration: LevelConfiguration) -> list[int]:
    """Return the queues that a flow may use. Two flows rarely share all of theirs, which is called shuffle sharding."""
    return Random(flow).sample(range(configuration.queues), configuration.hand_size)
