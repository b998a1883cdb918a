"""Measures the CPU time and the peak memory of one row at one size, in a process of its own."""

import gc
import importlib
import os
import pkgutil
import signal
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from growth_rows import OUTPUT, Row

_PACKAGES = (
    "apiserver_fake controllers_fake kubelet_fake scheduler_shard "
    "schedlab.analysis schedlab.explain schedlab.inputs schedlab.pages schedlab.timeline"
).split()
_MODULES = ("schedlab.cli", "schedlab.console.run_command", "schedlab_actors.runtimes.sim")
_MAXRSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024


class Cost(NamedTuple):
    cpu_s: float
    peak_mb: float


class RowFailed(Exception):
    pass


def import_the_lab() -> None:
    """Import what the commands need. Each measured process is a fork of this one, so its cost includes no import."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for name in _MODULES:
        importlib.import_module(name)
    for name in _PACKAGES:
        for module in pkgutil.walk_packages(importlib.import_module(name).__path__, f"{name}."):
            importlib.import_module(module.name)
    gc.freeze()


def prepare(row: Row, size: int, folder: Path, limit_s: int) -> None:
    """Write the row's input into a new folder. Another process does it, so that this one does not grow."""
    folder.mkdir(parents=True)
    _in_child(lambda: row.write(size), folder, limit_s)


def measure(row: Row, size: int, folder: Path, limit_s: int) -> Cost:
    """Run the row's command in a prepared folder, and check that it has done its work."""

    def command() -> None:
        sys.argv = ["schedlab", *row.arguments]
        importlib.import_module("schedlab.cli").main()

    def check() -> None:
        if row.did_work and not row.did_work(size):
            raise SystemExit("the command did not do all of its work")

    cost = _in_child(command, folder, limit_s, OUTPUT)
    if size:
        _in_child(check, folder, limit_s)
    return cost


def _in_child(work: Callable[[], None], folder: Path, limit_s: int, output: str = "log.txt") -> Cost:
    sys.stdout.flush()
    if (pid := os.fork()) == 0:
        status = 1
        try:
            os.chdir(folder)
            descriptor = os.open(output, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644)
            os.dup2(descriptor, 1)
            os.dup2(descriptor, 2)
            signal.setitimer(signal.ITIMER_PROF, limit_s)
            status = _exit_status(work)
        finally:
            os._exit(status)
    _, status, usage = os.wait4(pid, 0)
    if os.WIFSIGNALED(status) and os.WTERMSIG(status) == signal.SIGPROF:
        raise RowFailed(f"it was stopped after {limit_s} s of CPU time")
    if status:
        print((folder / output).read_text()[-3000:], file=sys.stderr)
        raise RowFailed(f"it ended with status {os.waitstatus_to_exitcode(status)}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * _MAXRSS_UNIT_BYTES / 1e6)


def _exit_status(work: Callable[[], None]) -> int:
    try:
        work()
    except SystemExit as stop:
        if isinstance(stop.code, str):
            print(stop.code)
            return 1
        return stop.code or 0
    except Exception:
        traceback.print_exc()
        return 1
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
    return 0
