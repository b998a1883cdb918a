"""Rebuilds the trace records that were lost when the API server's process was killed.

The restarted server reports what its journal holds, in a Recovered event. Each difference from the known state
becomes an ordinary event here, so no reader of the state needs crash recovery of its own.
"""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from kube_model import trace
from kube_model.api import APISERVER
from schedlab.state.pod_state import PodState
from schedlab.state.workloads import Workloads
from schedlab_actors.messages import TraceEvent


def missed_pod_events(recovered: trace.Recovered, known: Mapping[str, PodState]) -> Iterator[TraceEvent]:
    surviving = {pod.uid for pod in recovered.pods}
    for uid in known:
        if uid not in surviving:
            yield trace.PodDeleted(recovered.rv, uid, APISERVER)

    terminating = set(recovered.terminating)
    for pod in recovered.pods:
        old = known.get(pod.uid)
        if old is None:
            yield replace(pod, by=APISERVER)
            old = PodState.of(pod, 0.0)
        if pod.node and not old.node:
            yield trace.PodBound(pod.rv, pod.uid, pod.node, APISERVER)
        new = PodState.of(pod, 0.0)
        ready = old.ready if pod.ready is None and pod.phase == old.phase else new.ready
        new = new.with_status(pod.phase, terminating=pod.uid in terminating, ready=ready)
        is_resized = pod.requests != old.created.requests
        is_changed = (new.phase, new.ready, new.terminating, new.owner) != (
            old.phase,
            old.ready,
            old.terminating,
            old.owner,
        )
        if is_changed or is_resized:
            # A Recovered event has no reason.
            yield trace.PodChanged(
                pod.rv,
                pod.uid,
                APISERVER,
                pod.phase,
                reason="",
                ready=new.ready,
                terminating=new.terminating,
                owner=pod.owner,
                requests=pod.requests if is_resized else None,
            )


def missed_workload_events(recovered: trace.Recovered, known: Workloads) -> Iterator[TraceEvent]:
    if recovered.workloads is None or recovered.budgets is None:
        return
    specs = {(workload.kind, workload.key): workload.spec for workload in known.by_id.values() if workload.spec}
    for written in recovered.workloads:
        spec = specs.pop((written.kind, written.key), None)
        if spec != written.workload:
            yield replace(written, verb="MODIFIED" if spec else "ADDED", by=APISERVER)
    for kind, key in specs:
        yield trace.ObjectWritten(recovered.rv, "DELETED", kind, key, APISERVER)

    yield from recovered.budgets
    for key in sorted(known.budgets.by_key.keys() - {budget.key for budget in recovered.budgets}):
        yield trace.ObjectWritten(recovered.rv, "DELETED", "PodDisruptionBudget", key, APISERVER)


def missed_node_events(recovered: trace.Recovered, known: Mapping[str, trace.NodeWritten]) -> Iterator[TraceEvent]:
    surviving = {node.node for node in recovered.nodes}
    for name in known:
        if name not in surviving:
            yield trace.ObjectWritten(recovered.rv, "DELETED", "Node", name, APISERVER)

    for node in recovered.nodes:
        if node.node not in known or known[node.node].rv != node.rv:
            yield replace(node, by=APISERVER)
