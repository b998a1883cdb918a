"""A Deployment's status is computed from the statuses of its ReplicaSets."""

from controllers_fake.base import Controller
from controllers_fake.rollout import RolloutBounds
from kube_model.defaulting import MAX_INT32
from kube_model.objects import Obj, condition_of, parse_timestamp, timestamp


def calculate_status(
    controller: Controller, deployment: Obj, bounds: RolloutBounds, *, new_set: Obj | None, old_sets: list[Obj]
) -> tuple[Obj, float | None]:
    """Return the status, and the seconds until the progress deadline has passed. Upstream: calculateStatus.

    The seconds are None if there is no deadline to wait for.
    """
    all_sets = [*old_sets, new_set] if new_set else old_sets
    status: Obj = {
        field: sum(replica_set["status"].get(field, 0) for replica_set in all_sets)
        for field in ("replicas", "readyReplicas", "availableReplicas")
    }
    desired_replicas = sum(replica_set["spec"]["replicas"] for replica_set in all_sets)
    status |= {
        "updatedReplicas": new_set["status"].get("replicas", 0) if new_set else 0,
        "unavailableReplicas": max(0, desired_replicas - status["availableReplicas"]),
        "observedGeneration": deployment["metadata"]["generation"],
        "collisionCount": deployment["status"].get("collisionCount", 0),
    }
    available = _available_condition(controller, deployment, status["availableReplicas"] >= bounds.min_available)
    conditions, recheck_after_s = [available], None
    if deployment["spec"]["progressDeadlineSeconds"] != MAX_INT32:
        progressing, recheck_after_s = _progressing_condition(controller, deployment, status, new_set)
        conditions.append(progressing)
    failures = [failure for replica_set in all_sets if (failure := condition_of(replica_set, "ReplicaFailure"))]
    status["conditions"] = _in_previous_order(deployment, [*conditions, *failures[-1:]])
    return status, recheck_after_s


def is_complete(deployment: Obj, status: Obj) -> bool:
    """Return whether `status` shows just the desired pods, all updated and available. Upstream: DeploymentComplete."""
    counts = {status.get(field, 0) for field in ("replicas", "updatedReplicas", "availableReplicas")}
    is_observed: bool = status.get("observedGeneration", 0) >= deployment["metadata"]["generation"]
    return is_observed and counts == {deployment["spec"]["replicas"]}


def _condition(
    controller: Controller, deployment: Obj, condition_type: str, status: bool | None, reason: str, message: str
) -> Obj:
    """Return a condition with a lastUpdateTime, which is now unless `deployment` already has the condition."""
    condition = controller.make_condition(deployment, condition_type, status, reason, message)
    if "lastUpdateTime" in condition:
        return condition
    return condition | {"lastUpdateTime": timestamp(controller.ctx.unix_time())}


def _available_condition(controller: Controller, deployment: Obj, is_available: bool) -> Obj:
    if is_available:
        reason, message = "MinimumReplicasAvailable", "Deployment has minimum availability."
    else:
        reason, message = "MinimumReplicasUnavailable", "Deployment does not have minimum availability."
    return _condition(controller, deployment, "Available", is_available, reason, message)


def _progressing_condition(
    controller: Controller, deployment: Obj, status: Obj, new_set: Obj | None
) -> tuple[Obj, float | None]:
    """Return the Progressing condition, and the seconds until its deadline has passed. Upstream: syncRolloutStatus."""

    def progressing(is_progressing: bool | None, reason: str, message: str) -> Obj:
        return _condition(controller, deployment, "Progressing", is_progressing, reason, message)

    spec = deployment["spec"]
    current = condition_of(deployment, "Progressing")
    reason = current.get("reason")
    if spec.get("paused"):
        if reason == "ProgressDeadlineExceeded":
            return current, None
        return progressing(None, "DeploymentPaused", "Deployment is paused"), None

    subject_obj = new_set or deployment
    name = f'"{subject_obj["metadata"]["name"]}"'
    subject = f"{subject_obj['kind']} {name}"
    if is_complete(deployment, status):
        return progressing(True, "NewReplicaSetAvailable", f"{subject} has successfully progressed."), None
    # Only the creation of a set is noticed at once. A return to an older set is not, until that makes progress.
    is_another_set = new_set is not None and reason != "DeploymentResumed" and name not in current.get("message", "")
    set_was_created = is_another_set and _is_newer(subject_obj, than=current)
    if reason == "NewReplicaSetAvailable" and status["replicas"] == status["updatedReplicas"] and not set_was_created:
        return current, None

    now = controller.ctx.unix_time()
    if _has_progressed(deployment["status"], status):
        updated = progressing(True, "ReplicaSetUpdated", f"{subject} is progressing.")
        current = updated | {"lastUpdateTime": timestamp(now)}
    elif reason == "DeploymentPaused":
        current = progressing(None, "DeploymentResumed", "Deployment is resumed")
    elif set_was_created:
        current = progressing(True, "NewReplicaSetCreated", f"Created new replica set {name}")
    elif reason in ("NewReplicaSetAvailable", "ProgressDeadlineExceeded"):
        return current, None
    elif "lastUpdateTime" not in current:
        current = progressing(True, "ReplicaSetUpdated", f"{subject} is progressing.")
    remaining_s = parse_timestamp(current["lastUpdateTime"]) + spec["progressDeadlineSeconds"] - now
    if remaining_s >= 0:
        return current, remaining_s + 1
    return progressing(False, "ProgressDeadlineExceeded", f"{subject} has timed out progressing."), None


def _is_newer(replica_set: Obj, than: Obj) -> bool:
    """Return whether the set was created in or after the second in which a condition was last updated."""
    return bool(replica_set["metadata"]["creationTimestamp"] >= than.get("lastUpdateTime", ""))


def _has_progressed(old_status: Obj, new_status: Obj) -> bool:
    """Return whether more pods are updated, ready or available, or fewer are old. Upstream: DeploymentProgressing."""
    for field in ("updatedReplicas", "readyReplicas", "availableReplicas"):
        if new_status[field] > old_status.get(field, 0):
            return True
    return _outdated_replicas(new_status) < _outdated_replicas(old_status)


def _outdated_replicas(status: Obj) -> int:
    return int(status.get("replicas", 0) - status.get("updatedReplicas", 0))


def _in_previous_order(deployment: Obj, conditions: list[Obj]) -> list[Obj]:
    """Sort `conditions` as `deployment` has them. A condition whose status or reason has changed moves to the end."""

    def identity(condition: Obj) -> tuple[str, str, str | None]:
        return condition["type"], condition["status"], condition.get("reason")

    previous = deployment["status"].get("conditions", ())
    positions = {identity(condition): index for index, condition in enumerate(previous)}
    return sorted(conditions, key=lambda condition: positions.get(identity(condition), len(previous)))
