import json

import pytest

import schedlab
from tests.lab import ROOT, command

GAME_DAYS = ROOT / "examples/game-days"


@pytest.mark.parametrize("name", ["zone-power", "upgrade", "spot", "spike"])
def test_each_game_day_fails_a_gate_on_availability_and_its_remedy_passes(name):
    failing, remedy = (schedlab.run(GAME_DAYS / f"{name}{suffix}.yaml") for suffix in ("", "-remedy"))
    missed = [each["expect"] for each in failing.summary["expectations"] if not each["held"]]
    assert any(line.startswith("workloads.") for line in missed)
    assert (failing.summary["violations"], remedy.passed) == ([], True)


def test_a_hunt_draws_every_operation_and_finds_nothing(tmp_path):
    done = command(
        "hunt",
        GAME_DAYS / "spike.yaml",
        "--runs=20",
        "--set=expect=[]",
        "--set=timeline.3.expect=[seed >= 0]",
        "--out=out",
        cwd=tmp_path,
    )
    report = json.loads((tmp_path / "out/hunt.json").read_text())
    assert done.returncode == 0, done.stdout
    assert min(report["faults"]["powerOff"], *report["operations"].values()) > 0
