import json

import pytest

from kube_model.objects import dig
from schedlab.verifying.comparison import Difference
from schedlab.verifying.scenarios import random_scenario
from schedlab.verifying.shrinking import shrink
from schedlab.verifying.workloads import KINDS
from tests.lab import plan_of, pod

SCENARIOS = [random_scenario(0, index) for index in range(60)]


def test_scenarios_repeat_from_their_seed():
    assert random_scenario(0, 7) == SCENARIOS[7] != random_scenario(1, 7)


def test_scenarios_are_valid_and_short(tmp_path):
    for scenario in SCENARIOS:
        assert plan_of(json.dumps(scenario), tmp_path).source.experiment.duration <= 40


def test_scenarios_mix_every_kind_of_workload_and_step():
    steps = [step for scenario in SCENARIOS for step in scenario["timeline"]]
    assert {dig(step, "apply", "kind") for step in steps if isinstance(step.get("apply"), dict)} == {
        *KINDS,
        "PodDisruptionBudget",
    }
    assert {verb for step in steps for verb in step} >= {"delete", "drain", "taint", "label", "fault"}
    assert all(word in json.dumps(steps) for word in ("podAffinity", "podAntiAffinity", "priorityClassName"))


def names_in(scenario):
    return [step["apply"]["metadata"]["name"] for step in scenario["timeline"]]


@pytest.mark.parametrize(
    ("shows", "left"),
    [
        (lambda names: {"b", "d"} <= names, [["b", "d"]]),
        (lambda names: "d" in names and bool({"a", "b"} & names), [["a", "d"], ["a", "c", "d"], ["b", "d"]]),
    ],
    ids=["two steps are needed", "either of two steps will do"],
)
def test_shrinking_keeps_what_the_difference_needs(shows, left):
    pods = [pod(name, priorityClassName="high", nodeSelector={"disk": "ssd"}) for name in "abcde"]
    timeline = [{"at": at, "apply": obj} for at, obj in zip((0, 1, 2, 3, 30), pods, strict=True)]
    difference = Difference(4, "Pod default/d", "the placement at the end", "none", "1 on n-0")

    def check(scenarios):
        def has_selector(scenario):
            return "nodeSelector" in scenario["timeline"][names_in(scenario).index("d")]["apply"]["spec"]

        return [difference if shows(set(names_in(each))) and has_selector(each) else None for each in scenarios]

    small, _ = shrink({"duration": 40, "timeline": timeline}, difference, check)
    assert names_in(small) in left
    assert small["duration"] < 12
    assert [sorted(step["apply"]["spec"]) for step in small["timeline"]][-1] == ["containers", "nodeSelector"]
    assert "priorityClassName" not in json.dumps(small)
