"""Start-up times, and what they were spent on. A named bottleneck must be the setting that helps."""

import pytest

import schedlab
from tests.lab import apply, pod, pod_spec, pool, thing, workload

NODES = [pool(4, cpu=8)]


def load(replicas, **more):
    return {"load": {"name": "web", "replicas": replicas, **more}}


def bottleneck_sentence(run):
    return run["answer"][-1]["text"]


def test_replicas_that_never_get_a_node_count_with_their_wait_so_far(lab):
    run = lab(duration=600, nodes=[pool()], timeline=[load(100, requests={"cpu": 1})])
    assert run["latency.p99Seconds"] < 0.01
    assert run["startup.p50Seconds"] == pytest.approx(600, abs=0.01)
    assert run["startup.unfinished"] == run["loads.web.startup.unfinished"] == 99
    assert run["bottleneck"] == "room"


def test_replicas_that_never_get_a_pod_count_and_their_refusals_are_under_their_workloads(lab):
    quota = thing("v1", "ResourceQuota", "small", spec={"hard": {"pods": 2}})
    run = lab(duration=100, nodes=NODES, timeline=[apply(0, quota), load(5, deployments=5)])
    assert run["startup.unfinished"] == 23
    assert run["waits.admission"] > 0.99
    for name, figures in run["workloads"].items():
        assert "exceeded quota: small" in figures["refusals"][0]["message"]
        assert any(line["workload"] == name and "exceeded quota" in line["text"] for line in run["answer"])


@pytest.mark.parametrize("limit", [{"max": {"cpu": "500m"}}, {"default": {"cpu": "500m"}}], ids=["max", "default"])
def test_a_limit_range_is_admission_too(lab, limit):
    limit_range = thing("v1", "LimitRange", "limits", spec={"limits": [{"type": "Container", **limit}]})
    run = lab(duration=100, nodes=NODES, timeline=[apply(0, limit_range), load(3, requests={"cpu": 1})])
    assert (run["startup.unfinished"], run["bottleneck"]) == (3, "admission")
    assert run["answer"][0]["level"] == "bad"
    assert "Admission refused" in run["answer"][0]["text"]


def test_the_wait_for_crashed_controllers_counts(lab):
    crash = {"fault": {"kind": "crash", "target": "controllers", "for": 40}}
    run = lab(
        nodes=NODES, timeline=[crash, {"at": 10, **load(3)}, apply(10, workload("DaemonSet", "agent", pod_spec()))]
    )
    assert run["startup.p50Seconds"] == pytest.approx(31, abs=0.2)
    assert run["startup.maxSeconds"] == pytest.approx(31, abs=0.2)
    assert run["bottleneck"] == "other"
    assert "the crash of controllers at 0s (for 40s)" in bottleneck_sentence(run)


def test_a_replacement_is_wanted_from_the_loss_of_the_pod_that_it_replaces(lab):
    timeline = [
        load(1),
        {"at": 100, "fault": {"kind": "pause", "target": "controllers", "for": 20}},
        {"at": 110, "drain": {"target": "pool/n"}},
        {"at": 115, "uncordon": {"target": "pool/n"}},
    ]
    assert lab(nodes=[pool()], timeline=timeline)["startup.maxSeconds"] == pytest.approx(11, abs=0.1)


def test_a_replica_keeps_its_wait_when_a_pod_fails_before_it_is_ready(lab):
    pinned = workload("Deployment", "pinned", pod_spec(cpu=2, nodeName="n-0"))
    run = lab(duration=30, nodes=[pool()], timeline=[apply(0, pinned)])
    assert run["kubelet.rejected"] > 100
    assert run["startup.unfinished"] == 1
    assert run["startup.p50Seconds"] == pytest.approx(30, abs=0.01)


@pytest.mark.parametrize(("given_up_at", "median"), [(0.5, 1), (50, 50)], ids=["short", "long"])
def test_abandoned_replicas_can_raise_a_percentile_and_cannot_lower_it(lab, given_up_at, median):
    scale_down = {"at": given_up_at, "scale": {"deployment": "web-0", "replicas": 1}}
    run = lab(nodes=[pool()], timeline=[load(10, requests={"cpu": 1}), scale_down])
    assert (run["startup.abandoned"], run["startup.unfinished"]) == (9, 0)
    assert run["startup.p50Seconds"] == pytest.approx(median, abs=0.1)


def test_a_healthy_rollout_abandons_no_replica(lab):
    run = lab(nodes=NODES, timeline=[load(40), {"at": 20, "rollout": {"deployment": "web-0"}}])
    assert (run["pods.created"], run["startup.abandoned"], run["startup.unfinished"]) == (80, 0, 0)


def test_a_pending_pod_without_a_workload_is_not_good_news(lab):
    run = lab(duration=30, nodes=[pool()], timeline=[load(1), apply(0, pod("big", cpu=2))])
    assert run["answer"][0]["level"] == "warning"
    assert run["startup.unfinished"] == 1


#: Each setting with a value that makes it the bottleneck, and a value that lifts it.
SETTINGS = {
    "controllers.qps": ("5", "unlimited"),
    "scheduler.qps": ("3", "unlimited"),
    "scheduler.cycleTime": ("250ms", "0s"),
    "nodes.0.podStartup": ("40s", "0s"),
    "scheduler.bindConcurrency": ("1", "unlimited"),
    "scheduler.watchLag": ("40s", "0s"),
    "controllers.watchLag": ("20s", "0s"),
    "kubelet.watchLag": ("40s", "0s"),
}


@pytest.mark.parametrize("setting", SETTINGS)
def test_lifting_the_named_bottleneck_helps_and_lifting_the_others_does_not(lab, setting):
    latency = "200ms" if setting == "scheduler.bindConcurrency" else "2ms"
    experiment = {
        "nodes": NODES,
        "apiserver": {"latency": latency},
        "controllers": {"qps": 100},
        "scheduler": {"burst": 10},
        "timeline": [load(150)],
    }
    slow = f"{setting}={SETTINGS[setting][0]}"
    run = lab(slow, **experiment)
    assert run["bottleneck"] == {"podStartup": "podStartup", "watchLag": "watchLag"}.get(
        setting.split(".")[-1], setting
    )
    assert f"{setting} = {SETTINGS[setting][0]}." in bottleneck_sentence(run)
    assert sum(run["waits"].values()) == pytest.approx(1, abs=1e-5)

    took = run["startup.maxSeconds"]
    assert lab(f"{setting}={SETTINGS[setting][1]}", **experiment)["startup.maxSeconds"] < 0.33 * took
    others = [f"{other}={lifted}" for other, (_, lifted) in SETTINGS.items() if other != setting]
    assert lab(slow, *others, **experiment)["startup.maxSeconds"] > 0.9 * took


@pytest.mark.parametrize(
    ("scheduler", "slowest"),
    [({"qps": 16, "burst": 10}, "scheduler.qps"), ({"cycleTime": "60ms"}, "scheduler.cycleTime")],
    ids=["qps", "cycleTime"],
)
@pytest.mark.parametrize("duration", [None, 8], ids=["whole", "cut short"])
def test_a_wait_at_an_earlier_limit_belongs_to_a_later_limit_that_is_slower(lab, scheduler, slowest, duration):
    """Pods spend most of the time waiting for the controllers, but faster controllers would change nothing."""
    experiment = {"nodes": NODES, "scheduler": scheduler, "controllers": {"burst": 1}, "timeline": [load(300)]}
    run = lab(duration=duration, **experiment)
    assert run["bottleneck"] == slowest
    assert (
        lab("controllers.qps=unlimited", duration=duration, **experiment)["startup.maxSeconds"]
        > 0.98 * run["startup.maxSeconds"]
    )


def test_a_bind_slot_that_is_held_for_the_rate_limit_is_not_the_bottleneck(lab):
    run = lab(
        nodes=NODES,
        controllers={"qps": "unlimited"},
        scheduler={"qps": 10, "burst": 1, "bindConcurrency": 2},
        timeline=[load(200)],
    )
    assert run["bottleneck"] == "scheduler.qps"


def test_a_close_second_limit_is_named_too(lab):
    run = lab(nodes=NODES, scheduler={"qps": 20}, timeline=[load(200)])
    assert bottleneck_sentence(run).endswith("The next limit is scheduler.qps = 20, which allows 20, so raise both.")


def test_replicas_that_would_not_fit_wait_for_room_and_not_for_the_rate_limit(lab):
    run = lab(duration=20, nodes=[pool()], timeline=[load(3000, requests={"cpu": 1})])
    assert run["pods.created"] < 500
    assert run["bottleneck"] == "room"


def test_an_ordered_stateful_set_waits_for_its_earlier_pods_to_start(lab):
    run = lab(nodes=[pool(podStartup=10)], timeline=[apply(0, workload("StatefulSet", "db", pod_spec(), replicas=10))])
    assert run["startup.maxSeconds"] == pytest.approx(100, abs=0.2)
    assert run["waits.podStartup"] > 0.99


@pytest.mark.parametrize("kind", ["pause", "crash", "partition"])
def test_a_stopped_scheduler_is_not_blamed_on_a_setting(lab, kind):
    fault = {"at": 0.05, "fault": {"kind": kind, "target": "scheduler", "for": 100}}
    run = lab(nodes=NODES, scheduler={"watchLag": "10ms"}, timeline=[load(100), fault])
    assert run["waits.other"] > 0.9


def test_a_lag_that_a_fault_sets_is_not_blamed_on_the_setting(lab):
    fault = {"fault": {"kind": "watchLag", "target": "scheduler", "lag": 30, "for": 5}}
    run = lab(nodes=NODES, timeline=[fault, {"at": 1, **load(10)}])
    assert run["bottleneck"] == "watchLag"
    assert "under a watchLag fault" in bottleneck_sentence(run)


def test_a_start_up_time_from_an_annotation_is_not_blamed_on_the_pool(lab):
    run = lab(nodes=NODES, timeline=[load(1, annotations={"schedlab/startup": "1s"})])
    assert bottleneck_sentence(run).endswith("The annotation schedlab/startup sets that time.")


def test_a_run_with_no_pods_has_no_bottleneck(lab):
    run = lab(nodes=NODES)
    assert (run["bottleneck"], run["waits"]["room"], run["answer"]) == (None, None, [])


@pytest.mark.parametrize("surge", [0, 1, 4])
def test_a_rollout_does_not_cut_the_wait_of_replicas_that_were_never_ready(lab, surge):
    timeline = [
        load(4, strategy={"rollingUpdate": {"maxSurge": surge, "maxUnavailable": 4}}),
        {"at": 100, "rollout": {"deployment": "web-0"}},
        {"at": 150, "untaint": {"target": "pool/n", "taint": "repair"}},
    ]
    run = lab(duration=200, nodes=[pool(taints=["repair:NoSchedule"])], timeline=timeline)
    assert run["startup.p50Seconds"] == pytest.approx(151, abs=0.1)
    assert run["startup.abandoned"] == 0
    started = [row for row in schedlab.load(run.folder).table("pods") if row["ready"]]
    assert [row["wanted"] for row in started] == pytest.approx([0] * 4, abs=0.01)


def test_replicas_stop_being_wanted_at_a_scale_down_that_the_controllers_have_not_seen(lab):
    timeline = [
        apply(0, thing("v1", "ResourceQuota", "none", spec={"hard": {"pods": 0}})),
        load(5),
        {"at": 5, "fault": {"kind": "crash", "target": "controllers"}},
        {"at": 10, "scale": {"deployment": "web-0", "replicas": 2}},
    ]
    run = lab(duration=60, nodes=NODES, timeline=timeline)
    assert (run["startup.unfinished"], run["startup.abandoned"]) == (2, 3)


def test_a_deleted_jobs_pod_does_not_finish_a_new_job_with_the_same_name(lab):
    job = thing("batch/v1", "Job", "once", spec={"template": {"spec": pod_spec(restartPolicy="Never")}})
    timeline = [
        apply(0, job),
        {"at": 2, "fault": {"kind": "crash", "target": "controllers"}},
        {"at": 3, "delete": {"kind": "Job", "name": "once"}},
        apply(4, job),
    ]
    assert lab(duration=60, nodes=NODES, timeline=timeline)["startup.unfinished"] == 1
