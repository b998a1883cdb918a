"""These tests give the same work to schedlab and to the real Kubernetes binaries."""

import contextlib
import re
import shutil
import subprocess
import threading
import time
from collections import Counter

from kube_model.node import POOL, ZONE
from kube_model.objects import condition_of
from kube_model.trace import Attempted, BindAnswered, PodBound, PodCreated
from reference.check import comparable
from reference.control_plane import ControlPlane
from tests.lab import Finished, command, node, pod, pod_spec, pool, priority_class, workload
from tests.scenarios.test_faults import fault
from tests.serving.binaries import require_binary, skip_or_fail
from tests.serving.served import Kubectl, eventually, serving

READY = {"type": "Ready", "status": "True"}


@contextlib.contextmanager
def fake_kubelet(plane):
    """Mark the bound pods of a real control plane as Ready, and finish their deletions."""
    stopped = threading.Event()

    def run_kubelet():
        while not stopped.wait(0.05):
            for obj in plane.call("GET", "/api/v1/pods?fieldSelector=spec.nodeName!=")["items"]:
                path = f"/api/v1/namespaces/default/pods/{obj['metadata']['name']}"
                with contextlib.suppress(RuntimeError):
                    if "deletionTimestamp" in obj["metadata"]:
                        plane.call("DELETE", f"{path}?gracePeriodSeconds=0")
                    elif obj["status"]["phase"] == "Pending":
                        running = {"name": "app", "ready": True, "state": {"running": {}}}
                        status = {"phase": "Running", "conditions": [READY], "containerStatuses": [running]}
                        plane.call("PATCH", f"{path}/status", {"status": status})

    thread = threading.Thread(target=run_kubelet)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()


def operator_workflow(kubectl):
    """Run the commands that an operator would type, and return a transcript of them and their output."""
    transcript = []

    def do(line, *objects, keep=slice(None)):
        result = kubectl.run_unchecked(line, *objects)
        lines = sorted(result.stdout.splitlines()) if line.startswith("drain") else result.stdout.splitlines()
        transcript.extend([f"$ {line} -> {result.returncode}", *lines[keep], *result.stderr.splitlines()])

    def wait_for_ready_pods(ready):
        def check():
            pods = kubectl.json("pods -l app=web")["items"]
            none_terminating = not any("deletionTimestamp" in obj["metadata"] for obj in pods)
            counted = kubectl.json("deployment web")["status"].get("readyReplicas")
            return none_terminating and counted == ready == sum(obj["status"]["phase"] == "Running" for obj in pods)

        eventually(check)

    def wait_for_attempt(name):
        eventually(lambda: kubectl(f"get events --field-selector involvedObject.name={name} -o name"))
        eventually(lambda: condition_of(kubectl.json(f"pod {name}"), "PodScheduled"))

    nodes = [node(f"node-{zone}", labels={ZONE: zone, POOL: "quick"}) for zone in "abc"]
    do("apply -f -", *(obj | {"status": obj["status"] | {"conditions": [READY]}} for obj in nodes))
    spread = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "nodeTaintsPolicy": "Honor"}
    spread |= {"labelSelector": {"matchLabels": {"app": "web"}}, "matchLabelKeys": ["pod-template-hash"]}
    web = workload("Deployment", "web", pod_spec("0.5", "1024Mi", topologySpreadConstraints=[spread]), replicas=3)
    do("apply -f -", web)
    do("rollout status deployment/web", keep=slice(-1, None))
    do("get deployments,replicasets -o wide")
    do("get pods -o wide --sort-by=.spec.nodeName")

    do("apply -f -", pod("big", cpu=6))
    wait_for_attempt("big")
    do("get pod big")
    do("describe pod big")
    do("events --for pod/big")
    do("delete pod big")
    do("get pod big")

    do("taint node node-a repair=true:NoSchedule")
    do("apply -f -", pod("picky", nodeSelector={ZONE: "a"}))
    wait_for_attempt("picky")
    do("get events --field-selector involvedObject.name=picky")
    do("taint node node-a repair-")
    do("wait --for=condition=Ready pod/picky")
    do("drain node-a")
    do("delete pod picky")

    do("create pdb web --selector=app=web --min-available=3")
    eventually(lambda: kubectl.json("pdb web")["status"]["currentHealthy"] == 3)
    do("get pdb")
    do("drain node-a --timeout=1s")
    do('patch pdb web -p \'{"spec": {"minAvailable": 2}}\'')
    eventually(lambda: kubectl.json("pdb web")["status"]["disruptionsAllowed"])
    do("get pdb")
    do("drain node-a")
    wait_for_ready_pods(3)
    do("get nodes")
    do("get pods --field-selector spec.nodeName=node-a")
    do("uncordon node-a")

    for change in ("set image deployment/web app=app:2", "rollout undo deployment/web"):
        do(change)
        do("rollout status deployment/web", keep=slice(-1, None))
        wait_for_ready_pods(3)
    do("rollout history deployment/web")
    do("scale deployment web --replicas=6")
    wait_for_ready_pods(6)
    do("get deployment web")
    do("get replicasets -o wide --sort-by=.spec.replicas")
    do("get pods -o wide --sort-by=.spec.nodeName")
    do("describe deployment web")
    do("create quota q --hard=requests.cpu=3500m,limits.memory=1Gi")
    eventually(lambda: kubectl.json("quota q").get("status", {}).get("used"))
    do("get quota")
    do("describe quota q")
    do("run over --image=app")
    return "\n".join(map(normalize, transcript))


def normalize(line):
    """Remove generated names, ages, the padding that they cause, and a remark about dynamic resource allocation."""
    line = line.replace("no new claims to deallocate, ", "")
    line = re.sub(r"web-[b-z2-9]{7,10}(-[a-z0-9]{5})?|(?<=hash=)\w+", "GENERATED", line)
    line = re.sub(r"(?<![\w.])(\d+m)?\d+s\b(?! |$)|(?<= )\d+s\b|^\d+s\b|\w{3}, \d+ \w{3} \d{4} .*", "AGE", line)
    return " ".join(re.sub(r"-{3,}", "---", line).split())


def test_an_operators_workflow_gives_the_same_output_as_on_the_real_server(tmp_path):
    for name in ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"):
        require_binary(name)
    if not shutil.which("openssl"):
        skip_or_fail("The real API server needs a key made by openssl. Install openssl, and put it on PATH.")
    with ControlPlane() as plane, fake_kubelet(plane):
        plane.start_scheduler()
        grace_periods = "--node-monitor-grace-period=1h", "--node-startup-grace-period=1h"
        plane.start_controllers(
            "deployment,replicaset,disruption,resourcequota,garbagecollector,nodelifecycle", *grace_periods
        )
        real = operator_workflow(Kubectl(plane.kubeconfig, tmp_path))
    with serving(tmp_path, nodes=[pool(0, name="quick", podStartup=0.1, podShutdown=0.1)]) as served:
        ours = operator_workflow(served.kubectl)
    (tmp_path / "real.txt").write_text(real)
    (tmp_path / "ours.txt").write_text(ours)
    assert "Cannot evict pod as it would violate" in real
    assert ours == real


@contextlib.contextmanager
def real_scheduler(served, *flags):
    command = [
        require_binary("kube-scheduler"),
        f"--kubeconfig={served.kubeconfig}.scheduler",
        "--secure-port=0",
        *flags,
    ]
    with (served.folder / "scheduler.log").open("w") as log, subprocess.Popen(command, stderr=log) as process:
        try:
            yield
        finally:
            process.kill()


def pods_of(served):
    return served.items("/api/v1/pods")


def test_the_real_scheduler_and_our_shard_give_the_same_result_under_a_hard_spread(tmp_path):
    require_binary("kube-scheduler")
    spread = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    spec = {"topologySpreadConstraints": [spread | {"labelSelector": {"matchLabels": {"app": "load-0"}}}]}
    nodes = [pool(4, cpu=4, zones=["a", "b"]), pool(1, cpu=3, name="small", zones=["c"])]
    timeline = [{"load": {"replicas": 15, "requests": {"cpu": 1}, "spec": spec}}]

    def outcome(shards):
        folder = tmp_path / str(shards)
        folder.mkdir()
        with serving(folder, nodes=nodes, timeline=timeline, scheduler={"shards": shards}) as served:
            with (
                contextlib.nullcontext()
                if shards
                else real_scheduler(served, "--kube-api-content-type=application/json")
            ):
                eventually(lambda: sum(bool(condition_of(obj, "PodScheduled")) for obj in pods_of(served)) == 15)
                eventually(lambda: sum(obj["status"]["phase"] == "Running" for obj in pods_of(served)) >= 11)
            assert "FailedScheduling" in {event["reason"] for event in served.items("/api/v1/events")}
        run = Finished(folder / "out")
        zone_of = {name: obj["metadata"]["labels"][ZONE] for name, obj in run.objects("Node").items()}
        waiting = [comparable({"message": run.why_pending(name)}) for name, node in run.placement().items() if not node]
        assert run["pendingReasons"][0]["pods"] == len(waiting)
        return Counter(map(zone_of.get, run.placement().values())), waiting

    theirs = outcome(0)
    assert theirs[0] == {"a": 4, "b": 4, "c": 3, None: 4}
    assert theirs == outcome(1)
    assert not re.findall(r"^E\d+ .*", (tmp_path / "0/scheduler.log").read_text(), re.M)


def test_faults_and_checkers_apply_to_the_real_scheduler(tmp_path):
    """The scheduler sees one pod two seconds before it sees that another pod has taken the node."""
    require_binary("kubectl")
    require_binary("kube-scheduler")
    timeline = [fault(0, "watchStall", "scheduler/0", 5), fault(0, "watchLag", "scheduler/0", 99, lag=3)]
    timeline += [fault(0, "loseReply", "scheduler/0", 99, verb="bind", times=1)]
    with (
        serving(tmp_path, nodes=[pool(cpu=2)], scheduler={"shards": 0}, timeline=timeline) as served,
        real_scheduler(served),
    ):
        eventually(lambda: "acquired lease" in (tmp_path / "scheduler.log").read_text())
        served.kubectl("create -f -", pod("stalled", cpu=9))
        eventually(lambda: condition_of(pods_of(served)[0], "PodScheduled"))
        served.kubectl("create -f -", pod("late", cpu=2))
        time.sleep(2)
        served.kubectl("create -f -", pod("direct", cpu=2, nodeName="n-0"))
        eventually(lambda: served.kubectl.json("pod late")["status"]["phase"] == "Failed")
    run = Finished(tmp_path / "out")
    assert run.times(Attempted, "stalled")[0] >= 5
    assert run.times(Attempted, "late")[0] >= run.times(PodCreated, "late")[0] + 3
    assert run["hazards.nodeOverbooked"] == 1
    assert len(run.times(PodBound)) == 1
    assert run.times(BindAnswered) == []


def test_the_real_scheduler_preempts_here(tmp_path):
    require_binary("kube-scheduler")
    timeline = [
        {
            "apply": [
                priority_class("high", 9),
                pod("low", cpu=1, nodeName="n-0"),
                pod("high", cpu=1, priorityClassName="high"),
            ]
        }
    ]
    with (
        serving(tmp_path, nodes=[pool()], scheduler={"shards": 0}, timeline=timeline) as served,
        real_scheduler(served),
    ):
        eventually(
            lambda: (
                [(obj["metadata"]["name"], "nodeName" in obj["spec"]) for obj in pods_of(served)] == [("high", True)]
            )
        )
    assert Finished(tmp_path / "out")["evictions.preemption"] == 1
    story = command("story", "out", "low", cwd=tmp_path).stdout
    assert "preempted the pod for a pod with a higher priority" in " ".join(story.split())
