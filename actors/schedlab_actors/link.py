"""This module carries requests and streams between actors, and applies network delays and faults to them.

A link behaves like TCP. Messages arrive in order, and none is lost silently: a request that gets no reply times out,
and a stream that loses an item ends. If the server is down, the reply is None.
"""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

from msgspec import Struct

from schedlab_actors.clock import ClockTimer
from schedlab_actors.faults import ALL_ACTORS, CUT_BOTH, CUT_IN, CUT_OUT, REFUSE, RESET, STALL, FaultTable, SetFault
from schedlab_actors.messages import CANCEL, END, ITEM, OPEN, REPLY, REQUEST, TELL, AnyPacket, Message, Packet
from schedlab_actors.stream import End, Stream

if TYPE_CHECKING:
    from schedlab_actors.context import Context
    from schedlab_actors.host import Host

REQUEST_TIMEOUT_S = 60.0


class Link(Struct, frozen=True):
    """A link gives the network delays of one client."""

    round_trip_s: float = 0.0
    #: Stream items have this extra delay, plus or minus a random time of up to `jitter_s`.
    lag_s: float = 0.0
    jitter_s: float = 0.0


class Route(Protocol):
    """A route leads to one host. In the same process, that host's `Links` are the route."""

    def receive(self, packet: AnyPacket) -> None: ...

    def sender_of_items(self, opening: AnyPacket) -> Callable[[Message], None]:
        """Return the function that sends an item of the stream that the packet `opening` has opened."""


def _drop(item: Message) -> None:
    """Do nothing, because no stream is open."""


class Call(Struct, eq=False):
    """A Call is the server's end of a request, a stream or a one-way message."""

    message: Any
    sender: str
    is_background: bool
    _links: Links
    _packet: AnyPacket
    _route_back: Route
    #: This sends one item of a stream.
    send: Callable[[Message], None] = _drop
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
            self._route_back.receive(Packet(REPLY, packet.call, message, self.is_background))
        elif self._links.serving.pop((packet.origin, packet.call), None):
            self._route_back.receive(Packet(END, packet.call, message, self.is_background))

    def is_addressed_to(self, server: str) -> bool:
        return self._packet.receiver == server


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
        stream = Stream(self, self._last_call, client, server, on_item, on_end, background)
        self._streams[stream.call] = client.streams[stream.call] = stream
        self._send_to_server(OPEN, stream.call, client, server, message, background)
        if self.faults.by_actor:
            for reset in self.faults.of(client.name, RESET).values():
                self.abort_stream(stream, reset.make_answer())
        return stream

    def close(self, stream: Stream) -> None:
        if self.forget(stream):
            self._send_to_server(CANCEL, stream.call, stream.client, stream.server, None, background=True)

    def disconnect(self, host: str) -> None:
        """Fail every open request and stream to `host`, because it has died or packets from it were lost."""
        for call in [call for call, request in self._requests.items() if request.server == host]:
            self._deliver_reply(Packet(REPLY, call, None))
        for stream in [stream for stream in self._streams.values() if stream.server == host]:
            self.abort_stream(stream)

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
                self.abort_stream(stream, change.fault.make_answer())
            elif kind in (CUT_IN, CUT_OUT, CUT_BOTH) and not change.active:
                # The stream may have lost items during the cut.
                self.abort_stream(stream)
            elif kind == STALL and stream.held:
                held, stream.held = stream.held, None
                for item in held:
                    stream.deliver(item)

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
            delay_s = self.one_way_s(client)
        else:
            return
        # A server has the name of its host. Positional arguments are faster, and this runs for every message.
        packet = Packet(kind, call, body, background, client.name, server, self._host.name, delay_s)
        self._routes[server].receive(packet)

    def one_way_s(self, client: Context) -> float:
        delay_s = client.link.round_trip_s / 2 if self._clock.started else 0.0
        if self.faults.by_actor:
            delay_s += self.faults.one_way_s(client.name, client.link_random)
        return delay_s

    def is_inbound_cut(self, client: Context) -> bool:
        return bool(self.faults.of(client.name, CUT_IN, CUT_BOTH))

    def forget(self, stream: Stream) -> bool:
        """Remove `stream` from the open streams, and return whether it was open."""
        stream.is_open = False
        stream.client.streams.pop(stream.call, None)
        return self._streams.pop(stream.call, None) is not None

    def abort_stream(self, stream: Stream, close_status: Message | None = None) -> None:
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
            if stream := self._streams.get(packet.call):
                stream.receive(packet.body if kind == ITEM and packet.body else End(packet.body))
            return
        if kind == REPLY:
            request = self._requests.get(packet.call)
            if request is None or request.drop_reply or (self.faults.by_actor and self.is_inbound_cut(request.client)):
                return
            client = request.client.name
            deliver = self._deliver_reply
            if self.faults.by_actor or not clock.started:
                due = clock.time + self.one_way_s(request.client)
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

    def sender_of_items(self, opening: AnyPacket) -> Callable[[Message], None]:
        stream = self._streams.get(opening.call)
        return stream.receive if stream else _drop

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
            call.send = self._routes[packet.origin].sender_of_items(packet)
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
