"""All three runtimes must pass these tests. Each runtime runs one scenario, and each test checks one result."""

import asyncio
import os
from random import Random

import pytest

from schedlab_actors.context import Actor
from schedlab_actors.host import ActorSpec, HostSettings
from schedlab_actors.link import Link
from schedlab_actors.runtime import RuntimeFailed, RuntimeOptions, make_runtime
from tests.actors.samples import CountTo, Echo, Perform, Remember
from tests.lab import ROOT

SERVER = ActorSpec("server", "tests.actors.samples:Server")
LINK = Link(round_trip_s=2.0, lag_s=5.0, jitter_s=4.0)


class Scenario:
    def __init__(self, name, folder):
        self.records = []
        self.runtime = make_runtime(name, RuntimeOptions(HostSettings(seed=7, speed=100), self.records.append, folder))

    async def boot(self):
        runtime = self.runtime
        await runtime.add_hosts(["server", "other"], on_driver_machine=["server"])
        await runtime.start("server", SERVER, durable=True)
        await runtime.driver.start_actor("client", Actor, LINK)
        self.ctx = runtime.driver.actors["client"].ctx

    async def run(self):
        await self.boot()
        runtime, ctx = self.runtime, self.ctx
        await runtime.start("other", ActorSpec("remote-client", "tests.actors.samples:Client", {"count": 5000}, LINK))
        self.after_boot = ctx.now()
        await runtime.start_clock()

        sent_at = ctx.now()
        self.echoed = await ctx.request("server", Echo({"text": "naïve", "list": [1, 2.5, None, True]}))
        self.round_trip = ctx.now() - sent_at
        self.niceness = (await ctx.request("server", Perform("tell the niceness"))).value

        self.items = []
        self.ends = []
        opened_at = ctx.now()
        ctx.open(
            "server",
            CountTo(3000),
            lambda item: self.items.append((item.value, ctx.now() - opened_at)),
            self.ends.append,
        )
        ctx.close(ctx.open("server", CountTo(5), self.items.append, self.ends.append))
        await runtime.wait_until_idle()

        await ctx.request("server", Remember("before"))
        await runtime.stop("server", "server")
        await runtime.start("server", SERVER, durable=True)
        self.disk = (await ctx.request("server", Remember("after"))).value

        sent_at = ctx.now()
        [self.unanswered] = await asyncio.gather(ctx.request("server", Perform("ignore")), return_exceptions=True)
        self.waited = ctx.now() - sent_at

        ctx.tell("server", Perform("work"))
        await runtime.wait_until_idle()
        ctx.tell("server", Perform("raise"))
        await ctx.sleep(5000)

    def notes(self, actor):
        return [record.event.text for record in self.records if record.actor == actor]


def let_hosts_import_the_tests(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)


@pytest.fixture(scope="module", params=["sim", "grpc", "ray"])
def result(request, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        let_hosts_import_the_tests(patch)
        scenario = Scenario(request.param, tmp_path_factory.mktemp("journal"))
        with pytest.raises(RuntimeFailed) as failure:
            scenario.runtime.run(scenario.run)
    scenario.failure = str(failure.value)
    return scenario


def test_the_clock_stays_at_zero_until_it_is_started(result):
    assert result.after_boot == 0


def test_a_reply_arrives_unchanged(result):
    assert result.echoed == Echo({"text": "naïve", "list": [1, 2.5, None, True]})


def test_a_reply_takes_a_round_trip(result):
    assert result.round_trip >= LINK.round_trip_s


def test_a_host_has_the_same_cpu_priority_as_the_driver(result):
    assert result.niceness == os.nice(0)


def test_hosts_talk_to_each_other_and_random_numbers_come_from_the_seed(result):
    assert result.notes("remote-client") == [
        f"received {sum(range(5000))}, drew {Random('7/remote-client/1').random()}"
    ]


def test_a_stream_keeps_its_order_despite_jitter(result):
    assert [value for value, _ in result.items] == list(range(3000))


def test_a_stream_lags(result):
    _, first_item_delay = result.items[0]
    assert first_item_delay >= LINK.round_trip_s + LINK.lag_s - LINK.jitter_s


def test_closing_a_stream_tells_the_server(result):
    assert result.notes("server").count("cancelled") == 1


def test_a_stream_ends_when_its_server_stops(result):
    assert result.ends == [None]


def test_the_disk_outlives_the_actor_and_the_run(result):
    assert result.disk == result.runtime.read_disk("server", "server") == {"before": 1, "after": 2}


def test_an_unanswered_request_times_out_after_a_minute(result):
    assert isinstance(result.unanswered, TimeoutError)
    assert result.waited >= 60 - 1e-9


def test_wait_until_idle_waits_for_work_but_not_for_background_timers(result):
    assert result.notes("server") == ["cancelled", "worked"]


def test_records_carry_incarnation_and_sequence(result):
    positions = [(record.incarnation, record.sequence) for record in result.records if record.actor == "server"]
    assert positions == [(1, 1), (2, 1)]


def test_an_actors_exception_fails_the_run_and_names_the_actor(result):
    assert result.failure.startswith("server failed")
    assert "ValueError: on purpose" in result.failure


def test_a_lost_process_is_started_again_with_its_journal(tmp_path, monkeypatch):
    let_hosts_import_the_tests(monkeypatch)
    scenario = Scenario("grpc", tmp_path)

    async def main():
        await scenario.boot()
        await scenario.runtime.start_clock()
        await scenario.ctx.request("server", Remember("acknowledged"))
        assert await scenario.ctx.request("server", Perform("exit")) is None
        while not (reply := await scenario.ctx.request("server", Remember("later"))):
            await scenario.ctx.sleep(5)
        return reply.value

    assert scenario.runtime.run(main) == {"acknowledged": 1, "later": 2}
