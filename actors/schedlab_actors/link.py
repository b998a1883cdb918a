"""This module carries requests and streams between actors, and applies network delays and faults to them.

A link behaves like TCP. Messages arrive in order, and none is lost silently: a request that gets no reply times out,
and a stream that loses an item ends. If the server is down, the reply is None.
"""

from __future__ import annotations

import asyncio
from collections import defaultdict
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


#: A route takes a packet to one host.
Route = Callable[[AnyPacket], None]


class Call(Struct, eq=False):
    """A Call is the server's end of a request, a stream or a one-way message."""

    message: Any
    sender: str
    is_background: bool
    _links: Links
    _packet: AnyPacket
    _route_back: Route
    on_cancel: Callable[[], None] | None = None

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
            self._route_back(Packet(REPLY, packet.call, message, self.is_background))
        elif self._links.serving.pop((packet.origin, packet.call), None):
            self._route_back(Packet(END, packet.call, message, self.is_background))

    def send(self, item: Message) -> None:
        """Send one item of a stream."""
        self._route_back(Packet(ITEM, self._packet.call, item, self.is_background))

    def is_addressed_to(self, server: str) -> bool:
        return self._packet.receiver == server


class Stream:
    """A Stream is the client's end of a stream. `on_end` gets the server's closing message, or None if it broke."""

    __slots__ = ("backlog", "call", "client", "held", "last_due", "on_end", "on_item", "server")

    def __init__(
        self, call: int, client: Context, server: str, on_item: Callable[[Any], None], on_end: Callable[[Any], None]
    ) -> None:
        self.call = call
        self.client = client
        self.server = server
        self.on_item = on_item
        self.on_end = on_end
        #: This is the delivery time of the latest item. A later item is never delivered before it.
        self.last_due = 0.0
        #: This counts the items that have arrived at the host and are not yet delivered.
        self.backlog = 0
        #: These packets arrived while the stream was stalled.
        self.held: list[AnyPacket] | None = None


class _Request(Struct):
    client: Context
    reply: asyncio.Future[Any]
    deadline: float
    background: bool
    server: str
    #: A LOSE_REPLY fault sets this.
    drop_reply: bool = False
    answer: Message | None = None


class _Routes(dict[str, Route]):
    """This holds the route to each host, from its first use on."""

    def __init__(self, route_to: Callable[[str], Route]) -> None:
        self._route_to = route_to

    def __missing__(self, host: str) -> Route:
        self[host] = route = self._route_to(host)
        return route


class Links:
    """This class manages all the links of one host. The host that receives a packet applies its delay."""

    def __init__(self, host: Host, route_to: Callable[[str], Route]) -> None:
        self._routes = _Routes(route_to)
        #: These are the streams that this host serves, by the client's host and the call number.
        self.serving: dict[tuple[str, int], Call] = {}
        self._host = host
        self._clock = host.clock
        self.faults = FaultTable()
        # Each incarnation has its own call numbers, so a late reply to an earlier one matches no call.
        self._last_call = host.settings.incarnation << 40
        self._requests: dict[int, _Request] = {}
        self._streams: dict[int, Stream] = {}
        #: The delivery time of each client's latest request or reply keeps its packets in order.
        self._last_due: defaultdict[str, float] = defaultdict(float)
        self._timeout_timer: ClockTimer | None = None

    # The client's side.

    def tell(self, client: Context, server: str, message: Message, background: bool) -> None:
        self._send_to_server(TELL, 0, client, server, message, background)

    def request(self, client: Context, server: str, message: Message, background: bool) -> asyncio.Future[Any]:
        clock = self._clock
        self._last_call = call = self._last_call + 1
        reply: asyncio.Future[Any] = asyncio.Future(loop=self._host.loop)
        deadline = clock.time + REQUEST_TIMEOUT_S
        self._requests[call] = request = _Request(client, reply, deadline, background, server)
        if not background:
            clock.pending_work += 1
        if self._timeout_timer is None:
            self._timeout_timer = clock.call_at(deadline, self._expire_requests, None, background=True)
        fault = self.faults.matching_fault(client.name, message, client.link_random) if self.faults.by_actor else None
        if fault and fault.kind == REFUSE:
            clock.call_at(
                clock.time + client.link.round_trip_s,
                self._deliver_reply,
                Packet(REPLY, call, fault.make_answer()),
                background,
            )
            return reply
        if fault:
            request.drop_reply = True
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
        self._last_call += 1
        stream = Stream(self._last_call, client, server, on_item, on_end)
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
        for stream in self._streams_of(change.actors):
            if kind == RESET and change.active:
                self._abort_stream(stream, change.fault.make_answer())
            elif kind in (CUT_IN, CUT_OUT, CUT_BOTH) and not change.active:
                # The stream may have lost items during the cut.
                self._abort_stream(stream)
            elif kind == STALL and stream.held:
                held, stream.held = stream.held, None
                for packet in held:
                    self._deliver_item(packet)

    def _streams_of(self, names: list[str]) -> list[Stream]:
        """Return the open streams of these actors, in the order in which they were opened."""
        if ALL_ACTORS in names:
            return list(self._streams.values())
        actors = filter(None, map(self._host.actors.get, names))
        return [self._streams[call] for call in sorted({call for actor in actors for call in actor.ctx.streams})]

    def _send_to_server(
        self, kind: int, call: int, client: Context, server: str, body: Message | None, background: bool
    ) -> None:
        if client.stopped:
            return
        if not self.faults.by_actor:
            delay_s = client.link.round_trip_s / 2 if self._clock.started else 0.0
        elif kind == CANCEL or not self.faults.of(client.name, CUT_OUT, CUT_BOTH):
            delay_s = self._one_way_s(client)
        else:
            return
        # A server has the name of its host. Positional arguments are faster, and this runs for every message.
        self._routes[server](Packet(kind, call, body, background, client.name, server, self._host.name, delay_s))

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
        now = self._clock.time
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
            if packet.call not in self._streams:
                return
            stream = self._streams[packet.call]
            link = stream.client.link
            if self.faults.by_actor or link.jitter_s or stream.backlog >= MAX_STREAM_BACKLOG or not clock.started:
                if (due := self._due_in_rare_cases(stream)) is None:
                    return
            else:
                due = clock.time + link.round_trip_s / 2 + link.lag_s
            if due > stream.last_due:
                stream.last_due = due
            stream.backlog += 1
            clock.call_at(stream.last_due, self._deliver_item, packet, packet.background)
            return
        if kind == REPLY:
            request = self._requests.get(packet.call)
            if request is None or request.drop_reply or (self.faults.by_actor and self._inbound_cut(request.client)):
                return
            client = request.client.name
            deliver = self._deliver_reply
            if self.faults.by_actor or not clock.started:
                due = clock.time + self._one_way_s(request.client)
            else:
                due = clock.time + request.client.link.round_trip_s / 2
        else:
            client = packet.sender
            deliver = self._deliver_call
            due = clock.time + packet.delay_s
        if due < self._last_due[client]:
            due = self._last_due[client]
        else:
            self._last_due[client] = due
        clock.call_at(due, deliver, packet, packet.background)

    def _due_in_rare_cases(self, stream: Stream) -> float | None:
        """Return when a stream's packet is due, or None if it is lost.

        This is for when there are faults or jitter, the backlog is full, or the run is booting.
        """
        client = stream.client
        has_faults = bool(self.faults.by_actor)
        if has_faults and self._inbound_cut(client):
            return None  # The packet is lost. `set_fault` ends the stream when the cut ends.
        if stream.backlog >= MAX_STREAM_BACKLOG:
            self._abort_stream(stream)
            return None
        due = 0.0
        if self._clock.started:
            fault_lag_s = self.faults.lag_of(client.name) if has_faults else None
            lag_s = client.link.lag_s if fault_lag_s is None else fault_lag_s
            due = self._clock.time + self._one_way_s(client) + lag_s
            if client.link.jitter_s and fault_lag_s is None:
                due += client.link_random.uniform(-client.link.jitter_s, client.link.jitter_s)
        return due

    def _deliver_item(self, packet: AnyPacket) -> None:
        if packet.call not in self._streams:
            return
        stream = self._streams[packet.call]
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
            request.answer = packet.body
            request.client.deliver(_resolve, request)

    def _deliver_call(self, packet: AnyPacket) -> None:
        server = self._host.actors.get(packet.receiver)
        if packet.kind == CANCEL:
            cancelled = self.serving.pop((packet.origin, packet.call), None)
            if server and cancelled and cancelled.on_cancel:
                cancelled.on_cancel()
            return
        call = Call(packet.body, packet.sender, packet.background, self, packet, self._routes[packet.origin])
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


def _resolve(request: _Request) -> None:
    if not request.reply.done():
        request.reply.set_result(request.answer)


def _set_timeout_error(reply: asyncio.Future[Any]) -> None:
    if not reply.done():
        reply.set_exception(TimeoutError(f"no reply within {REQUEST_TIMEOUT_S:g} s"))
