"""Remembers why each pod without a node is still pending."""

import re

from kube_model import trace
from kube_model.objects import Obj
from schedlab.state.cluster_state import ClusterState
from schedlab.state.pod_state import PodState
from schedlab_actors.messages import AnyRecord

NOT_TRIED = "no scheduler has tried it"
BINDING = "a node is chosen, and the bind is still to come"


class PendingReasons:
    def __init__(self, state: ClusterState) -> None:
        self._state = state
        #: The latest message about each pod without a node, by uid.
        self._messages: dict[str, str] = {}
        #: For each pod that has a node chosen and is not bound yet, this has the shard that chose it.
        self._chosen_by: dict[str, str] = {}
        state.pod_listeners.append(self._on_pod)
        state.subscribe(
            {
                trace.Queued: self._on_queued,
                trace.Attempted: self._on_attempted,
                trace.Waiting: self._on_waiting,
                trace.Forgotten: self._on_forgotten,
                trace.HandedOver: self._on_handed_over,
                trace.FaultChanged: self._on_fault_changed,
                trace.HostLost: lambda record: self._on_stopped(record.event.host),
                trace.StoppedLeading: lambda record: self._on_stopped(record.actor),
            }
        )

    def groups(self) -> list[Obj]:
        """Group the pods whose messages differ only in their counts of nodes. The largest group comes first."""
        groups: dict[tuple[str, ...], Obj] = {}
        for uid, pod in self._state.pods.items():
            if pod.is_unscheduled:
                message = self._messages.get(uid, NOT_TRIED)
                group = groups.setdefault(
                    _group_key(message), {"pods": 0, "example": pod.created.pod, "message": message}
                )
                group["pods"] += 1
        return sorted(groups.values(), key=lambda group: -group["pods"])

    def _on_pod(self, record: AnyRecord, old: PodState | None, new: PodState | None) -> None:
        if old and not old.node and (new is None or new.node):  # Only a pod without a node has a message.
            self._messages.pop(record.event.uid, None)
            self._chosen_by.pop(record.event.uid, None)

    def _on_queued(self, record: AnyRecord) -> None:
        if record.event.queue == "gated":
            self._set_message(record.event.uid, f"gated by {record.event.cause}")

    def _on_attempted(self, record: AnyRecord) -> None:
        if record.event.message:
            self._set_message(record.event.uid, record.event.message)
        else:
            self._set_chosen(record, BINDING)

    def _on_waiting(self, record: AnyRecord) -> None:
        plugins = record.event.plugins
        self._set_chosen(record, f"waiting at Permit for {', '.join(plugins)}" if plugins else BINDING)

    def _on_forgotten(self, record: AnyRecord) -> None:
        self._set_message(record.event.uid, record.event.cause)

    def _on_handed_over(self, record: AnyRecord) -> None:
        if self._chosen_by.get(record.event.uid) == record.actor:  # Otherwise the next shard has tried it already.
            self._set_message(record.event.uid, f"it was handed to partition {record.event.partition} and waits there")

    def _on_fault_changed(self, record: AnyRecord) -> None:
        if record.event.kind == "crash" and record.event.active:
            for actor in record.event.actors:
                self._on_stopped(actor)

    def _on_stopped(self, actor: str) -> None:
        """Note that a shard has lost the choices that it had not bound."""
        if actor in self._state.shards:
            for uid in [uid for uid, shard in self._chosen_by.items() if shard == actor]:
                self._set_message(uid, _never_bound(actor))

    def _set_chosen(self, record: AnyRecord, message: str) -> None:
        uid = record.event.uid
        shard = self._state.shards.get(record.actor)
        if shard and (shard.crashed or shard.incarnation > record.incarnation):
            self._set_message(uid, _never_bound(record.actor))  # On the real clock, a record can follow the crash.
        elif (pod := self._state.pods.get(uid)) and not pod.node:
            self._messages[uid] = message
            self._chosen_by[uid] = record.actor

    def _set_message(self, uid: str, message: str) -> None:
        if (pod := self._state.pods.get(uid)) and not pod.node:
            self._messages[uid] = message
            self._chosen_by.pop(uid, None)


def _never_bound(shard: str) -> str:
    return f"{shard} chose a node and stopped before the bind. No scheduler has tried it since"


def _group_key(message: str) -> tuple[str, ...]:
    """Return the reasons in a FailedScheduling message, without their counts. Any other message is its own key."""
    before_preemption = message.split(" preemption: ")[0].rstrip(".")
    reasons = re.split(r"[:,] ", before_preemption)[1:]
    return tuple(sorted(re.sub(r"\d+ ", "", reason) for reason in reasons)) or (message,)
