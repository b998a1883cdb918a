"""Tests in a real browser that stories and ranges have addresses, and that a phone can show them."""

import pytest
from playwright.sync_api import expect

from schedlab.pages.report import write_report
from tests.lab import apply, pod, pod_spec, pool, run_experiment, workload
from tests.seeing.samples import OUTAGE, RACE


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    folder = tmp_path_factory.mktemp("addresses")
    return [
        run_experiment(folder, folder / name, **experiment).folder
        for name, experiment in (("outage", OUTAGE), ("a race & more", RACE))
    ]


@pytest.fixture(scope="module")
def report(folders):
    return write_report(folders[:1], None, False)[0].as_uri()


@pytest.fixture(scope="module")
def comparison(folders):
    return write_report(folders, None, None)[0].as_uri()


def title(page):
    return page.get_by_role("dialog").locator("h2")


def test_a_story_survives_reload_back_and_forward(page, report):
    page.goto(report)
    page.locator("#workloads").get_by_role("button", name="web-0").click()
    expect(page).to_have_url(f"{report}#workload=default/web-0")
    pod_link = page.get_by_role("dialog").locator("td button").first
    name = pod_link.inner_text()
    pod_link.click()
    expect(page).to_have_url(f"{report}#pod=default/{name}")
    page.reload()
    expect(title(page)).to_have_text(f"default/{name}")
    page.go_back()
    expect(title(page)).to_have_text("default/web-0")
    page.go_back()
    expect(page.get_by_role("dialog")).to_be_hidden()
    page.go_forward()
    expect(title(page)).to_have_text("default/web-0")
    page.keyboard.press("Escape")
    expect(page).to_have_url(report)


def test_a_zoom_survives_reload_and_back(page, report):
    page.goto(report)
    chart = page.get_by_role("img", name="Availability of web-0")
    whole = chart.text_content()
    chart.drag_to(chart, source_position={"x": 300, "y": 20}, target_position={"x": 500, "y": 20})
    expect(chart).not_to_have_text(whole)
    zoomed = chart.text_content()
    page.reload()
    expect(chart).to_have_text(zoomed)
    page.go_back()
    expect(chart).to_have_text(whole)


def test_closing_a_story_keeps_the_range(page, report):
    page.goto(f"{report}#workload=web-0&from=100&to=130")
    page.get_by_role("button", name="Close").click()
    expect(page).to_have_url(f"{report}#from=100&to=130")


def test_the_address_names_the_run_of_a_comparison(page, comparison):
    page.goto(comparison)
    page.locator("#conflicts tbody button").click()
    expect(title(page)).to_have_text("default/b")
    address = page.url
    page.goto("about:blank")
    page.goto(address)
    expect(page.get_by_role("dialog")).to_contain_text("a race & more")


def test_pods_with_one_name_have_their_own_addresses(lab, page):
    stateful_set = workload("StatefulSet", "db", pod_spec(), replicas=1, serviceName="db")
    taint = {"at": 9, "taint": {"target": "node/n-0", "taint": "out=1:NoExecute"}}
    run = lab(nodes=[pool(1, 8), pool(1, name="m")], timeline=[apply(0, stateful_set, pod("other")), taint])
    report = write_report([run.folder], None, False)[0].as_uri()
    page.goto(report)
    page.locator("#pods").get_by_role("row", name="db-0 Deleted").get_by_role("button").click()
    expect(title(page)).to_have_text("default/db-0")
    page.reload()
    expect(page.get_by_role("dialog")).to_contain_text("The pod was deleted")
    page.goto(f"{report}#pod=db-0")
    expect(page.get_by_role("dialog")).to_contain_text("The pod is Running")


def test_a_bad_address_gets_a_note(page, comparison):
    notes = {
        "pod=gone": 'no story of the pod "gone"',
        "workload=<img src=x>": 'no story of the workload "<img src=x>"',
        "pod=b&run=other": 'no run "other"',
        "from=9&to=3": "from 0 to 300",
        "from=soon": "from 0 to 300",
        "%E0%A4%A=1": "unknown part",
    }
    for fragment, note in notes.items():
        page.goto(f"{comparison}#{fragment}")
        expect(page.locator("#address-note")).to_contain_text(note)
    page.goto(f"{comparison}#findings")
    expect(page.locator("#address-note")).to_be_hidden()


#: This returns the elements that reach beyond the screen, except those inside a table's own scrolling box.
TOO_WIDE = """() => [...document.body.querySelectorAll("*:not(.scroll *, svg *)")]
    .filter((element) => {
        const box = element.getBoundingClientRect();
        return box.width && (box.left < 0 || box.right > 390);
    })
    .map((element) => element.outerHTML.slice(0, 80))"""


def test_nothing_is_wider_than_a_phone(page, comparison):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(comparison)
    assert page.evaluate(TOO_WIDE) == []
    for link in (page.locator("#conflicts tbody button"), page.locator("#workloads .workload button").first):
        link.click()
        expect(title(page)).to_be_in_viewport(ratio=1)
        expect(page.get_by_role("dialog").locator(".finding")).to_be_in_viewport(ratio=1)
        assert page.evaluate(TOO_WIDE) == []
        page.get_by_role("button", name="Close").click()
