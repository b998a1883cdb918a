"""These functions build the status that a kubelet reports for a pod. All times are API timestamps."""

from kube_model.caches import parse_cache
from kube_model.objects import Obj
from kube_model.pod import PodSpec
from kube_model.resources import is_sidecar


@parse_cache
def running(spec: PodSpec, admitted_at: str, started_at: str, ready_at: str, restarts: int) -> Obj:
    """Return the status of a running pod. `ready_at` is empty until its probes have passed."""
    return _generate_status(
        spec,
        phase="Running",
        admitted_at=admitted_at,
        changed_at=ready_at or started_at,
        restarts=restarts,
        state={"running": {"startedAt": started_at}},
        not_ready_reason="" if ready_at else "ContainersNotReady",
    )


def creating(spec: PodSpec, admitted_at: str) -> Obj:
    return _generate_status(
        spec,
        phase="Pending",
        admitted_at=admitted_at,
        changed_at=admitted_at,
        restarts=0,
        state={"waiting": {"reason": "ContainerCreating"}},
        not_ready_reason="ContainersNotReady",
    )


def waiting_to_restart(spec: PodSpec, *, admitted_at: str, now: str, restarts: int, reason: str) -> Obj:
    return _generate_status(
        spec,
        phase="Running",
        admitted_at=admitted_at,
        changed_at=now,
        restarts=restarts,
        state={"waiting": {"reason": reason}},
        not_ready_reason="ContainersNotReady",
    )


def finished(spec: PodSpec, *, phase: str, admitted_at: str, now: str, restarts: int, state: Obj) -> Obj:
    return _generate_status(
        spec,
        phase=phase,
        admitted_at=admitted_at,
        changed_at=now,
        restarts=restarts,
        state=state,
        not_ready_reason="PodCompleted" if phase == "Succeeded" else "PodFailed",
    )


def with_last_state(status: Obj, last_state: Obj) -> Obj:
    """Return a copy of `status` in which every container has `last_state` as its lastState."""
    containers = [container | {"lastState": last_state} for container in status["containerStatuses"]]
    return status | {"containerStatuses": containers}


def terminated_state(exit_code: int, started_at: str, finished_at: str, reason: str = "") -> Obj:
    """Return the state of a container that has exited."""
    if not reason:
        reason = "Error" if exit_code else "Completed"
    return {"terminated": {"exitCode": exit_code, "reason": reason, "startedAt": started_at, "finishedAt": finished_at}}


def _generate_status(
    spec: PodSpec,
    *,
    phase: str,
    admitted_at: str,
    changed_at: str,
    restarts: int,
    state: Obj,
    not_ready_reason: str = "",
) -> Obj:
    """Return the status of a pod whose containers all entered `state` at `changed_at`.

    The pod is ready unless `not_ready_reason` is given. Upstream: generateAPIPodStatus.
    """
    ready = not not_ready_reason
    readiness = {"status": "True"} if ready else {"status": "False", "reason": not_ready_reason}
    status: Obj = {
        "phase": phase,
        "startTime": admitted_at,
        "conditions": [
            {"type": "Initialized", "status": "True", "lastTransitionTime": admitted_at},
            {"type": "Ready", **readiness, "lastTransitionTime": changed_at},
            {"type": "ContainersReady", **readiness, "lastTransitionTime": changed_at},
        ],
        "containerStatuses": [
            _container_status(container, state, restarts=restarts, ready=ready) for container in spec.raw["containers"]
        ],
    }
    if init_containers := spec.raw.get("initContainers"):
        completed = terminated_state(0, admitted_at, admitted_at)
        status["initContainerStatuses"] = [
            _container_status(container, state, restarts=0, ready=ready)
            if is_sidecar(container)
            else _container_status(container, completed, restarts=0, ready=True)
            for container in init_containers
        ]
    return status


def _container_status(container: Obj, state: Obj, *, restarts: int, ready: bool) -> Obj:
    return {
        "name": container["name"],
        "image": container.get("image", ""),
        "imageID": "",
        "ready": ready,
        "started": "running" in state,
        "restartCount": restarts,
        "state": state,
    }
