"""Tests a workload's story and series, and the findings about nodes."""

import re

import pytest

from kube_model import trace
from schedlab.analysis import workload_history
from schedlab.analysis.node_changes import NodeChanges
from schedlab.analysis.story_command import story_text
from schedlab.analysis.workload_history import WorkloadHistories
from schedlab.inputs.errors import InputError
from schedlab.state.cluster_state import ClusterState
from schedlab_actors.messages import Record
from tests.lab import apply, pod, pod_spec, pool, run_experiment, thing, workload
from tests.seeing.samples import OUTAGE, QUOTA


@pytest.fixture(scope="module")
def outage(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outage")
    return run_experiment(folder, folder / "out", **OUTAGE)


def follow(follower_class, records):
    state = ClusterState()
    follower = follower_class(state)
    state.read(records)
    return follower


def in_order(parts, text):
    return re.search(".*".join(map(re.escape, parts)), text, re.DOTALL)


@pytest.mark.parametrize("name", ["web-0", "default/web-0", "deployment/web-0", "web"])
def test_a_workloads_story_tells_the_workload_and_then_one_pod(outage, name):
    story = story_text(outage.folder, name)
    parts = [
        "default/web-0 (Deployment",
        "Down for 1m",
        "was created, and wants 4 pods",
        "was scaled from 4 to 6",
        "crash of node/n-0, node/n-2 begins",
        "2 nodes (n-0, n-2) became NotReady",
        "crash of node/n-0, node/n-2 ends",
        "was no longer below desired",
        "It has had 6 pods",
        "The pod is Running",
    ]
    assert in_order(parts, story), story
    assert outage.summary["workloads"]["default/web-0"]["shortfalls"][-1]["why"][0] in story


def test_a_workloads_story_omits_the_faults_of_other_nodes(outage):
    assert "crash" not in story_text(outage.folder, "safe-0")


def test_a_workload_without_a_pod_has_a_story(lab):
    run = lab(**QUOTA)
    name = next(name for name, figures in run["workloads"].items() if not figures["ready"])
    assert in_order(["0 of 3 serving", "exceeded quota: small", "It has had no pod."], story_text(run.folder, name))
    with pytest.raises(InputError, match='Did you mean "shop-'):
        story_text(run.folder, "shpo-1")


def test_the_kind_tells_a_workload_from_a_pod_or_a_job_of_its_name(lab):
    job = thing("batch/v1", "Job", "it", spec={"template": {"spec": pod_spec(restartPolicy="Never")}})
    run = lab(
        duration=9, nodes=[pool(1)], timeline=[apply(0, pod("it"), workload("Deployment", "it", pod_spec()), job)]
    )
    assert story_text(run.folder, "it").startswith("default/it (requests")
    assert story_text(run.folder, "deployment/it").startswith("default/it (Deployment")
    assert story_text(run.folder, "job/it").startswith("default/it (Job")


def test_merged_points_keep_a_short_dip_and_invent_none(lab, monkeypatch):
    monkeypatch.setattr(workload_history, "MIN_POINTS", 4)
    monkeypatch.setattr(workload_history, "MAX_POINTS", 4)
    shrinking = [{"at": 30 + step, "scale": {"deployment": "web-0", "replicas": 19 - step}} for step in range(15)]
    taint = {"at": 100, "taint": {"target": "pool/n", "taint": "out=1:NoExecute"}}
    untaint = {"at": 100.5, "untaint": {"target": "pool/n", "taint": "out"}}
    later = [{"at": 200 * step, "scale": {"deployment": "web-0", "replicas": 5 - step}} for step in (1, 2, 3)]
    run = lab(
        nodes=[pool(1, 8)], timeline=[{"load": {"name": "web", "replicas": 20}}, *shrinking, taint, untaint, *later]
    )
    points = follow(WorkloadHistories, run.records).by_name["default/web-0"].points
    assert len(points) <= 4
    assert next(point for point in points if point.first_at <= 100.2 <= point.last_at).worst.serving == 0
    assert all(
        point.worst is None or point.worst.serving >= point.worst.desired for point in points if point.first_at > 150
    )


def test_a_trim_drops_only_deleted_workloads():
    spec = trace.WorkloadSpec(1)
    events = [trace.ObjectWritten(1, "ADDED", "Deployment", f"default/{name}", "", spec) for name in "abc"]
    events += [trace.ObjectWritten(2, "DELETED", "Deployment", f"default/{name}", "") for name in "bc"]
    histories = follow(WorkloadHistories, [Record(at, "apiserver", 1, at, event) for at, event in enumerate(events)])
    histories.trim(max_deleted=1)
    assert list(histories.by_name) == ["default/a", "default/c"]


def test_the_findings_say_when_nodes_failed_lost_their_pods_and_came_back(lab):
    crash = {"at": 10, "fault": {"kind": "crash", "target": "zone/a", "for": 600}}
    run = lab(nodes=[pool(20, zones=["a", "b"])], timeline=[{"load": {"replicas": 20, "requests": {"cpu": 1}}}, crash])
    findings = [row.cells[0] for row in follow(NodeChanges, run.records).findings()]
    nodes = r"10 nodes in zone a \(n-\d+, n-\d+, n-\d+ and 7 more\)"
    patterns = [
        rf"At 1m5s, {nodes} went NotReady\.",
        rf"From 1m\d+s to 2m\d+s, {nodes} got the taint node.kubernetes.io/unreachable:NoExecute\.",
        rf"From 6m\d+s to 7m\d+s, {nodes} lost 10 pods, evicted by NoExecute taints\.",
        rf"At 10m10s, {nodes} became Ready again\.",
    ]
    for pattern, finding in zip(patterns, findings, strict=True):
        assert re.fullmatch(pattern, finding)


def test_a_story_says_that_it_omits_mild_shortfalls(lab, outage):
    growth = [{"at": 10 * size, "scale": {"deployment": "web-0", "replicas": size}} for size in range(2, 10)]
    run = lab(nodes=[pool(1)], timeline=[{"load": {"name": "web"}}, *growth])
    assert re.search(r"The others took 3(\.\d+)?s in all", story_text(run.folder, "web-0"))
    assert "Other shortfalls" not in story_text(outage.folder, "web-0")
