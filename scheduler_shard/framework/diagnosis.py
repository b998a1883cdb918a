"""Why nodes were turned down, and the FailedScheduling message that says so."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from scheduler_shard.cache.arrays import Ints, Mask, grown
from scheduler_shard.framework.interface import Refusals, Rejection

_NONE_JUDGED: Mask = np.zeros(0, bool)


class Verdict(NamedTuple):
    """The nodes that one plugin turned down for one reason."""

    plugin: str
    rejection: Rejection
    rows: Ints


class Filtered:
    """What the filters made of some nodes. The reasons are worked out only if someone asks."""

    def __init__(self, rows: Ints) -> None:
        self.rows = rows
        self.rejected: Mask | None = None
        self._refusals: list[tuple[str, Refusals]] = []

    def add(self, plugin: str, refusals: Refusals) -> None:
        self._refusals.append((plugin, refusals))
        caught = refusals.codes != 0
        self.rejected = caught if self.rejected is None else self.rejected | caught

    @property
    def passed(self) -> Mask:
        return np.ones(len(self.rows), bool) if self.rejected is None else ~self.rejected

    def verdicts(self, among: Mask | None = None) -> Iterator[Verdict]:
        """A node reports only the first plugin that turned it down."""
        open_ = np.ones(len(self.rows), bool) if among is None else among.copy()
        for plugin, (codes, rejection) in self._refusals:
            caught = open_ & codes.astype(bool, copy=False)
            open_ &= ~caught
            while caught.any():
                code = codes[caught.argmax()]
                alike = caught & (codes == code)
                yield Verdict(plugin, rejection(int(code)), self.rows[alike])
                caught &= ~alike


class Diagnosis:
    def __init__(self, node_count: int) -> None:
        self.node_count = node_count
        self.verdicts: list[Verdict] = []
        #: Set when a PreFilter plugin turned down every node at once.
        self.blanket: Verdict | None = None
        #: Those whose hints decide when the pod is tried again.
        self.plugins: list[str] = []
        self._judged = _NONE_JUDGED

    def add(self, verdict: Verdict, blanket: bool = False) -> None:
        """Only the first verdict on a node stands."""
        rows = verdict.rows
        if blanket:
            self.blanket = verdict
        if (len(rows) or blanket) and verdict.plugin not in self.plugins:
            self.plugins.append(verdict.plugin)
        if len(rows) and (needed := int(rows.max()) + 1) > len(self._judged):
            self._judged = grown(self._judged, max(needed, 2 * self.node_count))
        if len(fresh := rows[~self._judged[rows]]):
            self._judged[fresh] = True
            self.verdicts.append(verdict._replace(rows=fresh))

    def resolvable_rows(self) -> Ints:
        """The nodes on which preemption might help."""
        parts = [verdict.rows for verdict in self.verdicts if verdict.rejection.preemption_helps]
        return np.concatenate(parts) if parts else np.zeros(0, np.int64)

    def message(self, from_post_filter: str = "") -> str:
        if self.blanket:
            return (
                f"0/{self.node_count} nodes are available: {self.blanket.rejection.reason}. {from_post_filter}".strip()
            )
        return f"{unavailable(self.node_count, reason_counts(self.verdicts))} {from_post_filter}".strip()


def reason_counts(verdicts: Iterable[Verdict]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for _, rejection, rows in verdicts:
        for reason in (rejection.reason, *rejection.also):
            counts[reason] += len(rows)
    return counts


def unavailable(node_count: int, reasons: Counter[str]) -> str:
    # Sorted as text, so "10 …" comes before "2 …", as in Kubernetes.
    listed = ", ".join(sorted(f"{count} {reason}" for reason, count in reasons.items() if count))
    return f"0/{node_count} nodes are available: {listed}."
