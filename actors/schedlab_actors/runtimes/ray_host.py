"""A Ray actor runs one host. The lab's cluster keeps spare actors, whose imports are done, for run after run."""

import asyncio
import gc
import importlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import psutil
import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from schedlab_actors.gc_tuning import collect_garbage_rarely
from schedlab_actors.generated.wire_pb2 import Batch
from schedlab_actors.host import HostSettings
from schedlab_actors.runtime import DRIVER
from schedlab_actors.runtimes.remote_host import RemoteHost
from schedlab_actors.runtimes.wire import SendBatch, Unreachable

_WATCH_DRIVER_EVERY_S = 1.0


class Endpoint(NamedTuple):
    namespace: str
    actor: str
    #: This tells apart the hosts that one actor has run.
    use: str

    def __str__(self) -> str:
        return " ".join(self)


def connect(text: str) -> SendBatch:
    """Return the function that sends a batch to the endpoint `text`."""
    endpoint = Endpoint(*text.split())
    peer: Any = None

    async def send_batch(batch: Batch) -> None:
        nonlocal peer
        try:
            peer = peer or await asyncio.to_thread(ray.get_actor, endpoint.actor, endpoint.namespace)
            await peer.deliver.remote(endpoint.use, batch.SerializeToString())
        except (RayError, ValueError) as error:
            raise Unreachable(f"{endpoint.actor}: {error}") from error

    return send_batch


class RayHost:
    """An actor cannot call a Ray driver, so the driver polls `collect` for batches."""

    def __init__(self) -> None:
        self._use = ""
        #: This has the time of the last change of each source file that a spare has imported.
        self._sources: dict[Path, int] = {}

    async def boot(self, use: str, name: str, settings: bytes) -> None:
        collect_garbage_rarely()
        self._use = use
        self._for_driver: asyncio.Queue[Batch | None] = asyncio.Queue(1)
        self._remote_host = RemoteHost(name, msgspec.msgpack.decode(settings, type=HostSettings), self._connect)
        self._remote_host.endpoints[DRIVER] = DRIVER

    async def deliver(self, use: str, batch: bytes) -> None:
        if use == self._use:
            self._remote_host.receive(Batch.FromString(batch))

    async def collect(self, use: str) -> bytes | None:
        """Return the next batch for the driver. Return None if that use has ended."""
        batch = await self._for_driver.get() if use == self._use else None
        return batch.SerializeToString() if batch else None

    def _connect(self, endpoint: str) -> SendBatch:
        return self._for_driver.put if endpoint == DRIVER else connect(endpoint)

    # The life of a spare.

    async def warm_up(self, modules: Sequence[str]) -> None:
        for module in modules:
            importlib.import_module(module)
        files = (getattr(module, "__file__", None) for module in list(sys.modules.values()))
        self._sources = {path: path.stat().st_mtime_ns for path in map(Path, filter(None, files)) if path.exists()}

    async def wait_for_ever(self) -> None:
        """This call fails when the actor dies, which tells its owner to start another."""
        await asyncio.Event().wait()

    async def claim(self, use: str, name: str, settings: bytes, driver_pid: int) -> bool:
        """Boot a host if this spare is free, and return whether it was. A spare whose code has changed exits."""
        if self._use:
            return False
        if any(not path.exists() or path.stat().st_mtime_ns != mtime for path, mtime in self._sources.items()):
            os._exit(0)
        await self.boot(use, name, settings)
        self._remote_host.spawn(_exit_with(psutil.Process(driver_pid)))
        return True

    async def release(self) -> None:
        """Forget a host that has halted, and be a spare again."""
        self._remote_host.clock.stop()
        await self._remote_host.close()
        if self._for_driver.empty():
            self._for_driver.put_nowait(None)  # This ends the driver's last call of `collect`.
        del self._remote_host
        gc.collect()
        self._use = ""


def start_actor(name: str, node_id: str) -> Any:
    """Start a `RayHost` on a node, and return its handle."""
    host_class: Any = ray.remote(RayHost)
    # With a soft affinity, Ray could send the request through a node that has died.
    on_node = NodeAffinitySchedulingStrategy(node_id, soft=False)
    # Without `num_cpus=0`, a two-core machine would run only two hosts.
    return host_class.options(name=name, scheduling_strategy=on_node, num_cpus=0, enable_task_events=False).remote()


async def _exit_with(driver: psutil.Process) -> None:
    """A spare does not belong to the driver, so Ray would not end it if the driver were killed."""
    while driver.is_running():
        await asyncio.sleep(_WATCH_DRIVER_EVERY_S)
    os._exit(0)
