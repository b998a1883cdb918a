"""The storms, their remedies and the load recipes do what their `expect` lines say."""

import re

import pytest

from schedlab.experiment.load import load_experiment
from schedlab.session import Session
from schedlab.timeline.plan import make_plan
from tests.lab import ROOT, plan_of

STORMS = ["conflicts", "relist-herd", "lasting-overload"]


@pytest.mark.parametrize("name", [f"{storm}{suffix}" for storm in STORMS for suffix in ("", "-remedy")])
def test_an_example_meets_its_expectations(tmp_path, name):
    plan = make_plan(load_experiment(ROOT / f"examples/storms/{name}.yaml"))
    summary = Session(plan, tmp_path / "run", keep_objects=False).finish().summary
    assert len(summary["expectations"]) >= 3
    assert [result for result in summary["expectations"] if not result["held"]] == []
    assert summary["violations"] == []


@pytest.mark.parametrize(("rate", "passes"), [(100, True), (250, False)])
def test_the_recipe_for_the_arrival_rate_passes_below_its_limit_and_fails_above(tmp_path, rate, passes):
    settings = [f"timeline.0.load.arrivals={{rate: {rate}, for: 6s}}", "duration=11s"]
    plan = make_plan(load_experiment(ROOT / "examples/recipes/arrival-rate.yaml", settings))
    assert Session(plan, tmp_path / "run", keep_objects=False).finish().passed == passes


def test_the_manuals_first_load_test_is_valid(tmp_path):
    text = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/load.md").read_text(), re.DOTALL)[0]
    assert plan_of(text, tmp_path).source.warnings == []
