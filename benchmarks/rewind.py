"""Compare the time that it takes to rewind the default experiment with the time that it takes to run it."""

import json
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import schedlab

EXPERIMENT = Path(__file__).resolve().parents[1] / "cluster.yaml"
COMMAND = [sys.executable, "-m", "schedlab", "run", str(EXPERIMENT)]
ROUNDS = 9
#: These are fractions of the run's length. The last is the slowest moment to rewind to.
MOMENTS = (0.05, 0.5, 0.999)


def go_to(address: str, seconds: float) -> None:
    body = json.dumps({"action": "go", "seconds": seconds}).encode()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(address.replace("/?", "/control?"), body) as response:
        assert json.load(response)["ok"]


def measure(scratch: str, address: str) -> dict[str, list[float]]:
    times = defaultdict(list)

    def timed(name: str, work: Callable[[], object]) -> None:
        began = time.perf_counter()
        kept = work()  # Its cleanup is not measured.
        times[name].append(time.perf_counter() - began)
        del kept

    end = schedlab.run(EXPERIMENT)["clockSeconds"]
    for _ in range(ROUNDS):
        timed("schedlab run", partial(subprocess.run, COMMAND, cwd=scratch, capture_output=True, check=True))
        for fraction in MOMENTS:
            go_to(address, end)
            timed(f"  the live view, back to {fraction * end:.2f}s", partial(go_to, address, fraction * end))
        timed("schedlab.run()", partial(schedlab.run, EXPERIMENT))
        with schedlab.Session(EXPERIMENT) as session:
            session.run_until(end)
            for fraction in MOMENTS:
                timed(f"  fork(at={fraction * end:.2f})", partial(session.fork, at=fraction * end))
    return times


def main() -> None:
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with (
        tempfile.TemporaryDirectory() as scratch,
        subprocess.Popen([*COMMAND, "--live", "--paused"], cwd=scratch, text=True, **pipes) as live,
    ):
        try:
            times = measure(scratch, live.stderr.readline().split()[-1])
        finally:
            live.send_signal(signal.SIGINT)
    for name, seconds in times.items():
        print(f"{name:36}{statistics.median(seconds):5.2f} s  ({min(seconds):.2f} to {max(seconds):.2f})")


if __name__ == "__main__":
    main()
