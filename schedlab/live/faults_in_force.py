"""Lists the faults that are in force, each with what it will cause next. Nothing here changes the run."""

import math
from collections.abc import Mapping
from functools import cached_property

from kube_model.api import APISERVER, CONTROLLERS
from kube_model.objects import Obj
from schedlab.analysis.forecasts.forecast import Forecast, lasting
from schedlab.analysis.forecasts.lasting_effects import forecast_for_lasting_effect
from schedlab.analysis.forecasts.node_controller import Silence
from schedlab.analysis.forecasts.shards import forecast_for_stopped_shards, stops_lease
from schedlab.analysis.forecasts.silent_nodes import SilentNodes
from schedlab.analysis.forecasts.store_reader import StoreReader
from schedlab.experiment.model import Experiment
from schedlab.state.cluster_state import ClusterState
from schedlab.timeline.actions import Target
from schedlab.timeline.faults import BegunFault, FaultInjector, stops_heartbeats
from schedlab.timeline.order import StepOrder, step_reference


def faults_in_force(
    injector: FaultInjector, state: ClusterState, experiment: Experiment, descriptions: Mapping[int, str], now: float
) -> list[Obj]:
    """Return one item for each fault, the oldest first.

    `heal` is the value for a `heal` step, or None for the loss of power in a reclaim. `until` is None if no end is
    planned. `nextAt` is None if nothing is due or if the time is not known, and `next` then says which.
    """
    outlook = _Outlook(injector, state, experiment, now)
    items = []
    for begun in outlook.faults:
        step, until = experiment.timeline[begun.step], outlook.until[begun.step]
        forecast = outlook.forecast(begun)
        items.append(
            {
                "heal": (step.name or step_reference(begun.step)) if step.fault else None,
                "description": descriptions[begun.step].removeprefix("fault "),
                "since": begun.began_at,
                "until": until if until < math.inf else None,
                "next": forecast.text,
                "nextAt": forecast.at,
            }
        )
    return items


def watch_lags(injector: FaultInjector, experiment: Experiment) -> list[float]:
    """Return the watch lag of each shard in seconds: that of its newest watchLag fault, or else its usual mean."""
    lags = {name: experiment.scheduler.lag_of(index).mean for index, name in enumerate(injector.shards)}
    for begun in injector.in_force("watchLag"):
        lags |= {name: begun.fault.lag or 0.0 for name in lags if name in begun.actors or begun.actors == [APISERVER]}
    return list(lags.values())


class _Outlook:
    """Chooses the forecast for each fault. One fault can change what another causes."""

    def __init__(self, injector: FaultInjector, state: ClusterState, experiment: Experiment, now: float) -> None:
        self._injector = injector
        self._state = state
        self._experiment = experiment
        self._now = now
        self.faults = injector.in_force()
        order = StepOrder(experiment.timeline)
        #: This has the planned end of each fault, by its step. It is infinite if there is none.
        self.until = {
            begun.step: min(begun.began_at + begun.fault.length_s, order.planned_heal(begun.step, begun.began_at))
            for begun in self.faults
        }
        self._nodes = {begun.step: self._nodes_of(begun) for begun in self.faults}

    def forecast(self, begun: BegunFault) -> Forecast:
        fault, until = begun.fault, self.until[begun.step]
        is_on_nodes = Target(fault.target).is_nodes
        if not self._experiment.timeline[begun.step].fault:
            return Forecast("The Nodes are deleted when the API server answers. That time is not known.")
        if not begun.actors and not self._nodes[begun.step]:
            return lasting("it applies to any node that joins." if begun.group else "it has no target left.", until)
        if fault.kind == "watchLag" and (hidden_until := self._hidden_until(begun)) is not None:
            if hidden_until < until:
                return Forecast("This lag applies again, because a later watchLag ends.", hidden_until)
            return lasting("a later watchLag applies in its place.", until)
        if is_on_nodes and stops_heartbeats(fault):
            return self._unless_control_plane_is_faulty(
                self._silent_nodes.forecast(self._nodes[begun.step], until), until, (APISERVER, CONTROLLERS)
            )
        if fault.target.startswith("scheduler") and stops_lease(begun, self._experiment):
            stopped = {name for other in self.faults if stops_lease(other, self._experiment) for name in other.actors}
            forecast = forecast_for_stopped_shards(
                begun, stopped, self._state, self._experiment, until=until, now=self._now
            )
            return self._unless_control_plane_is_faulty(forecast, until, (APISERVER,))
        return forecast_for_lasting_effect(fault, until)

    def _nodes_of(self, begun: BegunFault) -> list[str]:
        """Return the nodes that have a fault now, with those that have joined its zone or pool."""
        nodes = self._state.nodes
        names = [actor.removeprefix("node/") for actor in begun.actors if actor.startswith("node/")]
        if begun.group:
            names += [name for name, node in nodes.items() if begun.group.items() <= node.labels.items()]
        return [name for name in dict.fromkeys(names) if name in nodes]

    def _hidden_until(self, begun: BegunFault) -> float | None:
        """Return until when later watchLag faults apply to all the targets of this one, or None if they do not."""
        later = [other for other in self.faults[self.faults.index(begun) + 1 :] if other.fault.kind == "watchLag"]
        later.sort(key=lambda other: self.until[other.step], reverse=True)
        for count, shortest in enumerate(later, start=1):
            if begun.is_covered_by(later[:count]):
                return self.until[shortest.step]
        return None

    def _unless_control_plane_is_faulty(self, forecast: Forecast, until: float, needed: tuple[str, ...]) -> Forecast:
        """Take the time out of a forecast if a component that has to act for it has a fault too."""
        faulty = next((other.fault for other in self.faults if other.fault.target in needed), None)
        if faulty is None or forecast.at in (None, until):
            return forecast
        first_sentence = forecast.text.partition(". ")[0].removesuffix(".")
        return Forecast(f"{first_sentence}. The time is not known during the {faulty.kind} of {faulty.target}.")

    @cached_property
    def _silent_nodes(self) -> SilentNodes:
        silences: dict[str, Silence] = {}
        for begun in self.faults:
            if not stops_heartbeats(begun.fault):
                continue
            silence = Silence(begun.began_at, self.until[begun.step])
            for name in self._nodes[begun.step]:
                earlier = silences.get(name)
                silences[name] = Silence(earlier.since, max(earlier.until, silence.until)) if earlier else silence
        runtime = self._injector.runtime
        entries = runtime.read_disk(APISERVER, APISERVER) if self._experiment.runtime == "sim" else None
        store = StoreReader(entries, runtime.options.host.epoch)
        return SilentNodes(self._state, self._experiment, silences, store, self._now)
