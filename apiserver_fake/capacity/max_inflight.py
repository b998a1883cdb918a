"""Without priority and fairness, all requests share one set of seats, and none waits for a seat."""

import math
from collections.abc import Callable

from apiserver_fake.capacity.flow_schemas import EXEMPT
from apiserver_fake.capacity.ticket import Refuse, Ticket


class MaxInFlight:
    """Watches and exempt requests need no seat. Upstream: WithMaxInFlightLimit."""

    def __init__(self, seats: int | None, run: Callable[[Ticket], None], refuse: Refuse) -> None:
        self._free_seats = seats or math.inf
        self._run = run
        self._refuse = refuse

    def admit(self, ticket: Ticket) -> None:
        if ticket.is_watch or ticket.level == EXEMPT:
            ticket.seats = 0
        if ticket.seats > self._free_seats:
            self._refuse(ticket, "concurrency-limit", 1)
            return
        self._free_seats -= ticket.seats
        self._run(ticket)

    def release(self, ticket: Ticket) -> None:
        self._free_seats += ticket.seats
