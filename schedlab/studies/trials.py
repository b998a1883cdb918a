"""These functions run many experiments, on all cores or on a Ray cluster."""

import contextlib
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.context import SpawnContext, SpawnProcess
from pathlib import Path
from types import ModuleType
from typing import NamedTuple, TypeVar

from kube_model.objects import Obj
from schedlab.experiment.load import load_experiment
from schedlab.inputs.errors import InputError
from schedlab.running.folder import EXPERIMENT, INPUTS
from schedlab.running_plugin import running_plugin
from schedlab.session import Session
from schedlab.terminal import print_error
from schedlab.timeline.plan import make_plan

T = TypeVar("T")
R = TypeVar("R")

#: A worker process is replaced after this many trials.
MAX_TRIALS_PER_WORKER = 200
TERMINATE_TIMEOUT_S = 1.0


class Trial(NamedTuple):
    """A Trial holds the contents of an experiment's files, so that it can be sent to any machine."""

    #: This is the text of experiment.yaml.
    experiment: str
    #: This maps the path of each input file within the run folder to its contents.
    inputs: dict[str, bytes]
    stop_at_violation: bool = False

    @classmethod
    def from_folder(cls, folder: Path) -> "Trial":
        inputs = {
            path.relative_to(folder).as_posix(): path.read_bytes()
            for path in sorted((folder / INPUTS).rglob("*"))
            if path.is_file() and "__pycache__" not in path.parts
        }
        return cls((folder / EXPERIMENT).read_text("utf-8"), inputs)

    def write_to(self, folder: Path) -> None:
        for name, data in {**self.inputs, EXPERIMENT: self.experiment.encode()}.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)


class _Worker(SpawnProcess):
    """A worker does not import the main module. It needs nothing from there, and a user's script would run again."""

    _starting = threading.Lock()

    def start(self) -> None:
        with self._starting:
            main = sys.modules["__main__"]
            sys.modules["__main__"] = ModuleType("__main__")
            try:
                super().start()
            finally:
                sys.modules["__main__"] = main

    def terminate(self) -> None:
        """Python misses a signal that comes just as it begins to wait for a lock. So kill a worker that stays."""
        super().terminate()
        self.join(TERMINATE_TIMEOUT_S)
        self.kill()


class _WorkerContext(SpawnContext):
    Process = _Worker


def _set_up_worker() -> None:
    """A worker ignores Ctrl-C. Its parent handles that, and then sends it SIGTERM."""

    def on_sigterm(*_: object) -> None:
        if plugin := running_plugin():
            print_error("stopped", plugin)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, on_sigterm)


def run_trial(trial: Trial) -> Obj:
    """Run the trial in a temporary folder, and return its summary.

    If an error ended the run, the keys `error` and `errorIsBadInput` are added.
    """
    with tempfile.TemporaryDirectory(prefix="schedlab-") as scratch:
        trial.write_to(Path(scratch))
        plan = make_plan(load_experiment(Path(scratch), is_stored=True))  # The command has checked its input.
        session = Session(plan, Path(scratch, "out"), stop_at_violation=trial.stop_at_violation, keep_objects=False)
        # The run gets a thread of its own, since a notebook's event loop is running on this one.
        with ThreadPoolExecutor(1) as thread:
            try:
                outcome = thread.submit(session.finish).result()
            except KeyboardInterrupt:
                session.interrupt()
                raise
    # The temporary folder is gone, so messages name their files as the run's own folder has them.
    prefix = scratch + os.sep
    summary = outcome.summary | {"warnings": [text.replace(prefix, "") for text in outcome.summary["warnings"]]}
    if outcome.error:
        summary["error"] = str(outcome.error).replace(prefix, "")
        summary["errorIsBadInput"] = isinstance(outcome.error, InputError)
    return summary


def run_trials(
    trials: list[Trial], jobs: int | None, ray_address: str = "local"
) -> Generator[tuple[int, Obj], None, None]:
    """Yield the index and the summary of each trial. They come in order.

    Closing the generator stops the remaining trials.
    """
    if trials and ray_address != "local":
        from schedlab_actors.runtimes.ray import map_on_cluster  # This is slow to import.

        summaries = map_on_cluster(ray_address, run_trial, trials)
    else:
        summaries = map_in_workers(run_trial, trials, jobs or os.cpu_count() or 1)
    with contextlib.closing(summaries):
        yield from enumerate(summaries)


def map_in_workers(work: Callable[[T], R], items: Sequence[T], jobs: int) -> Generator[R, None, None]:
    """Yield the result for each item in order, from up to `jobs` processes. Closing the generator ends them."""
    jobs = min(len(items), jobs)
    if jobs <= 1:
        yield from map(work, items)
        return
    with _WorkerContext().Pool(
        processes=jobs,
        initializer=_set_up_worker,
        maxtasksperchild=MAX_TRIALS_PER_WORKER,
    ) as pool:
        yield from pool.imap(work, items)
