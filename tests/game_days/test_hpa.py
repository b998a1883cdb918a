"""The recorded scenario `hpa` compares a run with the real controller. These tests cover what it does not reach."""

import json

import pytest

from controllers_fake.hpa_metrics import MetricError, propose
from kube_model.objects import timestamp
from kube_model.trace import ReplicasRecommended
from schedlab.inputs.errors import InputError
from tests.game_days.builders import answer, fault, load, web
from tests.lab import apply, parsed_pod, plan_of, pool, thing

HALF = {"type": "Utilization", "averageUtilization": 50}
NOW = 10_000


def hpa(version="v2", **spec):
    spec = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web-0"},
        "maxReplicas": 50,
    } | spec
    return apply(0, thing(f"autoscaling/{version}", "HorizontalPodAutoscaler", "web", spec=spec))


def demand(at, cpu):
    return {"at": at, "demand": {"deployment": "web-0", "cpu": cpu}}


def rescales(run):
    return [(int(r.at), r.event.after) for r in run.all(ReplicasRecommended) if r.event.after != r.event.before]


def proposal(*pods):
    """Each pod requests one CPU. It is a state and its use in millicores."""
    views, usage = [], {}
    for index, (state, use) in enumerate(pods):
        age_s = {"new": 5, "never ready": 900}.get(state, 1000)
        changed_s = {"unready": 100}.get(state, age_s)
        is_ready = state in ("ready", "new")
        condition = {"type": "Ready", "status": str(is_ready), "lastTransitionTime": timestamp(NOW - changed_s)}
        phase = {"pending": "Pending", "failed": "Failed"}.get(state, "Running")
        status = {"phase": phase, "startTime": timestamp(NOW - age_s), "conditions": [condition]}
        views.append(parsed_pod(f"p{index}", cpu="1", status=status))
        if use is not None:
            usage[views[-1].key] = use
    return propose(HALF, len(pods), views, usage, NOW).replicas


@pytest.mark.parametrize(
    ("pods", "replicas"),
    [
        ([("ready", 550)] * 4, 4),
        ([("ready", 560)] * 4, 5),
        ([("ready", 450)] * 20, 20),
        ([("ready", 440)] * 20, 18),
        # On the way up, pods that are starting or silent count as idle.
        ([("ready", 900)] * 2 + [("pending", None)] * 2, 4),
        ([("ready", 1500)] * 2 + [("new", 1500)] * 2, 6),
        ([("ready", 600)] * 2 + [("unready", None)] * 2, 4),
        # On the way down, starting pods are left out, and silent ones count as using their whole request.
        ([("ready", 100)] * 4 + [("never ready", 900)] * 4, 1),
        ([("ready", 100)] * 7 + [("unready", None)], 4),
        ([("ready", 300)] * 2 + [("unready", None)] * 2, 4),
        # A pod that has been Ready counts with its reading.
        ([("ready", 1000)] * 2 + [("unready", 1000)] * 2, 8),
        ([("ready", 1000)] * 2 + [("failed", None)] * 2, 4),
    ],
)
def test_the_replicas_for_a_set_of_readings(pods, replicas):
    assert proposal(*pods) == replicas


def test_no_trusted_reading_is_no_proposal():
    with pytest.raises(MetricError, match="pods might be unready"):
        proposal(("new", 900), ("pending", None))


def test_a_run_without_a_duration_waits_for_the_scale_down_and_then_ends(lab):
    run = lab(nodes=[pool(cpu=64)], timeline=[load(2, cpu=1), hpa(minReplicas=2), demand(20, 8), demand(200, 1)])
    assert rescales(run) == [(30, 4), (45, 8), (60, 10), (495, 2)]
    assert (run["endedBy"], run["clockSeconds"] < 560, run["warnings"]) == ("quiet", True, [])
    assert "scaled default/web-0 between 2 and 10 replicas in 4 steps" in answer(run)


def test_a_restart_of_the_controllers_begins_the_window_again(lab):
    timeline = [load(4, cpu=1), hpa(), demand(0, "100m"), fault(200, "crash", "controllers", 10)]
    assert rescales(lab(nodes=[pool(cpu=8)], timeline=timeline)) == [(525, 1)]


def test_a_disabled_direction_neither_scales_nor_keeps_the_run_alive(lab):
    timeline = [load(4, cpu=1), hpa(behavior={"scaleDown": {"selectPolicy": "Disabled"}}), demand(0, "100m")]
    run = lab(nodes=[pool(cpu=8)], timeline=timeline)
    assert (rescales(run), run["endedBy"]) == ([], "quiet")


def test_the_answer_says_when_the_maximum_was_too_low(lab):
    run = lab(nodes=[pool(cpu=8)], timeline=[load(2, cpu=1), hpa(maxReplicas=3), demand(0, 8)])
    assert "wanted up to 10 replicas of default/web-0, but its maxReplicas is 3" in answer(run)


def test_without_a_demand_only_the_bounds_apply_and_zero_replicas_stay(lab):
    def replicas(start):
        run = lab(nodes=[pool(cpu=8)], timeline=[load(start), hpa(minReplicas=2, maxReplicas=5)], duration="10m")
        assert "web-0 has no CPU demand" in run.warnings[0]
        return web(run)["desired"]

    assert [replicas(start) for start in (0, 1, 4, 9)] == [0, 2, 4, 5]


def test_a_manifest_of_version_1_can_be_applied_again(lab):
    first, second = (hpa("v1", targetCPUUtilizationPercentage=percent) for percent in (100, 50))
    run = lab(nodes=[pool(cpu=8)], timeline=[load(2, cpu=1), first, demand(0, 2), second | {"at": 100}])
    assert (rescales(run), run.objects("HorizontalPodAutoscaler")["web"]["apiVersion"]) == (
        [(105, 4)],
        "autoscaling/v2",
    )


MEMORY = {"type": "Resource", "resource": {"name": "memory", "target": HALF}}
CPU = {"type": "Resource", "resource": {"name": "cpu", "target": HALF}}


@pytest.mark.parametrize(
    ("step", "warning", "replicas"),
    [
        (hpa(metrics=[MEMORY, CPU]), "metrics[0]: the lab has no such metric", 4),
        (hpa(metrics=[{"type": "External", "external": {}}]), "the lab has no such metric", 2),
        (hpa(behavior={"scaleUp": {"tolerance": "0.01"}}), "HPAConfigurableTolerance is off", 3),
        (
            hpa(scaleTargetRef={"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}),
            'Did you mean "web-0"?',
            2,
        ),
        (
            hpa(scaleTargetRef={"apiVersion": "argoproj.io/v1", "kind": "Rollout", "name": "web"}),
            "the lab scales only a Deployment",
            2,
        ),
        (load(1, name="other"), "no HorizontalPodAutoscaler scales default/web-0", 2),
    ],
)
def test_what_has_no_effect_gets_a_warning(lab, step, warning, replicas):
    run = lab(nodes=[pool(cpu=8)], timeline=[load(2, cpu=1), step, demand(0, 2)])
    assert (warning in run.warnings[0], web(run)["desired"], run["endedBy"]) == (True, replicas, "quiet"), run.warnings


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (hpa(minReplicas=60), "at least minReplicas"),
        (hpa(maxReplicas=0), "out of range"),
        (hpa(targetCPUUtilizationPercentage=50), "only autoscaling/v1"),
        (hpa(metrics=[{"type": "Resource"}]), '"resource" is missing'),
        (hpa(behavior={"scaleUp": {"policies": []}}), "the list is empty"),
        (hpa(minReplicas=0), "0 is out of range"),
        (hpa("v2beta2"), "Use autoscaling/v2"),
        (hpa("v3"), "Use autoscaling/v2"),
        (demand(0, "lots"), "cpu"),
        (demand(0, -1), "cpu"),
    ],
)
def test_what_kubernetes_refuses_is_refused(tmp_path, step, message):
    with pytest.raises(InputError, match=message):
        plan_of(json.dumps({"timeline": [load(1), step]}), tmp_path)
