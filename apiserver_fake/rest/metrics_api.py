"""The metrics API serves `kubectl top` and the real HorizontalPodAutoscaler.

A pod uses its share of its workload's CPU demand. Without a demand, kubectl is told the CPU request.
"""

from collections import defaultdict
from collections.abc import Mapping

from aiohttp import web

from apiserver_fake import errors
from apiserver_fake.rest.bodies import json_response
from apiserver_fake.rest.request import RestRequest
from apiserver_fake.rest.resources import METRICS
from kube_model import api
from kube_model.behaviour import used_memory
from kube_model.cpu_usage import METRICS_WINDOW_S, cpu_demand, cpu_usage
from kube_model.kinds import SCALABLE
from kube_model.node import POOL
from kube_model.objects import EMPTY, Obj, controller_of, labels_of, timestamp
from kube_model.pod import Pod
from kube_model.quantity import Resources, add, amounts, format_quantity


async def get_metrics(request: RestRequest, system_memory: Mapping[str, int]) -> web.Response:
    """Respond with PodMetrics or NodeMetrics. `system_memory` is what the daemons on a node of each pool use."""
    objects = (await request.gateway.call(request.list_message())).items
    if request.kind == "Pod":
        cpu = await _cpu_by_pod(request)
        pods = (pod for pod in map(Pod, objects) if pod.key in cpu)
        items = [_metrics_of(request, pod.raw) | {"containers": _container_metrics(pod, cpu[pod.key])} for pod in pods]
    else:
        items = await _node_metrics(request, objects, system_memory)
    kind = f"{request.kind}Metrics"
    if not request.name:
        return json_response({"apiVersion": METRICS, "kind": f"{kind}List", "metadata": {}, "items": items})
    if not items:
        raise errors.not_found(f"{kind}.metrics.k8s.io", request.name)
    return json_response(items[0])


async def _cpu_by_pod(request: RestRequest) -> dict[str, int | None]:
    """Return the CPU use of each pod that has a reading, by key. It is None if the pod's workload has no demand."""

    async def listed(kind: str) -> list[Obj]:
        return list((await request.gateway.call(api.List(kind, request.namespace))).items)

    workloads = {obj["metadata"]["uid"]: obj for kind in SCALABLE for obj in await listed(kind)}
    pods_by_workload = defaultdict(list)
    for pod in map(Pod, await listed("Pod")):
        uid = (pod.controller or EMPTY).get("uid")
        if uid in workloads and (owner := controller_of(workloads[uid])) and owner["uid"] in workloads:
            uid = owner["uid"]
        pods_by_workload[uid].append(pod)
    cpu: dict[str, int | None] = {}
    for uid, pods in pods_by_workload.items():
        if uid in workloads and (demand := cpu_demand(workloads[uid])) is not None:
            cpu |= cpu_usage(demand, pods)
        elif request.gateway.ctx.name != api.CONTROLLERS:  # An autoscaler would take a request for a use of 100%.
            cpu |= {pod.key: None for pod in pods if pod.phase == "Running"}
    return cpu


def _metrics_of(request: RestRequest, obj: Obj) -> Obj:
    """Return the fields that PodMetrics and NodeMetrics have in common."""
    return {
        "apiVersion": METRICS,
        "kind": f"{request.kind}Metrics",
        "metadata": {field: obj["metadata"].get(field) for field in ("name", "namespace", "labels")},
        "timestamp": timestamp(request.gateway.ctx.unix_time()),
        "window": f"{METRICS_WINDOW_S}s",
    }


async def _node_metrics(request: RestRequest, nodes: list[Obj], system_memory: Mapping[str, int]) -> list[Obj]:
    running = await request.gateway.call(api.List("Pod", fields=(("status.phase", True, "Running"),)))
    cpu = await _cpu_by_pod(request)
    pod_usages = defaultdict(list)
    for pod in map(Pod, running.items):
        used_cpu = cpu.get(pod.key, 0)
        usage = {"cpu": pod.requests.get("cpu", 0) if used_cpu is None else used_cpu, "memory": used_memory(pod)}
        pod_usages[pod.node_name].append(usage)
    items = []
    for node in nodes:
        system_usage = {"memory": system_memory.get(labels_of(node).get(POOL, ""), 0)}
        total = add(system_usage, *pod_usages[node["metadata"]["name"]])
        items.append(_metrics_of(request, node) | {"usage": _format_usage(total)})
    return items


def _container_metrics(pod: Pod, cpu: int | None) -> list[Obj]:
    """Return the usage of each container.

    Use is modelled for the pod as a whole, so it is divided in proportion to the containers' requests.
    """
    containers = pod.raw["spec"]["containers"]
    requests = [amounts(container["resources"].get("requests", {})) for container in containers]
    totals = {"memory": used_memory(pod)} | ({} if cpu is None else {"cpu": cpu})
    usages = [dict(request) for request in requests]
    for resource, total in totals.items():
        weights = [request.get(resource, 0) or 1 for request in requests]
        for usage, weight in zip(usages, weights, strict=True):
            usage[resource] = total * weight // sum(weights)
    return [
        {"name": container["name"], "usage": _format_usage(usage)}
        for container, usage in zip(containers, usages, strict=True)
    ]


def _format_usage(used: Resources) -> Obj:
    return {resource: format_quantity(resource, used.get(resource, 0)) for resource in ("cpu", "memory")}
