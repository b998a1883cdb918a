"""Tests the report and the live view in a real browser."""

import contextlib
import json
import re
import signal
import subprocess

import pytest
from playwright.sync_api import expect

from kube_model.trace import Confirmed, FaultChanged, PodBound
from schedlab.analysis import node_map
from schedlab.pages import report
from schedlab.pages.report import write_report
from tests.lab import COMMAND, Finished, apply, command, fetch, pod, pool
from tests.seeing.samples import MARKUP, RACE, with_markup
from tests.serving.served import Kubectl, eventually

expect.set_options(timeout=20_000)


def test_from_a_conflict_to_the_stale_entry_behind_it(tmp_path, page):
    assert "schedlab report out" in command("run", "--out=out", cwd=tmp_path).stdout
    assert command("report", "out", cwd=tmp_path).returncode == 0
    page.goto((tmp_path / "out/report.html").as_uri())
    rejected = Finished(tmp_path / "out")["kubelet.rejected"]
    expect(page.locator("#findings")).to_contain_text(f"{rejected} rejected by kubelets as OutOfcpu")
    expect(page.locator("#time svg[role=img]")).to_have_count(6)
    expect(page.locator("#map figcaption")).to_have_text([re.compile(f"zone {zone} 10 nodes") for zone in "abc"])

    page.locator("#conflicts tbody button").first.click()
    story = page.get_by_role("dialog")
    expect(story.get_by_role("row", name="'s cache")).to_contain_text("yes")
    expect(story.get_by_role("row", name="at the bind")).to_contain_text("no")
    expect(story.get_by_role("heading", name="Filter")).to_be_visible()
    entry = story.get_by_role("button", name="not yet received").first
    missing_pod = re.search(r"bound (\S+),", entry.inner_text())[1]
    entry.click()
    expect(story.locator("h2")).to_have_text(f"default/{missing_pod}")
    story.get_by_role("button", name="back").click()
    expect(story).to_contain_text("rejected the pod permanently")


def test_the_slider_the_zoom_and_the_search(lab, page):
    fault = {"at": 5, "fault": {"kind": "crash", "target": "node/n-1", "for": 100}}
    run = lab(
        nodes=[pool(2, zones=["a"])], timeline=[apply(1, pod("one", 1)), apply(3, pod("two", 1), pod("big", 2)), fault]
    )
    page.goto(write_report([run.folder], None, None)[0].as_uri())
    for time, caption in (("0.5", "0 of 2 CPU"), ("2", "1 of 2 CPU"), ("90", "1 not Ready, 2 of 2 CPU")):
        page.get_by_label("Time", exact=True).fill(time)
        expect(page.locator("#map figcaption")).to_contain_text(caption)
    expect(page.locator("#time .mark.fault text")).to_have_text("crash of node/n-1 for 1m40s")

    chart = page.get_by_role("img", name="Queues")
    chart.hover(position={"x": 800, "y": 30})
    expect(page.locator(".tooltip")).to_contain_text("unschedulable: 1")
    before = chart.text_content()
    chart.drag_to(chart, source_position={"x": 60, "y": 30}, target_position={"x": 100, "y": 30})
    expect(chart).not_to_have_text(before)

    page.get_by_label("Find a pod").fill("pending")
    expect(page.locator("#pods tbody button")).to_have_text(["big"])
    page.locator("#pending tbody button").click()
    expect(page.get_by_role("dialog")).to_contain_text("requests 2 CPU, 0 free of 1")


def test_runs_side_by_side_show_what_differs(lab, page):
    runs = [lab(f"scheduler.shards={shards}", **RACE) for shards in (1, 2)]
    page.goto(write_report([run.folder for run in runs], None, None)[0].as_uri())
    expect(page.get_by_role("row", name="scheduler.shards")).to_have_text("scheduler.shards12")
    expect(page.get_by_role("row", name="Rejected by kubelets")).to_have_text("Rejected by kubelets01")
    page.locator("#conflicts tbody button").click()
    expect(page.get_by_role("dialog")).to_contain_text("OutOfcpu")


def test_a_large_run_is_aggregated_and_keeps_the_stories_that_it_points_to(lab, page, monkeypatch):
    monkeypatch.setattr(report, "MAX_STORIES", 20)
    monkeypatch.setattr(node_map, "MAX_CELLS", 10)
    run = lab(
        nodes=[pool(30)], timeline=[{"load": {"replicas": 60, "requests": {"cpu": "500m"}}}, apply(9, pod("late", 1))]
    )
    page.goto(write_report([run.folder], None, None)[0].as_uri())
    expect(page.locator("#findings")).to_contain_text(re.compile(r"the stories of \d+ of 61 pods"))
    expect(page.locator("#map")).to_contain_text("30 nodes, 30 of 30 CPU requestedEach cell stands for 3 nodes")
    page.locator("#pending tbody button").click()
    expect(page.get_by_role("dialog").locator("h2")).to_have_text("default/late")


def test_an_empty_run_has_a_page_too(lab, page):
    page.goto(write_report([lab().folder], None, None)[0].as_uri())
    expect(page.locator("#map")).to_contain_text("There are no nodes.")


def test_markup_stays_text(tmp_path, page):
    folder = with_markup(tmp_path, "<b>&amp;")
    page.goto(write_report([folder], None, True)[0].as_uri())
    expect(page.locator("header")).to_contain_text("<b>&amp;")
    expect(page.locator("#findings")).to_contain_text(MARKUP)
    page.locator("#pending tbody button").click()
    expect(page.get_by_role("dialog").locator("td").last).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0


@contextlib.contextmanager
def live(tmp_path, *arguments):
    """Start a live run with these command-line arguments, and yield the address of its page."""
    experiment = {
        "speed": 4,
        "nodes": [pool(4, cpu=4, zones=["a", "b"])],
        "scheduler": {"shards": 2},
        "controllers": {"nodeMonitorGracePeriod": 3},
        "kubelet": {"heartbeat": 1},
        "timeline": [{"load": {"name": "web", "replicas": 3, "requests": {"cpu": 1}}}],
    }
    (tmp_path / "cluster.yaml").write_text(json.dumps(experiment))
    with subprocess.Popen(
        [*COMMAND, *arguments, "--out=out"], cwd=tmp_path, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield next(line for line in process.stderr if "live view" in line).split()[-1]
        finally:
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0


@pytest.mark.parametrize(
    "arguments", [["run", "--live"], ["serve", "--kubeconfig=config", "--runtime=grpc"]], ids=" ".join
)
def test_the_controls_change_a_live_run(tmp_path, page, arguments):
    with live(tmp_path, *arguments) as address:
        page.goto(address)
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
        page.goto("about:blank")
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

    with live(tmp_path, "run", "--live") as address:
        page.goto(address)
        field = page.get_by_label("Replicas")
        expect(page.locator("#findings")).to_contain_text("3 pods running")
        scale_from_elsewhere(5)
        expect(field).to_have_value("5")
        field.fill("9")
        field.blur()
        scale_from_elsewhere(7)
        expect(field).to_have_value("9")
        page.goto("about:blank")


def test_the_live_view_needs_its_token(tmp_path):
    with live(tmp_path, "run", "--live") as address:
        base, _, token = address.partition("/?")
        assert base.startswith("http://127.0.0.1:")
        for query in ("", "token=", "token=%C3%A9", token[:-1]):
            assert [fetch(f"{base}{path}?{query}") for path in ("/", "/state", "/story")] == [401] * 3
            assert fetch(f"{base}/command?{query}", b'{"cordon": {"target": "zone/a"}}') == 401
        assert "names a file" in json.loads(fetch(f"{base}/command?{token}", b'{"apply": "cluster.yaml"}'))["error"]
        assert json.loads(fetch(f"{base}/story?{token}&uid=nobody")) is None
    assert not any(node["spec"].get("unschedulable") for node in Finished(tmp_path / "out").objects("Node").values())


def test_a_deployment_from_kubectl_can_be_scaled_and_the_folder_still_runs(tmp_path):
    with live(tmp_path, "serve", "--kubeconfig=config") as address:
        eventually((tmp_path / "config").exists)
        kubectl = Kubectl(tmp_path / "config", tmp_path)
        kubectl("create deployment hello --image=hello")
        assert json.loads(
            fetch(address.replace("/?", "/command?"), b'{"scale": {"deployment": "hello", "replicas": 4}}')
        )["ok"]
        eventually(lambda: kubectl.json("deployment hello")["spec"]["replicas"] == 4)
    assert command("run", "out", cwd=tmp_path).returncode == 0


def test_a_server_with_a_capacity_has_charts_and_a_table_by_level(lab, page):
    load = {"kind": "Pod", "arrivals": {"rate": 400, "for": 1, "process": "even"}}
    experiment = {"nodes": [pool()], "scheduler": {"shards": 0}, "timeline": [{"load": load}]}
    limited, unlimited = lab(**experiment, apiserver={"capacity": {"write": "50ms"}}), lab(**experiment)
    page.goto(write_report([limited.folder, unlimited.folder], None, None)[0].as_uri())
    cells = page.locator("#server").get_by_role("row", name="global-default").get_by_role("cell")
    expect(cells.nth(1)).to_have_text("400")
    expect(cells.nth(2)).to_have_text(str(limited["apiserver.throttled"]))
    expect(page.locator("#server")).to_contain_text("It was unlimited.")
    page.get_by_role("img", name="API server: waiting requests").first.hover(position={"x": 70, "y": 30})
    expect(page.locator(".tooltip")).to_contain_text(re.compile(r"global-default: [1-9]"))
