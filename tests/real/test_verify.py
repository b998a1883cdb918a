"""These tests run `schedlab verify` against the real binaries."""

import json

from schedlab.verifying.verdict import verify_experiment
from tests.lab import command
from tests.verifying import planted
from tests.verifying.record import folder_with


def test_a_few_generated_scenarios_agree(tmp_path, binaries):
    done = command("verify", "--random=3", "--seed=1", "--no-shrink", "--out=out", cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "in 3 of 3 scenarios from seed 1" in " ".join(done.stdout.split())
    assert json.loads((tmp_path / "out/verify.json").read_text())["agree"]


def test_a_planted_bug_shows_in_both_tries(tmp_path, binaries, monkeypatch):
    planted.never_wake_for_room(monkeypatch)
    verdict = verify_experiment(folder_with("wake-ups", tmp_path))
    assert verdict.tries == 2
    assert verdict.differences[0].subject == "Deployment default/big-0"
    assert "PodDelete woke it" in verdict.differences[0].real
