"""Runs a whole real control plane on loopback: etcd, the API server, the scheduler and the controllers."""

import contextlib
import json
import os
import secrets
import socket
import ssl
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path

import trustme
from prometheus_client.parser import text_string_to_metric_families

from kube_model.objects import Obj
from schedlab.real.binaries import APISERVER, CONTROLLER_MANAGER, ETCD, SCHEDULER, Binary
from schedlab.real.process import Process
from schedlab.serving.kubeconfig import Kubeconfig
from schedlab.serving.web_thread import HOST
from schedlab_actors.runtime import RuntimeFailed

PROGRAMS = (ETCD, APISERVER, SCHEDULER, CONTROLLER_MANAGER)
#: Kubernetes's own components ask for this format.
PROTOBUF = "application/vnd.kubernetes.protobuf"
#: This rate is so high that no client waits for its own limit.
_QPS = 10_000
_TIMEOUT_S = 60.0
_POLL_S = 0.05
_MEMORY_FOLDER = "/dev/shm"


class Plane:
    def __init__(self, binaries: Mapping[str, Binary], folder: Path) -> None:
        self.processes: dict[str, Process] = {}
        self._binaries = binaries
        self._folder = folder
        self._token = secrets.token_hex()
        self._authority = trustme.CA()
        self._port, self._etcd_port, self._peer_port = _free_ports(3)
        self._connection = self.connect()

    def start_storage_and_server(self) -> None:
        folder = self._folder
        certificate = self._authority.issue_cert(HOST)
        certificate.private_key_pem.write_to_path(folder / "server.key")
        certificate.cert_chain_pems[0].write_to_path(folder / "server.crt")
        (folder / "tokens.csv").write_text(f"{self._token},admin,1,system:masters\n")
        etcd, peer = (f"http://{HOST}:{port}" for port in (self._etcd_port, self._peer_port))
        self._start(
            ETCD,
            data_dir=folder / "etcd",
            listen_client_urls=etcd,
            advertise_client_urls=etcd,
            listen_peer_urls=peer,
            initial_advertise_peer_urls=peer,
            initial_cluster=f"default={peer}",
        )
        self._start(
            APISERVER,
            etcd_servers=etcd,
            bind_address=HOST,
            advertise_address=HOST,
            secure_port=self._port,
            tls_cert_file=folder / "server.crt",
            tls_private_key_file=folder / "server.key",
            token_auth_file=folder / "tokens.csv",
            service_account_issuer="schedlab",
            service_account_key_file=folder / "server.crt",
            service_account_signing_key_file=folder / "server.key",
            service_cluster_ip_range="10.96.0.0/16",
            endpoint_reconciler_type="none",
            disable_admission_plugins="ServiceAccount,TaintNodesByCondition",
        )
        self.wait_until(self._is_ready, "the API server to start")

    def start_scheduler_and_controllers(self) -> None:
        kubeconfig = self._folder / "kubeconfig"
        Kubeconfig(kubeconfig).write(self._port, self._authority.cert_pem.bytes(), "admin", self._token)
        shared = {"kubeconfig": kubeconfig, "secure_port": 0, "leader_elect": "false"}
        shared |= {"kube_api_qps": _QPS, "kube_api_burst": 2 * _QPS}
        self._start(SCHEDULER, **shared, vmodule="schedule_one=2")
        self._start(CONTROLLER_MANAGER, **shared, controllers="deployment,replicaset")

    def connect(self) -> HTTPSConnection:
        trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._authority.configure_trust(trust)
        return HTTPSConnection(HOST, self._port, context=trust, timeout=_TIMEOUT_S)

    def headers(self, accept: str = PROTOBUF) -> dict[str, str]:
        return {"Authorization": f"Bearer {self._token}", "Accept": accept}

    def call(self, method: str, path: str, body: Obj | None = None, accept: str = PROTOBUF) -> bytes:
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = self.headers(accept) | {"Content-Type": content_type}
        self._connection.request(method, path, json.dumps(body) if body else None, headers)
        response = self._connection.getresponse()
        text = response.read()
        if response.status >= 400:
            raise RuntimeFailed(f"the real API server answered {method} {path} with {response.status}: {text[:300]!r}")
        return text

    def metrics_text(self) -> str:
        return self.call("GET", "/metrics", accept="text/plain").decode()

    def cpu_seconds(self) -> float:
        """Return the CPU time that the API server and etcd have used so far."""
        with contextlib.closing(HTTPConnection(HOST, self._etcd_port, timeout=_TIMEOUT_S)) as etcd:
            etcd.request("GET", "/metrics")
            texts = etcd.getresponse().read().decode(), self.metrics_text()
        return sum(metric_total(text, "process_cpu_seconds_total") for text in texts)

    def wait_until(self, is_done: Callable[[], bool], what: str, timeout_s: float = _TIMEOUT_S) -> None:
        deadline = time.monotonic() + timeout_s
        while not is_done():
            for name, process in self.processes.items():
                if process.exit_status is not None:
                    raise RuntimeFailed("\n".join([f"{name} ended. Its last lines:", *process.new_lines()[-3:]]))
            if time.monotonic() > deadline:
                raise RuntimeFailed(f"waited {timeout_s:g}s for {what}. Try again when the machine is less busy.")
            time.sleep(_POLL_S)

    def stop(self, *names: str) -> None:
        for name in names:
            self.processes.pop(name).kill()

    def close(self) -> None:
        self._connection.close()
        self.stop(*reversed(self.processes))

    def _start(self, name: str, **flags: object) -> None:
        arguments = [f"--{flag.replace('_', '-')}={value}" for flag, value in flags.items()]
        self.processes[name] = Process([self._binaries[name].path, *arguments], self._folder / f"{name}.log")

    def _is_ready(self) -> bool:
        try:
            self.call("GET", "/readyz", accept="text/plain")
            self.call("GET", "/api/v1/namespaces/default")
        except (OSError, HTTPException, RuntimeFailed):
            self._connection.close()
            return False
        return True


@contextlib.contextmanager
def new_plane(binaries: Mapping[str, Binary]) -> Iterator[Plane]:
    """Start etcd and the API server, with their files in memory if the machine has a folder for that."""
    parent = _MEMORY_FOLDER if os.path.isdir(_MEMORY_FOLDER) else None
    with (
        tempfile.TemporaryDirectory(prefix="schedlab-", dir=parent) as folder,
        contextlib.closing(Plane(binaries, Path(folder))) as plane,
    ):
        plane.start_storage_and_server()
        yield plane


def metric_total(text: str, name: str, where: Callable[[dict[str, str]], bool] = lambda labels: True) -> float:
    """Return the sum of the samples of one metric whose labels pass `where`."""
    lines = "".join(line for line in text.splitlines(keepends=True) if line.startswith(name))
    samples = (sample for family in text_string_to_metric_families(lines) for sample in family.samples)
    return sum(sample.value for sample in samples if sample.name == name and where(sample.labels))


def _free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as sockets:
        return [sockets.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]
