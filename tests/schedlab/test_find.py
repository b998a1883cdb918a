import json

import pytest

import schedlab
from tests.lab import apply, command, pod, pool

#: Five pods need five nodes.
FIVE_PODS = {
    "nodes": [pool(5)],
    "timeline": [{"load": {"replicas": 5, "requests": {"cpu": 1}}}],
    "expect": ["pods.unscheduled == 0"],
}


@pytest.fixture
def find(tmp_path):
    def run(experiment, vary, *options):
        (tmp_path / "e.yaml").write_text(json.dumps(experiment))
        done = command("find", "e.yaml", f"--vary={vary}", "--out=out", "--jobs=1", *options, cwd=tmp_path)
        report = tmp_path / "out/find.json"
        return done, json.loads(report.read_text()) if report.exists() else None

    return run


def answer(report):
    return report["passes"], report["fails"], report["monotonic"]


def test_the_fewest_nodes_are_found_and_a_second_search_repeats_no_run(find, tmp_path):
    done, report = find(FIVE_PODS, "nodes.0.count=1..9", "--jobs=2")
    assert done.returncode == 0
    assert answer(report) == (5, 4, True)
    assert done.stdout.startswith("The lowest nodes.0.count that passes is 5.")
    assert "nodes.0.count=4 fails:\n  Expected pods.unscheduled == 0, but it is 1." in done.stdout
    [failing] = [entry for entry in report["tried"] if entry["value"] == 4]
    assert schedlab.run(tmp_path / "out" / failing["run"]).pods.unscheduled == 1

    written = {path: path.stat().st_mtime_ns for path in tmp_path.glob("out/runs/*/summary.json")}
    assert find(FIVE_PODS, "nodes.0.count=1..9")[1] == report
    assert written == {path: path.stat().st_mtime_ns for path in tmp_path.glob("out/runs/*/summary.json")}


def test_an_expect_step_is_a_gate_and_a_duration_is_in_seconds(find):
    steps = [{"load": {}}, {"at": "3s", "expect": ["pods.running == 1"]}]
    done, report = find({"nodes": [pool()], "timeline": steps}, "nodes.0.podStartup=0s..1m")
    assert 2.9 < report["passes"] < report["fails"] < 3.04
    assert done.stdout.startswith("The highest nodes.0.podStartup that passes is 2.9")
    assert "Expected pods.running == 1 at 3s, but it is 0." in done.stdout


def test_a_value_passes_only_if_every_seed_passes(find):
    done, report = find(FIVE_PODS, "nodes.0.count=5..6", "--seeds=2", "--set=expect=[seed == 0]")
    assert done.returncode == 1
    assert answer(report) == (None, 6, True)
    assert "nodes.0.count=6 fails with 1 of 2 seeds. With seed 1:" in done.stdout


def test_no_limit_is_claimed_if_everything_passes(find):
    done, report = find(FIVE_PODS, "nodes.0.count=5..7")
    assert done.returncode == 0
    assert answer(report) == (5, None, True)
    assert "widen the range" in done.stdout


def test_results_that_are_not_monotonic_are_said_to_be(find):
    done, report = find(FIVE_PODS, "nodes.0.count=1..9", "--set=expect.1=nodes.ready < 7")
    assert answer(report) == (5, 4, False)
    assert done.stdout.startswith("The results are not monotonic")
    assert "nodes.0.count passes only from 5 to 6." in done.stdout
    assert "nodes.0.count=7 fails:\n  Expected nodes.ready < 7, but it is 7." in done.stdout


def test_a_warning_is_printed_once(find):
    done, _ = find(FIVE_PODS, "nodes.0.count=1..20", "--set=timeline.0.load.namespace=new")
    assert done.stderr.count('there is no namespace "new"') == 1


REFUSED = {
    "no gates": (["nodes.0.count=1..9", "--set=expect=[]"], "has no gates"),
    "an invalid end": (["controllers.qps=0..9"], "invalid with controllers.qps=0, so its gates cannot be judged"),
    "a misspelt key": (["nodes.0.cont=1..9"], 'Did you mean "count"?'),
    "two keys": (["nodes.0.count=1..9", "--vary=seed=1..2"], "find varies one key"),
}


@pytest.mark.parametrize(("arguments", "message"), REFUSED.values(), ids=REFUSED)
def test_bad_input_is_refused_before_anything_is_written(find, tmp_path, arguments, message):
    done, _ = find(FIVE_PODS, *arguments)
    assert done.returncode == 2
    assert message in done.stderr
    assert not (tmp_path / "out").exists()


def test_a_run_that_ends_in_an_error_is_not_a_failed_gate(find):
    # The second step changes an immutable field, but only a run that lasts long enough gets to it.
    steps = [apply(0, pod("a", cpu=1)), apply(10, pod("a", cpu=1, schedulerName="other"))]
    done, report = find(FIVE_PODS | {"timeline": steps}, "duration=5s..20s")
    assert done.returncode == 2
    assert "ended in this error, so its gates cannot be judged" in done.stderr
    assert answer(report) == (None, None, None)
    assert {entry["result"] for entry in report["tried"]} == {"passes", "error"}
