"""This module connects a host to hosts in other processes, and handles the driver's commands."""

import asyncio
import itertools
import pkgutil
from collections.abc import Callable, Coroutine
from functools import partial
from pathlib import Path
from typing import Any

from schedlab_actors.clock import WallClock
from schedlab_actors.generated.wire_pb2 import Batch
from schedlab_actors.host import ActorSpec, Host, HostSettings
from schedlab_actors.link import Route
from schedlab_actors.messages import (
    ANSWER,
    COMMAND,
    END,
    ITEM,
    OPEN,
    REPLY,
    REQUEST,
    SIGNAL,
    AnyPacket,
    AnyRecord,
    FellBehind,
    Message,
    Packet,
    Record,
)
from schedlab_actors.runtime import DRIVER
from schedlab_actors.runtimes.stalls import record_stalls, stall_path
from schedlab_actors.runtimes.wire import Inbox, Outbox, SendBatch

#: For each kind of packet that expects a response, this gives the kind of the response.
_RESPONSE_KINDS = {REQUEST: REPLY, OPEN: END, COMMAND: ANSWER}
#: A shorter lag behind the clock is not traced. A longer one is, if it exceeds the last by a twentieth.
MIN_TRACED_LAG_S = 0.1


class SetEndpoints(Message):
    """This command gives a host the endpoint of every host that is alive."""

    endpoints: dict[str, str]


class StartActor(Message):
    spec: ActorSpec


class StopActor(Message):
    name: str


class StartClock(Message):
    origin_unix: float


class Poll(Message):
    """This command asks a host for a PollResult, to find out whether the run is idle."""


class PollResult(Message):
    pending_work: int
    activity: int


class Halt(Message):
    """This command stops all the actors of a host, at the end of the run."""


class Failure(Message):
    """A host sends this command to the driver to make the run fail."""

    report: str


class _RouteToProcess:
    def __init__(self, send: Callable[[AnyPacket], None]) -> None:
        self._send = send

    def receive(self, packet: AnyPacket) -> None:
        self._send(packet)

    def sender_of_items(self, opening: AnyPacket) -> Callable[[Message], None]:
        return lambda item: self._send(Packet(ITEM, opening.call, item, opening.background))


class RemoteHost:
    """A RemoteHost wraps a Host with an inbox, and with one outbox for each peer."""

    def __init__(self, name: str, settings: HostSettings, connect: Callable[[str], SendBatch]) -> None:
        for factory in settings.factories:
            pkgutil.resolve_name(factory)  # Importing an actor's module defines its messages.
        if settings.stall_folder:
            record_stalls(stall_path(Path(settings.stall_folder), name))
        self.name = name
        self.endpoints: dict[str, str] = {}
        self._lag_to_trace_s = MIN_TRACED_LAG_S
        self._record_numbers = itertools.count(1)
        self.clock = WallClock(settings.speed, self._on_late)
        self.host = Host(name, settings, self.clock, self)
        self._connect = connect
        self._inbox = Inbox(lambda source: self.host.links.disconnect(source.rpartition("#")[0]))
        self._outboxes: dict[str, tuple[Outbox, asyncio.Task[None]]] = {}
        self._command_numbers = itertools.count(1)
        #: For each unanswered command, this holds the host that it went to and the future for its answer.
        self._answers: dict[int, tuple[str, asyncio.Future[Any]]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def route_to(self, host: str) -> Route:
        return _RouteToProcess(partial(self.send, host))

    def send(self, host: str, packet: AnyPacket) -> None:
        if host == self.name:
            self._dispatch(packet)
        elif host in self.endpoints:
            self._outbox(host).put(packet)
        elif packet.kind in _RESPONSE_KINDS:  # The host is down: the connection is refused.
            self._dispatch(Packet(_RESPONSE_KINDS[packet.kind], packet.call, None, packet.background))

    def set_endpoints(self, endpoints: dict[str, str]) -> None:
        """Replace the endpoints. Treat a host as dead if it is missing from `endpoints`, or has a new endpoint."""
        before, self.endpoints = self.endpoints, endpoints
        for host in [host for host in before if endpoints.get(host) != before[host]]:
            if host in self._outboxes:
                _, sending_task = self._outboxes.pop(host)
                sending_task.cancel()
            self.host.links.disconnect(host)
            self.host.links.cancel_streams_opened_by(host)
            for call in [call for call, (target, _) in self._answers.items() if target == host]:
                self._dispatch(Packet(ANSWER, call, None))

    def trace(self, record: AnyRecord) -> None:
        self._outbox(DRIVER).trace(record)

    def trace_all(self, records: list[AnyRecord]) -> None:
        for record in records:
            self.trace(record)

    def fail(self, report: str) -> None:
        self.send(DRIVER, Packet(COMMAND, 0, Failure(report), background=True, origin=self.name))

    def receive(self, batch: Batch) -> None:
        try:
            packets, records = self._inbox.unpack(batch)
            if records:
                self.trace_all(records)
            with self.clock.held():
                for packet in packets:
                    self._dispatch(packet)
        except Exception as error:
            self.host.fail(f"host {self.name}", error)

    def command(self, host: str, command: Message) -> asyncio.Future[Any]:
        """Send `command` to `host`. The future gives its answer, or None if the host is down or dies."""
        call = next(self._command_numbers)
        answer = asyncio.get_running_loop().create_future()
        self._answers[call] = host, answer
        self.send(host, Packet(COMMAND, call, command, background=True, origin=self.name))
        return answer

    def spawn(self, coroutine: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._task_done)
        return task

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _on_late(self, lag_s: float) -> None:
        if lag_s > self._lag_to_trace_s:
            self._lag_to_trace_s = lag_s * 1.05
            actor, incarnation = f"host/{self.name}", self.host.settings.incarnation
            self.trace(
                Record(self.clock.now(), actor, incarnation, next(self._record_numbers), FellBehind(self.name, lag_s))
            )

    def _dispatch(self, packet: AnyPacket) -> None:
        if packet.kind == COMMAND:
            self.spawn(self._answer(packet))
        elif packet.kind == SIGNAL and packet.body:
            # Use call_soon, so that the tasks of earlier commands start before the signal is handled.
            asyncio.get_running_loop().call_soon(self.host.signal, packet.receiver, packet.body)
        elif packet.kind != ANSWER:
            self.host.links.receive(packet)
        elif packet.call in self._answers:
            _, answer = self._answers.pop(packet.call)
            if not answer.done():
                answer.set_result(packet.body)

    async def _answer(self, packet: AnyPacket) -> None:
        answer = await self._handle_command(packet.body)
        self.send(packet.origin, Packet(ANSWER, packet.call, answer, background=True))

    async def _handle_command(self, command: Message | None) -> Message | None:
        match command:
            case SetEndpoints(endpoints):
                self.set_endpoints(endpoints)
            case StartActor(spec):
                await self.host.start(spec)
            case StopActor(name):
                self.host.stop_actor(name)
            case StartClock(origin_unix):
                self.host.on_clock_started(origin_unix)
                self.clock.start(origin_unix)
            case Poll():
                return PollResult(self.clock.pending_work, self.clock.activity)
            case Halt():
                self.host.halt()
            case Failure(report):
                self.fail(report)
        return None

    def _outbox(self, host: str) -> Outbox:
        if host not in self._outboxes:
            send_batch = self._connect(self.endpoints[host])
            source = f"{self.name}#{self.host.settings.incarnation}"
            outbox = Outbox(source, self.clock, send_batch, self.host.sync_disks, self._on_late)
            self._outboxes[host] = outbox, self.spawn(outbox.send_forever())
        return self._outboxes[host][0]

    def _task_done(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.host.fail(f"host {self.name}", error)
