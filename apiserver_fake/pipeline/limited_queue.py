"""This is stage 2 for a server with a capacity. A request waits for a seat and a worker, and is then executed."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from apiserver_fake.capacity.flow_schemas import EXEMPT, LEADER_ELECTION, NODE_HIGH, level_and_flow
from apiserver_fake.capacity.renewals import HEARTBEAT_TIMEOUT_S, Renewals
from apiserver_fake.capacity.service import Service
from apiserver_fake.capacity.ticket import Ticket
from apiserver_fake.leases import NodesByHost
from apiserver_fake.pipeline.classify import ClassifiedRequest
from apiserver_fake.pipeline.queue import too_many_requests
from kube_model import api
from kube_model.trace import SERVED, TIMED_OUT

#: A scheduler gives up on a request for its Lease after half of the renew deadline.
LEADER_ELECTION_TIMEOUT_S = 5.0
_TIMEOUT = api.Status(api.TIMEOUT, "Timeout", "the request was not served within its timeout")


class LimitedQueue:
    def __init__(
        self,
        service: Service,
        nodes_by_host: NodesByHost,
        count_objects: Callable[[api.List], tuple[int, int]],
        execute: Callable[[ClassifiedRequest], None],
    ) -> None:
        """`count_objects` returns how many objects a list reads, and how many of them it returns."""
        self._service = service
        self._ctx = service.ctx
        self._nodes_by_host = nodes_by_host
        self._count_objects = count_objects
        self._execute = execute
        self._renewals = Renewals(service)

    def submit(self, request: ClassifiedRequest) -> None:
        call = request.call
        if type(call.message) is api.RenewNodeLeases:
            heartbeat = call.message
            missed = self._renewals.on_heartbeat(heartbeat, list(self._nodes_by_host.on_host_of(heartbeat)))
            call.message = replace(heartbeat, silent=(*heartbeat.silent, *missed))
            self._execute(request)
        elif not self._ctx.booted or (request.access == "watch" and not self._ctx.now()):
            self._execute(request)  # Booting takes no time. Its last watches arrive just as the clock starts.
        else:
            self._renewals.catch_up()
            self._service.submit(self._ticket_for(request))

    def _ticket_for(self, request: ClassifiedRequest) -> Ticket:
        message = request.call.message
        capacity = self._service.capacity
        level, flow = (EXEMPT, "") if request.is_privileged else level_and_flow(request.sender, message)
        ticket = Ticket(
            # No pod waits for an Event or a background request.
            client="" if request.call.is_background or type(message) is api.RecordEvent else request.sender,
            level=level,
            flow=flow,
            arrived_at=self._ctx.now(),
            cost_s=capacity.write_s if request.access == "write" else capacity.read_s,
            answer=partial(self._answer, request),
            is_background=request.call.is_background,
            is_watch=request.access == "watch",
        )
        if type(message) is api.List:
            ticket.objects, returned = self._count_objects(message)
            ticket.cost_s += returned * capacity.list_item_s
        if level == LEADER_ELECTION:
            ticket.timeout_s = LEADER_ELECTION_TIMEOUT_S
        elif level == NODE_HIGH and type(message) is api.Patch:
            ticket.timeout_s = HEARTBEAT_TIMEOUT_S
        return ticket

    def _answer(self, request: ClassifiedRequest, outcome: str, retry_after_s: int) -> None:
        if outcome != SERVED:
            request.call.reply(_TIMEOUT if outcome == TIMED_OUT else too_many_requests(retry_after_s))
        elif request.access != "watch" or request.call.is_open:
            self._execute(request)
