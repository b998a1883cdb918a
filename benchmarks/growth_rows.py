"""Defines a row of the growth table, and the parts that the rows' experiments share."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Obj = dict[str, Any]

EXPERIMENT = "experiment.json"
RUN_FOLDER = "run"
#: What the measured command prints goes to this file.
OUTPUT = "output.txt"
RUN = ("run", EXPERIMENT, "--out", RUN_FOLDER)
#: A second step waits this long, so that the first has ended at both sizes.
LATER_S = 900


@dataclass(frozen=True)
class Row:
    name: str
    #: This describes the work. N stands for the size.
    work: str
    #: This is the usual size. It should give 0.3 to 0.6 s of work, so that the work is well above the noise.
    size: int
    #: This writes the input for a size into the current folder. For size 0, it writes the smallest input.
    write: Callable[[int], None]
    #: These are the arguments of the `schedlab` command that is measured.
    arguments: Sequence[str] = RUN
    #: This says whether the command has done the work of a size. A run needs none, because it has `expect` lines.
    did_work: Callable[[int], bool] | None = None
    #: These are the class names of the controllers that the row measures.
    controllers: Sequence[str] = ()


def run_row(size: int, controllers: Sequence[str] = ()) -> Callable[[Callable[[int], Obj]], Row]:
    """Make a row of a function that returns the experiment for a size. The row takes its name and its docstring."""

    def make_row(build: Callable[[int], Obj]) -> Row:
        def write(size: int) -> None:
            write_json(EXPERIMENT, build(size) if size else smallest_experiment())

        return Row(row_name(build), work_of(build), size, write, controllers=controllers)

    return make_row


def row_name(function: Callable[..., Any]) -> str:
    return function.__name__.replace("_", "-")


def work_of(function: Callable[..., Any]) -> str:
    return (function.__doc__ or "").split("\n")[0].removesuffix(".")


def write_json(name: str, value: Any) -> None:
    Path(name).write_text(json.dumps(value))


def experiment(nodes: Obj | list[Obj], timeline: list[Obj], expect: list[str], **keys: Any) -> Obj:
    """Return an experiment without rate limits, so that ten times the work does not take ten times the clock time."""
    return {
        "nodes": nodes if isinstance(nodes, list) else [nodes],
        "scheduler": {"qps": "unlimited", "cycleTime": "1ms", **keys.pop("scheduler", {})},
        "controllers": {"qps": "unlimited", **keys.pop("controllers", {})},
        "timeline": timeline,
        "expect": expect,
        **keys,
    }


def smallest_experiment() -> Obj:
    """Return a run of one pod. Its cost is that of starting the program and of using its code for the first time."""
    return experiment(pool(1), [{"load": {"name": "web", "requests": {"cpu": "100m"}}}], ["pods.running == 1"])


def pool(count: int, name: str = "node", **keys: Any) -> Obj:
    return {"name": name, "count": count, "capacity": {"cpu": 32, "memory": "128Gi"}, "zones": ["a", "b", "c"], **keys}


def kube_object(version: str, kind: str, name: str, **body: Any) -> Obj:
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **body}


def pod_spec(**fields: Any) -> Obj:
    return {"containers": [{"name": "app", "image": "app:1", "resources": {"requests": {"cpu": "100m"}}}], **fields}


def workload(kind: str, name: str, pod_fields: Obj | None = None, **spec: Any) -> Obj:
    """Return an object of apps/v1 whose pods are labelled app=NAME."""
    template = {"metadata": {"labels": {"app": name}}, "spec": pod_spec(**(pod_fields or {}))}
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": name},
        "spec": {"selector": {"matchLabels": {"app": name}}, "template": template, **spec},
    }
