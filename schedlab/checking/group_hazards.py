"""These checkers find the hazards of a group of pods: a gang that runs in part, and a descheduler loop."""

from collections import Counter, defaultdict

from msgspec import Struct, field

from kube_model.kinds import POD_GROUP_LABEL
from schedlab.checking.finding import Report
from schedlab.checking.history import CheckerHistory, TrackedPod
from schedlab_actors.messages import AnyRecord

#: A gang is split if some of its pods hold nodes, and too few others have joined them after this long.
SPLIT_GANG_S = 10.0
#: The descheduler is in a loop when an owner's pods have come back this often to a node from which it evicted them.
DESCHEDULER_LOOP_RETURNS = 5


class _Gang(Struct):
    #: This is 0 while there is no PodGroup.
    min_member: int = 0
    #: These members hold a node. The dict is an ordered set of uids.
    placed: dict[str, None] = field(default_factory=dict)
    succeeded: int = 0
    changed_at: float = 0.0
    is_reported: bool = False

    @property
    def is_split(self) -> bool:
        return bool(self.placed) and len(self.placed) + self.succeeded < self.min_member


class GangChecker:
    def __init__(self, report: Report) -> None:
        self._report = report
        self._gangs: defaultdict[str, _Gang] = defaultdict(_Gang)

    def on_pod_group_written(self, record: AnyRecord) -> None:
        key = record.event.key
        self._check(key, record.at)
        self._gangs[key].min_member = record.event.min_member
        self._after_change(key, record.at)

    def on_pod(self, pod: TrackedPod, at: float, *, exists: bool = True) -> None:
        """Note the new state of a pod that has the label of a PodGroup."""
        key = f"{pod.namespace}/{pod.labels[POD_GROUP_LABEL]}"
        uid = pod.created.uid
        is_placed = exists and pod.occupies_node and not pod.terminating
        if is_placed == (key in self._gangs and uid in self._gangs[key].placed):
            return
        self._check(key, at)
        gang = self._gangs[key]
        if is_placed:
            gang.placed[uid] = None
        else:
            del gang.placed[uid]
            gang.succeeded = gang.succeeded + (pod.phase == "Succeeded") if gang.placed else 0
        self._after_change(key, at)

    def check_all(self, at: float) -> None:
        for key in self._gangs:
            self._check(key, at)

    def _after_change(self, key: str, at: float) -> None:
        gang = self._gangs[key]
        gang.changed_at = at
        gang.is_reported &= gang.is_split
        if not gang.min_member and not gang.placed:
            del self._gangs[key]

    def _check(self, key: str, at: float) -> None:
        gang = self._gangs[key]
        if gang.is_split and not gang.is_reported and at - gang.changed_at > SPLIT_GANG_S:
            gang.is_reported = True
            message = (
                f"the gang {key} ran in part: only {len(gang.placed)} of the {gang.min_member} pods that it needs "
                f"had a node, for over {SPLIT_GANG_S:.0f} s"
            )
            self._report("splitGang", gang.changed_at, message, next(iter(gang.placed)))


class DeschedulerChecker:
    def __init__(self, history: CheckerHistory, report: Report) -> None:
        self._history = history
        self._report = report
        #: These are indexed by an owner and a node. The first has the store's version at the last eviction.
        self._evicted_at_rv: dict[tuple[str, str], int] = {}
        self._returns: Counter[tuple[str, str]] = Counter()
        self._reported: set[str] = set()

    def on_evicted(self, record: AnyRecord) -> None:
        event = record.event
        pod = self._history.find_pod(event.uid)
        if pod is None or not pod.created.owner or not event.detail.startswith("descheduled"):
            return
        owner = f"{pod.created.owner} in {pod.namespace}"
        key = owner, event.node
        # The pod has come back if it was created after the last eviction from its node.
        self._returns[key] += pod.created.rv > self._evicted_at_rv.get(key, pod.created.rv)
        self._evicted_at_rv[key] = self._history.last_written_rv
        if self._returns[key] >= DESCHEDULER_LOOP_RETURNS and owner not in self._reported:
            self._reported.add(owner)
            message = (
                f"the descheduler keeps evicting the pods of {owner}, and the scheduler keeps putting them back: "
                f"{DESCHEDULER_LOOP_RETURNS} times on {event.node}, where they were {event.detail.partition(',')[0]}"
            )
            self._report("deschedulerLoop", record.at, message, event.uid)
