"""Pods, and the kinds that make them."""

from collections.abc import Iterator

from kube_model.objects import EMPTY, Obj, dig
from kube_model.schemas.common import SELECTOR, count, count_or_percent, kind
from kube_model.schemas.pod import BELONGS_IN_TEMPLATE, POD, TEMPLATE
from kube_model.selectors import Selector
from kube_model.shapes import Fields, Problem, Shape, integer, one_of


def _selects_its_template(spec: Obj) -> Iterator[Problem]:
    selector = Selector.parse(spec["selector"])
    if not selector:
        yield Problem(("selector",), "an empty selector would claim every pod. Name the template's labels in it.")
    elif not selector.matches(dig(spec, "template", "metadata", "labels", default=EMPTY)):
        yield Problem(("selector",), f"{selector} does not match the template. Give the template those labels.")
    if spec["template"]["spec"].get("restartPolicy", "Always") != "Always":
        yield Problem(("template", "spec", "restartPolicy"), "this workload's pods must restart Always. Remove it.")


def _can_make_progress(rolling: Obj) -> Iterator[Problem]:
    if rolling.get("maxSurge") in (0, "0%") and rolling.get("maxUnavailable") in (0, "0%"):
        yield Problem((), "maxSurge and maxUnavailable are both 0, so no pod could ever be replaced. Raise one.")


def _strategy_is_one_thing(strategy: Obj) -> Iterator[Problem]:
    if strategy.get("type", "RollingUpdate") != "RollingUpdate" and "rollingUpdate" in strategy:
        yield Problem(("rollingUpdate",), f"this has no meaning with type {strategy['type']}. Remove it.")


def _workload(others: str = "", **fields: Shape) -> Fields:
    spec = Fields(
        others,
        must="selector template",
        closed=False,
        rule=_selects_its_template,
        elsewhere=BELONGS_IN_TEMPLATE,
        selector=SELECTOR,
        template=TEMPLATE,
        minReadySeconds=count,
        **fields,
    )
    return kind(spec=spec)


_ROLLING = Fields(rule=_can_make_progress, maxSurge=count_or_percent, maxUnavailable=count_or_percent)

SHAPES = {
    "Pod": POD,
    "ReplicaSet": _workload(replicas=count),
    "Deployment": _workload(
        replicas=count,
        strategy=Fields(rule=_strategy_is_one_thing, type=one_of("RollingUpdate", "Recreate"), rollingUpdate=_ROLLING),
        revisionHistoryLimit=count,
        progressDeadlineSeconds=integer(1),
        paused=bool,
    ),
}
