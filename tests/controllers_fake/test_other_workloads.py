import pytest

from kube_model.objects import condition_of
from kube_model.trace import PodCreated, PodDeleted
from tests.controllers_fake.test_workloads import census
from tests.lab import apply, node, pod_spec, pool, thing, workload


def test_a_daemon_set_follows_the_nodes_that_suit_it(lab):
    nodes = [
        pool(2, labels={"logs": "yes"}),
        pool(name="plain"),
        pool(name="tainted", labels={"logs": "yes"}, taints=["a:NoSchedule"]),
    ]
    timeline = [
        {"cordon": {"target": "node/n-1"}},
        apply(1, workload("DaemonSet", "agent", pod_spec(nodeSelector={"logs": "yes"}))),
        apply(10, node("late", labels={"logs": "yes"})),
        {"at": 20, "label": {"target": "node/n-0", "labels": {"logs": None}}},
    ]
    run = lab(nodes=nodes, timeline=timeline)
    assert sorted(run.placement().values()) == ["late", "n-1"]
    assert run["binds.ok"] == 3
    status = run.objects("DaemonSet")["agent"]["status"]
    assert (status["desiredNumberScheduled"], status["numberAvailable"], status["numberMisscheduled"]) == (2, 2, 0)


@pytest.mark.parametrize(
    ("rolling", "most", "fewest"),
    [({}, 4, 3), ({"maxUnavailable": "50%"}, 4, 2), ({"maxSurge": 1, "maxUnavailable": 0}, 5, 4)],
)
def test_a_daemon_set_rolls_within_its_bounds(lab, rolling, most, fewest):
    old, new = (
        workload("DaemonSet", "agent", pod_spec(cpu), updateStrategy={"rollingUpdate": rolling}) for cpu in ("1m", "2m")
    )
    run = lab(nodes=[pool(4)], timeline=[apply(0, old), apply(10, new)])
    active, ready, _ = zip(*census(run, after=10), strict=True)
    assert (max(active), min(ready), run["pods.created"], run["pods.running"]) == (most, fewest, 8, 4)


def database(replicas=3, cpu="1m", **spec):
    claim = {
        "metadata": {"name": "data"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    }
    return workload("StatefulSet", "db", pod_spec(cpu), replicas=replicas, volumeClaimTemplates=[claim], **spec)


def order(run, kind):
    return [run.names[record.event.uid] for record in run.all(kind)]


def test_a_stateful_set_grows_and_shrinks_in_order_and_keeps_its_claims(lab):
    run = lab(nodes=[pool(3, zones=["a", "b", "c"])], timeline=[apply(0, database()), apply(30, database(1))])
    assert (order(run, PodCreated), order(run, PodDeleted)) == (["db-0", "db-1", "db-2"], ["db-2", "db-1"])
    assert run.times(PodCreated) == pytest.approx([0, 2, 4], abs=0.2)
    claims = run.objects("PersistentVolumeClaim")
    assert {name: each["status"]["phase"] for name, each in claims.items()} == {
        f"data-db-{i}": "Bound" for i in range(3)
    }


def test_parallel_pods_start_together_and_claims_can_go_with_them(lab):
    spec = {"podManagementPolicy": "Parallel", "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}
    run = lab(nodes=[pool()], timeline=[apply(0, database(**spec)), apply(30, database(1, **spec))])
    assert max(run.times(PodCreated)) < 0.1
    assert list(run.objects("PersistentVolumeClaim")) == ["data-db-0"]


def test_a_stateful_set_updates_from_the_top_down_to_its_partition(lab):
    new = database(cpu="2m", updateStrategy={"rollingUpdate": {"partition": 1}})
    run = lab(nodes=[pool()], timeline=[apply(0, database()), apply(30, new), {"at": 60, "delete": {"name": "db-0"}}])
    assert order(run, PodDeleted) == ["db-2", "db-1", "db-0"]
    assert [each["spec"]["containers"][0]["resources"]["requests"]["cpu"] for each in run.objects("Pod").values()] == [
        "1m",
        "2m",
        "2m",
    ]


def test_a_stateful_pod_is_tied_to_its_volumes_zone_and_is_not_replaced_while_its_node_is_silent(lab):
    first = [{"cordon": {"target": "zone/b"}}, apply(0, database(1)), {"at": 9, "uncordon": {"target": "zone/b"}}]
    crash = {"at": 10, "fault": {"kind": "crash", "target": "zone/a"}}
    assert lab(nodes=[pool(2, zones=["a", "b"])], timeline=[*first, crash])["pods.created"] == 1
    run = lab(
        nodes=[pool(2, zones=["a", "b"])],
        timeline=[*first, crash, {"at": 500, "delete": {"name": "db-0", "force": True}}],
    )
    assert "1 node(s) didn't match PersistentVolume's node affinity" in run.why_pending("db-0")


def job(annotations=None, restart="Never", **spec):
    template = {"metadata": {"annotations": annotations}, "spec": pod_spec(restartPolicy=restart)}
    return thing("batch/v1", "Job", "work", spec={"template": template, **spec})


@pytest.mark.parametrize("mode", ["NonIndexed", "Indexed"])
def test_a_job_runs_its_completions_a_few_at_a_time(lab, mode):
    run = lab(nodes=[pool()], timeline=[apply(0, job(completions=5, parallelism=2, completionMode=mode))])
    assert [round(at) for at in run.times(PodCreated)] == [0, 0, 11, 11, 22]
    assert condition_of(run.objects("Job")["work"], "Complete")
    assert mode == "NonIndexed" or [name[5] for name in run.objects("Pod")] == list("01234")


def test_a_failing_job_backs_off_and_gives_up(lab):
    run = lab(nodes=[pool()], timeline=[apply(0, job({"schedlab/exit-code": "1"}, backoffLimit=2))])
    assert [round(at) for at in run.times(PodCreated)] == [0, 21, 52]
    assert condition_of(run.objects("Job")["work"], "Failed")["reason"] == "BackoffLimitExceeded"


@pytest.mark.parametrize(
    ("failing", "reason"),
    [
        (job({"schedlab/exit-code": "1"}, "OnFailure"), "BackoffLimitExceeded"),
        (job(activeDeadlineSeconds=5), "DeadlineExceeded"),
    ],
)
def test_a_job_that_fails_stops_its_pods(lab, failing, reason):
    run = lab(nodes=[pool()], timeline=[apply(0, failing)])
    assert (condition_of(run.objects("Job")["work"], "Failed")["reason"], run["pods.created"], run["pods.deleted"]) == (
        reason,
        1,
        1,
    )


def test_an_evicted_pod_counts_as_failed_and_a_finished_job_expires(lab):
    taint = {"target": "node/n-0", "taint": "a:NoExecute"}
    timeline = [apply(0, job(ttlSecondsAfterFinished=100)), {"at": 5, "taint": taint}, {"at": 6, "untaint": taint}]
    status = lab(duration=60, nodes=[pool()], timeline=timeline).objects("Job")["work"]["status"]
    assert (status["failed"], status["succeeded"]) == (1, 1)
    assert lab(nodes=[pool()], timeline=timeline).objects("Job") == {}
