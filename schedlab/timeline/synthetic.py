"""The Deployments of a `load` step."""

from kube_model.objects import Obj
from kube_model.patch import merge
from kube_model.shapes import Path
from schedlab.experiment.steps import Load


def deployment(load: Load, index: int) -> Obj:
    name = f"{load.name}-{index}"
    container = {"name": "app", "image": "app:1", "resources": {"requests": load.requests} if load.requests else {}}
    spec = merge({"containers": [container]}, load.spec)
    given = load.spec.get("containers")
    if given and isinstance(given, list) and isinstance(given[0], dict):
        spec["containers"] = [merge(container, given[0]), *given[1:]]
    metadata = {"labels": load.labels | {"app": name}} | ({"annotations": load.annotations} if load.annotations else {})
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": load.namespace},
        "spec": {
            "replicas": load.replicas,
            "selector": {"matchLabels": {"app": name}},
            "template": {"metadata": metadata, "spec": spec},
            **({"strategy": load.strategy} if load.strategy else {}),
        },
    }


def path_in_step(path: Path) -> Path:
    """Where a field of such a Deployment was written."""
    match path:
        case ("spec", "template", "spec", "containers", 0, "resources", "requests", *rest):
            return "requests", *rest
        case ("spec", "template", "metadata", *rest) | ("spec", "template", *rest) | ("spec", *rest):
            return tuple(rest)
    return ()
