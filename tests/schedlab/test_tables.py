"""The tables and events of a run tell what happened, and agree with its summary."""

import json
from collections import Counter

import pytest

import schedlab
from schedlab.analysis import series_table
from tests.lab import apply, pod, pod_spec, pool, priority_class, thing, workload

WEB = "default/web-0"


def rows_of(rows, **wanted):
    return [row for row in rows if wanted.items() <= row.items()]


def exits(name, code, policy="Never"):
    return pod(name, annotations={"schedlab/run-for": "2s", "schedlab/exit-code": str(code)}, restartPolicy=policy)


@pytest.fixture(scope="module")
def outage():
    """Zone a is lost from 60 s to 500 s, and again from 600 s. Later web grows, and a node is removed."""
    return schedlab.run(
        {
            "duration": 700,
            "scheduler": {"shards": 2, "watchLag": 0},
            "nodes": [pool(3, cpu=8, zones=["a", "b", "c"], capacity={"example.com/fpga": 4})],
            "timeline": [
                {"load": {"name": "web", "replicas": 6, "requests": {"cpu": 0.5}}},
                {"at": 60, "fault": {"kind": "crash", "target": "zone/a", "for": 440}},
                {"at": 520, "scale": {"deployment": "web-0", "replicas": 8}},
                {"at": 560, "delete": {"kind": "Node", "name": "n-2"}},
                {"at": 600, "fault": {"kind": "crash", "target": "zone/a"}},
            ],
        }
    )


@pytest.fixture(scope="module")
def fates():
    """Return the pods of a run that has every outcome."""
    job = thing("batch/v1", "Job", "once", spec={"template": {"spec": pod_spec(restartPolicy="Never")}})
    result = schedlab.run(
        {
            "duration": 34,
            "nodes": [pool(1, cpu=2)],
            "timeline": [
                apply(0, priority_class("high", 10), job, workload("StatefulSet", "db", pod_spec(), serviceName="db")),
                apply(0, pod("up"), pod("gone"), pod("giant", cpu=9), pod("victim", cpu=2)),
                apply(0, exits("done", 0), exits("broken", 1), exits("crashing", 1, "Always")),
                apply(0, pod("leaky", annotations={"schedlab/memory-usage": "1Ti"}, restartPolicy="Never")),
                apply(0, pod("too-big", cpu=9, nodeName="n-0")),
                {"at": 5, "delete": {"kind": "Pod", "name": "gone"}},
                {"at": 5, "delete": {"kind": "Pod", "name": "broken"}},
                {"at": 5, "delete": {"kind": "Pod", "name": "db-0"}},
                apply(10, pod("urgent", cpu=2, priorityClassName="high")),
            ],
        }
    )
    return result.table("pods")


OUTCOMES = {
    "up": ("running", None),
    "crashing": ("not ready", None),
    "done": ("succeeded", None),
    "broken": ("failed", None),
    "leaky": ("failed", "OOMKilled"),
    "too-big": ("rejected", "OutOfcpu"),
    "victim": ("evicted", "preemption"),
    "gone": ("deleted", None),
}


@pytest.mark.parametrize(("name", "want"), OUTCOMES.items(), ids=OUTCOMES)
def test_outcomes_are_told_apart(fates, name, want):
    [row] = rows_of(fates, name=name)
    assert (row["outcome"], row["reason"]) == want


def test_a_pod_without_a_node_has_waited_until_the_end(fates):
    [giant] = rows_of(fates, name="giant")
    assert giant["outcome"] == "pending"
    assert "Insufficient cpu" in giant["reason"]
    assert [giant[column] for column in ("node", "shard", "bound", "ready", "ended")] == [None] * 5
    assert giant["lastAttemptShard"] == 0
    assert giant["secondsWaited"] == pytest.approx(34, abs=0.01)


def test_a_reused_name_has_a_row_for_each_pod(fates):
    first, second = rows_of(fates, name="db-0", workload="default/db", workloadKind="StatefulSet")
    assert (first["outcome"], second["outcome"]) == ("deleted", "running")
    assert second["wanted"] == first["terminating"] < first["ended"] <= second["created"]


def test_the_pod_of_a_job_names_the_job(fates):
    [row] = rows_of(fates, workload="default/once")
    assert (row["workloadKind"], row["outcome"]) == ("Job", "succeeded")


def test_pods_agree_with_the_summary(outage):
    pods = outage.table("pods")
    assert len(pods) == outage.pods.created
    assert sum(row["attempts"] for row in pods) == outage["attempts.total"]
    binds = Counter(row["shard"] for row in pods if row["node"])
    assert binds == {0: outage["byShard.0.binds"], 1: outage["byShard.1.binds"]}
    assert len(rows_of(pods, outcome="evicted")) == outage["evictions.taint"] > 0
    assert max(row["secondsWaited"] for row in pods) == pytest.approx(outage.startup.max_seconds, abs=1e-5)


def test_a_replica_is_wanted_before_the_rate_limit_lets_its_pod_be_created():
    result = schedlab.run(
        {"nodes": [pool()], "controllers": {"qps": 1, "burst": 1}, "timeline": [{"at": 3, "load": {"replicas": 5}}]}
    )
    last = result.table("pods")[-1]
    assert last["wanted"] == pytest.approx(3, abs=0.01)
    assert last["created"] > 7
    assert last["ready"] - last["wanted"] == pytest.approx(result.startup.max_seconds, abs=1e-5)


def test_workloads_have_the_figures_of_the_summary(outage):
    [row] = outage.table("workloads")
    figures = {key: value for key, value in outage.summary["workloads"][WEB].items() if not isinstance(value, list)}
    assert figures.items() <= row.items()
    assert (row["workload"], row["namespace"], row["name"]) == (WEB, "default", "web-0")
    assert "NotReady" in row["why"]


def test_a_workload_whose_name_another_kind_took_has_one_key_in_every_table():
    timeline = [
        apply(0, workload("Deployment", "db", pod_spec())),
        {"at": 5, "delete": {"kind": "Deployment", "name": "db"}},
        apply(10, workload("StatefulSet", "db", pod_spec(), serviceName="db")),
    ]
    result = schedlab.run({"nodes": [pool()], "timeline": timeline})
    keys = {"default/db/Deployment": "Deployment", "default/db": "StatefulSet"}
    assert {row["workload"]: row["kind"] for row in result.table("workloads")} == keys
    assert {row["workload"]: row["workloadKind"] for row in result.table("pods")} == keys
    assert {row["name"] for row in rows_of(result.table("series"), figure="serving")} == keys.keys()


def test_nodes_tell_when_they_failed(outage):
    lost, healthy, removed = outage.table("nodes")
    assert (lost["name"], lost["pool"], lost["zone"], lost["outcome"]) == ("n-0", "n", "a", "not ready")
    assert 100 < lost["notReady"] <= lost["tainted"] < 125
    assert 500 <= lost["readyAgain"] < 515
    assert lost["timesNotReady"] == 2
    assert (healthy["notReady"], healthy["tainted"], healthy["secondsNotReady"]) == (None, None, 0)
    assert (removed["outcome"], removed["removed"]) == ("removed", pytest.approx(560, abs=0.01))
    periods = rows_of(outage.table("series"), name="n-0", figure="notReady", value=1)
    assert sum(row["untilSeconds"] - row["seconds"] for row in periods) == pytest.approx(lost["secondsNotReady"])


def test_nodes_have_every_resource(outage):
    *present, removed = outage.table("nodes")
    assert [row["allocatable.example.com/fpga"] for row in present] == [4, 4]
    assert sum(row["requested.cpu"] for row in present) / 16 == outage["allocation.cpu.end"]
    assert (removed["allocatable.cpu"], removed["requested.cpu"], removed["peakRequested.cpu"]) == (8, 1.5, 1.5)


def test_a_new_node_that_is_not_yet_ready_has_not_failed():
    elastic = pool(0, autoscale={"max": 1})
    [node] = schedlab.run({"duration": 200, "nodes": [elastic], "timeline": [apply(0, pod("a"))]}).table("nodes")
    assert 0 < node["added"] < node["ready"]
    assert (node["notReady"], node["timesNotReady"]) == (None, 0)


def test_series_give_the_seconds_below_desired(outage):
    serving = rows_of(outage.table("series"), name=WEB, figure="serving")
    short = [
        (row["seconds"], row["untilSeconds"])
        for row in serving
        if row["seconds"] > 60 and row["value"] < 6 and row["untilSeconds"] < 520
    ]
    first = outage.summary["workloads"][WEB]["shortfalls"][0]
    assert (short[0][0], short[-1][1]) == (first["fromSeconds"], first["untilSeconds"])


def test_series_end_with_the_figures_of_the_summary(outage):
    last = {(row["name"], row["figure"]): row["value"] for row in rows_of(outage.table("series"), seconds=700)}
    paths = {"cluster": "{figure}", WEB: "workloads.{name}.{figure}"}
    del last["n-0", "notReady"]
    assert {(WEB, "desired"), ("example.com/fpga", "allocation"), ("cluster", "pods.serving")} <= last.keys()
    for (name, figure), value in last.items():
        assert value == outage[paths.get(name, "allocation.{name}.end").format(name=name, figure=figure)], figure


def test_a_series_that_is_too_long_keeps_exact_rows_and_a_short_dip(monkeypatch):
    timeline = [
        {"load": {"name": "web", "replicas": 2}},
        *({"at": 5 * step, "scale": {"deployment": "web-0", "replicas": 3 + step % 2}} for step in range(1, 60)),
        {"at": 152, "scale": {"deployment": "web-0", "replicas": 1}},
    ]
    result = schedlab.run({"nodes": [pool()], "timeline": timeline})
    whole = result.table("series")
    monkeypatch.setattr(series_table, "MAX_ROWS", 100)
    thinned = result.table("series")
    assert len(thinned) <= 100 < len(whole)
    assert [row for row in thinned if row not in whole] == []
    assert [row for row in rows_of(thinned, name=WEB, figure="serving", value=1) if row["seconds"] > 150] != []


def test_a_wrong_table_name_gets_the_nearest(outage):
    with pytest.raises(schedlab.InputError, match=r'no table "pod"\. Did you mean "pods"'):
        outage.table("pod")


def test_events_are_plain_and_in_order(outage):
    events = outage.events()
    assert json.loads(json.dumps(events)) == events
    assert [event["at"] for event in events] == sorted(event["at"] for event in events)
    written = rows_of(events, event="ObjectWritten", kind="Deployment", actor="apiserver")
    assert written[0]["workload"]["replicas"] == 6


def test_an_event_about_a_pod_names_it(outage):
    bound = {event["pod"]: event["node"] for event in rows_of(outage.events(), event="PodBound")}
    assert bound == {f"default/{row['name']}": row["node"] for row in outage.table("pods") if row["node"]}
