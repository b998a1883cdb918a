"""These are Kubernetes's default priority levels, and the flow schemas that put a request into one of them."""

from typing import NamedTuple

from kube_model import api
from schedlab_actors.messages import Message

EXEMPT = "exempt"
LEADER_ELECTION = "leader-election"
NODE_HIGH = "node-high"
SYSTEM = "system"
WORKLOAD_HIGH = "workload-high"
GLOBAL_DEFAULT = "global-default"
LEVELS_IN_USE = (EXEMPT, LEADER_ELECTION, NODE_HIGH, SYSTEM, WORKLOAD_HIGH, GLOBAL_DEFAULT)
QUEUE_LENGTH_LIMIT = 50


class LevelConfiguration(NamedTuple):
    #: The server's seats are divided among the levels in proportion to their shares.
    shares: int
    #: Other levels may borrow this much of the level's seats while it does not need them.
    lendable_percent: int
    queues: int = 0
    #: Each flow may use this many of the queues.
    hand_size: int = 1


#: No client of the lab is in the last two levels. They still take their part of the seats.
LEVELS = {
    LEADER_ELECTION: LevelConfiguration(10, 0, queues=16, hand_size=4),
    NODE_HIGH: LevelConfiguration(40, 25, queues=64, hand_size=6),
    SYSTEM: LevelConfiguration(30, 33, queues=64, hand_size=6),
    WORKLOAD_HIGH: LevelConfiguration(40, 50, queues=128, hand_size=6),
    GLOBAL_DEFAULT: LevelConfiguration(20, 50, queues=128, hand_size=6),
    "workload-low": LevelConfiguration(100, 90, queues=128, hand_size=6),
    "catch-all": LevelConfiguration(5, 0),
}

_BY_KIND_AND_KEY = api.Get, api.Patch, api.Delete
_FOR_A_POD = api.Bind, api.Evict
_WITH_AN_OBJECT = api.Create, api.Update, api.Apply


def level_and_flow(sender: str, message: Message) -> tuple[str, str]:
    """Return the priority level of a request that is not exempt, and its flow. A level treats its flows fairly."""
    kind, namespace = _kind_and_namespace(message)
    if sender.startswith(("node/", "kubelets/")):
        return NODE_HIGH if kind in ("Node", "Lease") else SYSTEM, sender
    component = sender.partition("/")[0]
    if component not in ("scheduler", api.CONTROLLERS):
        return GLOBAL_DEFAULT, sender
    if kind == "Lease" and component == "scheduler":
        return LEADER_ELECTION, component
    return WORKLOAD_HIGH, f"{component}/{namespace}"


def _kind_and_namespace(message: Message) -> tuple[str, str]:
    # This runs for every request, and `isinstance` is faster than `match`.
    if isinstance(message, _BY_KIND_AND_KEY):
        return message.kind, message.key.rpartition("/")[0]
    if isinstance(message, _FOR_A_POD):
        return "Pod", message.key.rpartition("/")[0]
    if isinstance(message, api.RecordEvent):
        return "Event", message.key.rpartition("/")[0]
    if isinstance(message, _WITH_AN_OBJECT):
        return message.object["kind"], message.object["metadata"].get("namespace", "")
    query = message.of if isinstance(message, api.Watch) else message
    return (query.kind, query.namespace) if isinstance(query, api.List) else ("", "")
