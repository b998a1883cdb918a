"""Breaks ties between nodes as another run did. `schedlab verify` uses this to follow the real scheduler's choices."""

from collections.abc import Mapping, Sequence

from kube_model.pod import Pod
from kube_model.workloads import stable_name


class RecordedChoices:
    def __init__(self, nodes_by_pod: Mapping[str, Sequence[str]]) -> None:
        """`nodes_by_pod` has, for each stable name, the nodes that the other run chose for such pods, in order."""
        self._unused = {name: list(nodes) for name, nodes in nodes_by_pod.items()}

    def take(self, pod: Pod, best: Sequence[str]) -> str | None:
        """Use up and return the first choice that is among the `best` nodes, or return None if there is none."""
        unused = self._unused.get(stable_name(pod.key, pod.owner_kind), [])
        node = next((node for node in unused if node in best), None)
        if node:
            unused.remove(node)
        return node
