"""The openb trace format: a list of nodes and a list of pods, from an Alibaba GPU cluster (Weng et al., ATC 2023)."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from kube_model.node import HOSTNAME
from kube_model.objects import Obj
from kube_model.pod import REQUIRED
from kube_model.schemas.common import dns_name, label_value
from schedlab.inputs.files import File
from schedlab.inputs.table import Row, read_rows

GPU = "nvidia.com/gpu"
GPU_MODEL = "schedlab/gpu-model"


class TracedPod(NamedTuple):
    pod: Obj
    created_s: int
    #: None if it outlives the trace.
    deleted_s: int | None


def read_nodes(file: File) -> Iterator[Obj]:
    for name, row in _named(read_rows(file, ["sn", "cpu_milli", "memory_mib", "gpu"], ["model"]), "sn"):
        size = _size(row, "gpu") | {"pods": "110"}
        labels = {HOSTNAME: _checked(row, "sn", name, label_value)}
        if model := row.text("model"):
            labels[GPU_MODEL] = _checked(row, "model", model, label_value)
        status = {"capacity": size, "allocatable": size}
        yield {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}, "status": status}


def read_pods(file: File) -> Iterator[TracedPod]:
    columns = ["name", "cpu_milli", "memory_mib", "num_gpu", "creation_time", "deletion_time"]
    for name, row in _named(read_rows(file, columns, ["gpu_spec"]), "name"):
        requests = _size(row, "num_gpu")
        resources = {"requests": requests} | ({"limits": {GPU: requests[GPU]}} if GPU in requests else {})
        spec: Obj = {"containers": [{"name": "main", "image": "openb", "resources": resources}]}
        if models := [
            _checked(row, "gpu_spec", model.strip(), label_value) for model in row.text("gpu_spec").split("|") if model
        ]:
            term = {"matchExpressions": [{"key": GPU_MODEL, "operator": "In", "values": models}]}
            spec["affinity"] = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}
        if "deletion_time" not in row.cells:
            raise row.error("deletion_time", "the row ends before this column. Complete it.")
        created, deleted = (
            row.number("creation_time"),
            row.number("deletion_time") if row.text("deletion_time") else None,
        )
        if deleted is not None and deleted < created:
            raise row.error(
                "deletion_time", f"{deleted} is before the pod's creation at {created}. Correct one of them."
            )
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "default"}, "spec": spec}
        yield TracedPod(pod, created, deleted)


def _size(row: Row, gpus: str) -> dict[str, str]:
    size = {"cpu": f"{row.number('cpu_milli')}m", "memory": f"{row.number('memory_mib')}Mi"}
    return size | ({GPU: str(row.number(gpus))} if row.number(gpus) else {})


def _named(rows: Iterable[Row], column: str) -> Iterator[tuple[str, Row]]:
    seen: dict[str, str] = {}
    for row in rows:
        name = _checked(row, column, row.text(column), dns_name)
        if seen.setdefault(name, row.place) != row.place:
            raise row.error(column, f'"{name}" is also at {seen[name]}. Give each row its own name.')
        yield name, row


def _checked(row: Row, column: str, text: str, check: Callable[[Any], str]) -> str:
    try:
        return check(text)
    except ValueError as error:
        raise row.error(column, str(error)) from None
