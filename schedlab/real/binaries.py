"""Finds the Kubernetes binaries."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass

from kube_model.node import KUBERNETES_VERSION
from schedlab.inputs.errors import InputError

ETCD = "etcd"
APISERVER = "kube-apiserver"
SCHEDULER = "kube-scheduler"
CONTROLLER_MANAGER = "kube-controller-manager"
_VERSION = KUBERNETES_VERSION.removeprefix("v")
HOW_TO_INSTALL = (
    f'  micromamba create -y -p "$PWD/.kubernetes" -c conda-forge kubernetes-server={_VERSION} etcd',
    '  export KUBE_BIN="$PWD/.kubernetes/bin"',
)
VERSION_TIMEOUT_S = 60


@dataclass(frozen=True)
class Binary:
    path: str
    #: This is the version that the program reports, such as v1.34.3.
    version: str

    @property
    def has_the_labs_version(self) -> bool:
        return self.version.split(".")[:2] == KUBERNETES_VERSION.split(".")[:2]


def find_binary(name: str) -> Binary:
    """Return the program from the folders in $KUBE_BIN, or from PATH if that is not set. Raise InputError if absent."""
    folders = os.environ.get("KUBE_BIN") or None
    path = shutil.which(name, path=folders)
    if path is None:
        place = f"in KUBE_BIN ({folders})" if folders else "on PATH, and KUBE_BIN is not set"
        raise InputError(f"{name} was not found {place}. To install it, run:", *HOW_TO_INSTALL)
    try:
        output = subprocess.check_output(
            [path, "--version"],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            errors="replace",
            timeout=VERSION_TIMEOUT_S,
        )
    except (OSError, subprocess.SubprocessError) as error:
        raise InputError(f"{path} does not run: {error}", "To install one that does, run:", *HOW_TO_INSTALL) from None
    version = re.search(r"v\d+\.\d+\.\d+", output)
    return Binary(os.path.abspath(path), version[0] if version else "unknown")
