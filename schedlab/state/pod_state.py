"""One version of a pod, as the API server's trace records describe it."""

from msgspec import Struct
from msgspec.structs import replace

from kube_model.caches import parse_cache
from kube_model.pod import FINISHED
from kube_model.trace import PodCreated


class PodState(Struct, frozen=True, gc=False):
    """Each write to the pod makes a new PodState. A terminating pod keeps its phase, as in Kubernetes."""

    #: The pod's name, owner and other fields, as they were when it was created. Its requests follow a resize.
    created: PodCreated
    created_at: float
    #: This is empty until the pod is bound.
    node: str
    phase: str
    terminating: bool = False
    #: This is the pod's Ready condition. A terminating pod can still have it.
    ready: bool = False
    #: This names the pod's controller as `owner_id` does, or is empty.
    owner: str = ""
    #: These say when the pod got its node, and from which actor. `bound_by` is empty if it was created with one.
    bound_at: float | None = None
    bound_by: str = ""

    # The fields below follow from those above. They are stored, because many readers ask for them.
    #: The pod's controller counts an active pod as one of its replicas.
    is_active: bool = True
    #: A Service would send traffic to a pod for which this is true.
    is_ready: bool = False
    #: The pod is Pending, and has no node.
    is_unscheduled: bool = False
    #: The pod's requests count against its node. Those of a terminating pod still do.
    occupies_node: bool = False

    @classmethod
    def of(cls, created: PodCreated, at: float) -> "PodState":
        """Return the first version of a pod."""
        owner = owner_id(created.pod, created.owner)
        first = cls(created, at, created.node, created.phase, owner=owner, bound_at=at if created.node else None)
        ready = created.phase == "Running" if created.ready is None else created.ready
        return first.with_status(created.phase, terminating=created.terminating, ready=ready)

    def with_status(self, phase: str, *, terminating: bool, ready: bool) -> "PodState":
        is_finished = phase in FINISHED
        return replace(
            self,
            phase=phase,
            terminating=terminating,
            ready=ready,
            is_active=not terminating and not is_finished,
            is_ready=ready and not terminating,
            is_unscheduled=not self.node and phase == "Pending",
            occupies_node=self.node != "" and not is_finished,
        )

    def bound_to(self, node: str, at: float, by: str) -> "PodState":
        occupies_node = self.phase not in FINISHED
        return replace(self, node=node, bound_at=at, bound_by=by, is_unscheduled=False, occupies_node=occupies_node)

    @property
    def is_finished(self) -> bool:
        return self.phase in FINISHED


def owner_id(key: str, owner: str) -> str:
    """Return "Kind namespace/name" for the `owner` (Kind/name) of the object `key`, or "" if it has no owner."""
    return _owner_id_in(key.partition("/")[0], owner) if owner else ""


@parse_cache
def _owner_id_in(namespace: str, owner: str) -> str:
    kind, _, name = owner.partition("/")
    return f"{kind} {namespace}/{name}"
