"""Runs the scheduler's filters for the autoscaler and the descheduler. Like the real autoscaler, it skips extenders."""

import contextlib
from collections.abc import Callable, Collection, Iterator
from random import Random

import msgspec

from kube_model.node import Node
from kube_model.objects import Obj, key_of, with_spec, without
from kube_model.pod import Pod
from kube_model.simulator import Trial
from scheduler_shard.algorithm import Algorithm
from scheduler_shard.cache.cache import Cache
from scheduler_shard.cache.views import Nodes
from scheduler_shard.framework.diagnosis import Diagnosis
from scheduler_shard.framework.handle import Handle
from scheduler_shard.framework.results import SchedulerError
from scheduler_shard.offline import OfflineShards
from scheduler_shard.setup import SchedulerConfig


class SchedulerSimulator:
    """Implements `kube_model.simulator.Simulator`, which describes the methods."""

    def __init__(self, configs: list[Obj], random: Random) -> None:
        self._cache = Cache()
        self._handle = Handle(self._cache, random, evaluate_all_nodes=True)
        self._shards = OfflineShards(msgspec.convert(configs, list[SchedulerConfig]), self._handle)
        self.watches = self._shards.watched_kinds()
        #: One function for each change in the open trials, which undoes that change.
        self._undo: list[Callable[[], object]] = []
        #: The pod of the last query, with what its node tier would add to it.
        self._as_placed: Pod | None = None

    def on_pod(self, old: Pod | None, new: Pod | None) -> None:
        # A scheduler does not watch finished pods.
        if old and old.finished:
            old = None
        if new and new.finished:
            new = None
        for listener in self._handle.pod_listeners:
            listener(old, new)
        if new and new.node_name:
            self._cache.add_pod(new)
        elif old:
            self._cache.remove_pod(old.uid)

    def on_node(self, old: Node | None, new: Node | None) -> None:
        if new:
            self._cache.set_node(new)
        elif old:
            self._cache.remove_node(old.name)

    def on_other(self, kind: str, old: Obj | None, new: Obj | None) -> None:
        if new:
            self._handle.objects[kind][key_of(new)] = new
        elif old:
            del self._handle.objects[kind][key_of(old)]
        self._handle.note_change(kind, old, new)

    @contextlib.contextmanager
    def trial(self) -> Iterator[Trial]:
        changes_before = len(self._undo)
        trial = Trial()
        try:
            yield trial
        finally:
            while not trial.keep and len(self._undo) > changes_before:
                undo = self._undo.pop()
                undo()

    def add_node(self, node: Obj) -> None:
        self._cache.set_node(Node(node))
        self._undo.append(lambda: self._cache.remove_node(key_of(node)))

    def remove_node(self, name: str) -> None:
        node = self._cache.nodes.nodes[self._cache.nodes.row_of[name]]
        assert node
        self._cache.remove_node(name)
        self._undo.append(lambda: self._cache.set_node(node))

    def place(self, pod: Pod, node: str) -> None:
        placed = self._as_placed if self._as_placed and self._as_placed.uid == pod.uid else pod
        self.unschedule_pod(pod)
        self._cache.add_pod(Pod(with_spec(placed.raw, nodeName=node)))
        self._undo.append(lambda: self._cache.remove_pod(pod.uid))

    def unschedule_pod(self, pod: Pod) -> Pod:
        if entry := self._cache.placed.get(pod.uid):
            bound = entry.pod
            self._cache.remove_pod(pod.uid)
            self._undo.append(lambda: self._cache.add_pod(bound))
        return Pod(pod.raw | {"spec": without(pod.raw["spec"], "nodeName")})

    def feasible(self, pod: Pod, among: Collection[str] | None = None) -> list[str]:
        feasible, _ = self._run_filters(pod, among)
        return feasible.names()

    def first_failing_plugin(self, pod: Pod, node: str) -> str | None:
        _, diagnosis = self._run_filters(pod, [node])
        return next((rejected.plugin for rejected in diagnosis.rejected_nodes if len(rejected.rows)), None)

    def _run_filters(self, pod: Pod, among: Collection[str] | None) -> tuple[Nodes, Diagnosis]:
        table = self._cache.nodes
        diagnosis = Diagnosis(table.count)
        rows = table.order if among is None else table.rows_of(among)
        if self._shards.has_profile_of(pod) and len(rows):
            handle, framework = self._shards.for_pod(pod)
            # If a user's plugin raises here, it would raise in the scheduler too, so no node counts as feasible.
            with contextlib.suppress(SchedulerError):
                feasible, self._as_placed = Algorithm(handle).find_feasible_nodes(framework, pod, rows, diagnosis)
                return feasible, diagnosis
        return Nodes(self._cache, rows[:0]), diagnosis
