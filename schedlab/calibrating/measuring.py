"""Takes one round of measurements on a new control plane."""

import contextlib
import json
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from kube_model.objects import Obj
from schedlab.calibrating.plane import Plane, metric_total
from schedlab.real.binaries import CONTROLLER_MANAGER, SCHEDULER

_PODS = "/api/v1/namespaces/default/pods"
_DEPLOYMENTS = "/apis/apps/v1/namespaces/default/deployments"
_BOUND_LINE = "Successfully bound pod"
_WRITE_VERBS = ("POST", "PUT", "PATCH", "APPLY", "DELETE")
_BIND_TIMEOUT_S = 90.0


class Size(NamedTuple):
    """This says how much work a round does."""

    nodes: int = 100
    pods: int = 1500
    gets: int = 1500
    lists: int = 30
    patches: int = 200
    watchers: int = 50


@dataclass(frozen=True)
class Round:
    #: The time until the last pod of the Deployment was bound, and what the API server served in that time.
    busy_s: float
    writes: float
    reads: float
    watch_events: float
    #: The median time of a write when the server has nothing else to do.
    lone_write_s: float
    #: These are CPU times of the API server and etcd together.
    read_s: float
    list_item_s: float
    watch_event_s: float

    @property
    def parallel_writes(self) -> float:
        """Return how many writes the server works on at once, by Little's law."""
        return self.writes / self.busy_s * self.lone_write_s

    def write_s(self, workers: int) -> float:
        """Return the workers' time for one write: all their time that reads and watch events do not explain."""
        others_s = self.reads * self.read_s + self.watch_events * self.watch_event_s
        all_s = workers * self.busy_s
        # The other two costs are small. If they seem to explain most of the time, their measurement was disturbed.
        return (all_s - min(others_s, all_s / 2)) / self.writes


def measure_round(plane: Plane, size: Size) -> Round:
    for index in range(size.nodes):
        plane.call("POST", "/api/v1/nodes", _node(index))
    plane.start_scheduler_and_controllers()
    _bind_deployment(plane, "first", 1)  # When this pod is bound, both components are ready.
    before = plane.metrics_text()
    busy_s = _bind_deployment(plane, "load", size.pods)
    after = plane.metrics_text()
    plane.stop(SCHEDULER, CONTROLLER_MANAGER)

    def increase(name: str, where: Callable[[dict[str, str]], bool]) -> float:
        return metric_total(after, name, where) - metric_total(before, name, where)

    plane.call("POST", _PODS, {"metadata": {"name": "probe"}, "spec": _POD_SPEC})
    scrape_s = _cpu_seconds_of(plane, lambda: None, times=0)
    read_s = (_cpu_seconds_of(plane, lambda: plane.call("GET", f"{_PODS}/probe"), size.gets) - scrape_s) / size.gets
    list_s = (_cpu_seconds_of(plane, lambda: plane.call("GET", _PODS), size.lists) - scrape_s) / size.lists
    lone_write_s, watch_event_s = _measure_patches(plane, size)
    return Round(
        busy_s=busy_s,
        writes=increase("apiserver_request_total", lambda labels: labels["verb"] in _WRITE_VERBS),
        reads=increase("apiserver_request_total", lambda labels: labels["verb"] in ("GET", "LIST")),
        watch_events=increase("apiserver_watch_events_total", lambda labels: True),
        lone_write_s=lone_write_s,
        read_s=max(0.0, read_s),
        list_item_s=max(0.0, list_s - read_s) / size.pods,
        watch_event_s=max(0.0, watch_event_s),
    )


def _bind_deployment(plane: Plane, name: str, replicas: int) -> float:
    """Create a Deployment, and return the time until its last pod is bound."""
    unbound = replicas

    def all_are_bound() -> bool:
        nonlocal unbound
        unbound -= sum(_BOUND_LINE in line for line in plane.processes[SCHEDULER].new_lines())
        return unbound <= 0

    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": _POD_SPEC}
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    began = time.monotonic()
    plane.call("POST", _DEPLOYMENTS, {"metadata": {"name": name}, "spec": spec})
    plane.wait_until(all_are_bound, f"{replicas:,} pods to be bound", _BIND_TIMEOUT_S)
    return time.monotonic() - began


def _measure_patches(plane: Plane, size: Size) -> tuple[float, float]:
    """Patch a pod without watchers and then with them. Return the time of one patch, and the CPU time of one event."""
    times: list[float] = []

    def patch() -> None:
        began = time.monotonic()
        plane.call("PATCH", f"{_PODS}/probe", {"metadata": {"annotations": {"count": str(len(times))}}})
        times.append(time.monotonic() - began)

    unwatched_s = _cpu_seconds_of(plane, patch, size.patches)
    lone_write_s = statistics.median(times)
    probe = json.loads(plane.call("GET", f"{_PODS}/probe", accept="application/json"))
    watch = f"{_PODS}?watch=true&resourceVersion={probe['metadata']['resourceVersion']}"
    with contextlib.ExitStack() as watchers:
        # Nothing reads the events. There are so few that they fit in the buffers of the sockets.
        for _ in range(size.watchers):
            connection = watchers.enter_context(contextlib.closing(plane.connect()))
            connection.request("GET", watch, headers=plane.headers())
            watchers.enter_context(connection.getresponse())
        watched_s = _cpu_seconds_of(plane, patch, size.patches)
    return lone_write_s, (watched_s - unwatched_s) / (size.patches * size.watchers)


def _cpu_seconds_of(plane: Plane, action: Callable[[], object], times: int) -> float:
    before = plane.cpu_seconds()
    for _ in range(times):
        action()
    return plane.cpu_seconds() - before


def _node(index: int) -> Obj:
    name = f"node-{index}"
    resources = {"cpu": "16", "memory": "64Gi", "pods": "110"}
    return {
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}},
        "status": {"capacity": resources, "allocatable": resources},
    }


_POD_SPEC = {"containers": [{"name": "app", "image": "app:1", "resources": {"requests": {"cpu": "100m"}}}]}
