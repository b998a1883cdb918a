"""The real kubectl reads and applies the ControllerRevisions of StatefulSets and DaemonSets."""

import re

import pytest

from tests.lab import pod_spec, pool, workload
from tests.serving.binaries import require_binary
from tests.serving.served import serving


@pytest.mark.parametrize("kind", ["StatefulSet", "DaemonSet"])
def test_rollout_history_and_undo(tmp_path, kind):
    require_binary("kubectl")
    with serving(tmp_path, nodes=[pool(podStartup="50ms", podShutdown="50ms")]) as served:
        kubectl = served.kubectl
        kubectl("apply -f -", workload(kind, "app", pod_spec("100m")))
        kubectl(f"rollout status {kind}/app")
        for change in (f"set image {kind}/app app=app:2", f"rollout undo {kind}/app"):
            kubectl(change)
            kubectl(f"rollout status {kind}/app")
        assert [pod["spec"]["containers"][0]["image"] for pod in kubectl.json("pods")["items"]] == ["app:1"]
        assert re.findall(r"^\d+", kubectl(f"rollout history {kind}/app"), re.M) == ["2", "3"]
        assert "app:2" in kubectl(f"rollout history {kind}/app --revision=2")
        assert "skipped rollback" in kubectl(f"rollout undo {kind}/app --to-revision=3")
