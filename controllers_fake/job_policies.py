"""A Job's policies say what the failure of a pod means, and when enough indexes have succeeded."""

from typing import NamedTuple

from kube_model.job_indexes import IndexSet
from kube_model.objects import Obj, condition_of, dig
from kube_model.pod import Pod, container_statuses


class FailureAction(NamedTuple):
    #: This is Count, Ignore, FailIndex or FailJob.
    action: str
    message: str = ""


def replaces_only_failed_pods(spec: Obj) -> bool:
    return spec.get("podReplacementPolicy") == "Failed" or "podFailurePolicy" in spec


def has_failed(spec: Obj, pod: Pod) -> bool:
    """Return whether the Job takes `pod` as failed. By default a terminating pod is. Upstream: isPodFailed."""
    if pod.finished:
        return pod.phase == "Failed"
    return pod.terminating and not replaces_only_failed_pods(spec)


def failure_action(spec: Obj, pod: Pod) -> FailureAction:
    """Return the action of the first rule that the failed `pod` matches. Upstream: matchPodFailurePolicy."""
    for position, rule in enumerate(dig(spec, "podFailurePolicy", "rules", default=())):
        if "onExitCodes" in rule:
            cause = _matching_exit(rule["onExitCodes"], pod)
        else:
            cause = _matching_condition(rule["onPodConditions"], pod)
        if cause:
            return FailureAction(rule["action"], f"{cause} matching {rule['action']} rule at index {position}")
    return FailureAction("Count")


def met_success_rule(spec: Obj, succeeded: IndexSet) -> int | None:
    """Return the position of the first rule that the `succeeded` indexes meet. Upstream: matchSuccessPolicy."""
    if not succeeded:
        return None
    for position, rule in enumerate(dig(spec, "successPolicy", "rules", default=())):
        if "succeededIndexes" in rule:
            listed = IndexSet.parse(rule["succeededIndexes"], spec["completions"])
            is_met = bool(listed) and succeeded.count_shared(listed) >= rule.get("succeededCount", len(listed))
        else:
            is_met = len(succeeded) >= rule["succeededCount"]
        if is_met:
            return position
    return None


def _matching_exit(requirement: Obj, pod: Pod) -> str | None:
    for container in container_statuses(pod.raw):
        name = container.get("name")
        code = dig(container, "state", "terminated", "exitCode")
        if not code or requirement.get("containerName", name) != name:
            continue
        if (code in requirement["values"]) == (requirement["operator"] == "In"):
            return f"Container {name} for pod {pod.key} failed with exit code {code}"
    return None


def _matching_condition(patterns: list[Obj], pod: Pod) -> str | None:
    for pattern in patterns:
        if condition_of(pod.raw, pattern["type"]).get("status") == pattern["status"]:
            return f"Pod {pod.key} has condition {pattern['type']}"
    return None
