"""The descheduler evicts pods that would be better placed elsewhere. The scheduler still places their replacements."""

import contextlib
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator

from msgspec import Struct

from controllers_fake.base import Controller
from controllers_fake.informers import SharedInformerFactory
from controllers_fake.rebalancing import is_daemon_or_mirror, local_volumes, utilization
from kube_model.api import ApiError, Evict
from kube_model.pod import Pod
from kube_model.simulator import Simulator

STRATEGIES = ("spread", "duplicates", "load")
#: A pod with this annotation, whatever its value, may be evicted even if the descheduler would protect it.
EVICT_ANNOTATION = "descheduler.alpha.kubernetes.io/evict"
_QOS_CLASSES = ("BestEffort", "Burstable", "Guaranteed")


class DeschedulerSettings(Struct, frozen=True):
    interval_s: float
    strategies: list[str]
    #: One pass evicts at most this many pods. None means that there is no limit.
    max_evictions: int | None
    #: A node is underused if its utilization is below the first fraction, and overused if it is above the second.
    underused_below: float
    overused_above: float


def is_evictable(pod: Pod) -> bool:
    """Return whether the descheduler may evict `pod`. Upstream: the DefaultEvictor's Filter, with its defaults."""
    if EVICT_ANNOTATION in pod.annotations:
        return True
    has_owner = bool(pod.raw["metadata"].get("ownerReferences"))
    return has_owner and not is_daemon_or_mirror(pod) and not pod.critical and not local_volumes(pod)


class Descheduler(Controller):
    """Each strategy moves pods in a simulation, so that it chooses no more pods than are needed to restore balance."""

    name = "descheduler"

    def __init__(self, informers: SharedInformerFactory, settings: DeschedulerSettings, simulator: Simulator) -> None:
        super().__init__(informers, self.run_once)
        self._settings = settings
        self._simulator = simulator

    def start(self) -> None:
        super().start()
        self._schedule_pass()

    async def run_once(self, key: None) -> None:
        """Run each configured strategy once, and evict the pods that they choose."""
        self._schedule_pass()
        active = [pod for pod in self.informers.pods.objects.values() if not pod.finished and not pod.terminating]
        candidates = [pod for pod in active if pod.ready and is_evictable(pod)]
        # Try the lowest priority first, then the lowest QoS class, and among equals the newest pod.
        candidates.sort(key=lambda pod: (pod.priority, _QOS_CLASSES.index(pod.spec.qos_class), -pod.created))
        strategies = {
            "spread": self._pods_violating_spread,
            "duplicates": self._duplicate_pods,
            "load": self._pods_on_overused_nodes,
        }
        strategy_by_victim: dict[Pod, str] = {}
        with self._simulator.trial():
            for strategy in self._settings.strategies:
                remaining = [pod for pod in candidates if pod not in strategy_by_victim]
                for pod in strategies[strategy](remaining):
                    strategy_by_victim[pod] = strategy
        for pod, strategy in list(strategy_by_victim.items())[: self._settings.max_evictions]:
            with contextlib.suppress(ApiError):  # A disruption budget may refuse. The next pass tries again.
                await self.client.call(Evict(pod.key, pod.uid, f"descheduled for {strategy}"))

    def _schedule_pass(self) -> None:
        """Run the next pass at a multiple of the interval, so that a crash of the controllers does not move it."""
        interval_s, now = self._settings.interval_s, self.ctx.now()
        passes = math.floor(now / interval_s + 1e-6)
        self.queue.add_after(None, (passes + 1) * interval_s - now, background=True)

    def _pods_violating_spread(self, pods: list[Pod]) -> Iterator[Pod]:
        """Yield the pods that a hard spread constraint would keep off their own node, and that fit on another.

        Upstream: RemovePodsViolatingTopologySpreadConstraint.
        """
        simulator = self._simulator
        for pod in pods:
            if "topologySpreadConstraints" not in pod.spec.raw:
                continue
            with simulator.trial() as trial:
                replacement = simulator.unschedule_pod(pod)
                violates = simulator.first_failing_plugin(replacement, pod.node_name) == "PodTopologySpread"
                if violates and (targets := simulator.feasible(replacement)):
                    simulator.place(replacement, targets[0])
                    trial.keep = True
            if trial.keep:
                yield pod

    def _duplicate_pods(self, pods: list[Pod]) -> Iterator[Pod]:
        """Yield the pods by which a node exceeds its even share of one owner's pods. Upstream: RemoveDuplicates."""
        simulator = self._simulator
        pods_by_owner: defaultdict[str, list[Pod]] = defaultdict(list)
        for pod in pods:
            if owners := pod.raw["metadata"].get("ownerReferences"):
                pods_by_owner[(pod.controller or owners[0])["uid"]].append(pod)
        for siblings in pods_by_owner.values():
            counts = Counter(pod.node_name for pod in siblings)
            for pod in siblings:
                if counts[pod.node_name] < 2:
                    continue
                with simulator.trial() as trial:
                    replacement = simulator.unschedule_pod(pod)
                    feasible = simulator.feasible(replacement)
                    even_share = math.ceil(len(siblings) / len({*feasible, *counts}))
                    targets = [name for name in feasible if counts[name] < even_share]
                    if targets and counts[pod.node_name] > even_share:
                        target = min(targets, key=counts.__getitem__)
                        simulator.place(replacement, target)
                        counts[target] += 1
                        counts[pod.node_name] -= 1
                        trial.keep = True
                if trial.keep:
                    yield pod

    def _pods_on_overused_nodes(self, pods: list[Pod]) -> Iterator[Pod]:
        """Yield the pods on overused nodes that an underused node could take without becoming overused.

        Upstream: LowNodeUtilization.
        """
        simulator = self._simulator
        nodes = self.informers.nodes.objects
        low, high = self._settings.underused_below, self._settings.overused_above
        pods_by_node = {name: self.informers.pod_index.active_on_node(name) for name in nodes}
        underused = [name for name, node in nodes.items() if utilization(node, pods_by_node[name]) < low]
        if not underused:
            return
        # An underused node only gains pods. So if it has no room for some requests now, it has none later.
        too_full: defaultdict[tuple[int, int], set[str]] = defaultdict(set)

        def first_with_room(names: list[str], pod: Pod) -> str | None:
            known = too_full[pod.requests.get("cpu", 0), pod.requests.get("memory", 0)]
            for name in itertools.filterfalse(known.__contains__, names):
                if utilization(nodes[name], [*pods_by_node[name], pod]) <= high:
                    return name
                known.add(name)
            return None

        for pod in pods:
            if pod.node_name not in nodes or utilization(nodes[pod.node_name], pods_by_node[pod.node_name]) <= high:
                continue
            with simulator.trial() as trial:
                replacement = simulator.unschedule_pod(pod)
                if target := first_with_room(simulator.feasible(replacement, underused), pod):
                    simulator.place(replacement, target)
                    pods_by_node[pod.node_name].remove(pod)
                    pods_by_node[target].append(pod)
                    trial.keep = True
            if trial.keep:
                yield pod
