"""Gives a finished run as plain rows: its tables, and the events of its trace. docs/tables.md has the columns."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

from msgspec import Struct
from msgspec.structs import asdict

from kube_model.objects import Obj
from kube_model.shapes import suggest
from schedlab.analysis.node_table import NodeTable
from schedlab.analysis.pod_table import PodTable
from schedlab.analysis.series_table import SeriesTable
from schedlab.analysis.stored_run import StoredRun
from schedlab.analysis.workload_table import WorkloadTable
from schedlab.inputs.errors import InputError
from schedlab.running.folder import EVENTS
from schedlab.running.trace_file import read_trace
from schedlab.state.cluster_state import ClusterState


class Table(Protocol):
    """A table listens to the cluster state. Ask for its columns and rows after the state has read the whole trace."""

    def columns(self) -> list[str]: ...

    def rows(self) -> Iterator[Obj]: ...


TABLES: dict[str, Callable[[ClusterState, Obj], Table]] = {
    "pods": PodTable,
    "workloads": WorkloadTable,
    "nodes": NodeTable,
    "series": SeriesTable,
}


def open_whole_run(folder: Path) -> StoredRun:
    """Open a run's folder. Refuse one whose trace is cut short or changed, since its tables would look complete."""
    run = StoredRun(folder)
    if not run.has_whole_trace:
        raise InputError(
            f"{run.folder / EVENTS} is incomplete or damaged: it does not have the digest that the summary gives. "
            f"Copy the folder again, or repeat the run: schedlab run {run.folder}"
        )
    return run


def read_tables(run: StoredRun, names: Sequence[str]) -> dict[str, Table]:
    """Return these tables, from one reading of the trace."""
    for name in names:
        if name not in TABLES:
            raise InputError(f'there is no table "{name}". {suggest(str(name), TABLES)}')
    state = ClusterState()
    tables = {name: TABLES[name](state, run.summary) for name in names}
    state.read(run.records())
    return tables


def read_events(run: StoredRun) -> list[Obj]:
    """Return the trace in order of time. An event that has a pod's uid also gets the pod's key.

    The events are as they were stored. `run.records()` would add estimates to those of an older folder.
    """
    events = [
        {"at": record.at, "actor": record.actor, "event": record.event.__struct_config__.tag, **_plain(record.event)}
        for record in read_trace(run.folder / EVENTS)
    ]
    events.sort(key=lambda event: event["at"])
    created = [pod for event in events if event["event"] == "Recovered" for pod in event["pods"]]
    created += [event for event in events if event["event"] == "PodCreated"]
    keys = {pod["uid"]: pod["pod"] for pod in created}
    for event in events:
        if "uid" in event:
            event["pod"] = keys.get(event["uid"])
    return events


def _plain(value: Any) -> Any:
    """Return the value with a dict in place of each Struct, and a list in place of each tuple."""
    if isinstance(value, Struct):
        return {name: _plain(item) for name, item in asdict(value).items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value
