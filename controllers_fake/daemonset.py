"""The DaemonSet controller keeps one pod on every node that suits the template. The scheduler still binds each pod."""

from collections import Counter, defaultdict
from typing import NamedTuple

from controllers_fake.base import Controller
from controllers_fake.controller_ref_manager import ControllerRefManager
from controllers_fake.informers import SharedInformerFactory
from controllers_fake.pod_control import PodControl, pod_from_template
from controllers_fake.pod_index import ready_since
from controllers_fake.revisions import REVISION_HASH, template_hash
from kube_model.daemon import daemon_spec, node_should_run_daemon_pod, pinned_to, target_node
from kube_model.node import Node
from kube_model.objects import Obj, int_or_percent, is_terminating, key_of, labels_of
from kube_model.pod import Pod, PodSpec

#: One sync creates at most this many pods, and deletes at most this many.
BURST_REPLICAS = 250
INITIAL_BACKOFF_S = 1.0
MAX_BACKOFF_S = 900.0
#: Once the backoff has grown beyond this, its timer does not keep the run alive.
MAX_FOREGROUND_BACKOFF_S = 16.0

#: Each of these fields of a DaemonSet's status is a number of nodes.
_COUNT_FIELDS = (
    "desiredNumberScheduled",
    "currentNumberScheduled",
    "updatedNumberScheduled",
    "numberReady",
    "numberAvailable",
    "numberMisscheduled",
)
_REQUIRED_FIELDS = ("desiredNumberScheduled", "currentNumberScheduled", "numberReady", "numberMisscheduled")


class _DaemonSetState:
    """The controller keeps this state for each DaemonSet, so that a sync does not have to visit every node."""

    def __init__(self) -> None:
        self.generation = 0
        self.pods_by_node: defaultdict[str, dict[str, Pod]] = defaultdict(dict)
        #: A sync visits only these nodes. A node stays here until nothing is left to do or to wait for on it.
        self.dirty_nodes: dict[str, None] = {}
        #: This maps each node to the status fields that count it. `status_counts` holds the totals.
        self.counted_in: dict[str, list[str]] = {}
        self.status_counts: Counter[str] = Counter()
        #: This maps each node where a pod has failed to the earliest time of the next replacement, and the next wait.
        self.failed_pods_backoff: dict[str, tuple[float, float]] = {}


class _OutdatedNode(NamedTuple):
    """This node runs a pod of an old revision. During a surge it also has a pod of the new revision."""

    old_pod: Pod
    new_pod: Pod | None


class _Plan(NamedTuple):
    """A plan collects the work that one sync finds."""

    nodes_needing_pods: list[str]
    pods_to_delete: list[Pod]
    outdated_nodes: list[_OutdatedNode]


class DaemonSetController(Controller):
    name = "daemonset-controller"
    workers = 2

    def __init__(self, informers: SharedInformerFactory) -> None:
        super().__init__(informers, self.sync_daemon_set)
        self._daemon_sets = informers.for_kind("DaemonSet").objects
        #: The states are indexed by the DaemonSet's uid.
        self._states: defaultdict[str, _DaemonSetState] = defaultdict(_DaemonSetState)
        self._pod_control = PodControl(self, "DaemonSet")
        self._ref_manager = ControllerRefManager(self, "DaemonSet", "Pod")
        informers.subscribe("DaemonSet", self._on_daemon_set)
        informers.nodes.subscribe(self._on_node)
        informers.pods.subscribe(self._on_pod)

    async def sync_daemon_set(self, key: str) -> None:
        """Create and delete the pods of one DaemonSet, and update its status. Upstream: syncDaemonSet."""
        daemon_set = self._daemon_sets.get(key)
        if daemon_set is None or not await self._ref_manager.claim_dependents(daemon_set):
            return
        state = self._states[daemon_set["metadata"]["uid"]]
        if state.generation != daemon_set["metadata"]["generation"]:
            state.generation = daemon_set["metadata"]["generation"]
            state.dirty_nodes = dict.fromkeys([*self.informers.nodes.objects, *state.pods_by_node])
        spec = daemon_spec(daemon_set)
        revision = template_hash(daemon_set["spec"]["template"])
        plan = self._plan_dirty_nodes(daemon_set, state, PodSpec.parse(spec), revision)
        if plan.outdated_nodes:
            self._rolling_update(daemon_set, state, plan)
        status = {field: state.status_counts[field] for field in _COUNT_FIELDS}
        status["numberUnavailable"] = status["desiredNumberScheduled"] - status["numberAvailable"]
        status["observedGeneration"] = state.generation
        has_work = plan.nodes_needing_pods or plan.pods_to_delete
        if has_work and not is_terminating(daemon_set) and self._pod_control.expectations_satisfied(daemon_set):
            await self._sync_nodes(daemon_set, plan, spec, revision)
        await self.update_status(daemon_set, status, keep_zero=_REQUIRED_FIELDS)

    def _plan_dirty_nodes(self, daemon_set: Obj, state: _DaemonSetState, spec: PodSpec, revision: str) -> _Plan:
        """Return what must be done on the dirty nodes, and count them again. Upstream: podsShouldBeOnNode."""
        plan = _Plan(nodes_needing_pods=[], pods_to_delete=[], outdated_nodes=[])
        for name in list(state.dirty_nodes):
            node = self.informers.nodes.objects.get(name)
            should_run = may_keep_running = False
            if node and daemon_set["spec"]["template"]["spec"].get("nodeName", name) == name:
                should_run, may_keep_running = node_should_run_daemon_pod(spec, name, node.labels, node.taints)
            pods = sorted(state.pods_by_node.get(name, {}).values(), key=lambda pod: pod.created)
            active = [pod for pod in pods if not pod.terminating and not pod.finished]
            new_pods = [pod for pod in active if pod.labels.get(REVISION_HASH) == revision]
            old_pods = [pod for pod in active if pod not in new_pods]

            fields = self._status_fields(daemon_set, active, should_run=should_run, is_updated=bool(new_pods))
            state.status_counts.subtract(state.counted_in.pop(name, ()))
            if fields:
                state.status_counts.update(fields)
                state.counted_in[name] = fields

            surplus = [*new_pods[1:], *old_pods[1:]] if may_keep_running else active
            plan.pods_to_delete.extend(surplus)
            failed = [pod for pod in pods if pod.finished and not pod.terminating]
            if failed and self._may_replace_failed_pod(daemon_set, state, name):
                plan.pods_to_delete.extend(failed)

            if should_run and not pods:
                plan.nodes_needing_pods.append(name)
            elif should_run and old_pods and daemon_set["spec"]["updateStrategy"]["type"] == "RollingUpdate":
                plan.outdated_nodes.append(_OutdatedNode(old_pods[0], new_pods[0] if new_pods else None))
            elif not surplus and not failed and all(self._is_available(daemon_set, pod) for pod in active if pod.ready):
                del state.dirty_nodes[name]
        return plan

    def _rolling_update(self, daemon_set: Obj, state: _DaemonSetState, plan: _Plan) -> None:
        """Add to `plan` the updates that maxSurge and maxUnavailable allow now. Upstream: rollingUpdate."""
        strategy = daemon_set["spec"]["updateStrategy"]["rollingUpdate"]
        desired = state.status_counts["desiredNumberScheduled"]
        max_surge = int_or_percent(strategy["maxSurge"], desired, round_up=True)
        max_unavailable = int_or_percent(strategy["maxUnavailable"], desired, round_up=True)
        if max_surge:
            surging = [node for node in plan.outdated_nodes if node.new_pod]
            updates_allowed = max_surge - len(surging)
        else:
            unavailable = desired - state.status_counts["numberAvailable"]
            updates_allowed = max(1, max_unavailable) - unavailable
        for old_pod, new_pod in plan.outdated_nodes:
            if not self._is_available(daemon_set, old_pod) or (new_pod and self._is_available(daemon_set, new_pod)):
                plan.pods_to_delete.append(old_pod)
            elif not new_pod and updates_allowed > 0:
                updates_allowed -= 1
                if max_surge:
                    plan.nodes_needing_pods.append(target_node(old_pod))
                else:
                    plan.pods_to_delete.append(old_pod)

    async def _sync_nodes(self, daemon_set: Obj, plan: _Plan, spec: Obj, revision: str) -> None:
        """Create and delete the pods of `plan`. Upstream: syncNodes."""
        labels = labels_of(daemon_set["spec"]["template"]) | {REVISION_HASH: revision}
        pod = pod_from_template(daemon_set, labels=labels)
        new_pods = [pod | {"spec": pinned_to(spec, name)} for name in plan.nodes_needing_pods[:BURST_REPLICAS]]
        await self._pod_control.apply(daemon_set, create=new_pods, delete=plan.pods_to_delete[:BURST_REPLICAS])

    def _status_fields(self, daemon_set: Obj, active: list[Pod], *, should_run: bool, is_updated: bool) -> list[str]:
        """Return the status fields that count a node which has the `active` pods."""
        is_available = any(self._is_available(daemon_set, pod) for pod in active)
        if not should_run:
            return ["numberMisscheduled"] if active else []
        fields = ["desiredNumberScheduled"]
        if active:
            fields.append("currentNumberScheduled")
        if is_updated:
            fields.append("updatedNumberScheduled")
        if any(pod.ready for pod in active):
            fields.append("numberReady")
        if is_available:
            fields.append("numberAvailable")
        return fields

    def _is_available(self, daemon_set: Obj, pod: Pod) -> bool:
        """Return whether `pod` has been ready for minReadySeconds. If it has not yet, queue a sync for that time."""
        wait_s = ready_since(pod) + daemon_set["spec"].get("minReadySeconds", 0) - self.ctx.unix_time()
        if pod.ready and wait_s > 0:
            self.queue.add_after(key_of(daemon_set), wait_s + 0.001)
        return pod.ready and wait_s <= 0

    def _may_replace_failed_pod(self, daemon_set: Obj, state: _DaemonSetState, node_name: str) -> bool:
        """Return whether the node's backoff is over. If it is, start the next backoff, and otherwise queue a sync.

        Without a backoff, a kubelet that rejects the pod would get a new one at once, in an endless loop.
        """
        now = self.ctx.now()
        not_before, backoff_s = state.failed_pods_backoff.get(node_name, (0.0, INITIAL_BACKOFF_S))
        if now < not_before:
            self.queue.add_after(key_of(daemon_set), not_before - now, background=backoff_s > MAX_FOREGROUND_BACKOFF_S)
            return False
        if self._pod_control.expectations_satisfied(daemon_set):
            state.failed_pods_backoff[node_name] = now + backoff_s, min(MAX_BACKOFF_S, 2 * backoff_s)
        return True

    def _on_daemon_set(self, old: Obj | None, new: Obj | None) -> None:
        if old and not new:
            self._states.pop(old["metadata"]["uid"], None)

    def _on_node(self, old: Node | None, new: Node | None) -> None:
        if not self._daemon_sets:
            return
        if old and new and old.labels == new.labels and old.taints == new.taints:
            return
        node = new or old
        assert node
        for key, daemon_set in self._daemon_sets.items():
            self._states[daemon_set["metadata"]["uid"]].dirty_nodes[node.name] = None
            self.queue.add(key)

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if old and (owner := old.controller) and owner["kind"] == "DaemonSet" and owner["uid"] in self._states:
            state = self._states[owner["uid"]]
            node_name = target_node(old)
            state.dirty_nodes[node_name] = None
            state.pods_by_node[node_name].pop(old.key, None)
        if new and (owner := new.controller) and owner["kind"] == "DaemonSet":
            state = self._states[owner["uid"]]
            node_name = target_node(new)
            state.dirty_nodes[node_name] = None
            state.pods_by_node[node_name][new.key] = new
