"""These tests run the API server together with the real client code, over a link with latency.

The clients wait and retry, so the tests need virtual time. The sim runtime has its own event loop, which
pytest-asyncio cannot drive, so each test passes its scenario to `Runtime.run`.
"""

import asyncio

import pytest

from kube_model import api
from kube_model.client import Client
from kube_model.events import Recorder
from kube_model.informer import Informer, unparsed
from kube_model.objects import key_of
from kube_model.trace import Relisted, Throttled
from schedlab_actors.context import Actor
from schedlab_actors.host import ActorSpec, HostSettings
from schedlab_actors.link import Link
from schedlab_actors.runtime import RuntimeOptions, make_runtime
from tests.lab import pod


class Simulation:
    """This runs an API server and one client on the sim runtime."""

    def __init__(self, folder, **settings):
        self.records = []
        self.runtime = make_runtime("sim", RuntimeOptions(HostSettings(), self.records.append, folder))
        self.server_spec = ActorSpec(api.APISERVER, "apiserver_fake.server:ApiServer", settings)

    def run(self, scenario):
        async def main():
            await self.runtime.add_hosts([api.APISERVER])
            await self.runtime.start(api.APISERVER, self.server_spec)
            await self.runtime.driver.start_actor("client", Actor, Link(round_trip_s=0.1))
            await self.runtime.start_clock()
            await scenario(Client(self.runtime.driver.actors["client"].ctx))

        self.runtime.run(main)

    async def restart_server(self):
        await self.runtime.stop(api.APISERVER, api.APISERVER)
        await self.runtime.start(api.APISERVER, self.server_spec)

    def traced(self, event_type):
        return [record.event for record in self.records if type(record.event) is event_type]


def test_an_informer_lists_again_after_410_and_misses_nothing(tmp_path):
    simulation = Simulation(tmp_path, watch_history=1)
    seen = []

    async def scenario(client):
        informer = Informer(client, api.List("Pod"), unparsed)
        informer.subscribe(lambda old, new: seen.append((old and key_of(old), new and key_of(new))))
        first = await client.create(pod("first"))
        await informer.start()
        await simulation.runtime.wait_until_idle()
        await simulation.restart_server()
        await asyncio.gather(client.delete(first), client.create(pod("a")), client.create(pod("b")))
        await simulation.runtime.wait_until_idle()

    simulation.run(scenario)
    assert len(simulation.traced(Relisted)) == 1
    assert seen == [(None, "default/first"), ("default/first", None), (None, "default/a"), (None, "default/b")]


def test_requests_beyond_max_inflight_get_429_and_are_retried_a_second_later(tmp_path):
    simulation = Simulation(tmp_path, max_inflight=2, latency_s=0.1)

    async def scenario(client):
        await asyncio.gather(*(client.create(pod(name)) for name in "abcde"))
        assert client.ctx.now() == pytest.approx(2.3)

    simulation.run(scenario)
    assert len(simulation.traced(Throttled)) == 3 + 1


def test_repeated_events_are_counted_and_spam_is_dropped(tmp_path):
    async def scenario(client):
        involved_pod = await client.create(pod("p"))
        recorder = Recorder(client.ctx, "test")
        for _ in range(40):
            recorder.warning(involved_pod, "Again", "the same")
        events = (await client.call(api.List("Event"))).items
        assert [event["count"] for event in events] == [25]

    Simulation(tmp_path).run(scenario)
