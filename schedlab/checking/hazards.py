"""These checkers find hazards: bad outcomes that real Kubernetes also has. A hazard is not a bug in the lab."""

from collections import Counter, OrderedDict, defaultdict
from typing import NamedTuple

from kube_model.label_index import LabelIndex, SelectorIndex
from kube_model.selectors import Selector
from schedlab.checking.finding import Report, describe_excess
from schedlab.checking.history import CheckerHistory, TrackedPod, selector_from_trace
from schedlab_actors.messages import AnyRecord

#: These do not pass by themselves, so a run's answer names them.
LASTING_HAZARDS = ("splitGang", "deschedulerLoop")
HAZARDS = (
    "nodeOverbooked",
    "antiAffinityBroken",
    "spreadBroken",
    "lostWakeup",
    "starvation",
    "failedPodLoop",
    *LASTING_HAZARDS,
)
#: A pod starves if a pod that joined the active queue this much later gets its attempt first.
STARVATION_S = 30.0
#: A failed-pod loop is reported when one node has rejected this many pods of one owner.
FAILED_POD_LOOP_REJECTIONS = 10
#: Pod counts are cached for at most this many anti-affinity and spread rules.
MAX_CACHED_RULES = 500


class _Rule(NamedTuple):
    """This says which pods an anti-affinity or spread rule counts, and in which domains."""

    namespace: str
    topology_key: str
    selector: Selector


class PlacementChecker:
    """A PlacementChecker checks each bind against the stored state, which the scheduler may not have seen yet."""

    def __init__(self, history: CheckerHistory, report: Report) -> None:
        self._history = history
        self._report = report
        #: For each rule in use, this counts the matching pods in each domain.
        self._pod_counts: dict[_Rule, Counter[str]] = {}
        self._rules = SelectorIndex[_Rule]()
        #: This has the uids of all pods. Most runs have no rules, so it is made for the first one.
        self._pods: LabelIndex[str] | None = None
        #: This has the domains of each topology key.
        self._domains: dict[str, set[str]] = {}

    def clear_cache(self) -> None:
        """Drop the cached counts and domains. Call this when the nodes or their labels change."""
        self._pod_counts.clear()
        self._rules = SelectorIndex()
        self._domains.clear()

    def count_pod(self, pod: TrackedPod, sign: int) -> None:
        """Add the pod to the cached counts if `sign` is 1, or subtract it if `sign` is -1."""
        if self._pods is None:
            return
        if sign > 0:
            self._pods.put(pod.created.uid, pod.namespace, pod.labels)
        else:
            self._pods.discard(pod.created.uid)
        for rule in self._rules.matching(pod.namespace, pod.labels):
            if domain := self._domain_of(pod, rule.topology_key):
                self._pod_counts[rule][domain] += sign

    def check_bind(self, pod: TrackedPod, at: float) -> None:
        """Check the node's capacity and the pod's hard rules. The pod must already be counted on its node."""
        history = self._history
        created = pod.created
        if excess := history.find_excess(pod.node, history.requested[pod.node], pod):
            message = f"{created.pod} was bound to {pod.node}, whose {describe_excess(*excess)}"
            self._report("nodeOverbooked", at, message, created.uid)

        for topology_key, requirements, max_skew in created.rules:
            domain = self._domain_of(pod, topology_key)
            if not domain:
                continue
            selector = selector_from_trace(requirements)
            counts = self._counts_by_domain(_Rule(pod.namespace, topology_key, selector))
            count = counts[domain]
            if max_skew == 0:  # The rule is anti-affinity.
                other_pods = count - 1 if selector.matches(pod.labels) else count
                if other_pods:
                    message = (
                        f"{created.pod} was bound in {domain}, which has {other_pods} other pod(s) with {selector}"
                    )
                    self._report("antiAffinityBroken", at, message, created.uid)
            elif count > max_skew:
                min_count = min(map(counts.__getitem__, self._domains_of(topology_key)))
                if count - min_count > max_skew:
                    message = (
                        f"{created.pod} was bound in {domain}, which has {count} pods with {selector} "
                        f"while another domain has {min_count}; maxSkew is {max_skew}"
                    )
                    self._report("spreadBroken", at, message, created.uid)

    def _counts_by_domain(self, rule: _Rule) -> Counter[str]:
        if rule not in self._pod_counts:
            if len(self._pod_counts) >= MAX_CACHED_RULES:
                self.clear_cache()
            if self._pods is None:
                self._pods = LabelIndex()
                for uid, pod in self._history.pods.items():
                    self._pods.put(uid, pod.namespace, pod.labels)
            pods = (self._history.pods[uid] for uid in self._pods.matching(rule.namespace, rule.selector))
            self._pod_counts[rule] = Counter(self._domain_of(pod, rule.topology_key) for pod in pods)
            self._rules.put(rule, rule.namespace, rule.selector)
        return self._pod_counts[rule]

    def _domains_of(self, topology_key: str) -> set[str]:
        if topology_key not in self._domains:
            self._domains[topology_key] = {
                node.labels[topology_key] for node in self._history.nodes.values() if topology_key in node.labels
            }
        return self._domains[topology_key]

    def _domain_of(self, pod: TrackedPod, topology_key: str) -> str:
        """Return the topology domain in which the pod counts, or "" if it counts in none."""
        node = self._history.nodes.get(pod.node)
        if node and pod.occupies_node and not pod.terminating:
            return node.labels.get(topology_key, "")
        return ""


class ProgressChecker:
    """A ProgressChecker finds pods that wait too long, and owners whose pods one node rejects again and again."""

    def __init__(self, history: CheckerHistory, report: Report) -> None:
        self._history = history
        self._report = report
        #: For each incarnation of each shard, this maps the uid of each pod in the active queue to when it joined
        #: that queue, and why.
        self._active_queues: defaultdict[tuple[str, int], OrderedDict[str, tuple[float, str]]] = defaultdict(
            OrderedDict
        )
        #: This counts the rejected pods for each owner and kubelet.
        self._rejections: Counter[tuple[str, str]] = Counter()

    def on_queued(self, record: AnyRecord) -> None:
        event = record.event
        if event.queue == "active":
            self._active_queues[record.actor, record.incarnation][event.uid] = record.at, event.cause

    def remove_from_queues(self, uid: str) -> None:
        for active_queue in self._active_queues.values():
            active_queue.pop(uid, None)

    def on_attempted(self, record: AnyRecord) -> None:
        """Check whether this pod missed a wake-up, and whether it went before pods that have waited much longer."""
        event = record.event
        active_queue = self._active_queues[record.actor, record.incarnation]
        joined_at, cause = active_queue.pop(event.uid, (0.0, ""))
        if event.node and cause == "UnschedulableTimeout":
            message = (
                f"{self._history.pod_key(event.uid)} found a node only after the queue's periodic flush: "
                "no event had requeued it"
            )
            self._report("lostWakeup", record.at, message, event.uid)

        while active_queue:
            oldest_joined_at, _ = next(iter(active_queue.values()))
            if joined_at - oldest_joined_at <= STARVATION_S:
                break
            uid, _ = active_queue.popitem(last=False)
            pod = self._history.pods.get(uid)
            if pod and not pod.node and pod.last_activity_at <= oldest_joined_at:
                message = (
                    f"{pod.created.pod} has been in the active queue for {record.at - oldest_joined_at:.0f} s, "
                    "while pods that joined later go first"
                )
                self._report("starvation", record.at, message, uid)

    def on_rejected(self, record: AnyRecord) -> None:
        event = record.event
        pod = self._history.find_pod(event.uid)
        if pod is None or not pod.created.owner:
            return
        key = f"{pod.namespace}/{pod.created.owner}", record.actor
        self._rejections[key] += 1
        if self._rejections[key] == FAILED_POD_LOOP_REJECTIONS:
            message = (
                f"{record.actor} has rejected {FAILED_POD_LOOP_REJECTIONS} pods of {pod.created.owner}, "
                f"the last one with the reason {event.reason}"
            )
            self._report("failedPodLoop", record.at, message, event.uid)
