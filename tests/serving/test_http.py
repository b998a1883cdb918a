"""The REST API as any client meets it."""

import copy
import json
import signal
import socket
import stat
import subprocess
from random import Random

import kubernetes
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.lab import COMMAND, Finished, command, node, pod, pod_spec, pool, priority_class, thing, workload
from tests.scenarios.test_faults import fault
from tests.serving.served import eventually, serving

PODS = "/api/v1/namespaces/default/pods"
MERGE, STRATEGIC, JSON_PATCH = (f"application/{kind}-patch+json" for kind in ("merge", "strategic-merge", "json"))
NODES = [pool(2, cpu=4, podStartup="50ms")]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("serve"), nodes=NODES, timeline=[{"apply": [pod("first")]}]) as served:
        yield served


def test_only_its_owner_gets_in(served):
    assert stat.S_IMODE(served.kubeconfig.stat().st_mode) == 0o600
    for path in (PODS, "/metrics", "/version", "/healthz"):
        assert served.ask("GET", path)[0] == 200
        for offered in ("", "Bearer wrong", "Bearer é".encode()):
            assert served.ask("GET", path, Authorization=offered)[1]["reason"] == "Unauthorized"


def test_the_official_python_client_lists_creates_and_watches(served):
    with kubernetes.config.new_client_from_config(str(served.kubeconfig)) as client:
        core, apps = kubernetes.client.CoreV1Api(client), kubernetes.client.AppsV1Api(client)
        assert kubernetes.client.VersionApi(client).get_code().minor == "34"
        assert [each.status.node_info.kubelet_version for each in core.list_node().items] == ["v1.34.3"] * 2
        apps.create_namespaced_daemon_set("default", workload("DaemonSet", "py", pod_spec()))
        apps.create_namespaced_deployment("default", workload("Deployment", "web", pod_spec()))
        assert apps.patch_namespaced_deployment_scale("web", "default", {"spec": {"replicas": 2}}).spec.replicas == 2
        running = set()
        for event in kubernetes.watch.Watch().stream(
            core.list_namespaced_pod, "default", label_selector="app=web", timeout_seconds=30
        ):
            running |= {event["object"].metadata.name} if event["object"].status.phase == "Running" else set()
            if len(running) == 2:
                break
        first = core.list_namespaced_pod("default", label_selector="app=web", limit=1)
        rest = core.list_namespaced_pod("default", label_selector="app=web", _continue=first.metadata._continue)
        assert [each.metadata.name for each in first.items + rest.items] == sorted(running)
        assert "Scheduled" in {each.reason for each in core.list_namespaced_event("default").items}


def test_metrics_have_the_schedulers_names(tmp_path):
    timeline = [{"load": {"replicas": 10, "requests": {"cpu": 1}}}]
    with serving(tmp_path, nodes=NODES, scheduler={"shards": 2, "conflicts": "apiserver"}, timeline=timeline) as served:

        def total(name, **labels):
            samples = (
                each
                for family in text_string_to_metric_families(served.ask("GET", "/metrics")[1])
                for each in family.samples
            )
            found = [each for each in samples if each.name == name and labels.items() <= each.labels.items()]
            return sum(each.value for each in found if each.labels["shard"] in "01")

        eventually(lambda: total("scheduler_pending_pods", queue="unschedulable") == 2)
        eventually(lambda: total("scheduler_schedule_attempts_total", result="scheduled") == 8)
        assert total("scheduler_pod_scheduling_sli_duration_seconds_count") == 8
        assert total("scheduler_schedule_attempts_total", result="unschedulable") >= 2
        assert total("scheduler_queue_incoming_pods_total", event="PodAdd") == 10


BAD = {
    "not JSON": (400, "POST", PODS, b"{"),
    "not an object": (400, "POST", PODS, []),
    "another kind": (400, "POST", PODS, node("x")),
    "another namespace": (400, "POST", PODS, pod("x", namespace="other")),
    "no containers": (422, "POST", PODS, thing("v1", "Pod", "x", spec={})),
    "a taken name": (409, "POST", PODS, pod("first")),
    "a huge number": (400, "POST", PODS, pod("x", priority=2**70)),
    "deep nesting": (400, "POST", PODS, b"[" * 100_000),
    "too large": (413, "POST", PODS, b" " * (3 * 2**20 + 1)),
    "broken protobuf": (400, "POST", PODS, b"k8s\0\xff\xff", "application/vnd.kubernetes.protobuf"),
    "a YAML bomb": (
        413,
        "POST",
        PODS,
        "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9 if n else 1}]\n" for n in range(30)).encode(),
        "application/yaml",
    ),
    "a form": (415, "POST", PODS, b"a=b", "application/x-www-form-urlencoded"),
    "a patch of no type": (415, "PATCH", f"{PODS}/first", {}),
    "a renaming patch": (400, "PATCH", f"{PODS}/first", {"metadata": {"name": "second"}}, MERGE),
    "an item without its key": (400, "PATCH", f"{PODS}/first", {"spec": {"containers": [{}]}}, STRATEGIC),
    "a failed test": (422, "PATCH", f"{PODS}/first", [{"op": "test", "path": "/kind", "value": 1}], JSON_PATCH),
    "a stale version": (409, "PATCH", f"{PODS}/first", {"metadata": {"resourceVersion": "1"}}, MERGE),
    "an unknown phase": (422, "PATCH", f"{PODS}/first/status", {"status": {"phase": "Asleep"}}, MERGE),
    "a binding to nowhere": (422, "POST", f"{PODS}/first/binding", {"metadata": {"name": "first"}}),
    "a bad selector": (400, "GET", f"{PODS}?labelSelector=a%20b"),
    "a bad limit": (400, "GET", f"{PODS}?limit=x"),
    "a bad version": (400, "GET", f"{PODS}?watch=1&resourceVersion=x"),
    "an old page": (410, "GET", f"{PODS}?continue=999-1"),
    "an unknown resource": (404, "GET", "/apis/apps/v1/things"),
    "a wrong method": (405, "PUT", PODS, {}),
}


@pytest.mark.parametrize("case", BAD.values(), ids=BAD)
def test_a_bad_request_gets_its_status(served, case):
    code, *request = case
    status, body = served.ask(*request[:3], **({"Content_Type": request[3]} if request[3:] else {}))
    assert (status, body["kind"], body["code"]) == (code, "Status", code), body


def test_noise_on_the_port_harms_nothing(served):
    for wrap in (lambda link: link, lambda link: served.trust.wrap_socket(link, server_hostname="127.0.0.1")):
        with socket.create_connection(("127.0.0.1", served.port)) as plain, wrap(plain) as link:
            link.sendall(b"\0\xffGET / HTTP/9\r\n\r\n")
            assert b" 200 " not in link.recv(100)
    assert served.ask("GET", "/readyz") == (200, "ok")


def places(value, path=()):
    yield path
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield from places(value[key], (*path, key))


ODD = [None, "", "x", "-1", -1, 0, 2**62, 1.5, True, [], [None], ["x"], [{}], {}, {"x": None}, {"x": "y"}]


def fuzz(served, seed, rounds):
    """Every field of what the server holds is replaced, in turn, by something odd."""
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    for path, obj in {
        "apis/apps/v1/namespaces/default/deployments": workload("Deployment", "d", pod_spec(1)),
        "apis/apps/v1/namespaces/default/statefulsets": workload(
            "StatefulSet", "s", pod_spec(), volumeClaimTemplates=[{"metadata": {"name": "v"}, "spec": claim}]
        ),
        "apis/apps/v1/namespaces/default/daemonsets": workload("DaemonSet", "ds", pod_spec()),
        "apis/batch/v1/namespaces/default/jobs": thing(
            "batch/v1", "Job", "j", spec={"template": {"spec": pod_spec(restartPolicy="Never")}}
        ),
        "apis/policy/v1/namespaces/default/poddisruptionbudgets": thing(
            "policy/v1", "PodDisruptionBudget", "b", spec={"selector": {}, "minAvailable": 1}
        ),
        "api/v1/namespaces/default/resourcequotas": thing("v1", "ResourceQuota", "q", spec={"hard": {"pods": 40}}),
        "api/v1/namespaces/default/services": thing(
            "v1", "Service", "s", spec={"selector": {"app": "d"}, "ports": [{"port": 1}]}
        ),
        "apis/scheduling.k8s.io/v1/priorityclasses": priority_class("p", 1),
    }.items():
        assert served.ask("POST", f"/{path}", obj)[0] == 201
    eventually(lambda: len(served.items(f"{PODS}?fieldSelector=status.phase=Running")) == 5)
    roots = {"api/v1": "pods nodes namespaces events resourcequotas services"}
    roots["api/v1"] += " persistentvolumes persistentvolumeclaims"
    roots |= {
        "apis/apps/v1": "deployments replicasets statefulsets daemonsets",
        "apis/batch/v1": "jobs",
        "apis/policy/v1": "poddisruptionbudgets",
    }
    roots |= {
        "apis/coordination.k8s.io/v1": "leases",
        "apis/scheduling.k8s.io/v1": "priorityclasses",
        "apis/storage.k8s.io/v1": "storageclasses",
    }
    random, accepted = Random(seed), 0
    for _ in range(rounds):
        root, plural = random.choice([(root, plural) for root, plurals in roots.items() for plural in plurals.split()])
        if not (objects := served.items(f"/{root}/{plural}")):
            continue
        metadata = (obj := random.choice(objects))["metadata"]
        scope = f"/namespaces/{metadata['namespace']}" if "namespace" in metadata else ""
        url = f"/{root}{scope}/{plural}/{metadata['name']}"
        del metadata["resourceVersion"]
        *parents, last = path = random.choice(list(places(obj))[1:])
        holder = obj = copy.deepcopy(obj)
        for step in parents:
            holder = holder[step]
        holder[last] = random.choice(ODD)
        status, body = served.ask("PUT", url + "/status" * (path[0] == "status"), obj)
        assert status < 500, (url, path, holder[last], body)
        accepted += status == 200
        assert served.ask("GET", f"/{root}/{plural}", Accept="application/json;as=Table")[0] == 200, (
            url,
            path,
            holder[last],
        )
    assert accepted > rounds // 10


def test_odd_values_in_any_field_harm_nothing(tmp_path):
    with serving(tmp_path, nodes=NODES, scheduler={"shards": 2}, apiserver={"latency": 0}) as served:
        fuzz(served, 0, 300)


def test_a_watch_resumes_or_says_that_it_is_too_old(tmp_path):
    with serving(tmp_path, apiserver={"watchHistory": 2}) as served:
        versions = [
            served.ask("POST", "/api/v1/nodes", node(name))[1]["metadata"]["resourceVersion"] for name in "abcd"
        ]
        with served.opened("GET", f"/api/v1/nodes?watch=1&resourceVersion={versions[0]}") as reply:
            assert (reply.status, json.loads(reply.read())["object"]["code"]) == (200, 410)
        with served.opened("GET", "/api/v1/namespaces?watch=1&timeoutSeconds=1&allowWatchBookmarks=true") as reply:
            assert [json.loads(line)["type"] for line in reply] == ["ADDED"] * 4 + ["BOOKMARK"]


def test_a_stalled_watcher_is_dropped(tmp_path):
    load = {"replicas": 0, "annotations": {"padding": "x" * 4000}}
    unlimited = {"qps": "unlimited"}
    nodes = [pool(60, podStartup=0)]
    with serving(
        tmp_path, speed=10, nodes=nodes, scheduler=unlimited, controllers=unlimited, timeline=[{"load": load}]
    ) as served:
        with served.opened("GET", f"{PODS}?watch=1") as stalled:
            served.ask(
                "PATCH",
                "/apis/apps/v1/namespaces/default/deployments/load-0/scale",
                {"spec": {"replicas": 5000}},
                Content_Type=MERGE,
            )
            eventually(lambda: served.items("/apis/apps/v1/deployments")[0]["status"].get("readyReplicas") == 5000)
            assert 10_000 <= sum(1 for _ in stalled) < 15_000
        assert "apiserver_terminated_watchers_total 1.0" in served.ask("GET", "/metrics")[1]


@pytest.mark.parametrize("runtime", ["sim", "grpc", "ray"])
def test_it_serves_on_every_runtime_and_across_a_crash(tmp_path, runtime):
    with serving(tmp_path, f"--runtime={runtime}", nodes=NODES, timeline=[fault(3, "crash", "apiserver", 1)]) as served:
        assert served.ask("POST", PODS, pod("kept"))[0] == 201
        eventually(lambda: served.ask("GET", "/readyz")[0] == 503)
        eventually(lambda: served.ask("GET", "/readyz")[0] == 200)
        eventually(lambda: served.ask("GET", f"{PODS}/kept")[1]["status"]["phase"] == "Running")
        served.process.send_signal(signal.SIGINT)
        served.process.wait()
    run = Finished(tmp_path / "out")
    assert (run["endedBy"], list(run.objects("Pod")), served.kubeconfig.exists()) == ("stop", ["kept"], False)


def test_other_files_are_never_overwritten(served, tmp_path):
    (tmp_path / "mine").write_text("clusters: []")
    for path, why in {
        "mine": "did not write it",
        ".kube/config": "never touches",
        served.kubeconfig: "is using it",
    }.items():
        done = command("serve", f"--kubeconfig={path}", cwd=tmp_path, HOME=str(tmp_path))
        assert (done.returncode, why in done.stderr) == (2, True)
    assert [path.name for path in tmp_path.iterdir()] == ["mine"]


def test_what_a_killed_run_left_is_replaced(tmp_path):
    with subprocess.Popen([*COMMAND, "serve", "--kubeconfig=kubeconfig"], cwd=tmp_path) as process:
        eventually((tmp_path / "kubeconfig").exists)
        process.kill()
    assert (
        command("serve", "--kubeconfig=kubeconfig", "--set=duration=0.1", "--set=expect=[]", cwd=tmp_path).returncode
        == 0
    )
