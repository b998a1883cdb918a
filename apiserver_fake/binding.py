"""The Binding subresource. As in Kubernetes it does not ask whether the node exists or the pod fits."""

from apiserver_fake.errors import bind_conflict
from apiserver_fake.query import Lister
from apiserver_fake.registry import Registry
from kube_model.api import Bind
from kube_model.node import Node
from kube_model.objects import Obj, is_terminating, timestamp
from kube_model.patch import merge
from kube_model.pod import Pod
from kube_model.quantity import add
from kube_model.resources import first_shortage


def bind(registry: Registry, request: Bind, by: str, strict: Lister | None = None) -> Obj:
    """With `strict`, which Kubernetes does not offer, a pod that would overbook its node is refused."""
    pod = registry.get("Pod", request.key, request.uid)
    if why := _refusal(pod) or (strict and _overbooking(Pod(pod), registry, request.node, strict)):
        raise bind_conflict(request.key, why)
    pod = merge(pod, request.changes) if request.changes else pod
    scheduled = {"type": "PodScheduled", "status": "True", "lastTransitionTime": timestamp(registry.unix_time())}
    others = [condition for condition in pod["status"].get("conditions", ()) if condition["type"] != "PodScheduled"]
    status = {**pod["status"], "conditions": [*others, scheduled]}
    return registry.store.put(
        "Pod", request.key, {**pod, "spec": {**pod["spec"], "nodeName": request.node}, "status": status}, by
    )


def _refusal(pod: Obj) -> str | None:
    name, spec = pod["metadata"]["name"], pod["spec"]
    if is_terminating(pod):
        return f"pod {name} is being deleted, cannot be assigned to a host"
    if "nodeName" in spec:
        return f'pod {name} is already assigned to node "{spec["nodeName"]}"'
    if spec.get("schedulingGates"):
        return f"pod {name} has non-empty .spec.schedulingGates"
    return None


def _overbooking(pod: Pod, registry: Registry, node_name: str, lister: Lister) -> str | None:
    node = registry.store.objects["Node"].get(node_name)
    if node is None:
        return f'node "{node_name}" does not exist'
    others = [other for other in map(Pod, lister.pods_on(node_name)) if not other.finished]
    if short := first_shortage(pod.requests, add(*(other.requests for other in others)), Node(node).allocatable):
        return f'node "{node_name}" has too little {short} left for pod {pod.name}'
    for port in pod.spec.host_ports:
        if any(port.conflicts(used) for other in others for used in other.spec.host_ports):
            return f'host port {port} is taken on node "{node_name}"'
    return None
