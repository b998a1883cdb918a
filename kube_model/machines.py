"""The kubelet hosts stand for the cloud provider: they know where a new machine can start."""

import contextlib
import math

from schedlab_actors.context import Context
from schedlab_actors.messages import Message

#: Every host knows the faults of all zones and pools, so any of them can answer.
_HOST = "kubelets/0"
RETRY_S = 5.0


class CanMachineStart(Message):
    """This request asks whether a new machine with these labels would come up and register."""

    labels: dict[str, str]


class MachineCanStart(Message):
    answer: bool


async def wait_for_machine(ctx: Context, labels: dict[str, str], until: float = math.inf) -> bool:
    """Wait until a machine with these labels can start, and return True. Return False if it cannot by `until`.

    Without a time limit, a wait for a fault to end does not keep the run alive.
    """
    while True:
        can_start = None
        with contextlib.suppress(TimeoutError):
            if type(reply := await ctx.request(_HOST, CanMachineStart(labels))) is MachineCanStart:
                can_start = reply.answer
        if can_start or (can_start is False and ctx.now() >= until):
            return can_start
        await ctx.sleep(RETRY_S, background=can_start is False and until == math.inf)
