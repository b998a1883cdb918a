import itertools
from collections import Counter

import pytest

from controllers_fake.deletion_order import DELETION_COST, deletion_order
from controllers_fake.rollout import ReplicaSetSize, RolloutBounds, scale_down_old_sets, scale_proportionally
from kube_model.objects import condition_of, parse_timestamp
from kube_model.trace import PodChanged, PodCreated, PodDeleted
from tests.lab import apply, parsed_pod, pod, pod_spec, pool, thing, workload


def pod_counts(run, after):
    """Yield (active pods, ready pods, owners that have pods) for each trace record from the time `after` on."""
    owners = {}
    states = {}
    for record in run.records:
        event = record.event
        if type(event) is PodCreated:
            owners[event.uid] = event.owner
            states[event.uid] = "starting"
        elif type(event) is PodChanged and event.terminating:
            states[event.uid] = "terminating"
        elif type(event) is PodChanged:
            states[event.uid] = "ready" if event.ready else "starting"
        elif type(event) is PodDeleted:
            del owners[event.uid], states[event.uid]
        if record.at >= after:
            counts = Counter(states.values())
            yield counts["starting"] + counts["ready"], counts["ready"], len(set(owners.values()))


def run_rollout(lab, strategy, **more):
    timeline = [
        {"load": {"name": "web", "replicas": 10, "strategy": strategy}},
        {"at": 10, "rollout": {"deployment": "web-0"}},
    ]
    return lab(nodes=[pool(3)], timeline=timeline, **more)


@pytest.mark.parametrize(
    ("rolling", "max_active", "min_ready"),
    [({}, 13, 8), ({"maxSurge": 1, "maxUnavailable": 0}, 11, 10), ({"maxSurge": 0, "maxUnavailable": "35%"}, 10, 7)],
)
def test_a_rolling_update_uses_its_surge_and_unavailability_and_no_more(lab, rolling, max_active, min_ready):
    run = run_rollout(lab, {"rollingUpdate": rolling}, controllers={"qps": "unlimited"})
    active, ready, _ = zip(*pod_counts(run, after=10), strict=True)
    assert max(active) == max_active
    assert min(ready) == min_ready
    assert run["pods.created"] == 20
    assert run["pods.running"] == 10
    deployment = run.objects("Deployment")["web-0"]
    assert deployment["metadata"]["annotations"]["deployment.kubernetes.io/revision"] == "2"
    assert deployment["status"]["updatedReplicas"] == 10
    assert condition_of(deployment, "Progressing")["reason"] == "NewReplicaSetAvailable"


def test_a_rollout_in_a_full_cluster_keeps_every_replica_serving(lab):
    strategy = {"rollingUpdate": {"maxSurge": "100%", "maxUnavailable": 0}}
    timeline = [
        {"load": {"name": "web", "replicas": 40, "requests": {"cpu": 1}, "strategy": strategy}},
        {"at": 10, "rollout": {"deployment": "web-0"}},
    ]
    run = lab(nodes=[pool(11, cpu=4, podStartup="3s")], timeline=timeline)
    assert run["workloads"]["default/web-0"]["minServing"] == 40
    assert run["pods.deleted"] == 40


@pytest.mark.parametrize(
    ("old_sets", "sizes"),
    [
        pytest.param({"a": (9, 9)}, {"a": 8}, id="a status that is up to date"),
        pytest.param({"a": (9, 10)}, {}, id="a stale status stops the scaling"),
        pytest.param({"a": (0, 1), "b": (9, 9)}, {"b": 8}, id="a set of size 0 is not counted"),
        pytest.param({"a": (3, 2), "b": (8, 9)}, {"a": 2}, id="unavailable pods before the stale set still go"),
    ],
)
def test_available_pods_that_are_about_to_be_deleted_are_not_spent_twice(old_sets, sizes):
    bounds = RolloutBounds(replicas=10, max_surge=10, max_unavailable=0)
    old = [ReplicaSetSize(key, *counts) for key, counts in old_sets.items()]
    assert scale_down_old_sets(bounds, ReplicaSetSize("new", replicas=10, available=2), old) == sizes


def test_old_replica_sets_are_kept_until_a_rollout_completes(lab):
    def web(cpu):
        return workload("Deployment", "web", pod_spec(cpu), replicas=1, revisionHistoryLimit=0)

    stuck = [apply(0, web("100m")), apply(10, web(7)), apply(20, web(8)), apply(30, web(9))]
    assert len(lab(duration=60, nodes=[pool()], timeline=stuck).objects("ReplicaSet")) == 4
    assert len(lab(nodes=[pool()], timeline=[*stuck, apply(40, web("200m"))]).objects("ReplicaSet")) == 1


@pytest.mark.parametrize(
    ("paused_at", "reason"),
    [
        ({20: True}, "DeploymentPaused"),
        ({80: True}, "ProgressDeadlineExceeded"),
        ({20: True, 80: False}, "DeploymentResumed"),
    ],
)
def test_a_pause_stops_the_progress_deadline_but_does_not_hide_a_missed_one(lab, paused_at, reason):
    web = workload("Deployment", "web", pod_spec(9), progressDeadlineSeconds=60)
    changes = [apply(at, web | {"spec": web["spec"] | {"paused": paused}}) for at, paused in paused_at.items()]
    run = lab(duration=100, nodes=[pool()], timeline=[apply(0, web), *changes])
    assert condition_of(run.objects("Deployment")["web"], "Progressing")["reason"] == reason


def test_recreate_never_has_two_versions_at_once(lab):
    run = run_rollout(lab, {"type": "Recreate"})
    assert max(sets for _, _, sets in pod_counts(run, after=0)) == 1
    assert run["pods.created"] == 20
    assert run["pods.running"] == 10


def test_a_rollout_that_cannot_start_keeps_the_old_pods_and_misses_its_deadline(lab):
    good, bad = (
        workload("Deployment", "web", pod_spec(cpu), replicas=4, progressDeadlineSeconds=60) for cpu in ("100m", 9)
    )
    run = lab(duration=100, nodes=[pool()], timeline=[apply(0, good), apply(10, bad)])
    assert run["pods.running"] == 3
    assert run["pods.pending"] == 2
    assert condition_of(run.objects("Deployment")["web"], "Progressing")["reason"] == "ProgressDeadlineExceeded"


def test_applying_an_old_template_brings_back_its_replica_set(lab):
    one, two = (workload("Deployment", "web", pod_spec(cpu), replicas=2) for cpu in ("100m", "200m"))
    sets = lab(nodes=[pool()], timeline=[apply(0, one), apply(10, two), apply(20, one)]).objects("ReplicaSet").values()
    replicas_by_revision = {
        replica_set["metadata"]["annotations"]["deployment.kubernetes.io/revision"]: replica_set["spec"]["replicas"]
        for replica_set in sets
    }
    assert replicas_by_revision == {"2": 0, "3": 2}
    histories = [rs["metadata"]["annotations"].get("deployment.kubernetes.io/revision-history") for rs in sets]
    assert set(histories) == {None, "1"}


def test_min_ready_seconds_slows_a_rollout(lab):
    strategy = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
    web = workload("Deployment", "web", pod_spec(), replicas=3, minReadySeconds=20, strategy=strategy)
    run = lab(nodes=[pool()], timeline=[apply(0, web), {"at": 100, "rollout": {"deployment": "web"}}])
    assert [round(at) for at in run.times(PodCreated)[3:]] == [100, 121, 142]


def test_scaling_in_mid_rollout_is_proportional():
    bounds = RolloutBounds(replicas=15, max_surge=3, max_unavailable=2)
    old = ReplicaSetSize("old", replicas=8, available=8, previous_max_replicas=13)
    new = ReplicaSetSize("new", replicas=5, available=0, previous_max_replicas=13)
    assert scale_proportionally(bounds, [old, new]) == {"old": 11, "new": 7}


def test_pods_are_created_in_slow_start_batches(lab):
    run = lab(nodes=[pool()], controllers={"qps": "unlimited"}, timeline=[{"load": {"replicas": 20}}])
    assert [len(list(batch)) for _, batch in itertools.groupby(run.times(PodCreated))] == [1, 2, 4, 8, 5]


def test_expectations_keep_a_lagging_controller_from_overshooting(lab):
    timeline = [{"load": {"replicas": 20}}, {"at": 60, "scale": {"deployment": "load-0", "replicas": 5}}]
    run = lab(nodes=[pool()], controllers={"watchLag": {"mean": "3s", "jitter": "2s"}}, timeline=timeline)
    assert run["pods.created"] == 20
    assert run["pods.deleted"] == 15
    assert run["pods.running"] == 5


def test_scaling_down_deletes_pods_in_upstreams_order():
    def running(name, node_name, since="00:00:00", ready="True", **more):
        condition = {"type": "Ready", "status": ready, "lastTransitionTime": f"2026-01-01T{since}Z"}
        return parsed_pod(name, nodeName=node_name, status={"phase": "Running", "conditions": [condition]}, **more)

    expected = [
        parsed_pod("unbound"),
        parsed_pod("pending", nodeName="a"),
        running("unready", "b", ready="False"),
        running("cheap", "c", annotations={DELETION_COST: "-1"}),
        running("crowded", "a"),
        running("young", "d", since="00:59:00"),
        running("old", "e"),
        running("costly", "f", annotations={DELETION_COST: "5"}),
    ]
    order = deletion_order(reversed(expected), expected, parse_timestamp("2026-01-01T01:00:00Z"))
    assert [victim.name for victim in order] == [victim.name for victim in expected]


def test_a_replica_set_adopts_a_matching_orphan_and_releases_a_relabelled_pod(lab):
    timeline = [
        apply(0, pod("orphan", labels={"app": "web"})),
        apply(1, workload("ReplicaSet", "web", pod_spec(), replicas=2)),
    ]
    assert lab(nodes=[pool()], timeline=timeline)["pods.created"] == 2
    run = lab(nodes=[pool()], timeline=[*timeline, apply(5, pod("orphan", labels={"app": "debug"}))])
    assert run["pods.running"] == 3
    assert "ownerReferences" not in run.objects("Pod")["orphan"]["metadata"]


def test_deleting_a_deployment_collects_its_replica_sets_and_pods(lab):
    timeline = [
        {"load": {"deployments": 2, "replicas": 5}},
        {"at": 5, "delete": {"kind": "deployment", "name": "load-0"}},
    ]
    run = lab(nodes=[pool()], timeline=timeline)
    assert {name[:6] for kind in ("Pod", "ReplicaSet") for name in run.objects(kind)} == {"load-1"}


def test_deleting_a_namespace_empties_it(lab):
    contents = apply(0, pod("p", namespace="team"), thing("v1", "ConfigMap", "c", namespace="team"))
    run = lab(nodes=[pool()], timeline=[contents, {"at": 5, "delete": {"kind": "Namespace", "name": "team"}}])
    assert not run.objects("Pod")
    assert not run.objects("ConfigMap")
    assert "team" not in run.objects("Namespace")
