"""Whole runs whose API server has a capacity."""

import pytest
import yaml

from kube_model.trace import PodBound, RequestEnded, WatcherCutOff
from schedlab.experiment.capacity import small
from schedlab.inputs.errors import InputError
from schedlab.live.metrics import Metrics
from schedlab.state.cluster_state import ClusterState
from schedlab.summary.write_rate import UNLIMITED_SERVER
from tests.lab import apply, command, node, plan_of, pod, pool

SLOW = {"workers": 1, "write": "50ms", "read": "10ms"}
NO_RATE_LIMITS = ("scheduler.qps=unlimited", "controllers.qps=unlimited")


def pods(rate, seconds, at=0, **more):
    return {"at": at, "load": {"kind": "Pod", "arrivals": {"rate": rate, "for": seconds, "process": "even"}, **more}}


def test_each_kind_of_work_costs_its_time(lab):
    def cost(**capacity):
        run = lab(
            apiserver={"capacity": capacity},
            nodes=[pool(3, podStartup=1000)],
            kubelet={"heartbeat": 1000},
            timeline=[apply(0, pod("p")), {"at": 10, "cordon": {"target": "pool/n"}}],
            duration=20,
        )
        return round(run["apiserver.utilization"] * 20 / 0.1)

    # The pod, its bind and its Event; then each node's cordon and its taint.
    assert cost(write=0.1) == 3 + 3 * 2
    assert cost(read=0.1) == 1
    assert cost(listItem=0.1) == 3
    # The controllers and the scheduler see both writes of the pod, and its kubelet sees one. Four actors watch a node.
    assert cost(watchEvent=0.1) == 5 + 3 * 2 * 4


def test_lag_and_conflicts_rise_with_the_arrival_rate(lab):
    runs = [
        lab(
            *NO_RATE_LIMITS,
            nodes=[pool(12, cpu=4)],
            apiserver={"capacity": {"workers": 2, "write": "30ms", "watchEvent": "300us"}},
            scheduler={"shards": 4},
            timeline=[pods(rate, 15, requests={"cpu": 1}, lifetime=1)],
        )
        for rate in (2, 14, 30)
    ]
    lags = [run["byShard.0.watchLagP99Seconds"] for run in runs]
    conflicts = [run["conflictFraction"] for run in runs]
    assert 3 * lags[0] < lags[1] < lags[2]
    assert 0 == conflicts[0] <= conflicts[1] < conflicts[2]
    assert [runs[0]["bottleneck"], runs[2]["bottleneck"]] == ["podStartup", "apiserver.capacity"]
    assert "was saturated for" in runs[2]["answer"][-1]["text"]
    assert "never saturated" in runs[0]["answer"][-1]["text"]


def test_a_crashed_scheduler_is_not_blamed_on_a_busy_server(lab):
    run = lab(
        nodes=[pool(10)],
        apiserver={"capacity": SLOW},
        timeline=[{"fault": {"kind": "crash", "target": "scheduler", "for": 60}}, pods(1, 50, at=1)],
    )
    assert run["bottleneck"] == "other"
    assert run["waits"]["apiserver.capacity"] < 0.15


@pytest.mark.parametrize(("fairness", "is_harmed"), [(False, True), (True, False)])
def test_overload_costs_leases_unless_there_is_fairness(lab, fairness, is_harmed):
    run = lab(
        nodes=[pool(10)],
        apiserver={"capacity": SLOW, "priorityAndFairness": fairness},
        scheduler={"shards": 2, "mode": "leader"},
        timeline=[pods(35, 25, at=5, spec={"schedulingGates": [{"name": "wait"}]}), pods(18, 80, at=30, name="more")],
        duration=130,
    )
    harm = [run["leadersLost"], run["apiserver.missedHeartbeats"], run["nodes.wentNotReady"]]
    assert list(map(bool, harm)) == [is_harmed] * 3
    assert bool(run["apiserver.byLevel.global-default.throttled"]) == fairness


def test_a_client_waits_for_as_long_as_retry_after_says(lab):
    run = lab(apiserver={"capacity": SLOW}, scheduler={"shards": 0}, timeline=[pods(200, 4)])
    ends = run.all(RequestEnded)
    refusals = [record for record in ends if record.event.retry_after_s]
    arrivals = {round(record.at - record.event.waited_s - record.event.work_s, 4) for record in ends}
    assert max(record.event.retry_after_s for record in refusals) >= 4
    assert all(round(record.at + record.event.retry_after_s + 0.002, 4) in arrivals for record in refusals[::20])
    assert run["apiserver.throttled"] == len(refusals)
    assert run["loads.load.submitted"] == 800


def test_a_watcher_that_falls_behind_is_cut_off_and_lists_again(lab):
    run = lab(
        *NO_RATE_LIMITS,
        nodes=[pool(2, capacity={"pods": 2})],
        apiserver={"capacity": {"workers": 8, "write": "1ms", "watchEvent": "20ms"}},
        timeline=[pods(2000, 0.7, spec={"schedulingGates": [{"name": "wait"}]}), apply(0.9, pod("last"))],
    )
    assert {record.event.client for record in run.all(WatcherCutOff)} == {"controllers", "scheduler/0"}
    assert run["apiserver.watchersCutOff"] == run["apiserver.relists"] == 2
    assert run.placement("last")["last"]


def test_a_quiet_hour_counts_every_heartbeat_in_few_records(lab):
    run = lab(nodes=[pool(500)], apiserver={"capacity": {"workers": 2, "write": "4ms"}}, duration=3600)
    assert run["apiserver.writes"] == pytest.approx(500 * 360, rel=0.001)
    assert run["apiserver.utilization"] == pytest.approx(0.1, rel=0.001)
    assert len(run.records) < 6000
    assert run["apiserver.missedHeartbeats"] == run["apiserver.secondsSaturated"] == 0


def test_heartbeats_alone_can_overload_the_server(lab):
    run = lab(nodes=[pool(50)], apiserver={"capacity": {"write": "400ms"}, "priorityAndFairness": False}, duration=150)
    assert run["nodes.wentNotReady"] > 0


@pytest.mark.parametrize("hosts", [1, 3])
def test_a_dead_node_is_noticed_as_soon_as_on_an_unlimited_server(lab, hosts):
    crash = {"at": 3, "fault": {"kind": "crash", "target": "node/n-1"}}
    checks = [{"at": 54, "expect": ["nodes.notReady == 0"]}, {"at": 56, "expect": ["nodes.notReady == 1"]}]
    for capacity in (None, "small"):
        run = lab(
            nodes=[pool(9)], kubelet={"hosts": hosts}, apiserver={"capacity": capacity}, timeline=[crash, *checks]
        )
        assert [result["held"] for result in run["expectations"]] == [True, True]
        assert run["apiserver.missedHeartbeats"] == 0


def test_steps_keep_their_order_although_a_read_costs_less_than_a_write(lab):
    run = lab(
        apiserver={"capacity": {"workers": 4, "write": "100ms", "read": "1ms"}},
        timeline=[apply(0, node("new")), {"cordon": {"target": "node/new"}}],
    )
    assert run.objects("Node")["new"]["spec"]["unschedulable"]


def test_a_run_repeats_from_its_seed_and_from_its_folder(lab, tmp_path):
    (tmp_path / "mine.yaml").write_text(yaml.safe_dump(SLOW))
    load = {"kind": "Job", "arrivals": {"rate": 5, "for": 5}, "lifetime": {"lognormal": {"median": 1, "p99": 9}}}
    experiment = {"nodes": [pool(3)], "apiserver": {"capacity": "mine.yaml"}, "timeline": [{"load": load}]}
    first, other = lab(**experiment), lab(**experiment, seed=1)
    (tmp_path / "mine.yaml").unlink()
    assert command("run", first.folder, "--out=again", cwd=tmp_path, PYTHONHASHSEED="7").returncode == 0
    assert type(first)(tmp_path / "again")["digest"] == first["digest"] != other["digest"]


@pytest.mark.parametrize("runtime", ["grpc", "ray"])
def test_the_capacity_holds_on_the_real_clock(lab, runtime):
    run = lab(
        runtime=runtime,
        nodes=[pool(2, podStartup=0)],
        apiserver={"capacity": {"workers": 1, "write": "20ms"}},
        kubelet={"heartbeat": 40},
        timeline=[pods(100, 0.4)],
        duration=6,
    )
    # The last of 40 creations and 40 binds cannot come sooner.
    assert max(run.times(PodBound)) >= 80 * 0.02
    assert run["apiserver.utilization"] * 6 == pytest.approx(run["apiserver.writes"] * 0.02, rel=0.1)
    assert run["loads.load.submitted"] == 40


def test_the_metrics_agree_with_the_summary(lab):
    run = lab(nodes=[pool(2)], apiserver={"capacity": SLOW}, scheduler={"shards": 0}, timeline=[pods(400, 1)])
    state = ClusterState()
    metrics = Metrics(state, 0)
    state.read(run.records)
    lines = dict(line.rsplit(" ", 1) for line in metrics.text().decode().splitlines())
    level, label = run["apiserver.byLevel.global-default"], 'priority_level="global-default"'
    assert float(lines[f"apiserver_flowcontrol_dispatched_requests_total{{{label}}}"]) == level["served"] == 400
    rejected = [float(count) for name, count in lines.items() if "rejected_requests_total{" + label in name]
    assert sum(rejected) == level["throttled"] > 0
    assert float(lines[f"apiserver_flowcontrol_current_inqueue_requests{{{label}}}"]) == 0
    assert float(lines[f"schedlab_apiserver_utilization_seconds_total{{{label}}}"]) == pytest.approx(400 * 0.05)


# A server without a capacity.


def test_one_slow_kubelet_blocks_nobody(lab):
    run = lab(
        nodes=[pool(3)],
        apiserver={"maxInflight": 20},
        timeline=[
            {"at": 4, "fault": {"kind": "delay", "target": "node/n-0", "latency": 20}},
            apply(5, pod("slow", nodeName="n-0")),
            {"at": 27, "load": {"replicas": 30, "spec": {"nodeSelector": {"kubernetes.io/hostname": "n-1"}}}},
        ],
    )
    assert run["apiserver.throttled"] == 0


def test_a_run_that_outruns_small_says_that_its_server_was_unlimited(lab):
    burst = {"nodes": [pool(5)], "timeline": [{"load": {"replicas": 400}}]}
    assert lab(*NO_RATE_LIMITS, **burst)["warnings"] == [UNLIMITED_SERVER]
    assert lab(*NO_RATE_LIMITS, "apiserver.capacity=small", **burst)["warnings"] == []
    assert lab(**burst)["warnings"] == []


def test_heartbeats_count_as_spread_out_writes(lab):
    assert lab(nodes=[pool(1000)], duration=30)["warnings"] == []
    run = lab(nodes=[pool(1000)], kubelet={"heartbeat": 1}, duration=10.5)
    assert run["warnings"] == [UNLIMITED_SERVER]
    assert run["apiserver.writes"] == 10_000


def test_an_unlimited_server_has_writes_and_latency_but_no_utilization(lab):
    run = lab(nodes=[pool(podStartup=100)], apiserver={"latency": "50ms"}, timeline=[apply(0, pod("p"))], duration=5)
    assert (run["apiserver.writes"], run["apiserver.latencyP99Seconds"]) == (3, 0.05)
    assert (run["apiserver.utilization"], run["apiserver.byLevel"]) == (None, {})


# Input.


def test_a_setting_changes_one_key_of_a_named_capacity(tmp_path):
    plan = plan_of("apiserver: {capacity: small}", tmp_path, "apiserver.capacity.workers=8")
    assert plan.source.experiment.apiserver.capacity == small().model_copy(update={"workers": 8})


@pytest.mark.parametrize(
    ("capacity", "message"),
    [
        ("smal", 'test.yaml:1: there is no capacity "smal". Did you mean "small"?'),
        ("gone.yaml", "test.yaml:1: .*gone.yaml: no such file"),
        ("list.yaml", "list.yaml is not a capacity file"),
        ("bad.yaml", 'bad.yaml:2: apiserver.capacity.write: "fast" is not a duration'),
        ("{workers: 0}", "test.yaml:1: apiserver.capacity.workers"),
        ("{writes: 1ms}", 'Did you mean "write"'),
        ("4", "test.yaml:1: apiserver.capacity"),
    ],
)
def test_a_bad_capacity_is_refused_with_its_place(tmp_path, capacity, message):
    (tmp_path / "list.yaml").write_text("[1]")
    (tmp_path / "bad.yaml").write_text("workers: 2\nwrite: fast\n")
    with pytest.raises(InputError, match=message):
        plan_of(f"apiserver: {{capacity: {capacity}}}", tmp_path)


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ("{priorityAndFairness: true}", "only to a server with a capacity"),
        ("{capacity: {workers: 2}}", "still unlimited"),
    ],
)
def test_a_setting_without_effect_gets_a_warning(tmp_path, section, message):
    [warning] = plan_of(f"apiserver: {section}", tmp_path).source.warnings
    assert message in warning


def test_the_default_cycle_time_gets_a_warning_where_it_is_known_to_be_too_short(tmp_path):
    text = "{nodes: [{count: 1000}], apiserver: {capacity: small}, scheduler: {qps: unlimited}}"
    [warning] = plan_of(text, tmp_path).source.warnings
    assert "scheduler.cycleTime: on 1,000 nodes or more" in warning
    for change in ("nodes.0.count=999", "apiserver.capacity=null", "scheduler.qps=50", "scheduler.cycleTime=8ms"):
        assert plan_of(text, tmp_path, change).source.warnings == []


def test_the_peak_utilization_leaves_out_the_idle_time(lab):
    run = lab(apiserver={"capacity": SLOW}, scheduler={"shards": 0}, timeline=[pods(10, 10)], duration=100)
    assert (run["apiserver.utilization"], run["apiserver.peakUtilization"]) == (0.05, 0.5)


def test_a_flow_schema_of_ones_own_gets_a_warning(tmp_path):
    schema = "{apiVersion: flowcontrol.apiserver.k8s.io/v1, kind: FlowSchema, metadata: {name: mine}}"
    warnings = plan_of(f"{{nodes: [{{}}], timeline: [{{apply: [{schema}]}}]}}", tmp_path).source.warnings
    assert any("only Kubernetes's default flow control" in warning for warning in warnings)
