"""What can be asked of the API server, and what it answers. A `key` is `namespace/name`, or a bare name."""

from actors.messages import Message
from kube_model.objects import Obj

APISERVER = "apiserver"

#: A field's path, whether it must equal the value or differ from it, and the value.
FieldRequirement = tuple[str, bool, str]


class Get(Message):
    kind: str
    key: str


class List(Message):
    kind: str
    namespace: str = ""
    #: A LabelSelector.
    labels: Obj | None = None
    fields: tuple[FieldRequirement, ...] = ()


class Watch(Message):
    """Opens a stream of WatchEvents: the changes to a list after a version of it."""

    of: List
    resource_version: int


class Create(Message):
    object: Obj


class Update(Message):
    """Refused with 409 if the object's resourceVersion is not the stored one."""

    object: Obj
    subresource: str = ""


class Patch(Message):
    """A merge patch in which conditions and taints merge by key. A uid or resourceVersion in it must hold."""

    kind: str
    key: str
    patch: Obj
    subresource: str = ""


class Apply(Message):
    """Create the object, or else bring it in line, removing what only `last_applied` had."""

    object: Obj
    last_applied: Obj | None = None


class Delete(Message):
    kind: str
    key: str
    uid: str = ""
    grace_seconds: int | None = None


class Bind(Message):
    key: str
    uid: str
    node: str
    #: A merge patch that lands with the bind, for what a ResourcePolicy adds to the pod.
    changes: Obj | None = None


class Evict(Message):
    key: str
    uid: str
    #: For the trace.
    reason: str = ""


class Restore(Message):
    objects: list[Obj]


class RecordEvent(Message):
    """One-way, as events are best effort."""

    kind: str
    api_version: str
    key: str
    uid: str
    type: str
    reason: str
    message: str
    source: str


class Beat(Message):
    """Renews the Leases of all the nodes on one kubelet host, except those named."""

    host: int
    hosts: int
    silent: tuple[str, ...] = ()


Request = Get | List | Create | Update | Patch | Apply | Delete | Bind | Evict | Restore | Beat


class Ok(Message):
    object: Obj | None = None
    #: For a write: the store's version after it, and which life of the server says so.
    version: int = 0
    life: int = 0


class Listed(Message):
    items: list[Obj]
    resource_version: int


class WatchEvent(Message):
    type: str  # ADDED, MODIFIED or DELETED
    object: Obj


class Status(Message):
    code: int
    reason: str
    message: str


class ApiError(Exception):
    def __init__(self, code: int, reason: str, message: str) -> None:
        super().__init__(message)
        self.code, self.reason, self.message = code, reason, message

    @property
    def is_about_absence(self) -> bool:
        """The object is gone, or is not the one that was meant."""
        return self.code in (NOT_FOUND, CONFLICT) and self.reason != INJECTED

    @property
    def is_passing(self) -> bool:
        return self.code >= 500 or self.code == TOO_MANY_REQUESTS or self.reason == INJECTED


#: The reason of a refusal that a fault made up.
INJECTED = "InjectedFault"
NOT_FOUND, CONFLICT, GONE, TOO_MANY_REQUESTS, TIMEOUT = 404, 409, 410, 429, 504


def pods_on(node: str) -> List:
    return List("Pod", fields=(("spec.nodeName", True, node),))


class ShowCache(Message):
    """A signal from the driver, not a request."""
