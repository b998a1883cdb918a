"""An object from a dump keeps a state whose cause the lab cannot see, such as a crash loop. An annotation says so."""

from kube_model.objects import Obj, annotations_of

#: The value lists the states below, with commas between them. A node can also list pressure conditions.
HELD = "restore.schedlab/held"

#: The containers of a pod never become ready. The kubelet of a node does nothing, but its heartbeats go on.
NOT_READY = "NotReady"
#: The kubelet of a node does nothing, and sends no heartbeats.
UNREACHABLE = "Unreachable"
#: The kubelet does not finish the deletion of a pod.
TERMINATING = "Terminating"
#: A Job's pod does not finish.
RUNNING = "Running"
#: A claim gets no default class, and no volume is provisioned for it.
UNBOUND = "Unbound"


def held_states(obj: Obj) -> list[str]:
    states = annotations_of(obj).get(HELD)
    return states.split(",") if states else []
