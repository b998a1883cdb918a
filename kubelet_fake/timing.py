"""These functions say how long the containers of a pod take to start, to run and to stop."""

from kube_model import behaviour, held
from kube_model.duration import parse_duration
from kube_model.pod import Pod
from kubelet_fake.pool import Pool

#: A Job's pod runs for this long, unless an annotation gives another time.
DEFAULT_JOB_RUN_S = 10.0


def startup_seconds(pod: Pod, pool: Pool) -> float:
    text = pod.annotations.get(behaviour.STARTUP)
    return pool.pod_startup_s if text is None else parse_duration(text)


def run_seconds(pod: Pod) -> float | None:
    """Return None if the containers never exit."""
    if (text := pod.annotations.get(behaviour.RUN_FOR)) is not None:
        return parse_duration(text)
    return DEFAULT_JOB_RUN_S if pod.owner_kind == "Job" and held.HELD not in pod.annotations else None


def shutdown_seconds(pod: Pod, pool: Pool) -> float:
    text = pod.annotations.get(behaviour.SHUTDOWN)
    return pod.spec.pre_stop_sleep_s + pool.pod_shutdown_s if text is None else parse_duration(text)
