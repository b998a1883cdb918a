"""These are the shapes of the kinds that keep pods running."""

from collections.abc import Iterator

from kube_model.objects import EMPTY, Obj, dig
from kube_model.schemas.annotations import check_cpu_demand
from kube_model.schemas.common import LABELS, SELECTOR, count, count_or_percent, kind, metadata, status
from kube_model.schemas.pod import BELONGS_IN_TEMPLATE, POD, TEMPLATE
from kube_model.schemas.storage import CLAIM_SPEC
from kube_model.selectors import Selector
from kube_model.shapes import Fields, Partial, Problem, Rule, Shape, integer, one_of


def _check_selector_and_template(spec: Obj) -> Iterator[Problem]:
    selector = Selector.parse(spec["selector"])
    if not selector:
        yield Problem(("selector",), "an empty selector would select every pod. Add the template's labels to it.")
    elif not selector.matches(dig(spec, "template", "metadata", "labels", default=EMPTY)):
        yield Problem(("selector",), f"{selector} does not match the template. Give the template those labels.")
    if spec["template"]["spec"].get("restartPolicy", "Always") != "Always":
        yield Problem(
            ("template", "spec", "restartPolicy"), "this workload's restartPolicy must be Always. Remove the field."
        )


def _check_replication_controller(spec: Obj) -> Iterator[Problem]:
    labels = spec.get("selector") or dig(spec, "template", "metadata", "labels", default=EMPTY)
    return _check_selector_and_template(spec | {"selector": {"matchLabels": labels}})


def _check_rolling_update(rolling: Obj) -> Iterator[Problem]:
    if rolling.get("maxSurge") in (0, "0%") and rolling.get("maxUnavailable") in (0, "0%"):
        yield Problem((), "maxSurge and maxUnavailable are both 0, so no pod could ever be replaced. Raise one.")


def _check_strategy(strategy: Obj) -> Iterator[Problem]:
    if strategy.get("type", "RollingUpdate") != "RollingUpdate" and "rollingUpdate" in strategy:
        yield Problem(("rollingUpdate",), f"this is not allowed with type {strategy['type']}. Remove it.")


def _check_stateful_rolling_update(rolling: Obj) -> Iterator[Problem]:
    if "maxUnavailable" in rolling:
        message = (
            "Kubernetes 1.34 ignores this, since MaxUnavailableStatefulSet is off. Pods are updated one at a time."
        )
        yield Problem(("maxUnavailable",), message, is_warning=True)


def _workload(
    unchecked: str = "",
    *,
    requires: str = "selector template",
    rule: Rule = _check_selector_and_template,
    selector: Shape = SELECTOR,
    **fields: Shape,
) -> Fields:
    spec = Fields(
        unchecked,
        requires=requires,
        closed=False,
        rule=rule,
        misplaced=BELONGS_IN_TEMPLATE,
        selector=selector,
        template=TEMPLATE,
        minReadySeconds=count,
        **fields,
    )
    counts = (
        "replicas readyReplicas availableReplicas updatedReplicas observedGeneration collisionCount currentReplicas"
    )
    return kind(metadata=metadata(annotations=check_cpu_demand), spec=spec, status=status(counts))


def _update_strategy(rolling: Fields, rule: Rule | None = _check_strategy) -> Fields:
    return Fields(rule=rule, type=one_of("RollingUpdate", "OnDelete", may_be_empty=True), rollingUpdate=rolling)


_ROLLING_UPDATE = Fields(rule=_check_rolling_update, maxSurge=count_or_percent, maxUnavailable=count_or_percent)

_RETENTION = one_of("Retain", "Delete", may_be_empty=True)

SHAPES = {
    "Pod": POD,
    "ReplicaSet": _workload(replicas=count),
    "ReplicationController": _workload(
        requires="template", rule=_check_replication_controller, selector=LABELS, replicas=count
    ),
    "StatefulSet": _workload(
        "serviceName",
        revisionHistoryLimit=integer(-(2**31)),
        replicas=count,
        podManagementPolicy=one_of("OrderedReady", "Parallel", may_be_empty=True),
        updateStrategy=_update_strategy(
            Fields(rule=_check_stateful_rolling_update, partition=count, maxUnavailable=count_or_percent)
        ),
        volumeClaimTemplates=[Partial({"metadata": metadata(), "spec": CLAIM_SPEC}, requires="metadata spec")],
        persistentVolumeClaimRetentionPolicy=Fields(whenDeleted=_RETENTION, whenScaled=_RETENTION),
        ordinals=Fields(start=count),
    ),
    "DaemonSet": _workload(revisionHistoryLimit=count, updateStrategy=_update_strategy(_ROLLING_UPDATE, rule=None)),
    "ControllerRevision": Partial({"metadata": metadata(), "revision": integer(0, 2**63 - 1)}, requires="metadata"),
    "Deployment": _workload(
        replicas=count,
        strategy=Fields(
            rule=_check_strategy,
            type=one_of("RollingUpdate", "Recreate", may_be_empty=True),
            rollingUpdate=_ROLLING_UPDATE,
        ),
        revisionHistoryLimit=count,
        progressDeadlineSeconds=integer(1),
        paused=bool,
    ),
}
