"""These signals inject faults into nodes."""

from schedlab_actors.faults import Fault
from schedlab_actors.messages import Message

CRASH = "crash"
POWER_OFF = "powerOff"
SILENCE = "silence"
#: The kubelet does nothing, but its heartbeats go on.
STUCK = "stuck"


class NodeFault(Message):
    """The driver sends this to a kubelet host when a fault begins or ends on some of its nodes."""

    id: int
    #: This is the fault's kind, as the experiment names it.
    kind: str
    nodes: list[str]
    active: bool
    #: This is CRASH, POWER_OFF, SILENCE (no heartbeats), STUCK, a condition such as "DiskPressure", or empty.
    effect: str = ""
    #: The runtime applies this to each kubelet and its link.
    actor_fault: Fault | None = None
    #: If these labels are given, the fault also holds for any other node that has them or gets them.
    group: dict[str, str] = {}

    def covers_group_of(self, labels: dict[str, str]) -> bool:
        return bool(self.group) and self.group.items() <= labels.items()

    @property
    def stops_heartbeats(self) -> bool:
        return self.effect in (CRASH, POWER_OFF, SILENCE)


class ReportPressure(Message):
    """A host sends this to one of its kubelets. It lists all the injected conditions that the node must report."""

    conditions: list[str]
