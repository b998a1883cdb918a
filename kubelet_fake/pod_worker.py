"""The life of one admitted pod: start, run, exit, restart, stop."""

from collections.abc import Callable

from msgspec import Struct

from actors.context import Context, Timer
from kube_model import behaviour
from kube_model.client import deletion, status_patch
from kube_model.duration import parse_duration
from kube_model.objects import Obj, timestamp
from kube_model.pod import Pod
from kubelet_fake import status
from kubelet_fake.pool import Pool

#: The first restart is immediate. Then the wait doubles, unless the container has run long enough to be forgiven.
FIRST_BACKOFF_S, LONGEST_BACKOFF_S, FORGIVEN_AFTER_S = 10.0, 300.0, 600.0
JOB_RUN_S = 10.0
KILLED = 137


class Sandbox(Struct):
    """What the container runtime knows of a pod, and so what outlives the kubelet."""

    admitted: float
    #: When the containers last started, or will.
    starts: float
    restarts: int = 0
    backoff_s: float = 0.0


class PodWorker:
    __slots__ = ("_ctx", "_pool", "_release", "_stops_at", "_timer", "_writer", "pod", "sandbox")

    def __init__(
        self, ctx: Context, pool: Pool, writer: status.StatusWriter, release: Callable[[Pod, str], None], pod: Pod
    ) -> None:
        self._ctx, self._pool, self._writer, self._release, self.pod = ctx, pool, writer, release, pod
        self._timer: Timer | None = None
        self._stops_at: float | None = None
        if pod.uid not in ctx.disk.entries:
            now = ctx.now()
            ctx.disk.put(pod.uid, Sandbox(now, now + self._seconds(behaviour.STARTUP, pool.pod_startup_s)))
        self.sandbox: Sandbox = ctx.disk.entries[pod.uid]
        self._at(self.sandbox.starts, self._start)

    def update(self, pod: Pod) -> None:
        self.pod = pod
        if pod.terminating:
            self._begin_stopping()

    def discard(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._ctx.disk.delete(self.pod.uid)

    def _start(self) -> None:
        sandbox = self.sandbox
        self._report(
            status.running(self.pod.spec, self._stamp(sandbox.admitted), self._stamp(sandbox.starts), sandbox.restarts)
        )
        if (run_s := self._seconds(behaviour.RUN_FOR, JOB_RUN_S if self._in_a_job else -1)) >= 0:
            self._at(sandbox.starts + run_s, self._exit)

    def _exit(self) -> None:
        code = int(self.pod.annotations.get(behaviour.EXIT_CODE, 0))
        policy = self.pod.spec.raw["restartPolicy"]
        if policy == "Always" or (policy == "OnFailure" and code):
            self._restart(code)
        else:
            self._finish(code, "exited")

    def _restart(self, code: int) -> None:
        sandbox, now = self.sandbox, self._ctx.now()
        last = status.terminated(code, self._stamp(sandbox.starts), self._stamp(now))
        wait = sandbox.backoff_s if now - sandbox.starts < FORGIVEN_AFTER_S else 0.0
        self._report(
            status.crash_looping(self.pod.spec, self._stamp(sandbox.admitted), self._stamp(now), sandbox.restarts, last)
        )
        sandbox.backoff_s = min(LONGEST_BACKOFF_S, 2 * wait or FIRST_BACKOFF_S)
        sandbox.starts, sandbox.restarts = now + wait, sandbox.restarts + 1
        self._at(sandbox.starts, self._start)

    def _begin_stopping(self) -> None:
        """A container that outstays the grace period is killed. It holds its resources until then."""
        grace_s = self.pod.raw["metadata"]["deletionGracePeriodSeconds"]
        needs_s = self._seconds(behaviour.SHUTDOWN, self._pool.pod_shutdown_s)
        stops_at = self._ctx.now() + min(grace_s, needs_s)
        if self._stops_at is None or stops_at < self._stops_at:
            self._stops_at = stops_at
            self._at(stops_at, lambda: self._stop(KILLED if needs_s > grace_s else 0))

    def _stop(self, code: int) -> None:
        self._finish(code, "stopped")
        self._writer.send(deletion(self.pod.raw, grace_seconds=0))

    def _finish(self, code: int, cause: str) -> None:
        # Free the room before saying so: the next bind may follow at once.
        self._release(self.pod, cause)
        sandbox, now = self.sandbox, self._stamp(self._ctx.now())
        state = status.terminated(code, min(now, self._stamp(sandbox.starts)), now)
        phase = "Failed" if code else "Succeeded"
        self._report(status.finished(self.pod.spec, phase, self._stamp(sandbox.admitted), now, sandbox.restarts, state))

    def _report(self, report: Obj) -> None:
        self._writer.send(status_patch(self.pod.raw, report))

    def _at(self, due: float, action: Callable[[], None]) -> None:
        if self._timer:
            self._timer.cancel()
        # A container that restarts for ever must not keep a run going.
        looping = self.sandbox.restarts and (self.sandbox.restarts > 1 or action == self._exit)
        endless = bool(looping) and self._stops_at is None and not self._in_a_job
        self._timer = self._ctx.call_at(due, action, background=endless)

    def _seconds(self, annotation: str, default: float) -> float:
        text = self.pod.annotations.get(annotation)
        return default if text is None else parse_duration(text)

    def _stamp(self, at: float) -> str:
        return timestamp(self._ctx.epoch + at)

    @property
    def _in_a_job(self) -> bool:
        return (self.pod.controller or {}).get("kind") == "Job"
