"""A run folder that a release wrote loads as a Result, and gives its tables, events and stories."""

import csv
import json
import shutil

import msgpack
import pytest
import yaml

from schedlab.analysis.export import export_tables
from schedlab.api import load
from tests.released.releases import find, name_of


@pytest.fixture(scope="module", params=[path.parent for path in find("runs/*/summary.json")], ids=name_of)
def original(request):
    return request.param


@pytest.fixture(scope="module")
def result(original, tmp_path_factory):
    return load(shutil.copytree(original, tmp_path_factory.mktemp("released") / "stored"))


def test_the_pods_agree_with_the_stored_summary_and_objects(original, result):
    stored = json.loads((original / "summary.json").read_text())
    pods = result.table("pods")
    assert len(pods) == stored["pods"]["created"]
    assert sum(row["attempts"] for row in pods) == stored["attempts"]["total"]
    assert [row["outcome"] for row in pods].count("rejected") == stored["kubelet"]["rejected"]
    assert [row["outcome"] for row in pods].count("evicted") == sum(stored["evictions"].values())
    final = {pod["metadata"]["uid"]: pod["spec"].get("nodeName") for pod in result.objects("Pod")}
    assert final.items() <= {row["uid"]: row["node"] for row in pods}.items()


def test_the_series_end_with_the_stored_deployments(result):
    last = {(row["name"], row["figure"]): row["value"] for row in result.table("series")}
    assert last["cluster", "pods.running"] == result.pods.running
    for deployment in result.objects("Deployment"):
        key = "{namespace}/{name}".format(**deployment["metadata"])
        assert last[key, "desired"] == deployment["spec"]["replicas"]
        assert last[key, "ready"] == deployment["status"]["readyReplicas"]


def test_every_stored_record_is_an_event_in_order_of_time(original, result):
    with (original / "events.msgpack").open("rb") as file:
        _, *records = msgpack.Unpacker(file)
    stored = sorted(((at, actor, event[0]) for at, actor, _, _, event in records), key=lambda record: record[0])
    assert [(event["at"], event["actor"], event["event"]) for event in result.events()] == stored


def test_a_story_tells_the_stored_facts(original, result):
    facts = yaml.safe_load(original.with_name(f"{original.name}.yaml").read_text())
    name, words = next(iter(facts["story"].items()))
    story = result.story(name)
    assert [word for word in words if word not in story] == []


def test_the_export_has_every_node(result, tmp_path):
    export_tables(result.folder, tmp_path)
    with (tmp_path / "nodes.csv").open(newline="") as file:
        names = {row["name"] for row in csv.DictReader(file) if not row["removed"]}
    assert names == {node["metadata"]["name"] for node in result.objects("Node")}


def test_what_a_folder_cannot_tell_is_empty(tmp_path):
    """Without its timeline and its objects, a folder of bdb8af6 does not say how many replicas were wanted."""
    folder = shutil.copytree(find("runs/sim")[0], tmp_path / "stored")
    (folder / "objects.json").unlink()
    (folder / "experiment.yaml").write_text("timeline: []")
    result = load(folder)
    [replica] = [row for row in result.table("pods") if row["workload"] == "default/web-0"]
    assert (replica["wanted"], replica["secondsWaited"]) == (None, None)
    assert {row["figure"] for row in result.table("series") if row["name"] == "default/web-0"} == {"ready", "serving"}
