"""A Deployment's status, summed from its ReplicaSets'."""

from controllers_fake.base import Controller
from controllers_fake.rollout import Bounds
from kube_model.objects import Obj, condition_of, parse_timestamp, timestamp


def deployment_status(
    controller: Controller, deployment: Obj, bounds: Bounds, new: Obj | None, old: list[Obj]
) -> tuple[Obj, float | None]:
    """The status, and in how many seconds the rollout will have taken too long."""
    sets = [*old, new] if new else old
    status: Obj = {
        field: sum(each["status"].get(field, 0) for each in sets)
        for field in ("replicas", "readyReplicas", "availableReplicas")
    }
    status |= {
        "updatedReplicas": new["status"].get("replicas", 0) if new else 0,
        "unavailableReplicas": max(0, sum(each["spec"]["replicas"] for each in sets) - status["availableReplicas"]),
        "observedGeneration": deployment["metadata"]["generation"],
        "collisionCount": deployment["status"].get("collisionCount", 0),
    }
    enough = status["availableReplicas"] >= bounds.floor
    reason, verb = ("MinimumReplicasAvailable", "has") if enough else ("MinimumReplicasUnavailable", "does not have")
    available = controller.condition(
        deployment, "Available", enough, reason, f"Deployment {verb} minimum availability."
    )
    progressing, look_again_s = _progress(controller, deployment, status, new)
    failures = [failure for each in sets if (failure := condition_of(each, "ReplicaFailure"))]
    # A condition that changes its status or reason moves to the end.
    had = [(each["type"], each["status"], each.get("reason")) for each in deployment["status"].get("conditions", ())]
    place = {gist: index for index, gist in enumerate(had)}
    conditions = [available, progressing, *failures[-1:]]
    conditions.sort(key=lambda each: place.get((each["type"], each["status"], each.get("reason")), len(had)))
    return status | {"conditions": conditions}, look_again_s


def _progress(controller: Controller, deployment: Obj, status: Obj, new: Obj | None) -> tuple[Obj, float | None]:
    def say(holds: bool | None, reason: str, message: str) -> Obj:
        return controller.condition(deployment, "Progressing", holds, reason, message)

    spec, before, had = deployment["spec"], deployment["status"], condition_of(deployment, "Progressing")
    subject = f'{(new or deployment)["kind"]} "{(new or deployment)["metadata"]["name"]}"'
    if spec.get("paused"):
        return say(None, "DeploymentPaused", "Deployment is paused"), None
    done = say(True, "NewReplicaSetAvailable", f"{subject} has successfully progressed.")
    all_new = status["replicas"] == status["updatedReplicas"]
    if all_new and (done is had or status["replicas"] == status["availableReplicas"] == spec["replicas"]):
        return done, None

    now = controller.ctx.unix_time()
    moved = any(
        status[field] > before.get(field, 0) for field in ("updatedReplicas", "readyReplicas", "availableReplicas")
    )
    moved |= status["replicas"] - status["updatedReplicas"] < before.get("replicas", 0) - before.get(
        "updatedReplicas", 0
    )
    if moved or "lastUpdateTime" not in had or subject not in had.get("message", ""):
        had = say(True, "ReplicaSetUpdated", f"{subject} is progressing.") | {"lastUpdateTime": timestamp(now)}
    left_s = parse_timestamp(had["lastUpdateTime"]) + spec["progressDeadlineSeconds"] - now
    if left_s >= 0:
        return had, left_s + 1
    late = say(False, "ProgressDeadlineExceeded", f"{subject} has timed out progressing.")
    return late | {"lastUpdateTime": had["lastUpdateTime"]}, None
