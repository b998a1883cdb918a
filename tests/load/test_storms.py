"""Each storm and each remedy does what its `expect` lines say."""

import pytest

from schedlab.experiment.load import load_experiment
from schedlab.session import Session
from schedlab.timeline.plan import make_plan
from tests.lab import ROOT

STORMS = ["conflicts", "relist-herd", "lasting-overload"]


@pytest.mark.parametrize("name", [f"{storm}{suffix}" for storm in STORMS for suffix in ("", "-remedy")])
def test_an_example_meets_its_expectations(tmp_path, name):
    plan = make_plan(load_experiment(ROOT / f"examples/storms/{name}.yaml"))
    summary = Session(plan, tmp_path / "run", keep_objects=False).finish().summary
    assert len(summary["expectations"]) >= 3
    assert [result for result in summary["expectations"] if not result["held"]] == []
    assert summary["violations"] == []
