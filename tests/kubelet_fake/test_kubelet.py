import pytest

from kube_model.trace import PodChanged, PodDeleted, Released
from kubelet_fake.admission import AdmittedPods
from tests.lab import apply, node, parsed_node, parsed_pod, pod, pool

PORT = [{"name": "app", "ports": [{"containerPort": 80, "hostPort": 80}]}]
GPU = [{"name": "app", "resources": {"limits": {"example.com/gpu": "1"}}}]
ADMISSION = {
    "a second scheduler's pod is rejected": ({}, [{"cpu": "3"}, {"cpu": "2"}], [None, "OutOfcpu"]),
    "a rejected pod holds no resources": ({}, [{"cpu": "5"}, {"cpu": "4"}], ["OutOfcpu", None]),
    "the pod count is checked first": ({"pods": "1"}, [{}, {"cpu": "9"}], [None, "OutOfpods"]),
    "memory must fit": ({}, [{"memory": "17Gi"}], ["OutOfmemory"]),
    "an extended resource must fit": (
        {"extra": {"example.com/gpu": "1"}},
        [{"containers": GPU}] * 2,
        [None, "OutOfexample.com/gpu"],
    ),
    "an extended resource that the node does not list is ignored": ({}, [{"containers": GPU}], [None]),
    "a node selector must match": ({}, [{"nodeSelector": {"disk": "ssd"}}], ["NodeAffinity"]),
    "a host port must be free": ({}, [{"containers": PORT}] * 2, [None, "NodePorts"]),
    "a NoExecute taint must be tolerated": (
        {"taints": [{"key": "a", "effect": "NoExecute"}]},
        [{}],
        ["TaintToleration"],
    ),
    "a NoSchedule taint is ignored": ({"taints": [{"key": "a", "effect": "NoSchedule"}]}, [{}], [None]),
}


@pytest.mark.parametrize(("node_fields", "pods", "reasons"), ADMISSION.values(), ids=ADMISSION)
def test_admission(node_fields, pods, reasons):
    admitted = AdmittedPods()
    target = parsed_node("n", **node_fields)
    failures = [admitted.admit(parsed_pod(f"p{index}", **fields), target) for index, fields in enumerate(pods)]
    assert [failure and failure.reason for failure in failures] == reasons


def test_allocatable_is_capacity_minus_reservations_and_the_threshold(lab):
    reserved = {"kubeReserved": {"cpu": "250m", "memory": "1Gi"}, "systemReserved": {"cpu": "250m"}}
    nodes = lab(nodes=[pool(cpu=8, **reserved), pool(cpu=8, name="bare")]).objects("Node")
    assert nodes["n-0"]["status"]["allocatable"] == {
        "cpu": "7500m",
        "memory": "31644Mi",
        "ephemeral-storage": "100Gi",
        "pods": "110",
    }
    assert nodes["bare-0"]["status"]["allocatable"]["memory"] == "32668Mi"


@pytest.mark.parametrize(("reserved", "running"), [("0", 4), ("1500m", 2)])
def test_reservations_reduce_what_fits(lab, reserved, running):
    run = lab(
        nodes=[pool(cpu=4, systemReserved={"cpu": reserved})],
        timeline=[{"load": {"replicas": 4, "requests": {"cpu": 1}}}],
    )
    assert run["pods.running"] == running
    assert run["pods.unscheduled"] == 4 - running


@pytest.mark.parametrize(("code", "phase"), [("0", "Succeeded"), ("3", "Failed")])
def test_a_pod_starts_runs_exits_and_frees_its_resources(lab, code, phase):
    behaviour = {"schedlab/startup": "2s", "schedlab/run-for": "30s", "schedlab/exit-code": code}
    run = lab(
        nodes=[pool()], timeline=[apply(0, pod("a", 1, annotations=behaviour, restartPolicy="Never"), pod("b", 1))]
    )
    phases = [(round(record.at), record.event.phase) for record in run.all(PodChanged, "a")]
    assert phases == [(2, "Running"), (32, phase)]
    assert run.placement() == {"b": "n-0"}


def test_a_container_that_always_restarts_backs_off(lab):
    run = lab(duration=100, nodes=[pool()], timeline=[apply(0, pod("a", annotations={"schedlab/run-for": "5s"}))])
    assert [round(record.at) for record in run.all(PodChanged) if record.event.ready] == [1, 6, 21, 46, 91]
    assert "restartPolicy: Never" in run.warnings[0]


@pytest.mark.parametrize(("shutdown", "force", "gone_at"), [("8s", False, 18), ("5m", False, 40), ("8s", True, 10)])
def test_a_stopping_pod_holds_its_resources_for_at_most_its_grace_period(lab, shutdown, force, gone_at):
    timeline = [apply(0, pod("a", 1, annotations={"schedlab/shutdown": shutdown}), pod("b", 1))]
    run = lab(nodes=[pool()], timeline=[*timeline, {"at": 10, "delete": {"name": "a", "force": force}}])
    assert run.times(Released, "a") == pytest.approx([gone_at], abs=0.02)
    assert run.times(PodDeleted, "a") == pytest.approx([gone_at], abs=0.02)
    assert run["binds.lastAtSeconds"] == pytest.approx(gone_at, abs=0.02)


def test_an_applied_node_gets_a_kubelet_and_keeps_its_allocatable(lab):
    run = lab(kubelet={"hosts": 3}, timeline=[apply(0, pod("p", 3)), apply(5, node("late", 3))])
    assert run["pods.running"] == 1
    assert run.objects("Node")["late"]["status"]["allocatable"]["memory"] == "16Gi"


def test_heartbeats_renew_leases(lab):
    [lease] = lab(duration=25, kubelet={"heartbeat": "7s"}, nodes=[pool()]).objects("Lease").values()
    assert lease["spec"]["renewTime"].startswith("2026-01-01T00:00:21.")
