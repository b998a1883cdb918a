"""One heartbeat of a kubelet host stands for a Lease renewal by each of its nodes. This module serves those renewals.

They are due at even intervals until the host's next heartbeat. While the server has other work, each one is a request
like any other. While it has none, they cannot wait or fail, so they are only counted. That keeps quiet time cheap.
"""

import math
from collections.abc import Sequence
from functools import partial

from apiserver_fake.capacity.flow_schemas import NODE_HIGH
from apiserver_fake.capacity.service import Service
from apiserver_fake.capacity.ticket import Ticket
from kube_model.api import RenewNodeLeases
from kube_model.trace import SERVED, HeartbeatsMissed, RequestEnded
from schedlab_actors.context import Timer

#: A kubelet gives up on a renewal, and on a write of its node's status, after this time.
HEARTBEAT_TIMEOUT_S = 10.0
#: A renewal that has been under way for less than this counts as done.
ON_TIME_S = 1.0
#: Renewals that are only counted are traced this often.
COUNT_EVERY_S = 1.0


class _Host:
    def __init__(self) -> None:
        self.nodes: Sequence[str] = ()
        self.began_at = 0.0
        self.interval_s = math.inf
        #: This is the index in `nodes` of the next renewal.
        self.next = 0
        #: Each of these nodes has tried to renew its Lease since the time that is given, without success so far.
        self.unrenewed: dict[str, float] = {}
        #: These nodes have had a renewal served as a request since the host's last heartbeat.
        self.renewed: set[str] = set()

    def due_at(self, index: int) -> float:
        return self.began_at + (index + 0.5) * self.interval_s if index < len(self.nodes) else math.inf

    def count_due_by(self, at: float) -> int:
        return max(self.next, min(len(self.nodes), math.floor((at - self.began_at) / self.interval_s + 0.5 + 1e-9)))


class Renewals:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._ctx = service.ctx
        self._write_s = service.capacity.write_s
        self._hosts: dict[int, _Host] = {}
        self._only_counting = True
        self._in_server = 0
        self._timer: Timer | None = None
        self._timer_due = math.inf

    def on_heartbeat(self, heartbeat: RenewNodeLeases, nodes: Sequence[str]) -> list[str]:
        """Begin the next renewals of a host's `nodes`, and return those that have had none since its last heartbeat."""
        self.catch_up()
        self._submit_due()
        now = self._ctx.clock.time
        host = self._hosts.setdefault(heartbeat.host, _Host())
        if heartbeat.silent:
            silent = set(heartbeat.silent)
            nodes = [name for name in nodes if name not in silent]
        if host.unrenewed:
            host.unrenewed = {name: host.unrenewed[name] for name in nodes if name in host.unrenewed}
        late = {name: now - since for name, since in host.unrenewed.items() if name not in host.renewed}
        if missed := sum(1 for late_s in late.values() if late_s >= HEARTBEAT_TIMEOUT_S):
            self._ctx.emit(HeartbeatsMissed(missed))
        host.renewed = set()
        host.nodes = nodes
        host.next = 0
        host.began_at = now
        host.interval_s = heartbeat.period_s / max(1, len(nodes))
        self._set_timer()
        return [name for name, late_s in late.items() if late_s > ON_TIME_S]

    def catch_up(self) -> None:
        """Serve the renewals that are due. Call this before the server gets any other work."""
        if self._only_counting:
            self._count_finished()
            self._only_counting = False
            self._submit_due()
            self._set_timer()

    def _on_timer(self) -> None:
        self._timer = None
        self._timer_due = math.inf
        if not self._only_counting:
            self._only_counting = self._cannot_wait_or_fail()
        if self._only_counting:
            self._count_finished()
        else:
            self._submit_due()
        self._set_timer()

    def _cannot_wait_or_fail(self) -> bool:
        workers = self._service.workers
        hosts = self._hosts.values()
        return (
            workers.busy == self._in_server
            and not workers.waiting
            and sum(len(host.unrenewed) for host in hosts) <= self._in_server
            and sum(self._write_s / host.interval_s for host in hosts if host.nodes) < self._service.capacity.workers
            and self._write_s < HEARTBEAT_TIMEOUT_S
        )

    def _count_finished(self) -> None:
        count = 0
        for host in self._hosts.values():
            finished = host.count_due_by(self._ctx.clock.time - self._write_s)
            count += finished - host.next
            host.next = finished
        if count:
            self._ctx.emit(RequestEnded("", NODE_HIGH, SERVED, 0.0, self._write_s, waiting=0, renewals=count))

    def _submit_due(self) -> None:
        now = self._ctx.clock.time
        for host in self._hosts.values():
            first, host.next = host.next, host.count_due_by(now)
            for index in range(first, host.next):
                due_at = min(host.due_at(index), now)
                host.unrenewed.setdefault(host.nodes[index], due_at)
                self._submit(host, host.nodes[index], due_at, due_at + HEARTBEAT_TIMEOUT_S)

    def _submit(self, host: _Host, node: str, at: float, deadline: float) -> None:
        self._in_server += 1
        ticket = Ticket(
            client="",
            level=NODE_HIGH,
            flow=f"node/{node}",
            arrived_at=at,
            cost_s=self._write_s,
            answer=partial(self._on_answer, host, node, deadline),
            timeout_s=deadline - at,
            is_background=True,
            is_renewal=True,
        )
        self._service.submit(ticket)

    def _on_answer(self, host: _Host, node: str, deadline: float, outcome: str, retry_after_s: int) -> None:
        self._in_server -= 1
        retry_at = self._ctx.clock.time + retry_after_s
        if outcome == SERVED:
            host.unrenewed.pop(node, None)
            host.renewed.add(node)
        elif retry_after_s and retry_at < deadline:
            self._ctx.call_at(retry_at, self._submit, host, node, retry_at, deadline, background=True)

    def _set_timer(self) -> None:
        due = math.inf
        for host in self._hosts.values():
            due = min(due, host.due_at(host.next))
        if self._only_counting:
            due = max(due + self._write_s, self._ctx.clock.time + COUNT_EVERY_S)
        if due < self._timer_due:
            if self._timer:
                self._timer.cancel()
            self._timer_due = due
            self._timer = self._ctx.call_at(due, self._on_timer, background=True)
