"""The autoscaler's view of a pool, and of the zones in which its new nodes have failed to come up."""

from msgspec import Struct

from kube_model.node import HOSTNAME
from kube_model.objects import Obj, labels_of, with_metadata

#: The autoscaler gives up on a node that has not come up this long after its order.
MAX_NODE_PROVISION_TIME_S = 900.0
#: It then leaves that zone of the pool alone. The time doubles with each failure, unless the last is long ago.
INITIAL_BACKOFF_S = 300.0
MAX_BACKOFF_S = 1800.0
BACKOFF_RESET_S = 3 * 3600.0


class ElasticPool(Struct, frozen=True):
    """An elastic pool is a pool that the autoscaler may resize. Upstream calls it a node group."""

    name: str
    min_size: int
    max_size: int
    #: A new node appears this long after the autoscaler asks for it.
    provision_delay_s: float
    #: A node is removed after it has been unneeded for this long.
    unneeded_time_s: float
    #: A node is removed after it has been NotReady for this long.
    unready_time_s: float
    #: A node is a candidate for removal if its utilization is below this fraction.
    utilization_threshold: float
    #: There is one template Node for each zone. Node number N uses template N modulo the number of zones.
    templates: list[Obj]

    def node(self, number: int) -> Obj:
        template = self.templates[number % len(self.templates)]
        name = f"{self.name}-{number}"
        return with_metadata(template, name=name, labels=labels_of(template) | {HOSTNAME: name})


class Backoffs:
    """Each zone of a pool has a backoff of its own, since it is a node group of its own in most clusters."""

    def __init__(self) -> None:
        #: For each pool and zone, this has the time of the last failure and the length of its backoff.
        self._failures: dict[tuple[str, int], tuple[float, float]] = {}

    def remaining_s(self, pool: ElasticPool, number: int, now: float) -> float:
        failed_at, backoff_s = self._failures.get(_group(pool, number), (now, 0.0))
        return max(0.0, failed_at + backoff_s - now)

    def add_failure(self, pool: ElasticPool, number: int, now: float) -> float:
        """Note that a node has not come up, and return the backoff. Nodes that fail together count once."""
        failed_at, backoff_s = self._failures.get(_group(pool, number), (now, 0.0))
        if not backoff_s or now - failed_at > BACKOFF_RESET_S:
            backoff_s = INITIAL_BACKOFF_S
        elif not self.remaining_s(pool, number, now):
            backoff_s = min(MAX_BACKOFF_S, 2 * backoff_s)
        self._failures[_group(pool, number)] = now, backoff_s
        return backoff_s


def _group(pool: ElasticPool, number: int) -> tuple[str, int]:
    return pool.name, number % len(pool.templates)
