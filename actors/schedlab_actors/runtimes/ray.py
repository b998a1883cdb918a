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
import signal
import site
import tempfile
import threading
from collections.abc import Callable, Coroutine, Iterator
from pathlib import Path
from typing import Any, TypeVar

PRIVATE_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "off",  # Otherwise Ray sends one report to say that reports are off.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Listen on loopback only. This works on Linux too.
}
os.environ.update(PRIVATE_SETTINGS)  # Ray reads these when it is imported.

import msgspec
import ray
from ray.cluster_utils import Cluster
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from schedlab_actors.gc_tuning import collect_garbage_rarely
from schedlab_actors.generated.wire_pb2 import Batch
from schedlab_actors.host import HostSettings
from schedlab_actors.runtime import DRIVER, RuntimeFailed, RuntimeOptions
from schedlab_actors.runtimes.distributed import DistributedRuntime
from schedlab_actors.runtimes.remote_host import RemoteHost
from schedlab_actors.runtimes.wire import SendBatch, Unreachable

T = TypeVar("T")

OBJECT_STORE_BYTES = 300 * 2**20
#: The token keeps other users of this machine out of a local cluster. Ray reads it only once in each process.
_TOKEN = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
#: By default, Ray gives its workers a low CPU priority. On a busy machine the hosts would then almost stop, while the
#: driver went on with the timeline.
_NORMAL_PRIORITY = {"RAY_worker_niceness": "0"}
_RAY_IN_USE = threading.Lock()


def _connect(endpoint: str) -> SendBatch:
    """Return the function that sends a batch to `endpoint`, which is a Ray actor's name in the run's namespace."""
    peer: Any = None

    async def send_batch(batch: Batch) -> None:
        nonlocal peer
        try:
            peer = peer or await asyncio.to_thread(ray.get_actor, endpoint)
            await peer.deliver.remote(batch.SerializeToString())
        except (RayError, ValueError) as error:
            raise Unreachable(f"{endpoint}: {error}") from error

    return send_batch


class RayHost:
    """This Ray actor runs one host. An actor cannot call a Ray driver, so the driver polls `collect` for batches."""

    async def boot(self, name: str, settings: bytes) -> None:
        collect_garbage_rarely()
        self._for_driver: asyncio.Queue[Batch] = asyncio.Queue(1)
        self._remote_host = RemoteHost(name, msgspec.msgpack.decode(settings, type=HostSettings), self._connect)
        self._remote_host.endpoints[DRIVER] = DRIVER

    async def deliver(self, batch: bytes) -> None:
        self._remote_host.receive(Batch.FromString(batch))

    async def collect(self) -> bytes:
        return (await self._for_driver.get()).SerializeToString()

    def _connect(self, endpoint: str) -> SendBatch:
        return self._for_driver.put if endpoint == DRIVER else _connect(endpoint)


class RayRuntime(DistributedRuntime):
    def __init__(self, options: RuntimeOptions) -> None:
        super().__init__(options)
        self._actors: dict[str, Any] = {}
        self._collectors: dict[str, asyncio.Task[None]] = {}
        #: This is the local cluster if the run started one with several nodes, and otherwise None.
        self.cluster: Any = None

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
        return _connect(endpoint)

    async def launch(self, name: str, settings: HostSettings, on_driver_machine: bool) -> str:
        driver_node = ray.get_runtime_context().get_node_id()
        nodes = [node["NodeID"] for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
        nodes.sort(key=lambda node: node != driver_node)
        node = driver_node if on_driver_machine or settings.incarnation > 1 else nodes[len(self._actors) % len(nodes)]
        host_class: Any = ray.remote(RayHost)
        endpoint = f"{name}#{settings.incarnation}"
        actor = host_class.options(
            name=endpoint,
            num_cpus=0,  # Otherwise a two-core machine would run only two hosts.
            enable_task_events=False,
            scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False),
        ).remote()
        self._actors[name] = actor
        try:
            await actor.boot.remote(name, msgspec.msgpack.encode(settings))
        except RayError as error:
            raise RuntimeFailed(
                f"host {name} did not start. Is schedlab installed on every Ray node?\n{error}"
            ) from error
        self._collectors[name] = self.remote_host.spawn(self._collect(name, settings.incarnation, actor))
        return endpoint

    async def kill(self, name: str) -> None:
        ray.kill(self._actors[name])
        await asyncio.wait([self._collectors[name]])

    async def end_processes(self) -> None:
        for actor in self._actors.values():
            ray.kill(actor)

    async def _collect(self, name: str, incarnation: int, actor: Any) -> None:
        """Fetch a host's batches for the driver until its Ray actor dies."""
        try:
            while True:
                self.remote_host.receive(Batch.FromString(await actor.collect.remote()))
        except RayError as error:
            self.on_process_exit(name, incarnation, f"was lost: {error}")

    def _join_cluster(self, cleanup: contextlib.ExitStack) -> None:
        options = self.options
        common: dict[str, Any] = {"namespace": f"schedlab-{secrets.token_hex(8)}", "logging_level": logging.ERROR}
        if options.ray_address != "local":
            cleanup.callback(ray.shutdown)
            ray.init(address=options.ray_address, **common)
            return
        # Ray's socket paths must stay short, which rules out the run folder and a long TMPDIR.
        parent = "/tmp" if os.access("/tmp", os.W_OK) else None
        scratch = cleanup.enter_context(
            tempfile.TemporaryDirectory(prefix="ray-", dir=parent, ignore_cleanup_errors=True)
        )
        cleanup.enter_context(_private_home(Path(scratch)))
        local: dict[str, Any] = {"include_dashboard": False, "object_store_memory": OBJECT_STORE_BYTES}
        if options.ray_nodes == 1:
            cleanup.callback(ray.shutdown, wait_for_processes=True)
            ray.init(address="local", **local, **common)
            return
        self.cluster = cluster = Cluster(shutdown_at_exit=False)
        cleanup.callback(cluster.shutdown)
        cleanup.callback(ray.shutdown)
        cluster.add_node(num_cpus=1, **local)
        # Connect before adding the other nodes, so that the driver's node is the head node.
        ray.init(address=cluster.address, **common)
        for _ in range(1, options.ray_nodes):
            cluster.add_node(num_cpus=1, **local)


def map_on_cluster(address: str, function: Callable[[Any], T], items: list[Any]) -> Iterator[tuple[int, T]]:
    """Run `function` on each item as a Ray task, and yield (index, result) as each task finishes."""
    try:
        ray.init(address=address, logging_level=logging.ERROR)
    except (ConnectionError, ValueError) as error:
        raise RuntimeFailed(f"Ray could not be reached (ray.address: {address}): {error}") from error
    try:
        task: Any = ray.remote(function)
        waiting = {task.remote(item): index for index, item in enumerate(items)}
        while waiting:
            for done in ray.wait(list(waiting))[0]:
                yield waiting.pop(done), ray.get(done)
    finally:
        ray.shutdown()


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
def _private_home(home: Path) -> Iterator[None]:
    """Give Ray's processes `home` as their home folder, with the private settings, the token and a normal priority.

    Ray does not ask cloud metadata addresses if it finds ray_bootstrap_config.yaml in the home folder.
    """
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    changes = {
        "HOME": str(home),
        "RAY_TMPDIR": str(home),
        "PYTHONUSERBASE": site.getuserbase(),
        **PRIVATE_SETTINGS,
        **_TOKEN,
        **_NORMAL_PRIORITY,
    }
    before = {name: os.environ.get(name) for name in changes}
    os.environ.update(changes)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
