"""These tests plant one bug for each rule, to show that the checkers and the hunt find it."""

import json
from random import Random

import pytest

from schedlab.experiment.steps import FAULT_KEYS
from schedlab.studies.hunt import hunt
from schedlab.studies.schedules import OPERATIONS, random_faults, random_operations, steps_of
from tests.actors.planted_bugs import a_stall_that_reorders
from tests.apiserver_fake.planted_bugs import journal_loses_a_write, no_bind_check, no_budget, no_quota
from tests.kube_model.planted_bugs import a_relist_that_drops_deletions
from tests.kubelet_fake.planted_bugs import no_admission
from tests.lab import ROOT, apply, command, plan_of, pool, thing
from tests.scheduler_shard.planted_bugs import a_missing_forget, a_skipped_requeue

BUDGET = thing("policy/v1", "PodDisruptionBudget", "b", spec={"selector": {}, "maxUnavailable": 1})
EXPERIMENT = {
    "nodes": [pool(2, cpu=4)],
    "scheduler": {"shards": 2},
    "timeline": [
        apply(0, BUDGET, thing("v1", "ResourceQuota", "q", spec={"hard": {"pods": 9}})),
        {"load": {"replicas": 6, "requests": {"cpu": 1}}},
        {"at": 3, "drain": {"target": "node/n-0", "timeout": 5}},
        {"at": 9, "uncordon": {"target": "node/n-0"}},
        {"at": 9, "scale": {"deployment": "load-0", "replicas": 10}},
    ],
}


BUGS = {
    "boundTwice": no_bind_check,
    "kubeletBeyondLimit": no_admission,
    "quotaExceeded": no_quota,
    "budgetExceeded": no_budget,
    "writeLost": journal_loses_a_write,
    "watchOutOfOrder": a_stall_that_reorders,
    "assumptionLeaked": a_missing_forget,
    "cacheDiffers": a_relist_that_drops_deletions,
    "podForgotten": a_skipped_requeue,
}


#: Some bugs take a hundred runs to find. These seeds find them sooner.
SEEDS = {"boundTwice": 505, "writeLost": 4, "podForgotten": 1}


@pytest.mark.parametrize("rule", BUGS)
def test_a_planted_bug_is_found_and_shrunk(tmp_path, monkeypatch, rule):
    BUGS[rule](monkeypatch)
    plan = plan_of(json.dumps(EXPERIMENT), tmp_path)
    report = hunt(
        plan,
        runs=400,
        seed=SEEDS.get(rule, 0),
        out=tmp_path / "out",
        jobs=1,
        on_progress=lambda done: None,
        operations=False,
    )
    finding = report["finding"]
    assert finding["rule"] == rule, finding
    assert len(finding["faults"]) <= 3
    assert (tmp_path / "out/failure.yaml").read_text().count("fault:") == len(finding["faults"])


@pytest.mark.parametrize("mode", ["shared", "partitioned", "leader"])
def test_a_short_hunt_finds_nothing(tmp_path, mode):
    done = command(
        "hunt", ROOT / "examples/chaos.yaml", "--runs=8", f"--set=scheduler.mode={mode}", "--out=out", cwd=tmp_path
    )
    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads((tmp_path / "out/hunt.json").read_text())
    assert report["runs"] == 8
    assert list(report["faults"]) == list(FAULT_KEYS)


def test_a_few_schedules_have_every_fault_and_operation(tmp_path):
    plan, random = plan_of(json.dumps(EXPERIMENT), tmp_path), Random(0)
    steps = [
        step for _ in range(25) for step in (*random_faults(plan, random), *steps_of(random_operations(plan, random)))
    ]
    assert {step["fault"]["kind"] for step in steps if "fault" in step} == set(FAULT_KEYS)
    assert {key for step in steps for key in step} >= set(OPERATIONS)


def test_a_failed_expectation_is_shrunk_to_a_file_that_replays_it(tmp_path):
    (tmp_path / "cluster.yaml").write_text(
        json.dumps({"nodes": [pool(2)], "timeline": [{"at": 1, "load": {}}], "expect": ["binds.lastAtSeconds < 3"]})
    )
    done = command("hunt", "--runs=60", "--no-operations", "--out=out", cwd=tmp_path)
    finding = json.loads((tmp_path / "out/hunt.json").read_text())["finding"]
    assert done.returncode == 1
    assert f"The failure needs {len(finding['faults'])} of the" in done.stdout
    assert len(finding["faults"]) <= 2 < finding["faultsAtFirst"]
    assert command("run", "out/failure.yaml", cwd=tmp_path).returncode == 1
