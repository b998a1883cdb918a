"""A pod worker runs one admitted pod: it starts the containers, restarts them when they exit, and stops them."""

from collections.abc import Callable
from typing import Protocol

from kube_model import behaviour, held
from kube_model.behaviour import used_memory, wanted_memory
from kube_model.client import deletion, status_patch
from kube_model.objects import Obj, parse_timestamp, timestamp
from kube_model.pod import Pod
from kube_model.resize import RESIZE_IN_PROGRESS, container_sizes
from kube_model.trace import OomKilled
from kubelet_fake import pod_status
from kubelet_fake.pool import Pool
from kubelet_fake.resize_status import ResizeStatus, check_memory_limit, needs_restart, sized
from kubelet_fake.sandbox import Sandbox
from kubelet_fake.status_manager import StatusManager
from kubelet_fake.timing import run_seconds, shutdown_seconds, startup_seconds
from schedlab_actors.context import Context, Timer

#: The first restart is immediate. The second waits this long, and each later one waits twice as long as the last.
INITIAL_BACKOFF_S = 10.0
MAX_BACKOFF_S = 300.0
#: The backoff starts again from zero if the container ran for this long.
BACKOFF_RESET_AFTER_S = 600.0
#: A container that wants more memory than its limit reaches the limit after this long.
TIME_TO_MEMORY_LIMIT_S = 1.0
EVICTION_GRACE_S = 1.0
SIGKILL_EXIT_CODE = 137
SIGTERM_EXIT_CODE = 143
#: The container runtime reports this for a container whose end it did not see.
UNKNOWN_EXIT_CODE = 255


class KubeletCallbacks(Protocol):
    """A pod worker uses this part of its kubelet."""

    ctx: Context
    pool: Pool
    status_manager: StatusManager

    def on_pod_started(self, pod: Pod) -> None:
        """Note that the containers of `pod` have started, restarted or got a new size."""

    def release_pod(self, pod: Pod, cause: str) -> None:
        """Free the resources that `pod` holds, and remove its worker."""

    def record_warning(self, pod: Pod, reason: str, message: str) -> None:
        """Record a Warning event about `pod`."""


class PodWorker:
    """A worker has timers for the next thing that happens to its containers, for their probes and for its deadline."""

    __slots__ = (
        "_ctx",
        "_deadline_timer",
        "_kubelet",
        "_probe_timer",
        "_stops_at",
        "_timer",
        "pod",
        "resize",
        "running",
        "sandbox",
    )

    def __init__(self, kubelet: KubeletCallbacks, pod: Pod) -> None:
        self._kubelet = kubelet
        self._ctx = kubelet.ctx
        #: After a resize, this is a view of the pod with the resources that its containers really have.
        self.pod = pod
        #: This is None until the pod is first resized.
        self.resize: ResizeStatus | None = None
        self._timer: Timer | None = None
        self._probe_timer: Timer | None = None
        self._deadline_timer: Timer | None = None
        self._stops_at: float | None = None
        self.running = False
        disk = self._ctx.disk
        if pod.uid not in disk.entries:
            disk.put(pod.uid, self._new_sandbox())
        self.sandbox: Sandbox = disk.entries[pod.uid]
        if "activeDeadlineSeconds" in pod.spec.raw:
            self._set_deadline_timer()
        if pod.annotations.get(held.HELD) == held.NOT_READY:
            self.sandbox.is_dead = False  # The pod keeps its resources and its status, and its containers never start.
        elif self.sandbox.is_dead:
            self._restart_after_power_loss()
        else:
            self._set_timer(self.sandbox.starts_at, self._start_containers)

    @property
    def has_started(self) -> bool:
        return self.running or self.sandbox.restarts > 0

    @property
    def stopping(self) -> bool:
        return self._stops_at is not None

    def update_pod(self, pod: Pod) -> None:
        """Act on a new version of the pod from the watch. Upstream: UpdatePod."""
        self.pod = pod
        if "activeDeadlineSeconds" in pod.spec.raw:
            self._set_deadline_timer()
        if pod.terminating:
            self._kill_pod(pod.raw["metadata"]["deletionGracePeriodSeconds"], self._on_stopped)
        elif self.running and pod.is_marked_not_ready:
            self._report_running()

    def actuate_resize(self) -> None:
        """Give the containers their allocated resources, if they can take them now. Upstream: doPodResizeAction."""
        assert self.resize
        resized = sized(self.pod, container_sizes(self.sandbox.allocated.raw))
        if self.running and needs_restart(self.pod, resized):
            grace_s = self.pod.spec.raw["terminationGracePeriodSeconds"]
            self._set_timer(self._ctx.now() + min(grace_s, self._shutdown_s), self._restart_for_resize)
        elif self.running and (error := check_memory_limit(self.pod, resized)):
            self.resize.set_condition(RESIZE_IN_PROGRESS, self._timestamp(self._ctx.now()), "Error", error)
        else:
            self._take_allocated_resources()
            if self.running:
                self._kubelet.on_pod_started(self.pod)
        self.report_status()

    def report_status(self) -> None:
        """Report the state that the containers are in."""
        sandbox = self.sandbox
        if self.running:
            self._report_running()
        elif sandbox.starts_at <= self._ctx.now():
            return  # The containers are about to start, which reports the status.
        elif sandbox.last_state:
            self._report_waiting_to_restart(sandbox.last_state, sandbox.restarts - 1)
        else:
            self._report(pod_status.creating(self.pod.spec, self._timestamp(sandbox.admitted_at)))

    def evict(self, reason: str, message: str, immediately: bool = False, disruption_message: str = "") -> None:
        """Kill the pod. The Pod object stays in the API server, with the phase Failed. Upstream: evictPod.

        The DisruptionTarget condition gets `disruption_message`, or else `message`.
        """

        def on_stopped(exit_code: int) -> None:
            disruption = {
                "type": "DisruptionTarget",
                "status": "True",
                "reason": "TerminationByKubelet",
                "message": disruption_message or message,
                "lastTransitionTime": self._timestamp(self._ctx.now()),
            }
            extra_status = {"reason": reason, "message": message, "conditions": [disruption]}
            self._finish(SIGKILL_EXIT_CODE, "evicted", extra_status=extra_status)

        self._kubelet.record_warning(self.pod, reason, message)
        if immediately:
            on_stopped(SIGKILL_EXIT_CODE)
        else:
            self._kill_pod(EVICTION_GRACE_S, on_stopped)

    def oom_kill(self, cause: str) -> None:
        """Kill the containers as the kernel does. `cause` says what ran out: the pod's "limit", or the "node"."""
        self._ctx.emit(OomKilled(self.pod.uid, cause))
        self.running = False
        if not self.stopping:
            self._on_exit(SIGKILL_EXIT_CODE, "OOMKilled")

    def clean_up(self) -> None:
        """Cancel the timers and delete the sandbox."""
        for timer in (self._timer, self._probe_timer, self._deadline_timer):
            if timer:
                timer.cancel()
        self._ctx.disk.delete(self.pod.uid)

    @property
    def _shutdown_s(self) -> float:
        return shutdown_seconds(self.pod, self._kubelet.pool)

    def _set_deadline_timer(self) -> None:
        if self._deadline_timer:
            self._deadline_timer.cancel()
        due = self.sandbox.admitted_at + self.pod.spec.raw["activeDeadlineSeconds"]
        self._deadline_timer = self._ctx.call_at(max(due, self._ctx.now()), self._on_deadline)

    def _on_deadline(self) -> None:
        """Stop the pod, and report it as Failed. Upstream: activeDeadlineHandler."""
        if self.stopping:
            return
        reason, message = "DeadlineExceeded", "Pod was active on the node longer than the specified deadline"
        self._kubelet.record_warning(self.pod, reason, message)
        status = {"phase": "Failed", "reason": reason, "message": message, "conditions": []}
        self._kill_pod(
            self.pod.spec.raw["terminationGracePeriodSeconds"],
            lambda exit_code: self._finish(exit_code, "stopped at its deadline", extra_status=status),
        )

    def _take_allocated_resources(self) -> None:
        """End the resize that is in progress, if there is one."""
        if self.resize:
            self.resize.actual = container_sizes(self.sandbox.allocated.raw)
            self.resize.conditions.pop(RESIZE_IN_PROGRESS, None)
            self.pod = sized(self.pod, self.resize.actual)

    def _restart_for_resize(self) -> None:
        """Start the stopped containers again with their new resources. There is no backoff."""
        assert self.resize
        self.resize.restarts += 1
        sandbox = self.sandbox
        now = self._ctx.now()
        sandbox.last_state = pod_status.terminated_state(0, self._timestamp(sandbox.starts_at), self._timestamp(now))
        sandbox.starts_at = now
        sandbox.restarts += 1
        self._take_allocated_resources()
        self._start_containers()

    def _new_sandbox(self) -> Sandbox:
        now = self._ctx.now()
        if not was_admitted_elsewhere(self.pod):
            return Sandbox(
                self.pod.spec, admitted_at=now, starts_at=now + startup_seconds(self.pod, self._kubelet.pool)
            )
        status = self.pod.raw["status"]
        admitted_at = parse_timestamp(status["startTime"]) - self._ctx.epoch if "startTime" in status else now
        return Sandbox(self.pod.spec, admitted_at=admitted_at, starts_at=now, came_ready=self.pod.ready)

    def _restart_after_power_loss(self) -> None:
        """Start the containers afresh. A pod that was running and may not restart fails instead."""
        sandbox = self.sandbox
        now = self._ctx.now()
        sandbox.is_dead = False
        was_running = self.pod.phase == "Running"
        if was_running and self.pod.spec.raw["restartPolicy"] == "Never":
            self._set_timer(now, lambda: self._finish(UNKNOWN_EXIT_CODE, "exited", "Unknown"))
            return
        if was_running:
            started_at = self._timestamp(min(now, sandbox.starts_at))
            sandbox.last_state = pod_status.terminated_state(
                UNKNOWN_EXIT_CODE, started_at, self._timestamp(now), "Unknown"
            )
            sandbox.restarts += 1
            sandbox.reboots += 1
            sandbox.backoff_s = 0.0
            self._report_waiting_to_restart(sandbox.last_state, sandbox.restarts - 1)
        sandbox.starts_at = now + startup_seconds(self.pod, self._kubelet.pool)
        self._set_timer(sandbox.starts_at, self._start_containers)

    @property
    def _ready_at(self) -> float:
        """Return when the probes of the running containers first pass."""
        sandbox = self.sandbox
        if sandbox.came_ready and not sandbox.restarts:
            return sandbox.starts_at
        return sandbox.starts_at + self.pod.spec.probe_delay_s

    def _wait_for_probes(self) -> None:
        if self._probe_timer:
            self._probe_timer.cancel()
            self._probe_timer = None
        if self.pod.spec.probe_delay_s and self._ready_at > self._ctx.now():
            self._probe_timer = self._ctx.call_at(
                self._ready_at, self._on_probes_passed, background=self._is_crash_loop()
            )

    def _on_probes_passed(self) -> None:
        self._probe_timer = None
        if self.running and not self.stopping:
            self._report_running()

    def _start_containers(self) -> None:
        """Report the pod as running, and set the timer for its exit if it has one."""
        pod = self.pod
        started_at = self.sandbox.starts_at
        self.running = True
        self._wait_for_probes()
        if not pod.ready or self.sandbox.restarts or self.resize:
            self._report_running()
        run_s = run_seconds(pod)
        if behaviour.MEMORY_USAGE in pod.annotations and wanted_memory(pod) > used_memory(pod):
            self._set_timer(started_at + TIME_TO_MEMORY_LIMIT_S, lambda: self.oom_kill("limit"), is_exit=True)
        elif run_s is not None:
            self._set_timer(
                started_at + run_s,
                lambda: self._on_exit(int(pod.annotations.get(behaviour.EXIT_CODE, 0))),
                is_exit=True,
            )
        self._kubelet.on_pod_started(pod)

    def _on_exit(self, exit_code: int, reason: str = "") -> None:
        self.running = False
        policy = self.pod.spec.raw["restartPolicy"]
        if policy == "Always" or (policy == "OnFailure" and exit_code != 0):
            self._restart_after_backoff(exit_code, reason)
        else:
            self._finish(exit_code, "exited", reason)

    def _restart_after_backoff(self, exit_code: int, reason: str) -> None:
        sandbox = self.sandbox
        now = self._ctx.now()
        exited_at = self._timestamp(now)
        sandbox.last_state = pod_status.terminated_state(
            exit_code, self._timestamp(sandbox.starts_at), exited_at, reason
        )
        self._take_allocated_resources()
        self._report_waiting_to_restart(sandbox.last_state, sandbox.restarts)
        wait_s = sandbox.backoff_s if now - sandbox.starts_at < BACKOFF_RESET_AFTER_S else 0.0
        sandbox.backoff_s = min(MAX_BACKOFF_S, 2 * wait_s) if wait_s else INITIAL_BACKOFF_S
        sandbox.starts_at = now + wait_s
        sandbox.restarts += 1
        self._set_timer(sandbox.starts_at, self._start_containers)

    def _kill_pod(self, grace_s: float, on_stopped: Callable[[int], None]) -> None:
        """Stop the containers within `grace_s`, and then call `on_stopped` with their exit code. Upstream: killPod.

        A container that is still running when the grace period ends is killed. The pod holds its resources until then.
        """
        shutdown_s = self._shutdown_s
        stops_at = self._ctx.now() + min(grace_s, shutdown_s)
        if self._stops_at is None or stops_at < self._stops_at:
            self._stops_at = stops_at
            # A server stops cleanly. A Job's pod has not done its work, so it must not count as a success.
            stopped_code = SIGTERM_EXIT_CODE if self.pod.owner_kind == "Job" else 0
            exit_code = SIGKILL_EXIT_CODE if shutdown_s > grace_s else stopped_code
            self._set_timer(stops_at, lambda: on_stopped(exit_code))

    def _on_stopped(self, exit_code: int) -> None:
        self._finish(exit_code, "stopped")

    def _finish(self, exit_code: int, cause: str, reason: str = "", extra_status: Obj | None = None) -> None:
        """Release the pod and report its final phase. `cause` goes into the trace, and `reason` into the status."""
        # Free the resources before reporting the phase, because the next pod may be bound right after the report.
        self._kubelet.release_pod(self.pod, cause)
        sandbox = self.sandbox
        now = self._timestamp(self._ctx.now())
        started_at = min(now, self._timestamp(sandbox.starts_at))
        status = pod_status.finished(
            self.pod.spec,
            phase="Failed" if exit_code else "Succeeded",
            admitted_at=self._timestamp(sandbox.admitted_at),
            now=now,
            restarts=sandbox.restarts,
            state=pod_status.terminated_state(exit_code, started_at, now, reason),
        )
        if extra_status:
            status |= extra_status | {"conditions": status["conditions"] + extra_status["conditions"]}
        if self.resize:
            self.resize.conditions.clear()
        self._report(status)
        if self.pod.terminating:
            self._kubelet.status_manager.send(deletion(self.pod.raw, grace_seconds=0))

    def _report_running(self) -> None:
        sandbox = self.sandbox
        spec = self.pod.spec
        started_at = self._timestamp(sandbox.starts_at)
        ready_at = started_at
        if spec.probe_delay_s:
            ready_at = "" if self._probe_timer else self._timestamp(self._ready_at)
        status = pod_status.running(spec, self._timestamp(sandbox.admitted_at), started_at, ready_at, sandbox.restarts)
        if sandbox.last_state:
            status = pod_status.with_last_state(status, sandbox.last_state)
        self._report(status)

    def _report_waiting_to_restart(self, last_state: Obj, restarts: int) -> None:
        lost_power = last_state["terminated"]["reason"] == "Unknown"
        status = pod_status.waiting_to_restart(
            self.pod.spec,
            admitted_at=self._timestamp(self.sandbox.admitted_at),
            now=last_state["terminated"]["finishedAt"],
            restarts=restarts,
            reason="ContainerCreating" if lost_power else "CrashLoopBackOff",
        )
        self._report(pod_status.with_last_state(status, last_state))

    def _report(self, status: Obj) -> None:
        if self.resize:
            self.resize.is_reported = True
            status = self.resize.added_to(status, self.sandbox.allocated)
        self._kubelet.status_manager.send(status_patch(self.pod.raw, status))

    def _set_timer(self, due: float, action: Callable[[], None], is_exit: bool = False) -> None:
        """Replace the worker's timer. `is_exit` says that `action` makes the containers exit."""
        if self._timer:
            self._timer.cancel()
        self._timer = self._ctx.call_at(due, action, background=self._is_crash_loop(is_exit))

    def _is_crash_loop(self, is_exit: bool = False) -> bool:
        """A crash loop never ends, so after the first restart its timers do not keep the run alive."""
        exits = self.sandbox.restarts - self.sandbox.reboots - (self.resize.restarts if self.resize else 0) + is_exit
        return exits > 1 and not self.stopping and self.pod.owner_kind != "Job"

    def _timestamp(self, run_time: float) -> str:
        return timestamp(self._ctx.epoch + run_time)


def was_admitted_elsewhere(pod: Pod) -> bool:
    """Return whether a pod that has no sandbox comes from a dump, and already held its resources there."""
    return pod.phase == "Running" or held.HELD in pod.annotations
