"""Feeds tickets straight to the service of an API server with a capacity, on virtual time."""

from apiserver_fake.capacity.flow_schemas import GLOBAL_DEFAULT
from apiserver_fake.capacity.service import Service
from apiserver_fake.capacity.ticket import Ticket
from kube_model.trace import RequestEnded
from schedlab_actors.context import Actor
from schedlab_actors.host import HostSettings
from schedlab_actors.link import Link
from schedlab_actors.runtime import RuntimeOptions, make_runtime


def ticket(at, cost_s, client="a", level=GLOBAL_DEFAULT, **more):
    return Ticket(client=client, level=level, flow=client, arrived_at=at, cost_s=cost_s, answer=lambda *_: None, **more)


def serve(folder, capacity, tickets, *, seats=None, fairness=False):
    """Submit each ticket at its time, and return the records of their ends."""
    records = []
    runtime = make_runtime("sim", RuntimeOptions(HostSettings(), records.append, folder))

    async def main():
        await runtime.driver.start_actor("server", Actor, Link())
        await runtime.start_clock()
        ctx = runtime.driver.actors["server"].ctx
        service = Service(ctx, capacity, seats, fairness=fairness)
        for each in tickets:
            ctx.call_at(each.arrived_at, service.submit, each)
        await runtime.wait_until_idle()

    runtime.run(main)
    return [record for record in records if type(record.event) is RequestEnded]
