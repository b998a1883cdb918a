"""Lists the faults that are in force, each with what it will cause next."""

from collections.abc import Mapping

from kube_model.objects import Obj
from schedlab.experiment.model import Experiment
from schedlab.state.cluster_state import ClusterState
from schedlab.timeline.faults import FaultInjector


def faults_in_force(
    injector: FaultInjector, state: ClusterState, experiment: Experiment, descriptions: Mapping[int, str], now: float
) -> list[Obj]:
    return []


def watch_lags(injector: FaultInjector, experiment: Experiment) -> list[float]:
    return [experiment.scheduler.lag_of(index).mean for index in range(len(injector.shards))]
