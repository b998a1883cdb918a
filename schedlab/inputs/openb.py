"""Reads the openb trace format: the nodes and the pods of an Alibaba GPU cluster (Weng et al., ATC 2023)."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from kube_model.node import HOSTNAME
from kube_model.objects import Obj
from kube_model.pod import REQUIRED
from kube_model.schemas.common import dns_name, label_value
from kubelet_fake.pool import DEFAULT_CAPACITY
from schedlab.inputs.files import File
from schedlab.inputs.table import Row, read_rows

GPU = "nvidia.com/gpu"
GPU_MODEL = "schedlab/gpu-model"


class TracedPod(NamedTuple):
    pod: Obj
    created_s: int
    #: This is None if the pod still exists at the end of the trace.
    deleted_s: int | None


def read_nodes(file: File) -> Iterator[Obj]:
    for name, row in _with_unique_names(read_rows(file, ["sn", "cpu_milli", "memory_mib", "gpu"], ["model"]), "sn"):
        capacity = _resources(row, "gpu") | {name: DEFAULT_CAPACITY[name] for name in ("ephemeral-storage", "pods")}
        labels = {HOSTNAME: _checked(row, "sn", name, label_value)}
        if model := row.text("model"):
            labels[GPU_MODEL] = _checked(row, "model", model, label_value)
        status = {"capacity": capacity, "allocatable": capacity}
        yield {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}, "status": status}


def read_pods(file: File) -> Iterator[TracedPod]:
    columns = ["name", "cpu_milli", "memory_mib", "num_gpu", "creation_time", "deletion_time"]
    for name, row in _with_unique_names(read_rows(file, columns, ["gpu_spec"]), "name"):
        requests = _resources(row, "num_gpu")
        resources = {"requests": requests}
        if GPU in requests:
            resources["limits"] = {GPU: requests[GPU]}
        spec: Obj = {"containers": [{"name": "main", "image": "openb", "resources": resources}]}
        models = [
            _checked(row, "gpu_spec", model.strip(), label_value) for model in row.text("gpu_spec").split("|") if model
        ]
        if models:
            term = {"matchExpressions": [{"key": GPU_MODEL, "operator": "In", "values": models}]}
            spec["affinity"] = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}
        if "deletion_time" not in row.cells:
            raise row.error("deletion_time", "the row ends before this column. Complete it.")
        created = row.number("creation_time")
        deleted = row.number("deletion_time") if row.text("deletion_time") else None
        if deleted is not None and deleted < created:
            raise row.error(
                "deletion_time", f"{deleted} is before the pod's creation at {created}. Correct one of them."
            )
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "default"}, "spec": spec}
        yield TracedPod(pod, created, deleted)


def _resources(row: Row, gpu_column: str) -> dict[str, str]:
    amounts = {"cpu": f"{row.number('cpu_milli')}m", "memory": f"{row.number('memory_mib')}Mi"}
    if gpus := row.number(gpu_column):
        amounts[GPU] = str(gpus)
    return amounts


def _with_unique_names(rows: Iterable[Row], column: str) -> Iterator[tuple[str, Row]]:
    """Yield each row with the name in its `column`. Raise InputError for an invalid or repeated name."""
    seen: dict[str, str] = {}
    for row in rows:
        name = _checked(row, column, row.text(column), dns_name)
        if seen.setdefault(name, row.place) != row.place:
            raise row.error(column, f'"{name}" is also at {seen[name]}. Give each row its own name.')
        yield name, row


def _checked(row: Row, column: str, text: str, check: Callable[[Any], str]) -> str:
    """Apply `check` to `text`, and report a failure at this row and column."""
    try:
        return check(text)
    except ValueError as error:
        raise row.error(column, str(error)) from None
