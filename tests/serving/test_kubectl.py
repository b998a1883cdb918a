"""These tests use the real kubectl, with no special flags."""

import itertools
import re
import subprocess

import pytest

from tests.lab import pod, pod_spec, pool, thing, workload
from tests.serving.binaries import require_binary
from tests.serving.served import eventually, serving

numbers = itertools.count()


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    require_binary("kubectl")
    nodes = [pool(3, cpu=4, zones=["a", "b", "c"], podStartup="50ms", podShutdown="50ms")]
    with serving(tmp_path_factory.mktemp("serve"), nodes=nodes) as served:
        yield served


@pytest.fixture
def kubectl(served):
    """Return a kubectl that works in a new namespace."""
    kubectl = served.kubectl
    name = f"test-{next(numbers)}"
    assert kubectl(f"create namespace {name}") == f"namespace/{name} created\n"
    kubectl.command.append(f"--namespace={name}")
    yield kubectl
    served.kubectl(f"delete namespace {name} --wait=false")


def web(replicas=2, **spec):
    return workload("Deployment", "web", pod_spec("100m", "64Mi", **spec), replicas=replicas)


def words(text):
    return [line.split() for line in text.splitlines()]


def test_version_discovery_and_explain(kubectl):
    assert "Server Version: v1.34.3" in kubectl("version")
    assert ["deployments", "deploy", "apps/v1", "true", "Deployment"] in words(kubectl("api-resources"))
    assert "How many more matching pods" in kubectl("explain pod.spec.topologySpreadConstraints.maxSkew")
    assert "NoExecute" in kubectl("explain deployment.spec.template.spec.tolerations.effect")
    assert "maxReplicasRatio" in kubectl("explain resourcepolicy.spec --recursive")
    assert kubectl("auth can-i create pods") == "yes\n"


def test_a_replication_controller_is_shown_and_scaled(kubectl):
    template = {"metadata": {"labels": {"app": "old"}}, "spec": pod_spec()}
    kubectl("apply -f -", thing("v1", "ReplicationController", "old", spec={"template": template}))
    kubectl("scale rc old --replicas=2")
    eventually(lambda: words(kubectl("get rc"))[1][:4] == ["old", "2", "2", "2"])
    assert words(kubectl("get rc -o wide"))[1][-1] == "app=old"


def test_get_with_selectors_and_formats(kubectl):
    kubectl("apply -f -", pod("a", labels={"tier": "x"}), pod("b", cpu=99, labels={"tier": "y"}))
    kubectl("wait --for=condition=Ready pod/a")
    assert [row[:4] for row in words(kubectl("get pods"))[1:]] == [
        ["a", "1/1", "Running", "0"],
        ["b", "0/1", "Pending", "0"],
    ]
    assert re.fullmatch(r"n-\d", words(kubectl("get pod a -o wide"))[1][6])
    for selection in ("-l tier=y", "-l 'tier notin (x),!other'", "--field-selector status.phase=Pending"):
        assert kubectl(f"get pods -o name {selection}") == "pod/b\n"
    assert words(kubectl("get pods -A -l tier=x --show-labels"))[1][-1] == "tier=x"
    assert kubectl("get pods --chunk-size=1 -o name --sort-by=.status.phase") == "pod/b\npod/a\n"
    assert "qosClass: BestEffort" in kubectl("get pod a -o yaml")
    assert "field label not supported: spec.x" in kubectl.stderr_of_failure("get pods --field-selector spec.x=1")
    assert kubectl.stderr_of_failure("get pod c") == 'Error from server (NotFound): pods "c" not found\n'
    assert "Insufficient cpu" in kubectl("describe pod b").partition("Events:")[2]
    assert "FailedScheduling" in kubectl("events --for pod/b")


def test_get_watches(kubectl):
    kubectl("run first --image=app")
    with subprocess.Popen([*kubectl.command, "get", "pods", "-w"], stdout=subprocess.PIPE, text=True) as watch:
        try:
            assert watch.stdout.readline().split() == ["NAME", "READY", "STATUS", "RESTARTS", "AGE"]
            kubectl("run second --image=app")
            assert any(line.split()[:3] == ["second", "1/1", "Running"] for line in watch.stdout)
        finally:
            watch.kill()


def test_apply(kubectl):
    first = web(nodeSelector={"kubernetes.io/os": "linux"})
    first["spec"]["template"]["spec"]["containers"].append({"name": "side", "image": "side:1"})
    assert kubectl("apply --dry-run=server -f -", first) == "deployment.apps/web created (server dry run)\n"
    assert kubectl.json("deployments")["items"] == []
    assert kubectl("apply -f -", first) == "deployment.apps/web created\n"
    assert kubectl("apply -f -", first) == "deployment.apps/web unchanged\n"
    assert kubectl("apply -f -", web()) == "deployment.apps/web configured\n"
    spec = kubectl.json("deployment web")["spec"]["template"]["spec"]
    assert "nodeSelector" not in spec
    assert [container["name"] for container in spec["containers"]] == ["app"]
    kubectl("apply --dry-run=server -f -", web(7))
    assert kubectl.json("deployment web")["spec"]["replicas"] == 2
    assert 'unknown field "spec.template.spec.bogus"' in kubectl.stderr_of_failure("apply -f -", web(bogus=1))
    assert kubectl.stderr_of_failure("apply -f -", web(-1)).startswith(
        'The Deployment "web" is invalid: spec.replicas: '
    )
    assert "Did you mean 500Mi?" in kubectl.run_unchecked("apply -f -", pod("tiny", memory="500m")).stderr
    listed = {"apiVersion": "v1", "kind": "List", "items": [thing("v1", "ConfigMap", "c", data={"a": "b"})]}
    assert kubectl("create -f -", listed) == "configmap/c created\n"


def test_server_side_apply_removes_only_what_its_manager_left_out(kubectl):
    first = web(nodeSelector={"a": "b"})
    first["spec"]["template"]["spec"]["containers"].append({"name": "side", "image": "side:1"})
    assert kubectl("apply --server-side -f -", first) == "deployment.apps/web serverside-applied\n"
    containers = kubectl.json("deployment web")["spec"]["template"]["spec"]["containers"]
    assert [container["name"] for container in containers] == ["app", "side"]
    kubectl("set env deployment/web -c app A=1")
    kubectl("apply --server-side -f -", web(3))
    spec = kubectl.json("deployment web")["spec"]
    [container] = spec["template"]["spec"]["containers"]
    assert spec["replicas"] == 3
    assert "nodeSelector" not in spec["template"]["spec"]
    assert container["env"][0]["name"] == "A"


def test_create_commands_whose_bodies_are_protobuf(kubectl):
    kubectl("create deployment d --image=app:2 --replicas=0 --port=80 -- sleep 1")
    spec = kubectl.json("deployment d")["spec"]
    [container] = spec["template"]["spec"]["containers"]
    assert spec["replicas"] == 0
    assert container["command"] == ["sleep", "1"]
    assert container["ports"] == [{"containerPort": 80, "protocol": "TCP"}]
    kubectl("create priorityclass low --value=-5 --preemption-policy=Never")
    assert words(kubectl("get priorityclass low"))[1][:3] == ["low", "-5", "false"]
    kubectl("create pdb p --selector='app in (d)' --max-unavailable=0")
    kubectl("create pdb q --selector=app=e --min-available=50%")
    assert [row[:3] for row in words(kubectl("get pdb"))[1:]] == [["p", "N/A", "0"], ["q", "50%", "N/A"]]
    kubectl("create job j --image=app")
    for line in (
        "configmap c --from-literal=a=b",
        "secret generic s --from-literal=a=b",
        "serviceaccount s",
        "service clusterip s --tcp=80:http",
    ):
        kubectl(f"create {line}")
    assert kubectl.json("secret s")["data"] == {"a": "Yg=="}
    kubectl("create quota q --hard=pods=1,requests.cpu=1500m")
    assert ["requests.cpu", "0", "1500m"] in words(kubectl("describe quota q"))
    assert "(Forbidden)" in kubectl.stderr_of_failure("apply -f -", pod("over", cpu=2))
    assert "kubectl apply" in kubectl.stderr_of_failure("create role r --verb=get --resource=pods")
    assert "job.batch/j" in kubectl("get all")


def test_autoscalers_cron_jobs_and_the_demand_in_top(kubectl):
    kubectl("create deployment web --image=x --replicas=2")
    kubectl("autoscale deployment web --min=2 --max=6 --cpu=50%")
    kubectl("annotate deployment web schedlab/cpu-demand=3")
    kubectl("create cronjob nightly --image=x --schedule=@yearly")
    kubectl("create job now --from=cronjob/nightly")
    assert words(kubectl("get hpa"))[1][:6] == ["web", "Deployment/web", "cpu:", "<unknown>/50%", "2", "6"]
    assert words(kubectl("get cronjobs"))[1][:6] == ["nightly", "@yearly", "<none>", "False", "0", "<none>"]
    kubectl("rollout status deployment web")
    assert [row[1] for row in words(kubectl("top pods -l app=web"))[1:]] == ["1500m"] * 2


def test_patch_scale_and_roll_out(kubectl):
    kubectl("apply -f -", web())
    kubectl('patch deployment web -p \'{"spec": {"replicas": 3}}\'')
    kubectl('patch deployment web --type=merge -p \'{"metadata": {"labels": {"a": "b"}}}\'')
    kubectl('patch deployment web --type=json -p \'[{"op": "remove", "path": "/metadata/labels/a"}]\'')
    assert "Expected replicas to be 9, was 3" in kubectl.stderr_of_failure(
        "scale deployment web --current-replicas=9 --replicas=1"
    )
    kubectl("scale deployment web --current-replicas=3 --replicas=4")
    for change, image in (
        ("set image deployment/web app=app:2", "app:2"),
        ("rollout undo deployment/web", "app:1"),
        ("rollout restart deployment/web", "app:1"),
    ):
        kubectl(change)
        assert kubectl("rollout status deployment/web").endswith("successfully rolled out\n")
        assert kubectl.json("deployment web")["spec"]["template"]["spec"]["containers"][0]["image"] == image
    assert re.findall(r"^\d+", kubectl("rollout history deployment/web"), re.M) == ["2", "3", "4"]
    eventually(lambda: [row[1:] for row in words(kubectl("top pods"))[1:]] == [["100m", "64Mi"]] * 4)


@pytest.mark.parametrize(
    ("cascade", "pods_left", "replica_sets_left"), [("background", 0, 0), ("foreground", 0, 0), ("orphan", 2, 1)]
)
def test_delete(kubectl, cascade, pods_left, replica_sets_left):
    kubectl("apply -f -", web())
    kubectl("wait --for=condition=Available deployment/web")
    assert kubectl(f"delete deployment web --cascade={cascade}").startswith('deployment.apps "web" deleted')
    eventually(lambda: len(kubectl.json("pods")["items"]) == pods_left, 30 if cascade == "background" else 0)
    owners = [obj["metadata"].get("ownerReferences") for obj in kubectl.json("replicasets")["items"]]
    assert owners == [None] * replica_sets_left


def test_working_on_nodes(kubectl):
    kubectl("label node n-1 disk=ssd")
    kubectl("apply -f -", pod("p", cpu=1, nodeSelector={"disk": "ssd"}))
    kubectl("wait --for=condition=Ready pod/p")
    eventually(lambda: ["cpu", "1", "(25%)", "0", "(0%)"] in words(kubectl("describe node n-1")))
    assert words(kubectl("top node n-1"))[1][:3] == ["n-1", "1000m", "25%"]
    kubectl("cordon n-1")
    assert words(kubectl("get node n-1"))[1][1::3] == ["Ready,SchedulingDisabled", "v1.34.3"]
    kubectl("uncordon n-1")
    assert "runs no containers" in kubectl.stderr_of_failure("logs p")
    assert "runs no containers" in kubectl.stderr_of_failure("exec p -- ls")
    kubectl("taint node n-1 repair=true:NoExecute")
    kubectl("wait --for=delete pod/p")
    kubectl("taint node n-1 repair-")
    assert "taints" not in kubectl.json("node n-1")["spec"]


def test_custom_resources(kubectl):
    spec = {
        "group": "example.com",
        "scope": "Namespaced",
        "names": {"kind": "Mouse", "plural": "mice"},
        "versions": [{"name": "v1"}],
    }
    kubectl("apply -f -", thing("apiextensions.k8s.io/v1", "CustomResourceDefinition", "mice.example.com", spec=spec))
    kubectl("apply -f -", thing("example.com/v1", "Mouse", "m", spec={"tail": 1}))
    assert kubectl.json("mice m")["spec"] == {"tail": 1}


def test_patching_the_resize_subresource(kubectl):
    def patch(requests):
        change = '{"spec":{"containers":[{"name":"app","resources":{"requests":' + requests + "}}]}}"
        return f"patch pod p --subresource resize -p '{change}'"

    kubectl("apply -f -", pod("p", "100m", "64Mi"))
    kubectl("wait pod/p --for=condition=Ready")
    assert kubectl(patch('{"cpu":"200m"}')) == "pod/p patched\n"
    kubectl("wait pod/p --for=jsonpath={.status.containerStatuses[0].resources.requests.cpu}=200m")
    assert "resource requests cannot be removed" in kubectl.stderr_of_failure(patch('{"cpu":null}'))
