"""What is true in the cluster, going by the API server's own records."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable
from functools import partial

from msgspec import Struct

from kube_model import trace
from kube_model.pod import FINISHED
from kube_model.selectors import Requirement, Selector

#: Records of other hosts may come after a pod's deletion, so the last ones deleted are kept.
REMEMBERED_DELETIONS = 5000


Amounts = defaultdict[str, int]
no_amounts: Callable[[], Amounts] = partial(defaultdict, int)


class PodFacts(Struct):
    created: trace.PodCreated
    node: str
    phase: str
    labels: dict[str, str]
    rv: int
    #: When it was created, or a scheduler last did anything with it.
    attended_at: float
    ready: bool = False
    terminating: bool = False
    parked: bool = False

    @property
    def namespace(self) -> str:
        return self.created.pod.partition("/")[0]

    @property
    def holds_room(self) -> bool:
        return bool(self.node) and self.phase not in FINISHED


class Finding(Struct):
    rule: str
    at: float
    message: str
    #: The pods whose story explains it.
    uids: list[str]


def selector_from(plain: list[tuple[str, str, list[str]]]) -> Selector:
    return Selector(Requirement(key, operator, tuple(values)) for key, operator, values in plain)


class World:
    def __init__(self) -> None:
        self.pods: dict[str, PodFacts] = {}
        self.nodes: dict[str, trace.NodeWritten] = {}
        self.booked: defaultdict[str, Amounts] = defaultdict(no_amounts)
        self._deleted: OrderedDict[str, PodFacts] = OrderedDict()

    def recall(self, uid: str) -> PodFacts | None:
        return self.pods.get(uid) or self._deleted.get(uid)

    def name(self, uid: str) -> str:
        pod = self.recall(uid)
        return pod.created.pod if pod else uid

    def add(self, event: trace.PodCreated, at: float) -> PodFacts:
        self.pods[event.uid] = pod = PodFacts(event, event.node, event.phase, event.labels, event.rv, at)
        self.book(pod, +1)
        return pod

    def remove(self, uid: str) -> None:
        self._deleted[uid] = pod = self.pods.pop(uid)
        self.book(pod, -1)
        if len(self._deleted) > REMEMBERED_DELETIONS:
            self._deleted.popitem(last=False)

    def book(self, pod: PodFacts, sign: int) -> None:
        if pod.holds_room:
            booked = self.booked[pod.node]
            for resource, amount in pod.created.requests.items():
                booked[resource] += sign * amount

    def excess(self, node: str, used: Amounts, pod: PodFacts) -> tuple[str, int, int] | None:
        """One of the pod's resources of which the node has less than `used`: its name, the use and the limit."""
        allocatable = self.nodes[node].allocatable if node in self.nodes else {}
        for resource in pod.created.requests:
            if resource in allocatable and used[resource] > allocatable[resource]:
                return resource, used[resource], allocatable[resource]
        return None
