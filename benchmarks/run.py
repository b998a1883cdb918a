"""Measure pods bound per wall second, beside the real control plane if its binaries are installed."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
ROWS = ("storm", "grpc", "ray", "spread", "anti-affinity", "many", "contended", "preemption", "large", "quiet")
#: These take a quarter of an hour each.
LONG_ROWS = ("million", "churn")
#: The least share of the rate of storm.yaml.
SHARES = {
    "spread": 1 / 2,
    "anti-affinity": 1 / 2,
    "many": 1 / 2,
    "contended": 1 / 3,
    "preemption": 1 / 5,
    "large": 1 / 2,
}


class Measured(NamedTuple):
    rate: float
    binding_s: float
    run_s: float
    command_s: float
    #: Of the driver's process, which on sim is the only one.
    peak_mb: float
    #: The same, in the second and in the last quarter of the command's time. 0 where there is no /proc.
    early_mb: float
    late_mb: float


def measure(row: str) -> Measured:
    distributed = row in ("grpc", "ray")
    flags = [f"--runtime={row}", "--set=scheduler.cycleTime=0s"] if distributed else []
    with tempfile.TemporaryDirectory() as out:
        file = HERE / f"{'storm' if distributed else row}.yaml"
        command = [sys.executable, "-m", "schedlab", "run", str(file), "--out", out, *flags]
        began, sizes = time.perf_counter(), []
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            sizes.append(resident_mb(process.pid))
            time.sleep(0.05)
        took = time.perf_counter() - began
        if ended[1]:
            raise SystemExit(f"this failed: {' '.join(command)}")
        summary = json.loads(Path(out, "summary.json").read_text())
    binding_s, quarter = summary["binds"]["lastAtWallSeconds"] or 0, len(sizes) // 4
    return Measured(
        summary["binds"]["ok"] / (binding_s or 1),
        binding_s,
        summary["wallSeconds"],
        took,
        ended[2].ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024),
        max(sizes[quarter : 2 * quarter]),
        max(sizes[-quarter:]),
    )


def resident_mb(pid: int) -> float:
    try:
        return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6
    except OSError:
        return 0


def real_rate(repeat: int) -> float | None:
    if not shutil.which("kube-scheduler", path=os.environ.get("KUBE_BIN")):
        print("No kube-scheduler found, so nothing to compare with. See reference/README.md.")
        return None
    bench = [sys.executable, str(HERE.parent / "reference/bench.py"), "--nodes=5000", "--pods=10000", "--backlog"]
    runs = sorted(
        (json.loads(subprocess.check_output(bench)) for _ in range(repeat)), key=lambda run: run["podsPerSecond"]
    )
    real, each = runs[repeat // 2], ", ".join(f"{run['podsPerSecond']:.0f}" for run in runs)
    print(f"The real control plane at its best: {real['podsPerSecond']:.0f} pods/s ({each}) in {real['peakMiB']} MiB")
    return real["podsPerSecond"]


def targets(row: str, result: Measured, real: float | None, storm: float | None) -> Iterator[tuple[str, bool]]:
    """Each with what was measured, and whether that meets it."""
    if real and (times := {"storm": 10, "grpc": 3, "ray": 3}.get(row)):
        yield f"{result.rate / real:.1f} times the real one, of {times}", result.rate >= times * real
    if storm and row in SHARES:
        yield f"{result.rate / storm:.2f} of storm, of {SHARES[row]:.2f}", result.rate >= SHARES[row] * storm
    if row == "storm":
        besides_s = result.command_s - result.binding_s
        yield f"{besides_s:.1f} s besides binding, of 3", besides_s <= 3
        yield "under 500 MB", result.peak_mb < 500
    elif row == "quiet":
        yield f"the hour in {result.run_s:.2f} s, of 1", result.run_s < 1
    elif row == "million":
        yield "within 15 minutes", result.command_s <= 900
        yield "within 8 GB", result.peak_mb <= 8000
    elif row == "churn" and result.early_mb:
        yield (
            f"{result.early_mb:.0f} MB by halfway, {result.late_mb:.0f} at the end",
            result.late_mb < 1.1 * result.early_mb,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"any of: {' '.join((*ROWS, *LONG_ROWS))}. Default: all")
    parser.add_argument("--repeat", type=int, default=3, help="runs of each short row; the median is shown")
    arguments = parser.parse_args()
    rows = [row for row in (*ROWS, *LONG_ROWS) if row in arguments.rows or not arguments.rows]
    if set(arguments.rows) - set(rows) or arguments.repeat < 1:
        parser.error(f"name rows from {', '.join((*ROWS, *LONG_ROWS))}, and repeat at least once")
    real, storm = real_rate(arguments.repeat) if {"storm", "grpc", "ray"} & set(rows) else None, None
    for row in rows:
        repeat = 1 if row in (*LONG_ROWS, "large") else arguments.repeat
        result = sorted(measure(row) for _ in range(repeat))[repeat // 2]
        storm = result.rate if row == "storm" else storm
        verdicts = "; ".join(f"{'met' if met else 'MISSED'}: {text}" for text, met in targets(row, result, real, storm))
        print(
            f"{row:14}{result.rate:6,.0f} pods/s{result.command_s:7.1f} s{result.peak_mb:7,.0f} MB  {verdicts}",
            flush=True,
        )


if __name__ == "__main__":
    main()
