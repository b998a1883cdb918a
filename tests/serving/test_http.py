"""These tests use the REST API over HTTP, as any client would."""

import copy
import json
import signal
import socket
import stat
import subprocess
import time
from http.client import IncompleteRead
from random import Random

import kubernetes
import pytest
from prometheus_client.parser import text_string_to_metric_families

from apiserver_fake.rest.watch import WRITE_TIMEOUT_S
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


def test_every_path_needs_the_token_that_only_the_owner_can_read(served):
    assert stat.S_IMODE(served.kubeconfig.stat().st_mode) == 0o600
    for path in (PODS, "/metrics", "/version", "/healthz"):
        assert served.request("GET", path)[0] == 200
        for offered in ("", "Bearer wrong", "Bearer é".encode()):
            assert served.request("GET", path, Authorization=offered)[1]["reason"] == "Unauthorized"


def test_the_official_python_client_lists_creates_and_watches(served):
    with kubernetes.config.new_client_from_config(str(served.kubeconfig)) as client:
        core, apps = kubernetes.client.CoreV1Api(client), kubernetes.client.AppsV1Api(client)
        assert kubernetes.client.VersionApi(client).get_code().minor == "34"
        assert [item.status.node_info.kubelet_version for item in core.list_node().items] == ["v1.34.3"] * 2
        apps.create_namespaced_daemon_set("default", workload("DaemonSet", "py", pod_spec()))
        apps.create_namespaced_deployment("default", workload("Deployment", "web", pod_spec()))
        assert apps.patch_namespaced_deployment_scale("web", "default", {"spec": {"replicas": 2}}).spec.replicas == 2
        running = set()
        for event in kubernetes.watch.Watch().stream(
            core.list_namespaced_pod, "default", label_selector="app=web", timeout_seconds=30
        ):
            if event["object"].status.phase == "Running":
                running.add(event["object"].metadata.name)
            if len(running) == 2:
                break
        first = core.list_namespaced_pod("default", label_selector="app=web", limit=1)
        rest = core.list_namespaced_pod("default", label_selector="app=web", _continue=first.metadata._continue)
        assert [item.metadata.name for item in first.items + rest.items] == sorted(running)
        assert "Scheduled" in {event.reason for event in core.list_namespaced_event("default").items}


def test_metrics_have_the_schedulers_names(tmp_path):
    timeline = [{"load": {"replicas": 10, "requests": {"cpu": 1}}}]
    with serving(tmp_path, nodes=NODES, scheduler={"shards": 2, "conflicts": "apiserver"}, timeline=timeline) as served:

        def total(name, **labels):
            families = text_string_to_metric_families(served.request("GET", "/metrics")[1])
            samples = [sample for family in families for sample in family.samples if sample.name == name]
            matching = [sample for sample in samples if labels.items() <= sample.labels.items()]
            return sum(sample.value for sample in matching if sample.labels["shard"] in "01")

        eventually(lambda: total("scheduler_pending_pods", queue="unschedulable") == 2)
        eventually(lambda: total("scheduler_schedule_attempts_total", result="scheduled") == 8)
        assert total("scheduler_pod_scheduling_sli_duration_seconds_count") == 8
        assert total("scheduler_schedule_attempts_total", result="unschedulable") >= 2
        assert total("scheduler_queue_incoming_pods_total", event="PodAdd") == 10


#: Each case has the expected code, the method and the path, and may have a body and a content type.
BAD_REQUESTS = {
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


@pytest.mark.parametrize("case", BAD_REQUESTS.values(), ids=BAD_REQUESTS)
def test_a_bad_request_gets_its_status(served, case):
    code, *request = case
    headers = {"Content_Type": request[3]} if len(request) > 3 else {}
    status, body = served.request(*request[:3], **headers)
    assert status == code, body
    assert body["kind"] == "Status"
    assert body["code"] == code


def test_the_server_survives_bytes_that_are_not_http(served):
    for wrap in (
        lambda connection: connection,
        lambda connection: served.tls_context.wrap_socket(connection, server_hostname="127.0.0.1"),
    ):
        with socket.create_connection(("127.0.0.1", served.port)) as plain, wrap(plain) as connection:
            connection.sendall(b"\0\xffGET / HTTP/9\r\n\r\n")
            assert b" 200 " not in connection.recv(100)
    assert served.request("GET", "/readyz") == (200, "ok")


def field_paths(value, path=()):
    """Yield the path of `value` and of everything inside it."""
    yield path
    if isinstance(value, dict):
        for key, member in value.items():
            yield from field_paths(member, (*path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from field_paths(item, (*path, index))


ODD_VALUES = [None, "", "x", "-1", -1, 0, 2**62, 1.5, True, [], [None], ["x"], [{}], {}, {"x": None}, {"x": "y"}]


def fuzz(served, seed, rounds):
    """In each round, replace a random field of a random stored object with an odd value."""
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
        assert served.request("POST", f"/{path}", obj)[0] == 201
    eventually(lambda: len(served.items(f"{PODS}?fieldSelector=status.phase=Running")) == 5)
    roots = {
        "api/v1": "pods nodes namespaces events resourcequotas services persistentvolumes persistentvolumeclaims",
        "apis/apps/v1": "deployments replicasets statefulsets daemonsets",
        "apis/batch/v1": "jobs",
        "apis/policy/v1": "poddisruptionbudgets",
        "apis/coordination.k8s.io/v1": "leases",
        "apis/scheduling.k8s.io/v1": "priorityclasses",
        "apis/storage.k8s.io/v1": "storageclasses",
    }
    random = Random(seed)
    accepted = 0
    for _ in range(rounds):
        root, plural = random.choice([(root, plural) for root, plurals in roots.items() for plural in plurals.split()])
        if not (objects := served.items(f"/{root}/{plural}")):
            continue
        obj = random.choice(objects)
        metadata = obj["metadata"]
        scope = f"/namespaces/{metadata['namespace']}" if "namespace" in metadata else ""
        url = f"/{root}{scope}/{plural}/{metadata['name']}"
        del metadata["resourceVersion"]
        *parents, last = path = random.choice(list(field_paths(obj))[1:])
        parent = obj = copy.deepcopy(obj)
        for step in parents:
            parent = parent[step]
        parent[last] = random.choice(ODD_VALUES)
        if path[0] == "status":
            url += "/status"
        status, body = served.request("PUT", url, obj)
        assert status < 500, (url, path, parent[last], body)
        if status == 200:
            accepted += 1
        table_status, _ = served.request("GET", f"/{root}/{plural}", Accept="application/json;as=Table")
        assert table_status == 200, (url, path, parent[last])
    assert accepted > rounds // 10


def test_odd_values_in_any_field_cause_no_server_error(tmp_path):
    with serving(tmp_path, nodes=NODES, scheduler={"shards": 2}, apiserver={"latency": 0}) as served:
        fuzz(served, 0, 300)


def test_a_watch_resumes_or_says_that_it_is_too_old(tmp_path):
    with serving(tmp_path, apiserver={"watchHistory": 2}) as served:
        versions = [
            served.request("POST", "/api/v1/nodes", node(name))[1]["metadata"]["resourceVersion"] for name in "abcd"
        ]
        with served.open_request("GET", f"/api/v1/nodes?watch=1&resourceVersion={versions[0]}") as reply:
            assert reply.status == 200
            assert json.loads(reply.read())["object"]["code"] == 410
        with served.open_request(
            "GET", "/api/v1/namespaces?watch=1&timeoutSeconds=1&allowWatchBookmarks=true"
        ) as reply:
            assert [json.loads(line)["type"] for line in reply] == ["ADDED"] * 4 + ["BOOKMARK"]


def test_a_stalled_watcher_is_dropped(tmp_path):
    load = {"replicas": 0, "annotations": {"padding": "x" * 4000}}
    unlimited = {"qps": "unlimited"}
    nodes = [pool(60, podStartup=0)]
    with serving(
        tmp_path, speed=10, nodes=nodes, scheduler=unlimited, controllers=unlimited, timeline=[{"load": load}]
    ) as served:
        with served.open_request("GET", f"{PODS}?watch=1") as stalled:
            stalled_at = time.monotonic()
            served.request(
                "PATCH",
                "/apis/apps/v1/namespaces/default/deployments/load-0/scale",
                {"spec": {"replicas": 5000}},
                Content_Type=MERGE,
            )
            eventually(lambda: served.items("/apis/apps/v1/deployments")[0]["status"].get("readyReplicas") == 5000)
            try:
                assert 10_000 <= sum(1 for _ in stalled) < 15_000
            except (IncompleteRead, ConnectionResetError):
                # Only on a busy machine can the server's write timeout cut the connection before the client reads.
                if time.monotonic() - stalled_at < WRITE_TIMEOUT_S:
                    raise
        assert "apiserver_terminated_watchers_total 1.0" in served.request("GET", "/metrics")[1]


@pytest.mark.parametrize("runtime", ["sim", "grpc", "ray"])
def test_it_serves_on_every_runtime_and_across_a_crash(tmp_path, runtime):
    with serving(tmp_path, f"--runtime={runtime}", nodes=NODES, timeline=[fault(3, "crash", "apiserver", 1)]) as served:
        assert served.request("POST", PODS, pod("kept"))[0] == 201
        eventually(lambda: served.request("GET", "/readyz")[0] == 503)
        eventually(lambda: served.request("GET", "/readyz")[0] == 200)
        eventually(lambda: served.request("GET", f"{PODS}/kept")[1]["status"]["phase"] == "Running")
        served.process.send_signal(signal.SIGINT)
        served.process.wait()
    run = Finished(tmp_path / "out")
    assert run["endedBy"] == "stop"
    assert list(run.objects("Pod")) == ["kept"]
    assert not served.kubeconfig.exists()


def test_other_files_are_never_overwritten(served, tmp_path):
    (tmp_path / "mine").write_text("clusters: []")
    for path, why in {
        "mine": "did not write it",
        ".kube/config": "never touches",
        served.kubeconfig: "is using it",
    }.items():
        result = command("serve", f"--kubeconfig={path}", cwd=tmp_path, HOME=str(tmp_path))
        assert result.returncode == 2
        assert why in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["mine"]


def test_the_kubeconfig_of_a_killed_run_is_replaced(tmp_path):
    with subprocess.Popen([*COMMAND, "serve", "--kubeconfig=kubeconfig"], cwd=tmp_path) as process:
        eventually((tmp_path / "kubeconfig").exists)
        process.kill()
    result = command("serve", "--kubeconfig=kubeconfig", "--set=duration=0.1", "--set=expect=[]", cwd=tmp_path)
    assert result.returncode == 0
