"""Chooses the nodes or shards that a step applies to."""

from collections import Counter
from collections.abc import Callable
from random import Random

from kube_model.trace import NodeWritten
from schedlab.sentences import counted
from schedlab.state.cluster_state import ClusterState
from schedlab.timeline.actions import Target
from schedlab_actors.messages import AnyRecord


class Targets:
    def __init__(self, seed: int, get_state: Callable[[], ClusterState], refuse: Callable[[int, str], None]) -> None:
        """`get_state` returns the cluster as the trace shows it now. That works while the API server is down."""
        self._seed = seed
        self._refuse = refuse
        self._get_state = get_state
        #: This counts how often a Node with each name has been deleted. The autoscaler uses names again.
        self._deletions: Counter[str] = Counter()
        #: This has each name that a step has picked, with its count of deletions at that time.
        self._picked: dict[str, int] = {}
        get_state().node_listeners.append(self._on_node)

    def pick(self, step: int, target: Target, names: list[str]) -> list[str]:
        """Pick the target's `count` or `percent` of `names` at random, or all of them if it has neither.

        The order depends only on the seed and the target, so a later step with the same count picks the same names.
        """
        shuffled = list(names)
        Random(f"{self._seed}/{target.label}").shuffle(shuffled)
        deletions = self.deletions(names)
        if target.fresh:
            shuffled = [name for name in shuffled if self._picked.get(name) != deletions[name]]
            shuffled.sort(key=self._picked.__contains__)
        picked = sorted(shuffled[: target.wanted(len(names))])
        noun = "node" if target.is_nodes else "shard"
        if not names:
            self._refuse(step, f"{target} has no {noun}s")
        elif len(picked) < (target.wanted(len(names)) if target.count or target.percent else 1):
            self._refuse(step, f"{target.label} has {counted(len(picked), noun)} that no earlier step has picked")
        if not target.group:
            self._picked |= {name: deletions[name] for name in picked}
        return picked

    def last_known_nodes(self, target: Target) -> list[str]:
        nodes = self._get_state().nodes
        if target.kind == "node":
            return [target.name] if target.name in nodes else []
        return sorted(name for name, node in nodes.items() if target.labels.items() <= node.labels.items())

    def last_known_leader(self) -> str:
        return self._get_state().last_in_charge

    def deletions(self, names: list[str]) -> dict[str, int]:
        """Return a value that `not_deleted_since` takes."""
        self._get_state()
        return {name: self._deletions[name] for name in names}

    def not_deleted_since(self, deletions: dict[str, int]) -> list[str]:
        return [name for name, count in self.deletions(list(deletions)).items() if count == deletions[name]]

    def highest_number(self, pool: str) -> int:
        """Return the highest number that a node named after this pool has ever had, or -1."""
        parts = (name.rpartition("-") for name in (*self._get_state().nodes, *self._deletions))
        return max((int(number) for prefix, _, number in parts if prefix == pool and number.isdecimal()), default=-1)

    def _on_node(self, record: AnyRecord, old: NodeWritten | None, new: NodeWritten | None) -> None:
        if old and new is None:
            self._deletions[old.node] += 1
