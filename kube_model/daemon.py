"""This module holds the rules that are special to a DaemonSet's pods."""

from collections.abc import Mapping, Sequence

from kube_model.objects import Obj, without
from kube_model.patch import merge
from kube_model.pod import REQUIRED, Pod, PodSpec
from kube_model.taints import NO_EXECUTE, NO_SCHEDULE, Taint, untolerated


def daemon_spec(daemon_set: Obj) -> Obj:
    """Return the template's pod spec, with the tolerations that let a daemon run on an unhealthy or cordoned node.

    Upstream: AddOrUpdateDaemonPodTolerations.
    """
    spec = daemon_set["spec"]["template"]["spec"]
    effects = dict.fromkeys(["not-ready", "unreachable"], NO_EXECUTE)
    effects |= dict.fromkeys(["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"], NO_SCHEDULE)
    if spec.get("hostNetwork"):
        effects["network-unavailable"] = NO_SCHEDULE
    added = [
        {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": effect} for key, effect in effects.items()
    ]
    kept = [
        toleration
        for toleration in spec.get("tolerations", ())
        if without(toleration, "tolerationSeconds") not in added
    ]
    return without(spec, "nodeName") | {"tolerations": kept + added}


def node_should_run_daemon_pod(
    spec: PodSpec, name: str, labels: Mapping[str, str], taints: Sequence[Taint]
) -> tuple[bool, bool]:
    """Return whether a node should get a pod, and whether it may keep one. Upstream: NodeShouldRunDaemonPod."""
    if not spec.required_nodes.matches(name, labels) or untolerated(taints, spec.tolerations, NO_EXECUTE):
        return False, False
    return not untolerated(taints, spec.tolerations, NO_SCHEDULE), True


def pinned_to(spec: Obj, node: str) -> Obj:
    """Return `spec` with a required node affinity that only `node` satisfies.

    This replaces any required node affinity, which the controller has already checked. Upstream:
    ReplaceDaemonSetPodNodeNameNodeAffinity.
    """
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    return merge(spec, {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}})


def target_node(pod: Pod) -> str:
    """Return the node that a daemon pod is bound or pinned to, or "". Upstream: GetTargetNodeName."""
    names = (
        requirement.values[0] for term in pod.spec.required_nodes for requirement in term.names if requirement.values
    )
    return pod.node_name or next(names, "")
