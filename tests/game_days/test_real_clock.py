"""The Ray cluster that stays up, and hosts that fall behind the clock."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from kube_model.trace import Admitted
from schedlab.state.cluster_state import ClusterState
from schedlab.summary.clock_lag import ClockLag
from schedlab_actors.messages import FellBehind, Record
from schedlab_actors.runtimes.lab_cluster import Process, State
from tests.game_days.builders import answer, fault, load, web
from tests.game_days.test_examples import GAME_DAYS
from tests.lab import Finished, command, pool

ON_LAB = "--runtime=ray", "--set=ray.address=lab"
SMALL = {"nodes": [pool(2)], "timeline": [load(2)], "expect": ["pods.serving == 2"]}


class Lab:
    def __init__(self, folder):
        self.folder = folder
        self.state_file = folder / "state/schedlab/ray.json"

    def __call__(self, *arguments):
        return command(*arguments, cwd=self.folder, XDG_STATE_HOME=str(self.folder / "state"))

    def write(self, **experiment):
        (self.folder / "e.yaml").write_text(json.dumps(experiment))
        return "e.yaml"

    @property
    def state(self):
        return json.loads(self.state_file.read_text())


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("lab"))
    try:
        done = lab("ray", "up", "--nodes=2")
        assert done.returncode == 0, done.stderr
        yield lab
    finally:
        lab("ray", "down")


def is_running(process):
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def test_the_cluster_is_private_and_a_second_up_starts_no_other(cluster):
    before = cluster.state["supervisor"]
    again, larger, status = cluster("ray", "up"), cluster("ray", "up", "--nodes=3"), cluster("ray", "status")
    assert (again.returncode, "is already up" in again.stdout, cluster.state["supervisor"]) == (0, True, before)
    assert (larger.returncode, "schedlab ray down" in larger.stderr) == (2, True)
    assert (status.returncode, re.findall(r"ray/\d +(\w+) +up", status.stdout)) == (0, ["head", "worker"])
    assert cluster.state_file.stat().st_mode & 0o077 == 0
    processes = psutil.Process(before["pid"]).children(recursive=True)
    addresses = {each.laddr.ip.removeprefix("::ffff:") for process in processes for each in process.net_connections()}
    assert addresses - {"::1"} == {"127.0.0.1"}


def test_a_game_day_runs_on_the_cluster_and_gives_its_spares_back(cluster):
    spares = [node["spares"] for node in cluster.state["nodes"]]
    done = cluster("run", GAME_DAYS / "upgrade-remedy.yaml", *ON_LAB, "--set=speed=25", "--out=day")
    run = Finished(cluster.folder / "day")
    assert done.returncode == 0, done.stdout + done.stderr
    assert run["rayNodes"] == {
        "apiserver": ["ray/0"],
        "kubelets/0": ["ray/1"],
        "controllers": ["ray/0"],
        "scheduler/0": ["ray/1"],
    }
    assert [node["spares"] for node in cluster.state["nodes"]] == spares


def test_sweeps_and_hunts_use_the_cluster(cluster):
    def drivers():
        return list(Path(cluster.state["home"]).glob("ray/session_latest/logs/python-core-driver-*"))

    file = cluster.write(**SMALL, ray={"address": "lab"})
    for arguments in (("sweep", "--seeds=2", "--out=sweep"), ("hunt", "--runs=2", "--out=hunt")):
        before = len(drivers())
        done = cluster(arguments[0], file, *arguments[1:])
        assert (done.returncode, len(drivers())) == (0, before + 1), done.stdout + done.stderr


def test_the_hosts_of_a_killed_node_come_back_with_their_faults_and_without_deleted_nodes(cluster):
    timeline = [
        load(2),
        {"at": 5, "reclaim": {"target": "node/n-0", "notice": 0}},
        fault(5, "powerOff", "node/n-1"),
        fault(10, "crash", "ray/1", name="kill"),
        {"at": 40, "scale": {"deployment": "web-0", "replicas": 5}},
    ]
    tolerations = [{"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 1}]
    timeline[0]["load"]["spec"] = {"tolerations": tolerations}
    done = cluster("run", cluster.write(nodes=[pool(3)], timeline=timeline, speed=10), *ON_LAB, "--out=kill")
    run = Finished(cluster.folder / "kill")
    assert done.returncode == 0, done.stdout + done.stderr
    assert (run["rayNodes"]["kubelets/0"], run["hostsLost"], run["steps.kill.finished"]) == (["ray/1", "ray/0"], 2, 1)
    assert (sorted(run.objects("Node")), web(run)["serving"]) == (["n-1", "n-2"], 5)
    assert {record.actor for record in run.all(Admitted) if record.at > 6} == {"node/n-2"}
    refused = cluster("run", cluster.write(timeline=[fault(0, "crash", "ray/2")]), *ON_LAB)
    assert (refused.returncode, "schedlab ray up --nodes 3" in refused.stderr) == (2, True)


def test_a_killed_head_is_reported_and_down_leaves_nothing(cluster):
    state = cluster.state
    processes = psutil.Process(state["supervisor"]["pid"]).children(recursive=True)
    psutil.Process(state["nodes"][0]["essential"][0]["pid"]).kill()
    status, run = cluster("ray", "status"), cluster("run", cluster.write(**SMALL), *ON_LAB, "--out=none")
    assert (status.returncode, "head of the lab's Ray cluster has died" in status.stdout) == (1, True)
    assert (run.returncode, "has died" in run.stderr, (cluster.folder / "none").exists()) == (2, True, False)
    assert cluster("ray", "down").returncode == 0
    assert (list(filter(is_running, processes)), Path(state["home"]).exists()) == ([], False)
    assert "is not up" in cluster("ray", "status").stdout


def test_a_stale_state_file_costs_no_other_process_and_no_other_folder(tmp_path):
    lab = Lab(tmp_path)
    lab.state_file.parent.mkdir(parents=True)
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as other:
        State(Process(other.pid, started_at=0.5), home=str(tmp_path), token="", python="").write(lab.state_file)
        status, down = lab("ray", "status"), lab("ray", "down")
        assert (status.returncode, "is stale" in status.stdout, "has been removed" in down.stdout) == (1, True, True)
        assert (other.poll(), os.listdir(lab.state_file.parent)) == (None, ["ray.lock"])
        other.communicate(b"\n")
    lab.state_file.write_text("{")
    assert "is damaged" in lab("ray", "status").stdout


def test_a_run_whose_hosts_cannot_keep_up_says_so(lab):
    run = lab(runtime="grpc", speed=2000, nodes=[pool(10)], timeline=[load(100)], duration="20m")
    assert run["clockLagSeconds"] > 2
    assert [text for text in run["warnings"] if "fell behind the clock by up to" in text]
    assert answer(run).startswith("Do not trust this run")


@pytest.mark.parametrize(
    ("speed", "lag_s", "advice"), [(1000, 50, "5"), (10, 7, "0.3"), (30, 0.9, "8"), (10, 0.4, None)]
)
def test_the_advice_is_a_speed_at_which_the_lag_would_be_a_quarter_second(speed, lag_s, advice):
    state = ClusterState()
    lag = ClockLag(state, speed)
    state.read([Record(0, "host/a", 1, 1, FellBehind("a", lag_s))])
    assert re.findall(r"Set speed to (\S+)", str(list(lag.lines()))) == ([advice] if advice else [])
    assert len(lag.warnings()) == (lag_s > 2)
