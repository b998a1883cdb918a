"""Defines the rows of the growth table that measure the commands other than `run`."""

import json
from pathlib import Path

from growth_rows import (
    EXPERIMENT,
    OUTPUT,
    RUN,
    RUN_FOLDER,
    Obj,
    Row,
    experiment,
    pod_spec,
    pool,
    smallest_experiment,
    workload,
    write_json,
)
from kube_model.node import HOSTNAME, ZONE
from schedlab.cli import app

OBJECTS = "objects.json"


def write_cluster(size: int) -> None:
    """Write N full nodes, each with the five pods of one Deployment, and three pods that fit nowhere."""
    objects: list[Obj] = []
    for index in range(max(size, 1)):
        node, name = f"node-{index}", f"web-{index}"
        labels = {HOSTNAME: node, ZONE: "abc"[index % 3]}
        status = {"allocatable": {"cpu": "500m", "memory": "8Gi", "pods": "110"}}
        objects.append({**header("Node", node, labels=labels), "status": status})
        objects.append(workload("Deployment", name, replicas=5))
        for number in range(5):
            objects.append({**header("Pod", f"{name}-{number}", labels={"app": name}), "spec": pod_spec(nodeName=node)})
    objects.append({**header("PriorityClass", "high"), "apiVersion": "scheduling.k8s.io/v1", "value": 1000})
    specs = [pod_spec(), pod_spec(priorityClassName="high"), pod_spec(nodeSelector={"disk": "ssd"})]
    objects += [{**header("Pod", f"pending-{number}"), "spec": spec} for number, spec in enumerate(specs)]
    write_json(OBJECTS, {"apiVersion": "v1", "kind": "List", "items": objects})


def header(kind: str, name: str, **metadata: object) -> Obj:
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, **metadata}}


def write_workloads(size: int) -> None:
    """Write ten nodes, and N Deployments that have no pods yet."""
    status = {"allocatable": {"cpu": "32", "memory": "8Gi", "pods": "110"}}
    objects = [{**header("Node", f"node-{index}"), "status": status} for index in range(10)]
    objects += [workload("Deployment", f"web-{index}") for index in range(max(size, 1))]
    write_json(OBJECTS, {"apiVersion": "v1", "kind": "List", "items": objects})


def write_run(size: int) -> None:
    """Run N pods of N/5 Deployments, with a step for every other Deployment and a fault for every tenth node."""
    load = {"name": "web", "deployments": size // 5, "replicas": 5, "requests": {"cpu": "100m"}, "over": "20s"}
    steps: list[Obj] = [{"load": load}]
    for index in range(0, size // 5, 2):
        steps.append({"at": 30 + 100 * index / size, "rollout": {"deployment": f"web-{index}"}})
    for index in range(0, size // 5, 10):
        steps.append({"at": 60, "fault": {"kind": "powerOff", "target": f"node/node-{index}", "for": "90s"}})
    busy = experiment(pool(size // 5), steps, [f"pods.running == {size}", f"pods.deleted >= {size // 2}"])
    run(busy if size else smallest_experiment())


def write_long_run(size: int) -> None:
    """Run N short pods, one after another, on two nodes."""
    arrivals = {"rate": 2, "for": max(size, 1) / 2, "process": "even"}
    load = {"kind": "Pod", "requests": {"cpu": "100m"}, "lifetime": "2s", "arrivals": arrivals}
    run(experiment(pool(2), [{"load": load}], [f"pods.succeeded == {max(size, 1)}"]))


def run(contents: Obj) -> None:
    write_json(EXPERIMENT, contents)
    if status := app(RUN, standalone_mode=False):
        raise SystemExit(status)


def output() -> str:
    return Path(OUTPUT).read_text()


explain = Row(
    "explain",
    "Three pending pods, beside N full nodes, N Deployments and 5N pods",
    200,
    write_cluster,
    ["explain", "-f", OBJECTS],
    lambda size: f"0/{size} nodes are available" in output() and "Preemption would make room" in output(),
)
explain_many = Row(
    "explain-many",
    "A pod of each of N Deployments, on ten nodes",
    300,
    write_workloads,
    ["explain", "-f", OBJECTS, "-o", "json"],
    lambda size: len(json.loads(output())) == size,
)
report = Row(
    "report",
    "A run of N pods, with N/5 nodes and Deployments, rollouts and faults",
    400,
    write_run,
    ["report", RUN_FOLDER, "--no-replay"],
    lambda size: f"web-{size // 5 - 1}" in Path(RUN_FOLDER, "report.html").read_text(),
)
report_long = Row(
    "report-long",
    "A run of N short pods, one after another, on two nodes",
    700,
    write_long_run,
    ["report", RUN_FOLDER, "--no-replay"],
    lambda size: f"load-{size - 1}" in Path(RUN_FOLDER, "report.html").read_text(),
)
export = Row(
    "export",
    "A run like that of `report`",
    600,
    write_run,
    ["export", RUN_FOLDER, "--out", "tables"],
    lambda size: len(Path("tables/pods.csv").read_text().splitlines()) > size,
)
story = Row(
    "story",
    "One Deployment of a run like that of `report`",
    700,
    write_run,
    ["story", RUN_FOLDER, "web-0", "--no-replay"],
    lambda size: "It has had 10 pods" in output(),
)
