"""These functions turn the store's changes into trace events."""

import sys

from apiserver_fake.store import Change, Store
from kube_model.affinity import pod_affinity, selector_with_label_keys
from kube_model.api import APISERVER, CONTROLLERS, ApiError
from kube_model.kinds import POD_GROUP
from kube_model.node import node_view
from kube_model.objects import Obj, controller_of, is_terminating, key_of, labels_of
from kube_model.pod import Pod, pod_view
from kube_model.quota import hard_limits
from kube_model.resize import reports_resources
from kube_model.selectors import ANY_NODE, NOTHING, Selector
from kube_model.trace import (
    BudgetWritten,
    CreateRefused,
    NodeWritten,
    ObjectWritten,
    PodBound,
    PodChanged,
    PodCreated,
    PodDeleted,
    QuotaWritten,
    Recovered,
    UntracedWrites,
)
from kube_model.workloads import WORKLOAD_KINDS, workload_spec
from schedlab_actors.messages import TraceEvent

_ONE_UNTRACED_WRITE = UntracedWrites(1)


def trace_event_for(change: Change) -> TraceEvent | None:
    """Return the trace event for `change`, or None if it is not traced."""
    kind = change.kind
    new = change.new
    if kind == "Pod":
        return _pod_event(change)
    if kind in ("Event", "Lease", "Heartbeat"):
        return None if kind == "Heartbeat" or change.writer == APISERVER else _ONE_UNTRACED_WRITE
    if kind == "Node" and new:
        return _node_written(new, change.writer)
    if kind == "ResourceQuota" and new:
        has_scopes = "scopes" in new["spec"] or "scopeSelector" in new["spec"]
        return QuotaWritten(rv=change.version, key=change.key, hard={} if has_scopes else hard_limits(new))
    if kind == "PodDisruptionBudget" and new:
        return budget_written(new)
    if change.old is None:
        verb = "ADDED"
    elif new is None:
        verb = "DELETED"
    else:
        verb = "MODIFIED"
    workload = workload_spec(new) if new and kind in WORKLOAD_KINDS else None
    terminating = bool(new and is_terminating(new))
    min_member = new["spec"].get("minMember", 1) if new and kind == POD_GROUP else 0
    return ObjectWritten(change.version, verb, kind, change.key, change.writer, workload, terminating, min_member)


def create_refused_event(obj: Obj, error: ApiError, sender: str) -> CreateRefused | None:
    """Return the trace event for a refusal to create `obj`, or None if the refusal is not one of admission."""
    # A controller's template is valid, so its pod is invalid only after admission has added defaults to it.
    if error.code != 403 and (error.code, sender) != (422, CONTROLLERS):
        return None
    if error.is_namespace_terminating and sender == CONTROLLERS:
        return None  # A controller always tries to replace the pods of a deleted namespace.
    metadata = obj["metadata"]
    return CreateRefused(
        kind=obj["kind"],
        by=sender,
        message=error.message,
        namespace=metadata.get("namespace", ""),
        name=metadata.get("name", ""),
        owner=_owner_text(controller_of(obj)),
        code=error.code,
    )


def budget_written(budget: Obj) -> BudgetWritten:
    spec = budget["spec"]
    return BudgetWritten(
        rv=_version(budget),
        key=key_of(budget),
        selector=_selector_as_lists(Selector.parse(spec.get("selector"))),
        allowed=budget["status"].get("disruptionsAllowed", 0),
        min_available=spec.get("minAvailable"),
        max_unavailable=spec.get("maxUnavailable"),
    )


def recovered_event(store: Store) -> Recovered:
    """Return the event that lists the objects that a restarted server has found on its disk."""
    pods = list(map(Pod, store.objects["Pod"].values()))
    return Recovered(
        rv=store.version,
        pods=[_pod_created(pod, writer="", restored=True) for pod in pods],
        terminating=[pod.uid for pod in pods if pod.terminating],
        nodes=[_node_written(node, writer="") for node in store.objects["Node"].values()],
        workloads=[
            ObjectWritten(_version(obj), "MODIFIED", kind, key, by="", workload=workload_spec(obj))
            for kind in WORKLOAD_KINDS
            for key, obj in store.objects[kind].items()
        ],
        budgets=list(map(budget_written, store.objects["PodDisruptionBudget"].values())),
    )


def _pod_event(change: Change) -> TraceEvent:
    old, new = change.old, change.new
    if new is None:
        assert old
        return PodDeleted(change.version, old["metadata"]["uid"], change.writer)
    pod = pod_view(new)
    if old is None:
        return _pod_created(pod, change.writer, change.restored)
    if pod.node_name != old["spec"].get("nodeName", ""):
        return PodBound(change.version, pod.uid, pod.node_name, change.writer)
    may_be_resized = old["spec"] is not new["spec"] or pod.requests is not pod.spec.requests or reports_resources(old)
    return PodChanged(
        rv=change.version,
        uid=pod.uid,
        by=change.writer,
        phase=pod.phase,
        reason=new["status"].get("reason", ""),
        ready=pod.ready,
        terminating=pod.terminating,
        labels=pod.labels if pod.labels != labels_of(old) else None,
        owner=_owner_text(pod.controller) if pod.controller != controller_of(old) else None,
        requests=pod.requests if may_be_resized and pod.requests != pod_view(old).requests else None,
    )


def _node_written(obj: Obj, writer: str) -> NodeWritten:
    node = node_view(obj)
    return NodeWritten(
        rv=_version(obj),
        node=node.name,
        by=writer,
        allocatable=node.allocatable,
        zone=node.zone[1],
        taints=list(map(str, node.taints)),
        ready=node.ready,
        labels=node.labels,
    )


def _pod_created(pod: Pod, writer: str, restored: bool) -> PodCreated:
    spec = pod.raw["spec"]
    rules = []
    for term in pod_affinity(pod).required_anti_affinity if "affinity" in spec else ():
        if pod.namespace in term.namespaces:
            rules.append((term.topology_key, _selector_as_lists(term.selector), 0))
    for constraint in spec.get("topologySpreadConstraints", ()):
        # If only some nodes count, a reader of the trace would need the scheduler's filters to compute the skew.
        if (
            constraint["whenUnsatisfiable"] == "DoNotSchedule"
            and pod.spec.required_nodes == ANY_NODE
            and constraint.get("nodeTaintsPolicy") != "Honor"
        ):
            selector = selector_with_label_keys(constraint, pod.labels) or NOTHING
            rules.append((constraint["topologyKey"], _selector_as_lists(selector), constraint["maxSkew"]))
    return PodCreated(
        rv=_version(pod.raw),
        uid=pod.uid,
        pod=pod.key,
        by=writer,
        owner=_owner_text(pod.controller),
        requests=pod.requests,
        priority=pod.priority,
        node=pod.node_name,
        phase=pod.phase,
        labels=pod.labels,
        scheduler=spec["schedulerName"],
        rules=rules,
        restored=restored,
        ready=restored and pod.ready,
        terminating=pod.terminating,
    )


def _version(obj: Obj) -> int:
    return int(obj["metadata"]["resourceVersion"])


def _owner_text(controller: Obj | None) -> str:
    return sys.intern(f"{controller['kind']}/{controller['name']}") if controller else ""


def _selector_as_lists(selector: Selector) -> list[tuple[str, str, list[str]]]:
    return [(key, operator, list(values)) for key, operator, values in selector]
