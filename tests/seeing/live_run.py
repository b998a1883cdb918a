"""Starts a live run, and uses its page."""

import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

from playwright.sync_api import expect

from tests.lab import COMMAND, fetch, pool

expect.set_options(timeout=20_000)

SMALL = {
    "speed": 4,
    "nodes": [pool(4, cpu=4, zones=["a", "b"])],
    "scheduler": {"shards": 2},
    "controllers": {"nodeMonitorGracePeriod": 3},
    "kubelet": {"heartbeat": 1},
    "timeline": [{"load": {"name": "web", "replicas": 3, "requests": {"cpu": 1}}}],
}


class LiveRun:
    def __init__(self, process):
        self.process = process
        self.address = next(line for line in process.stderr if "live view" in line).split()[-1]
        #: This is what the command printed at its end.
        self.output = ""

    def _request(self, path, body=None):
        return json.loads(fetch(self.address.replace("/?", path), body and json.dumps(body).encode()))

    def state(self):
        return self._request("/state?inside&")

    def command(self, **step):
        return self._request("/command?", step)

    def control(self, action, **fields):
        return self._request("/control?", {"action": action, **fields})


@contextlib.contextmanager
def live(tmp_path, *arguments, experiment=SMALL, out="out"):
    """Start a live run with these command-line arguments. At the end, press Ctrl-C, and require the status 0."""
    (tmp_path / "cluster.yaml").write_text(json.dumps(experiment))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*COMMAND, *arguments, f"--out={out}"], cwd=tmp_path, **pipes) as process:
        try:
            run = LiveRun(process)
            yield run
        finally:
            process.send_signal(signal.SIGINT)
            output, errors = process.communicate(timeout=60)
        run.output = output
        assert process.returncode == 0, errors


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def control(page, name):
    """Press a button of the clock, and wait until the page shows the result."""
    page.evaluate("statusLine.textContent = 'waiting'")
    click(page, name)
    expect(page.locator("output")).not_to_have_text("waiting")


def go_to(page, seconds):
    page.get_by_label("Time in seconds").fill(str(seconds))
    control(page, "Go")
    expect(page.locator("#now")).to_have_text(f"{seconds:.3f}s")


def screenshot(page, name):
    """Save a picture of the page, if the variable SCREENSHOTS names a folder."""
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"), full_page=not page.get_by_role("dialog").is_visible())
