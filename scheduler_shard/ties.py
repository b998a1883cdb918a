"""Breaks ties between nodes as another run did. `schedlab verify` uses this to follow the real scheduler's choices."""

from collections.abc import Callable, Sequence

from kube_model.pod import Pod
from kube_model.workloads import stable_name

#: For each stable name of a pod, this has the nodes that the other run chose for such pods, each after its time.
Choices = dict[str, list[tuple[float, str]]]
#: A choice that is this much older than the shard's first was made by an earlier process, or by another leader.
_EARLIER_PROCESS_S = 0.5
_WEIGHT_OF_CHOSEN_NODE = 6


class RecordedChoices:
    def __init__(self, choices: Choices, now: Callable[[], float]) -> None:
        self._choices = choices
        self._now = now
        self._unused: dict[str, list[str]] | None = None

    def take(self, pod: Pod, best: Sequence[str]) -> str | None:
        """Use up and return the first choice that is among the `best` nodes, or return None if there is none."""
        unused = self._unused_for(pod)
        node = next((node for node in unused if node in best), None)
        if node:
            unused.remove(node)
        return node

    def weight(self, pod: Pod, node: str) -> int:
        """Return the node's weight in a tie of preemption. The other run shows only where its pods were bound later."""
        return _WEIGHT_OF_CHOSEN_NODE if node in self._unused_for(pod) else 1

    def _unused_for(self, pod: Pod) -> list[str]:
        if self._unused is None:
            since = self._now() - _EARLIER_PROCESS_S
            self._unused = {name: [node for at, node in its if at >= since] for name, its in self._choices.items()}
        return self._unused.get(stable_name(pod.key, pod.owner_kind), [])
