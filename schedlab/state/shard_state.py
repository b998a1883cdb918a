"""The queues, assumed pods and binds of one scheduler shard, as its trace records describe them."""

QUEUES = ("active", "backoff", "unschedulable", "gated")
ASSUMED, IN_FLIGHT = "assumed", "inFlight"


class ShardState:
    """Describes one incarnation. A shard that restarts begins with nothing."""

    def __init__(self, incarnation: int, crashed: bool = False) -> None:
        self.incarnation = incarnation
        self.crashed = crashed
        #: The number of pods in each of the QUEUES, of ASSUMED pods, and of binds IN_FLIGHT.
        self.counts: dict[str, int] = dict.fromkeys([*QUEUES, ASSUMED, IN_FLIGHT], 0)
        self._queue_of: dict[str, str] = {}

    def enqueue(self, uid: str, queue: str) -> None:
        self.dequeue(uid)
        self._queue_of[uid] = queue
        self.counts[queue] += 1

    def dequeue(self, uid: str) -> None:
        if queue := self._queue_of.pop(uid, None):
            self.counts[queue] -= 1
