"""Measure pods bound per wall second, beside the real control plane if its binaries are installed."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent


class Measured(NamedTuple):
    rate: float
    binding_s: float
    command_s: float
    peak_mb: float


def measure(experiment: str, *flags: str) -> Measured:
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "schedlab", "run", str(HERE / experiment), "--out", out, *flags]
        began = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        took = time.perf_counter() - began
        if status:
            raise SystemExit(f"this failed: {' '.join(command)}")
        binds = json.loads(Path(out, "summary.json").read_text())["binds"]
    peak_mb = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return Measured(binds["ok"] / binds["lastAtWallSeconds"], binds["lastAtWallSeconds"], took, peak_mb)


def real_rate() -> float | None:
    if not shutil.which("kube-scheduler", path=os.environ.get("KUBE_BIN")):
        print("No kube-scheduler found, so nothing to compare with. See reference/README.md.")
        return None
    bench = [sys.executable, str(HERE.parent / "reference/bench.py"), "--nodes=5000", "--pods=10000", "--backlog"]
    real = json.loads(subprocess.check_output(bench))
    print(f"The real control plane at its best: {real['podsPerSecond']:.0f} pods/s in {real['peakMiB']} MiB")
    return real["podsPerSecond"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeat", type=int, default=3, help="runs of each experiment; the median is shown")
    repeat = parser.parse_args().repeat
    real = real_rate()
    for experiment in sorted(path.name for path in HERE.glob("*.yaml")):
        result = sorted(measure(experiment) for _ in range(repeat))[repeat // 2]
        ratio = f" ({result.rate / real:.1f} times the real one)" if real else ""
        print(
            f"{experiment}: {result.rate:,.0f} pods/s{ratio}, {result.command_s:.1f} s in all, {result.peak_mb:.0f} MB"
        )


if __name__ == "__main__":
    main()
