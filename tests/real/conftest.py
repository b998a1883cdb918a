from pathlib import Path

import pytest

from tests.serving.binaries import require_binary


@pytest.fixture
def binaries(monkeypatch):
    """Lets the lab find the real scheduler and controllers, and returns their folder."""
    require_binary("kube-controller-manager")
    folder = Path(require_binary("kube-scheduler")).parent
    monkeypatch.setenv("KUBE_BIN", str(folder))
    return folder
