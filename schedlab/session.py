"""One run of an experiment. Every command and the Python API run experiments through a Session."""

import contextlib
import shutil
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from apiserver_fake.server import stored_objects
from kube_model.api import APISERVER
from kube_model.objects import Obj
from schedlab.experiment.model import Steering, apiserver_link
from schedlab.experiment.steps import Step
from schedlab.inputs.errors import InputError
from schedlab.running import folder as files
from schedlab.running.commands import NOT_RUNNING
from schedlab.running.ending import Ending, Stopped, TimeIsUp
from schedlab.running.gates import Gates
from schedlab.running.observer import RunObserver
from schedlab.running.process_state import process_set_up_for_run
from schedlab.running.ray_cluster import check_ray_cluster
from schedlab.running.recorder import TraceRecorder
from schedlab.running.run_settings import run_settings
from schedlab.running.settling import Settler
from schedlab.running.wiring import cluster_specs
from schedlab.running_plugin import running_plugin
from schedlab.sentences import describe_steering
from schedlab.state.cluster_state import ClusterState
from schedlab.summary.known_differences import KnownDifferences
from schedlab.summary.summary import FORMAT_VERSION, Summary
from schedlab.timeline.plan import Plan
from schedlab.timeline.runner import TIMELINE, TimelineRunner
from schedlab_actors.host import HostSettings
from schedlab_actors.messages import AnyRecord
from schedlab_actors.runtime import Interrupted, Runtime, RuntimeOptions, make_runtime
from scheduler_shard.framework.plugin_loader import PluginImports

if TYPE_CHECKING:
    from schedlab.real.control_plane import RealControlPlane


class _InvariantBroke(Exception):
    pass


@dataclass(frozen=True)
class Outcome:
    folder: Path
    summary: Obj
    #: The error that ended the run early, if any. The folder is complete even then.
    error: Exception | None

    @property
    def passed(self) -> bool:
        results = self.summary["expectations"]
        return not self.summary["violations"] and all(result["held"] or result.get("steered") for result in results)


@dataclass(frozen=True)
class Stepping:
    """A session that has this can be paused and looked into. It must be on sim."""

    #: This gets each trace record at the moment when it is emitted, and may call `Session.pause`.
    on_record: Callable[[AnyRecord], None]
    #: This is called when the cluster has settled, and no submitted step is due.
    on_settled: Callable[[], None]
    #: Each shard keeps the details of its last attempt from this time on. The default is 0.
    details_from: Mapping[str, float]


class Session:
    """Owns everything that belongs to one run, and decides when the run ends.

    Call `finish` to run the whole experiment. To run it in parts, call `run_until` and `submit` first, inside a `with`
    block. Nothing is written or changed before the run starts. Only `interrupt` and `pause` are safe on another thread.
    """

    #: These exist once the run has started.
    folder: Path
    runtime: Runtime

    def __init__(
        self,
        plan: Plan,
        out: Path | None,
        *,
        paced: bool | None = None,
        until_stopped: bool = False,
        stop_at_violation: bool = False,
        keep_objects: bool = True,
        uids_to_trace_in_detail: frozenset[str] = frozenset(),
        stepping: Stepping | None = None,
        replaces_discarded_run: bool = False,
    ) -> None:
        """Prepare a run in the folder `out`, or by default in a new one under runs/.

        paced: sim follows the wall clock. By default it does so if the plan is interactive and there is no `stepping`.
        until_stopped: the run does not end when it settles, and `interrupt` is its normal end.
        stop_at_violation: the run ends when an invariant breaks, since a broken cluster may never settle.
        keep_objects: the folder gets objects.json.
        uids_to_trace_in_detail: the pods whose filter and score results go into the trace.
        replaces_discarded_run: `out` is the folder of a session that was discarded.
        """
        self.plan = plan
        self.experiment = plan.source.experiment
        self.state = ClusterState()
        self.summary = Summary(self.state, run_settings(plan))
        #: Add to this list before the run starts.
        self.observers: list[RunObserver] = []

        self.real: RealControlPlane | None = None
        if self.experiment.has_real_components:
            from schedlab.real import control_plane  # This is slow to import.

            self.real = control_plane.RealControlPlane(plan)

        if self.experiment.runtime == "ray":
            check_ray_cluster(plan)

        self._out = out
        self._replaces_discarded_run = replaces_discarded_run
        self._stepping = stepping
        if paced is None:
            paced = plan.interactive and not stepping
        self._paced = paced or self.experiment.has_real_components
        self._until_stopped = until_stopped
        self._stop_at_violation = stop_at_violation
        self._keep_objects = keep_objects
        self._uids_to_trace_in_detail = uids_to_trace_in_detail

        self._gates = Gates(self.experiment)
        self._known_differences = KnownDifferences(self.state, has_real_controllers=self.experiment.controllers.real)
        self._plugin_imports = PluginImports()
        self._cleanup = contextlib.ExitStack()
        self._has_started = False
        self._interrupted = False
        self._ending = Ending(
            self.experiment,
            until_stopped=until_stopped,
            on_settled=stepping.on_settled if stepping else lambda: None,
            end=self._end,
        )
        self._timeline: TimelineRunner | None = None
        self._error: Exception | None = None
        self._outcome: Outcome | None = None
        # These two are values of time.perf_counter().
        self._setup_began = 0.0
        self._time_zero: float | None = None
        self._clock_seconds = 0.0
        self._wall_seconds = 0.0

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        """Interrupt a run that was not finished, so that its hosts end and its folder is complete."""
        if self._outcome is None:
            self.interrupt()
            self.finish()

    @property
    def has_booted(self) -> bool:
        return self._time_zero is not None

    @property
    def timeline(self) -> TimelineRunner:
        assert self._timeline, "the run has not booted"
        return self._timeline

    @property
    def has_ended(self) -> bool:
        """Return whether the run can go no further. It may still have to be finished."""
        return bool(self._outcome or self._error or (self._has_started and self.runtime.stopped_by))

    @property
    def failure(self) -> Exception | None:
        """Return the error that has ended the run, if one has."""
        reason = self._error or (self.runtime.stopped_by if self._has_started else None)
        return None if isinstance(reason, TimeIsUp | Stopped) else reason

    @property
    def settled_at(self) -> float | None:
        """Return the time at which a run that is left alone would have ended because its cluster is idle, if it has."""
        has_fixed_end = self.experiment.duration is not None or self._ending.stops_at is not None
        return None if has_fixed_end or self.timeline.submitted_steps.due else self._ending.settled_at

    @property
    def now(self) -> float:
        """Return the time on the run's clock, in seconds."""
        if self._outcome:
            return self._clock_seconds
        return self.runtime.driver.clock.now() if self.has_booted else 0.0

    def figures(self) -> Obj:
        """Return the summary's figures as they are now. Call this on the run's thread, or between two parts of it."""
        self._recorder.flush()
        return self._figures_at(self.now)

    def write_trace(self) -> Path:
        """Bring the state and the trace file up to date, and return the path of that file."""
        self._recorder.write_out()
        return self.folder / files.EVENTS

    def start(self) -> None:
        """Create the run's folder, boot the cluster, and run up to time 0. With `stepping`, pause as time 0 begins."""
        if not self._has_started:
            self._begin()
            self._advance(0.0)
            while not self.has_booted and not self.has_ended:
                self._advance(0.0)

    def run_until(self, seconds: float) -> bool:
        """Run up to this time, even if the cluster settles sooner. Return whether that time is over.

        It returns early after `pause`, or if the run ends by its `duration`, an interrupt or an error.
        """
        self.start()
        ending = self._ending
        held_until = ending.held_until
        ending.held_until = max(held_until, seconds)
        if self._advance(seconds):
            return True
        has_gone_past_end = ending.was_held or (ending.settled_at is not None and ending.settled_at < self.now)
        ending.held_until = max(held_until, self.now) if has_gone_past_end else held_until
        return False

    def run_on(self, until: float) -> bool:
        """Do what `run_until` does, but let the run end at its limit."""
        return self._advance(until)

    def pause(self) -> None:
        """Make `run_until` return after the callback that is running. This changes nothing in the run."""
        if self._has_started:
            self.runtime.pause()

    def stop(self) -> None:
        """End a run on sim at this time, in a way that a replay can repeat. Call this on the run's thread."""
        if not self.has_ended:
            self._ending.stop_at(self.now)

    def submit(self, step: Step) -> tuple[float | None, list[str]]:
        """Add a step to the timeline, and return the time at which it happens and its warnings.

        A step whose time has passed happens in the next millisecond. The time is None if the step waits for another
        that has not ended. A bad step raises InputError.
        """
        if not self.plan.interactive and self.plan.why_clock_is_fixed:
            raise ValueError("the controllers watch only the kinds that the plan names: make the plan with live=True")
        timeline = self._timeline
        if timeline is None or timeline.ctx.stopped or self.has_ended:
            raise InputError(NOT_RUNNING)
        warnings = self.plan.source.warnings
        known_warnings = len(warnings)
        at = timeline.submit(step, self.state.deployments)
        return at, warnings[known_warnings:]

    def finish(self) -> Outcome:
        """Run to the end, stop every host, and complete the folder."""
        if self._outcome:
            return self._outcome
        self._ending.request_finish()
        if not self._has_started:
            self._begin()
        with self._cleanup:
            if self._error is None:
                self._drive(self.runtime.finish)
            self._outcome = self._complete_folder()
        return self._outcome

    def interrupt(self) -> None:
        """End the run early. This is safe at any time, in a signal handler and from another thread."""
        is_normal_end = self._until_stopped and self.has_booted and not self._interrupted
        self._interrupted = True
        if is_normal_end and self.experiment.runtime == "sim":
            self.runtime.call_threadsafe(self.stop)
        elif self._has_started:
            self.runtime.interrupt()

    def discard(self) -> None:
        """End a run on sim at once, and leave its folder incomplete."""
        if self._has_started and self._outcome is None:
            self.runtime.interrupt()
            with self._cleanup:
                self._drive(self.runtime.finish)
                with contextlib.suppress(OSError):
                    self._recorder.close()

    def abandon(self) -> Outcome:
        """Complete the folder of a run on sim that a plugin has blocked. The process must end afterwards.

        Call this on the run's thread, from a signal handler.
        """
        self._error = Interrupted()
        self._until_stopped = False
        self._clock_seconds = self.now
        self._wall_seconds = self._since_time_zero(time.perf_counter())
        if self.real:
            self.real.stop()
        return self._complete_folder()

    # Setting up, and driving the runtime.

    def _begin(self) -> None:
        experiment = self.experiment
        if self._out and self._replaces_discarded_run:
            self.folder = self._out
            (self.folder / files.EVENTS).unlink()
        else:
            self.folder = files.claim_folder(self._out)
        files.write_experiment(self.folder, self.plan)
        self._setup_began = time.perf_counter()

        clock_jumps = experiment.runtime == "sim" and not self._paced
        self._waiting_is_free = clock_jumps and not self.plan.is_real_time
        self._recorder = TraceRecorder(self.folder, self.state, self.observers, batched=clock_jumps)
        seed = experiment.seed + self.plan.seed_offset
        options = RuntimeOptions(
            host=HostSettings(seed, self.plan.epoch, experiment.speed, has_real_date=bool(self.real)),
            trace=self._record_for_stepping if self._stepping else self._recorder.add,
            folder=self.folder / "journal",
            ray_address=experiment.ray.address,
            ray_nodes=experiment.ray.nodes,
            may_share_processes=not self.plan.has_python_plugins,
            may_stall=self.plan.has_python_plugins,
            paced=self._paced,
            trace_all=None if self._stepping else self._recorder.add_all,
        )
        self.runtime = make_runtime(experiment.runtime, options)
        self._recorder.on_write_error = self.runtime.abort
        if self._stop_at_violation:
            self._recorder.on_violation = lambda: self.runtime.abort(_InvariantBroke())
        if experiment.mqtt:
            from schedlab.mqtt.bridge import MqttBridge  # This is slow to import.

            self.observers.append(MqttBridge(experiment, self.runtime, self.figures, self.submit))

        self._cleanup.enter_context(process_set_up_for_run())
        self._cleanup.callback(self._plugin_imports.unload)
        self._has_started = True
        if self._interrupted:
            self.runtime.interrupt()
        self._drive(lambda: self.runtime.begin(self._run))

    def _record_for_stepping(self, record: AnyRecord) -> None:
        assert self._stepping
        self._recorder.add(record)
        self._stepping.on_record(record)

    def _advance(self, seconds: float) -> bool:
        """Return whether everything that is due by this time has happened."""
        if self._outcome or self._error or (self._stepping and self.has_ended):
            return False
        has_arrived = self._drive(lambda: self.runtime.run_until(seconds))
        self._recorder.flush()
        return bool(has_arrived)

    def _drive(self, runtime_call: Callable[[], object]) -> object:
        """Call the runtime, and keep its error for `finish` to report."""
        try:
            with self._plugin_imports.in_use():
                return runtime_call()
        except Exception as error:
            self._error = error
            return None

    # The run itself, on the runtime's loop.

    async def _run(self) -> None:
        try:
            await self._play(await self._boot())
        finally:
            if self.real:
                self.real.stop()

    async def _play(self, timeline: TimelineRunner) -> None:
        try:
            for observer in self.observers:
                await observer.on_start(timeline)
            if self._stepping:
                self.pause()
            await timeline.play_plan()
            settler = Settler(self.plan, timeline, self.state, self._recorder, self._waiting_is_free)
            await self._ending.wait(settler, has_external_clients=self.plan.is_real_time)
        finally:
            timeline.abandon_operations()
            self._clock_seconds = min(self._ending.deadline, timeline.ctx.now())
            self._wall_seconds = self._since_time_zero(time.perf_counter())

    async def _boot(self) -> TimelineRunner:
        runtime, plan = self.runtime, self.plan
        details_from = self._stepping.details_from if self._stepping else None
        await cluster_specs(plan, self._uids_to_trace_in_detail, details_from).boot(runtime)
        if self.real:
            await self.real.start(runtime, self.folder)
        real_components = self.real.components if self.real else {}
        await runtime.driver.start_actor(
            TIMELINE,
            lambda ctx: TimelineRunner(ctx, plan, runtime, self, real_components),
            apiserver_link(self.experiment),
        )
        timeline = runtime.driver.actors[TIMELINE]
        assert isinstance(timeline, TimelineRunner)
        await runtime.start_clock()
        self._time_zero = time.perf_counter()
        self._timeline = timeline
        self._ending.start(timeline, plan.last_action_at)
        for index in plan.submitted:
            timeline.submitted_steps.add(index)
        return timeline

    def _end(self, reason: Exception) -> None:
        self.runtime.abort(reason)
        if self._stepping:
            self.pause()  # The actors stay until `finish`, so that they can be looked into.

    # What the timeline needs from its session.

    def on_busy(self, until: float) -> None:
        self._ending.on_busy(until)

    def on_submitted_step(self) -> None:
        self._gates.on_steered()
        self._ending.on_step_began()

    def current_state(self) -> ClusterState:
        self._recorder.flush()
        return self.state

    def on_expect(self, step: int) -> None:
        wall_seconds = self._since_time_zero(time.perf_counter())
        self._recorder.flush()
        self._recorder.checkers.advance_to(self.now)
        own = self._times(self.now, wall_seconds) | self._recorder.counts() | {"seed": self.experiment.seed}
        lines = self.experiment.timeline[step].expect or ()
        paths = [line.path for line in lines if line.path.partition(".")[0] not in own]
        figures = self.summary.figures_for(paths, self.now, self._last_bind_wall_s()) or self.figures()
        self._gates.judge_step(step, figures | own)

    # The results.

    def _complete_folder(self) -> Outcome:
        ended_by, error = self._how_it_ended()
        summary = self._make_summary(ended_by)
        steering = self._steering(ended_by)
        summary["steered"] = self._was_steered(steering)
        if summary["steered"]:
            stopped_at = self._clock_seconds if ended_by == "stop" else None
            summary["warnings"].append(describe_steering(len(self.plan.submitted), stopped_at))
        for observer in self.observers:
            observer.on_finish(summary)
        summary["expectations"] = self._gates.results(summary)

        if self.plan.submitted or steering != self.experiment.steering:
            files.write_experiment(self.folder, self.plan, steering)  # The timeline now has the submitted steps.
        files.write_summary(self.folder, summary)
        if self._keep_objects:
            files.write_objects(self.folder, stored_objects(self.runtime.read_disk(APISERVER, APISERVER)))
        shutil.rmtree(self.runtime.options.folder, ignore_errors=True)
        return Outcome(self.folder, summary, error)

    def _steering(self, ended_by: str) -> Steering | None:
        """Return what a replay must know besides the timeline, or None if nobody has controlled this run."""
        ending = self._ending
        times = {
            "stoppedAt": self._clock_seconds if ended_by == "stop" else None,
            "heldUntil": ending.held_until if ending.was_held else None,
        }
        has_controller = self._stepping or self._until_stopped
        if self.experiment.steering or (has_controller and self.plan.submitted) or times != dict.fromkeys(times):
            return Steering.model_validate(times | {"realTime": self.plan.is_real_time})
        return None

    def _was_steered(self, steering: Steering | None) -> bool:
        """Return whether someone has made the run differ from the one for which its `expect` lines were written."""
        if steering is None:
            return False
        # A stop is the usual end of a run for external clients.
        was_stopped = steering.stopped_at is not None and not steering.real_time
        was_cut_short = was_stopped and (self.experiment.duration is not None or self._ending.settled_at is None)
        return was_cut_short or bool(self.plan.submitted)

    def _how_it_ended(self) -> tuple[str, Exception | None]:
        """Return the summary's `endedBy`, and the error if the end was not a normal one."""
        match self._error:
            case None:
                return "quiet", None
            case _InvariantBroke():
                return "violation", None
            case Stopped():
                return "stop", None
            case TimeIsUp():
                return "limit" if self.experiment.duration is None else "duration", None
            case Interrupted() if self.runtime.stalled_hosts:
                hosts = self.runtime.stalled_hosts
                plugin = running_plugin(hosts.values())
                return "interrupt", Interrupted(plugin or f"{', '.join(hosts)} did not answer, and was killed.")
            case Interrupted() if self._until_stopped and self.has_booted:
                return "stop", None
            case Interrupted():
                return "interrupt", self._error
        return "error", self._error

    def _make_summary(self, ended_by: str) -> Obj:
        digest = self._recorder.close()
        return {
            "formatVersion": FORMAT_VERSION,
            "runtime": self.experiment.runtime,
            "seed": self.experiment.seed,
            **self._times(self._clock_seconds, self._wall_seconds),
            "endedBy": ended_by,
            "interactive": self.plan.interactive,
            "real": {name: binary.version for name, binary in self.real.binaries.items()} if self.real else {},
            **({"rayNodes": self.runtime.nodes_of_hosts} if self.experiment.runtime == "ray" else {}),
            "digest": digest,
            **self._figures_at(self._clock_seconds),
            **self._recorder.findings(self._clock_seconds),
        }

    def _times(self, clock_seconds: float, wall_seconds: float) -> Obj:
        return {
            "clockSeconds": round(clock_seconds, 6),
            "wallSeconds": round(wall_seconds, 6),
            "setupSeconds": round((self._time_zero or time.perf_counter()) - self._setup_began, 6),
        }

    def _last_bind_wall_s(self) -> float | None:
        last_bind = self._recorder.last_bind_counter
        return None if last_bind is None else self._since_time_zero(last_bind)

    def _figures_at(self, now: float) -> Obj:
        figures = self.summary.figures(now, self._last_bind_wall_s(), self._recorder.lasting_hazards(now))
        differences = self._known_differences.warnings(now)
        return figures | {"warnings": [*self.plan.source.warnings, *differences, *self.summary.warnings()]}

    def _since_time_zero(self, counter: float) -> float:
        return 0.0 if self._time_zero is None else counter - self._time_zero
