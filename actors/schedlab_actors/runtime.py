"""This is the interface that a driver uses to control any runtime."""

import asyncio
import contextlib
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from schedlab_actors.context import Actor
from schedlab_actors.host import ActorSpec, Host, HostSettings
from schedlab_actors.messages import AnyRecord, Message
from schedlab_actors.stacks import Frame

T = TypeVar("T")

DRIVER = "driver"


class RuntimeFailed(Exception):
    """An actor raised an exception, or a host could not be started or kept running."""


class Interrupted(Exception):
    """`Runtime.interrupt` was called."""


@dataclass(frozen=True)
class RuntimeOptions:
    host: HostSettings
    #: The driver calls this with every trace record.
    trace: Callable[[AnyRecord], None]
    #: Journals are written to this folder.
    folder: Path
    ray_address: str = "local"
    ray_nodes: int = 1
    #: If this is true, a host may run in a process that other runs use before and after it.
    may_share_processes: bool = False
    #: If this is true, a host runs a user's code, which may never return.
    may_stall: bool = False
    #: If this is true, sim follows the wall clock too, so that people can interact with the run.
    paced: bool = False
    #: If this is set, the driver calls it in place of `trace` with the records that another host has sent together.
    trace_all: Callable[[list[AnyRecord]], None] | None = None


class Runtime(ABC):
    #: This host runs in the driver's own process.
    driver: Host

    def __init__(self, options: RuntimeOptions) -> None:
        self.options = options
        self._loop: asyncio.AbstractEventLoop | None = None
        #: This is called when a host's process dies unexpectedly. The runtime then restarts the host.
        self.on_host_lost: Callable[[str], None] = lambda host: None
        #: This is called when a host has restarted in a new process, which has no faults set.
        #: A signal that it sends arrives when the host's actors exist, and before they are ready.
        self.on_host_restarted: Callable[[str], None] = lambda host: None
        #: On Ray, this has the nodes on which each host has run, in order of time.
        self.nodes_of_hosts: dict[str, list[str]] = {}
        #: These hosts did not answer at the end of the run. Each has its last stack, if that is known.
        self.stalled_hosts: dict[str, list[Frame]] = {}
        self._main: asyncio.Task[Any] | None = None
        self._stopped_by: Exception | None = None

    def run(self, main: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Run `main` on the driver from its start to its end, and return its result."""
        self.begin(main)
        result: T = self.finish()
        return result

    @abstractmethod
    def begin(self, main: Callable[[], Coroutine[Any, Any, Any]]) -> None:
        """Prepare to run `main` on the driver. It makes progress only inside `run_until` and `finish`."""

    @abstractmethod
    def run_until(self, seconds: float) -> bool:
        """Run until the clock has started and has reached this time. Return False if `main` ends or a pause comes.

        On sim, nothing runs between calls. On the real clock, the other hosts keep running.
        """

    @abstractmethod
    def finish(self) -> Any:
        """Run `main` to its end, and return its result or raise its error.

        In both cases, every host has ended afterwards, and every trace record has been delivered.
        """

    @abstractmethod
    async def add_hosts(self, names: Sequence[str], *, on_driver_machine: Sequence[str] = ()) -> None:
        """Start empty hosts.

        A host that will keep a journal must be in `on_driver_machine`, so that it runs on the driver's machine.
        """

    @abstractmethod
    async def start(self, host: str, spec: ActorSpec, *, durable: bool = False) -> None:
        """Start an actor and wait until it is ready. The disk of a `durable` actor can be read after the run."""

    @abstractmethod
    async def stop(self, host: str, actor: str) -> None:
        """Discard an actor's memory, timers and streams. Its disk stays."""

    @abstractmethod
    async def crash(self, host: str) -> None:
        """Kill a host. Only its journals survive."""

    @abstractmethod
    async def restart_host(self, host: str) -> None:
        """Start a crashed host's actors again."""

    @abstractmethod
    def signal(self, host: str, actor: str, message: Message) -> None:
        """Send a signal to an actor, bypassing its links. The host handles a SetFault itself."""

    @abstractmethod
    async def start_clock(self) -> None:
        """Make this moment time 0."""

    @abstractmethod
    async def wait_until_idle(self) -> None:
        """Wait until only background work is left."""

    @abstractmethod
    def read_disk(self, host: str, actor: str) -> dict[str, Any]:
        """Return the entries of a durable actor's disk. Only on sim may this be called before the run ends."""

    def pause(self) -> None:  # noqa: B027
        """Make `run_until` return as soon as it can. Only sim can do that. This is safe from another thread."""

    def main_actor(self, host: str) -> Actor | None:
        """Return the actor that has its host's name, or None if it is down or in another process."""
        return None

    def change_settings(self, host: str, **changes: Any) -> None:
        """Change some settings of a host's main actor. Only sim can do that."""
        raise NotImplementedError

    @property
    def stopped_by(self) -> Exception | None:
        """Return the reason for which the run is ending early, if it is."""
        return self._stopped_by

    def has_node(self, index: int) -> bool:
        """Return whether the hosts run on a cluster that has this worker node, and that the lab has started."""
        return False

    async def kill_node(self, index: int) -> None:
        """Kill every process of a node for which `has_node` holds. Its hosts restart on the other nodes."""
        raise NotImplementedError

    async def sleep_on_wall_clock(self, seconds: float) -> None:
        """Wait for real time to pass. This is for the boot, when the run's clock stays at 0."""
        await asyncio.sleep(seconds)

    def interrupt(self) -> None:
        """Make `finish` raise Interrupted. This is safe to call from a signal handler or another thread."""
        if not self.call_threadsafe(lambda: self.abort(Interrupted())):
            self._stopped_by = self._stopped_by or Interrupted()

    def call_threadsafe(self, callback: Callable[[], object]) -> bool:
        """Schedule `callback` on the driver's loop, from any thread. Return False if the loop is not running."""
        if loop := self._loop:
            with contextlib.suppress(RuntimeError):  # The loop has just closed.
                loop.call_soon_threadsafe(callback)
                return True
        return False

    def fail(self, report: str) -> None:
        """Make `finish` raise RuntimeFailed with `report`."""
        self.abort(RuntimeFailed(report))

    def abort(self, reason: Exception) -> None:
        """Make `finish` raise `reason`, unless the run is already ending."""
        if self._stopped_by is None and self._main and self._main.cancel():
            self._stopped_by = reason

    async def _supervise(self, main: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Run `main` as a task that `abort` can cancel. Return its result, or raise the reason for the abort."""
        self._loop = asyncio.get_running_loop()
        try:
            if self._stopped_by is None:
                self._main = task = self._loop.create_task(main())
                await asyncio.wait([task])
            if self._stopped_by:
                raise self._stopped_by
            return task.result()
        finally:
            self._loop = None


_RUNTIMES = {
    "sim": "schedlab_actors.runtimes.sim:SimRuntime",
    "grpc": "schedlab_actors.runtimes.grpc:GrpcRuntime",
    "ray": "schedlab_actors.runtimes.ray:RayRuntime",
}


def make_runtime(name: str, options: RuntimeOptions) -> Runtime:
    """Create the runtime called `name`. Only that runtime is imported, because gRPC and Ray are slow to import."""
    runtime: Runtime = pkgutil.resolve_name(_RUNTIMES[name])(options)
    return runtime
