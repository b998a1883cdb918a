"""Tells from the stored objects whether a real controller waits for a timer. If so, the run must not end yet."""

from collections.abc import Iterator

from kube_model.api import ApiError, List
from kube_model.client import Client
from kube_model.node import Node
from kube_model.objects import Obj, condition_of, dig, is_terminating, parse_timestamp
from kube_model.pod import Pod
from kube_model.taints import NO_EXECUTE, seconds_tolerated
from schedlab.experiment.model import Experiment

_WORKLOADS = ("ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet")
_KINDS = ("Node", "Pod", "Lease", "Job", "Namespace", *_WORKLOADS)
#: The namespace controller pauses between its attempts. The run waits this long for a namespace to go.
_NAMESPACE_RETRY_S = 60.0


async def controllers_wait_for_timer(client: Client, experiment: Experiment) -> bool:
    try:
        objects = {kind: (await client.call(List(kind))).items for kind in _KINDS}
    except ApiError:
        return False  # The API server is down for good, so nothing can change.
    return any(_running_timers(objects, client.ctx.unix_time(), experiment.kubelet.heartbeat))


def _running_timers(objects: dict[str, list[Obj]], now: float, heartbeat_s: float) -> Iterator[bool]:
    nodes = {obj["metadata"]["name"]: Node(obj) for obj in objects["Node"]}
    for lease in objects["Lease"]:
        node = nodes.get(lease["metadata"]["name"])
        if node and node.ready:  # The grace period of a silent node.
            yield now - parse_timestamp(lease["spec"]["renewTime"]) > heartbeat_s + 1
    if any(node.ready for node in nodes.values()):
        for node in nodes.values():  # The rate limit of NoExecute taints.
            yield not node.ready and not any(taint.effect == NO_EXECUTE for taint in node.taints)
    for pod in map(Pod, objects["Pod"]):
        if pod.node_name and pod.node_name not in nodes:  # Pod GC waits before it believes that a node is gone.
            yield not pod.terminating
        elif pod.node_name and not pod.terminating:
            yield seconds_tolerated(nodes[pod.node_name].taints, pod.spec.tolerations) is not None
    yield from map(_job_waits, objects["Job"])
    for workload in (obj for kind in _WORKLOADS for obj in objects[kind]):  # minReadySeconds.
        status = workload["status"]
        ready = status.get("readyReplicas") or status.get("numberReady", 0)
        yield ready > (status.get("availableReplicas") or status.get("numberAvailable", 0))
    for namespace in filter(is_terminating, objects["Namespace"]):
        yield now - parse_timestamp(namespace["metadata"]["deletionTimestamp"]) < _NAMESPACE_RETRY_S


def _job_waits(job: Obj) -> bool:
    """Return whether a Job waits for its time to live, its deadline, or the backoff after a failed pod."""
    spec = job["spec"]
    if any(condition_of(job, outcome).get("status") == "True" for outcome in ("Complete", "Failed")):
        return "ttlSecondsAfterFinished" in spec
    if spec["suspend"]:
        return False
    return "activeDeadlineSeconds" in spec or bool(dig(job, "status", "failed") and not dig(job, "status", "active"))
