"""A run gets a warning if it meets a known difference from the real controllers, and only then."""

import json

import pytest

import schedlab
from schedlab.summary.known_differences import DELETED_NODE, RATE_LIMITED_ROLLOUT, UNREACHABLE_NODE
from tests.lab import apply, command, pod_spec, pool, workload

WEB = {"load": {"name": "web", "replicas": 6}}
LARGE_WEB = {"load": {"name": "web", "replicas": 200}}
ROLLOUT = {"at": 20, "rollout": {"deployment": "web-0"}}
DELETION = {"at": 5, "delete": {"kind": "Node", "name": "n-1"}}


def crash(length):
    return {"at": 5, "fault": {"kind": "crash", "target": "node/n-1", "for": length}}


def experiment(*timeline, **more):
    return {"nodes": [pool(3, cpu=8)], "duration": 400, "timeline": list(timeline), **more}


@pytest.mark.parametrize(
    ("content", "warnings"),
    [
        (experiment(LARGE_WEB, ROLLOUT), [RATE_LIMITED_ROLLOUT]),
        (experiment(LARGE_WEB, ROLLOUT, controllers={"qps": 5000, "burst": 5000}), []),
        (experiment(LARGE_WEB), []),
        (experiment(WEB, ROLLOUT), []),
        (experiment(WEB, crash(390)), [UNREACHABLE_NODE]),
        (experiment(WEB, crash(100)), []),
        (experiment(WEB, DELETION), [DELETED_NODE]),
        (experiment(apply(0, workload("DaemonSet", "agent", pod_spec())), DELETION), []),
    ],
)
def test_the_warnings_of_a_run(content, warnings):
    result = schedlab.run(content)
    assert result.warnings == result.summary["warnings"] == warnings


@pytest.mark.parametrize("arguments", [["run"], ["sweep", "--vary", "nodes.0.count=3,4", "--jobs", "1"]])
def test_a_command_prints_the_warning_once(tmp_path, arguments):
    (tmp_path / "test.yaml").write_text(json.dumps(experiment(WEB, DELETION)))
    done = command(*arguments, "test.yaml", "--out", "out", cwd=tmp_path)
    assert done.returncode == 0
    assert done.stderr.count(DELETED_NODE) == 1


def test_a_finished_sweep_warns_when_it_is_given_again(tmp_path):
    (tmp_path / "test.yaml").write_text(json.dumps(experiment(WEB, DELETION)))
    for _ in range(2):
        done = command("sweep", "test.yaml", "--vary", "nodes.0.count=3,4", "--jobs", "1", "--out", "out", cwd=tmp_path)
        assert done.stderr.count(DELETED_NODE) == 1
