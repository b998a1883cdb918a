"""The public functions that run an experiment from Python, and their result."""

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

from schedlab.experiment.load import load_experiment, parse_experiment
from schedlab.inputs.files import File
from schedlab.inputs.python_values import plain_value
from schedlab.running.folder import OBJECTS
from schedlab.session import Outcome, Session
from schedlab.summary.paths import value_at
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
        self.conflict_fraction: float | None = summary["conflictFraction"]
        self.hazards: dict[str, int] = summary["hazards"]
        self.violations: list[Finding] = msgspec.convert(summary["violations"], list[Finding])

    def __getitem__(self, path: str) -> Any:
        value = value_at(self.summary, path, missing=KeyError(path))
        if isinstance(value, KeyError):
            raise value
        return value

    def objects(self, kind: str) -> list[dict[str, Any]]:
        """Return the objects of one kind, as they were when the run ended."""
        return [obj for obj in json.loads((self.folder / OBJECTS).read_bytes())["items"] if obj["kind"] == kind]

    def __repr__(self) -> str:
        return (
            f"<Result: {'passed' if self.passed else 'failed'}, "
            f"{self.pods.running} running, {self.pods.pending} pending>"
        )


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
    plan = _plan(experiment, runtime, seed, settings)
    # The run gets a thread of its own, since a notebook's event loop is running on this one.
    with _run_folder(out) as folder, ThreadPoolExecutor(1) as thread:
        session = Session(plan, folder)
        try:
            return _result(plan, thread.submit(session.finish).result(), is_temporary=not out)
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
    plan = await asyncio.to_thread(_plan, experiment, runtime, seed, settings)
    with _run_folder(out) as folder:
        session = Session(plan, folder)
        running = asyncio.ensure_future(asyncio.to_thread(session.finish))
        try:
            return _result(plan, await asyncio.shield(running), is_temporary=not out)
        finally:
            session.interrupt()
            await asyncio.wait([running])


def _plan(experiment: Experiment, runtime: str | None, seed: int | None, settings: Mapping[str, Any] | None) -> Plan:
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


def _result(plan: Plan, outcome: Outcome, is_temporary: bool) -> Result:
    if outcome.error:
        raise outcome.error
    result = Result(outcome, plan.source.warnings)
    if is_temporary:
        weakref.finalize(result, shutil.rmtree, outcome.folder, ignore_errors=True)
    return result
