"""Each function here runs one piece of work in a process of its own, and measures it."""

import json
import os
import pstats
import runpy
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
#: These rows are storm.yaml with other flags. Every other row has a file of its own.
STORM_FLAGS = {
    "grpc": ["--runtime=grpc", "--set=scheduler.cycleTime=0s"],
    "ray": ["--runtime=ray", "--set=scheduler.cycleTime=0s"],
    "saturated": ["--set=apiserver.capacity=small"],
}


class Measurement(NamedTuple):
    #: This is the number of pods bound per wall second.
    rate: float
    #: These are wall times: from time 0 to the last bind, from time 0 to the run's end, and of the whole command.
    binding_s: float
    run_s: float
    command_s: float
    #: The CPU time and the peak memory are those of the driver's process, which on sim is the only process.
    cpu_s: float
    peak_mb: float
    #: These are its peaks in the second and the last quarter of the command's time. They are 0 without /proc.
    early_mb: float
    late_mb: float


def _arguments(row: str, out: str) -> list[str]:
    file = HERE / ("storm.yaml" if row in STORM_FLAGS else f"{row}.yaml")
    return ["-m", "schedlab", "run", str(file), "--out", out, *STORM_FLAGS.get(row, [])]


def measure(row: str, source: Path = HERE.parent) -> Measurement:
    """Run one row with the code in the folder `source`."""
    environment = os.environ | {"PYTHONPATH": f"{source}{os.pathsep}{source / 'actors'}"}
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, *_arguments(row, out)]
        memory_samples = []
        started = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=source, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        while True:
            exited_pid, status, usage = os.wait4(process.pid, os.WNOHANG)
            if exited_pid:
                break
            memory_samples.append(_resident_mb(process.pid))
            time.sleep(0.05)
        command_s = time.perf_counter() - started
        if status:
            raise SystemExit(f"this command failed: {' '.join(command)}")
        summary = json.loads(Path(out, "summary.json").read_text())
    binding_s = summary["binds"]["lastAtWallSeconds"] or 0
    quarter = len(memory_samples) // 4
    maxrss_unit_bytes = 1 if sys.platform == "darwin" else 1024
    return Measurement(
        rate=summary["binds"]["ok"] / (binding_s or 1),
        binding_s=binding_s,
        run_s=summary["wallSeconds"],
        command_s=command_s,
        cpu_s=usage.ru_utime + usage.ru_stime,
        peak_mb=usage.ru_maxrss * maxrss_unit_bytes / 1e6,
        early_mb=max(memory_samples[quarter : 2 * quarter]),
        late_mb=max(memory_samples[-quarter:]),
    )


def _resident_mb(pid: int) -> float:
    try:
        return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6
    except OSError:
        return 0


def calls_per_pod() -> tuple[float, float]:
    """Return the calls that cProfile counts for each pod of `storm`: all of them, and those of Python functions.

    The calls of a run without nodes and pods are subtracted.
    """

    def count(*flags: str) -> tuple[int, int, int]:
        with tempfile.TemporaryDirectory() as folder:
            command = [
                sys.executable,
                "-m",
                "cProfile",
                "-o",
                f"{folder}/profile",
                *_arguments("storm", f"{folder}/run"),
            ]
            subprocess.run([*command, *flags], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
            calls = [(file, row[1]) for (file, _, _), row in pstats.Stats(f"{folder}/profile").stats.items()]
            pods = json.loads(Path(folder, "run/summary.json").read_text())["binds"]["ok"]
        return sum(number for _, number in calls), sum(number for file, number in calls if file != "~"), pods

    all_calls, python_calls, pods = count()
    all_at_start, python_at_start, _ = count("--set=nodes=[]", "--set=timeline=[]", "--set=expect=[]")
    return (all_calls - all_at_start) / pods, (python_calls - python_at_start) / pods


def compile_source(source: Path) -> None:
    """Compile the code, so that no run pays for that, even where Python may not write bytecode by itself."""
    packages = [str(path) for path in source.iterdir() if (path / "__init__.py").exists() or path.name == "actors"]
    subprocess.run([sys.executable, "-m", "compileall", "-q", *packages], check=True)


def unpack_commit(commit: str, folder: Path) -> bool:
    """Put the code of an earlier commit in `folder`. Return False if git cannot give it, as in a shallow clone."""
    archive = folder / "source.tar"
    command = ["git", "-C", str(HERE.parent), "archive", "--output", str(archive), commit]
    if not shutil.which("git") or subprocess.run(command, capture_output=True, check=False).returncode:
        return False
    subprocess.run(["tar", "-xf", str(archive), "-C", str(folder)], check=True)
    compile_source(folder)
    return True


def why_no_real_control_plane() -> str:
    """Return why the real control plane cannot be measured, or "" if it can."""
    control_plane = runpy.run_path(str(HERE.parent / "reference/control_plane.py"))
    try:
        control_plane["find_binary"]("kube-scheduler")
    except control_plane["BinaryUnavailable"] as error:
        return str(error)
    return ""


def measure_real() -> tuple[float, float]:
    """Return the pods a second and the MB of the real control plane, on the work of `storm`."""
    command = [sys.executable, str(HERE.parent / "reference/bench.py"), "--nodes=5000", "--pods=10000", "--backlog"]
    run = json.loads(subprocess.check_output(command))
    return run["podsPerSecond"], run["peakMiB"] * 2**20 / 1e6
