"""The Binding subresource assigns a pod to a node.

As in Kubernetes, it does not check that the node exists or that the pod fits.
"""

from apiserver_fake.errors import bind_conflict
from apiserver_fake.query import Lister
from apiserver_fake.registry import Registry
from apiserver_fake.request_context import RequestContext
from kube_model.api import Bind
from kube_model.caches import remembers_last_call
from kube_model.gpu_shares import why_devices_do_not_fit
from kube_model.node import Node
from kube_model.objects import Obj, is_terminating, timestamp
from kube_model.patch import merge
from kube_model.pod import Pod
from kube_model.quantity import add
from kube_model.resources import first_insufficient_resource


def bind(
    registry: Registry, lister: Lister, message: Bind, context: RequestContext, *, refuse_overbooking: bool
) -> None:
    """Set the pod's nodeName and its PodScheduled condition, or raise a conflict. Upstream: BindingREST.Create.

    With `refuse_overbooking`, which Kubernetes does not offer, a pod that does not fit on the node is refused.
    """
    pod = registry.get("Pod", message.key, message.uid)
    why = _why_not_bindable(pod)
    if message.changes:  # They can name the pod's GPUs, so the check below must see them.
        pod = merge(pod, message.changes)
    if not why and refuse_overbooking:
        why = _why_pod_does_not_fit(Pod(pod), message.node, registry, lister)
    if why:
        raise bind_conflict(message.key, why)
    spec = {**pod["spec"], "nodeName": message.node}
    status = _scheduled_status(pod["status"], timestamp(registry.unix_time()))
    registry.store.put("Pod", message.key, {**pod, "spec": spec, "status": status}, context)


@remembers_last_call
def _scheduled_status(status: Obj, now: str) -> Obj:
    others = [condition for condition in status.get("conditions", ()) if condition["type"] != "PodScheduled"]
    return {**status, "conditions": [*others, {"type": "PodScheduled", "status": "True", "lastTransitionTime": now}]}


def _why_not_bindable(pod: Obj) -> str | None:
    """Return why `pod` cannot be bound to any node, or None if it can."""
    name = pod["metadata"]["name"]
    spec = pod["spec"]
    if is_terminating(pod):
        return f"pod {name} is being deleted, cannot be assigned to a host"
    if "nodeName" in spec:
        return f'pod {name} is already assigned to node "{spec["nodeName"]}"'
    if spec.get("schedulingGates"):
        return f"pod {name} has non-empty .spec.schedulingGates"
    return None


def _why_pod_does_not_fit(pod: Pod, node_name: str, registry: Registry, lister: Lister) -> str | None:
    """Return why the node has no room for the requests, GPUs or host ports of `pod`, or None if it has."""
    stored_node = registry.store.objects["Node"].get(node_name)
    if stored_node is None:
        return f'node "{node_name}" does not exist'
    node = Node(stored_node)
    others = [other for other in map(Pod, lister.pods_on(node_name)) if not other.finished]
    requested = add(*(other.requests for other in others))
    if resource := first_insufficient_resource(pod.requests, requested, node.allocatable):
        return f'node "{node_name}" has too little {resource} left for pod {pod.name}'
    if why := why_devices_do_not_fit(pod, node, others):
        return f'node "{node_name}" cannot give pod {pod.name} its GPUs: {why}'
    for port in pod.spec.host_ports:
        if any(port.conflicts(used) for other in others for used in other.spec.host_ports):
            return f'host port {port} is taken on node "{node_name}"'
    return None
