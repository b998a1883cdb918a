"""Takes spot machines away: a notice, a drain that has until its end, the loss of power, and the Node's deletion."""

import asyncio

from kube_model.api import Delete, Patch
from kube_model.client import Client
from schedlab.timeline.drain import CORDON, Drain
from schedlab.timeline.faults import FaultInjector
from schedlab.timeline.targets import Targets


async def reclaim(
    client: Client, injector: FaultInjector, targets: Targets, *, step: int, nodes: list[str], notice_s: float
) -> None:
    """The machines go off when the notice ends, whatever budgets or the API server have allowed until then."""
    ctx = client.ctx

    async def drain(node: str) -> None:
        if await client.call_with_retry(Patch("Node", node, CORDON)):
            await Drain(client, [node], notice_s, "reclaim").run()

    before = targets.deletions(nodes)
    drains = [ctx.spawn(drain(node)) for node in nodes if notice_s]
    await ctx.sleep(notice_s)
    for task in drains:
        task.cancel()
    remaining = targets.not_deleted_since(before)
    with injector.powered_off_for_good(step, remaining):
        await asyncio.gather(*(ctx.spawn(client.call_with_retry(Delete("Node", node))) for node in remaining))
