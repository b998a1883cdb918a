"""A light task must behave as an asyncio task of its actor does."""

import pytest

from schedlab_actors.context import Actor
from schedlab_actors.host import HostSettings
from schedlab_actors.light_tasks import run_light_tasks, start_light_task
from schedlab_actors.link import Link
from schedlab_actors.runtime import RuntimeFailed, RuntimeOptions, make_runtime


@pytest.fixture
def run_with_actor(tmp_path):
    def run(scenario):
        runtime = make_runtime("sim", RuntimeOptions(HostSettings(), lambda record: None, tmp_path))

        async def main():
            await runtime.driver.start_actor("worker", Actor, Link())
            await runtime.start_clock()
            result = await scenario(runtime.driver.actors["worker"].ctx)
            await runtime.wait_until_idle()
            return result

        return runtime.run(main)

    return run


async def after(ctx, seconds, log):
    log.append(f"{seconds} began")
    await ctx.sleep(seconds)
    log.append(f"{seconds} ended")
    return seconds


def test_light_tasks_run_side_by_side_and_their_results_keep_their_order(run_with_actor):
    async def scenario(ctx):
        return (
            await run_light_tasks(ctx, [after(ctx, seconds, []) for seconds in (3, 1, 2)]),
            await run_light_tasks(ctx, []),
            ctx.now(),
        )

    assert run_with_actor(scenario) == ([3, 1, 2], [], 3)


def test_light_tasks_and_tasks_start_in_the_order_in_which_they_were_made(run_with_actor):
    async def scenario(ctx):
        log = []
        ctx.spawn(after(ctx, 3, log))
        start_light_task(ctx, after(ctx, 2, log))
        ctx.spawn(after(ctx, 1, log))
        assert not log
        return log

    assert run_with_actor(scenario) == ["3 began", "2 began", "1 began", "1 ended", "2 ended", "3 ended"]


def test_the_light_tasks_of_a_stopped_actor_do_not_go_on(run_with_actor):
    async def scenario(ctx):
        log = []
        gate = ctx.host.loop.create_future()

        async def wait_for_gate():
            log.append("waits")
            await gate
            log.append("went on")

        start_light_task(ctx, wait_for_gate())
        await ctx.sleep(1)
        start_light_task(ctx, after(ctx, 1, log))
        gate.set_result(None)
        ctx.host.stop_actor("worker")
        return log

    assert run_with_actor(scenario) == ["waits"]


def test_a_light_task_that_raises_fails_the_run_and_names_its_actor(run_with_actor):
    async def broken():
        raise ValueError("no good")

    async def scenario(ctx):
        start_light_task(ctx, broken())

    with pytest.raises(RuntimeFailed, match=r"(?s)worker failed.*no good"):
        run_with_actor(scenario)
