"""A pod waits in PreBind for its claim. The controllers are paused here, so no volume is provisioned."""

from tests.lab import apply, pod, pool, profiles, thing

CLAIM = thing(
    "v1",
    "PersistentVolumeClaim",
    "data",
    spec={"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
)
USER = pod("db", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])


def waiting(lab, *steps, duration, timeout_s=600):
    config = profiles({"pluginConfig": [{"name": "VolumeBinding", "args": {"bindTimeoutSeconds": timeout_s}}]})
    pause = {"at": 1, "fault": {"kind": "pause", "target": "controllers", "for": 30}}
    timeline = [apply(0, CLAIM), pause, apply(2, USER), *steps]
    return lab(nodes=[pool(1)], scheduler={"config": config}, timeline=timeline, duration=duration)


def test_the_pod_is_bound_at_the_first_poll_after_its_claim(lab):
    assert waiting(lab, duration=32)["pods.unscheduled"] == 1
    assert waiting(lab, duration=32.1)["pods.unscheduled"] == 0


def test_the_wait_ends_after_the_timeout(lab):
    assert "context deadline exceeded" in waiting(lab, timeout_s=5, duration=8.5).why_pending("db")


def test_the_wait_ends_when_the_claim_is_deleted(lab):
    deletion = {"at": 10.5, "delete": {"kind": "PersistentVolumeClaim", "name": "data"}}
    assert "the pod or its claim is gone" in waiting(lab, deletion, duration=11.5).why_pending("db")


def test_the_wait_ends_when_the_pod_is_deleted(lab):
    run = waiting(lab, {"at": 10.5, "delete": {"name": "db"}}, duration=12)
    assert run["cache.forgotten"] == 1
