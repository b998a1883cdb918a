"""Defines the rows of the growth table in which the scheduler has many rules to apply.

As in a Helm chart, each selector begins with a label that all the pods have. So that label cannot serve as an index.
"""

from growth_rows import LATER_S, Obj, experiment, kube_object, pod_spec, pool, run_row
from kube_model.node import HOSTNAME, ZONE


def _labels(name: str) -> Obj:
    return {"app.kubernetes.io/component": "server", "app.kubernetes.io/name": name}


def _deployment_and_budget(name: str, replicas: int = 2, **fields: object) -> list[Obj]:
    selector = {"matchLabels": _labels(name)}
    template = {"metadata": {"labels": _labels(name)}, "spec": pod_spec(**fields)}
    spec = {"replicas": replicas, "selector": selector, "template": template}
    return [
        kube_object("apps/v1", "Deployment", name, spec=spec),
        kube_object("policy/v1", "PodDisruptionBudget", name, spec={"maxUnavailable": 1, "selector": selector}),
    ]


def _app_with_rules(name: str, port: int) -> list[Obj]:
    """Return a Deployment with anti-affinity, a spread and a host port, with its budget and its Service."""

    def term(topology_key: str) -> Obj:
        return {"labelSelector": {"matchLabels": _labels(name)}, "topologyKey": topology_key}

    anti_affinity = {"requiredDuringSchedulingIgnoredDuringExecution": [term(HOSTNAME)]}
    return [
        *_deployment_and_budget(
            name,
            affinity={"podAntiAffinity": anti_affinity},
            topologySpreadConstraints=[term(ZONE) | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}],
            containers=[pod_spec()["containers"][0] | {"ports": [{"containerPort": 80, "hostPort": port}]}],
        ),
        kube_object("v1", "Service", name, spec={"selector": _labels(name), "ports": [{"port": 80}]}),
    ]


@run_row(size=50)
def placement_rules(size: int) -> Obj:
    """N Deployments each have anti-affinity, a zone spread, a host port, a Service and a budget."""
    objects = [obj for number in range(size) for obj in _app_with_rules(f"web-{number}", 10_000 + number)]
    return experiment(pool(max(3, size // 4)), [{"apply": objects}], [f"pods.running == {2 * size}"])


@run_row(size=50)
def tenants(size: int) -> Obj:
    """N namespaces each have one Deployment of `placement-rules`, all with the same labels."""
    steps: list[Obj] = [{"apply": [kube_object("v1", "Namespace", f"team-{number}") for number in range(size)]}]
    steps += [{"namespace": f"team-{n}", "apply": _app_with_rules("web", 10_000 + n)} for n in range(size)]
    return experiment(pool(max(3, size // 4)), steps, [f"pods.running == {2 * size}"])


@run_row(size=40)
def preemption_budgets(size: int) -> Obj:
    """N Deployments with budgets fill N nodes, and N/2 pods each preempt one of their pods."""
    half_a_node = [{"name": "app", "image": "app:1", "resources": {"requests": {"cpu": 16}}}]
    low = [obj for number in range(size) for obj in _deployment_and_budget(f"web-{number}", containers=half_a_node)]
    high = [
        kube_object("scheduling.k8s.io/v1", "PriorityClass", "high", value=1000),
        *_deployment_and_budget("urgent", size // 2, containers=half_a_node, priorityClassName="high"),
    ]
    expect = [f"pods.running == {2 * size}", f"evictions.preemption >= {size // 2}"]
    return experiment(pool(size), [{"apply": low}, {"at": LATER_S, "apply": high}], expect)
