"""Tests stories, and the cache comparisons and figures that they are built from."""

import re

import pytest

from kube_model.trace import AttemptDetails, Attempted
from schedlab.analysis import series
from schedlab.analysis.cache_comparison import CacheComparison
from schedlab.analysis.overview import Overview
from schedlab.analysis.stored_run import StoredRun
from schedlab.analysis.story_command import story_lines, story_text
from schedlab.state.cluster_state import ClusterState
from scheduler_shard.algorithm import Algorithm
from tests.lab import apply, command, pod, pool, priority_class
from tests.scenarios.test_faults import fault
from tests.seeing.samples import MARKUP, RACE, with_markup

CHAOS = {
    "nodes": [pool(6, cpu=4, zones=["a", "b"])],
    "scheduler": {"shards": 3, "watchLag": {"mean": 0.5, "jitter": 0.2}, "assumeTTL": 1},
    "timeline": [
        {"load": {"deployments": 3, "replicas": 9, "requests": {"cpu": 1}}},
        {"at": 4, "rollout": {"deployment": "load-0"}},
        {"at": 6, "taint": {"target": "node/n-0", "taint": "out=1:NoExecute"}},
        {"at": 9, "untaint": {"target": "node/n-0", "taint": "out"}},
        fault(0, "reject", lasts=5, verb="bind", probability=0.3),
        fault(5, "crash", "scheduler/1", 2),
        fault(8, "watchStall", "scheduler/0", 6),
        fault(10, "watchReset", "scheduler/2"),
    ],
}


def story_of(run, name, full=False):
    return "\n".join(text for text, _ in story_lines(StoredRun(run.folder), name, full=full))


def overview_of(run):
    state = ClusterState()
    overview = Overview(state)
    state.read(run.records)
    return overview


@pytest.mark.parametrize("seed", range(4))
def test_the_cache_rebuilt_from_the_trace_is_the_shards_real_cache(lab, monkeypatch, seed):
    real_caches = {}
    schedule_pod = Algorithm.schedule_pod

    async def schedule_and_record_cache(self, framework, pod, rows=None):
        result = await schedule_pod(self, framework, pod, rows)
        if result.node:
            ctx = self._handle.cluster.ctx
            cached_pods = self._cache.pods_on(self._cache.nodes.row_of[result.node])
            real_caches[ctx.name, pod.uid, ctx.now()] = {cached.uid for cached in cached_pods}
        return result

    monkeypatch.setattr(Algorithm, "schedule_pod", schedule_and_record_cache)
    run = lab(seed=seed, **CHAOS)
    history = overview_of(run).history
    comparisons = {
        (attempt.actor, attempt.event.uid, attempt.at): CacheComparison(history, attempt)
        for attempt in run.all(Attempted)
        if attempt.event.node
    }
    assert {key: {pod.uid for pod in comparison.cached} for key, comparison in comparisons.items()} == real_caches
    assert sum(1 for comparison in comparisons.values() if comparison.is_stale) > 5


def test_a_rejected_pods_story_names_the_bind_that_the_shard_had_not_received(lab):
    run = lab("scheduler.watchLag=[1s, 1s]", **RACE)
    story = story_of(run, "b")
    assert "scheduler/1's cache of n-0 was missing 1 pod" in story.splitlines()[1]
    assert re.search(r"cache +0 +1 +yes\n.*at the attempt +1 +0.4 +no", story)
    assert "not yet received: scheduler/0 bound a, which requests 0.6 CPU" in story
    assert run.all(AttemptDetails) == []


def test_a_pending_pods_cause_takes_one_command(lab, tmp_path):
    run = lab(nodes=[pool(2), pool(1, 8, "gpu", taints=["gpu=1:NoSchedule"])], timeline=[apply(0, pod("big", 2))])
    done = command("story", run.folder, "big", cwd=tmp_path)
    assert "2 Insufficient cpu" in done.stdout.splitlines()[1]
    assert re.search(r"n-1 +NodeResourcesFit +requests 2 CPU, 1 free of 1", done.stdout)
    assert re.search(r"gpu-0 +TaintToleration +does not tolerate gpu=1:NoSchedule", done.stdout)


OUTCOMES = {
    "gated": ([apply(0, pod("it", schedulingGates=[{"name": "wait"}]))], "gated by SchedulingGates"),
    "for another scheduler": ([apply(0, pod("it", schedulerName="other"))], 'Its schedulerName is "other"'),
    "evicted": (
        [apply(0, pod("it")), {"at": 5, "taint": {"target": "pool/n", "taint": "x=1:NoExecute"}}],
        "no longer tolerated x=1:NoExecute",
    ),
    "preempted": (
        [apply(0, priority_class("high", 9), pod("it", 1)), apply(5, pod("vip", 1, priorityClassName="high"))],
        "preempted the pod for default/vip",
    ),
    "placed by hand": ([apply(0, pod("it", 2, nodeName="n-0"))], "rejected the pod permanently (OutOfcpu)"),
    "running": ([apply(0, pod("it"))], "The pod is Running. It was bound to n-0"),
}


@pytest.mark.parametrize(("timeline", "outcome"), OUTCOMES.values(), ids=OUTCOMES)
def test_a_story_begins_with_how_it_ended(lab, timeline, outcome):
    assert outcome in story_of(lab(nodes=[pool(1)], timeline=timeline), "it").splitlines()[1]


def test_a_nodes_story(lab):
    story = story_of(
        lab(
            nodes=[pool(2, zones=["a", "b"])],
            timeline=[apply(0, pod("it", nodeName="n-0")), fault(5, "crash", "node/n-0", 80)],
        ),
        "n-0",
    )
    parts = ["registered", "admitted it", "crash of node/n-0 begins", "became NotReady", "ends", "became Ready"]
    assert re.search(".*".join(parts), story, re.DOTALL)


def test_a_long_story_is_shortened_unless_all_is_asked_for(lab):
    run = lab(duration="4h", nodes=[pool(1)], timeline=[apply(0, pod("big", 2))])
    assert "more events" in story_of(run, "big")
    assert story_of(run, "big", full=True).count("Filter:") == run["attempts.total"] > 40


def test_no_table_is_shown_for_an_attempt_that_the_replay_did_not_repeat(lab):
    run = lab(nodes=[pool(2)], timeline=[apply(0, pod("big", 2))])
    file = run.folder / "experiment.yaml"
    file.write_text(file.read_text().replace("count: 2", "count: 3"))
    story = story_of(run, "big")
    assert "Filter:" not in story
    assert "the replay differed from the run" in story


def test_a_folders_plugins_run_only_on_request_and_markup_stays_text(tmp_path):
    [plugin] = with_markup(tmp_path).glob("inputs/*/quote.py")
    plugin.write_text(plugin.read_text() + "open('ran', 'w').close()\n")
    assert "add --replay" in command("story", "out", "noted", cwd=tmp_path).stdout
    assert command("report", "out", cwd=tmp_path).returncode == 0
    assert not (tmp_path / "ran").exists()
    story = command("story", "out", "noted", "--replay", cwd=tmp_path).stdout
    assert f"Quote        {MARKUP}\\x1b[2J" in story
    assert "\x1b" not in story


def replace_file(name, content):
    return lambda folder: (folder / name).unlink() if content is None else (folder / name).write_bytes(content)


BAD_FOLDERS = {
    "no summary": (replace_file("summary.json", None), "wait for the run to end"),
    "a truncated summary": (replace_file("summary.json", b'{"formatVersion": 1, "run'), "summary.json is damaged"),
    "another summary": (replace_file("summary.json", b'{"formatVersion": 1}'), "summary.json is damaged"),
    "a later format": (replace_file("summary.json", b'{"formatVersion": 99}'), "later schedlab"),
    "no trace": (replace_file("events.msgpack", None), "events.msgpack is missing"),
    "another trace": (replace_file("events.msgpack", b"not a trace"), "events.msgpack is missing, damaged"),
}


@pytest.mark.parametrize(("damage", "advice"), BAD_FOLDERS.values(), ids=BAD_FOLDERS)
def test_a_bad_folder_gets_a_clear_error(lab, tmp_path, damage, advice):
    run = lab()
    damage(run.folder)
    done = command("report", run.folder, cwd=tmp_path)
    assert done.returncode == 2
    assert advice in done.stderr
    assert "Traceback" not in done.stderr


def test_a_misspelt_name_gets_the_right_one(lab, tmp_path):
    done = command("story", lab(nodes=[pool(1)], timeline=[apply(0, pod("frontend"))]).folder, "fronted", cwd=tmp_path)
    assert done.returncode == 2
    assert 'Did you mean "frontend"?' in done.stderr


@pytest.mark.parametrize("max_buckets", [20, 2400])
def test_the_charts_agree_with_the_summary_at_any_resolution(lab, monkeypatch, max_buckets):
    monkeypatch.setattr(series, "MAX_BUCKETS", max_buckets)
    run = lab(**CHAOS)
    page_data = overview_of(run).as_json(run.summary, [])
    points = page_data["series"]["points"]
    assert sum(count for _, count in points["conflicts"]) == run["binds.conflicts"] + run["kubelet.rejected"] > 0
    assert sum(count for _, count in points["evictions"]) == run["evictions.taint"] > 0
    assert max(peak for _, peak, _ in points["inFlight"]) == run["binds.peakInFlight"]
    assert points["running"][-1][2] == run["pods.running"]
    assert points["unschedulable"][-1][2] == run["pods.pending"]
    assert all(0.3 <= lag <= 0.71 for at, lag in points["lag scheduler/0"] if 1 < at < 7)
    assert len(points["running"]) <= max_buckets
    cells = {cell: state for _, changes in page_data["map"]["frames"] for cell, *state in changes}
    requested_pods, _ = page_data["map"]["resources"]["pods"]
    assert sum(state[requested_pods] for state in cells.values()) == run["pods.running"]


def test_latency_is_split_by_stage(lab):
    run = lab(
        nodes=[pool(1, podStartup=3)],
        scheduler={"watchLag": 2, "cycleTime": 0.5},
        apiserver={"latency": 0.2},
        timeline=[apply(0, pod("it"))],
    )
    stages = overview_of(run).as_json(run.summary, [])["latency"]
    assert {row["stage"]: round(row["p50"], 6) for row in stages} == {
        "queue": 2.1,
        "decision": 0.5,
        "bind": 0.1,
        "start": 3.2,
    }


def test_a_restart_does_not_show_as_lag(lab):
    run = lab(nodes=[pool(1)], timeline=[fault(1, "crash", lasts=9), apply(4, pod("it"))])
    lags = overview_of(run).as_json(run.summary, [])["series"]["points"]["lag scheduler/0"]
    assert max(lag for _, lag in lags) < 0.01


def test_a_stalled_watch_shows_as_lag(lab):
    run = lab(nodes=[pool(1)], timeline=[fault(1, "watchStall", lasts=9), apply(4, pod("it"))])
    lags = overview_of(run).as_json(run.summary, [])["series"]["points"]["lag scheduler/0"]
    assert lags[0] == pytest.approx([10, 6], abs=0.01)


def test_the_text_of_a_story_is_what_the_command_prints(tmp_path):
    folder = with_markup(tmp_path)
    assert story_text(folder, "noted") + "\n" == command("story", folder, "noted", cwd=tmp_path).stdout
