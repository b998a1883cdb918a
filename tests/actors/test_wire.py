import asyncio
from types import SimpleNamespace

import msgspec
import pytest

from schedlab_actors import stream
from schedlab_actors.disk import Journal, read_journal
from schedlab_actors.generated.wire_pb2 import Batch
from schedlab_actors.messages import COMMAND, REPLY, Packet
from schedlab_actors.runtimes.grpc import Transport
from schedlab_actors.runtimes.wire import MAX_BATCH_PACKETS, Inbox, Outbox, Unreachable
from tests.actors.samples import CountTo
from tests.actors.test_contract import Scenario

ONE_PACKET = msgspec.msgpack.encode([Packet(REPLY, 1, None)])
NO_RECORDS = msgspec.msgpack.encode([])


@pytest.fixture
async def listen():
    """Return a function that starts a gRPC transport with a token. The transports are closed after the test."""
    transports = []

    async def start(token):
        transport = Transport(token)
        received = []
        endpoint = await transport.listen(received.append)
        transports.append(transport)
        return SimpleNamespace(connect=transport.connect, endpoint=endpoint, received=received)

    yield start
    for transport in transports:
        await transport.close()


async def test_grpc_listens_on_loopback(listen):
    server = await listen("token")
    assert server.endpoint.startswith("127.0.0.1:")


async def test_grpc_delivers_a_batch_that_has_the_runs_token(listen):
    server = await listen("token")
    client = await listen("token")
    await client.connect(server.endpoint)(Batch(source="client"))
    assert [batch.source for batch in server.received] == ["client"]


async def test_grpc_refuses_a_batch_that_has_another_token(listen):
    server = await listen("token")
    client = await listen("another token")
    with pytest.raises(Unreachable, match="UNAUTHENTICATED"):
        await client.connect(server.endpoint)(Batch(source="client"))
    assert server.received == []


def test_a_repeated_batch_is_dropped_and_a_gap_is_reported():
    gaps = []
    inbox = Inbox(gaps.append)
    batches = [Batch(source="a", number=number, packets=ONE_PACKET, records=NO_RECORDS) for number in (1, 1, 2, 4)]
    assert [len(inbox.unpack(batch)[0]) for batch in batches] == [1, 0, 1, 1]
    assert gaps == ["a"]


@pytest.mark.parametrize(
    ("kinds", "lags"),
    [
        ([REPLY], [1]),
        ([REPLY] * (3 * MAX_BATCH_PACKETS + 1), [1, 2, 3, 4]),
        ([COMMAND] * MAX_BATCH_PACKETS + [REPLY], [2]),
        ([REPLY] * MAX_BATCH_PACKETS + [COMMAND], [1]),
    ],
)
async def test_the_lag_of_an_actors_packet_includes_its_wait_behind_earlier_batches(kinds, lags):
    batches, measured, all_sent = [], [], asyncio.Event()
    # Each batch takes one second on this clock.
    clock = SimpleNamespace(now=lambda: len(batches), pending_work=0, activity=0)

    async def send_batch(batch):
        batches.append(batch)
        if len(batches) * MAX_BATCH_PACKETS >= len(kinds):
            all_sent.set()

    outbox = Outbox("a", clock, send_batch, lambda: None, measured.append)
    for kind in kinds:
        outbox.put(Packet(kind, 1, None))
    sending = asyncio.create_task(outbox.send_forever())
    await all_sent.wait()
    sending.cancel()
    assert measured == lags


def test_a_reader_that_falls_too_far_behind_loses_its_stream(tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "MAX_STREAM_BACKLOG", 10)
    scenario = Scenario("sim", tmp_path)
    ends = []

    async def main():
        await scenario.boot()
        await scenario.runtime.start_clock()
        scenario.ctx.open("server", CountTo(11), lambda item: None, ends.append)
        await scenario.runtime.wait_until_idle()

    scenario.runtime.run(main)
    assert ends == [None]


def test_a_journal_survives_a_partly_written_last_change_and_stays_compact(tmp_path):
    path = tmp_path / "journal"
    journal = Journal(path)
    for number in range(30_000):
        journal.put("counter", number)
        journal.sync()
    journal.put("gone", 1)
    journal.delete("gone")
    journal.put("partly written", "the process was killed here")
    journal.close()
    path.write_bytes(path.read_bytes()[:-3])
    assert read_journal(path) == {"counter": 29_999}
    assert path.stat().st_size < 200_000


def test_a_journal_keeps_the_rows_of_its_tables_in_order_when_it_is_compacted(tmp_path):
    path = tmp_path / "journal"
    journal = Journal(path)
    journal.table("Pod")
    for key in "cab":
        journal.put_row("Pod", key, {"version": 0})
    for version in range(1, 20_001):
        journal.put_row("Pod", "a", {"version": version})
        journal.sync()
    journal.delete_row("Pod", "b")
    journal.close()
    reopened = Journal(path)
    reopened.close()
    assert list(reopened.table("Pod").items()) == [("c", {"version": 0}), ("a", {"version": 20_000})]
    assert read_journal(path) == reopened.entries
