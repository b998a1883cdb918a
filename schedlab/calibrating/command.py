"""Repeats the measurements, and turns them into a capacity file."""

import os
import platform
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from kube_model.duration import format_duration
from kube_model.objects import Obj
from schedlab.calibrating.measuring import Round, Size, measure_round
from schedlab.calibrating.plane import PROGRAMS, new_plane
from schedlab.inputs.errors import InputError
from schedlab.real.binaries import APISERVER, find_binary
from schedlab.running.folder import as_yaml
from schedlab.terminal import Styled, styled_table

MAX_ROUNDS = 7
#: No round begins if, at the pace of the slowest one so far, it would end later than this.
TIME_LIMIT_S = 240.0
#: If the slowest round's writes took this many times as long as the fastest round's, the machine was not quiet.
NOISY_FACTOR = 1.5


def calibrate(out: Path, on_progress: Callable[[int], None], size: Size = Size(), max_rounds: int = MAX_ROUNDS) -> Obj:
    """Measure the real control plane, write the capacity file `out`, and return its content."""
    if out.exists():
        raise InputError(f"--out {out}: this exists, and calibrate never overwrites anything. Name a new file.")
    if not out.parent.is_dir() or not os.access(out.parent, os.W_OK):
        raise InputError(f"--out {out}: there is no folder to write it in. Name a file in a folder that exists.")
    binaries = {name: find_binary(name) for name in PROGRAMS}
    rounds: list[Round] = []
    deadline = time.monotonic() + TIME_LIMIT_S
    slowest_s = 0.0
    while len(rounds) < max_rounds and time.monotonic() + slowest_s < deadline:
        began = time.monotonic()
        with new_plane(binaries) as plane:
            rounds.append(measure_round(plane, size))
        slowest_s = max(slowest_s, time.monotonic() - began)
        on_progress(len(rounds))
    capacity = capacity_from(rounds, size, binaries[APISERVER].version, cores=len(os.sched_getaffinity(0)))
    out.write_text(f"# Written by `schedlab calibrate`.\n{as_yaml(capacity)}", encoding="utf-8")
    return capacity


def capacity_from(rounds: Sequence[Round], size: Size, version: str, cores: int) -> Obj:
    parallel_writes = [each.parallel_writes for each in rounds]
    workers = max(1, min(cores, round(statistics.median(parallel_writes))))
    costs = {
        "write": [each.write_s(workers) for each in rounds],
        "read": [each.read_s for each in rounds],
        "listItem": [each.list_item_s for each in rounds],
        "watchEvent": [each.watch_event_s for each in rounds],
    }
    spread: Obj = {"workers": {"min": round(min(parallel_writes), 2), "max": round(max(parallel_writes), 2)}}
    spread |= {key: {"min": _duration(min(values)), "max": _duration(max(values))} for key, values in costs.items()}
    return {
        "workers": workers,
        **{key: _duration(statistics.median(values)) for key, values in costs.items()},
        "measured": {
            "date": f"{datetime.now(UTC):%Y-%m-%d}",
            "kubernetes": version,
            "machine": f"{platform.system()} on {platform.machine()}, {cores} cores",
            "rounds": len(rounds),
            "spread": spread,
            "noisy": max(costs["write"]) > NOISY_FACTOR * min(costs["write"]),
            "method": _method(size),
        },
    }


def _method(size: Size) -> Obj:
    return {
        "rounds": "Each round starts a new control plane. A figure is the median of the rounds.",
        "write": f"The real controllers and scheduler bind a Deployment of {size.pods} pods on {size.nodes} nodes, "
        "with no rate limits. This is the workers' time, less that of reads and watch events, for each write. "
        "So it includes the CPU time of the scheduler and the controllers, which share the machine.",
        "workers": "The writes a second in that test, times the duration of one write on an idle server.",
        "read": f"The CPU time of the API server and etcd for each of {size.gets} reads of one pod.",
        "listItem": f"Their CPU time for each pod in {size.lists} lists of all pods, as protobuf.",
        "watchEvent": f"Their added CPU time for each event, when {size.watchers} clients watch {size.patches} writes.",
    }


def describe(capacity: Obj, out: Path) -> Iterator[Styled]:
    measured = capacity["measured"]
    yield f"Measured Kubernetes {measured['kubernetes']} in {measured['rounds']} rounds.\n", "bold"
    rows = [[key, str(capacity[key]), str(each["min"]), str(each["max"])] for key, each in measured["spread"].items()]
    yield from styled_table([["", "median", "min", "max"], *rows])
    if measured["noisy"]:
        yield "\nThe rounds differ a lot. Stop other programs, and calibrate again.", "yellow"
    yield f"\nWrote {out}. To use it, add this to an experiment: apiserver: {{capacity: {out}}}", ""


def _duration(seconds: float) -> str:
    return f"{seconds * 1e6:.0f}us" if seconds < 0.001 else format_duration(seconds)
