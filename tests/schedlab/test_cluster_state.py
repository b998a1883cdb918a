"""The cluster state agrees with the store, and everything that reports agrees with the state."""

import json
import queue
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

from kube_model import trace
from kube_model.node import Node
from schedlab.analysis.overview import Overview
from schedlab.live import page_data, view
from schedlab.session import Session
from schedlab.state.cluster_state import ClusterState
from schedlab.state.shard_state import IN_FLIGHT
from schedlab.studies.schedules import random_faults
from schedlab.summary.settings import RunSettings
from schedlab.summary.summary import Summary
from schedlab_actors.messages import Record
from tests.lab import ROOT, apply, fetch, node, plan_of, pool
from tests.scenarios.test_faults import fault
from tests.serving.served import eventually


class Reports:
    """The state and its readers, after some events."""

    def __init__(self, *events):
        self.state = ClusterState()
        summary, overview = Summary(self.state, RunSettings()), Overview(self.state)
        self.state.read(
            event if isinstance(event, Record) else Record(float(at), "apiserver", 1, at, event)
            for at, event in enumerate(events)
        )
        self.history = overview.history
        self.figures = summary.figures(0.0)
        self.page = overview.as_json(self.figures | {"clockSeconds": len(events)}, overview.history.pods.values())

    def last_level(self, name):
        return self.page["series"]["points"][name][-1][2]

    def map_cells(self):
        """Return [exists, not ready] for each node of the map."""
        last = {cell: values[:2] for _, changes in self.page["map"]["frames"] for cell, *values in changes}
        return {name: last[cell] for cell, (_, name) in enumerate(self.page["map"]["cells"])}


def created(uid, rv, node="", phase="Pending"):
    return trace.PodCreated(rv, uid, f"default/{uid}", "", "", {"cpu": 500, "pods": 1}, 0, node, phase)


def written(name, rv, ready=True):
    return trace.NodeWritten(rv, name, "", {"cpu": 1000, "memory": 1, "pods": 9}, "", [], ready)


def from_shard(event, incarnation=1):
    return Record(0.0, "scheduler/0", incarnation, 0, event)


@pytest.mark.parametrize("seed", range(6))
def test_after_random_faults_the_state_is_what_the_store_holds(lab, tmp_path, seed):
    plan = plan_of((ROOT / "examples/chaos.yaml").read_text(), ROOT / "examples")
    experiment = plan.source.experiment.model_dump(by_alias=True, mode="json", exclude_unset=True)
    experiment["timeline"] += [fault(3, "crash", "apiserver", 2), *random_faults(plan, Random(seed))]
    run = lab(**experiment | {"seed": seed, "duration": 10 + 15 * seed, "expect": []})
    state = Reports(*run.records).state
    assert {uid: (pod.node, pod.phase, pod.terminating) for uid, pod in state.pods.items()} == {
        pod["metadata"]["uid"]: (
            pod["spec"].get("nodeName", ""),
            pod["status"]["phase"],
            "deletionTimestamp" in pod["metadata"],
        )
        for pod in run.objects("Pod").values()
    }
    assert {name: node.ready for name, node in state.nodes.items()} == {
        name: Node(node).ready for name, node in run.objects("Node").items()
    }


def test_listeners_get_the_old_and_the_new_pod():
    state, changes = ClusterState(), []
    state.pod_listeners.append(lambda record, old, new: changes.append((record.at, old and old.node, new and new.node)))
    events = [created("a", 1), trace.PodBound(2, "a", "n", ""), trace.PodDeleted(3, "a", "")]
    state.read(Record(at, "apiserver", 1, at, event) for at, event in enumerate(events))
    assert changes == [(0, None, ""), (1, "", "n"), (2, "n", None)]


def test_a_pod_that_began_terminating_in_a_lost_record_is_terminating_everywhere():
    running = created("a", 2, "n", "Running")
    reports = Reports(written("n", 1), running, trace.Recovered(3, [running], ["a"], [written("n", 1)]))
    assert reports.figures["pods"]["terminating"] == 1
    assert reports.page["pods"] == [["a", "a", "Terminating", "n"]]


def test_pods_that_changed_in_lost_records_are_counted_everywhere():
    found = [created("bound", 5, "n", "Running"), created("new", 6)]
    reports = Reports(
        written("n", 1), created("bound", 2), created("gone", 3, "n"), trace.Recovered(7, found, [], [written("n", 1)])
    )
    assert (reports.figures["pods"]["created"], reports.figures["pods"]["deleted"]) == (3, 1)
    assert reports.figures["binds"]["ok"] == 1
    assert reports.figures["pods"]["running"] == reports.last_level("running") == 1
    assert reports.figures["pods"]["unscheduled"] == reports.last_level("waiting") == 1
    assert reports.last_level("cpu") == 50


def test_nodes_that_changed_in_lost_records_are_shown_everywhere():
    found = [written("failed", 3, ready=False), written("new", 4)]
    reports = Reports(written("failed", 1), written("gone", 2), trace.Recovered(5, [], [], found))
    assert (reports.figures["nodes"]["ready"], reports.figures["nodes"]["notReady"]) == (1, 1)
    assert reports.map_cells() == {"failed": [1, 1], "gone": [0, 0], "new": [1, 0]}
    assert [version.node.ready for version in reports.history.nodes["failed"]] == [True, False]


def test_a_node_that_is_deleted_and_created_again_registers_twice(lab):
    steps = [apply(0, node("n")), {"at": 5, "delete": {"kind": "Node", "name": "n"}}, apply(9, node("n"))]
    history = Reports(*lab(timeline=steps).records).history
    assert sum(version.previous is None for version in history.nodes["n"]) == 2


def test_a_pod_that_is_evicted_again_after_its_deletion_counts_once():
    evicted = from_shard(trace.Evicted("a", "n", "preemption", ""))
    reports = Reports(created("a", 1, "n"), evicted, trace.PodDeleted(2, "a", ""), evicted)
    assert reports.figures["evictions"]["preemption"] == 1
    assert sum(count for _, count in reports.page["series"]["points"]["evictions"]) == 1


def test_a_shard_that_restarts_by_itself_has_no_binds_in_flight():
    reports = Reports(from_shard(trace.BindSent("a", "n")), from_shard(trace.BindSent("b", "n"), incarnation=2))
    assert reports.figures["binds"]["peakInFlight"] == reports.state.shard_total(IN_FLIGHT) == 1


def test_a_shards_late_record_does_not_queue_a_deleted_pod():
    reports = Reports(created("a", 1), trace.PodDeleted(2, "a", ""), from_shard(trace.Queued("a", "active", "PodAdd")))
    assert reports.state.shard_total("active") == 0


#: Lagging shards overbook the nodes in each wave. The failed pods go when their Deployment is deleted.
WAVES = {
    "nodes": [pool(4, cpu=2)],
    "scheduler": {"shards": 3, "watchLag": 1},
    "timeline": [
        step
        for wave in range(4)
        for step in (
            {"at": 40 * wave, "load": {"name": f"w{wave}", "replicas": 8, "requests": {"cpu": 1}}},
            {"at": 40 * wave + 30, "delete": {"kind": "Deployment", "name": f"w{wave}-0"}},
        )
    ],
}


@pytest.mark.parametrize("max_pods", [0, 5, 15, 25])
def test_after_a_trim_the_conflicts_that_are_kept_have_their_true_causes(lab, max_pods):
    run = lab(**WAVES)
    overview = Overview(state := ClusterState())
    state.read(run.records)
    before = overview.as_json(run.summary, [])["conflicts"]
    overview.history.trim(max_pods)
    after = overview.as_json(run.summary, [])
    assert len(overview.history.pods) == max_pods
    assert after["conflictCount"] == len(before) > len(after["conflicts"])
    assert [row for row in after["conflicts"] if row not in before] == []
    assert after["conflicts"] or max_pods < 15


def test_the_live_view_answers_after_it_has_dropped_old_pods(tmp_path, monkeypatch):
    monkeypatch.setattr(page_data, "MAX_REMEMBERED", 15)
    monkeypatch.setattr(page_data, "TRIM_EVERY", 10)
    addresses = queue.SimpleQueue()
    plan = plan_of(json.dumps(WAVES | {"speed": 200}), tmp_path)
    session = Session(plan, tmp_path / "out", paced=True, until_stopped=True)
    session.observers.append(view.LiveView(session, addresses.put))
    with ThreadPoolExecutor(1) as thread:
        thread.submit(session.finish)
        try:
            url = addresses.get(timeout=60).replace("/?", "/state?")
            eventually(lambda: json.loads(fetch(url))["end"] >= 200)
            state = json.loads(fetch(url))
        finally:
            session.interrupt()
    assert state["conflictCount"] > len(state["conflicts"]) > 0
