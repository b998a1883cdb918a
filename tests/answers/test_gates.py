"""Expectations: as timeline steps, with wildcards, and with names that do not exist."""

import json

import pytest

from schedlab.inputs.errors import InputError
from schedlab.summary.paths import numeric_paths
from tests.lab import apply, command, plan_of, pod_spec, pool, workload

NODES = [pool(3, cpu=4, name="general", zones=["east", "west", "north"], capacity={"example.com/gpu": 1})]
WEB = {"load": {"name": "web", "deployments": 2, "replicas": 3}}


def held(run):
    return [result["held"] for result in run["expectations"]]


def test_a_step_is_judged_at_its_moment(lab):
    steps = [{"at": at, "expect": ["pods.ready == 6", "violations == 0", f"clockSeconds == {at}"]} for at in (0.5, 10)]
    run = lab(
        nodes=NODES,
        timeline=[WEB, *steps, {"at": 20, "scale": {"deployment": "web-0", "replicas": 0}}],
        expect=["pods.ready == 3"],
    )
    ready = [
        (result.get("atSeconds"), result["value"]) for result in run["expectations"] if "ready" in result["expect"]
    ]
    assert ready == [(0.5, 0), (10, 6), (None, 3)]
    assert held(run) == [False, True, True, True, True, True, True]


def test_a_plain_path_has_the_value_that_the_whole_summary_has(lab):
    """A step with a wildcard gets the whole summary, and one without gets only a part of it."""
    timeline = [
        {"name": "first.load", **WEB},
        apply(0, workload("Deployment", "too.large", pod_spec(cpu=9))),
        {"at": 5, "fault": {"kind": "powerOff", "target": "zone/east"}},
        {"at": 70, "rollout": {"deployment": "web-0"}},
    ]
    summary = lab(nodes=NODES, timeline=timeline, duration=80).summary
    sections = "pods nodes evictions pendingReasons workloads steps allocation hazards startup".split()
    lines = [f"{path} >= 0" for path in numeric_paths({section: summary[section] for section in sections})]

    def values(*extra):
        steps = [{"at": 75, "expect": [line, *extra]} for line in lines]
        results = lab(nodes=NODES, timeline=[*timeline, *steps], duration=80)["expectations"]
        return {result["expect"]: result["value"] for result in results if "*" not in result["expect"]}

    assert values() == values("workloads.*.serving >= 0")


def test_a_step_does_not_change_the_figures_at_the_end(lab):
    experiment = {"duration": 30, "nodes": NODES, "controllers": {"qps": 1, "burst": 1}}
    plain = lab(timeline=[WEB], **experiment)
    checked = lab(
        timeline=[WEB, *({"at": at, "expect": ["startup.unfinished >= 0"]} for at in range(10))], **experiment
    )
    for section in ("startup", "waits", "workloads", "allocation", "answer"):
        assert checked[section] == plain[section], section


def test_a_step_is_on_time_while_an_earlier_one_waits_for_the_api_server(lab):
    timeline = [
        {"at": 1, "fault": {"kind": "crash", "target": "apiserver", "for": 60}},
        {"at": 2, "cordon": {"target": "zone/east"}},
        {"at": 5, "expect": ["clockSeconds == 5"]},
    ]
    assert held(lab(nodes=NODES, timeline=timeline)) == [True]


def test_a_step_at_the_very_end_is_judged_and_a_later_one_fails(lab):
    run = lab(duration=10, nodes=NODES, timeline=[WEB, *({"at": at, "expect": ["pods.ready == 6"]} for at in (10, 11))])
    assert held(run) == [True, False]


@pytest.mark.parametrize(
    ("line", "holds"),
    [
        ("workloads.*.serving >= 2", True),
        ("workloads.*.serving == 3", False),
        ("workloads.default/web-*.serving == 3", True),
        ("workloads.*/api.v1.desired == 2", True),
        ("workloads.default/api.v1.desired == 2", True),
        ("workloads.team/*.serving >= 0", False),
        ("workloads.*.seconds* == 0", True),
        ("allocation.example.com/gpu.end == 0", True),
        ("allocation.*.peak < 1", True),
        ("waits.controllers.qps < 0.5", True),
        ("loads.*.startup.p99Seconds < 5", True),
        ("byShard.0.binds == 8", True),
        ("kubelet.rejectedBy.* == 0", False),
        ("pods.byZone.* >= 1", False),
        ("workloads.default/nothing.serving >= 0", False),
    ],
)
def test_paths_take_wildcards_and_names_with_dots_and_slashes(lab, line, holds):
    empty_zone = pool(1, name="spare", zones=["south"], taints=["spare:NoSchedule"])
    dotted = workload("Deployment", "api.v1", pod_spec(), replicas=2)
    assert held(lab(nodes=[*NODES, empty_zone], timeline=[WEB, apply(0, dotted)], expect=[line])) == [holds]


def test_a_wildcard_shows_its_worst_match(lab):
    scale = {"at": 5, "scale": {"deployment": "web-1", "replicas": 2}}
    [result] = lab(nodes=NODES, timeline=[WEB, scale], expect=["workloads.*.serving > 3"])["expectations"]
    assert (result["path"], result["value"], result["failedMatches"]) == ("workloads.default/web-1.serving", 2, 2)


@pytest.mark.parametrize(
    ("path", "nearest"),
    [
        ("pods.byPool.genral", "general"),
        ("pods.byZone.eastt", "east"),
        ("kubelet.rejectedBy.OutOfCpu", "OutOfcpu"),
        ("workloads.web-0.serving", "default/web-0"),
        ("workloads.default/wbe-1.serving", "default/web-1"),
        ("allocation.example.com/gpus.end", "example.com/gpu"),
        ("loads.webb.submitted", "web"),
    ],
)
def test_a_name_that_does_not_exist_gets_a_warning_with_the_nearest_one(lab, path, nearest):
    lines = [f"{path} == 0"]
    run = lab(nodes=NODES, timeline=[WEB, {"at": 1, "expect": lines}], expect=lines)
    assert len(run["warnings"]) == 2
    for warning in run["warnings"]:
        assert f'Did you mean "{nearest}"?' in warning


def test_names_that_exist_get_no_warning(lab):
    paths = ["pods.byPool.general", "pods.byZone.w*", "kubelet.rejectedBy.NodePorts", "workloads.default/web-1.ready"]
    assert lab(nodes=NODES, timeline=[WEB], expect=[f"{path} >= 0" for path in paths])["warnings"] == []


@pytest.mark.parametrize(
    ("step", "advice"),
    [
        ({"expect": ["workloads.default/web-0.secondDown == 0"]}, "workloads.default/web-0.secondsDown"),
        ({"expect": ["loads.web.startup.p99 < 5"]}, "loads.web.startup.p99Seconds"),
        ({"expect": ["pod.* == 0"]}, "the summary has no number"),
        ({"expect": ["bottleneck == 1"]}, "the summary has no number"),
        ({"expect": []}, "nothing to check"),
        ({"expect": ["mqtt.dropped == 0"]}, "only at the end"),
    ],
    ids=str,
)
def test_a_figure_that_no_summary_has_is_refused_before_the_run(tmp_path, step, advice):
    with pytest.raises(InputError, match=advice):
        plan_of(json.dumps({"timeline": [step]}), tmp_path)


def test_a_failed_step_fails_the_command_and_a_run_with_an_outage_shows_no_green(tmp_path):
    timeline = [
        WEB,
        {"at": 5, "taint": {"target": "pool/general", "taint": "x:NoExecute"}},
        {"at": 9, "expect": ["pods.ready > 0"]},
    ]
    (tmp_path / "x.yaml").write_text(
        json.dumps({"duration": 10, "nodes": NODES, "timeline": timeline, "expect": ["seed == 0"]})
    )
    done = command("run", "x.yaml", cwd=tmp_path, FORCE_COLOR="1", TERM="xterm")
    assert done.returncode == 1
    assert "✗ pods.ready > 0 at 9s, but it is 0" in done.stdout
    assert done.stdout.startswith("\x1b[1;31mdefault/web-")
    assert "\x1b[32m" not in done.stdout
