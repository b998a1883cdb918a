"""What cannot work with real components is refused, or gets a warning. These tests need no binaries."""

import json

import pytest

from tests.lab import apply, command, plan_of, pool, thing

REAL = {"nodes": [pool()], "scheduler": {"real": True}}


def refusal(tmp_path, *arguments, experiment=REAL):
    (tmp_path / "cluster.yaml").write_text(json.dumps(experiment))
    done = command(*arguments, cwd=tmp_path, KUBE_BIN=str(tmp_path))
    assert done.returncode == 2, done.stdout + done.stderr
    return " ".join(done.stderr.split())


@pytest.mark.parametrize("arguments", [["run"], ["verify", "cluster.yaml"], ["verify", "--random=1"]], ids=" ".join)
def test_a_missing_binary_gets_the_command_that_installs_it(tmp_path, arguments):
    message = refusal(tmp_path, *arguments)
    assert "kube-scheduler was not found in KUBE_BIN" in message
    assert "micromamba create" in message
    assert not (tmp_path / "runs").exists()


def test_a_binary_that_exits_has_its_log_quoted(tmp_path):
    binary = tmp_path / "kube-scheduler"
    binary.write_text('#!/bin/sh\n[ "$1" = --version ] && echo v1.34.3 && exit\necho "no such plugin"\nexit 1\n')
    binary.chmod(0o755)
    message = refusal(tmp_path, "run")
    assert "exited with status 1 before it was ready" in message
    assert "no such plugin" in message


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["hunt", "cluster.yaml", "--runs=1"], "hunt needs runs that repeat"),
        (["run", "--set=speed=10"], "speed"),
        (["run", "--set=scheduler.mode=partitioned", "--set=scheduler.shards=2"], "partitioned"),
        (["verify"], "either a FILE or --random"),
        (["verify", "cluster.yaml", "--random=1"], "either a FILE or --random"),
        (["verify", "--random=1", "--set=seed=1"], "no settings to change"),
        (["verify", "cluster.yaml", "--jobs=2"], "only to --random"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_it_is_refused(tmp_path, arguments, words):
    assert words in refusal(tmp_path, *arguments)


def test_a_pod_group_gets_a_warning(tmp_path):
    group = thing("scheduling.x-k8s.io/v1alpha1", "PodGroup", "gang", spec={"minMember": 2})
    [warning] = plan_of(json.dumps(REAL | {"timeline": [apply(0, group)]}), tmp_path).source.warnings
    assert "kube-scheduler has no plugin for this kind" in warning
