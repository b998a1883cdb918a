"""Tests healing, lags that replace each other, and how pages show faults and the conflicts that follow a step."""

import json

import pytest
from playwright.sync_api import expect

from kube_model.trace import FaultChanged, Queued, StepBegan
from schedlab.analysis import conflict_list
from schedlab.analysis.findings import answer
from schedlab.analysis.panel import BAD
from schedlab.inputs.errors import InputError
from schedlab.pages.report import write_report
from tests.lab import apply, plan_of, pod, pool
from tests.seeing.test_faults_in_force import ZONES, fault, near, web
from tests.seeing.test_story import overview_of

#: This is the position of the count of nodes with a fault in a cell of the node map.
WITH_FAULT = 3


def page_data(run, **options):
    return overview_of(run).as_json(run.summary, [], **options)


def ends(run):
    """Return when each fault ended, by the index of its step."""
    return {record.event.index: round(record.at) for record in run.all(FaultChanged) if not record.event.active}


def lag(at, seconds, target="scheduler", **more):
    return fault(at, "watchLag", target, lag=seconds, **more)


def test_heal_ends_only_the_fault_with_that_index(lab):
    timeline = [fault(1, "pause", "node/n-0"), fault(2, "pause", "node/n-1"), {"at": 5, "heal": "timeline.1"}]
    run = lab(nodes=ZONES, timeline=timeline, duration=10)
    assert ends(run) == {1: 5}
    assert page_data(run)["marks"][-1]["text"] == "heal pause of node/n-1"


def test_a_name_that_looks_like_an_index_is_still_a_name(lab):
    timeline = [lag(1, 1), fault(2, "pause", "node/n-1", name="timeline.0"), {"at": 5, "heal": "timeline.0"}]
    assert ends(lab(nodes=ZONES, timeline=timeline, duration=10)) == {1: 5}


BAD_INDEXES = {
    "timeline.4": "there is no step timeline.4. The first step is timeline.0. Write the index of a fault",
    "timeline.0": 'the step "timeline.0" is no fault',
    "timeline.3": 'the step "timeline.3" is no fault',
    "timeline.2": '"timeline.2" does not begin before 9s',
    "timeline.-1": "there is no step timeline.-1",
    "timeline.one": "Write the index of a fault, as in timeline.2.",
}


@pytest.mark.parametrize(("name", "message"), BAD_INDEXES.items())
def test_heal_with_a_bad_index_gets_a_clear_error(tmp_path, name, message):
    timeline = [apply(0, pod("one")), lag(1, 1), lag(9, 2), {"at": 5, "heal": name}]
    with pytest.raises(InputError) as error:
        plan_of(json.dumps({"timeline": timeline}), tmp_path)
    assert message in str(error.value)


def test_a_lag_and_a_later_lag_of_zero_give_one_band_that_ends(lab):
    run = lab(nodes=[pool()], timeline=[lag(1, 4), lag(10, 0)], duration=20)
    assert page_data(run)["marks"] == [
        {"at": 1, "text": "watchLag (4s) of scheduler", "fault": True, "until": near(10)},
        {"at": 10, "text": "watchLag (0s) of scheduler"},
    ]


REPLACEMENTS = {
    "the same target": ([lag(1, 4), lag(5, 2)], {0: 5}),
    "an earlier lag that has an end": ([lag(1, 4, lasts=8), lag(5, 2)], {0: 5}),
    "a wider target": ([lag(1, 4, "scheduler/1"), lag(2, 4, "zone/a"), lag(5, 2, "apiserver")], {0: 5, 1: 5}),
    "a node and its zone": ([lag(1, 4, "node/n-0"), lag(5, 2, "zone/a")], {0: 5}),
    "each shard in turn": ([lag(1, 4), lag(3, 2, "scheduler/0"), lag(5, 2, "scheduler/1")], {0: 5}),
    "only some of the targets": ([lag(1, 4), lag(5, 2, "scheduler/0")], {}),
    "a later lag that has an end": ([lag(1, 4), lag(5, 2, lasts=2)], {1: 7}),
    "a later lag that has a name": ([lag(1, 4), lag(5, 2, name="brief")], {}),
    "delays, which add up": ([fault(at, "delay", "scheduler", latency=1) for at in (1, 5)], {}),
}


@pytest.mark.parametrize(("timeline", "ended"), REPLACEMENTS.values(), ids=REPLACEMENTS)
def test_a_lag_ends_the_earlier_ones_that_can_never_apply_again(lab, timeline, ended):
    assert ends(lab(nodes=ZONES, scheduler={"shards": 2}, timeline=timeline, duration=12)) == ended


@pytest.mark.parametrize(("later", "lag_afterwards"), [({"lasts": 2}, 4), ({"name": "brief"}, 4), ({}, 0)])
def test_an_earlier_lag_returns_only_if_it_was_hidden(lab, later, lag_afterwards):
    timeline = [lag(1, 4), lag(2, 1, **later), {"at": 3, "heal": "timeline.1"}, apply(10, pod("one"))]
    assert lab(nodes=[pool()], timeline=timeline).times(Queued)[0] == near(10 + lag_afterwards)


def test_a_step_after_a_replaced_lag_keeps_its_time(lab):
    timeline = [lag(1, 4, lasts=8, name="slow"), lag(2, 1), apply(0, pod("one")) | {"after": "slow"}]
    assert lab(nodes=[pool()], timeline=timeline).times(StepBegan)[-1] == near(9)


def test_the_mark_of_a_fault_has_its_values(lab):
    marks = {
        "partition (incoming only) of zone/a": fault(1, "partition", "zone/a", direction="in"),
        "delay (2s, jitter 500ms) of controllers": fault(1, "delay", "controllers", latency=2, jitter=0.5),
        "reject (429, bind, probability 0.5) of scheduler for 1s": fault(
            1, "reject", "scheduler", 1, code=429, verb="bind", probability=0.5
        ),
        "loseReply (2 times) of scheduler": fault(1, "loseReply", "scheduler", times=2),
        "pressure (disk) of node/n-1": fault(1, "pressure", "node/n-1", resource="disk"),
    }
    run = lab(nodes=ZONES, timeline=list(marks.values()), duration=3)
    assert [mark["text"] for mark in page_data(run)["marks"]] == list(marks)


def race(at, name, pods):
    """Return a step whose pods two shards place on the one node that has room for half of them."""
    selector = {"kubernetes.io/hostname": f"n-{name}"}
    shards = [{"schedlab/shard": str(index % 2)} for index in range(pods)]
    cpu = f"{2000 // pods}m"
    return apply(at, *(pod(f"p{name}-{i}", cpu, annotations=shards[i], nodeSelector=selector) for i in range(pods)))


TWO_RACES = {
    "nodes": [pool(2)],
    "scheduler": {"shards": 2, "watchLag": 1},
    "timeline": [race(0, 0, 20), {"at": 15, "expect": ["pods.failed > 0"]}, race(10, 1, 8)],
    "duration": 20,
}


def test_the_newest_conflicts_come_first_under_their_step(lab):
    run = lab(**TWO_RACES)
    data = page_data(run, newest_first=True)
    groups = [(group["step"]["text"], group["count"]) for group in data["conflictGroups"]]
    assert groups == [("apply 8 objects", 4), ("apply 20 objects", 10)]
    times = [conflict[0] for conflict in data["conflicts"]]
    assert times == sorted(times, reverse=True)
    (finding,) = (row for row in data["findings"] if row.cells[0].startswith("Placements failed"))
    assert finding.cells[0].endswith("The newest 4 came after apply 8 objects, at 10s.")
    assert finding.uid == data["conflicts"][0][1]
    assert run.names[finding.uid].startswith("p1-")


def test_a_report_lists_some_conflicts_of_a_late_step_however_many_came_before(lab, monkeypatch):
    monkeypatch.setattr(conflict_list, "MAX_CONFLICTS", 5)
    names = [conflict[2] for conflict in page_data(lab(**TWO_RACES))["conflicts"]]
    assert [name[:2] for name in names] == ["p0"] * 5 + ["p1"] * 3


def cells_with_fault(data, at):
    cells = {}
    for frame_at, changes in data["map"]["frames"]:
        if frame_at <= at:
            cells |= {cell: state for cell, *state in changes}
    return sum(state[WITH_FAULT] for state in cells.values())


@pytest.mark.parametrize("kind", ["partition", "crash", "pause", "powerOff", "watchStall", "pressure"])
def test_a_fault_of_nodes_shows_before_kubernetes_notices(lab, kind):
    data = page_data(lab(nodes=ZONES, timeline=[fault(10, kind, "zone/a")], duration=11))
    finding = data["findings"][0].cells[0]
    assert finding.startswith("At 10s, a fault ")
    assert "3 nodes in zone a" in finding
    assert [cells_with_fault(data, at) for at in (9, 11)] == [0, 3]


def test_a_node_keeps_its_dot_until_its_last_fault_ends(lab):
    timeline = [fault(10, "partition", "zone/a", 70), fault(20, "watchStall", "node/n-0", 80)]
    data = page_data(lab(nodes=ZONES, timeline=timeline, duration=120))
    assert [cells_with_fault(data, at) for at in (30, 90, 110)] == [3, 1, 0]
    assert data["findings"][0].cells[0].endswith("It ended at 1m20s. The API server showed them as Ready until 1m5s.")


@pytest.mark.parametrize(("mark", "is_failure"), [({}, True), ({"steered": True}, False)])
def test_an_expectation_is_no_failure_in_a_steered_run(lab, mark, is_failure):
    summary = lab(expect=["pods.running == 1"]).summary
    summary["expectations"][0] |= mark
    (row,) = (row for row in answer(summary) if "pods.running == 1" in row.cells[0])
    assert (row.tone == BAD) == is_failure
    assert ("does not apply to a run that was steered by hand" in row.cells[0]) != is_failure


def test_a_report_shows_a_cut_off_zone_and_groups_its_conflicts(lab, page):
    timeline = [web(9), race(1, 0, 20), race(10, 1, 8), fault(15, "partition", "zone/c")]
    run = lab(**TWO_RACES | {"nodes": ZONES, "timeline": timeline})
    page.goto(write_report([run.folder], None, None)[0].as_uri())
    expect(page.locator("#findings")).to_contain_text("The API server still shows them as Ready.")
    expect(page.locator("#map figcaption").last).to_contain_text("3 with a fault")
    expect(page.locator("#conflicts h4").last).to_contain_text("since apply 8 objects, at 10s")
    expect(page.locator("#conflicts tbody").last).to_contain_text("p1-")
