"""One version of a pod, as the API server's trace records describe it."""

from msgspec import Struct

from kube_model.caches import parse_cache
from kube_model.pod import FINISHED
from kube_model.trace import PodCreated


class PodState(Struct, frozen=True):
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

    @classmethod
    def of(cls, created: PodCreated, at: float) -> "PodState":
        """Return the first version of a pod."""
        return cls(
            created,
            at,
            created.node,
            created.phase,
            created.terminating,
            ready=created.phase == "Running" if created.ready is None else created.ready,
            owner=owner_id(created.pod, created.owner),
            bound_at=at if created.node else None,
        )

    @property
    def is_unscheduled(self) -> bool:
        return not self.node and self.phase == "Pending"

    @property
    def is_finished(self) -> bool:
        return self.phase in FINISHED

    @property
    def is_active(self) -> bool:
        """Tell whether the pod's controller counts it as one of its replicas."""
        return not self.terminating and self.phase not in FINISHED

    @property
    def is_ready(self) -> bool:
        """Tell whether a Service would send traffic to the pod."""
        return self.ready and not self.terminating

    @property
    def occupies_node(self) -> bool:
        """Tell whether the pod's requests count against a node. Those of a terminating pod still do."""
        return bool(self.node) and self.phase not in FINISHED


def owner_id(key: str, owner: str) -> str:
    """Return "Kind namespace/name" for the `owner` (Kind/name) of the object `key`, or "" if it has no owner."""
    return _owner_id_in(key.partition("/")[0], owner) if owner else ""


@parse_cache
def _owner_id_in(namespace: str, owner: str) -> str:
    kind, _, name = owner.partition("/")
    return f"{kind} {namespace}/{name}"
