"""Tests the report in a real browser."""

import re

from playwright.sync_api import expect

from schedlab.analysis import node_map
from schedlab.pages import report
from schedlab.pages.report import write_report
from tests.lab import Finished, apply, command, pod, pool
from tests.seeing.samples import MARKUP, RACE, with_markup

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
