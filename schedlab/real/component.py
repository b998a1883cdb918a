"""Keeps one real component running: its process, and the gateway that stands for it in the run."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from kube_model import api
from kube_model.trace import HostLost
from schedlab.inputs.errors import InputError
from schedlab.real.gateway import RealGateway
from schedlab.real.process import Process
from schedlab.real.scheduler import RealScheduler
from schedlab.serving.endpoint import Endpoint
from schedlab_actors.context import Context, Timer
from schedlab_actors.link import Link
from schedlab_actors.runtime import Runtime

#: The log is read this often, and before each request.
POLL_S = 0.02
#: The lab cannot see what a process plans to do. It counts as busy until it has written nothing for this long.
QUIET_S = 5.0
#: A process that exits by itself, as a leader does when it loses its Lease, is started again after this long.
RESTART_AFTER_S = 1.0
#: An error quotes this many lines from the end of the log.
QUOTED_LINES = 3


@dataclass(frozen=True)
class ComponentSpec:
    #: This is the name of the actor, such as scheduler/0.
    name: str
    make_gateway: Callable[[Context], RealGateway]
    link: Link
    log: Path


class Component:
    gateway: RealGateway
    #: This is the program and its arguments. Set it before `start_process`.
    command: list[str]

    def __init__(self, spec: ComponentSpec, runtime: Runtime, endpoint: Endpoint) -> None:
        self.spec = spec
        self.is_ready = False
        #: For each restart, this has the time at which the process was started and the time at which it was ready.
        self.restarts: list[tuple[float, float]] = []
        self._runtime = runtime
        self._endpoint = endpoint
        self._process: Process | None = None
        self._last_lines: deque[str] = deque(maxlen=QUOTED_LINES)
        self._quiet_timer: Timer | None = None
        self._started_at = 0.0

    @property
    def identity(self) -> str:
        return self.gateway.identity if isinstance(self.gateway, RealScheduler) else ""

    def start_gateway(self) -> None:
        driver = self._runtime.driver
        driver.start_actor(self.spec.name, self.spec.make_gateway, self.spec.link)
        gateway = driver.actors[self.spec.name]
        assert isinstance(gateway, RealGateway)
        self.gateway = gateway
        gateway.on_request = self._on_request
        self._endpoint.connect(gateway)

    def start_process(self) -> None:
        self._started_at = self.gateway.ctx.now()
        self._last_lines.clear()
        self._process = Process(self.command, self.spec.log)
        self._poll_again()

    def poll(self) -> None:
        """Read the new lines of the log, and act if the process has exited."""
        if self._process is None:
            return
        status = self._process.exit_status
        for line in self._process.new_lines():
            self._last_lines.append(line)
            self.gateway.on_log_line(line)
            if not self.is_ready and any(text in line for text in self.gateway.READY_LINES):
                self._on_ready()
        if status is not None:
            self._on_exit(status)

    def failure(self, what_happened: str) -> InputError:
        """Return an error that quotes the end of the log."""
        heading = f"{self.command[0]} {what_happened}. Check its configuration. The end of {self.spec.log} is:"
        return InputError(heading, *(f"  {line[:500]}" for line in self._last_lines))

    # A fault calls these three.

    def crash(self) -> None:
        self.kill()
        self._runtime.driver.stop_actor(self.spec.name)

    def restart(self) -> None:
        self.start_gateway()
        self.start_process()

    def set_paused(self, paused: bool) -> None:
        if self._process:
            self._process.set_paused(paused)

    def kill(self) -> None:
        if self._process:
            self._process.kill()
        self._process = None
        self.is_ready = False

    def _poll_again(self) -> None:
        """Set the timer for the next poll. While a restarted process is not ready, that timer keeps the run alive."""

        def poll() -> None:
            self.poll()
            if self._process:
                self._poll_again()

        ctx = self.gateway.ctx
        ctx.call_later(POLL_S, poll, background=self.is_ready or not ctx.booted)

    def _on_ready(self) -> None:
        self.is_ready = True
        if self.gateway.ctx.booted:
            self.restarts.append((self._started_at, self.gateway.ctx.now()))
        self._stay_busy()

    def _on_request(self, request: api.Request) -> None:
        self.poll()
        if _changes_the_cluster(request):
            self._stay_busy()

    def _stay_busy(self) -> None:
        if self._quiet_timer:
            self._quiet_timer.cancel()
        self._quiet_timer = self.gateway.ctx.call_later(QUIET_S, lambda: None)

    def _on_exit(self, status: int) -> None:
        ctx = self.gateway.ctx
        self.kill()
        if not ctx.booted:
            self._runtime.abort(self.failure(f"exited with status {status} before it was ready"))
            return
        ctx.emit(HostLost(self.spec.name))
        ctx.call_later(RESTART_AFTER_S, self._restart_after_exit)

    def _restart_after_exit(self) -> None:
        self.crash()
        self.restart()


def _changes_the_cluster(request: api.Request) -> bool:
    if isinstance(request, api.Get | api.List):
        return False
    kind = request.object["kind"] if isinstance(request, api.Create | api.Update) else getattr(request, "kind", "")
    return kind not in ("Event", "Lease")
