"""The ray runtime runs each host as an async Ray actor.

By default, Ray listens on the machine's network address, sends usage reports, and asks cloud metadata addresses which
cloud it is in. `PRIVATE_SETTINGS` and `_private_home` prevent all three. They depend on Ray's internals, so test any
change to them, or to Ray's version, inside a network namespace that has only loopback.
"""

import asyncio
import contextlib
import logging
import os
import secrets
import shutil
import signal
import site
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Coroutine, Generator, Iterator
from pathlib import Path
from typing import Any, TypeVar

PRIVATE_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "off",  # Otherwise Ray sends one report to say that reports are off.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Listen on loopback only. This works on Linux too.
}
os.environ.update(PRIVATE_SETTINGS)  # Ray reads these when it is imported.

import msgspec
import psutil
import ray
from ray._private.authentication_test_utils import reset_auth_token_state
from ray.cluster_utils import Cluster
from ray.exceptions import RayError

from schedlab_actors.generated.wire_pb2 import Batch
from schedlab_actors.host import HostSettings
from schedlab_actors.runtime import DRIVER, RuntimeFailed, RuntimeOptions
from schedlab_actors.runtimes import lab_cluster
from schedlab_actors.runtimes.distributed import HALT_TIMEOUT_S, DistributedRuntime
from schedlab_actors.runtimes.lab_cluster import LAB
from schedlab_actors.runtimes.ray_host import Endpoint, connect, start_actor
from schedlab_actors.runtimes.wire import SendBatch

T = TypeVar("T")

OBJECT_STORE_BYTES = 300 * 2**20
_NODE_SETTINGS: dict[str, Any] = {"include_dashboard": False, "object_store_memory": OBJECT_STORE_BYTES}
MAX_TASKS_AHEAD = 1000
#: The token keeps other users of this machine out of a cluster that this process starts.
TOKEN = secrets.token_hex(32)
#: By default, Ray gives its workers a low CPU priority. On a busy machine the hosts would then almost stop, while the
#: driver went on with the timeline.
_NORMAL_PRIORITY = {"RAY_worker_niceness": "0"}
_RAY_IN_USE = threading.Lock()


class RayRuntime(DistributedRuntime):
    def __init__(self, options: RuntimeOptions) -> None:
        super().__init__(options)
        self._namespace = f"schedlab-{secrets.token_hex(8)}"
        self._actors: dict[str, Any] = {}
        #: The actors of these hosts are known to have died.
        self._dead: set[str] = set()
        self._collectors: dict[str, asyncio.Task[None]] = {}
        #: For each host that runs on a spare of the lab's cluster, this has the spare's name.
        self._spares: dict[str, str] = {}
        #: This is the local cluster if the run started one with several nodes, and otherwise None.
        self.cluster: Any = None
        self._local_nodes: list[lab_cluster.Node] = []
        self._killed_nodes: set[str] = set()

    def begin(self, main: Callable[[], Coroutine[Any, Any, Any]]) -> None:
        with contextlib.ExitStack() as cleanup:
            cleanup.enter_context(_exclusive_use_of_ray())
            on_sigterm = signal.getsignal(signal.SIGTERM)
            try:
                self._join_cluster(cleanup)
            except Exception as error:
                raise RuntimeFailed(f"Ray did not start (ray.address: {self.options.ray_address}): {error}") from error
            if threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, on_sigterm)  # Ray's own handler would exit at once.
            super().begin(main)
            self._leave_cluster = cleanup.pop_all()

    def finish(self) -> Any:
        with self._leave_cluster:
            return super().finish()

    async def listen(self) -> str:
        return DRIVER

    def connect(self, endpoint: str) -> SendBatch:
        return connect(endpoint)

    async def launch(self, name: str, settings: HostSettings, on_driver_machine: bool) -> str:
        nodes = self._live_nodes()
        # A node that has died by itself can seem alive for a while. So a host restarts on the driver's node.
        has_lost_node = self.nodes_of_hosts.get(name, [""])[-1] in self._killed_nodes
        stays_with_driver = on_driver_machine or (settings.incarnation > 1 and not has_lost_node)
        turn = sum(map(len, self.nodes_of_hosts.values()))
        node_name = list(nodes)[0 if stays_with_driver else turn % len(nodes)]
        self.nodes_of_hosts.setdefault(name, []).append(node_name)
        try:
            return await self._launch_on(nodes[node_name], name, settings)
        except RayError as error:
            if has_lost_node and node_name != next(iter(nodes)):  # That node may have just been killed too.
                return await self.launch(name, settings, on_driver_machine=True)
            raise RuntimeFailed(
                f"host {name} did not start. Is schedlab installed on every Ray node?\n{error}"
            ) from error

    async def _launch_on(self, node: lab_cluster.Node, name: str, settings: HostSettings) -> str:
        use = secrets.token_hex(8)
        boot = use, name, msgspec.msgpack.encode(settings)
        self._spares.pop(name, None)
        self._actors.pop(name, None)
        self._dead.discard(name)
        if await self._claim_spare(name, node, boot):
            endpoint = Endpoint(lab_cluster.NAMESPACE, self._spares[name], use)
        else:
            endpoint = Endpoint(self._namespace, f"{name}#{use}", use)
            self._actors[name] = start_actor(endpoint.actor, node.id)
            await self._actors[name].boot.remote(*boot)
        self._collectors[name] = self.remote_host.spawn(self._collect(name, settings.incarnation, use))
        return str(endpoint)

    async def kill(self, name: str) -> None:
        ray.kill(self._actors[name])
        await asyncio.wait([self._collectors[name]])

    async def end_processes(self) -> None:
        await asyncio.gather(*(self._end_process(name) for name in self._actors if name not in self._dead))

    def has_node(self, index: int) -> bool:
        nodes = self._own_nodes()
        return 0 < index < len(nodes) and nodes[index].is_up

    async def kill_node(self, index: int) -> None:
        self._killed_nodes.add(f"ray/{index}")
        await self.driver.clock.run_blocking(self._own_nodes()[index].kill)

    def _own_nodes(self) -> list[lab_cluster.Node]:
        """Return the nodes of a cluster that the lab has started with several nodes. The head comes first."""
        if self.options.ray_address != LAB:
            return self._local_nodes
        state = lab_cluster.read_state(self._state_path)
        return state.nodes if state else []

    def _live_nodes(self) -> dict[str, lab_cluster.Node]:
        """Return the nodes by name, the driver's first. A node of another's cluster is named by its id."""
        if own := self._own_nodes():
            return {f"ray/{index}": node for index, node in enumerate(own) if not index or node.is_up}
        driver_node = ray.get_runtime_context().get_node_id()
        if self.options.ray_address == "local":
            return {"ray/0": lab_cluster.Node(driver_node)}
        ids = [node["NodeID"] for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
        return {each: lab_cluster.Node(each) for each in sorted(ids, key=lambda each: each != driver_node)}

    async def _claim_spare(self, name: str, node: lab_cluster.Node, boot: tuple[str, str, bytes]) -> bool:
        """Boot the host `name` on a spare of `node`, and return whether one was free."""
        for spare in node.spares if self.options.may_share_processes else ():
            if spare in self._spares.values():
                continue
            self._spares[name] = spare
            with contextlib.suppress(RayError, ValueError):  # It has died.
                actor = ray.get_actor(spare, lab_cluster.NAMESPACE)
                if await actor.claim.remote(*boot, os.getpid()):
                    self._actors[name] = actor
                    return True
            del self._spares[name]
        return False

    async def _end_process(self, name: str) -> None:
        """Give a spare back, and kill any other actor."""
        if name in self._spares:
            with contextlib.suppress(RayError, TimeoutError):
                await asyncio.wait_for(self._actors[name].release.remote(), HALT_TIMEOUT_S)
                return
        ray.kill(self._actors[name])

    async def _collect(self, name: str, incarnation: int, use: str) -> None:
        """Fetch a host's batches for the driver until its Ray actor dies."""
        actor = self._actors[name]
        try:
            while batch := await actor.collect.remote(use):
                self.remote_host.receive(Batch.FromString(batch))
        except RayError as error:
            self._dead.add(name)
            if self.options.ray_address == LAB:
                self._fail_without_cluster()
            self.on_process_exit(name, incarnation, f"was lost: {error}")

    def _fail_without_cluster(self) -> None:
        try:
            lab_cluster.running_cluster(self._state_path)
        except lab_cluster.ClusterUnavailable as error:
            self._ending = True  # A restart of the host would wait for the head.
            self.fail(str(error))

    def _join_cluster(self, cleanup: contextlib.ExitStack) -> None:
        options = self.options
        common: dict[str, Any] = {"namespace": self._namespace, "logging_level": logging.ERROR}
        if options.ray_address != "local":
            self._state_path = lab_cluster.state_path()
            cleanup.enter_context(_joined(options.ray_address, **common))
            return
        home = new_home()
        cleanup.callback(shutil.rmtree, home, ignore_errors=True)
        cleanup.enter_context(_private_home(home))
        if options.ray_nodes == 1:
            cleanup.callback(ray.shutdown, wait_for_processes=True)
            ray.init(address="local", **_NODE_SETTINGS, **common)
            return
        self.cluster = cluster = Cluster(shutdown_at_exit=False)
        cleanup.callback(cluster.shutdown)
        cleanup.callback(ray.shutdown)
        self._local_nodes.append(add_node(cluster, cpus=1))
        # Connect before adding the other nodes, so that the driver's node is the head node.
        ray.init(address=cluster.address, **common)
        self._local_nodes += [add_node(cluster, cpus=1) for _ in range(1, options.ray_nodes)]


def map_on_cluster(address: str, function: Callable[[Any], T], items: list[Any]) -> Generator[T, None, None]:
    """Run `function` on each item as a Ray task, and yield the results in order."""
    with contextlib.ExitStack() as cleanup:
        try:
            cleanup.enter_context(_joined(address, logging_level=logging.ERROR))
        except (ConnectionError, ValueError) as error:
            raise RuntimeFailed(f"Ray could not be reached (ray.address: {address}): {error}") from error
        task: Any = ray.remote(function)
        running: deque[Any] = deque()
        for item in items:
            running.append(task.remote(item))
            if len(running) >= MAX_TASKS_AHEAD:
                yield ray.get(running.popleft())
        yield from map(ray.get, running)


def new_home() -> Path:
    """Create a folder for Ray's files. Its socket paths must stay short, which rules out a long TMPDIR."""
    return Path(tempfile.mkdtemp(prefix="ray-", dir="/tmp" if os.access("/tmp", os.W_OK) else None))


def add_node(cluster: Any, cpus: int) -> lab_cluster.Node:
    """Start a node. Call this inside `_private_home`."""
    node = cluster.add_node(num_cpus=cpus, **_NODE_SETTINGS)
    described = lab_cluster.Node(node.node_id)
    for kind, infos in node.all_processes.items():
        processes = described.essential if kind in ("raylet", "gcs_server") else described.others
        for info in infos:
            with contextlib.suppress(psutil.Error):
                processes.append(lab_cluster.Process.of(info.process.pid))
    return described


@contextlib.contextmanager
def _joined(address: str, **options: Any) -> Iterator[None]:
    """Connect to a running cluster."""
    with contextlib.ExitStack() as cleanup:
        if address == LAB:
            state = lab_cluster.cluster_to_join()
            cleanup.enter_context(_private_home(Path(state.home), state.token))
            address = state.address
        cleanup.callback(ray.shutdown)
        ray.init(address=address, **options)
        yield


@contextlib.contextmanager
def _exclusive_use_of_ray() -> Iterator[None]:
    """Refuse a second user of Ray. A process has one connection to Ray, and a run closes it when it ends."""
    if ray.is_initialized() or not _RAY_IN_USE.acquire(blocking=False):
        raise RuntimeFailed(
            "this process is already using Ray. Wait for the other run to end, call ray.shutdown(), "
            "or use the grpc runtime."
        )
    try:
        yield
    finally:
        _RAY_IN_USE.release()


@contextlib.contextmanager
def _private_home(home: Path, token: str = TOKEN) -> Iterator[None]:
    """Give Ray's processes `home` as their home folder, with the private settings, the token and a normal priority.

    Ray does not ask cloud metadata addresses if it finds ray_bootstrap_config.yaml in the home folder.
    """
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    changes = {
        "HOME": str(home),
        "RAY_TMPDIR": str(home),
        "PYTHONUSERBASE": site.getuserbase(),
        **PRIVATE_SETTINGS,
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": token,
        **_NORMAL_PRIORITY,
    }
    before = {name: os.environ.get(name) for name in changes}
    os.environ.update(changes)
    reset_auth_token_state()  # Otherwise Ray reads the token only once in each process.
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
        reset_auth_token_state()
