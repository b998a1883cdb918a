"""Warns about the settings that have no effect, given the other settings."""

from collections.abc import Iterator

from kube_model.shapes import Problem
from schedlab.experiment.load import Source
from schedlab.experiment.model import ApiServer, Scheduler

#: These settings act outside the scheduler, and so they apply to any scheduler.
_FOR_ANY_SCHEDULER = ("shards", "conflicts", "watch_lag")
_FOR_REAL_SCHEDULER = (*_FOR_ANY_SCHEDULER, "real", "mode", "qps", "burst", "config")


def unused_settings(source: Source, served: bool) -> Iterator[Problem]:
    experiment = source.experiment
    yield from _unused_server_settings(experiment.apiserver)
    section = experiment.scheduler
    if not section.shards:
        if not served:
            yield _warning(
                "shards", "with 0, no pod is scheduled. Use `schedlab serve`, and attach your own scheduler."
            )
        for key in _changed_keys(section, but=_FOR_ANY_SCHEDULER):
            yield _warning(key, "this applies only to the lab's own shards, and there are none.")
    elif section.real:
        for key in _changed_keys(section, but=_FOR_REAL_SCHEDULER):
            yield _warning(key, "this applies only to the lab's own shards, and not to the real kube-scheduler.")
        simulates_scheduling = experiment.descheduler or any(pool.autoscale for pool in experiment.nodes)
        if simulates_scheduling and source.scheduling and not source.scheduling.is_understood:
            yield _warning(
                "config", "the autoscaler and the descheduler cannot read this, and use the default profile."
            )


def _unused_server_settings(section: ApiServer) -> Iterator[Problem]:
    capacity = section.capacity
    if capacity is None and section.priority_and_fairness is not None:
        message = "this applies only to a server with a capacity. Add capacity: small."
        yield Problem(("apiserver", "priorityAndFairness"), message, is_warning=True)
    if capacity and not (capacity.write or capacity.read or capacity.list_item or capacity.watch_event):
        message = "nothing costs any time, so the server is still unlimited. Add a cost, as in write: 4ms."
        yield Problem(("apiserver", "capacity"), message, is_warning=True)


def _changed_keys(section: Scheduler, but: tuple[str, ...]) -> Iterator[str]:
    for name, info in Scheduler.model_fields.items():
        if name not in but and getattr(section, name) != info.default:
            yield info.alias or name


def _warning(key: str, message: str) -> Problem:
    return Problem(("scheduler", key), message, is_warning=True)
