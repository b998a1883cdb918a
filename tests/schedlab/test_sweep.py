import csv
import json
import signal
import subprocess
import sys
import time
from xml.etree import ElementTree

import schedlab
from tests.lab import COMMAND, ROOT, command, pool

RACE = {"nodes": [pool(10, cpu=2)], "timeline": [{"load": {"replicas": 19, "requests": {"cpu": 1}}}]}


def table(folder):
    with (folder / "sweep.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def test_a_sweep_has_a_row_for_each_run_and_no_formulas(tmp_path):
    (tmp_path / "e.yaml").write_text(json.dumps(RACE))
    axes = [
        "--vary=scheduler.shards=1,4",
        "--vary=scheduler.watchLag={mean: 1s, jitter: 1ms}",
        "--vary=timeline.0.load.annotations.note==1+<b>",
    ]
    assert command("sweep", "e.yaml", *axes, "--seeds=2", "--out=out", cwd=tmp_path).returncode == 0
    rows = table(tmp_path / "out")
    assert [(row["scheduler.shards"], row["seed"], float(row["conflictFraction"]) > 0) for row in rows] == [
        ("1", "0", False),
        ("1", "1", False),
        ("4", "0", True),
        ("4", "1", True),
    ]
    assert rows[0]["timeline.0.load.annotations.note"] == "'=1+<b>"
    assert "=1+<b>" in "".join(ElementTree.parse(tmp_path / "out/sweep.svg").getroot().itertext())
    assert schedlab.run(tmp_path / "out" / rows[3]["run"]).digest == rows[3]["digest"]


def test_a_bad_value_stops_a_sweep_before_it_starts(tmp_path):
    (tmp_path / "e.yaml").write_text(json.dumps(RACE))
    done = command("sweep", "e.yaml", "--vary=scheduler.shards=1,many", "--out=out", cwd=tmp_path)
    assert (
        done.returncode,
        done.stderr.startswith("error: --vary scheduler.shards=many"),
        (tmp_path / "out").exists(),
    ) == (2, True, False)


def test_a_sweep_resumes_after_an_interruption(tmp_path):
    arguments = ["sweep", ROOT / "cluster.yaml", "--seeds=8", "--out=out"]
    process = subprocess.Popen([*COMMAND, *arguments], cwd=tmp_path)
    while not list(tmp_path.glob("out/runs/*/summary.json")):
        assert process.poll() is None
        time.sleep(0.02)
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    kept = {path: path.stat().st_mtime_ns for path in tmp_path.glob("out/runs/*/summary.json")}
    assert len(table(tmp_path / "out")) == len(kept) < 8
    assert command(*arguments, cwd=tmp_path).returncode == 0
    assert len(table(tmp_path / "out")) == 8
    assert kept == {path: path.stat().st_mtime_ns for path in kept}


ON_A_CLUSTER = """
import pathlib, subprocess, sys, tempfile
from schedlab_actors.runtimes import ray as private
with tempfile.TemporaryDirectory(dir="/tmp") as home, private._private_home(pathlib.Path(home)):
    cluster = private.Cluster()
    try:
        cluster.add_node(num_cpus=2, include_dashboard=False, object_store_memory=private.OBJECT_STORE_BYTES)
        for arguments in (["sweep", "e.yaml", "--seeds=3", "--out=out"], ["run", "e.yaml", "--runtime=ray",
        "--set=speed=4", "--out=run"]):
            subprocess.run([sys.executable, "-m", "schedlab", *arguments, f"--set=ray.address={cluster.address}"],
            check=True)
    finally:
        cluster.shutdown()
"""


def test_a_sweep_and_a_run_on_a_cluster_that_ray_address_names(tmp_path):
    (tmp_path / "e.yaml").write_text(json.dumps(RACE | {"expect": ["pods.running == 19"]}))
    subprocess.run([sys.executable, "-c", ON_A_CLUSTER], cwd=tmp_path, check=True, timeout=240)
    assert [row["digest"] for row in table(tmp_path / "out")] == [
        schedlab.run(RACE, seed=seed).digest for seed in range(3)
    ]
