"""The grpc and ray runtimes share this code. Both run hosts in other processes, on the real clock."""

import asyncio
import time
from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Coroutine, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from schedlab_actors.disk import read_journal
from schedlab_actors.host import ActorSpec, HostSettings
from schedlab_actors.messages import SIGNAL, AnyRecord, Message, Packet
from schedlab_actors.runtime import DRIVER, Runtime, RuntimeOptions
from schedlab_actors.runtimes.remote_host import Halt, Poll, RemoteHost, SetEndpoints, StartActor, StartClock, StopActor
from schedlab_actors.runtimes.stalls import read_stall, stall_path
from schedlab_actors.runtimes.wire import SendBatch

POLL_INTERVAL_S = 0.1
#: A run with this much pending work is far from idle, so it is polled less often.
BUSY_PENDING_WORK = 100
BUSY_POLL_INTERVAL_S = 0.5
#: Time 0 is set this far in the future, so that every host knows it before it comes.
CLOCK_LEAD_S = 0.1
HALT_TIMEOUT_S = 10.0
#: After a second interrupt, the hosts get only this long to halt.
HURRIED_HALT_TIMEOUT_S = 2.0
#: The run fails if a host's process dies unexpectedly this often in a minute. Another restart would not help.
MAX_EXITS_PER_MINUTE = 10


class _DriverHost(RemoteHost):
    """The driver's own host receives the trace records and failures of all hosts."""

    def __init__(self, runtime: "DistributedRuntime") -> None:
        self._runtime = runtime
        super().__init__(DRIVER, runtime.options.host, runtime.connect)

    def trace(self, record: AnyRecord) -> None:
        self._runtime.options.trace(record)

    def trace_all(self, records: list[AnyRecord]) -> None:
        (self._runtime.options.trace_all or super().trace_all)(records)

    def fail(self, report: str) -> None:
        self._runtime.fail(report)


class DistributedRuntime(Runtime):
    def __init__(self, options: RuntimeOptions) -> None:
        super().__init__(options)
        self._incarnations: Counter[str] = Counter()
        self._specs: defaultdict[str, dict[str, ActorSpec]] = defaultdict(dict)
        self._on_driver_machine: set[str] = set()
        self._exit_times: defaultdict[str, list[float]] = defaultdict(list)
        #: A host's lock is held while the host is being killed or restarted.
        self._restart_locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        #: These hosts were killed on purpose, and stay down until `restart_host`.
        self._crashed: set[str] = set()
        #: This is the Unix time at time 0, or None until the clock starts.
        self._origin: float | None = None
        self._ending = False
        self._interrupts = 0

    @abstractmethod
    async def listen(self) -> str:
        """Start passing received batches to `self.remote_host`, and return the driver's endpoint."""

    @abstractmethod
    async def launch(self, name: str, settings: HostSettings, on_driver_machine: bool) -> str:
        """Start a host's process, and return its endpoint. Call `on_process_exit` when the process ends."""

    @abstractmethod
    async def kill(self, name: str) -> None:
        """Kill a host's process, and return when it is dead."""

    @abstractmethod
    def connect(self, endpoint: str) -> SendBatch:
        """Return the function that sends a batch to `endpoint`."""

    @abstractmethod
    async def end_processes(self) -> None:
        """Kill the processes of all hosts, at the end of the run."""

    def begin(self, main: Callable[[], Coroutine[Any, Any, Any]]) -> None:
        async def run_with_hosts() -> Any:
            self.remote_host: RemoteHost = _DriverHost(self)
            self.driver = self.remote_host.host
            self.remote_host.endpoints[DRIVER] = await self.listen()
            try:
                return await self._supervise(main)
            finally:
                self._ending = True
                await self._halt_hosts()
                await self.remote_host.close()
                await self.end_processes()

        self._runner = asyncio.Runner()
        self._clock_started: asyncio.Future[None] = self._runner.get_loop().create_future()
        self._task = self._runner.get_loop().create_task(run_with_hosts())

    def interrupt(self) -> None:
        self._interrupts += 1
        super().interrupt()

    async def _halt_hosts(self) -> None:
        """Wait for the hosts to halt. A host answers after its last trace record, so this collects the whole trace."""
        answers = {host: self.remote_host.command(host, Halt()) for host in self.remote_host.endpoints}
        began = time.monotonic()
        while waiting := {host: answer for host, answer in answers.items() if not answer.done()}:
            is_hurried = self._interrupts > 1 and self.options.may_stall
            if time.monotonic() - began > (HURRIED_HALT_TIMEOUT_S if is_hurried else HALT_TIMEOUT_S):
                self.stalled_hosts = {host: read_stall(stall_path(self.options.folder, host)) for host in waiting}
                return
            await asyncio.wait(waiting.values(), timeout=POLL_INTERVAL_S)

    def run_until(self, seconds: float) -> bool:
        async def wait() -> None:
            await asyncio.wait([self._task, self._clock_started], return_when=asyncio.FIRST_COMPLETED)
            while not self._task.done() and (left_s := seconds - self.driver.clock.now()) > 0:
                await asyncio.wait([self._task], timeout=left_s / self.options.host.speed)

        self._runner.run(wait())
        return not self._task.done()

    def finish(self) -> Any:
        async def result() -> Any:
            return await self._task

        with self._runner:
            return self._runner.run(result())

    async def add_hosts(self, names: Sequence[str], *, on_driver_machine: Sequence[str] = ()) -> None:
        self._on_driver_machine.update(on_driver_machine)
        self._incarnations.update(names)
        common = self.options.host
        if self.options.may_stall:
            self.options.folder.mkdir(exist_ok=True)
            common = replace(common, stall_folder=str(self.options.folder.absolute()))
        host_settings = {
            name: replace(common, incarnation=self._incarnations[name], factories=self._factories(name))
            for name in names
        }
        launches = (
            self.launch(name, settings, name in self._on_driver_machine) for name, settings in host_settings.items()
        )
        launched = dict(zip(names, await asyncio.gather(*launches), strict=True))
        # Read the endpoints only after the launches, because other hosts may have started or died during them.
        self.remote_host.set_endpoints(self.remote_host.endpoints | launched)
        await self._broadcast_endpoints()

    async def start(self, host: str, spec: ActorSpec, *, durable: bool = False) -> None:
        spec = replace(spec, journal=str(self._journal_path(spec.name)) if durable else None)
        self._specs[host][spec.name] = spec
        await self.remote_host.command(host, StartActor(spec))

    async def stop(self, host: str, actor: str) -> None:
        del self._specs[host][actor]
        await self.remote_host.command(host, StopActor(actor))

    async def crash(self, host: str) -> None:
        self._crashed.add(host)
        async with self._restart_locks[host]:
            await self._kill_and_deregister(host)

    async def restart_host(self, host: str) -> None:
        self._crashed.discard(host)
        await self._restart(host)

    def signal(self, host: str, actor: str, message: Message) -> None:
        self.remote_host.send(host, Packet(SIGNAL, 0, message, receiver=actor))

    async def start_clock(self) -> None:
        self._origin = time.time() + CLOCK_LEAD_S
        await self._broadcast(StartClock(self._origin))
        await asyncio.sleep(self._origin - time.time())
        self._clock_started.set_result(None)

    async def wait_until_idle(self) -> None:
        """Poll all hosts until none has pending work, and two polls in a row give the same results."""
        previous = None
        while True:
            results = await self._broadcast(Poll())
            is_idle = all(result and not result.pending_work for result in results)
            is_restarting = any(lock.locked() for lock in self._restart_locks.values())
            if is_idle and not is_restarting and results == previous:
                return
            previous = results
            is_busy = sum(result.pending_work for result in results if result) >= BUSY_PENDING_WORK
            await asyncio.sleep(BUSY_POLL_INTERVAL_S if is_busy else POLL_INTERVAL_S)

    def read_disk(self, host: str, actor: str) -> dict[str, Any]:
        return read_journal(self._journal_path(actor))

    def on_process_exit(self, name: str, incarnation: int, reason: str) -> None:
        """Restart a host whose process has ended, unless the runtime killed it.

        Fail the run instead if the clock has not started, or if the host keeps dying.
        """
        if incarnation != self._incarnations[name] or name not in self.remote_host.endpoints:
            return
        self._deregister(name)
        now = time.monotonic()
        recent_exits = [at for at in self._exit_times[name] if at > now - 60]
        self._exit_times[name] = [*recent_exits, now]
        if self._origin is None or len(self._exit_times[name]) >= MAX_EXITS_PER_MINUTE:
            self.fail(f"the process of host {name} {reason}")
        elif not self._ending:
            self.on_host_lost(name)
            self.remote_host.spawn(self._restart(name))

    async def _restart(self, host: str) -> None:
        async with self._restart_locks[host]:
            if host in self._crashed or host in self.remote_host.endpoints:
                return
            await self._broadcast_endpoints()
            await self.add_hosts([host])
            assert self._origin
            await self.remote_host.command(host, StartClock(self._origin))
            # Do not wait for the actors here: one may not be ready until another fault has ended.
            for spec in self._specs[host].values():
                self.remote_host.command(host, StartActor(spec))
            self.on_host_restarted(host)

    async def _kill_and_deregister(self, host: str) -> None:
        if host in self.remote_host.endpoints:
            self._deregister(host)
            await self.kill(host)
            await self._broadcast_endpoints()

    def _factories(self, host: str) -> tuple[str, ...]:
        return tuple(spec.factory for spec in self._specs[host].values())

    def _deregister(self, host: str) -> None:
        self.remote_host.set_endpoints(
            {name: endpoint for name, endpoint in self.remote_host.endpoints.items() if name != host}
        )

    async def _broadcast_endpoints(self) -> None:
        """Send the current endpoints to every host except the driver.

        Another host could die before the driver handled the command. The old endpoints would then make that host seem
        alive again.
        """
        endpoints = self.remote_host.endpoints
        await asyncio.gather(
            *(self.remote_host.command(host, SetEndpoints(endpoints)) for host in endpoints if host != DRIVER)
        )

    def _journal_path(self, actor: str) -> Path:
        return self.options.folder.absolute() / f"{actor.replace('/', '-')}.journal"

    async def _broadcast(self, command: Message) -> list[Any]:
        """Send `command` to every host, and return the answers. The answer is None for a host that dies first."""
        return await asyncio.gather(*(self.remote_host.command(host, command) for host in self.remote_host.endpoints))
