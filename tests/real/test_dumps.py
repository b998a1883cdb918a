"""kubectl dumps a real control plane that is in trouble. Each form is explained as it was, and stays as it was."""

import subprocess

import pytest

from kube_model.objects import condition_of, key_of
from kube_model.trace import PodBound, PodChanged, PodCreated, PodDeleted
from reference.check import comparable
from reference.control_plane import ControlPlane, wait_for
from schedlab.explain.output import as_json
from schedlab.explain.questions import pending_pods
from schedlab.explain.reading import read_snapshot
from tests.files.test_dumps import CRASHING, HEALTHY, conditions
from tests.files.test_explain_agrees import of_kind
from tests.lab import node, pod, pod_spec, priority_class, thing, workload
from tests.serving.binaries import require_binary

FORMS = {
    "get.yaml": "get nodes,pods,deploy,rs,rc,ds -A -o yaml",
    "get.json": "get nodes,pods,deploy,rs,rc,ds -A -o json",
    "stream.json": "cluster-info dump -A",
    "stream.yaml": "cluster-info dump -A -o yaml",
    "json-folder": "cluster-info dump -A --output-directory=json-folder",
    "yaml-folder": "cluster-info dump -A -o yaml --output-directory=yaml-folder",
}


def with_ready(obj, status):
    return obj | {"status": obj["status"] | {"conditions": conditions(Ready=status)}}


def make_trouble(plane):
    """Leave a stuck rollout, a node that is not Ready, and three pods that fit nowhere. Return the pods."""

    def pods():
        return plane.call("GET", "/api/v1/pods")["items"]

    def report(count, status):
        def unreported():
            return [obj for obj in pods() if "nodeName" in obj["spec"] and obj["status"]["phase"] == "Pending"]

        wait_for(lambda: len(unreported()) == count, "bound pods")
        for obj in unreported():
            namespace, name = key_of(obj).split("/")
            plane.call("PATCH", f"/api/v1/namespaces/{namespace}/pods/{name}/status", {"status": status})

    not_ready = [{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]
    for obj in (
        with_ready(node("a"), "True"),
        with_ready(node("b", 2), "True"),
        with_ready(node("down", 64, taints=not_ready), "False"),
        thing("v1", "Namespace", "shop"),
        priority_class("high", 9, preemptionPolicy="Never"),
        workload("Deployment", "web", pod_spec(1), replicas=2),
        workload("DaemonSet", "agent", pod_spec("100m")),
        of_kind("ReplicationController", pod_spec("100m")),
    ):
        plane.create(obj)
    plane.start_scheduler()
    plane.start_controllers("deployment,replicaset,replicationcontroller,daemonset")
    report(5, HEALTHY)
    change = {"spec": {"template": {"metadata": {"annotations": {"version": "2"}}}}}
    plane.call("PATCH", "/apis/apps/v1/namespaces/default/deployments/web", change)
    report(1, CRASHING)
    plane.create(pod("big", 4, namespace="shop", priorityClassName="high"))
    plane.create(pod("picky", namespace="shop", nodeSelector={"disk": "ssd"}))
    plane.create(
        pod("disk", containers=[{"name": "c", "image": "a", "resources": {"requests": {"ephemeral-storage": "1Gi"}}}])
    )
    wait_for(lambda: all(condition_of(obj, "PodScheduled") or "nodeName" in obj["spec"] for obj in pods()), "attempts")
    return pods()


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """Return the folder with the dumps, and the pods as the real cluster had them."""
    for name in ("etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager"):
        require_binary(name)
    folder = tmp_path_factory.mktemp("dumps")
    with ControlPlane() as plane:
        pods = make_trouble(plane)
        kubectl = [require_binary("kubectl"), f"--kubeconfig={plane.kubeconfig}", f"--cache-dir={folder / 'cache'}"]
        for name, line in FORMS.items():
            output = subprocess.run([*kubectl, *line.split()], cwd=folder, check=True, capture_output=True).stdout
            if "folder" not in name:
                (folder / name).write_bytes(output)
    return folder, pods


@pytest.mark.parametrize("form", FORMS)
def test_each_pending_pod_gets_the_real_schedulers_message(real, form):
    folder, pods = real
    cluster = read_snapshot([folder / form], None, [])
    ours = {answer["pod"]: answer["message"] for answer in map(as_json, map(cluster.answer, pending_pods(cluster)))}
    pending = [obj for obj in pods if "nodeName" not in obj["spec"]]
    assert ours == {key_of(obj): comparable(condition_of(obj, "PodScheduled"))["message"] for obj in pending}
    assert len(ours) == 3


@pytest.mark.parametrize("form", FORMS)
def test_waiting_changes_nothing(real, lab, form):
    folder, pods = real
    run = lab(timeline=[{"apply": str(folder / form)}], duration="20m")
    assert len(run.all(PodCreated)) == len(pods) == 9
    assert run.all(PodBound) == run.all(PodDeleted) == []
    assert [record for record in run.all(PodChanged) if record.event.by.startswith("node/")] == []
    assert run["pods.ready"] == 5
    assert condition_of(run.objects("Node")["down"], "Ready")["status"] == "False"
