"""Hosts in different processes exchange numbered batches of packets. A transport only has to deliver a batch."""

import asyncio
import functools
import operator
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

import msgspec

from schedlab_actors.clock import Clock
from schedlab_actors.generated.wire_pb2 import Batch
from schedlab_actors.messages import COMMAND, AnyPacket, AnyRecord, Message, Packet, Record, TraceEvent, descendants

MAX_BATCH_PACKETS = 2_000
#: If more packets than this wait for one peer, they are dropped, as if the connection had broken.
MAX_OUTBOX_PACKETS = 1_000_000
#: Trace records wait this long for a batch, because they are not urgent and an RPC is expensive.
TRACE_DELAY_S = 0.2

#: After a batch of this many packets, more are likely to follow. A short pause lets one RPC carry more of them.
BUSY_PACKETS = 25
BUSY_PAUSE_S = 0.01

SendBatch = Callable[[Batch], Awaitable[None]]


class Unreachable(Exception):
    """A transport could not deliver a batch."""


class Outbox:
    """An outbox sends to one peer, one batch at a time. What is queued during a send goes into the next batch."""

    def __init__(
        self,
        source: str,
        clock: Clock,
        send_batch: SendBatch,
        before_sending: Callable[[], None],
        on_late: Callable[[float], None],
    ) -> None:
        """`on_late` is told how long the actors' packets took to reach the peer, in the run's seconds."""
        self._on_late = on_late
        #: For each batch in the queue, this is when its first packet of an actor was queued, if it has one.
        self._waiting_since: deque[float | None] = deque()
        self._source = source
        self._clock = clock
        self._send_to_peer = send_batch
        self._before_sending = before_sending
        self._packets: deque[AnyPacket] = deque()
        self._records: list[AnyRecord] = []
        self._records_timer: asyncio.TimerHandle | None = None
        self._batch_number = 0
        self._should_send = asyncio.Event()

    def put(self, packet: AnyPacket) -> None:
        if len(self._packets) >= MAX_OUTBOX_PACKETS:
            self._overflow()
        if len(self._packets) % MAX_BATCH_PACKETS == 0:
            self._waiting_since.append(None)
        self._packets.append(packet)
        if self._waiting_since[-1] is None and packet.kind < COMMAND:
            self._waiting_since[-1] = self._clock.now()
        if not packet.background:
            self._clock.pending_work += 1
            self._clock.activity += 1
        self._should_send.set()

    def trace(self, record: AnyRecord) -> None:
        if not self._records:
            self._records_timer = asyncio.get_running_loop().call_later(TRACE_DELAY_S, self._should_send.set)
        self._records.append(record)

    async def send_forever(self) -> None:
        try:
            while True:
                await self._should_send.wait()
                self._should_send.clear()
                await self._send_next_batch()
        finally:
            self._clock.pending_work -= _count_work(self._packets)

    async def _send_next_batch(self) -> None:
        packets = [self._packets.popleft() for _ in range(min(MAX_BATCH_PACKETS, len(self._packets)))]
        records, self._records = self._records, []
        if self._records_timer:
            self._records_timer.cancel()
        if not packets and not records:
            return
        waiting_since = self._waiting_since.popleft() if packets else None
        if self._packets:
            self._should_send.set()
        self._batch_number += 1
        self._before_sending()
        encode = msgspec.msgpack.encode
        try:
            await self._send_to_peer(
                Batch(source=self._source, number=self._batch_number, packets=encode(packets), records=encode(records))
            )
            if waiting_since is not None:
                self._on_late(self._clock.now() - waiting_since)
        except Unreachable:
            pass  # A peer that is alive will see the gap in the numbers. If it is dead, the driver will soon know.
        finally:
            self._clock.pending_work -= _count_work(packets)
        if len(packets) >= BUSY_PACKETS and len(self._packets) < MAX_BATCH_PACKETS:
            await asyncio.sleep(BUSY_PAUSE_S)

    def _overflow(self) -> None:
        """Drop all the queued packets except control packets, and skip a batch number so that the peer sees a gap."""
        self._clock.pending_work -= _count_work(self._packets)
        self._packets = deque(packet for packet in self._packets if packet.kind >= COMMAND)
        self._waiting_since = deque(None for _ in range(0, len(self._packets), MAX_BATCH_PACKETS))
        self._clock.pending_work += _count_work(self._packets)
        self._batch_number += 1


def _count_work(packets: Iterable[AnyPacket]) -> int:
    """Return how many of `packets` count as pending work."""
    return sum(1 for packet in packets if not packet.background)


class Inbox:
    """An inbox decodes the batches from every peer. It drops a repeated batch, and calls `on_gap` if one is missing."""

    def __init__(self, on_gap: Callable[[str], None]) -> None:
        self._on_gap = on_gap
        self._last_batch_number: dict[str, int] = {}
        self._packets = _Decoder(Packet, Message)
        self._records = _Decoder(Record, TraceEvent)

    def unpack(self, batch: Batch) -> tuple[list[AnyPacket], list[AnyRecord]]:
        last = self._last_batch_number.get(batch.source, 0)
        if batch.number <= last:
            return [], []
        if batch.number > last + 1:
            self._on_gap(batch.source)
        self._last_batch_number[batch.source] = batch.number
        return self._packets.decode(batch.packets), self._records.decode(batch.records)


class _Decoder:
    """This decoder accepts only the subclasses of `base` that have been imported."""

    def __init__(self, envelope: Any, base: type) -> None:
        self._envelope = envelope
        self._base = base
        self._build_decoder()

    def decode(self, data: bytes) -> list[Any]:
        try:
            return self._decoder.decode(data)
        except msgspec.ValidationError:
            self._build_decoder()  # An actor that started recently may have imported new message classes.
            return self._decoder.decode(data)

    def _build_decoder(self) -> None:
        body = functools.reduce(operator.or_, descendants(self._base), self._base)
        list_type: Any = list
        self._decoder: msgspec.msgpack.Decoder[list[Any]] = msgspec.msgpack.Decoder(list_type[self._envelope[body]])
