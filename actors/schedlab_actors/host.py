"""A host runs many actors. It is a plain object on sim, a process on grpc and a Ray actor on ray."""

import asyncio
import pkgutil
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import msgspec
from msgspec import Struct

from schedlab_actors.clock import Clock
from schedlab_actors.context import Actor, Context
from schedlab_actors.disk import Disk, Journal, is_disk_full
from schedlab_actors.faults import PAUSE, SetFault
from schedlab_actors.link import Link, Links, Route
from schedlab_actors.messages import AnyRecord, Message


class HostSettings(Struct, frozen=True):
    seed: int = 0
    #: This is the Unix time at time 0.
    epoch: float = 0.0
    speed: float = 1.0
    #: This is 1 for the host's first process, and goes up with each new process.
    incarnation: int = 1
    #: These are the actor classes that earlier incarnations ran. A new process imports them first, because peers
    #: may send messages for those actors before the actors have restarted.
    factories: tuple[str, ...] = ()
    #: If this is set, `epoch` holds only during the boot. From time 0 on, the run's date is the machine's.
    has_real_date: bool = False
    #: If this is set, a host in a process of its own writes its stack to this folder whenever its loop stalls.
    stall_folder: str = ""


class ActorSpec(Struct, frozen=True):
    """An ActorSpec tells a host how to start an actor."""

    name: str
    #: The actor's class is given as `module:Class`, so that the driver does not need to import it.
    factory: str
    settings: dict[str, Any] = {}
    link: Link = Link()
    #: This is the file for the actor's disk. Without a file, the disk lasts only as long as the host.
    journal: str | None = None


class HostTransport(Protocol):
    """A runtime gives each host these ways to send packets, trace records and failures."""

    @property
    def trace(self) -> Callable[[AnyRecord], None]: ...

    def route_to(self, host: str) -> Route: ...

    def fail(self, report: str) -> None: ...


class Host:
    def __init__(self, name: str, settings: HostSettings, clock: Clock, transport: HostTransport) -> None:
        self.name = name
        self.settings = settings
        self.clock = clock
        self.now = clock.now
        self.loop = asyncio.get_running_loop()
        self.trace = transport.trace
        self.actors: dict[str, Actor] = {}
        self.links = Links(self, transport.route_to)
        self._transport = transport
        self._incarnations: dict[str, int] = {}
        self._disks: dict[str, Disk] = {}
        self._journals: list[Journal] = []

    async def start(self, spec: ActorSpec) -> None:
        """Start the actor that `spec` describes, and wait until it is ready."""
        factory = pkgutil.resolve_name(spec.factory)
        settings = msgspec.convert(spec.settings, factory.Settings)
        if spec.name == self.name:
            self._main_settings = settings
        if spec.journal and spec.name not in self._disks:
            self._disks[spec.name] = journal = Journal(Path(spec.journal))
            self._journals.append(journal)

        def build(ctx: Context) -> Actor:
            actor: Actor = factory(ctx, self._main_settings if spec.name == self.name else settings)
            return actor

        await self.start_actor(spec.name, build, spec.link)

    def change_settings(self, **changes: Any) -> None:
        """Change some settings of the main actor. They also hold after a restart."""
        self._main_settings = msgspec.structs.replace(self._main_settings, **changes)
        if actor := self.actors.get(self.name):
            actor.ctx.deliver(actor.on_settings_changed, self._main_settings)

    def start_actor(self, name: str, build: Callable[[Context], Actor], link: Link) -> asyncio.Future[None]:
        """Start a new incarnation of an actor. The future is done when the actor's `start` has ended."""
        self._incarnations[name] = incarnation = self._incarnations.get(name, self.settings.incarnation - 1) + 1
        ctx = Context(self, name, incarnation, link)
        self.actors[name] = actor = build(ctx)
        if name == self.name:
            self._main_actor = build, link
        if self.links.faults.by_actor:
            ctx.set_paused(bool(self.links.faults.of(name, PAUSE)))
        started = self.loop.create_future()

        def on_start_done(_: object) -> None:
            # If `start` raised, the actor's context reports the error. The future never carries it.
            if not started.done():
                started.set_result(None)

        ctx.spawn(actor.start()).add_done_callback(on_start_done)
        return started

    def stop_actor(self, name: str) -> None:
        if actor := self.actors.pop(name, None):
            actor.ctx.stop()
            if name == self.name:
                self.links.end_streams_served_by(name)

    def restart_actor(self, name: str) -> asyncio.Future[None]:
        """Stop an actor and start it again. This works only for the main actor, which has the name of its host."""
        self.stop_actor(name)
        return self.start_actor(name, *self._main_actor)

    def signal(self, name: str, message: Message) -> None:
        """Deliver a signal to the actor `name`. The host handles a SetFault itself."""
        if isinstance(message, SetFault):
            self.links.set_fault(message)
            for target in message.actors:
                if actor := self.actors.get(target):
                    actor.ctx.set_paused(bool(self.links.faults.of(target, PAUSE)))
        elif actor := self.actors.get(name):
            actor.ctx.deliver(actor.on_signal, message)

    def on_clock_started(self, origin_unix: float) -> None:
        """Tell the actors that the boot is over. `origin_unix` is the machine's Unix time at time 0."""
        if self.settings.has_real_date:
            self.settings = msgspec.structs.replace(self.settings, epoch=origin_unix)
        for actor in self.actors.values():
            actor.ctx.booted = True
            actor.ctx.epoch = self.settings.epoch

    def halt(self) -> None:
        """Stop every actor at once and close the journals, without telling any peer."""
        for actor in self.actors.values():
            actor.ctx.streams.clear()
            actor.ctx.stop()
        self.actors.clear()
        while self._journals:
            self._journals.pop().close()

    def disk(self, actor: str) -> Disk:
        if actor not in self._disks:
            self._disks[actor] = Disk()
        return self._disks[actor]

    def sync_disks(self) -> None:
        try:
            for journal in self._journals:
                journal.sync()
        except OSError as error:
            self._journals.clear()  # The run ends. Otherwise not even the report of the failure could be sent.
            self.fail(f"host {self.name}", error)

    def fail(self, actor: str, error: BaseException) -> None:
        if is_disk_full(error):
            self._transport.fail(f"{actor} cannot write its journal: {error}. Free some space.")
            return
        self._transport.fail(f"{actor} failed:\n{''.join(traceback.format_exception(error))}")
