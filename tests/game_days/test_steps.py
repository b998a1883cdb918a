"""Names, `after`, `heal`, `pick`, and faults that begin on time."""

import json

import pytest

from kube_model.trace import FaultChanged, PodCreated
from schedlab.experiment.load import load_experiment, parse_experiment
from schedlab.experiment.steps import Step
from schedlab.inputs.errors import InputError
from schedlab.inputs.files import File
from schedlab.session import Session
from schedlab.timeline.plan import make_plan
from tests.game_days.builders import answer, budget, fault, load, web
from tests.lab import Finished, plan_of, pool

CORDON = {"cordon": {"target": "node/n-0"}}


def faults(run, active=True):
    return [(r.at, r.event.actors) for r in run.all(FaultChanged) if r.event.active == active]


def test_a_step_counts_its_time_from_the_end_of_another(lab):
    timeline = [
        {"after": "second", "at": 5, "name": "third", **load(1, at=5)},
        fault(10, "pause", "scheduler", 20, name="first"),
        {"after": "first", **fault(7, "pause", "controllers", 3, name="second")},
    ]
    run = lab(nodes=[pool()], timeline=timeline)
    assert run["steps"] == {
        "third": {"startedAtSeconds": 45, "seconds": 0.002, "finished": 1},
        "first": {"startedAtSeconds": 10, "seconds": 20, "finished": 1},
        "second": {"startedAtSeconds": 37, "seconds": 3, "finished": 1},
    }
    assert run.times(PodCreated)[0] == pytest.approx(45, abs=0.1)


def test_a_rollout_ends_when_its_pods_are_available(lab):
    check = {"after": "deploy", "expect": ["pods.created == 8", "pods.serving == 4"]}
    timeline = [load(4), {"at": 60, "name": "deploy", "rollout": {"deployment": "web-0"}}, check]
    run = lab(nodes=[pool(podStartup=10)], timeline=timeline)
    assert run["steps.deploy.seconds"] == pytest.approx(20, abs=0.2)
    assert [(each["held"], round(each["atSeconds"])) for each in run["expectations"]] == [(True, 80)] * 2


def test_a_rollout_gives_up_at_its_progress_deadline(lab):
    timeline = [load(1, cpu=1), {"at": 60, "name": "deploy", "rollout": {"deployment": "web-0"}}]
    run = lab(nodes=[pool()], timeline=timeline, duration="20m")
    assert (run["steps.deploy.finished"], round(run["steps.deploy.seconds"], -1)) == (0, 600)
    assert "it passed its progress deadline" in answer(run)


def test_the_overtime_follows_a_step_that_waits(lab):
    run = lab(
        nodes=[pool()], timeline=[fault(0, "pause", "scheduler", "2h", name="a"), {"after": "a", **load(1, at="2h")}]
    )
    assert (run["endedBy"], run["pods.running"], run["clockSeconds"] // 3600) == ("quiet", 1, 4)


def test_a_step_that_waits_may_use_what_a_later_step_creates(lab):
    scale = {"after": "up", "scale": {"deployment": "web-0", "replicas": 2}}
    run = lab(nodes=[pool()], timeline=[{"name": "up", "upgrade": {"pool": "n"}}, scale, load(1, at=30)])
    assert run["pods.running"] == 2


def test_a_step_that_never_ends_fails_its_gates_and_the_answer_says_why(lab):
    timeline = [
        load(1),
        budget(minAvailable=1),
        {"at": 5, "name": "empty", "drain": {"target": "node/n-0"}},
        {"after": "empty", "name": "next", **CORDON},
        {"after": "empty", "expect": ["pods.running == 1"]},
    ]
    run = lab(nodes=[pool()], timeline=timeline, expect=["steps.empty.seconds < 9999", "steps.empty.seconds > 60"])
    assert run["steps.next"] == {"startedAtSeconds": None, "seconds": None, "finished": 0}
    assert [each["held"] for each in run["expectations"]] == [False, False, True]
    assert "The step empty began at 5s, and had not finished after" in answer(run)
    assert "disruption budget" in answer(run)
    assert "cordon node/n-0 never began" in answer(run)


def test_a_step_that_gives_up_has_not_finished_and_lets_the_next_begin(lab):
    drain = {"at": 5, "name": "empty", "drain": {"target": "node/n-0", "timeout": 20}}
    run = lab(
        nodes=[pool()], timeline=[load(1), budget(minAvailable=1), drain, {"after": "empty", "name": "b", **CORDON}]
    )
    assert [(step["finished"], round(step["startedAtSeconds"])) for step in run["steps"].values()] == [(0, 5), (1, 25)]


@pytest.mark.parametrize(
    ("timeline", "message"),
    [
        ([{"name": "a", **CORDON}, {"name": "a", **CORDON}], r'timeline\[1\].name: there is a step "a" already'),
        (
            [{"name": "outage", **CORDON}, {"after": "outag", **CORDON}],
            'no step is named "outag". Did you mean "outage"',
        ),
        ([{"heal": "a"}], 'no step is named "a"'),
        ([{"name": "a", "after": "a", **CORDON}], "cycle: a after a"),
        ([{"name": "a", "after": "b", **CORDON}, {"name": "b", "after": "a", **CORDON}], "cycle: a after b after a"),
        ([fault(0, "crash", "node/n-0", name="a"), {"after": "a", "heal": "a"}], 'the fault "a" never ends'),
        ([fault(9, "crash", "node/n-0", name="a"), {"heal": "all"}, {"after": "a", **CORDON}], "never ends"),
        ([fault(9, "crash", "node/n-0", name="a"), {"at": 5, "heal": "a"}], "does not begin before 9s"),
        ([{"name": "a", **CORDON}, {"heal": "a"}], "is no fault"),
        ([{"name": "all", **CORDON}], "Choose another name"),
        ([{"name": "a b", **CORDON}], "is not a step's name"),
        ([{"name": "a"}], "this step has no action"),
        ([fault(0, "powerOff", "apiserver")], "only nodes can lose power"),
        ([fault(0, "crash", "controllers", pick="fresh")], "Remove pick"),
        ([fault(0, "crash", "ray/0")], "is the head"),
        ([fault(0, "crash", "ray/1")], "Set ray.nodes to 2"),
        ([fault(0, "pause", "ray/1")], "can only be killed"),
        ([{"upgrade": {"pool": "m"}}], 'there is no pool "m"'),
        ([{"upgrade": {"pool": "n", "maxSurge": 0}}], "both 0"),
        ([{"resize": {"pool": "e", "count": 9}}], "Use a count from 1 to 3"),
        ([{"resize": {"pool": "n", "count": 2_000_000}}], "more than 1,000,000 nodes"),
        ([{"demand": {"deployment": "web", "cpu": 1}}], 'there is no Deployment "web"'),
    ],
)
def test_a_bad_timeline_is_refused_before_the_run(tmp_path, timeline, message):
    with pytest.raises(InputError, match=message):
        plan_of(json.dumps({"nodes": [pool(), pool(name="e", autoscale={"max": 3})], "timeline": timeline}), tmp_path)


def test_a_heal_that_does_nothing_and_an_unknown_step_in_a_gate_get_warnings(tmp_path):
    timeline = [fault(0, "pause", "scheduler", 5, name="a"), {"at": 9, "heal": "a"}]
    plan = plan_of(json.dumps({"nodes": [pool()], "timeline": timeline, "expect": ["steps.b.seconds < 1"]}), tmp_path)
    assert ["has ended by itself" in plan.source.warnings[0], 'no step "b"' in plan.source.warnings[1]] == [True, True]


def test_heal_ends_one_fault_or_all_and_the_run_does_not_wait_for_their_times(lab):
    timeline = [
        fault(1, "crash", "scheduler", "30m", name="a"),
        fault(2, "crash", "apiserver"),
        fault(3, "pressure", "node/n-0"),
        {"at": 10, "heal": "a"},
        {"at": 20, "heal": "all"},
        load(1, at=25),
    ]
    run = lab(nodes=[pool()], timeline=timeline)
    assert [round(at) for at, _ in faults(run, active=False)] == [10, 20, 20]
    assert (run["pods.running"], run["clockSeconds"] < 300) == (1, True)


@pytest.mark.parametrize("outage", ["crash", "pause"])
def test_faults_begin_and_end_on_time_while_the_api_server_is_down(lab, outage):
    timeline = [
        fault(10, outage, "apiserver", 60),
        {"at": 15, **CORDON},
        fault(20, "crash", "node/n-1", 10),
        fault(22, "powerOff", "zone/a", name="zone"),
        fault(24, "crash", "scheduler/leader", 5),
        {"at": 26, "reclaim": {"target": "node/n-1", "notice": 10}},
        {"at": 40, "heal": "zone"},
    ]
    scheduler = {"shards": 2, "mode": "leader"}
    run = lab(nodes=[pool(3, zones=["a", "b"])], scheduler=scheduler, timeline=timeline, duration=200)
    assert [(round(at, 1) // 1, actors) for at, actors in faults(run)[1:]] == [
        (20, ["node/n-1"]),
        (22, ["node/n-0", "node/n-2"]),
        (24, ["scheduler/0"]),
        (36, ["node/n-1"]),
    ]
    assert max(at % 1 for at, _ in faults(run)) < 0.1
    assert run["steps.zone.seconds"] == pytest.approx(18, abs=0.1)
    assert {name: node["spec"].get("unschedulable") for name, node in run.objects("Node").items()} == {
        "n-0": True,
        "n-2": None,
    }


def test_fresh_waves_strike_other_nodes_until_none_is_left(lab):
    def waves(pick):
        run = lab(nodes=[pool(5)], timeline=[fault(at, "crash", "pool/n", 1, count=2, pick=pick) for at in (1, 3, 5)])
        return run, [actors for _, actors in faults(run)]

    _, same = waves("same")
    run, fresh = waves("fresh")
    assert same == [fresh[0]] * 3
    assert sorted(actor for wave in fresh for actor in wave) == [f"node/n-{index}" for index in range(5)]
    assert "pool/n has 1 node that no earlier step has picked" in answer(run)


def test_submitted_steps_can_wait_and_heal_and_the_folder_repeats_them(tmp_path):
    text = json.dumps({"nodes": [pool(2)], "timeline": [load(2)]})
    plan = make_plan(parse_experiment(File("e.yaml", text.encode()), tmp_path), live=True)
    with Session(plan, tmp_path / "live", paced=False) as session:
        session.run_until(5)
        session.submit(Step.model_validate({"name": "up", "upgrade": {"pool": "n", "delay": 10}}))
        assert (
            session.submit(Step.model_validate({"after": "up", **fault(0, "powerOff", "pool/n", name="off")}))[0]
            is None
        )
        with pytest.raises(InputError, match="already"):
            session.submit(Step.model_validate({"name": "up", **CORDON}))
        session.run_until(50)
        session.submit(Step.model_validate({"heal": "off"}))
        session.run_until(60)
        assert session.submit(Step.model_validate({"after": "off", "name": "late", "cordon": {"target": "pool/n"}}))[
            0
        ] == pytest.approx(60.001)
        session.finish()
    live = Finished(tmp_path / "live")
    again = Finished(Session(make_plan(load_experiment(live.folder)), tmp_path / "again").finish().folder)
    assert [step["finished"] for step in live["steps"].values()] == [1, 1, 1]
    assert (again["steps"], web(again)) == (live["steps"], web(live))
