"""Compares a shard's cache of one node with the API server's state, at one scheduling attempt."""

from collections.abc import Iterator

from kube_model.duration import format_duration
from kube_model.gpu_shares import GPU_MILLI
from kube_model.quantity import add, format_for_people
from kube_model.resources import first_insufficient_resource
from kube_model.trace import Attempted, NodeWritten
from schedlab.analysis.history import History, PodHistory, Write
from schedlab.analysis.panel import BAD, WARNING, Panel, Row
from schedlab.sentences import amounts, counted, node_change, resource_title
from schedlab_actors.messages import Record

MAX_ROWS = 12
_TITLE = "Cache and API server"


class CacheComparison:
    """Rebuilds the pods on the node that an attempt chose. The attempt's own pod is in none of the lists."""

    def __init__(self, history: History, attempt: Record[Attempted]) -> None:
        event = attempt.event
        self._attempt = attempt
        self._shard = attempt.actor
        self._node = event.node
        self._pod = history.pods[event.uid]
        self._unseen_count, self.lag_s = history.unseen_writes(attempt)

        others = [pod for pod in self._pods_that_may_matter(history) if pod is not self._pod]
        ever_bound = [pod for pod in others if pod.node == event.node]
        #: The shard's cache had these pods on the node.
        self.cached = [pod for pod in others if self._is_in_cache(pod)]
        self._stored = [pod for pod in ever_bound if pod.bound.at <= attempt.at < pod.ended.at]
        self._stored_at_bind = self._pods_at_bind(ever_bound)

        cached = set(self.cached)
        known = cached.union(self._stored)
        #: These pods were bound to the node before the attempt, but the cache did not have them.
        self.missing = [pod for pod in self._stored if pod not in cached]
        #: These pods were bound to the node between the attempt and its bind.
        self.raced = [pod for pod in self._stored_at_bind or () if pod not in known]
        self._ended_but_cached = [pod for pod in self.cached if pod.ended.at <= attempt.at]

        versions = [version for version in history.nodes.get(event.node, ()) if version.at <= attempt.at]
        seen_count = sum(1 for version in versions if version.node.rv <= event.nodes_rv)
        #: The first is the version in the cache. The shard had not yet received the others.
        self._node_versions = versions[max(0, seen_count - 1) :]
        self._unseen_node_versions = self._node_versions[1:]

    @property
    def is_stale(self) -> bool:
        return bool(self.missing or self._ended_but_cached or self._unseen_node_versions)

    def conflict_cause(self) -> str:
        """Explain why the API server or the kubelet refused the attempt's placement."""
        shard = self._shard
        causes = []
        if self.missing:
            causes.append(f"{shard}'s cache of {self._node} was missing {counted(len(self.missing), 'pod')}")
        if self._unseen_node_versions:
            causes.append(f"{shard} had not yet received a change to {self._node}")
        if self.raced:
            causes.append(f"{counted(len(self.raced), 'other bind')} to {self._node} arrived first")
        if causes:
            return ", and ".join(causes)
        if self._pod.bound.at <= self._attempt.at:
            return f"{shard} had not yet seen that the pod was bound"
        return f"{shard}'s cache of {self._node} was up to date at the attempt"

    def panels(self) -> Iterator[Panel]:
        """Yield the node's free resources in the cache and in the API server, then the writes that the shard missed."""
        if not self._node_versions:
            yield Panel(_TITLE, self._lag_sentence())
            return
        yield self._free_resources_panel()

        rows = list(self._unseen_write_rows())
        if len(rows) > MAX_ROWS:
            rows = [*rows[:MAX_ROWS], Row(["", "", f"and {len(rows) - MAX_ROWS:,} more"])]
        if rows:
            title = f"What {self._shard} did not know about {self._node}"
            yield Panel(title, headings=["Written", "Version", "Event"], rows=rows)

    def _pods_that_may_matter(self, history: History) -> list[PodHistory]:
        """Leave out the pods that were not on the node at the attempt or its bind. A long run has very many."""
        attempt = self._attempt
        times = [attempt.at, *(conflict.at for conflict in self._pod.conflicts if conflict.attempt is attempt)]
        versions: list[float] = [attempt.event.pods_rv]
        if (accepted := self._pod.bound_assumption) and accepted.attempt is attempt:
            versions.append(self._pod.bound.rv)
        return history.on_node_around(self._node, times, versions)

    def _is_in_cache(self, pod: PodHistory) -> bool:
        """Tell whether the shard had seen `pod` bound to the node, or had assumed it there."""
        attempt = self._attempt
        seen_rv = attempt.event.pods_rv
        if pod.bound.rv <= seen_rv or pod.ended.rv <= seen_rv:
            return pod.node == self._node and seen_rv < pod.ended.rv
        for assumption in pod.assumptions:
            earlier = assumption.attempt
            is_same_cache = earlier.actor == attempt.actor and earlier.incarnation == attempt.incarnation
            was_in_force = earlier.sequence < attempt.sequence < assumption.ended
            if is_same_cache and was_in_force and earlier.event.node == self._node:
                return True
        return False

    def _pods_at_bind(self, ever_bound: list[PodHistory]) -> list[PodHistory] | None:
        """Return the pods on the node when the attempt's bind reached the API server, or None if it never did."""
        accepted = self._pod.bound_assumption
        if accepted and accepted.attempt is self._attempt:
            return [pod for pod in ever_bound if pod.bound.rv < self._pod.bound.rv < pod.ended.rv]
        for conflict in self._pod.conflicts:
            if conflict.attempt is self._attempt:
                return [pod for pod in ever_bound if pod.bound.at <= conflict.at < pod.ended.at]
        return None

    def _lag_sentence(self) -> str:
        received = f"{self._shard} had received pod events up to resourceVersion {self._attempt.event.pods_rv}"
        if not self._unseen_count:
            return f"{received}, and was up to date."
        return f"{received}, and was {counted(self._unseen_count, 'event')} ({format_duration(self.lag_s)}) behind."

    def _free_resources_panel(self) -> Panel:
        resources = [name for name in self._pod.requests if name != "pods"]
        cached_node = self._node_versions[0].node
        stored_node = self._node_versions[-1].node
        cache_label = f"In {self._shard}'s cache"
        if assumed := sum(1 for pod in self.cached if pod.bound.rv > self._attempt.event.pods_rv):
            cache_label += f" ({assumed:,} assumed)"

        rows = [
            self._free_resources_row(cache_label, self.cached, cached_node, resources),
            self._free_resources_row("In the API server, at the attempt", self._stored, stored_node, resources),
        ]
        if (at_bind := self._stored_at_bind) is not None:
            rows.append(self._free_resources_row("In the API server, at the bind", at_bind, stored_node, resources))
        headings = [self._node, "Pods", *(f"Free {resource_title(name)}" for name in resources), "Totals fit"]
        text = self._lag_sentence()
        if GPU_MILLI in resources:
            text += " The table has the node's totals. A single GPU can be full although the totals fit."
        return Panel(_TITLE, text, headings, rows)

    def _free_resources_row(self, label: str, pods: list[PodHistory], node: NodeWritten, resources: list[str]) -> Row:
        requested = add(*(pod.requests for pod in pods))
        cells = [label, f"{len(pods):,}"]
        for name in resources:
            free = node.allocatable.get(name, 0) - requested.get(name, 0)
            sign = "-" if free < 0 else ""
            cells.append(sign + format_for_people(name, abs(free)))
        if first_insufficient_resource(self._pod.requests, requested, node.allocatable):
            return Row([*cells, "no"], BAD)
        return Row([*cells, "yes"])

    def _unseen_write_rows(self) -> Iterator[Row]:
        for pod in sorted(self.missing, key=lambda pod: pod.bound.rv):
            text = f"not yet received: {_describe_bind(pod)}"
            if pod.bound.by == self._shard:
                text += ". Its cache had since dropped that pod"
            yield _write_row(pod.bound, text, tone=BAD, uid=pod.uid)
        for pod in sorted(self.raced, key=lambda pod: pod.bound.rv):
            yield _write_row(pod.bound, f"after the attempt: {_describe_bind(pod)}", tone=WARNING, uid=pod.uid)
        for version in self._unseen_node_versions:
            write = Write(version.at, version.node.rv, version.node.by)
            text = f"not yet received: the node {node_change(version.previous, version.node)}"
            yield _write_row(write, text, tone=BAD)
        for pod in self._ended_but_cached:
            yield _write_row(pod.ended, f"not yet received: {pod.name} had ended and freed its resources", uid=pod.uid)


def _describe_bind(pod: PodHistory) -> str:
    return f"{pod.bound.by} bound {pod.name}, which requests {amounts(pod.requests)}"


def _write_row(write: Write, text: str, *, tone: str = "", uid: str = "") -> Row:
    return Row([f"{write.at:.3f}s", str(write.rv), text], tone, uid)
