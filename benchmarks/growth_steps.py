"""Defines the rows of the growth table that measure the steps of a timeline.

Where a step acts on one object, its row has N steps and N objects. That shows a step that looks at all objects.
"""

from pathlib import Path

from growth_rows import Obj, experiment, pod_spec, pool, run_row, workload

REQUESTS = {"cpu": "100m"}


def pods(count: int, **keys: object) -> Obj:
    return {"load": {"name": "web", "replicas": count, "requests": REQUESTS, **keys}}


def deployments(count: int, replicas: int = 1) -> Obj:
    return pods(replicas, deployments=count)


def one_pod_on_each_node(count: int) -> Obj:
    return {"load": {"name": "web", "replicas": count, "requests": {"cpu": 20}}}


def on_each_node(count: int, action: str, at: float, **keys: object) -> list[Obj]:
    return [{"at": at, action: {"target": f"node/node-{index}", **keys}} for index in range(count)]


@run_row(size=80)
def apply(size: int) -> Obj:
    """N steps, each with a Deployment and its ConfigMap."""
    steps = []
    for index in range(size):
        name = f"web-{index}"
        config = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"mode": "fast"}}
        volumes = [{"name": "config", "configMap": {"name": name}}]
        steps.append({"at": index / 100, "apply": [config, workload("Deployment", name, {"volumes": volumes})]})
    return experiment(pool(size // 10), steps, [f"pods.running == {size}"])


@run_row(size=100)
def load(size: int) -> Obj:
    """N Deployments, in N/10 namespaces."""
    steps = [pods(1, deployments=size, namespaces=size // 10, over="10s")]
    return experiment(pool(size // 10), steps, [f"pods.running == {size}"])


@run_row(size=120)
def arrivals(size: int) -> Obj:
    """N Pods, Jobs and Deployments with lifetimes, half of them on a Poisson ramp."""
    shapes = {"mix": [{"kind": kind} for kind in ("Pod", "Job", "Deployment")], "lifetime": {"uniform": ["20s", "40s"]}}
    steps = [
        pods(1, name="even", arrivals={"rate": size / 60, "for": "30s", "process": "even"}, **shapes),
        pods(1, name="ramp", arrivals={"rate": 0, "rampTo": size / 30, "for": "30s"}, **shapes),
    ]
    expect = [f"loads.even.submitted == {size // 2}", f"binds.ok >= {size * 0.8}", "pods.running == 0"]
    return experiment(pool(size // 10), steps, expect)


@run_row(size=200)
def replay(size: int) -> Obj:
    """N pods of a CSV file and a sample of N from an openb file, on N/10 nodes."""
    nodes = [f"node-{index},32000,131072,8,V100" for index in range(size // 10)]
    openb = [f"gpu-{index},100,128,1,100,{index / size * 30:.0f},60" for index in range(size // 2)]
    plain = [f"{index / size * 30:.2f},40,100m,128Mi,{index % 3},app=web-{index % 7}" for index in range(size)]
    for name, header, lines in (
        ("nodes.csv", "sn,cpu_milli,memory_mib,gpu,model", nodes),
        ("openb.csv", "name,cpu_milli,memory_mib,num_gpu,gpu_milli,creation_time,deletion_time", openb),
        ("plain.csv", "time,duration,cpu,memory,priority,labels", plain),
    ):
        Path(name).write_text("\n".join([header, *lines]))
    sample = {"resource": "schedlab/gpu-milli", "percent": 12.5}
    keys = {"gpuShares": True, "shuffle": True, "shuffleNodes": True, "sample": sample, "rate": size / 30}
    steps = [
        {"replay": {"nodes": "nodes.csv", "pods": "openb.csv", **keys}},
        {"replay": {"format": "csv", "pods": "plain.csv"}},
    ]
    return experiment([], steps, [f"pods.succeeded == {size}", f"pods.deleted == {size}"])


@run_row(size=70)
def scale(size: int) -> Obj:
    """N steps, each for one of N Deployments."""
    steps = [{"at": 10, "scale": {"deployment": f"web-{index}", "replicas": 2}} for index in range(size)]
    return experiment(pool(size // 10), [deployments(size), *steps], [f"pods.running == {2 * size}"])


@run_row(size=50)
def rollout(size: int) -> Obj:
    """N named steps, each for one of N Deployments."""
    steps = [{"at": 10, "name": f"r{index}", "rollout": {"deployment": f"web-{index}"}} for index in range(size)]
    expect = [f"pods.running == {size}", f"pods.deleted == {size}", "steps.*.finished == 1"]
    return experiment(pool(size // 10), [deployments(size), *steps], expect)


@run_row(size=50)
def demand(size: int) -> Obj:
    """N steps, each for one of N Deployments with an autoscaler."""
    autoscalers = [
        {
            "apiVersion": "autoscaling/v2",
            "kind": "HorizontalPodAutoscaler",
            "metadata": {"name": f"web-{index}"},
            "spec": {
                "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": f"web-{index}"},
                "maxReplicas": 2,
            },
        }
        for index in range(size)
    ]
    steps = [{"at": 10, "demand": {"deployment": f"web-{index}", "cpu": 1}} for index in range(size)]
    timeline = [deployments(size), {"apply": autoscalers}, *steps]
    return experiment(pool(size // 10), timeline, [f"pods.running == {2 * size}"], duration="1m")


@run_row(size=100)
def resize_pod(size: int) -> Obj:
    """N steps, each for the pod of one of N StatefulSets."""
    sets = [workload("StatefulSet", f"db{index:04}", serviceName="db") for index in range(size)]
    steps = [{"at": 10, "resizePod": {"pod": f"db{index:04}-0", "requests": {"cpu": "1600m"}}} for index in range(size)]
    return experiment(pool(size // 10), [{"apply": sets}, *steps], ["allocation.cpu.end == 0.5", "refusals == 0"])


@run_row(size=100)
def delete(size: int) -> Obj:
    """N steps, each for one of N Deployments."""
    steps = [{"at": 10, "delete": {"kind": "deployment", "name": f"web-{index}"}} for index in range(size)]
    return experiment(pool(size // 10), [deployments(size), *steps], [f"pods.deleted == {size}"])


@run_row(size=100)
def taint(size: int) -> Obj:
    """N steps, each of which evicts the pod of one of N nodes."""
    steps = [one_pod_on_each_node(size), *on_each_node(size, "taint", 20, taint="repair=true:NoExecute")]
    return experiment(pool(size), steps, [f"evictions.taint == {size}"], duration="1m")


@run_row(size=150)
def untaint(size: int) -> Obj:
    """N steps, each of which frees one of N nodes for a pending pod."""
    steps = [one_pod_on_each_node(size), *on_each_node(size, "untaint", 20, taint="repair")]
    nodes = pool(size, taints=["repair=true:NoSchedule"])
    return experiment(nodes, steps, [f"pods.running == {size}"])


@run_row(size=200)
def label(size: int) -> Obj:
    """N steps, each for one of N nodes, and then N pods that need the label."""
    steps = on_each_node(size, "label", 0, labels={"disk": "ssd"})
    steps.append({"at": 20, **pods(size, spec={"nodeSelector": {"disk": "ssd"}})})
    return experiment(pool(size), steps, [f"pods.running == {size}"])


@run_row(size=200)
def cordon(size: int) -> Obj:
    """N steps, each for one of N nodes with a pod."""
    steps = [pods(size), *on_each_node(size, "cordon", 20), {"at": 60, **pods(1, name="late")}]
    return experiment(pool(size), steps, [f"pods.running == {size}", "pods.unscheduled == 1"], duration="70s")


@run_row(size=150)
def uncordon(size: int) -> Obj:
    """N steps, each for one of N cordoned nodes, and then a pod for each."""
    steps = [{"cordon": {"target": "pool/node"}}, *on_each_node(size, "uncordon", 10)]
    steps.append({"at": 40, **one_pod_on_each_node(size)})
    return experiment(pool(size), steps, [f"pods.running == {size}"])


@run_row(size=200)
def drain(size: int) -> Obj:
    """One of three zones, with N pods on N/5 nodes."""
    steps = [pods(size), {"at": 10, "name": "drain", "drain": {"target": "zone/a"}}]
    expect = [f"pods.running == {size}", "pods.byZone.a == 0", f"evictions.api >= {size // 4}"]
    return experiment(pool(size // 5), steps, expect)


@run_row(size=120)
def resize(size: int) -> Obj:
    """A pool grows to N nodes, gets N pods, and shrinks by half."""
    steps = [
        {"resize": {"pool": "node", "count": size, "delay": "30s"}},
        {"at": 60, **pods(size)},
        {"at": 70, "resize": {"pool": "node", "count": size // 2}},
    ]
    return experiment(pool(1), steps, [f"nodes.ready == {size // 2}", f"pods.running == {size}"])


@run_row(size=50)
def upgrade(size: int) -> Obj:
    """A pool of N nodes with 2N pods, one node at a time."""
    steps = [pods(2 * size), {"at": 10, "name": "upgrade", "upgrade": {"pool": "node", "delay": "10s"}}]
    expect = [f"pods.running == {2 * size}", f"evictions.api >= {2 * size}", "steps.upgrade.finished == 1"]
    return experiment(pool(size), steps, expect)


@run_row(size=80)
def reclaim(size: int) -> Obj:
    """N steps, each for one of 2N nodes with a pod."""
    steps = [pods(2 * size), *on_each_node(size, "reclaim", 10, notice="30s")]
    expect = [f"nodes.ready == {size}", f"pods.running == {2 * size}", f"evictions.api >= {size // 2}"]
    return experiment(pool(2 * size), steps, expect)


@run_row(size=100)
def fault(size: int) -> Obj:
    """N overlapping faults of six kinds, each on one of N nodes with a pod."""
    kinds = ["crash", "partition", "powerOff", "pause", "pressure", "watchLag"]
    steps = [pods(size)]
    for index in range(size):
        kind = kinds[index % len(kinds)]
        keys = {"lag": "1s"} if kind == "watchLag" else {"for": "90s"}
        steps.append({"at": 10 + 10 * index / size, "fault": {"kind": kind, "target": f"node/node-{index}", **keys}})
    expect = [f"nodes.wentNotReady >= {size // 2}", f"nodes.ready == {size}", f"pods.running == {size}"]
    return experiment(pool(size), steps, expect)


@run_row(size=150)
def heal(size: int) -> Obj:
    """N steps, each of which ends the fault of one of N nodes."""
    steps: list[Obj] = []
    for index in range(size):
        steps += [
            {"name": f"f{index}", "fault": {"kind": "partition", "target": f"node/node-{index}"}},
            {"at": 90, "heal": f"f{index}"},
            {"after": f"f{index}", "label": {"target": f"node/node-{index}", "labels": {"healed": "true"}}},
        ]
    return experiment(pool(size), steps, [f"nodes.wentNotReady == {size}", f"nodes.ready == {size}"])


@run_row(size=120)
def expect(size: int) -> Obj:
    """N steps, each about one of N Deployments."""
    steps = [
        {"at": 10 + index / 10, "expect": [f"workloads.default/web-{index}.serving == 1"]} for index in range(size)
    ]
    return experiment(pool(size // 10), [deployments(size), *steps], [f"pods.running == {size}"])


@run_row(size=200)
def after(size: int) -> Obj:
    """N steps that each create a Pod and wait for the step below them."""
    steps = []
    for index in range(size):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": f"pod-{index}"}, "spec": pod_spec()}
        steps.append({"name": f"s{index}", "apply": [pod]} | ({"after": f"s{index - 1}"} if index else {}))
    return experiment(pool(size // 10), steps[::-1], [f"pods.running == {size}"])
