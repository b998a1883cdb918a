"""A stored run loads as a Result, and its tables are written as CSV files."""

import csv
import json
import shutil

import pytest

import schedlab
from schedlab.analysis.export import export_tables
from schedlab.api import load
from tests.lab import apply, pod, pool, profiles

POD_COLUMNS = "namespace,name,workload,node,shard,attempts,wanted,created,bound,ready,ended,outcome,"
DEAD_ZONE = {
    "duration": 300,
    "nodes": [pool(1, zones=["a"]), pool(1, name="other", zones=["b"])],
    "timeline": [
        {"load": {"name": "web", "replicas": 2, "spec": {"nodeSelector": {"topology.kubernetes.io/zone": "a"}}}},
        {"at": 60, "fault": {"kind": "crash", "target": "zone/a"}},
    ],
}
REFUSING_PLUGIN = """
from pathlib import Path
import schedlab

Path({marker!r}).touch()

class Refuse:
    def filter(self, pod, node):
        return schedlab.Rejection("no")
"""


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return schedlab.run(DEAD_ZONE, out=tmp_path_factory.mktemp("run"))


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original.folder, tmp_path / "run")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def read_csv(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_a_loaded_result_equals_that_of_the_run(original, folder):
    loaded = load(str(folder))
    for name in ("passed", "summary", "warnings", "pods", "startup", "violations"):
        assert getattr(loaded, name) == getattr(original, name), name
    assert loaded.table("pods") == original.table("pods")


def test_a_result_shows_an_outage(original):
    assert (original.pods.running, original.pods.ready, original.pods.serving) == (2, 0, 0)
    assert "2 running, 0 pending, 0 serving. default/web-0 was down" in repr(original)


def test_a_temporary_result_gives_its_data():
    experiment = {"nodes": [pool()], "timeline": [apply(0, pod("solo"))]}
    assert "PodBound" in {event["event"] for event in schedlab.run(experiment).events()}
    assert "default/solo" in schedlab.run(experiment).story("solo")


def test_a_result_outlives_a_change_of_directory(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    result = load("run")
    monkeypatch.chdir(folder)
    assert len(result.table("nodes")) == len(result.objects("Node")) == 2


def test_reading_runs_no_plugin_and_changes_no_file(tmp_path):
    marker = tmp_path / "imported"
    (tmp_path / "refuse.py").write_text(REFUSING_PLUGIN.format(marker=str(marker)))
    config = profiles({"plugins": {"filter": {"enabled": [{"name": f"{tmp_path}/refuse.py:Refuse"}]}}})
    experiment = {
        "duration": 5,
        "nodes": [pool()],
        "scheduler": {"config": config},
        "timeline": [apply(0, pod("solo"))],
    }
    folder = schedlab.run(experiment, out=tmp_path / "run").folder
    marker.unlink()
    before = contents(folder)
    result = load(folder)
    assert "default/solo" in result.story("solo")
    export_tables(folder, tmp_path / "tables")
    assert not marker.exists()
    assert contents(folder) == before


def cut_in_half(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def rewrite_summary(folder, **changes):
    summary = json.loads((folder / "summary.json").read_text()) | changes
    (folder / "summary.json").write_text(json.dumps(summary))


DAMAGES = {
    "no folder": (shutil.rmtree, "is not the folder of a finished run"),
    "no trace": (lambda folder: (folder / "events.msgpack").unlink(), "events.msgpack is missing"),
    "half a trace": (lambda folder: cut_in_half(folder / "events.msgpack"), "events.msgpack is incomplete"),
    "half a summary": (lambda folder: cut_in_half(folder / "summary.json"), "summary.json is damaged"),
    "a wrong section": (lambda folder: rewrite_summary(folder, pods=[]), "summary.json is damaged"),
}


@pytest.mark.parametrize(("damage", "message"), DAMAGES.values(), ids=DAMAGES)
def test_a_damaged_folder_is_refused(folder, damage, message):
    damage(folder)
    with pytest.raises(schedlab.InputError, match=message):
        load(folder)


def test_missing_objects_are_an_input_error(folder):
    (folder / "objects.json").unlink()
    with pytest.raises(schedlab.InputError, match=r"objects\.json is missing"):
        load(folder).objects("Pod")


def test_the_files_hold_the_tables(original, tmp_path):
    paths, _ = export_tables(original.folder, tmp_path / "new" / "tables")
    assert [path.name for path in paths] == ["pods.csv", "workloads.csv", "nodes.csv", "series.csv"]
    assert paths[0].read_text().startswith(POD_COLUMNS)
    for path in paths:
        rows = original.table(path.stem)
        assert read_csv(path) == [{key: "" if cell is None else str(cell) for key, cell in row.items()} for row in rows]


def test_a_table_without_rows_has_its_header(tmp_path):
    empty = schedlab.run({"nodes": [], "timeline": []})
    (pods, workloads, nodes, _), _ = export_tables(empty.folder, tmp_path)
    for path in (pods, workloads, nodes):
        [header] = path.read_text().splitlines()
        assert "name" in header.split(",")


def test_a_formula_stays_text_in_a_file(original, tmp_path):
    folder = shutil.copytree(original.folder, tmp_path / "run")
    workloads = json.loads((folder / "summary.json").read_text())["workloads"]
    workloads["default/web-0"]["shortfalls"][0]["why"] = ["=1+1"]
    rewrite_summary(folder, workloads=workloads)
    export_tables(folder, tmp_path)
    assert read_csv(tmp_path / "workloads.csv")[0]["why"] == "'=1+1"
    assert load(folder).table("workloads")[0]["why"] == "=1+1"


def test_an_export_can_be_repeated_beside_other_files(original, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    export_tables(original.folder, tmp_path)
    before = contents(tmp_path)
    export_tables(original.folder, tmp_path)
    assert contents(tmp_path) == before


def test_an_export_writes_nothing_if_it_would_overwrite_a_file(original, tmp_path):
    (tmp_path / "nodes.csv").write_text("mine")
    with pytest.raises(schedlab.InputError, match=r"nodes\.csv already exists"):
        export_tables(original.folder, tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("nodes.csv", "mine")]


def test_an_export_into_a_file_is_refused(original, tmp_path):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(schedlab.InputError, match="Name another folder"):
        export_tables(original.folder, tmp_path / "file")
