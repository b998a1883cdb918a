"""The public functions that run an experiment or open a stored run from Python, and their result."""

import asyncio
import contextlib
import json
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from schedlab.analysis.story_command import story_text
from schedlab.analysis.tables import open_whole_run, read_events, read_tables
from schedlab.experiment.load import load_experiment, parse_experiment
from schedlab.inputs.errors import InputError
from schedlab.inputs.files import File
from schedlab.inputs.python_values import plain_value
from schedlab.pages.notebook import result_html
from schedlab.running.folder import OBJECTS, SUMMARY
from schedlab.session import Outcome, Session
from schedlab.summary.answer import BAD, WARNING
from schedlab.summary.paths import value_at
from schedlab.terminal import printable
from schedlab.timeline.plan import Plan, make_plan

Experiment = str | os.PathLike[str] | Mapping[str, Any] | None


class _SummarySection(Struct, frozen=True, rename="camel"):
    pass


class Pods(_SummarySection, frozen=True):
    created: int
    deleted: int
    pending: int
    running: int
    succeeded: int
    failed: int
    unscheduled: int
    terminating: int
    #: These two are None only if the Result was made from a summary that lacks them.
    ready: int | None = None
    serving: int | None = None


class Binds(_SummarySection, frozen=True):
    ok: int
    conflicts: int
    errors: int
    peak_in_flight: int
    last_at_seconds: float | None


class Latency(_SummarySection, frozen=True):
    p50_seconds: float | None
    p99_seconds: float | None
    max_seconds: float | None


class Startup(_SummarySection, frozen=True):
    p50_seconds: float | None = None
    p99_seconds: float | None = None
    max_seconds: float | None = None
    unfinished: int | None = None
    abandoned: int | None = None


class Finding(_SummarySection, frozen=True):
    rule: str
    at: float
    message: str
    story: list[str]
    replay: str


class Result:
    """A finished run. `result["kubelet.rejected"]` gives any figure of its summary."""

    def __init__(self, outcome: Outcome, warnings: list[str]) -> None:
        summary = outcome.summary
        #: This is true if no invariant broke and every expectation held.
        self.passed: bool = outcome.passed
        self.folder: Path = outcome.folder
        self.summary: dict[str, Any] = summary
        self.warnings: list[str] = warnings
        self.digest: str = summary["digest"]
        self.pods: Pods = msgspec.convert(summary["pods"], Pods)
        self.binds: Binds = msgspec.convert(summary["binds"], Binds)
        self.latency: Latency = msgspec.convert(summary["latency"], Latency)
        self.startup: Startup = msgspec.convert(summary.get("startup", {}), Startup)
        self.conflict_fraction: float | None = summary["conflictFraction"]
        self.hazards: dict[str, int] = summary["hazards"]
        self.violations: list[Finding] = msgspec.convert(summary["violations"], list[Finding])
        # A notebook may change its working directory before it reads the folder.
        self._absolute_folder = Path(outcome.folder).absolute()

    def __getitem__(self, path: str) -> Any:
        value = value_at(self.summary, path, missing=KeyError(path))
        if isinstance(value, KeyError):
            raise value
        return value

    def objects(self, kind: str) -> list[dict[str, Any]]:
        """Return the objects of one kind, as they were when the run ended."""
        path = self._absolute_folder / OBJECTS
        try:
            return [obj for obj in json.loads(path.read_bytes())["items"] if obj["kind"] == kind]
        except (OSError, ValueError, LookupError, TypeError):
            raise InputError(f"{path} is missing or damaged. To repeat the run: schedlab run {self.folder}") from None

    def table(self, name: str) -> list[dict[str, Any]]:
        """Return the rows of the table "pods", "workloads", "nodes" or "series". Each call reads the trace."""
        return list(read_tables(open_whole_run(self._absolute_folder), [name])[name].rows())

    def events(self) -> list[dict[str, Any]]:
        """Return the trace in order of time. Each event has `at`, `actor`, its name as `event`, and its fields."""
        return read_events(open_whole_run(self._absolute_folder))

    def story(self, name: str) -> str:
        """Return what `schedlab story` prints for a pod, a workload or a node."""
        return story_text(self._absolute_folder, name)

    def __repr__(self) -> str:
        facts = ["passed" if self.passed else "failed", f"{self.pods.running} running", f"{self.pods.pending} pending"]
        if self.pods.serving not in (None, self.pods.running):
            facts.append(f"{self.pods.serving} serving")
        if self.summary.get("steered"):
            facts.append("steered by hand")
        if self.summary.get("endedBy") in ("interrupt", "error"):
            facts.append(f"ended early by an {self.summary['endedBy']}")
        text = ", ".join(facts)
        if trouble := [line["text"] for line in self.summary.get("answer", ()) if line["level"] in (BAD, WARNING)]:
            text += f". {trouble[0]}"
        if len(trouble) > 1:
            text += ' There is more in summary["answer"].'
        return f"<Result: {printable(text)}>"

    def _repr_html_(self) -> str:
        """Jupyter calls this to show the result."""
        return result_html(self._absolute_folder, self.summary, self.passed)


def load(folder: str | os.PathLike[str]) -> Result:
    """Open the folder of a finished run, written by this or an earlier release.

    Nothing in the folder is run or changed. A missing or damaged folder raises InputError.
    """
    stored = open_whole_run(Path(folder))
    try:
        return Result(Outcome(stored.folder, stored.summary, None), stored.summary["warnings"])
    except (LookupError, TypeError, msgspec.ValidationError) as error:
        raise InputError(
            f"{stored.folder / SUMMARY} is damaged ({error}). To repeat the run: schedlab run {stored.folder}"
        ) from None


def run(
    experiment: Experiment = None,
    *,
    runtime: str | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    out: str | os.PathLike[str] | None = None,
) -> Result:
    """Run an experiment, given as a path or as a dict. By default, run the one that `schedlab run` would take.

    `settings` changes keys of the experiment, as `--set` does. Without `out`, the run's folder is removed together
    with the Result. Bad input raises InputError.
    """
    plan = plan_from_arguments(experiment, runtime, seed, settings)
    # The run gets a thread of its own, since a notebook's event loop is running on this one.
    with _run_folder(out) as folder, ThreadPoolExecutor(1) as thread:
        session = Session(plan, folder)
        try:
            return result_of(thread.submit(session.finish).result(), is_temporary=not out)
        finally:
            session.interrupt()


async def run_async(
    experiment: Experiment = None,
    *,
    runtime: str | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    out: str | os.PathLike[str] | None = None,
) -> Result:
    """Do what `run` does, without blocking the event loop. Cancelling it stops the run and waits for its cleanup."""
    plan = await asyncio.to_thread(plan_from_arguments, experiment, runtime, seed, settings)
    with _run_folder(out) as folder:
        session = Session(plan, folder)
        running = asyncio.ensure_future(asyncio.to_thread(session.finish))
        try:
            return result_of(await asyncio.shield(running), is_temporary=not out)
        finally:
            session.interrupt()
            await asyncio.wait([running])


def plan_from_arguments(
    experiment: Experiment, runtime: str | None, seed: int | None, settings: Mapping[str, Any] | None
) -> Plan:
    changes = dict(settings or {})
    if runtime is not None:
        changes["runtime"] = runtime
    if seed is not None:
        changes["seed"] = seed
    flags = [f"{key}={json.dumps(plain_value(value, key))}" for key, value in changes.items()]
    if isinstance(experiment, Mapping):
        text = json.dumps(plain_value(experiment, "experiment"), indent=1)
        return make_plan(parse_experiment(File("the experiment", text.encode()), Path(), flags))
    return make_plan(load_experiment(None if experiment is None else Path(experiment), flags))


@contextlib.contextmanager
def _run_folder(out: str | os.PathLike[str] | None) -> Iterator[Path]:
    """Yield `out`, or else a temporary folder that is removed if the run gives no result."""
    folder = Path(out or tempfile.mkdtemp(prefix="schedlab-"))
    try:
        yield folder
    except BaseException:
        if not out:
            shutil.rmtree(folder, ignore_errors=True)
        raise


def result_of(outcome: Outcome, is_temporary: bool) -> Result:
    if outcome.error:
        raise outcome.error
    result = Result(outcome, outcome.summary["warnings"])
    if is_temporary:
        weakref.finalize(result, shutil.rmtree, outcome.folder, ignore_errors=True)
    return result
