"""Follows every workload: how many pods it wants, and how many of its pods are active, Ready and serving."""

from collections.abc import Callable, Mapping

from kube_model import trace
from kube_model.daemon import node_should_run_daemon_pod
from kube_model.pod import PodSpec
from kube_model.taints import Taint
from schedlab.state.budgets import Budgets
from schedlab.state.pod_state import PodState, owner_id
from schedlab.state.workload import Workload

#: This gets the time of a change, and the workload after it.
WorkloadListener = Callable[[float, Workload], object]


class Workloads:
    def __init__(self, nodes: Mapping[str, trace.NodeWritten]) -> None:
        #: These hear when a workload other than a Job is created or deleted, or when its `desired`, `ready`, `serving`
        #: or `below_budget` changes.
        self.listeners: list[WorkloadListener] = []
        #: These hear when a write to a workload or to a node changes what a workload wants. Jobs are included.
        self.spec_listeners: list[WorkloadListener] = []
        self.budgets = Budgets(self._notify)
        #: Every workload by "Kind key", with those that do not exist but are named by a pod or a ReplicaSet.
        self.by_id: dict[str, Workload] = {}
        self._nodes = nodes
        self._names: set[str] = set()
        self._terminating_namespaces: set[str] = set()
        #: This has the pod spec of each DaemonSet, and its nodeName, which a PodSpec leaves out.
        self._daemon_specs: dict[Workload, tuple[PodSpec, str | None]] = {}

    def of(self, pod: PodState) -> Workload | None:
        """Return the pod's workload, or None if it has no controller that exists."""
        return self.named_by(pod.owner)

    def named_by(self, owner: str) -> Workload | None:
        """Return the workload of the controller with this id: for the ReplicaSet of a Deployment, the Deployment."""
        controller = self.by_id.get(owner)
        workload = controller and (controller.parent or controller)
        return workload if workload and workload.spec is not None else None

    # ClusterState calls the methods below.

    def write(self, at: float, kind: str, key: str, spec: trace.WorkloadSpec | None) -> None:
        """Take a workload's new spec, which is None if the workload was deleted."""
        workload = self._find_or_add(f"{kind} {key}")
        if key.partition("/")[0] in self._terminating_namespaces:
            spec = None
        if spec == workload.spec:
            self._drop_if_unused(workload)
            return
        existed = workload.exists
        old_parent = workload.parent
        self._count_in_parent(workload, -1)
        if workload.spec is None:
            workload.created_at = at
        workload.spec = spec
        if spec:  # The pods of a deleted ReplicaSet still belong to its Deployment.
            workload.parent = None
            if spec.deployment:
                workload.parent = self._find_or_add(owner_id(key, f"Deployment/{spec.deployment}"))
        workload.succeeded = max(workload.succeeded, spec.succeeded) if spec else 0
        if kind == "DaemonSet":
            self._select_nodes(workload)
        workload.update_desired()
        self._count_in_parent(workload, +1)

        if kind != "Job" and (existed or workload.exists):
            if not existed:
                self._give_name(workload)
            elif not workload.exists:
                self._names.remove(workload.name)
            self.budgets.match(at, workload)
            self._notify(at, workload)
        if old_parent is not workload.parent:
            for parent in (old_parent, workload.parent):
                if parent:
                    self._pods_changed(at, parent)
        for changed in dict.fromkeys([workload, old_parent, workload.parent]):
            if changed and (changed.exists or (changed is workload and existed)):
                self._notify_spec(at, changed)
        if old_parent and old_parent is not workload.parent:
            self._drop_if_unused(old_parent)
        self._drop_if_unused(workload)

    def write_namespace(self, at: float, name: str, *, terminating: bool) -> None:
        """Count the workloads of a terminating namespace as deleted. Kubernetes deletes them only after their pods."""
        if not terminating:
            self._terminating_namespaces.discard(name)
        elif name not in self._terminating_namespaces:
            self._terminating_namespaces.add(name)
            inside = [workload for workload in self.by_id.values() if workload.key.startswith(f"{name}/")]
            for workload in sorted(inside, key=lambda workload: workload.kind == "ReplicaSet"):
                self.write(at, workload.kind, workload.key, None)

    def replace_pod(
        self, at: float, old: PodState | None, new: PodState | None, *, was_serving: bool, is_serving: bool
    ) -> None:
        """Take a change to a pod or to its machine."""
        if old and new and old.owner == new.owner:
            if old.node != new.node and was_serving == is_serving:
                return  # A bind changes no count.
            if new.phase == "Succeeded" and old.is_active:
                self._count_success(new)
            active = new.is_active - old.is_active
            ready = new.is_ready - old.is_ready
            serving = is_serving - was_serving
            if active or ready or serving:
                self._count(at, new.owner, pods=0, active=active, ready=ready, serving=serving)
            return
        for pod, serves, sign in ((old, was_serving, -1), (new, is_serving, +1)):
            if pod:
                active = sign if pod.is_active else 0
                ready = sign if pod.is_ready else 0
                self._count(at, pod.owner, pods=sign, active=active, ready=ready, serving=sign if serves else 0)

    def node_changed(self, at: float, name: str) -> None:
        """Add the node to the DaemonSets that want a pod on it, and remove it from the others."""
        for daemon_set in self._daemon_specs:
            nodes = daemon_set.eligible_nodes
            assert nodes is not None
            if self._wants_pod_on(daemon_set, name) != (name in nodes):
                nodes.symmetric_difference_update([name])
                daemon_set.update_desired()
                self._pods_changed(at, daemon_set)
                self._notify_spec(at, daemon_set)

    def _count(self, at: float, owner: str, *, pods: int, active: int, ready: int, serving: int) -> None:
        """Add these changes to the counts of the controller with the id `owner`, and of its Deployment."""
        if not owner:
            return
        controller = self._find_or_add(owner)
        controller.references += pods
        for workload in (controller, controller.parent):
            if workload:
                workload.active += active
                workload.ready += ready
                workload.serving += serving
        if ready or serving:
            self._pods_changed(at, controller.parent or controller)
        if pods < 0:
            self._drop_if_unused(controller)

    def _count_success(self, pod: PodState) -> None:
        """Count a succeeded pod of a Job at once. The Job's status shows it only later."""
        job = self.by_id.get(pod.owner)
        # An older pod is from a deleted Job with the same name, or from a dump.
        if job and job.kind == "Job" and job.spec and pod.created_at >= job.created_at:
            job.succeeded += 1
            job.update_desired()

    def _find_or_add(self, identifier: str) -> Workload:
        workload = self.by_id.get(identifier)
        if workload is None:
            kind, _, key = identifier.partition(" ")
            workload = self.by_id[identifier] = Workload(kind, key)
        return workload

    def _drop_if_unused(self, workload: Workload) -> None:
        if workload.spec is None and not workload.references:
            del self.by_id[f"{workload.kind} {workload.key}"]
            if workload.parent:
                workload.parent.references -= 1
                self._drop_if_unused(workload.parent)

    def _give_name(self, workload: Workload) -> None:
        is_taken = workload.key in self._names
        workload.name = f"{workload.key}/{workload.kind}" if is_taken else workload.key
        self._names.add(workload.name)

    @staticmethod
    def _count_in_parent(replica_set: Workload, sign: int) -> None:
        if deployment := replica_set.parent:
            deployment.references += sign
            deployment.active += sign * replica_set.active
            deployment.ready += sign * replica_set.ready
            deployment.serving += sign * replica_set.serving
            others = tuple(other for other in deployment.replica_sets if other is not replica_set)
            deployment.replica_sets = (*others, replica_set) if sign > 0 and replica_set.desired else others

    def _select_nodes(self, daemon_set: Workload) -> None:
        if daemon_set.spec and (rules := daemon_set.spec.node_rules):
            self._daemon_specs[daemon_set] = PodSpec.parse(rules), rules.get("nodeName")
            daemon_set.eligible_nodes = {name for name in self._nodes if self._wants_pod_on(daemon_set, name)}
        else:
            self._daemon_specs.pop(daemon_set, None)
            daemon_set.eligible_nodes = None

    def _wants_pod_on(self, daemon_set: Workload, name: str) -> bool:
        pod_spec, only_node = self._daemon_specs[daemon_set]
        node = self._nodes.get(name)
        if node is None or only_node not in (None, name):
            return False
        taints = list(map(Taint.from_text, node.taints))
        should_run, _ = node_should_run_daemon_pod(pod_spec, name, node.labels, taints)
        return should_run

    def _pods_changed(self, at: float, workload: Workload) -> None:
        if workload.exists and workload.kind != "Job":
            if workload.below_budget is not None:
                self.budgets.recount(at, workload)
            self._notify(at, workload)

    def _notify(self, at: float, workload: Workload) -> None:
        for listener in self.listeners:
            listener(at, workload)

    def _notify_spec(self, at: float, workload: Workload) -> None:
        for listener in self.spec_listeners:
            listener(at, workload)
