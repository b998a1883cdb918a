"""The sim runtime runs all hosts in one process, on virtual time. The same seed always gives the same trace."""

import time
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

from schedlab_actors.clock import VirtualClock
from schedlab_actors.context import Actor
from schedlab_actors.host import ActorSpec, Host
from schedlab_actors.link import Route
from schedlab_actors.messages import Message
from schedlab_actors.runtime import DRIVER, Runtime, RuntimeOptions
from schedlab_actors.runtimes.virtual_loop import VirtualLoop


class SimRuntime(Runtime):
    def __init__(self, options: RuntimeOptions) -> None:
        super().__init__(options)
        self._clock = VirtualClock()
        self._virtual_loop = VirtualLoop(self._clock)  # type: ignore[abstract]
        self._hosts: dict[str, Host] = {}
        self.trace = options.trace

    def begin(self, main: Callable[[], Coroutine[Any, Any, Any]]) -> None:
        async def run_with_hosts() -> Any:
            await self.add_hosts([DRIVER])
            self.driver = self._hosts[DRIVER]
            try:
                return await self._supervise(main)
            finally:
                for host in self._hosts.values():
                    host.halt()

        self._task = self._virtual_loop.create_task(run_with_hosts())

    def run_until(self, seconds: float) -> bool:
        return self._virtual_loop.run(self._task, until=seconds)

    def finish(self) -> Any:
        while not self._task.done():  # A pause ends one call.
            self._virtual_loop.run(self._task)
        return self._task.result()

    def pause(self) -> None:
        self._virtual_loop.pause()

    def main_actor(self, host: str) -> Actor | None:
        return self._hosts[host].actors.get(host)

    def change_settings(self, host: str, **changes: Any) -> None:
        self._hosts[host].change_settings(**changes)

    async def add_hosts(self, names: Sequence[str], *, on_driver_machine: Sequence[str] = ()) -> None:
        for name in names:
            self._hosts[name] = Host(name, self.options.host, self._clock, self)

    async def start(self, host: str, spec: ActorSpec, *, durable: bool = False) -> None:
        await self._hosts[host].start(spec)

    async def stop(self, host: str, actor: str) -> None:
        self._hosts[host].stop_actor(actor)

    async def crash(self, host: str) -> None:
        self._hosts[host].stop_actor(host)

    async def restart_host(self, host: str) -> None:
        self._hosts[host].restart_actor(host)

    def signal(self, host: str, actor: str, message: Message) -> None:
        self._hosts[host].signal(actor, message)

    async def start_clock(self) -> None:
        self._clock.started = True
        origin_unix = time.time()
        for host in self._hosts.values():
            host.on_clock_started(origin_unix)
        if self.options.paced:
            self._virtual_loop.follow_wall_clock(self.options.host.speed)

    async def sleep_on_wall_clock(self, seconds: float) -> None:
        await self._virtual_loop.sleep_on_wall_clock(seconds)

    async def wait_until_idle(self) -> None:
        await self._virtual_loop.wait_until_idle()

    def read_disk(self, host: str, actor: str) -> dict[str, Any]:
        return self._hosts[host].disk(actor).entries if host in self._hosts else {}

    def route_to(self, host: str) -> Route:
        return self._hosts[host].links
