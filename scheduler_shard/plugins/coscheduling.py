from collections import defaultdict
from typing import Any

from kube_model.kinds import POD_GROUP, POD_GROUP_LABEL
from kube_model.objects import EMPTY, Obj, key_of, parse_timestamp
from kube_model.pod import Pod
from kube_model.quantity import amounts, format_for_people
from scheduler_shard.cache.aggregates import Requested
from scheduler_shard.cache.views import Nodes
from scheduler_shard.framework.diagnosis import Diagnosis
from scheduler_shard.framework.handle import Handle
from scheduler_shard.framework.interface import PLACED_POD, ClusterEvent, Plugin
from scheduler_shard.framework.results import Nomination, Rejection, Wait
from scheduler_shard.queue import FLUSH_AFTER_S


def group_of(pod: Pod) -> str:
    """Return the key (namespace/name) of the pod's PodGroup, or "" if the pod is in no group."""
    name = pod.labels.get(POD_GROUP_LABEL)
    return f"{pod.namespace}/{name}" if name else ""


class Coscheduling(Plugin):
    """This plugin does gang scheduling: it binds the pods of a PodGroup together or not at all.

    The pods stay assumed and wait at Permit until `minMember` of them have a node. If one waiting pod is rejected,
    the whole group is rejected. The group then backs off until something outside it changes. Without the backoff,
    the room that its own pods free would requeue the group, and it would take the same room again.

    Upstream: Coscheduling, in kubernetes-sigs/scheduler-plugins.
    """

    watches = (POD_GROUP,)
    events_to_register = (PLACED_POD, "Node", POD_GROUP)

    def __init__(self, handle: Handle, args: Obj) -> None:
        super().__init__(handle, args)
        self._timeout_s = args.get("permitWaitingTimeSeconds") or 60
        percentage: Any = args.get("podGroupRejectPercentage", args.get("podGroupRejectThreshold", 100))
        self._reject_threshold = percentage / 100
        #: This holds the pods of each group, by uid.
        self._members: defaultdict[str, dict[str, Pod]] = defaultdict(dict)
        self._backoff_until: dict[str, float] = {}
        #: For each group, this is the event by which the rejection of another group requeued it. Only one such event
        #: counts, so that two groups cannot requeue each other for ever.
        self._requeued_by: dict[str, ClusterEvent] = {}
        #: These groups have passed Permit.
        self._permitted: set[str] = set()
        handle.pod_listeners.append(self._on_pod)

    def sort_key(self, pod: Pod, queued_at: float) -> Any:
        """Keep the pods of a group together in the queue, so that two groups do not each get half of the room."""
        group = group_of(pod)
        pod_group = self.handle.objects[POD_GROUP].get(group)
        if pod_group is None or self.handle.cluster is None:
            return -pod.priority, queued_at, ""
        created_at = parse_timestamp(pod_group["metadata"]["creationTimestamp"]) - self.handle.cluster.ctx.epoch
        return -pod.priority, created_at, group

    def pre_filter(self, pod: Pod) -> Rejection | None:
        if not (group := group_of(pod)):
            return None
        spec = self._spec(group)
        member_count = len(self._members[group])
        if spec is None:
            reason = f"PodGroup {group} not found"
        elif member_count < spec.get("minMember", 1):
            reason = f"PodGroup {group} has {member_count} of its {spec['minMember']} pods"
        elif self._is_backing_off(group):
            reason = f"PodGroup {group} could not place {spec.get('minMember', 1)} pods at once"
        else:
            reason = self._check_min_resources(group, spec)
        return Rejection(reason, preemption_helps=False) if reason else None

    async def post_filter(self, pod: Pod, diagnosis: Diagnosis) -> Nomination:
        """Reject the group before its timeout if more of its pods lack a node than podGroupRejectPercentage allows."""
        group = group_of(pod)
        if (spec := self._spec(group)) and not diagnosis.pre_filter_rejection and self.handle.cluster:
            min_member = spec.get("minMember", 1)
            if min_member - self._placed_count(group) > min_member * self._reject_threshold:
                self._reject_group(group, f"{pod.name} of PodGroup {group} fits nowhere")
        return Nomination(None)

    def permit(self, pod: Pod, node: str) -> Rejection | Wait | None:
        """Make the pod wait until `minMember` pods of its group have a node, and then allow all of them."""
        if not (group := group_of(pod)):
            return None
        cluster = self.handle.require_cluster_access()
        spec = self._spec(group)
        placed = self._placed_count(group)
        if spec is None or self._is_backing_off(group):
            return Rejection(f"PodGroup {group} has given up")
        min_member = spec.get("minMember", 1)
        if placed in (1, min_member):
            for member in self._members[group].values():
                if member.uid not in self.handle.cache.placed:
                    cluster.activate(member)
        if placed < min_member:
            self._permitted.discard(group)
            return Wait(spec.get("scheduleTimeoutSeconds") or self._timeout_s)
        self._permitted.add(group)
        for uid in self._members[group]:
            if waiting := cluster.waiting_pods.get(uid):
                waiting.allow(self.name)
        return None

    def unreserve(self, pod: Pod, node: str) -> None:
        """Reject the pod's group, unless it has passed Permit. After Permit, a failed bind affects only that pod."""
        if (group := group_of(pod)) and group not in self._permitted:
            self._reject_group(group, f"{pod.name} of PodGroup {group} gave up its node")

    def queueing_hint(self, pod: Pod, event: ClusterEvent) -> bool:
        """Return whether the event can help the pod's group. If it can, also end the group's backoff."""
        group = group_of(pod)
        kind, old, new = event
        if kind == PLACED_POD and new is not None:
            return False
        if kind != PLACED_POD and (new is None or (kind == POD_GROUP and key_of(new) != group)):
            return False
        if kind == PLACED_POD and self._is_unbound_member(old):
            # A rejected group has freed its room. That can help only another group, and only once.
            if group_of(old) == group or self._requeued_by.setdefault(group, event) is not event:
                return False
        else:
            self._requeued_by.pop(group, None)
        self._backoff_until.pop(group, None)
        return True

    def _reject_group(self, group: str, reason: str) -> None:
        """Reject the group's waiting pods, and start its backoff."""
        self._backoff_until[group] = self.handle.now() + FLUSH_AFTER_S
        for uid in self._members.get(group, ()):
            if waiting := self.handle.require_cluster_access().waiting_pods.get(uid):
                waiting.reject(self.name, reason)

    def _is_unbound_member(self, pod: Pod) -> bool:
        """Return whether a pod that left its node is in a group, and was only assumed on that node."""
        latest = self._members.get(group_of(pod), EMPTY).get(pod.uid)
        return latest is not None and not latest.node_name

    def _is_backing_off(self, group: str) -> bool:
        return self.handle.now() < self._backoff_until.get(group, 0)

    def _spec(self, group: str) -> Obj | None:
        pod_group = self.handle.objects[POD_GROUP].get(group)
        return pod_group["spec"] if pod_group else None

    def _placed_count(self, group: str) -> int:
        """Return the number of the group's pods that are assumed or bound."""
        return sum(uid in self.handle.cache.placed for uid in self._members[group])

    def _check_min_resources(self, group: str, spec: Obj) -> str:
        """Return a reason to reject the group if the cluster lacks its `minResources`, or else ""."""
        cache = self.handle.cache
        nodes = Nodes(cache, cache.nodes.order)
        for resource, needed in amounts(spec.get("minResources", EMPTY)).items():
            held_by_group = sum(
                pod.requests.get(resource, 0) for uid, pod in self._members[group].items() if uid in cache.placed
            )
            free = held_by_group + int((nodes.allocatable(resource) - nodes.total(Requested(resource))).clip(0).sum())
            if free < needed:
                return (
                    f"PodGroup {group} needs {format_for_people(resource, needed)} {resource}, "
                    f"and {format_for_people(resource, free)} is free"
                )
        return ""

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        """Keep `_members` up to date. A new member ends its group's backoff."""
        old_group = group_of(old) if old else ""
        new_group = group_of(new) if new else ""
        if new and new_group:
            self._members[new_group][new.uid] = new
            if new_group != old_group:
                self._backoff_until.pop(new_group, None)
        if old and old_group and old_group != new_group:
            del self._members[old_group][old.uid]
            if not self._members[old_group]:
                del self._members[old_group]
                self._backoff_until.pop(old_group, None)
                self._requeued_by.pop(old_group, None)
                self._permitted.discard(old_group)
