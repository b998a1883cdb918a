"""Loss of power, faults of nodes that join later, and probes."""

import pytest

from kube_model.trace import Admitted, FaultChanged, PodChanged
from tests.game_days.builders import answer, fault, load, web
from tests.lab import apply, node, pod, pool, thing


def ready_times(run, name=None):
    return [round(record.at) for record in run.all(PodChanged, name) if record.event.ready]


def probed(name="db", init=(), **probes):
    delays = {probe: {"tcpSocket": {"port": 1}, "initialDelaySeconds": delay} for probe, delay in probes.items()}
    spec = {"containers": [{"name": "c", "image": "x", **delays}], "initContainers": list(init)}
    return thing("v1", "Pod", name, spec=spec)


def test_pods_stop_serving_at_once_and_the_api_server_notices_a_minute_later(lab):
    timeline = [
        load(2, cpu=1),
        fault(60, "powerOff", "node/n-0", 120),
        {"at": 61, "expect": ["pods.serving == 1", "pods.ready == 2"]},
        {"at": 121, "expect": ["pods.ready == 1", "nodes.notReady == 1"]},
    ]
    run = lab(nodes=[pool(2, podStartup=7)], timeline=timeline)
    assert all(each["held"] for each in run["expectations"])
    assert web(run)["secondsBelowDesired"] == pytest.approx(127, abs=0.1)
    assert [record.event.after_power_loss for record in run.all(Admitted)] == [False, False, True]
    statuses = [each["status"]["containerStatuses"][0] for each in run.objects("Pod").values()]
    assert sorted((each["restartCount"], each["ready"]) for each in statuses) == [(0, True), (1, True)]
    assert "At 1m, 1 pod lost power in the powerOff of node/n-0 at 1m (for 2m)" in answer(run)


def test_short_losses_of_power_that_kubernetes_never_notices_still_count(lab):
    run = lab(
        nodes=[pool(podStartup=40)], timeline=[load(1), *(fault(at, "powerOff", "pool/n", 5) for at in (60, 160, 260))]
    )
    assert (run["nodes.wentNotReady"], len(web(run)["shortfalls"]), run["pods.serving"]) == (0, 3, 1)
    assert web(run)["secondsDown"] == pytest.approx(3 * 45, abs=0.1)


def test_a_crash_that_outlasts_the_loss_of_power_keeps_the_containers_dead(lab):
    run = lab(nodes=[pool()], timeline=[load(1), fault(10, "powerOff", "pool/n", 5), fault(12, "crash", "pool/n", 18)])
    assert web(run)["secondsDown"] == pytest.approx(21, abs=0.1)


def test_after_power_returns_each_pod_follows_its_restart_policy(lab):
    pods = [pod(name.lower(), restartPolicy=name) for name in ("Always", "OnFailure", "Never")]
    timeline = [
        apply(
            0, *pods, pod("deleted"), pod("starting", restartPolicy="Never", annotations={"schedlab/startup": "15s"})
        ),
        fault(10, "powerOff", "node/n-0", 20),
        {"at": 15, "delete": {"name": "deleted"}},
    ]
    run = lab(nodes=[pool()], timeline=timeline)
    phases = {name: each["status"]["phase"] for name, each in run.objects("Pod").items()}
    assert phases == {"always": "Running", "onfailure": "Running", "never": "Failed", "starting": "Running"}
    assert ready_times(run, "starting") == [45]


def test_a_node_that_is_applied_in_a_dead_zone_runs_nothing_until_the_fault_ends(lab):
    zone = {"topology.kubernetes.io/zone": "a"}
    timeline = [fault(1, "powerOff", "zone/a", 99), apply(5, node("new", labels=zone), pod("p", nodeName="new"))]
    run = lab(nodes=[pool(zones=["a"])], timeline=timeline)
    assert ready_times(run) == [101]
    assert [(round(r.at), r.event.active) for r in run.all(FaultChanged) if r.event.actors == ["node/new"]] == [
        (5, True),
        (100, False),
    ]


def test_a_fault_of_a_whole_pool_holds_for_later_nodes_and_one_of_some_nodes_does_not(lab):
    def pressures(**selection):
        timeline = [fault(1, "pressure", "pool/n", **selection), {"at": 5, "resize": {"pool": "n", "count": 3}}]
        nodes = lab(nodes=[pool()], timeline=timeline).objects("Node").values()
        return sum("memory-pressure" in str(each["spec"]) for each in nodes)

    assert (pressures(), pressures(count=1)) == (3, 1)


def test_a_later_node_gets_the_watch_lag_of_its_pool(lab):
    timeline = [
        fault(0, "watchLag", "pool/n", lag=20),
        {"resize": {"pool": "n", "count": 1, "delay": 5}},
        load(1, at=60),
    ]
    assert ready_times(lab(nodes=[pool(0)], timeline=timeline)) == [81]


@pytest.mark.parametrize(
    ("probes", "ready_at"),
    [
        ({}, 1),
        ({"livenessProbe": 30}, 1),
        ({"readinessProbe": 60}, 61),
        ({"startupProbe": 40}, 41),
        ({"startupProbe": 40, "readinessProbe": 25}, 41),
    ],
    ids=str,
)
def test_the_initial_delay_of_a_probe_holds_ready_back(lab, probes, ready_at):
    run = lab(nodes=[pool()], timeline=[apply(0, probed(**probes)), {"at": 2, "expect": ["pods.running == 1"]}])
    assert (ready_times(run), run["expectations"][0]["held"]) == ([ready_at], True)
    assert run["waits.podStartup"] > 0.99


def test_a_sidecars_start_up_probe_comes_before_the_other_containers(lab):
    sidecar = {"name": "s", "image": "x", "restartPolicy": "Always", "startupProbe": {"initialDelaySeconds": 10}}
    assert ready_times(lab(nodes=[pool()], timeline=[apply(0, probed(init=[sidecar], readinessProbe=5))])) == [16]


def test_the_delay_begins_again_with_the_container_and_not_with_the_kubelet(lab):
    timeline = [apply(0, probed(readinessProbe=20)), fault(5, "crash", "pool/n", 5), fault(60, "powerOff", "pool/n", 5)]
    assert ready_times(lab(nodes=[pool()], timeline=timeline)) == [21, 86]


def test_a_pod_that_is_deleted_during_the_delay_never_becomes_ready(lab):
    timeline = [apply(0, probed(readinessProbe=10)), {"at": 5, "delete": {"name": "db"}}]
    assert ready_times(lab(nodes=[pool(podShutdown=20)], timeline=timeline)) == []
