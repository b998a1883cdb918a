"""Faults on the real clock, where a crash kills a process."""

import json
import os
import subprocess
import sys

import psutil
import pytest

from kube_model.trace import HostLost, Recovered
from tests.lab import COMMAND, Finished, command, pool
from tests.scenarios.test_faults import fault
from tests.schedlab.test_cli import survivors

STORM = {
    "speed": 3,
    "nodes": [pool(30, cpu=8)],
    "scheduler": {"shards": 2, "qps": 20},
    "controllers": {"qps": 40},
    "timeline": [{"load": {"deployments": 10, "replicas": 100, "requests": {"cpu": "100m"}}}],
}


def write(tmp_path, *faults, **changes):
    (tmp_path / "cluster.yaml").write_text(json.dumps(STORM | {"timeline": [*STORM["timeline"], *faults]} | changes))


def check_recovered(run):
    assert (run["violations"], run["endedBy"], run["pods.running"]) == ([], "quiet", 1000)
    assert [each["status"]["readyReplicas"] for each in run.objects("Deployment").values()] == [100] * 10


@pytest.mark.parametrize("runtime", ["grpc", "ray"])
def test_killing_each_component_in_turn_loses_nothing(tmp_path, runtime):
    crashes = [
        fault(2 + 4 * turn, "crash", target, 2)
        for turn, target in enumerate(["scheduler/1", "apiserver", "controllers", "node/n-3"])
    ]
    others = [
        fault(1, "pause", lasts=2),
        fault(3, "delay", "apiserver", 5, latency="50ms"),
        fault(14, "partition", "controllers", 1, direction="in"),
    ]
    others += [
        fault(1, "watchLag", lasts=9, lag=1),
        fault(4, "watchStall", "pool/n", 2),
        fault(3, "watchReset"),
        fault(0, "reject", lasts=9, verb="bind", times=5),
    ]
    others += [fault(0, "loseReply", lasts=1, verb="bind", times=1), fault(0, "pressure", "node/n-0", 5)]
    # A busy machine needs some time to create the first pods, and the shard must have work before it is killed.
    write(tmp_path, *(step | {"at": step["at"] + 4} for step in (*crashes, *others)))
    done = command("run", f"--runtime={runtime}", "--out=out", cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    check_recovered(run := Finished(tmp_path / "out"))
    [recovery] = run.all(Recovered)
    assert 0 < len(recovery.event.pods) < 1000
    assert {record.incarnation for record in run.records if record.actor == "scheduler/1"} == {1, 2}


def test_processes_that_are_killed_from_outside_come_back(tmp_path):
    write(tmp_path)
    process = psutil.Popen([*COMMAND, "run", "--runtime=grpc", "--out=out"], cwd=tmp_path)
    journal = tmp_path / "out/journal/apiserver.journal"
    for size, host in enumerate(["kubelets/0", "scheduler/0", "controllers", "apiserver"], 1):
        while not journal.exists() or os.path.getsize(journal) < size * 400_000:
            with pytest.raises(psutil.TimeoutExpired):
                psutil.Process(process.pid).wait(0.05)
        [victim] = [child for child in process.children() if child.cmdline()[-1:] == [host]]
        victim.kill()
    children = process.children()
    assert (process.wait(170), survivors(children)) == (0, [])
    check_recovered(run := Finished(tmp_path / "out"))
    assert run["hostsLost"] == 4


LOSING_A_RAY_NODE = """
import pathlib, threading, time
from schedlab.experiment.load import load_experiment
from schedlab.session import Session
from schedlab.timeline.plan import make_plan
run = Session(make_plan(load_experiment(None)), pathlib.Path("out"))
def remove():
    while run.state.phases["Running"] < 200:
        time.sleep(0.05)
    run.runtime.cluster.remove_node(next(iter(run.runtime.cluster.worker_nodes)), allow_graceful=False)
threading.Thread(target=remove, daemon=True).start()
error = run.finish().error
assert error is None, error
"""


def test_losing_the_ray_node_that_holds_a_shard_and_kubelets(tmp_path):
    write(tmp_path, runtime="ray", ray={"nodes": 2})
    subprocess.run([sys.executable, "-c", LOSING_A_RAY_NODE], cwd=tmp_path, check=True, timeout=150)
    check_recovered(run := Finished(tmp_path / "out"))
    assert {"scheduler", "kubelets"} <= {record.event.host.partition("/")[0] for record in run.all(HostLost)}
