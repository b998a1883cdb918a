"""These tests check that the growth table is complete, and that it can fail. They measure no time."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import controllers_fake.manager  # noqa: F401  # This imports every controller.
from controllers_fake.base import Controller
from schedlab.experiment.load import load_experiment
from schedlab.experiment.steps import Step
from schedlab.timeline.plan import make_plan
from tests.lab import ROOT

STEP_KEYS = {"at", "name", "after", "namespace", "submitted"}


def subclasses(base):
    return {each for direct in base.__subclasses__() for each in (direct, *subclasses(direct))}


def test_every_controller_has_a_row(rows):
    controllers = {each.__name__ for each in subclasses(Controller) if each.__module__.startswith("controllers_fake.")}
    assert {name for row in rows.values() for name in row.controllers} == controllers


@pytest.mark.parametrize("action", [field for field in Step.model_fields if field not in STEP_KEYS])
def test_every_action_has_a_row_that_uses_it(rows, action):
    row = rows[action.replace("_", "-")]
    row.write(row.size)
    assert action in {step.action_field for step in load_experiment(Path("experiment.json")).experiment.timeline}


def test_no_two_rows_have_the_same_name(benchmark_module, rows):
    assert len(benchmark_module("growth_table").ROWS) == len(rows)


def test_every_row_is_in_the_docs(rows):
    section = (ROOT / "docs/performance.md").read_text().partition("\n## Growth\n")[2]
    assert set(re.findall(r"^\| `([-a-z]+)` \|", section, re.MULTILINE)) == set(rows)


def test_every_row_is_valid_and_checks_its_work(rows):
    for row in rows.values():
        if row.arguments[0] == "run":
            row.write(row.size)
            assert make_plan(load_experiment(Path("experiment.json"))).source.experiment.expect, row.name
        else:
            assert row.did_work, row.name


VERDICTS = {
    "ten times the cost is met": ((1.5, 110), (6, 200), True),
    "the cost of starting does not hide a square": ((1.1, 110), (11, 200), False),
    "memory alone can miss": ((1.5, 110), (6, 300), False),
    "memory that is only noise does not miss": ((1.5, 100.1), (6, 110), True),
}


@pytest.mark.parametrize(("usual", "large", "is_met"), VERDICTS.values(), ids=VERDICTS)
def test_the_verdict(benchmark_module, usual, large, is_met):
    growth = benchmark_module("growth")
    assert growth.growth_of([growth.Cost(1, 100)], [growth.Cost(*usual)], [growth.Cost(*large)]).is_met == is_met


def test_a_row_that_does_not_do_its_work_fails_the_benchmark():
    script = """
import growth, growth_rows

@growth_rows.run_row(size=1)
def idle(size):
    return growth_rows.experiment(growth_rows.pool(1), [], ["pods.running == 1"])

growth.ROWS[:] = [idle]
growth.main()
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT / "benchmarks", capture_output=True, text=True)
    assert "MISSED: with N = 1, it ended with status 1" in done.stdout
    assert done.returncode == 1
