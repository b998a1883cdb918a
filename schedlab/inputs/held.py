"""Decides which pods, nodes and claims of a dump keep their state, and says so in warnings."""

from collections.abc import Iterator
from dataclasses import replace

from controllers_fake.node_lifecycle import TAINT_BY_READY_STATUS, condition_taints
from controllers_fake.volume_choice import CLAIM
from kube_model import held, volumes
from kube_model.behaviour import MEMORY_USAGE, RUN_FOR
from kube_model.held import HELD, held_states
from kube_model.node import POOL, Node
from kube_model.objects import (
    EMPTY,
    Obj,
    annotations_of,
    condition_of,
    controller_of,
    dig,
    is_terminating,
    with_metadata,
    with_spec,
    without,
)
from kube_model.pod import PodSpec, container_statuses
from kubelet_fake.node_status import PRESSURE_CONDITIONS
from schedlab.inputs import dumps
from schedlab.inputs.manifests import Manifest
from schedlab.sentences import some_of

#: A pod counts as stuck if it has been starting, or past its grace period, for this long at the time of the dump.
STUCK_AFTER_S = 120.0
_STARTING_REASONS = ("ContainerCreating", "PodInitializing")
_READY_STATUS_BY_TAINT = {taint: status for status, taint in TAINT_BY_READY_STATUS.items()}
_WARNINGS = {
    ("Pod", held.NOT_READY): "these pods were not Ready in the dump, and stay so until they are deleted: {}. "
    "A pod that replaces one starts normally, even if its template is at fault.",
    ("Pod", held.TERMINATING): "these pods were stuck in their deletion, and stay until they are deleted by force: {}.",
    ("Pod", held.RUNNING): "the dump does not say how long these pods of Jobs run, so they never finish: {}. "
    f"To set a time, give them the annotation {RUN_FOR}.",
    ("Node", ""): "these nodes are not Ready or under pressure, and stay so until the step `heal: all`: {}.",
    (CLAIM, held.UNBOUND): "these claims had no volume in the dump, and get no new one until the step `heal: all`: {}.",
}


def with_held_states(manifests: list[Manifest]) -> list[Manifest]:
    """Return the manifests, with the annotation HELD on each object that must keep its state."""
    manifests = [
        replace(manifest, object=_with_condition_taints(_with_ready_condition(manifest.object)))
        if manifest.kind == "Node"
        else manifest
        for manifest in manifests
    ]
    nodes = {manifest.key: Node(manifest.object) for manifest in manifests if manifest.kind == "Node"}
    classes = {manifest.key: manifest.defaulted() for manifest in manifests if manifest.kind == "StorageClass"}
    taken_at = dumps.latest_timestamp(list(filter(dumps.is_dumped, manifests)))
    result = []
    for manifest in manifests:
        obj = manifest.object
        states = []
        if manifest.kind == "Node":
            states = _node_states(nodes[manifest.key])
        elif manifest.kind == "Pod" and dumps.is_dumped(manifest):
            states = _pod_states(obj, nodes.get(obj["spec"].get("nodeName", "")), taken_at)
        elif manifest.kind == CLAIM and dumps.is_dumped(manifest) and _is_stuck_claim(obj, classes):
            states = [held.UNBOUND]
        if states != held_states(obj):
            annotations = without(annotations_of(obj), HELD) | ({HELD: ",".join(states)} if states else {})
            manifest = replace(manifest, object=with_metadata(obj, annotations=annotations))
        result.append(manifest)
    return result


def held_warnings(manifests: list[Manifest]) -> Iterator[str]:
    """Yield one warning for each kind of state that some of the manifests keep."""
    holding = [manifest for manifest in manifests if held_states(manifest.object)]
    for (kind, state), message in _WARNINGS.items():
        found = [each for each in holding if each.kind == kind and state in ("", *held_states(each.object))]
        if found:
            names = some_of([manifest.key for manifest in found])
            yield f"{found[0].locate(('status',))}: {message.format(names)}"


def _with_ready_condition(node: Obj) -> Obj:
    """Give a node that has no Ready condition the one that its taints imply. Otherwise the taints would be removed."""
    keys = [taint["key"] for taint in dig(node, "spec", "taints", default=())]
    implied = [_READY_STATUS_BY_TAINT[key] for key in keys if key in _READY_STATUS_BY_TAINT]
    if not implied or condition_of(node, "Ready"):
        return node
    status = node.get("status", EMPTY)
    conditions = [*status.get("conditions", ()), {"type": "Ready", "status": implied[0]}]
    return node | {"status": status | {"conditions": conditions}}


def _with_condition_taints(node: Obj) -> Obj:
    """Give a node the taints of its conditions. Otherwise a pod could be bound before the node controller adds them."""
    view = Node(node)
    missing = [taint.as_object() for taint in condition_taints(view) if taint not in view.taints]
    return with_spec(node, taints=[*dig(node, "spec", "taints", default=()), *missing]) if missing else node


def _node_states(node: Node) -> list[str]:
    states = [pressure for pressure in PRESSURE_CONDITIONS.values() if node.conditions.get(pressure) == "True"]
    if state := {"False": held.NOT_READY, "Unknown": held.UNREACHABLE}.get(node.conditions.get("Ready", "")):
        states.append(state)
    return states


def _pod_states(pod: Obj, node: Node | None, taken_at: float) -> list[str]:
    phase = dig(pod, "status", "phase", default="Pending")
    is_scripted = {RUN_FOR, MEMORY_USAGE} & annotations_of(pod).keys()  # The lab knows what such a pod does next.
    if not pod["spec"].get("nodeName") or phase not in ("Pending", "Running") or is_scripted:
        return []
    if is_terminating(pod):
        overdue_s = taken_at - dumps.seconds_or_zero(pod["metadata"]["deletionTimestamp"])
        return [held.TERMINATING] if overdue_s > STUCK_AFTER_S and node and not _is_down(node) else []
    if _is_failing(pod) or _stays_unready(pod, node, taken_at):
        return [held.NOT_READY]
    is_job = (controller_of(pod) or EMPTY).get("kind") == "Job"
    return [held.RUNNING] if is_job and phase == "Running" and not _is_from_lab(node) else []


def _is_failing(pod: Obj) -> bool:
    """Return whether a container waits after an error, or has exited with one."""
    if condition_of(pod, "Ready").get("status") == "True":
        return False
    return any(
        dig(status, "state", "waiting", "reason") not in (None, *_STARTING_REASONS)
        or dig(status, "state", "terminated", "exitCode")
        for status in container_statuses(pod)
    )


def _stays_unready(pod: Obj, node: Node | None, taken_at: float) -> bool:
    """Return whether a pod without a failing container is not Ready for a reason of its own that lasts."""
    statuses = container_statuses(pod)
    if dig(pod, "status", "phase") != "Running":
        started_at = dumps.seconds_or_zero(dig(pod, "status", "startTime") or dig(pod, "metadata", "creationTimestamp"))
        is_node_down = node and _is_down(node)
        return bool(statuses) and not is_node_down and taken_at - started_at > STUCK_AFTER_S
    if condition_of(pod, "Ready").get("status") == "True":
        return False
    containers_are_unready = condition_of(pod, "ContainersReady").get("status") == "False" or any(
        status.get("ready") is False for status in dig(pod, "status", "containerStatuses", default=())
    )
    if containers_are_unready:
        return not (_is_from_lab(node) and PodSpec.parse(pod["spec"]).probe_delay_s)
    # The node controller marks the pods of a node that is down. Those recover with their node.
    return bool(condition_of(pod, "Ready")) and not (node and _is_down(node))


def _is_down(node: Node) -> bool:
    return node.conditions.get("Ready") in TAINT_BY_READY_STATUS


def _is_from_lab(node: Node | None) -> bool:
    return node is not None and POOL in node.labels


def _is_stuck_claim(claim: Obj, classes: dict[str, Obj]) -> bool:
    """Return whether a claim has no volume, although it does not wait for the scheduler to choose a node."""
    if claim["spec"].get("volumeName"):
        return False
    if volumes.SELECTED_NODE in annotations_of(claim) or not (name := volumes.class_name(claim)):
        return True
    return name in classes and not volumes.waits_for_first_consumer(claim, classes)
