"""These rules choose the pods that a kubelet evicts to make room for a critical pod."""

from collections.abc import Iterable

from kube_model.pod import Pod
from kube_model.quantity import Resources, add

_QOS_CLASSES_HIGHEST_FIRST = ("Guaranteed", "Burstable", "BestEffort")


def preemptable_by(pod: Pod, others: Iterable[Pod]) -> list[Pod]:
    """Return those of `others` that the critical `pod` may evict. Upstream: Preemptable."""
    return [other for other in others if not other.critical or other.priority < pod.priority]


def still_short(shortage: Resources, evicted: Iterable[Pod]) -> Resources:
    """Return what is left of `shortage` once the pods in `evicted` are gone."""
    freed = add(*(pod.requests for pod in evicted))
    return {name: amount - freed.get(name, 0) for name, amount in shortage.items() if amount > freed.get(name, 0)}


def get_pods_to_preempt(candidates: list[Pod], shortage: Resources) -> list[Pod]:
    """Return the victims, lowest QoS class first. All `candidates` together must cover `shortage`.

    A class loses pods only for what all the pods of the lower classes cannot free. Upstream: getPodsToPreempt.
    """
    victims: list[Pod] = []
    lower = candidates
    for qos_class in _QOS_CLASSES_HIGHEST_FIRST:
        members = [pod for pod in lower if pod.spec.qos_class == qos_class]
        lower = [pod for pod in lower if pod.spec.qos_class != qos_class]
        chosen: list[Pod] = []
        while needed := still_short(shortage, [*lower, *victims, *chosen]):
            chosen.append(_closest(members, needed))
            members.remove(chosen[-1])
        victims = chosen + victims
    return victims


def _closest(pods: list[Pod], needed: Resources) -> Pod:
    """Return the pod that leaves the least of `needed`. Among equals, take the least memory, and then the least CPU."""

    def rank(pod: Pod) -> tuple[float, int, int]:
        distance = sum((left / needed[name]) ** 2 for name, left in still_short(needed, [pod]).items())
        return distance, pod.requests.get("memory", 0), pod.requests.get("cpu", 0)

    return min(pods, key=rank)
