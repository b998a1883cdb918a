"""Takes each ticket from a seat to a worker and on to its answer, and traces how that went."""

from collections import defaultdict

from apiserver_fake.capacity.costs import Capacity
from apiserver_fake.capacity.fairness import PriorityAndFairness, default_seats
from apiserver_fake.capacity.flow_schemas import EXEMPT
from apiserver_fake.capacity.max_inflight import MaxInFlight
from apiserver_fake.capacity.ticket import Ticket
from apiserver_fake.capacity.workers import Job, Workers
from kube_model.trace import SERVED, TIMED_OUT, CapacitySet, RequestEnded
from schedlab_actors.context import Context
from schedlab_actors.link import REQUEST_TIMEOUT_S

#: The server drops a request just before its client's timeout, so that an answer still arrives in time.
DROP_AFTER_S = REQUEST_TIMEOUT_S - 0.5


class Service:
    def __init__(self, ctx: Context, capacity: Capacity, seats: int | None, *, fairness: bool) -> None:
        self.ctx = ctx
        self.capacity = capacity
        self.workers = Workers(ctx, capacity.workers)
        #: This counts the tickets that wait for a seat or a worker, by priority level.
        self.waiting: defaultdict[str, int] = defaultdict(int)
        #: The last exempt request ends at this time.
        self.exempt_until = 0.0
        self._seats: PriorityAndFairness | MaxInFlight
        if fairness:
            seats = seats or default_seats(capacity)
            self._seats = PriorityAndFairness(ctx, seats, self._give_to_workers, self._refuse)
        else:
            self._seats = MaxInFlight(seats, self._give_to_workers, self._refuse)
        ctx.emit(CapacitySet(capacity.workers, seats, fairness))

    def submit(self, ticket: Ticket) -> None:
        self.waiting[ticket.level] += 1
        self._seats.admit(ticket)

    def finish(self, ticket: Ticket, outcome: str, began_at: float, ended_at: float) -> None:
        self._trace(ticket, outcome, began_at, ended_at)
        self._seats.release(ticket)
        ticket.answer(outcome, 0)

    def _give_to_workers(self, ticket: Ticket) -> None:
        # A renewal can be submitted a moment after it was due. It then keeps its place in time.
        is_on_time = ticket.is_renewal and not self.workers.busy
        self.workers.submit(_RequestJob(self, ticket), ticket.arrived_at if is_on_time else self.ctx.clock.time)

    def _refuse(self, ticket: Ticket, reason: str, retry_after_s: int) -> None:
        self.waiting[ticket.level] -= 1
        now = self.ctx.clock.time
        self._trace(ticket, reason, now, now, retry_after_s)
        ticket.answer(reason, retry_after_s)

    def _trace(self, ticket: Ticket, outcome: str, began_at: float, ended_at: float, retry_after_s: int = 0) -> None:
        self.ctx.emit(
            RequestEnded(
                client=ticket.client,
                level=ticket.level,
                outcome=outcome,
                waited_s=began_at - ticket.arrived_at,
                work_s=ended_at - began_at,
                waiting=self.waiting[ticket.level],
                retry_after_s=retry_after_s,
                renewals=int(ticket.is_renewal),
            )
        )


class _RequestJob(Job):
    """A request whose client has given up has no effect.

    It still holds a worker, because a real server works on all its requests at once and has done the work by then.
    Only a request that reaches the server's own timeout is dropped at no cost.
    """

    def __init__(self, service: Service, ticket: Ticket) -> None:
        self.is_background = ticket.is_background
        self._service = service
        self._ticket = ticket
        self._began_at = self._ends_at = 0.0
        self._outcome = SERVED

    def begin(self, at: float) -> float:
        service, ticket = self._service, self._ticket
        service.waiting[ticket.level] -= 1
        self._began_at = at
        self._ends_at = at + ticket.cost_s
        took_s = self._ends_at - ticket.arrived_at
        if took_s > ticket.timeout_s or took_s > DROP_AFTER_S:
            self._outcome = TIMED_OUT
        if took_s > DROP_AFTER_S:
            self._ends_at = at
        if ticket.level != EXEMPT:
            return self._ends_at
        # The timeline's requests take effect in their order, even if a later one costs less.
        service.exempt_until = max(service.exempt_until, self._ends_at)
        return service.exempt_until

    def end(self) -> None:
        self._service.finish(self._ticket, self._outcome, self._began_at, self._ends_at)
