import pytest

from kube_model.trace import PodCreated, PodDeleted
from tests.controllers_fake.test_workloads import pod_counts
from tests.lab import apply, pod, pod_spec, pool, workload


def database(replicas=3, cpu="1m", **spec):
    claim = {
        "metadata": {"name": "data"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    }
    return workload("StatefulSet", "db", pod_spec(cpu), replicas=replicas, volumeClaimTemplates=[claim], **spec)


def pod_names(run, kind):
    """Return the pod of each trace event of `kind`, in order."""
    return [run.names[record.event.uid] for record in run.all(kind)]


def test_a_stateful_set_grows_and_shrinks_in_order_and_keeps_its_claims(lab):
    run = lab(nodes=[pool(3, zones=["a", "b", "c"])], timeline=[apply(0, database()), apply(30, database(1))])
    assert pod_names(run, PodCreated) == ["db-0", "db-1", "db-2"]
    assert pod_names(run, PodDeleted) == ["db-2", "db-1"]
    assert run.times(PodCreated) == pytest.approx([0, 2, 4], abs=0.2)
    claims = run.objects("PersistentVolumeClaim")
    assert {name: claim["status"]["phase"] for name, claim in claims.items()} == {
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
    assert pod_names(run, PodDeleted) == ["db-2", "db-1", "db-0"]
    requests = [pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] for pod in run.objects("Pod").values()]
    assert requests == ["1m", "2m", "2m"]


def test_a_stateful_pod_is_tied_to_its_volumes_zone_and_is_not_replaced_while_its_node_is_silent(lab):
    first = [{"cordon": {"target": "zone/b"}}, apply(0, database(1)), {"at": 9, "uncordon": {"target": "zone/b"}}]
    crash = {"at": 10, "fault": {"kind": "crash", "target": "zone/a"}}
    assert lab(nodes=[pool(2, zones=["a", "b"])], timeline=[*first, crash])["pods.created"] == 1
    run = lab(
        nodes=[pool(2, zones=["a", "b"])],
        timeline=[*first, crash, {"at": 500, "delete": {"name": "db-0", "force": True}}],
    )
    assert "1 node(s) didn't match PersistentVolume's node affinity" in run.why_pending("db-0")


def test_each_pod_takes_twice_min_ready_seconds(lab):
    run = lab(nodes=[pool()], timeline=[apply(0, database(minReadySeconds=6))])
    assert run.times(PodCreated) == pytest.approx([0, 12, 24], abs=0.2)
    assert run.objects("StatefulSet")["db"]["status"]["availableReplicas"] == 3


def test_max_unavailable_is_ignored_with_a_warning(lab):
    spec = {"podManagementPolicy": "Parallel", "updateStrategy": {"rollingUpdate": {"maxUnavailable": 3}}}
    run = lab(nodes=[pool()], timeline=[apply(0, database(**spec)), apply(30, database(cpu="2m", **spec))])
    assert min(ready for _, ready, _ in pod_counts(run, after=30)) == 2
    assert "MaxUnavailableStatefulSet is off" in run.warnings[0]


def test_on_delete_updates_only_deleted_pods_and_keeps_the_current_revision(lab):
    old, new = (database(1, cpu, updateStrategy={"type": "OnDelete"}) for cpu in ("1m", "2m"))
    run = lab(nodes=[pool()], timeline=[apply(0, old), apply(10, new), {"at": 20, "delete": {"name": "db-0"}}])
    assert run.times(PodCreated) == pytest.approx([0, 21], abs=0.2)
    status = run.objects("StatefulSet")["db"]["status"]
    assert status["updatedReplicas"] == 1
    assert status["currentRevision"] != status["updateRevision"]


@pytest.mark.parametrize(("policy", "running"), [("OrderedReady", 2), ("Parallel", 3)])
def test_a_corrected_template_frees_a_stuck_rollout_only_with_parallel(lab, policy, running):
    steps = [apply(20 * i, database(cpu=cpu, podManagementPolicy=policy)) for i, cpu in enumerate(["1m", 9, "1m"])]
    assert lab(nodes=[pool()], timeline=steps)["pods.running"] == running


def test_scaling_comes_before_the_update(lab):
    run = lab(nodes=[pool()], timeline=[apply(0, database(4)), apply(30, database(2, cpu="2m"))])
    assert pod_names(run, PodDeleted) == ["db-3", "db-2", "db-1", "db-0"]


def test_scaling_down_stops_at_two_unavailable_pods(lab):
    steps = [apply(0, database()), {"at": 20, "cordon": {"target": "node/n-0"}}]
    broken = {"at": 21, "delete": {"name": "db-2"}}
    assert list(lab(nodes=[pool()], timeline=[*steps, broken, apply(30, database(1))]).objects("Pod")) == ["db-0"]
    also_broken = {"at": 25, "delete": {"name": "db-1"}}
    run = lab(nodes=[pool()], timeline=[*steps, broken, also_broken, apply(30, database(1))])
    assert list(run.objects("Pod")) == ["db-0", "db-1", "db-2"]


def test_a_new_first_ordinal_adds_the_top_pod_before_the_bottom_one_goes(lab):
    run = lab(nodes=[pool()], timeline=[apply(0, database(2)), apply(30, database(2, ordinals={"start": 1}))])
    assert list(run.objects("Pod")) == ["db-1", "db-2"]
    assert min(ready for _, ready, _ in pod_counts(run, after=30)) == 2


def test_a_pod_with_matching_labels_and_another_name_is_not_adopted(lab):
    run = lab(nodes=[pool()], timeline=[apply(0, pod("other-0", labels={"app": "db"})), apply(1, database(1))])
    assert list(run.objects("Pod")) == ["db-0", "other-0"]
    assert "ownerReferences" not in run.objects("Pod")["other-0"]["metadata"]


@pytest.mark.parametrize(("first", "then", "claims"), [("Retain", "Delete", 0), ("Delete", "Retain", 2)])
def test_a_changed_retention_policy_applies_to_existing_claims(lab, first, then, claims):
    before, after = (database(2, persistentVolumeClaimRetentionPolicy={"whenDeleted": p}) for p in (first, then))
    delete = {"at": 30, "delete": {"kind": "StatefulSet", "name": "db"}}
    run = lab(nodes=[pool()], timeline=[apply(0, before), apply(20, after), delete])
    assert len(run.objects("PersistentVolumeClaim")) == claims


def test_a_claim_outlives_its_terminating_pod(lab):
    def scaled(replicas):
        db = database(replicas, persistentVolumeClaimRetentionPolicy={"whenScaled": "Delete"})
        db["spec"]["template"]["metadata"]["annotations"] = {"schedlab/shutdown": "20s"}
        return db

    steps = [apply(0, scaled(2)), apply(20, scaled(1))]
    assert len(lab(duration=30, nodes=[pool()], timeline=steps).objects("PersistentVolumeClaim")) == 2
    assert len(lab(nodes=[pool()], timeline=steps).objects("PersistentVolumeClaim")) == 1
    run = lab(nodes=[pool()], timeline=[*steps, apply(30, scaled(2))])
    assert run["pods.running"] == 2
    assert run.objects("PersistentVolumeClaim")["data-db-1"]["metadata"]["creationTimestamp"].endswith("00:40Z")
