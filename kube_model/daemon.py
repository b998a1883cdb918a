"""What sets a DaemonSet's pods apart."""

from kube_model.objects import Obj, without
from kube_model.patch import merge
from kube_model.pod import REQUIRED, Pod
from kube_model.taints import NO_EXECUTE, NO_SCHEDULE


def daemon_spec(daemon_set: Obj) -> Obj:
    """The template's spec, with the tolerations that let a daemon run on a node in trouble."""
    spec = daemon_set["spec"]["template"]["spec"]
    effects = dict.fromkeys(["not-ready", "unreachable"], NO_EXECUTE)
    effects |= dict.fromkeys(["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"], NO_SCHEDULE)
    effects |= {"network-unavailable": NO_SCHEDULE} if spec.get("hostNetwork") else {}
    added = [
        {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": effect} for key, effect in effects.items()
    ]
    own = [each for each in spec.get("tolerations", ()) if without(each, "tolerationSeconds") not in added]
    return without(spec, "nodeName") | {"tolerations": own + added}


def pinned_to(spec: Obj, node: str) -> Obj:
    """This replaces any required node affinity, which the controller has judged already."""
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    return merge(spec, {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}})


def target_node(pod: Pod) -> str:
    names = (each.values[0] for term in pod.spec.required_nodes for each in term.names if each.values)
    return pod.node_name or next(names, "")
