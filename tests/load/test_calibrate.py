import json

import pytest

from apiserver_fake.capacity.flow_schemas import LEVELS, QUEUE_LENGTH_LIMIT
from schedlab.calibrating import command as calibrating
from schedlab.calibrating.measuring import Round, Size, measure_round
from schedlab.calibrating.plane import PROGRAMS
from tests.lab import command, plan_of
from tests.serving.binaries import require_binary


def a_round(busy_s):
    return Round(busy_s, 4000, 100, 8000, lone_write_s=0.004, read_s=0.001, list_item_s=2e-5, watch_event_s=1e-4)


def test_the_figures_are_medians_and_a_write_gets_the_time_that_nothing_else_explains():
    capacity = calibrating.capacity_from([a_round(8), a_round(8.45), a_round(20)], Size(), "v1", cores=4)
    figures = [capacity[key] for key in ("workers", "write", "read", "listItem", "watchEvent")]
    assert figures == [2, "4ms", "1ms", "20us", "100us"]
    assert capacity["measured"]["spread"]["write"] == {"min": "3.77ms", "max": "9.78ms"}
    assert capacity["measured"]["noisy"]
    assert calibrating.capacity_from([a_round(2)], Size(), "v1", cores=4)["workers"] == 4


def test_a_short_calibration_writes_a_capacity_and_the_real_levels_are_ours(tmp_path, monkeypatch):
    folders = [require_binary(name).rpartition("/")[0] for name in PROGRAMS]
    monkeypatch.setenv("KUBE_BIN", ":".join(folders))
    real_levels = {}

    def measure_and_read_levels(plane, size):
        path = "/apis/flowcontrol.apiserver.k8s.io/v1/prioritylevelconfigurations"
        measured = measure_round(plane, size)
        for item in json.loads(plane.call("GET", path, accept="application/json"))["items"]:
            real_levels[item["metadata"]["name"]] = item["spec"].get("limited")
        assert measured.writes >= 2 * size.pods
        assert measured.watch_events >= 2 * size.pods
        return measured

    monkeypatch.setattr(calibrating, "measure_round", measure_and_read_levels)
    calibrating.calibrate(tmp_path / "mine.yaml", lambda done: None, Size(3, 60, 50, 2, 10, 3), max_rounds=1)
    capacity = plan_of("apiserver: {capacity: mine.yaml}", tmp_path).source.experiment.apiserver.capacity
    assert capacity.write > 0
    assert capacity.measured["kubernetes"].startswith("v1.34.")

    assert real_levels.pop("exempt") is None
    assert real_levels.keys() == LEVELS.keys()
    for name, real in real_levels.items():
        queuing = real["limitResponse"].get("queuing", {"queues": 0, "handSize": 1})
        assert (real["nominalConcurrencyShares"], real["lendablePercent"]) == LEVELS[name][:2]
        assert (queuing["queues"], queuing["handSize"]) == LEVELS[name][2:]
        assert queuing.get("queueLengthLimit", QUEUE_LENGTH_LIMIT) == QUEUE_LENGTH_LIMIT


@pytest.mark.parametrize(
    ("out", "message"),
    [("old.yaml", "never overwrites"), ("no/new.yaml", "no folder"), ("new.yaml", "micromamba create")],
)
def test_calibrate_refuses_before_it_starts_anything(tmp_path, out, message):
    (tmp_path / "old.yaml").write_text("mine")
    result = command("calibrate", "--out", out, cwd=tmp_path, KUBE_BIN=str(tmp_path))
    assert (result.returncode, (tmp_path / "old.yaml").read_text()) == (2, "mine")
    assert message in result.stderr
