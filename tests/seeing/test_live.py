"""Tests the live view in a real browser: its commands, and what it shows of them."""

import json
import re

import pytest
from playwright.sync_api import expect

import schedlab
from kube_model.trace import Confirmed, FaultChanged, PodBound
from tests.lab import Finished, command, fetch, pool
from tests.seeing.live_run import SMALL, click, control, go_to, live, screenshot
from tests.serving.served import Kubectl, eventually


@pytest.mark.parametrize(
    "arguments", [["run", "--live"], ["serve", "--kubeconfig=config", "--runtime=grpc"]], ids=" ".join
)
def test_the_controls_change_a_live_run(tmp_path, page, arguments):
    with live(tmp_path, *arguments) as run:
        page.goto(run.address)
        expect(page.locator("#findings")).to_contain_text("3 pods running")
        expect(page.get_by_label("Replicas")).to_have_value("3")
        page.get_by_label("Watch lag", exact=True).and_(page.locator("input")).fill("1.5")
        expect(page.locator("output")).to_contain_text("watch lag is 1.5s")
        page.get_by_label("Replicas").fill("6")
        page.get_by_role("button", name="Scale").click()
        expect(page.locator("#findings")).to_contain_text("6 pods running")
        page.locator("#pods tbody button").first.click()
        expect(page.get_by_role("dialog")).to_contain_text("admitted the pod")
        page.get_by_role("button", name="its workload").click()
        expect(page.get_by_role("dialog")).to_contain_text("was scaled from 3 to 6")
        page.reload()
        expect(page.get_by_role("dialog").locator("h2")).to_have_text("default/web-0")
        page.get_by_role("button", name="Close").click()
        for target in ("scheduler/1", "zone/a"):
            page.get_by_label("Target").select_option(target)
            page.get_by_role("button", name="Inject").click()
            expect(page.locator("#time")).to_contain_text(f"crash of {target}")
        expect(page.locator("#map")).to_contain_text("2 not Ready")
        page.locator("#workloads .workload button").click()
        expect(page.get_by_role("dialog")).to_contain_text("was below desired until the end")
    run = Finished(tmp_path / "out")
    assert [record.event.kind for record in run.all(FaultChanged)][:3] == ["watchLag", "crash", "crash"]
    assert run.all(Confirmed)[3].at - run.all(PodBound)[3].at > 1.4
    if "--live" in arguments:  # The replay includes the commands from the page.
        assert "Score" in command("story", "out", run.names[run.all(PodBound)[4].event.uid], cwd=tmp_path).stdout


def test_the_replicas_field_follows_the_deployment_until_the_user_edits_it(tmp_path, page):
    def scale_from_elsewhere(replicas):
        step = json.dumps({"scale": {"deployment": "web-0", "replicas": replicas}})
        page.evaluate("(body) => request('/command', { method: 'POST', body })", step)
        expect(page.locator("#findings")).to_contain_text(f"{replicas} pods running")

    with live(tmp_path, "run", "--live") as run:
        page.goto(run.address)
        field = page.get_by_label("Replicas")
        expect(page.locator("#findings")).to_contain_text("3 pods running")
        scale_from_elsewhere(5)
        expect(field).to_have_value("5")
        field.fill("9")
        field.blur()
        scale_from_elsewhere(7)
        expect(field).to_have_value("9")


def test_the_live_view_needs_its_token(tmp_path):
    with live(tmp_path, "run", "--live") as run:
        base, _, token = run.address.partition("/?")
        assert base.startswith("http://127.0.0.1:")
        for query in ("", "token=", "token=%C3%A9", token[:-1]):
            assert [fetch(f"{base}{path}?{query}") for path in ("/", "/state", "/story")] == [401] * 3
            assert fetch(f"{base}/command?{query}", b'{"cordon": {"target": "zone/a"}}') == 401
        assert "names a file" in json.loads(fetch(f"{base}/command?{token}", b'{"apply": "cluster.yaml"}'))["error"]
        assert json.loads(fetch(f"{base}/story?{token}&uid=nobody")) is None
    assert not any(node["spec"].get("unschedulable") for node in Finished(tmp_path / "out").objects("Node").values())


def test_a_deployment_from_kubectl_can_be_scaled_and_the_folder_still_runs(tmp_path):
    with live(tmp_path, "serve", "--kubeconfig=config") as run:
        eventually((tmp_path / "config").exists)
        kubectl = Kubectl(tmp_path / "config", tmp_path)
        kubectl("create deployment hello --image=hello")
        assert json.loads(
            fetch(run.address.replace("/?", "/command?"), b'{"scale": {"deployment": "hello", "replicas": 4}}')
        )["ok"]
        eventually(lambda: kubectl.json("deployment hello")["spec"]["replicas"] == 4)
    assert command("run", "out", cwd=tmp_path).returncode == 0


@pytest.mark.parametrize(
    ("arguments", "reason", "can_look_inside"),
    [
        (["run", "--live", "--runtime=grpc"], "On grpc, the actors are separate processes", False),
        (["serve", "--kubeconfig=config"], "Real clients follow the real clock", True),
    ],
    ids=["grpc", "serve"],
)
def test_controls_that_cannot_work_are_disabled_and_say_why(tmp_path, page, arguments, reason, can_look_inside):
    with live(tmp_path, *arguments) as run:
        page.goto(run.address)
        expect(page.locator("#clock-note")).to_contain_text(reason)
        for name in ("Pause", "Step", "Back", "Skip to the next change", "Go"):
            expect(page.get_by_role("button", name=name, exact=True)).to_be_disabled()
        for label in ("Speed", "Rewind"):
            expect(page.get_by_label(label, exact=True)).to_be_disabled()
        expect(page.get_by_role("button", name="Inject")).to_be_enabled()
        page.get_by_label("Look inside").check()
        expect(page.locator("#inside")).to_contain_text("The API server" if can_look_inside else "cannot look into it")
        screenshot(page, f"fixed-{arguments[0]}")
        assert reason in run.control("pause")["error"]


def test_paused_is_refused_where_it_cannot_work(tmp_path):
    for arguments, fix in (["--live", "--runtime=grpc"], "Use plain sim"), ([], "Add --live"):
        refused = command("run", "--paused", *arguments, "--out=out", cwd=tmp_path)
        assert (refused.returncode, fix in refused.stderr) == (2, True)
    assert not (tmp_path / "out").exists()


def set_lag(page, seconds):
    page.locator("input[aria-label='Watch lag']").fill(str(seconds))
    expect(page.locator("output")).to_contain_text(f"watch lag is {seconds}s")


def test_the_lag_slider_shows_what_is_in_force_and_a_new_lag_ends_the_last(tmp_path, page):
    experiment = SMALL | {"scheduler": {"shards": 2, "watchLag": "500ms"}}
    with live(tmp_path, "run", "--live", "--paused", experiment=experiment) as run:
        page.goto(run.address)
        expect(page.locator("#lag")).to_have_text("500ms")
        go_to(page, 5)
        set_lag(page, 4)
        expect(page.locator("#faults")).to_contain_text("Due at 5.001s")
        go_to(page, 10)
        page.reload()
        expect(page.locator("input[aria-label='Watch lag']")).to_have_value("4")
        expect(page.locator("#lag")).to_have_text("4s")
        expect(page.locator("#faults tbody tr")).to_have_text([re.compile("4s")])

        set_lag(page, 0)
        go_to(page, 20)
        marks = page.locator("#time .mark.fault")
        expect(marks.first).to_contain_text("4s")
        assert next(mark["until"] for mark in run.state()["marks"] if mark.get("fault")) == pytest.approx(10.001)
        assert all("4s" not in fault["description"] for fault in run.state()["faults"])
        screenshot(page, "lag")

        go_to(page, 7)
        expect(page.locator("#lag")).to_have_text("4s")


def test_the_conflicts_after_the_latest_action_come_first(tmp_path, page):
    load = {"name": "web", "deployments": 4, "replicas": 20, "requests": {"cpu": 1}}
    experiment = {
        "nodes": [pool(20, cpu=4)],
        "scheduler": {"shards": 4, "watchLag": "500ms"},
        "timeline": [{"load": load}, {"at": 15, "scale": {"deployment": "web-0", "replicas": 0}}],
    }
    with live(tmp_path, "run", "--live", "--paused", experiment=experiment) as run:
        page.goto(run.address)
        go_to(page, 60)
        assert run.state()["conflictCount"] > 0
        set_lag(page, 4)
        page.get_by_label("Replicas").fill("20")
        click(page, "Scale")
        expect(page.locator("output")).to_contain_text("scaled to 20")
        go_to(page, 90)
        expect(page.locator("#conflicts h4").first).to_contain_text("web-0 to 20")
        assert float(page.locator("#conflicts td").first.inner_text().removesuffix("s")) > 60
        screenshot(page, "conflicts")
        page.locator("#findings p", has_text="rejected by kubelets").get_by_role("button").click()
        assert float(page.locator("dialog time").last.inner_text().removesuffix("s")) > 60


ZONES = {
    "nodes": [pool(6, cpu=4, zones=["a", "b", "c"])],
    "timeline": [{"load": {"name": "web", "replicas": 6, "requests": {"cpu": 1}}}],
    "expect": ["pods.created == 6"],
}


def cut_off_zone_a(page):
    page.get_by_label("Fault", exact=True).select_option("partition")
    page.get_by_label("Target").select_option("zone/a")
    page.get_by_label("Seconds", exact=True).fill("600")
    click(page, "Inject")
    expect(page.locator("output")).to_contain_text("partition of zone/a")


def test_a_zone_that_is_cut_off_shows_at_once_and_can_be_hurried_and_healed(tmp_path, page):
    with live(tmp_path, "run", "--live", "--paused", experiment=ZONES) as run:
        page.goto(run.address)
        go_to(page, 10)
        cut_off_zone_a(page)
        go_to(page, 11)
        expect(page.locator("#map")).to_contain_text("2 with a fault")
        expect(page.locator("#findings")).to_contain_text("zone/a")
        expect(page.locator("#faults")).to_contain_text("NotReady")
        screenshot(page, "zone")

        [fault] = run.state()["faults"]
        control(page, "Skip to the next change")
        expect(page.locator("output")).to_contain_text("became NotReady")
        assert run.state()["end"] == pytest.approx(fault["nextAt"], abs=6)
        for _ in range(5):  # The nodes get their NoExecute taints one after the other.
            if "evicted" not in page.locator("#findings").inner_text():
                control(page, "Skip to the next change")
        assert 350 < run.state()["end"] < 400

        click(page, "Heal")
        expect(page.locator("output")).to_contain_text("is healed")
        go_to(page, 450)
        expect(page.locator("#faults")).to_contain_text("No fault is in force.")
        assert run.state()["summary"]["nodes"]["notReady"] == 0


def test_a_run_that_was_steered_and_stopped_replays_exactly_and_says_where_its_stories_are(tmp_path, page):
    with live(tmp_path, "run", "--live", experiment=ZONES) as run:
        page.goto(run.address)
        expect(page.locator("#findings")).to_contain_text("6 pods running")
        cut_off_zone_a(page)
        assert run.control("go", seconds=400)["ok"]
        assert run.control("play")["ok"]
        eventually(lambda: run.state()["end"] > 400.1)
    assert "It was steered by hand." in run.output
    assert re.search(r"pods.created == 6, but it is 8 \(not counted", run.output)
    first, again = schedlab.load(tmp_path / "out"), schedlab.run(tmp_path / "out")
    assert 400 < first["clockSeconds"] < 600
    assert (again.digest, again["clockSeconds"], again.passed) == (first.digest, first["clockSeconds"], True)

    expect(page.locator(".controls")).to_contain_text("The run is over.")
    name = page.locator("#pods tbody button").first.inner_text()
    page.locator("#pods tbody button").first.click()
    expect(page.get_by_role("dialog")).to_contain_text(f"To read this one: schedlab story out {name}")
    screenshot(page, "over")
    assert "admitted the pod" in command("story", "out", name, cwd=tmp_path).stdout


def test_a_duration_ends_the_command_unless_someone_has_used_the_clock(tmp_path, page):
    experiment = SMALL | {"duration": 5, "speed": 1000}
    with live(tmp_path, "run", "--live", experiment=experiment, out="alone") as run:
        assert run.process.wait(60) == 0
    with live(tmp_path, "run", "--live", "--paused", experiment=experiment) as run:
        page.goto(run.address)
        click(page, "Play")
        expect(page.locator("#clock-note")).to_contain_text("The run's duration is over.")
        expect(page.get_by_role("button", name="Inject")).to_be_disabled()
        page.locator("#pods tbody button").first.click()
        expect(page.get_by_role("dialog")).to_contain_text("admitted the pod")
    digests = {schedlab.load(tmp_path / name).digest for name in ("alone", "out")}
    assert digests == {schedlab.run(experiment).digest}
