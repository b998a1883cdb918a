"""Each workload's availability, and the sentences that tell it."""

import pytest

from kube_model import trace
from schedlab.state.cluster_state import ClusterState
from schedlab.summary import availability
from schedlab.summary.settings import RunSettings
from schedlab.summary.summary import Summary
from schedlab_actors.messages import Record
from tests.lab import apply, pod, pod_spec, pool, thing, workload

ZONE = "topology.kubernetes.io/zone"
THREE_ZONES = [pool(3, cpu=4, zones=["a", "b", "c"])]
IN_ZONE_A = {"load": {"name": "web", "replicas": 6, "spec": {"nodeSelector": {ZONE: "a"}}}}
ZONE_A_DIES = {"at": 60, "fault": {"kind": "crash", "target": "zone/a"}}
SPREAD = {"load": {"name": "web", "replicas": 6, "labels": {"tier": "front"}}}


def figures(run, name="web-0"):
    return run.summary["workloads"][f"default/{name}"]


def first_line(run):
    line = run["answer"][0]
    return line["level"], line["text"]


def budget(selector, **limit):
    return thing("policy/v1", "PodDisruptionBudget", "budget", spec={"selector": {"matchLabels": selector}, **limit})


def job(name, annotations=None, **spec):
    template = {"metadata": {"annotations": annotations or {}}, "spec": pod_spec(restartPolicy="Never")}
    return thing("batch/v1", "Job", name, spec={"template": template, **spec})


def test_a_workload_in_a_dead_zone_is_down_from_when_its_node_is_not_ready(lab):
    run = lab(duration=300, nodes=THREE_ZONES, timeline=[IN_ZONE_A, ZONE_A_DIES])
    assert (run["pods.running"], run["pods.ready"], run["pods.serving"]) == (6, 0, 0)
    assert figures(run)["minServing"] == 0
    assert figures(run)["secondsDown"] == pytest.approx(185, abs=0.1)
    level, text = first_line(run)
    assert level == "bad"
    assert "default/web-0 was down for 3m5s, from 1m55s to 5m, and has not recovered" in text
    assert "NotReady after the crash of zone/a at 1m" in text


def test_a_run_that_ends_before_kubernetes_notices_a_dead_zone_is_not_good_news(lab):
    level, text = first_line(lab(duration=90, nodes=THREE_ZONES, timeline=[IN_ZONE_A, ZONE_A_DIES]))
    assert level == "warning"
    assert text.startswith("Kubernetes has not yet noticed the crash of zone/a at 1m, so it still counts 6 pods")


def test_the_first_start_up_is_not_an_outage(lab):
    run = lab(nodes=[pool(podStartup=30)], timeline=[SPREAD])
    assert (figures(run)["minServing"], figures(run)["secondsBelowDesired"], figures(run)["secondsDown"]) == (6, 0, 0)
    assert first_line(run)[0] == "good"


def test_a_workload_that_never_had_all_its_replicas_counts_from_its_creation(lab):
    run = lab(
        duration=70,
        nodes=[pool()],
        timeline=[{"at": 10, "load": {"name": "web", "replicas": 2, "requests": {"cpu": 1}}}],
    )
    assert figures(run)["secondsBelowDesired"] == pytest.approx(60, abs=0.01)
    assert figures(run)["fullAtSeconds"] is None
    assert first_line(run) == (
        "warning",
        "default/web-0 never had all its replicas: 1 of 2 served at 1m10s. "
        "The scheduler found no node: 0/1 nodes are available: 1 Insufficient cpu.",
    )


def test_a_long_wait_for_the_first_replicas_is_told_although_the_figures_start_after_it(lab):
    run = lab(nodes=[pool(0, autoscale={"max": 1})], timeline=[SPREAD])
    assert figures(run)["secondsDown"] == 0
    assert first_line(run)[0] == "warning"
    assert "to get all its replicas. The scheduler found no node" in first_line(run)[1]


def test_a_workload_that_is_scaled_to_zero_is_not_down(lab):
    run = lab(
        duration=60, nodes=[pool()], timeline=[SPREAD, {"at": 10, "scale": {"deployment": "web-0", "replicas": 0}}]
    )
    assert (figures(run)["desired"], figures(run)["secondsDown"], figures(run)["secondsBelowDesired"]) == (0, 0, 0)


def test_deleting_a_workload_ends_its_outage_and_does_not_hide_it(lab):
    deletion = {"at": 200, "delete": {"kind": "Deployment", "name": "web-0"}}
    run = lab(duration=300, nodes=THREE_ZONES, timeline=[IN_ZONE_A, ZONE_A_DIES, deletion])
    assert figures(run)["secondsDown"] == pytest.approx(85, abs=0.1)
    assert figures(run)["deletedAtSeconds"] == pytest.approx(200, abs=0.01)
    assert first_line(run)[0] == "bad"


def test_deleting_a_healthy_workload_or_its_namespace_is_no_outage(lab):
    timeline = [
        SPREAD,
        {"load": {"name": "db", "namespace": "team", "replicas": 3}},
        {"at": 10, "delete": {"kind": "Deployment", "name": "web-0"}},
        {"at": 10, "delete": {"kind": "Namespace", "name": "team"}},
    ]
    run = lab(nodes=[pool()], timeline=timeline)
    assert first_line(run)[0] == "good"
    assert run["startup.abandoned"] == 0
    assert run["clockSeconds"] < 30, "no controller goes on trying to create pods"


def test_the_pods_of_a_deleted_node_are_ready_and_do_not_serve(lab):
    run = lab(
        duration=20, nodes=THREE_ZONES, timeline=[IN_ZONE_A, {"at": 10, "delete": {"kind": "Node", "name": "n-0"}}]
    )
    assert (run["pods.ready"], run["pods.serving"]) == (6, 0)
    assert figures(run)["secondsDown"] == pytest.approx(10, abs=0.01)
    assert "because the Node was deleted" in first_line(run)[1]


@pytest.mark.parametrize(
    ("limit", "is_below"),
    [
        ({"minAvailable": 4}, False),
        ({"minAvailable": 5}, True),
        ({"minAvailable": "60%"}, False),
        ({"minAvailable": "70%"}, True),
        ({"maxUnavailable": 2}, False),
        ({"maxUnavailable": "10%"}, True),
    ],
    ids=str,
)
def test_the_budget_is_the_minimum_of_the_pod_disruption_budget(lab, limit, is_below):
    run = lab(
        duration=300, nodes=THREE_ZONES, timeline=[SPREAD, apply(1, budget({"app": "web-0"}, **limit)), ZONE_A_DIES]
    )
    assert figures(run)["minServing"] == 4
    assert figures(run)["secondsBelowDesired"] == pytest.approx(185, abs=0.1)
    assert figures(run)["secondsBelowBudget"] == pytest.approx(185 if is_below else 0, abs=0.1)


def test_without_a_budget_the_desired_replicas_are_the_budget(lab):
    run = lab(duration=300, nodes=THREE_ZONES, timeline=[SPREAD, ZONE_A_DIES])
    assert figures(run)["secondsBelowBudget"] == figures(run)["secondsBelowDesired"] > 180


def test_workloads_under_one_budget_count_their_pods_together(lab):
    load = {"load": SPREAD["load"] | {"deployments": 2}}
    run = lab(
        duration=60,
        nodes=THREE_ZONES,
        timeline=[
            apply(0, budget({"tier": "front"}, minAvailable=10)),
            load,
            {"at": 50, "scale": {"deployment": "web-1", "replicas": 3}},
        ],
    )
    assert figures(run)["secondsBelowBudget"] == pytest.approx(10, abs=0.1)


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (
            {"taint": {"target": "zone/a", "taint": "repair:NoExecute"}},
            "6 pods were evicted by the taint repair:NoExecute",
        ),
        ({"drain": {"target": "zone/a"}}, "6 pods were evicted through the Eviction API (drain)"),
        ({"rollout": {"deployment": "web-0"}}, "were deleted by a controller, as in a rollout"),
    ],
    ids=["taint", "drain", "rollout"],
)
def test_a_shortfall_says_what_took_the_pods_away(lab, step, reason):
    run = lab(duration=60, nodes=THREE_ZONES, timeline=[IN_ZONE_A, {"at": 10, **step}])
    losses = [
        sentence for shortfall in figures(run)["shortfalls"] for sentence in shortfall["why"] if " pod" in sentence
    ]
    assert losses
    assert [sentence for sentence in losses if reason.removeprefix("were ") not in sentence] == []


def test_a_shortfall_names_the_fault_that_kept_it_from_ending(lab):
    timeline = [
        SPREAD,
        {"at": 5, "fault": {"kind": "crash", "target": "scheduler", "for": 30}},
        {"at": 10, "drain": {"target": "zone/a"}},
    ]
    assert "the crash of scheduler at 5s (for 30s)" in first_line(lab(nodes=THREE_ZONES, timeline=timeline))[1]


def test_every_kind_of_workload_is_listed_and_a_deployments_replica_set_is_not(lab):
    objects = [
        workload(kind, name, pod_spec(), replicas=2)
        for kind, name in (("Deployment", "d"), ("StatefulSet", "s"), ("ReplicaSet", "r"))
    ]
    run = lab(nodes=THREE_ZONES, timeline=[apply(0, *objects, workload("DaemonSet", "agent", pod_spec()), job("once"))])
    assert {name: (each["kind"], each["desired"], each["serving"]) for name, each in run["workloads"].items()} == {
        "default/d": ("Deployment", 2, 2),
        "default/s": ("StatefulSet", 2, 2),
        "default/r": ("ReplicaSet", 2, 2),
        "default/agent": ("DaemonSet", 3, 3),
    }


def test_two_kinds_of_workload_with_one_name_are_kept_apart(lab):
    objects = [
        workload("Deployment", "x", pod_spec(), replicas=1),
        workload("StatefulSet", "x", pod_spec(), replicas=2),
    ]
    run = lab(nodes=[pool()], timeline=[apply(0, *objects)])
    assert {name: each["serving"] for name, each in run["workloads"].items()} == {
        "default/x": 1,
        "default/x/StatefulSet": 2,
    }


def test_a_restored_cluster_is_complete_from_the_start(lab):
    before = lab(nodes=THREE_ZONES, timeline=[SPREAD])
    run = lab(timeline=[{"apply": str(before.folder / "objects.json")}])
    assert list(run["workloads"]) == ["default/web-0"]
    assert (figures(run)["minServing"], figures(run)["secondsBelowDesired"]) == (6, 0)
    assert run["startup"] == {
        "p50Seconds": None,
        "p99Seconds": None,
        "maxSeconds": None,
        "unfinished": 0,
        "abandoned": 0,
    }


@pytest.mark.parametrize("dump_at", [0, 10], ids=["dump first", "dump last"])
def test_new_objects_do_not_get_the_uids_of_a_dump_from_a_run_with_the_same_seed(lab, dump_at):
    before = lab(nodes=THREE_ZONES, timeline=[SPREAD])
    timeline = [{"at": dump_at, "apply": str(before.folder / "objects.json")}, {"at": 5, "load": {"replicas": 20}}]
    run = lab(duration=30, nodes=THREE_ZONES, timeline=timeline)
    assert (run["pods.ready"], len(run.objects("Pod"))) == (26, 26)


def test_a_pod_is_ready_again_even_if_its_kubelet_never_saw_it_ready(lab):
    faults = [
        (1, {"kind": "watchStall", "for": 99}),
        (10, {"kind": "partition", "direction": "out", "for": 70}),
        (95, {"kind": "watchReset"}),
    ]
    timeline = [SPREAD, *({"at": at, "fault": {"target": "node/n-0", **fault}} for at, fault in faults)]
    run = lab(duration=300, nodes=[pool(podStartup=5)], timeline=timeline)
    assert (figures(run)["minServing"], figures(run)["serving"]) == (0, 6)


@pytest.mark.parametrize(("zones", "level"), [({}, "warning"), ({ZONE: "a"}, "bad")], ids=["some", "all"])
def test_a_daemon_set_that_loses_nodes_desires_fewer_pods_and_is_not_good_news(lab, zones, level):
    agent = workload("DaemonSet", "agent", pod_spec(nodeSelector=zones))
    run = lab(duration=200, nodes=THREE_ZONES, timeline=[apply(0, agent), ZONE_A_DIES])
    assert figures(run, "agent")["desired"] == run.objects("DaemonSet")["agent"]["status"]["desiredNumberScheduled"]
    assert first_line(run)[0] == level
    assert first_line(run)[1].startswith("default/agent lost pods with their nodes")


def test_a_lost_pod_without_a_controller_is_bad_news(lab):
    run = lab(duration=200, nodes=THREE_ZONES, timeline=[apply(0, pod("solo", nodeName="n-0")), SPREAD, ZONE_A_DIES])
    assert first_line(run)[0] == "bad"
    assert first_line(run)[1].startswith("Pods without a controller stopped serving.")


def test_jobs_are_counted_by_outcome_even_after_their_deletion(lab):
    jobs = [
        job("done", completions=3, parallelism=2),
        job("gone", ttlSecondsAfterFinished=0),
        job("broken", {"schedlab/exit-code": "1"}, backoffLimit=0),
        job("long", {"schedlab/run-for": "1h"}),
    ]
    run = lab(duration=60, nodes=[pool()], timeline=[apply(0, *jobs)])
    assert run["jobs"] == {"complete": 2, "failed": 1, "active": 1}
    assert first_line(run) == ("bad", "1 Job failed: default/broken.")


def test_awaited_pods_that_are_no_shortfall_are_told_with_what_they_are_for(lab):
    strategy = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
    web = {"load": {"name": "web", "replicas": 1, "requests": {"cpu": 1}, "strategy": strategy}}
    big = thing(
        "batch/v1", "Job", "big", spec={"parallelism": 3, "template": {"spec": pod_spec(2, restartPolicy="Never")}}
    )
    timeline = [web, apply(0, big, pod("one", 2), pod("two", 2)), {"at": 10, "rollout": {"deployment": "web-0"}}]
    assert first_line(lab(duration=60, nodes=[pool()], timeline=timeline)) == (
        "warning",
        "6 pods had been wanted and had not become Ready by 1m: "
        "3 for the Job default/big, 2 without a workload, 1 for an unfinished rollout of default/web-0.",
    )


def test_a_first_start_that_a_fault_held_up_is_not_good_news(lab):
    crash = {"fault": {"kind": "crash", "target": "scheduler", "for": 120}}
    assert first_line(lab(nodes=[pool()], timeline=[crash, SPREAD])) == (
        "info",
        "default/web-0 took 2m1s to get all its replicas. "
        "During this shortfall there was the crash of scheduler at 0s (for 2m).",
    )
    _, text = first_line(lab(duration=60, nodes=[pool()], timeline=[crash, SPREAD]))
    assert "0 of 6 served at 1m. 6 of its pods are not bound to a node." in text


def test_a_shortfall_gives_the_message_of_the_scheduler_that_held_longest(lab):
    # After the uncordon, the node keeps its taint for a moment, and the pod fails once more with that message.
    timeline = [IN_ZONE_A, {"at": 10, "drain": {"target": "zone/a"}}, {"at": 100, "uncordon": {"target": "zone/a"}}]
    run = lab(nodes=THREE_ZONES, timeline=timeline)
    assert any("untolerated taint" in record.event.message for record in run.all(trace.Attempted))
    assert "1 node(s) were unschedulable" in first_line(run)[1]


def test_allocation_has_every_resource_over_time(lab):
    nodes = [pool(2, cpu=8, capacity={"example.com/gpu": 2}), pool(2, cpu=8, name="plain")]
    load = {"at": 25, "load": {"name": "train", "replicas": 4, "requests": {"cpu": 1, "example.com/gpu": 1}}}
    run = lab(duration=100, nodes=nodes, timeline=[load, {"at": 74, "scale": {"deployment": "train-0", "replicas": 1}}])
    assert run["allocation"]["example.com/gpu"] == pytest.approx({"end": 0.25, "peak": 1, "mean": 0.5625}, abs=0.001)
    assert run["allocation.cpu.peak"] == 0.125


def test_shards_and_loads_add_up_to_the_whole(lab):
    loads = [{"load": {"name": name, "deployments": 2, "replicas": 6, "requests": {"cpu": 1}}} for name in "ab"]
    run = lab(duration=40, nodes=[pool(6, cpu=4)], scheduler={"shards": 2, "watchLag": [0.1, 1]}, timeline=loads)
    shards = run["byShard"].values()
    assert sum(shard["attempts"] for shard in shards) == run["attempts.total"]
    assert sum(shard["binds"] for shard in shards) == run["binds.ok"]
    assert [shard["watchLagP99Seconds"] for shard in shards] == pytest.approx([0.101, 1.001])
    assert run["byShard.0.busyFraction"] == pytest.approx(run["byShard.0.attempts"] * 0.002 / 40)
    rejected = {
        name: sum(1 for record in run.all(trace.Rejected) if run.names[record.event.uid][0] == name) for name in "ab"
    }
    assert sum(rejected.values()) > 0
    assert {name: load["conflictFraction"] for name, load in run["loads"].items()} == {
        name: count / 12 for name, count in rejected.items()
    }
    assert run["loads.a.submitted"] == 2


def test_memory_follows_what_is_alive_and_the_worst_deleted_workloads_stay(monkeypatch):
    monkeypatch.setattr(availability, "MAX_DELETED_WORKLOADS", 5)
    state = ClusterState()
    summary = Summary(state, RunSettings())
    for number in range(100):
        key = f"default/w{number}"
        added = trace.ObjectWritten(0, "ADDED", "Deployment", key, "", trace.WorkloadSpec(1, {"app": key}))
        deleted = trace.ObjectWritten(0, "DELETED", "Deployment", key, "")
        lifetime = 9 if number == 3 else 1
        state.read([Record(10 * number, "", 1, 0, added), Record(10 * number + lifetime, "", 1, 0, deleted)])
    listed = summary.figures(1000)["workloads"]
    assert len(listed) < 10
    assert listed["default/w3"]["secondsDown"] == 9
    assert state.workloads.by_id == {}


def test_pods_do_not_serve_between_the_loss_of_their_kubelet_host_and_their_admission():
    state = ClusterState()
    events = [
        trace.NodeWritten(1, "n", "", {}, "", [], True),
        trace.PodCreated(2, "uid", "default/p", "", "", {}, 0, "n", "Running", ready=True),
        trace.HostLost("kubelets/0", 1),
        trace.Admitted("uid"),
    ]
    serving = []
    for event in events:
        state.read([Record(0, "", 1, 0, event)])
        serving.append(state.serving)
    assert serving == [0, 1, 0, 1]
