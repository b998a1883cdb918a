"""Writes the kubeconfig files with which clients connect to `schedlab serve`."""

import base64
import contextlib
import os
import socket
import tempfile
from pathlib import Path

import yaml

from schedlab.inputs.errors import InputError
from schedlab.serving.web_thread import HOST

#: A later run recognizes the file by this text, so it must not change.
_FIRST_LINE = "# Written by schedlab serve, and good only while it runs on port "


class Kubeconfig:
    def __init__(self, path: Path) -> None:
        """Check that schedlab may write to `path`, and remove a kubeconfig that an earlier run left there."""
        self.path = path
        self._written = False
        place = f"--kubeconfig {path}"
        if path.resolve() == (Path.home() / ".kube/config").resolve():
            raise InputError(f"{place}: this is your real kubeconfig, which schedlab never touches. Name a new file.")
        try:
            if path.exists():
                self._check_is_stale(place)
                path.unlink()
            path.parent.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=path.parent).close()
        except OSError as error:
            raise InputError(f"{place}: it cannot be written ({error.strerror}). Name another file.") from None

    def write(self, port: int, ca_certificate: bytes, user: str, token: str) -> None:
        """Write the file atomically. Only its owner can ever read it."""
        cluster = {
            "server": f"https://{HOST}:{port}",
            "certificate-authority-data": base64.b64encode(ca_certificate).decode(),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "schedlab",
            "clusters": [{"name": "schedlab", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": "schedlab", "context": {"cluster": "schedlab", "user": user}}],
        }
        with tempfile.NamedTemporaryFile("w", dir=self.path.parent, prefix=".kubeconfig-", delete=False) as file:
            file.write(f"{_FIRST_LINE}{port}\n{yaml.safe_dump(config, sort_keys=False)}")
        os.replace(file.name, self.path)
        self._written = True

    def remove(self) -> None:
        if self._written:
            self.path.unlink(missing_ok=True)

    def _check_is_stale(self, place: str) -> None:
        """Raise InputError unless the file is empty, or was written by a run that has ended."""
        if self.path.is_file() and self.path.stat().st_size == 0:
            return
        text = self.path.read_text(errors="replace") if self.path.is_file() else ""
        port = _port_of_own_kubeconfig(text)
        if not port.isdecimal():
            raise InputError(
                f"{place}: this exists, and schedlab did not write it, so it is left as it is. Name a new file."
            )
        with contextlib.suppress(OSError, OverflowError), socket.create_connection((HOST, int(port)), timeout=1):
            raise InputError(f"{place}: another `schedlab serve` is using it. Stop that one, or name a new file.")


def _port_of_own_kubeconfig(text: str) -> str:
    """Return the port in a kubeconfig that schedlab wrote. For any other text, the result is not a number."""
    if text.count("server:") != 1:
        return ""
    port = text.partition("\n")[0].removeprefix(_FIRST_LINE)
    if port.isdecimal():
        return port if text.startswith(_FIRST_LINE) else ""
    # kubectl drops the first line when it rewrites the file, as `config set-context` does.
    if "current-context: schedlab\n" in text:
        return text.partition(f"server: https://{HOST}:")[2].partition("\n")[0]
    return ""
