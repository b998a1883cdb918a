"""The `load` step: arrivals, kinds, lifetimes, mixes and namespaces."""

import itertools
import json
import statistics
from collections import Counter
from random import Random

import pytest

import schedlab
from kube_model.trace import Arrived, ObjectWritten, PodCreated
from schedlab.experiment.load import parse_experiment
from schedlab.experiment.loads import Arrivals, Lifetime
from schedlab.experiment.steps import Step
from schedlab.inputs.errors import InputError
from schedlab.inputs.files import File
from schedlab.session import Session
from schedlab.timeline import arrivals, synthetic
from schedlab.timeline.plan import make_plan
from tests.lab import apply, plan_of, pool, thing


def times(**fields):
    return list(synthetic.arrival_times(Arrivals.model_validate(fields), Random(0)))


def even(rate, seconds):
    return {"rate": rate, "for": seconds, "process": "even"}


def plan_load(folder, **load):
    return plan_of(json.dumps({"nodes": [pool()], "timeline": [{"load": load}]}), folder)


def drawn(folder, count, **load):
    action = plan_load(folder, **load).actions[-1].action
    return list(itertools.islice(synthetic.draw(action.load, action.templates, seed=0), count))


def test_even_arrivals_have_equal_gaps():
    assert times(**even(4, 1)) == [0, 0.25, 0.5, 0.75]
    assert len(times(**even(0.1, 30))) == 3


@pytest.mark.parametrize("process", ["even", "poisson"])
@pytest.mark.parametrize(("rate", "ramp_to", "halves"), [(0, 400, [5000, 15000]), (300, 100, [12500, 7500])])
def test_a_ramp_follows_its_rate(process, rate, ramp_to, halves):
    counts = Counter(at // 50 for at in times(rate=rate, rampTo=ramp_to, process=process, **{"for": 100}))
    assert [counts[0], counts[1]] == pytest.approx(halves, rel=0.03)
    assert len(counts) == 2


def test_poisson_counts_have_a_variance_that_equals_their_mean():
    per_second = list(Counter(map(int, times(rate=20, **{"for": 2000}))).values())
    assert statistics.fmean(per_second) == pytest.approx(20, rel=0.02)
    assert statistics.variance(per_second) == pytest.approx(20, rel=0.1)


@pytest.mark.parametrize(
    ("given", "median", "p99"),
    [
        ("30s", 30, 30),
        ({"exponential": "40s"}, 27.7, 184),
        ({"uniform": ["10s", "1m"]}, 35, 59.5),
        ({"lognormal": {"median": "30s", "p99": "10m"}}, 30, 600),
    ],
)
def test_a_lifetime_has_its_distribution(given, median, p99):
    lifetime, random = Lifetime.parse(given), Random(0)
    percentiles = statistics.quantiles([lifetime.draw(random) for _ in range(50_000)], n=100)
    assert [percentiles[49], percentiles[98]] == pytest.approx([median, p99], rel=0.05)
    assert Lifetime.parse(lifetime.write()) == lifetime


def test_millions_of_arrivals_are_one_action(tmp_path):
    plan = plan_load(tmp_path, arrivals={"rate": 1000, "for": "2h"})
    assert (len(plan.actions), plan.last_action_at) == (1, 7200)


def test_a_mix_follows_its_weights_at_any_rate(tmp_path):
    load = {"requests": {"cpu": 1}, "mix": [{"weight": 7}, {"weight": 3, "kind": "Job", "requests": {"memory": "1Gi"}}]}
    slow, fast = (drawn(tmp_path, 3000, arrivals={"rate": rate, "for": "1h"}, **load) for rate in (2, 50))
    assert [each.kind for each in slow] == [each.kind for each in fast]
    assert Counter(each.kind for each in slow)["Job"] == pytest.approx(900, rel=0.08)
    containers = {each.kind: each.build()["spec"]["template"]["spec"]["containers"] for each in slow}
    assert containers["Deployment"][0]["resources"]["requests"] == {"cpu": "1"}
    assert containers["Job"][0]["resources"]["requests"] == {"memory": "1Gi"}


@pytest.mark.parametrize("when", [{"arrivals": even(2, 3)}, {"deployments": 6, "over": 3}], ids=["arrivals", "fixed"])
@pytest.mark.parametrize(
    ("kind", "submitted", "expected"),
    [
        ("Deployment", 6, {"pods.deleted": 12}),
        ("Job", 6, {"pods.succeeded": 12, "jobs.complete": 6}),
        ("Pod", 12, {"pods.succeeded": 12}),
    ],
)
def test_each_kind_ends_after_its_lifetime(lab, when, kind, submitted, expected):
    load = {"name": "b", "kind": kind, "replicas": 2, "lifetime": 5, "namespaces": 3, **when}
    run = lab(nodes=[pool(2)], timeline=[{"load": load}, {"at": 4.9, "expect": ["pods.serving == 12"]}])
    assert {path: run[path] for path in expected} == expected
    assert run["expectations"][0]["held"]
    assert (run["loads.b.submitted"], run["loads.b.conflictFraction"]) == (submitted, 0)
    assert run["loads.b.startup"] == run["startup"]
    assert Counter(record.event.pod[:3] for record in run.all(PodCreated)) == {"b-0": 4, "b-1": 4, "b-2": 4}
    assert run["warnings"] == []


@pytest.mark.parametrize("kind", ["Deployment", "Job", "Pod"])
def test_arrivals_go_on_while_the_server_is_down_and_their_wait_counts(lab, monkeypatch, kind):
    monkeypatch.setattr(arrivals, "MAX_IN_FLIGHT", 3)
    crash = {"fault": {"kind": "crash", "target": "apiserver", "for": 20}}
    middle = {"at": 15, "expect": ["loads.load.startup.unfinished == 10", "startup.maxSeconds == 14"]}
    run = lab(nodes=[pool()], timeline=[crash, {"at": 1, "load": {"kind": kind, "arrivals": even(1, 10)}}, middle])
    assert run.times(Arrived) == list(range(1, 11))
    assert [result["held"] for result in run["expectations"]] == [True, True]
    assert (run["loads.load.submitted"], run["pods.running"] + run["pods.succeeded"]) == (10, 10)
    assert run["startup.maxSeconds"] > 20
    assert sorted(row["wanted"] for row in schedlab.load(run.folder).table("pods")) == list(range(1, 11))


def test_an_arrival_that_a_quota_refuses_stays_unfinished(lab):
    quota = thing("v1", "ResourceQuota", "pods", spec={"hard": {"pods": 3}})
    run = lab(nodes=[pool()], timeline=[apply(0, quota), {"load": {"kind": "Pod", "arrivals": even(5, 1)}}])
    assert (run["pods.serving"], run["loads.load.startup.unfinished"], run["loads.load.submitted"]) == (3, 2, 5)
    assert run["bottleneck"] == "admission"


def test_a_run_lasts_for_as_long_as_its_arrivals(lab):
    run = lab(nodes=[pool()], timeline=[{"load": {"kind": "Pod", "arrivals": even(0.001, "2h")}}])
    assert (run["endedBy"], run["pods.serving"]) == ("quiet", 8)


def test_a_later_step_can_name_an_arrival(lab):
    run = lab(
        nodes=[pool()],
        timeline=[
            {"load": {"name": "w", "arrivals": even(1, 3)}},
            {"at": 5, "scale": {"deployment": "w-2", "replicas": 4}},
        ],
        expect=["workloads.default/w-2.serving == 4"],
    )
    assert (run["expectations"][0]["held"], run["warnings"]) == (True, [])
    assert len([record for record in run.all(ObjectWritten) if record.event.by == "arrivals/w"]) == 3


def test_over_with_one_deployment_points_to_arrivals(tmp_path):
    [warning] = plan_load(tmp_path, replicas=100, over=60).source.warnings
    assert "timeline[0].load.over" in warning
    assert "`arrivals`" in warning
    assert plan_load(tmp_path, deployments=2, over=60).source.warnings == []


@pytest.mark.parametrize(
    ("load", "message"),
    [
        ({"arrivals": {"rate": 5}}, '"for" is missing'),
        ({"arrivals": even(0, 5)}, "nothing would arrive"),
        ({"arrivals": even(-1, 5)}, "Use 0 or more"),
        ({"arrivals": even(1e6, 11)}, "more than 10,000,000"),
        ({"arrivals": even(1, 5), "deployments": 2}, r"load.deployments: `arrivals` decides"),
        ({"arrivals": even(1, 5), "over": 2}, r"load.over: `arrivals` decides"),
        ({"arrivals": even(1000, 100), "name": "n" * 58}, "63"),
        ({"kind": "job"}, 'Did you mean "Job"'),
        ({"kind": "Job", "strategy": {"type": "Recreate"}}, "a Job has no strategy"),
        ({"kind": "Pod", "lifetime": 1, "annotations": {"schedlab/run-for": "2s"}}, "also sets the run time"),
        ({"lifetime": {"normal": 3}}, "this is not a lifetime"),
        ({"lifetime": {"uniform": [3, 1]}}, "Swap them"),
        ({"lifetime": {"lognormal": {"median": 3, "p99": 1}}}, "at most p99"),
        ({"lifetime": {"lognormal": {"median": 3}}}, "p99"),
        ({"mix": [{"weight": 0}]}, "every weight is 0"),
        ({"mix": [{}, {"arrivals": {}}]}, r"mix\[1\].arrivals: unknown key"),
    ],
)
def test_a_bad_load_is_refused(tmp_path, load, message):
    with pytest.raises(InputError, match=message):
        plan_load(tmp_path, **load)


def test_an_error_in_a_shape_names_its_line(tmp_path):
    text = "timeline:\n- load:\n    kind: Pod\n    mix:\n    - {}\n    - spec: {nodeSelector: 3}\n"
    with pytest.raises(InputError, match=r"test.yaml:6: "):
        plan_of(text, tmp_path)


def test_two_loads_with_arrivals_need_two_names(tmp_path):
    with pytest.raises(InputError, match='there is a load "load" already'):
        plan_of(json.dumps({"timeline": [{"load": {"arrivals": even(1, 1)}}] * 2}), tmp_path)


def test_arrivals_can_be_submitted_during_a_run(tmp_path):
    source = parse_experiment(File("test.yaml", b"nodes: [{count: 1}]"), tmp_path)
    with Session(make_plan(source, live=True), tmp_path / "run", paced=False) as session:
        session.run_until(5)
        session.submit(Step.model_validate({"load": {"kind": "Job", "arrivals": even(0.001, "2h"), "namespaces": 2}}))
        summary = session.finish().summary
    assert (summary["endedBy"], summary["loads"]["load"]["submitted"], summary["jobs"]["complete"]) == ("quiet", 8, 8)
