"""A running `schedlab serve`, and ways to talk to it."""

import base64
import contextlib
import http.client
import json
import os
import shlex
import shutil
import ssl
import subprocess
import time

import pytest
import yaml

from tests.lab import COMMAND, Finished


def binary(name):
    """CI installs them, and allows no skip."""
    found = shutil.which(name, path=os.environ.get("KUBE_BIN"))
    if not found and not os.environ.get("CI"):
        pytest.skip(f"{name} is not installed: see reference/README.md")
    assert found, f"{name} is not in KUBE_BIN"
    return found


def eventually(check, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


class Kubectl:
    def __init__(self, kubeconfig, folder):
        self.command = [binary("kubectl"), f"--kubeconfig={kubeconfig}", f"--cache-dir={folder}/cache"]

    def attempt(self, line, *objects):
        given = "\n".join(map(json.dumps, objects))
        return subprocess.run(
            [*self.command, *shlex.split(line)], input=given, capture_output=True, text=True, timeout=90
        )

    def __call__(self, line, *objects):
        done = self.attempt(line, *objects)
        assert (done.returncode, done.stderr) == (0, ""), done.stderr
        return done.stdout

    def json(self, line):
        return json.loads(self(f"get {line} -o json"))

    def refused(self, line, *objects):
        done = self.attempt(line, *objects)
        assert done.returncode
        return done.stderr


class Served:
    def __init__(self, folder, process):
        self.folder, self.process, self.kubeconfig = folder, process, folder / "kubeconfig"
        eventually(lambda: self.kubeconfig.exists() or process.poll() is not None)
        config = yaml.safe_load(self.kubeconfig.read_text())
        cluster = config["clusters"][0]["cluster"]
        self.port, self.token = int(cluster["server"].rpartition(":")[2]), config["users"][0]["user"]["token"]
        self.trust = ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())

    @property
    def kubectl(self):
        return Kubectl(self.kubeconfig, self.folder)

    @contextlib.contextmanager
    def opened(self, method, path, body=None, **headers):
        with contextlib.closing(
            http.client.HTTPSConnection("127.0.0.1", self.port, context=self.trust, timeout=60)
        ) as link:
            headers = {"Authorization": f"Bearer {self.token}"} | {
                name.replace("_", "-"): value for name, value in headers.items()
            }
            link.request(method, path, body if body is None or isinstance(body, bytes) else json.dumps(body), headers)
            yield link.getresponse()

    def ask(self, *request, **headers):
        """The status and the body."""
        with self.opened(*request, **headers) as reply:
            text = reply.read().decode()
            return reply.status, json.loads(text) if text.startswith("{") else text

    def items(self, path):
        return self.ask("GET", path)[1]["items"]

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0
        return Finished(self.folder / "out")


@contextlib.contextmanager
def serving(folder, *flags, **experiment):
    (folder / "cluster.yaml").write_text(json.dumps(experiment))
    process = subprocess.Popen([*COMMAND, "serve", "--kubeconfig=kubeconfig", "--out=out", *flags], cwd=folder)
    try:
        yield (served := Served(folder, process))
        assert served.stop()["violations"] == []
    finally:
        process.terminate()
        process.wait()
