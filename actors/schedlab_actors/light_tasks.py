"""A light task runs a coroutine as an asyncio task does, but costs much less. It suits short work for each pod.

It ends when its actor stops, and cannot be cancelled in any other way. So its code cannot use `asyncio.timeout`.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import Struct

if TYPE_CHECKING:
    from schedlab_actors.context import Context

T = TypeVar("T")


class _LightTask(Struct):
    ctx: Context
    coroutine: Coroutine[Any, Any, Any]
    on_result: Callable[[Any], None] | None

    def step(self, _: object = None) -> None:
        """Run the coroutine until it waits for a future, and go on when that future is done."""
        if self.ctx.stopped:
            self.coroutine.close()
            return
        try:
            future = self.coroutine.send(None)
        except StopIteration as end:
            if self.on_result:
                self.on_result(end.value)
        except Exception as error:
            self.ctx.host.fail(self.ctx.name, error)
        else:
            future.add_done_callback(self.step)


def start_light_task(
    ctx: Context, coroutine: Coroutine[Any, Any, T], on_result: Callable[[T], None] | None = None
) -> None:
    """Start `coroutine` when a new task would start. If it raises, the run fails with an error that names the actor."""
    ctx.host.loop.call_soon(_LightTask(ctx, coroutine, on_result).step)


async def run_light_tasks(ctx: Context, coroutines: Sequence[Coroutine[Any, Any, T]]) -> list[T]:
    """Run all `coroutines` at once, and return their results in the same order."""
    results: dict[int, T] = {}
    all_done: asyncio.Future[None] = ctx.host.loop.create_future()

    def keep(index: int, result: T) -> None:
        results[index] = result
        if len(results) == len(coroutines) and not all_done.done():
            all_done.set_result(None)

    for index, coroutine in enumerate(coroutines):
        start_light_task(ctx, coroutine, partial(keep, index))
    if coroutines:
        await all_done
    return [results[index] for index in range(len(coroutines))]
