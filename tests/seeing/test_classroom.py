"""Tests the clock of the live view: pause, step, rewind and fork."""

import random
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

import schedlab
from kube_model.behaviour import SHARD
from tests.lab import apply, pod, pod_spec, pool, thing
from tests.seeing.live_run import SMALL, click, control, go_to, live, screenshot
from tests.seeing.samples import MARKUP
from tests.serving.served import eventually

#: Each node holds one of the pods, and both shards prefer the larger one. The second decides 1 s after the first.
TWO_SHARDS = {
    "nodes": [pool(cpu=5, name="large"), pool(cpu=3, name="small")],
    "scheduler": {"shards": 2, "watchLag": "2s"},
    "timeline": [
        apply(1, pod("first", 3, annotations={SHARD: "0"})),
        apply(2, pod("second", 3, annotations={SHARD: "1"})),
    ],
}


def test_step_two_shards_to_a_conflict_then_rewind_and_see_it_go(tmp_path, page):
    with live(tmp_path, "run", "--live", "--paused", experiment=TWO_SHARDS) as run:
        page.goto(run.address)
        expect(page.locator("#now")).to_have_text("0.000s")
        latest = page.locator("#events tbody tr").first
        control(page, "Step")
        expect(latest).to_contain_text("scheduler/0 put first in the active queue")
        page.get_by_label("Step for").fill("second")
        page.get_by_label("Step to").select_option("a decision")
        control(page, "Step")
        expect(latest).to_contain_text("scheduler/1 chose large-0")
        expect(page.locator("#inside .panel", has_text="The best 2 nodes")).to_contain_text("small-0")
        screenshot(page, "decision")

        page.get_by_label("Step for").fill("")
        page.get_by_label("Step to").select_option("a conflict")
        control(page, "Step")
        expect(latest).to_contain_text("rejected second permanently (OutOfcpu)")
        beliefs = page.locator("#beliefs .panel").first.locator("tbody tr")
        expect(beliefs).to_have_text(
            [
                re.compile("The API server.*has the pods first, second; the node is overbooked"),
                re.compile("scheduler/0.*assumes the pod first; does not know of the pod second"),
                re.compile("scheduler/1.*assumes the pod second; does not know of the pod first"),
            ]
        )
        expect(page.locator("#beliefs")).to_contain_text("scheduler/1's cache of large-0 was missing 1 pod")
        screenshot(page, "conflict")

        page.get_by_label("Step to").select_option("any event")
        control(page, "Back")
        expect(latest).not_to_contain_text("rejected")
        page.get_by_label("Rewind").evaluate("(slider) => { slider.value = 0.5; }")
        page.get_by_label("Rewind").dispatch_event("change")
        expect(page.locator("#now")).to_have_text("0.500s")
        expect(page.locator("#clock-note")).to_contain_text("This is the past.")
        expect(page.locator("#conflicts")).to_contain_text("There were no conflicts.")
        page.locator("input[aria-label='Watch lag']").fill("0")
        expect(page.locator("output")).to_contain_text("this is a new future: fork 1")

        go_to(page, 10)
        columns = page.locator("#conflicts .columns > div")
        expect(columns).to_have_text([re.compile("fork 1.*no conflicts"), re.compile("original.*OutOfcpu")])
        rejected = page.locator("#comparison").get_by_role("row", name="Rejected by kubelets").get_by_role("cell")
        expect(rejected).to_have_text(["Rejected by kubelets", "0", "1"])
        expect(page.locator("#inside .panel", has_text="1 passed")).to_contain_text("large-0")
        screenshot(page, "fork")
        columns.last.get_by_role("button", name="second").click()
        expect(page.get_by_role("dialog")).to_contain_text("OutOfcpu")
        click(page, "Close")

        click(page, "original")
        expect(page.locator("#futures")).to_contain_text("original (shown)")
        expect(columns).to_have_text([re.compile("original.*OutOfcpu"), re.compile("fork 1.*no conflicts")])

    assert "schedlab report out out/forks/1" in run.output
    for folder, rejections in ("out", 1), ("out/forks/1", 0):
        stored = schedlab.load(tmp_path / folder)
        assert stored["clockSeconds"] == 10
        assert (stored["kubelet.rejected"], stored.digest) == (rejections, schedlab.run(stored.folder).digest)


def test_a_shard_shows_why_each_pod_waits_and_users_text_stays_text(tmp_path, page):
    gated = pod("gated", 1, schedulingGates=[{"name": "hold"}])
    experiment = {"nodes": [pool()], "timeline": [apply(0, pod("large", 2), gated)]}
    with live(tmp_path, "run", "--live", "--paused", experiment=experiment) as run:
        page.goto(run.address)
        go_to(page, 5)
        queue = page.locator("#inside .panel", has_text="The unschedulable queue: 2 pods")
        expect(queue.get_by_role("row", name="large")).to_contain_text(re.compile("330.000s.*Insufficient cpu"))
        expect(queue.get_by_role("row", name="SchedulingGates")).to_contain_text("hold")
        expect(page.locator("#inside .panel", has_text="0 passed")).to_contain_text("NodeResourcesFit")
        screenshot(page, "queues")
        page.get_by_label("Step for").fill(MARKUP)
        control(page, "Step")
        expect(page.locator("output")).to_contain_text(f'has no pod or workload "{MARKUP}"')
        assert page.locator("img").count() == 0


def test_the_controls_and_the_charts_follow_a_rewind(tmp_path, page):
    with live(tmp_path, "run", "--live", "--paused") as run:
        page.goto(run.address)
        go_to(page, 10)
        page.get_by_label("Replicas").fill("5")
        click(page, "Scale")
        click(page, "Inject")
        go_to(page, 11)
        expect(page.locator("#inside").get_by_role("row", name="scheduler/0 down")).to_contain_text("it has no cache")
        click(page, "Heal")
        expect(page.locator("#faults")).to_contain_text("heal crash of scheduler/0")
        expect(page.get_by_role("button", name="Heal")).to_have_count(0)

        # A drag that ends where it began sends nothing.
        box = page.get_by_label("Rewind").bounding_box()
        page.mouse.move(box["x"] + box["width"] - 4, box["y"] + 8)
        page.mouse.down()
        for x in (box["x"] + 50, box["x"] + box["width"] + 20):
            page.mouse.move(x, box["y"] + 8)
        page.mouse.up()
        go_to(page, 60)

        page.evaluate("view.zoom([35, 50])")
        go_to(page, 5)
        expect(page.get_by_label("Replicas")).to_have_value("3")
        assert "from=" not in page.url
        click(page, "Inject")
        expect(page.locator("output")).to_contain_text("fork 1")
        click(page, "original")
        expect(page.locator("#futures")).to_contain_text("original (shown)")
        expect(page.locator("#now")).to_have_text("5.000s")
    assert [schedlab.load(tmp_path / name)["clockSeconds"] for name in ("out", "out/forks/1")] == [60, 60]


def test_a_lesson_opens_paused_at_its_moment(tmp_path, page):
    with live(tmp_path, "learn", "assume-and-forget", "--live") as run:
        page.goto(run.address)
        expect(page.locator("#lesson")).to_contain_text("Pod a has just expired")
        expect(page.locator("#events tbody tr").first).to_contain_text("expired the assumed pod")
        expect(page.locator("#beliefs")).to_contain_text("does not know of the pod a")
        expect(page.get_by_role("button", name="Play")).to_be_enabled()


def test_no_use_of_the_clock_changes_the_run(tmp_path):
    faults = [
        {"at": 2, "fault": {"kind": "crash", "target": "scheduler/0", "for": 4}},
        {"at": 3, "fault": {"kind": "partition", "target": "zone/a", "for": 10}},
        {"at": 4, "scale": {"deployment": "web-0", "replicas": 20}},
    ]
    experiment = SMALL | {"timeline": [*SMALL["timeline"], *faults], "duration": 30}
    choose = random.Random(0)
    with live(tmp_path, "run", "--live", "--paused", experiment=experiment) as run:
        for _ in range(60):
            action = choose.choice(["step", "step", "back", "skip", "go", "go", "play", "pause", "speed"])
            fields = {"seconds": choose.choice([0, choose.uniform(0, 12)]), "speed": choose.choice([0.1, 20])}
            assert run.control(action, **fields, event=choose.choice(["", "Attempted"]))["ok"]
            assert run.state()["inside"]["overview"]["rows"]
        run.control("go", seconds=99)
        assert run.state()["clock"]["hasEnded"]
    assert schedlab.load(tmp_path / "out").digest == schedlab.run(experiment).digest


def test_the_clock_follows_its_controls(tmp_path):
    job = {"spec": {"template": {"spec": pod_spec(restartPolicy="Never")}}}
    cron_job = thing("batch/v1", "CronJob", "report", spec={"schedule": "*/20 * * * *", "jobTemplate": job})
    with live(tmp_path, "run", "--live", "--paused", experiment={"nodes": [pool()]}) as run:
        assert re.fullmatch("There was no change up to .* The cluster is idle.", run.control("skip")["note"])
        assert run.control("speed", speed=1000)["ok"]
        assert run.state()["end"] < 1
        run.control("play")
        eventually(lambda: run.state()["end"] > 100)
        run.control("pause")
        assert run.state()["end"] == run.state()["end"]

        # A bad command in the past makes no fork. A CronJob acts later, though the cluster is idle.
        run.control("go", seconds=50)
        assert "web" in run.command(scale={"deployment": "web", "replicas": 1})["error"]
        assert len(run.state()["futures"]) == 1
        assert run.command(apply=[cron_job])["fork"] == "fork 1"
        run.control("step")
        assert run.state()["end"] == pytest.approx(1200, abs=2)

        with ThreadPoolExecutor(1) as thread:
            far = thread.submit(run.control, "go", seconds=300_000_000)
            eventually(lambda: run.state()["clock"]["moving"])
            assert run.control("pause")["ok"]
            assert "cancelled" in far.result()["error"]
        for bad in {"action": "fly"}, {"action": "go", "seconds": -1}, {"action": "show", "future": "other"}:
            assert run.control(**bad)["ok"] is False
