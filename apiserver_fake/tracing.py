"""Turns writes into trace events."""

from actors.messages import TraceEvent
from apiserver_fake.store import Change
from kube_model.node import Node
from kube_model.objects import Obj
from kube_model.pod import Pod
from kube_model.trace import NodeWritten, ObjectWritten, PodBound, PodChanged, PodCreated, PodDeleted


def describe(change: Change) -> TraceEvent | None:
    kind, old, new = change.kind, change.old, change.new
    if kind == "Pod":
        return _describe_pod(change, old, new)
    if kind in ("Event", "Heartbeat"):
        return None
    if kind == "Node" and new:
        node = Node(new)
        taints = list(map(str, node.taints))
        return NodeWritten(change.version, node.name, change.by, node.allocatable, node.zone[1], taints, node.ready)
    verb = "ADDED" if old is None else "DELETED" if new is None else "MODIFIED"
    return ObjectWritten(change.version, verb, kind, change.key, change.by)


def _describe_pod(change: Change, old: Obj | None, new: Obj | None) -> TraceEvent:
    version, by = change.version, change.by
    if new is None:
        assert old
        return PodDeleted(version, old["metadata"]["uid"], by)
    pod = Pod(new)
    if old is None:
        owner = f"{reference['kind']}/{reference['name']}" if (reference := pod.controller) else ""
        return PodCreated(version, pod.uid, pod.key, by, owner, pod.requests, pod.priority, pod.node_name, pod.phase)
    if pod.node_name and "nodeName" not in old["spec"]:
        return PodBound(version, pod.uid, pod.node_name, by)
    return PodChanged(version, pod.uid, by, pod.phase, new["status"].get("reason", ""), pod.ready, pod.terminating)
