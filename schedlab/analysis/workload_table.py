"""Makes the table of the summary's workloads, and tells the other tables what the summary knows about a workload."""

from collections.abc import Iterator

from kube_model.objects import Obj
from schedlab.state.cluster_state import ClusterState
from schedlab.summary.summary import blank_entries


class WorkloadTable:
    def __init__(self, state: ClusterState, summary: Obj) -> None:
        self._workloads: dict[str, Obj] = summary["workloads"]
        self._figures = [name for name, value in blank_entries()["workloads"].items() if not isinstance(value, list)]

    def columns(self) -> list[str]:
        return ["workload", "namespace", "name", *self._figures, "refusals", "why"]

    def rows(self) -> Iterator[Obj]:
        for key, workload in self._workloads.items():
            namespace, name, *_ = key.split("/")
            sentences = (sentence for shortfall in workload["shortfalls"] for sentence in shortfall["why"])
            yield {
                "workload": key,
                "namespace": namespace,
                "name": name,
                **{figure: workload.get(figure) for figure in self._figures},
                "refusals": sum(refusal["count"] for refusal in workload["refusals"]),
                "why": " ".join(dict.fromkeys(sentences)) or None,
            }


def key_in_summary(summary: Obj, name: str, kind: str) -> str:
    """Return a workload's key. The summary adds the kind to it if a workload of another kind took the name later."""
    return f"{name}/{kind}" if f"{name}/{kind}" in summary["workloads"] else name


def knows_desired(summary: Obj, key: str) -> bool:
    """Tell whether the folder says how many replicas a workload wanted over time. An older folder may not."""
    if summary["startup"]["unfinished"] is not None:
        return True
    return key in summary["workloads"] and summary["workloads"][key]["minServing"] is not None
