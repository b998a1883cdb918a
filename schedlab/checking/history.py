"""The checkers' own record of pods and nodes, built from the API server's trace events."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from kube_model import trace
from kube_model.pod import FINISHED
from kube_model.selectors import Requirement, Selector

#: Another host's records about a pod can arrive after the pod's deletion, so this many deleted pods are kept.
MAX_DELETED_PODS = 5000

#: This maps the name of a resource to its amount.
Amounts = defaultdict[str, int]
zero_amounts: Callable[[], Amounts] = partial(defaultdict, int)


class TrackedPod(Struct):
    """A TrackedPod is what the checkers know about one pod."""

    #: The requests in this follow a resize.
    created: trace.PodCreated
    node: str
    phase: str
    labels: dict[str, str]
    #: This is the resourceVersion of the last write to the pod.
    rv: int
    #: This is when the pod was created, last had a scheduling attempt, or last began or ended a wait at Permit.
    last_activity_at: float
    ready: bool = False
    terminating: bool = False
    #: This is true while the pod is gated or waits at Permit. No scheduling attempt is due then.
    gated_or_waiting: bool = False

    @property
    def namespace(self) -> str:
        return self.created.pod.partition("/")[0]

    @property
    def occupies_node(self) -> bool:
        return bool(self.node) and self.phase not in FINISHED


class Excess(NamedTuple):
    """An Excess says that the requests for a resource are above a node's allocatable amount."""

    resource: str
    requested: int
    allocatable: int


class CheckerHistory:
    """A CheckerHistory holds the pods and nodes that the API server has stored.

    It repeats some of ClusterState on purpose. If the checkers used that class, a bug in schedlab/state could hide a
    bug in the cluster.
    """

    def __init__(self) -> None:
        self.pods: dict[str, TrackedPod] = {}
        self.last_written_rv = 0
        self.nodes: dict[str, trace.NodeWritten] = {}
        #: For each node, this sums the requests of the unfinished pods that are bound to it.
        self.requested: defaultdict[str, Amounts] = defaultdict(zero_amounts)
        self._deleted: OrderedDict[str, TrackedPod] = OrderedDict()
        #: For each pod that has been resized, this has the requests with which it was created.
        self._first_requests: dict[str, dict[str, int]] = {}

    def find_pod(self, uid: str) -> TrackedPod | None:
        """Return the pod with this uid, even if it was recently deleted."""
        return self.pods.get(uid) or self._deleted.get(uid)

    def pod_key(self, uid: str) -> str:
        """Return the pod's namespace/name, or `uid` if the pod is unknown."""
        pod = self.find_pod(uid)
        return pod.created.pod if pod else uid

    def add_pod(self, event: trace.PodCreated, at: float) -> TrackedPod:
        pod = TrackedPod(
            created=event, node=event.node, phase=event.phase, labels=event.labels, rv=event.rv, last_activity_at=at
        )
        self.pods[event.uid] = pod
        self.count_requests(pod, +1)
        return pod

    def remove_pod(self, uid: str) -> None:
        self._deleted[uid] = pod = self.pods.pop(uid)
        self.count_requests(pod, -1)
        if len(self._deleted) > MAX_DELETED_PODS:
            oldest, _ = self._deleted.popitem(last=False)
            self._first_requests.pop(oldest, None)

    def set_requests(self, pod: TrackedPod, requests: dict[str, int]) -> None:
        """Record a resize. The pod must not be counted on its node at this moment."""
        self._first_requests.setdefault(pod.created.uid, pod.created.requests)
        pod.created = replace(pod.created, requests=requests)

    def first_requests(self, pod: TrackedPod) -> dict[str, int]:
        """Return the requests with which the pod was created."""
        return self._first_requests.get(pod.created.uid, pod.created.requests)

    def count_requests(self, pod: TrackedPod, sign: int) -> None:
        """Add the pod's requests to its node's total if `sign` is 1, or subtract them if it is -1."""
        if pod.occupies_node:
            requested = self.requested[pod.node]
            for resource, amount in pod.created.requests.items():
                requested[resource] += sign * amount

    def find_excess(self, node: str, requested: Amounts, pod: TrackedPod) -> Excess | None:
        """Return the first of the pod's resources for which `requested` is above the node's allocatable amount."""
        allocatable = self.nodes[node].allocatable if node in self.nodes else {}
        for resource in pod.created.requests:
            if resource in allocatable and requested[resource] > allocatable[resource]:
                return Excess(resource, requested[resource], allocatable[resource])
        return None


def selector_from_trace(requirements: list[tuple[str, str, list[str]]]) -> Selector:
    """Build a Selector from the (key, operator, values) tuples that a trace event holds."""
    return Selector(Requirement(key, operator, tuple(values)) for key, operator, values in requirements)
