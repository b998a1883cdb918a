"""What the grpc and ray runtimes share: hosts in other processes, on the real clock."""

import asyncio
import contextlib
import time
from abc import abstractmethod
from collections.abc import Callable, Coroutine, Sequence
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from actors.disk import read_journal
from actors.host import ActorSpec
from actors.messages import SIGNAL, AnyRecord, Message, Packet
from actors.runtime import DRIVER, Runtime, RuntimeOptions
from actors.runtimes.station import Halt, Introduce, Poll, StartActor, StartClock, Station, StopActor
from actors.runtimes.wire import Carry

T = TypeVar("T")

POLL_INTERVAL_S = 0.1
#: Time 0 is set a little ahead, so that every host has heard of it when it comes.
CLOCK_LEAD_S = 0.1
HALT_TIMEOUT_S = 10.0


class _DriverStation(Station):
    """Where traces and failures end up."""

    def __init__(self, runtime: "DistributedRuntime") -> None:
        self._runtime = runtime
        super().__init__(DRIVER, runtime.options.host, runtime.connect)

    def trace(self, record: AnyRecord) -> None:
        self._runtime.options.trace(record)

    def fail(self, report: str) -> None:
        self._runtime.fail(report)


class DistributedRuntime(Runtime):
    def __init__(self, options: RuntimeOptions) -> None:
        super().__init__(options)
        self._hosts = [DRIVER]

    @abstractmethod
    async def listen(self) -> str:
        """Begin passing batches to `self.station`, and return the driver's endpoint."""

    @abstractmethod
    async def launch(self, name: str, beside_driver: bool) -> str:
        """Start a host's process, and return its endpoint."""

    @abstractmethod
    def connect(self, endpoint: str) -> Carry: ...

    @abstractmethod
    async def end_processes(self) -> None: ...

    def run(self, main: Callable[[], Coroutine[Any, Any, T]]) -> T:
        async def hosted() -> T:
            self.station: Station = _DriverStation(self)
            self.driver = self.station.host
            self.station.endpoints[DRIVER] = await self.listen()
            try:
                return await self._supervise(main)
            finally:
                # The answer to Halt follows a host's last trace record.
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._broadcast(Halt()), HALT_TIMEOUT_S)
                await self.station.close()
                await self.end_processes()

        return asyncio.run(hosted())

    async def add_hosts(self, names: Sequence[str], *, beside_driver: Sequence[str] = ()) -> None:
        endpoints = await asyncio.gather(*(self.launch(name, name in beside_driver) for name in names))
        self.station.endpoints.update(zip(names, endpoints, strict=True))
        self._hosts += names
        await self._broadcast(Introduce(self.station.endpoints))

    async def start(self, host: str, spec: ActorSpec, *, durable: bool = False) -> None:
        journal = str(self._journal(spec.name)) if durable else None
        await self.station.command(host, StartActor(replace(spec, journal=journal)))

    async def stop(self, host: str, actor: str) -> None:
        await self.station.command(host, StopActor(actor))

    def signal(self, host: str, actor: str, message: Message) -> None:
        self.station.send(host, Packet(SIGNAL, 0, message, receiver=actor))

    async def start_clock(self) -> None:
        origin = time.time() + CLOCK_LEAD_S
        await self._broadcast(StartClock(origin))
        await asyncio.sleep(origin - time.time())

    async def quiet(self) -> None:
        previous = None
        while True:
            polled = await self._broadcast(Poll())
            if polled == previous and not any(host.work for host in polled):
                return
            previous = polled
            await asyncio.sleep(POLL_INTERVAL_S)

    def read_disk(self, host: str, actor: str) -> dict[str, Any]:
        return read_journal(self._journal(actor))

    def lost(self, name: str, how: str) -> None:
        if name in self._hosts:
            self._hosts.remove(name)
        self.fail(f"the process of host {name} {how}")

    def _journal(self, actor: str) -> Path:
        return self.options.folder.absolute() / f"{actor.replace('/', '-')}.journal"

    async def _broadcast(self, command: Message) -> list[Any]:
        return await asyncio.gather(*(self.station.command(host, command) for host in self._hosts))
