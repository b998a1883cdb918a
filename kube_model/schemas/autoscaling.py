"""This is the shape of a HorizontalPodAutoscaler."""

from collections.abc import Iterator

from kube_model.cpu_usage import is_cpu_metric
from kube_model.kinds import HPA
from kube_model.objects import Obj
from kube_model.quantity import amount
from kube_model.schemas.common import kind, moment, quantity, status
from kube_model.shapes import Fields, Problem, integer, one_of

_SOURCES = ("Resource", "ContainerResource", "Pods", "Object", "External")


def _check_target(target: Obj) -> Iterator[Problem]:
    if ("averageUtilization" in target) == ("averageValue" in target):
        yield Problem((), "a target needs exactly one of averageUtilization and averageValue. Give one.")
    elif "averageValue" in target and not amount("cpu", target["averageValue"]):
        yield Problem(("averageValue",), "the target cannot be 0. Raise it.")


def _check_metric(metric: Obj) -> Iterator[Problem]:
    field = metric["type"][0].lower() + metric["type"][1:]
    if field not in metric:
        yield Problem((), f'"{field}" is missing. Add it.')
    elif not is_cpu_metric(metric):
        message = "the lab has no such metric, and leaves it out. It scales only by the Resource cpu."
        yield Problem((), message, is_warning=True)


def _check_rules(rules: Obj) -> Iterator[Problem]:
    if rules.get("policies") == []:
        yield Problem(("policies",), "the list is empty. Add a policy, or remove the list.")
    if "tolerance" in rules:
        message = "Kubernetes 1.34 ignores this, since HPAConfigurableTolerance is off. The tolerance is 10%."
        yield Problem(("tolerance",), message, is_warning=True)


def _check_bounds(spec: Obj) -> Iterator[Problem]:
    if spec["maxReplicas"] < spec.get("minReplicas", 1):
        yield Problem(("maxReplicas",), f"this must be at least minReplicas, which is {spec['minReplicas']}. Raise it.")


def _check_version(hpa: Obj) -> Iterator[Problem]:
    if "targetCPUUtilizationPercentage" in hpa["spec"] and hpa["apiVersion"] != "autoscaling/v1":
        yield Problem(("spec", "targetCPUUtilizationPercentage"), "only autoscaling/v1 has this. Use metrics.")


_TARGET = Fields(
    "value",
    requires="type",
    rule=_check_target,
    type=one_of("Utilization", "AverageValue", "Value"),
    averageUtilization=integer(1),
    averageValue=quantity,
)
_METRIC = Fields(
    "containerResource pods object external",
    requires="type",
    rule=_check_metric,
    type=one_of(*_SOURCES),
    resource=Fields(requires="name target", name=str, target=_TARGET),
)
_POLICY = Fields(
    requires="type value periodSeconds",
    type=one_of("Pods", "Percent"),
    value=integer(1),
    periodSeconds=integer(1, 1800),
)
_RULES = Fields(
    "tolerance",
    rule=_check_rules,
    stabilizationWindowSeconds=integer(0, 3600),
    selectPolicy=one_of("Max", "Min", "Disabled"),
    policies=[_POLICY],
)

SHAPES = {
    HPA: kind(
        rule=_check_version,
        spec=Fields(
            requires="scaleTargetRef maxReplicas",
            closed=False,
            rule=_check_bounds,
            scaleTargetRef=Fields(requires="kind name", apiVersion=str, kind=str, name=str),
            minReplicas=integer(0),
            maxReplicas=integer(1),
            targetCPUUtilizationPercentage=integer(1),
            metrics=[_METRIC],
            behavior=Fields(scaleUp=_RULES, scaleDown=_RULES),
        ),
        status=status("currentReplicas desiredReplicas", lastScaleTime=moment),
    )
}
