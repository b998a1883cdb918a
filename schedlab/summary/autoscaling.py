"""Tells what the cluster autoscaler and the HorizontalPodAutoscalers did, and what held them back."""

from collections import Counter
from collections.abc import Iterator

from msgspec import Struct

from kube_model import trace
from kube_model.api import CONTROLLERS
from kube_model.duration import format_duration
from kube_model.objects import Obj
from schedlab.sentences import counted, some_of
from schedlab.state.cluster_state import ClusterState
from schedlab.summary.answer import INFO, MAX_DESCRIBED, WARNING, answer_line
from schedlab_actors.messages import AnyRecord


class _PodAutoscaler(Struct):
    last: trace.ReplicasRecommended
    fewest: int
    most: int
    rescales: int = 0
    #: It first wanted more than maxReplicas allows at this time, and wanted at most this many.
    capped_at: float | None = None
    most_wanted: int = 0


class Autoscaling:
    def __init__(self, state: ClusterState) -> None:
        self._node_changes: Counter[int] = Counter()
        #: This counts the ordered nodes that never came, by the text that names their pool and zone.
        self._failed_orders: Counter[str] = Counter()
        self._pod_autoscalers: dict[str, _PodAutoscaler] = {}
        state.subscribe(
            {
                trace.PoolResized: self._on_pool_resized,
                trace.ScaleUpFailed: self._on_scale_up_failed,
                trace.ReplicasRecommended: self._on_recommended,
            }
        )

    def node_figures(self) -> Obj:
        failed = self._failed_orders.total()
        return {"scaledUp": self._node_changes[+1] - failed, "scaledDown": self._node_changes[-1], "neverCame": failed}

    def trouble(self) -> Iterator[Obj]:
        if failed := self._failed_orders.total():
            text = f"{counted(failed, 'node')} that the autoscaler had ordered never came up"
            yield answer_line(WARNING, f"{text}, in {some_of(self._failed_orders)}. It waited 15m each time.")
        lines = [line for key, each in self._pod_autoscalers.items() for line in _trouble_of(key, each)]
        for line in lines[:MAX_DESCRIBED]:
            yield answer_line(WARNING, line)

    def news(self) -> Iterator[Obj]:
        ranges = [
            f"{each.last.target} between {each.fewest:,} and {each.most:,} replicas in {counted(each.rescales, 'step')}"
            for each in self._pod_autoscalers.values()
            if each.rescales
        ]
        if ranges:
            yield answer_line(INFO, f"A HorizontalPodAutoscaler scaled {some_of(ranges)}.")

    def _on_pool_resized(self, record: AnyRecord) -> None:
        if record.actor == CONTROLLERS:
            self._node_changes[record.event.change] += 1

    def _on_scale_up_failed(self, record: AnyRecord) -> None:
        event = record.event
        self._failed_orders[f"zone {event.zone} of pool {event.pool}" if event.zone else f"pool {event.pool}"] += 1

    def _on_recommended(self, record: AnyRecord) -> None:
        event = record.event
        each = self._pod_autoscalers.setdefault(event.autoscaler, _PodAutoscaler(event, event.before, event.before))
        each.last = event
        each.fewest, each.most = min(each.fewest, event.after), max(each.most, event.after)
        each.rescales += event.after != event.before
        if event.wanted > event.max_replicas == event.before:
            each.capped_at = record.at if each.capped_at is None else each.capped_at
            each.most_wanted = max(each.most_wanted, event.wanted)


def _trouble_of(key: str, autoscaler: _PodAutoscaler) -> Iterator[str]:
    last = autoscaler.last
    if last.problem:
        yield f"The HorizontalPodAutoscaler {key} could not scale {last.target}: {last.problem}."
    if autoscaler.capped_at is not None:
        yield (
            f"From {format_duration(autoscaler.capped_at)}, the HorizontalPodAutoscaler {key} wanted up to "
            f"{autoscaler.most_wanted:,} replicas of {last.target}, but its maxReplicas is {last.max_replicas:,}."
        )
