"""This module carries requests and streams between actors, and applies network delays and faults to them.

A link behaves like TCP. Messages arrive in order, and none is lost silently: a request that gets no reply times out,
and a stream that loses an item ends. If the server is down, the reply is None.
"""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from schedlab_actors.clock import ClockTimer
from schedlab_actors.faults import ALL_ACTORS, CUT_BOTH, CUT_IN, CUT_OUT, REFUSE, RESET, STALL, FaultTable, SetFault
from schedlab_actors.messages import CANCEL, END, ITEM, OPEN, REPLY, REQUEST, TELL, AnyPacket, Message, Packet

if TYPE_CHECKING:
    from schedlab_actors.context import Context
    from schedlab_actors.host import Host

REQUEST_TIMEOUT_S = 60.0
#: A stream ends when its reader falls behind by this many items.
MAX_STREAM_BACKLOG = 200_000


class Link(Struct, frozen=True):
    """A link gives the network delays of one client."""

    round_trip_s: float = 0.0
    #: Stream items have this extra delay, plus or minus a random time of up to `jitter_s`.
    lag_s: float = 0.0
    jitter_s: float = 0.0


class Call:
    """A Call is the server's end of a request, a stream or a one-way message."""

    __slots__ = ("_links", "_packet", "is_background", "message", "on_cancel", "sender")

    def __init__(self, links: Links, packet: AnyPacket) -> None:
        self._links = links
        self._packet = packet
        self.message: Any = packet.body
        self.sender = packet.sender
        self.is_background = packet.background
        self.on_cancel: Callable[[], None] | None = None

    @property
    def round_trip_s(self) -> float:
        return 2 * self._packet.delay_s

    @property
    def is_open(self) -> bool:
        """Return whether this is a stream that neither side has ended."""
        return (self._packet.origin, self._packet.call) in self._links.serving

    def reply(self, message: Message | None) -> None:
        """Answer a request, or end a stream."""
        packet = self._packet
        if packet.kind == REQUEST:
            self._links.send(packet.origin, Packet(REPLY, packet.call, message, packet.background))
        elif self._links.serving.pop((packet.origin, packet.call), None):
            self._links.send(packet.origin, Packet(END, packet.call, message, packet.background))

    def send(self, item: Message) -> None:
        """Send one item of a stream."""
        packet = self._packet
        self._links.send(packet.origin, Packet(ITEM, packet.call, item, packet.background))

    def is_addressed_to(self, server: str) -> bool:
        return self._packet.receiver == server


class Stream(Struct, eq=False):
    """A Stream is the client's end of a stream. `on_end` gets the server's closing message, or None if it broke."""

    call: int
    client: Context
    server: str
    on_item: Callable[[Any], None]
    on_end: Callable[[Any], None]
    #: This is the delivery time of the latest item. A later item is never delivered before it.
    last_due: float = 0.0
    #: This counts the items that have arrived at the host and are not yet delivered.
    backlog: int = 0
    #: These packets arrived while the stream was stalled.
    held: list[AnyPacket] | None = None


class _Request(Struct):
    client: Context
    reply: asyncio.Future[Any]
    deadline: float
    background: bool
    server: str
    #: A LOSE_REPLY fault sets this.
    drop_reply: bool = False


class Links:
    """This class manages all the links of one host. The host that receives a packet applies its delay."""

    def __init__(self, host: Host, send: Callable[[str, AnyPacket], None]) -> None:
        self.send = send
        #: These are the streams that this host serves, by the client's host and the call number.
        self.serving: dict[tuple[str, int], Call] = {}
        self._host = host
        self._clock = host.clock
        self.faults = FaultTable()
        # Each incarnation has its own call numbers, so a late reply to an earlier one matches no call.
        self._call_numbers = itertools.count(host.settings.incarnation << 40)
        self._requests: dict[int, _Request] = {}
        self._streams: dict[int, Stream] = {}
        #: The delivery time of each client's latest request or reply keeps its packets in order.
        self._last_due: dict[str, float] = {}
        self._timeout_timer: ClockTimer | None = None

    # The client's side.

    def tell(self, client: Context, server: str, message: Message, background: bool) -> None:
        self._send_to_server(TELL, 0, client, server, message, background)

    def request(self, client: Context, server: str, message: Message, background: bool) -> asyncio.Future[Any]:
        clock = self._clock
        call = next(self._call_numbers)
        reply = self._host.loop.create_future()
        deadline = clock.now() + REQUEST_TIMEOUT_S
        self._requests[call] = request = _Request(client, reply, deadline, background, server)
        if not background:
            clock.pending_work += 1
        if self._timeout_timer is None:
            self._timeout_timer = clock.call_at(deadline, self._expire_requests, None, background=True)
        fault = self.faults.matching_fault(client.name, message, client.link_random) if self.faults.by_actor else None
        if fault and fault.kind == REFUSE:
            clock.call_at_uncancellable(
                clock.now() + client.link.round_trip_s,
                self._deliver_reply,
                Packet(REPLY, call, fault.make_answer()),
                background,
            )
            return reply
        request.drop_reply = fault is not None
        self._send_to_server(REQUEST, call, client, server, message, background)
        return reply

    def open(
        self,
        client: Context,
        server: str,
        message: Message,
        on_item: Callable[[Any], None],
        on_end: Callable[[Any], None],
        background: bool,
    ) -> Stream:
        stream = Stream(next(self._call_numbers), client, server, on_item, on_end)
        self._streams[stream.call] = client.streams[stream.call] = stream
        self._send_to_server(OPEN, stream.call, client, server, message, background)
        if self.faults.by_actor:
            for reset in self.faults.of(client.name, RESET).values():
                self._abort_stream(stream, reset.make_answer())
        return stream

    def close(self, stream: Stream) -> None:
        if self._forget(stream):
            self._send_to_server(CANCEL, stream.call, stream.client, stream.server, None, background=True)

    def disconnect(self, host: str) -> None:
        """Fail every open request and stream to `host`, because it has died or packets from it were lost."""
        for call in [call for call, request in self._requests.items() if request.server == host]:
            self._deliver_reply(Packet(REPLY, call, None))
        for stream in [stream for stream in self._streams.values() if stream.server == host]:
            self._abort_stream(stream)

    def cancel_streams_opened_by(self, host: str) -> None:
        """Stop serving the streams that were opened from `host`, which has died."""
        for key in [key for key in self.serving if key[0] == host]:
            if on_cancel := self.serving.pop(key).on_cancel:
                on_cancel()

    def set_fault(self, change: SetFault) -> None:
        """Start or end a fault, and apply the change to the open streams of its actors."""
        self.faults.apply(change)
        kind = change.fault.kind
        names = set(change.actors)
        affected = [stream for stream in self._streams.values() if names & {ALL_ACTORS, stream.client.name}]
        for stream in affected:
            if kind == RESET and change.active:
                self._abort_stream(stream, change.fault.make_answer())
            elif kind in (CUT_IN, CUT_OUT, CUT_BOTH) and not change.active:
                # The stream may have lost items during the cut.
                self._abort_stream(stream)
            elif kind == STALL and stream.held:
                held, stream.held = stream.held, None
                for packet in held:
                    self._deliver_item(packet)

    def _send_to_server(
        self, kind: int, call: int, client: Context, server: str, body: Message | None, background: bool
    ) -> None:
        cut = self.faults.by_actor and kind != CANCEL and self.faults.of(client.name, CUT_OUT, CUT_BOTH)
        if not client.stopped and not cut:
            sender = client.name
            origin = self._host.name
            delay_s = self._one_way_s(client)
            # A server has the name of its host. Positional arguments are faster, and this runs for every message.
            self.send(server, Packet(kind, call, body, background, sender, server, origin, delay_s))

    def _one_way_s(self, client: Context) -> float:
        delay_s = client.link.round_trip_s / 2 if self._clock.started else 0.0
        if self.faults.by_actor:
            delay_s += self.faults.one_way_s(client.name, client.link_random)
        return delay_s

    def _inbound_cut(self, client: Context) -> bool:
        return bool(self.faults.of(client.name, CUT_IN, CUT_BOTH))

    def _forget(self, stream: Stream) -> bool:
        """Remove `stream` from the open streams, and return whether it was open."""
        stream.client.streams.pop(stream.call, None)
        return self._streams.pop(stream.call, None) is not None

    def _abort_stream(self, stream: Stream, close_status: Message | None = None) -> None:
        """Close `stream` if it is open, and pass `close_status` to its `on_end`."""
        if stream.call in self._streams:
            self.close(stream)
            stream.client.deliver(stream.on_end, close_status)

    def _expire_requests(self, _: None) -> None:
        """Fail the requests that are past their deadline. Deadlines come in order, so one timer serves them all."""
        now = self._clock.now()
        self._timeout_timer = None
        for call, request in list(self._requests.items()):
            if request.deadline > now:
                self._timeout_timer = self._clock.call_at(
                    request.deadline, self._expire_requests, None, background=True
                )
                return
            del self._requests[call]
            if not request.background:
                self._clock.pending_work -= 1
            request.client.deliver(_set_timeout_error, request.reply)

    # Receiving packets.

    def receive(self, packet: AnyPacket) -> None:
        """Accept a packet that has reached this host, and schedule its delivery after its delay."""
        kind = packet.kind
        clock = self._clock
        if kind >= ITEM:  # The kind is ITEM or END.
            stream = self._streams.get(packet.call)
            if stream is None:
                return
            link = stream.client.link
            if self.faults.by_actor or link.jitter_s or stream.backlog >= MAX_STREAM_BACKLOG or not clock.started:
                self._enqueue_slow_path(stream, packet)
            else:
                self._enqueue(stream, packet, clock.now() + link.round_trip_s / 2 + link.lag_s)
            return
        if kind == REPLY:
            request = self._requests.get(packet.call)
            if request is None or request.drop_reply or (self.faults.by_actor and self._inbound_cut(request.client)):
                return
            client = request.client.name
            deliver = self._deliver_reply
            due = clock.now() + self._one_way_s(request.client)
        else:
            client = packet.sender
            deliver = self._deliver_call
            due = clock.now() + packet.delay_s
        last_due = self._last_due.get(client, 0.0)
        if due < last_due:
            due = last_due
        self._last_due[client] = due
        clock.call_at_uncancellable(due, deliver, packet, packet.background)

    def _enqueue(self, stream: Stream, packet: AnyPacket, due: float) -> None:
        """Schedule the delivery of a stream's packet at `due`, but not before the previous packet."""
        if due > stream.last_due:
            stream.last_due = due
        stream.backlog += 1
        self._clock.call_at_uncancellable(stream.last_due, self._deliver_item, packet, packet.background)

    def _enqueue_slow_path(self, stream: Stream, packet: AnyPacket) -> None:
        """Enqueue a stream's packet when there are faults or jitter, the backlog is full, or the run is booting."""
        client = stream.client
        has_faults = bool(self.faults.by_actor)
        if has_faults and self._inbound_cut(client):
            return  # The packet is lost. `set_fault` ends the stream when the cut ends.
        if stream.backlog >= MAX_STREAM_BACKLOG:
            self._abort_stream(stream)
            return
        due = 0.0
        if self._clock.started:
            fault_lag_s = self.faults.lag_of(client.name) if has_faults else None
            lag_s = client.link.lag_s if fault_lag_s is None else fault_lag_s
            due = self._clock.now() + self._one_way_s(client) + lag_s
            if client.link.jitter_s and fault_lag_s is None:
                due += client.link_random.uniform(-client.link.jitter_s, client.link.jitter_s)
        self._enqueue(stream, packet, due)

    def _deliver_item(self, packet: AnyPacket) -> None:
        stream = self._streams.get(packet.call)
        if stream is None:
            return
        if self.faults.by_actor and self.faults.of(stream.client.name, STALL):
            stream.held = stream.held or []
            stream.held.append(packet)
            return
        stream.backlog -= 1
        if packet.kind == ITEM:
            stream.client.deliver(stream.on_item, packet.body)
        else:
            self._forget(stream)
            stream.client.deliver(stream.on_end, packet.body)

    def _deliver_reply(self, packet: AnyPacket) -> None:
        request = self._requests.pop(packet.call, None)
        if request is not None:
            if not request.background:
                self._clock.pending_work -= 1
            request.client.deliver(_resolve, (request.reply, packet.body))

    def _deliver_call(self, packet: AnyPacket) -> None:
        server = self._host.actors.get(packet.receiver)
        if packet.kind == CANCEL:
            cancelled = self.serving.pop((packet.origin, packet.call), None)
            if server and cancelled and cancelled.on_cancel:
                cancelled.on_cancel()
            return
        call = Call(self, packet)
        if packet.kind == OPEN:
            self.serving[packet.origin, packet.call] = call
        if server:
            server.ctx.deliver(server.handle, call)
        elif packet.kind != TELL:
            call.reply(None)  # The server is down: the connection is refused.

    def end_streams_served_by(self, server: str) -> None:
        """End the streams that a stopped actor was serving."""
        for call in [call for call in self.serving.values() if call.is_addressed_to(server)]:
            call.reply(None)


def _resolve(reply_and_body: tuple[asyncio.Future[Any], Any]) -> None:
    reply, body = reply_and_body
    if not reply.done():
        reply.set_result(body)


def _set_timeout_error(reply: asyncio.Future[Any]) -> None:
    if not reply.done():
        reply.set_exception(TimeoutError(f"no reply within {REQUEST_TIMEOUT_S:g} s"))
