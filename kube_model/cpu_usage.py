"""A workload's pods share its CPU demand. The HorizontalPodAutoscaler and the metrics API both read their use here."""

from collections.abc import Collection

from kube_model.objects import Obj, annotations_of
from kube_model.pod import Pod
from kube_model.quantity import amount

#: This annotation of a Deployment, a StatefulSet or a ReplicaSet gives the CPU that its pods use together.
CPU_DEMAND = "schedlab/cpu-demand"
#: A reading of CPU use is the mean over this time.
METRICS_WINDOW_S = 15


def scale_target(hpa: Obj) -> tuple[str, str]:
    """Return the kind and the key of the workload that a HorizontalPodAutoscaler scales."""
    reference = hpa["spec"]["scaleTargetRef"]
    return reference["kind"], f"{hpa['metadata']['namespace']}/{reference['name']}"


def is_cpu_metric(metric: Obj) -> bool:
    """Return whether an item of a HorizontalPodAutoscaler's `metrics` is about the CPU use of whole pods."""
    return bool(metric["type"] == "Resource" and metric["resource"]["name"] == "cpu")


def cpu_demand(workload: Obj) -> int | None:
    """Return the workload's demand in millicores, or None if it has none."""
    demand = annotations_of(workload).get(CPU_DEMAND)
    return None if demand is None else amount("cpu", demand)


def cpu_usage(demand: int, pods: Collection[Pod]) -> dict[str, int]:
    """Return the millicores that each pod uses, by key. Only the pods that a kubelet runs and reports have a reading.

    The Ready pods get equal shares, each up to its limit. The others use none.
    """
    share = demand // max(1, sum(pod.ready and not pod.terminating for pod in pods))
    return {
        pod.key: min(share, pod.spec.cpu_limit or share) if pod.ready and not pod.terminating else 0
        for pod in pods
        if pod.phase == "Running" and not pod.is_marked_not_ready
    }
