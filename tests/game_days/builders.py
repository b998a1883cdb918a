from tests.lab import apply, thing


def load(replicas, cpu="100m", at=0, name="web", **more):
    return {"at": at, "load": {"name": name, "replicas": replicas, "requests": {"cpu": cpu}, **more}}


def fault(at, kind, target, lasts=None, name=None, **more):
    return {"at": at, "name": name, "fault": {"kind": kind, "target": target, "for": lasts, **more}}


def budget(**spec):
    selector = {"matchLabels": {"app": "web-0"}}
    return apply(0, thing("policy/v1", "PodDisruptionBudget", "web", spec={"selector": selector, **spec}))


def web(run):
    return run["workloads"]["default/web-0"]


def answer(run):
    return " ".join(line["text"] for line in run["answer"])
