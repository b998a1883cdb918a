import asyncio
import gc
import json

import numpy as np
import pytest

import schedlab
from tests.lab import pool

RACE = {"nodes": [pool(10, cpu=2)], "timeline": [{"load": {"replicas": 19, "requests": {"cpu": 1}}}]}


def test_run_gives_a_typed_result_whose_folder_goes_with_it():
    result = schedlab.run(
        RACE | {"expect": ["pods.running == 0"]}, settings={"scheduler.shards": 4, "scheduler.watchLag": "1s"}
    )
    assert (result.passed, result.pods.running, result.violations) == (False, 19, [])
    assert result.hazards["nodeOverbooked"] == result["kubelet.rejected"] == result.pods.failed > 0
    assert len(result.objects("Node")) == 10
    with pytest.raises(KeyError):
        result["pods.runing"]
    folder = result.folder
    del result
    gc.collect()
    assert not folder.exists()


def test_bad_input_raises():
    with pytest.raises(schedlab.InputError, match='Did you mean "nodes"'):
        schedlab.run({"node": []})


NOTEBOOK_VALUES = {
    "int64 seed": ({"seed": np.int64(1)}, {"seed": 1}),
    "int32": ({"scheduler.shards": np.int32(2)}, {"scheduler.shards": 2}),
    "whole float64": ({"scheduler.shards": np.float64(2)}, {"scheduler.shards": 2}),
    "float32": ({"scheduler.watchLag": np.float32(0.1)}, {"scheduler.watchLag": "100ms"}),
    "small float": ({"scheduler.cycleTime": 1e-05}, {"scheduler.cycleTime": "0.01ms"}),
    "small float64": ({"scheduler.cycleTime": np.float64(1e-05)}, {"scheduler.cycleTime": "0.01ms"}),
    "large float": ({"scheduler.qps": 1e16}, {"scheduler.qps": 10**16}),
    "array": ({"scheduler.watchLag": np.array([0.5])}, {"scheduler.watchLag": ["500ms"]}),
    "array of text": ({"nodes.0.zones": np.array(["a", "b"])}, {"nodes.0.zones": ["a", "b"]}),
    "nested": ({"scheduler": {"burst": np.uint8(1)}}, {"scheduler.burst": 1}),
}


@pytest.mark.parametrize(("given", "plain"), NOTEBOOK_VALUES.values(), ids=NOTEBOOK_VALUES)
def test_settings_take_what_a_notebook_passes(given, plain):
    assert schedlab.run(RACE, settings=given).digest == schedlab.run(RACE, settings=plain).digest


def test_the_seed_and_the_experiment_take_numpy_numbers():
    with_numpy = RACE | {"nodes": [pool(np.int64(10), cpu=np.float64(2))]}
    assert schedlab.run(with_numpy, seed=np.int64(1)).digest == schedlab.run(RACE, seed=1).digest


@pytest.mark.parametrize(
    "value", [np.timedelta64(5, "ns"), 1j, {1, 2}, object()], ids=lambda value: type(value).__name__
)
def test_a_value_that_no_file_could_hold_is_refused_by_its_place(value):
    with pytest.raises(schedlab.InputError, match=r"scheduler\.watchLag\.mean: a value of type"):
        schedlab.run(RACE, settings={"scheduler.watchLag": {"mean": value}})


async def test_run_and_run_async_agree_inside_a_running_loop():
    one, other = await asyncio.gather(schedlab.run_async(RACE), schedlab.run_async(RACE))
    assert one.digest == other.digest == schedlab.run(RACE).digest


async def start_endless_run(out):
    run = asyncio.ensure_future(schedlab.run_async(RACE | {"duration": "1h"}, runtime="grpc", out=out))
    while not (out / "journal").exists():
        assert not run.done()
        await asyncio.sleep(0.05)
    return run


async def cancel(run):
    run.cancel()
    await asyncio.wait([run])


async def test_cancelling_keeps_the_results(tmp_path):
    await cancel(await start_endless_run(tmp_path / "out"))
    assert json.loads((tmp_path / "out/summary.json").read_text())["endedBy"] == "interrupt"


async def test_overlapping_runs_restore_the_gc_thresholds(tmp_path):
    before = gc.get_threshold()
    first = await start_endless_run(tmp_path / "first")
    second = await start_endless_run(tmp_path / "second")
    await cancel(first)
    await cancel(second)
    assert gc.get_threshold() == before
