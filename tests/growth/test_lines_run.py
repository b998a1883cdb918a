"""These tests count the lines of some files that run for a piece of work. The count must grow in step with the work."""

import json
import sys

import pytest

from schedlab.cli import app
from schedlab.experiment.steps import Step
from schedlab.explain.output import as_json
from schedlab.explain.questions import pending_pods
from schedlab.pages.report import write_report
from schedlab.timeline.order import StepOrder
from tests.lab import apply, node, plan_of, pod, pod_spec, pool, snapshot, thing, workload

FACTOR = 4


def lines_run(files, work):
    """Count the lines that `work` runs in the files whose paths contain `files`. Each turn of a loop counts."""
    count = 0

    def on_line(frame, event, argument):
        nonlocal count
        count += 1
        return on_line

    previous = sys.gettrace()
    sys.settrace(lambda frame, *_: on_line if files in frame.f_code.co_filename else None)
    try:
        work()
    finally:
        sys.settrace(previous)
    return count


def assert_grows_in_step(files, prepare, size):
    """`prepare` takes a size, and returns the function that does the work."""
    few, many = (lines_run(files, prepare(each)) for each in (size, FACTOR * size))
    assert 0 < many <= 1.2 * FACTOR * few


ROWS = {
    "a heal finds its fault": ("heal", "timeline/order.py", 10),
    "a chain of steps is ordered": ("after", "timeline/order.py", 10),
    "a pod's name finds its workload": ("resize-pod", "timeline/inventory.py", 20),
    "an expectation's name is looked up": ("expect", "timeline/expected_names.py", 10),
    "an expect step reads only its workload": ("expect", "summary/availability.py", 10),
    "a watchLag finds those that it replaces": ("fault", "timeline/faults.py", 30),
    "rollouts wait for earlier requests": ("rollout", "asyncio/tasks.py", 20),
    "a fault's end finds its nodes": ("heal", "kubelet_fake/node_faults.py", 30),
    "a fault finds its actor's streams": ("heal", "schedlab_actors/link.py", 60),
    "a kubelet's watch reads only its node's history": ("heal", "apiserver_fake/query.py", 30),
    "a heartbeat knows its nodes while they change": ("upgrade", "apiserver_fake/leases.py", 15),
    "explain finds a Deployment's ReplicaSets": ("explain-many", "kube_model/objects.py", 20),
    "explain finds a selector's pods": ("explain", "kube_model/selectors.py", 20),
    "a placement rule finds its pods": ("placement-rules", "kube_model/selectors.py", 12),
    "a sum over pods finds its classes": ("placement-rules", "cache/aggregates.py", 12),
    "equal rules of other namespaces are skipped": ("tenants", "kube_model/selectors.py", 12),
    "a claim finds the local volumes of a node": ("local-volumes", "kube_model/volumes.py", 12),
    "a pod's story finds its faults": ("report", "analysis/story.py", 50),
    "an attempt finds the pods on its node": ("report-long", "analysis/cache_comparison.py", 20),
}


@pytest.mark.parametrize(("name", "files", "size"), ROWS.values(), ids=ROWS)
def test_a_row_of_the_growth_table(rows, monkeypatch, tmp_path, name, files, size):
    def command():
        assert not app(rows[name].arguments, standalone_mode=False)

    def prepare(size):
        (folder := tmp_path / str(size)).mkdir()
        monkeypatch.chdir(folder)
        rows[name].write(size)
        return command

    assert_grows_in_step(files, prepare, size)


@pytest.mark.parametrize("first_waits_for", ["misspelt", "s1"])
def test_finding_why_a_chain_never_starts(first_waits_for):
    def prepare(size):
        waits = [first_waits_for, *(f"s{index}" for index in range(size - 1))]
        steps = [Step(name=f"s{index}", after=after, heal="all") for index, after in enumerate(waits)]
        return lambda: list(StepOrder(steps).problems())

    assert_grows_in_step("timeline/order.py", prepare, 10)


def test_explaining_workloads_that_name_their_nodes():
    def prepare(size):
        names = [f"n{index}" for index in range(size)]
        cluster = snapshot(
            *map(node, names),
            *(pod(name, nodeName=name) for name in names),
            *(workload("Deployment", name, pod_spec(nodeName=name)) for name in names),
        )
        return lambda: [as_json(cluster.answer(each)) for each in pending_pods(cluster)]

    assert_grows_in_step("explain/snapshot.py", prepare, 10)


def test_planning_workloads_beside_resource_policies(tmp_path):
    def prepare(size):
        objects = []
        for name in (f"web-{index}" for index in range(size)):
            spec = {"selector": {"app": name}, "subsets": [{"name": "any"}]}
            objects.append(workload("Deployment", name, pod_spec()))
            objects.append(thing("scheduling.vke.volcengine.com/v1beta1", "ResourcePolicy", name, spec=spec))
        return lambda: plan_of(json.dumps({"nodes": [pool()], "timeline": [apply(0, *objects)]}), tmp_path)

    assert_grows_in_step("timeline/lint.py", prepare, 10)


def test_planning_many_resizes(tmp_path):
    def prepare(size):
        steps = [{"resize": {"pool": "n", "count": count}} for count in range(size)]
        return lambda: plan_of(json.dumps({"nodes": [pool()], "timeline": steps}), tmp_path)

    assert_grows_in_step("timeline/inventory.py", prepare, 20)


@pytest.mark.parametrize("files", ["analysis/node_faults.py", "analysis/node_changes.py", "analysis/workload_story.py"])
def test_reporting_nodes_that_fail_one_by_one(lab, files):
    def prepare(size):
        faults = [
            {"at": 10 + 40 * index, "fault": {"kind": "crash", "target": f"node/n-{index}"}} for index in range(size)
        ]
        load = {
            "load": {"deployments": size, "requests": {"cpu": 1}, "spec": {"tolerations": [{"operator": "Exists"}]}}
        }
        run = lab(nodes=[pool(size)], timeline=[load, *faults], duration=40 * size + 60)
        return lambda: write_report([run.folder], None, replay=False)

    assert_grows_in_step(files, prepare, 15)
