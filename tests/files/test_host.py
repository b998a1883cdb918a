"""A command ends with the right status and a clear message when its surroundings fail."""

import json
import os
import resource
import shutil
import signal
import subprocess
import time

import psutil
import pytest

from schedlab.analysis.export import export_tables
from schedlab.analysis.story_command import story_text
from schedlab.inputs.errors import InputError
from schedlab.pages.report import write_report
from schedlab.studies.trials import map_in_workers
from tests.lab import COMMAND, Finished, pool, profiles, run_experiment

EXPERIMENT = {"nodes": [pool()], "timeline": [{"load": {"name": "web", "replicas": 30}}]}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    return run_experiment(folder, folder / "run", **EXPERIMENT).folder


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def test_a_whole_run_is_not_called_incomplete(copy, tmp_path):
    assert "incomplete" not in story_text(copy, "web-0")
    assert write_report([copy], None, replay=False)[1] == export_tables(copy, tmp_path / "tables")[1] == []


def test_a_trace_that_is_cut_short_is_called_incomplete(copy, tmp_path):
    os.truncate(copy / "events.msgpack", (copy / "events.msgpack").stat().st_size // 2)
    assert story_text(copy, "web-0").startswith("The trace is incomplete")
    path, notes = write_report([copy], None, replay=False)
    assert notes[0].startswith("The trace is incomplete")
    assert "The trace is incomplete" in path.read_text()
    with pytest.raises(InputError, match="incomplete"):
        export_tables(copy, tmp_path / "tables")


PLUGINS = """
import pathlib

class Fine:
    def filter(self, pod, node):
        return None

class Spin:
    def filter(self, pod, node):
        pathlib.Path(MARKER).touch()
        while True:
            try:
                while True: pass
            except BaseException:
                pass
"""


@pytest.mark.parametrize(
    ("arguments", "number"),
    [("run", signal.SIGINT), ("run --runtime=grpc", signal.SIGTERM), ("sweep cluster.yaml --jobs=1", signal.SIGTERM)],
)
def test_a_second_signal_stops_a_plugin_that_loops_for_ever(tmp_path, arguments, number):
    marker = tmp_path / "spinning"
    (tmp_path / "mine.py").write_text(PLUGINS.replace("MARKER", repr(str(marker))))
    enabled = [{"name": "mine.py:Fine"}, {"name": "mine.py:Spin"}]
    config = profiles({"plugins": {"multiPoint": {"enabled": enabled}}})
    (tmp_path / "cluster.yaml").write_text(json.dumps(EXPERIMENT | {"scheduler": {"config": config}}))
    line = [*COMMAND, *arguments.split(), "--out=out"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        line, cwd=tmp_path, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as process:
        try:
            while not marker.exists():
                assert process.poll() is None
                time.sleep(0.05)
            process.send_signal(number)
            time.sleep(0.5)  # Two signals that come together count as one.
            process.send_signal(number)
            errors = process.communicate(timeout=60)[1].decode()
        finally:
            process.kill()
    assert process.returncode == 130
    assert 'the plugin "Spin" had not returned from filter, at mine.py:' in errors
    assert "Traceback" not in errors
    if arguments.startswith("run"):
        assert Finished(tmp_path / "out")["endedBy"] == "interrupt"
        assert story_text(tmp_path / "out", "web-0").startswith("The run is incomplete")


def run_with(tmp_path, *arguments, **options):
    (tmp_path / "cluster.yaml").write_text(json.dumps(EXPERIMENT))
    result = subprocess.run([*COMMAND, *arguments], cwd=tmp_path, stderr=subprocess.PIPE, timeout=120, **options)
    return result.returncode, result.stderr.decode()


@pytest.mark.parametrize(("gate", "status"), [("pods.running == 30", 0), ("pods.running == 0", 1)])
def test_a_closed_pipe_does_not_change_the_status(tmp_path, gate, status):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as closed:
        assert run_with(tmp_path, "run", f"--set=expect=[{gate}]", stdout=closed) == (status, "")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="this system has no /dev/full")
def test_a_full_standard_output_is_an_error(tmp_path):
    with open("/dev/full", "wb") as full:
        status, errors = run_with(tmp_path, "--version", stdout=full)
    assert (status, errors.startswith("error: standard output cannot be written: No space left")) == (3, True)


@pytest.mark.parametrize("arguments", ["run", "run --runtime=grpc --set=duration=1h", "report run --no-replay"])
def test_a_full_disk_is_an_error_without_a_traceback(copy, tmp_path, arguments):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    status, errors = run_with(tmp_path, *arguments.split(), stdout=subprocess.DEVNULL, preexec_fn=limit_files)
    assert (status, "File too large" in errors, "Traceback" in errors) == (3, True, False)


def ignore_sigterm(_):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    time.sleep(0.2)
    return os.getpid()


def test_a_worker_that_misses_sigterm_is_killed():
    results = map_in_workers(ignore_sigterm, range(1000), jobs=2)
    worker = next(results)
    results.close()
    assert not psutil.pid_exists(worker)
