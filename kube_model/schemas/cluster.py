"""These are the shapes of nodes, namespaces, disruption budgets and other kinds that affect where pods go."""

from collections.abc import Iterator

from kube_model.kinds import POD_GROUP
from kube_model.objects import Obj, without
from kube_model.schemas.common import (
    CONDITIONS,
    LABELS,
    SELECTOR,
    TAINT,
    any_name,
    count,
    count_or_percent,
    dns_label,
    kind,
    label_key,
    metadata,
    moment,
    quantity,
    status,
)
from kube_model.schemas.pod import POD_AMOUNTS, TOLERATION
from kube_model.shapes import Fields, Map, Partial, Problem, integer, one_of

MAX_USER_PRIORITY = 1_000_000_000


def _check_user_priority(priority_class: Obj) -> Iterator[Problem]:
    name = priority_class["metadata"].get("name", "")
    if priority_class["value"] > MAX_USER_PRIORITY and not name.startswith("system-"):
        yield Problem(
            ("value",), f"only system priority classes may have a value above {MAX_USER_PRIORITY}. Use a lower value."
        )


_AMOUNTS = Map(quantity, label_key)


def _check_budget(spec: Obj) -> Iterator[Problem]:
    if "minAvailable" in spec and "maxUnavailable" in spec:
        yield Problem((), "minAvailable and maxUnavailable cannot both be set. Keep one.")


def _check_distinct_tolerations(scheduling: Obj) -> Iterator[Problem]:
    tolerations = [without(toleration, "tolerationSeconds") for toleration in scheduling.get("tolerations", ())]
    for index, toleration in enumerate(tolerations):
        if toleration in tolerations[:index]:
            yield Problem(("tolerations", index), "this repeats an earlier toleration. Remove it.")


SHAPES = {
    "Service": kind(requires="", spec=Partial({"selector": LABELS})),
    "PodDisruptionBudget": kind(
        spec=Fields(
            rule=_check_budget,
            selector=SELECTOR,
            minAvailable=count_or_percent,
            maxUnavailable=count_or_percent,
            unhealthyPodEvictionPolicy=one_of("IfHealthyBudget", "AlwaysAllow"),
        ),
        status=status("disruptionsAllowed currentHealthy desiredHealthy observedGeneration", disruptedPods=Map(moment)),
    ),
    "Lease": kind(spec=Partial({"holderIdentity": str, "renewTime": moment, "leaseDurationSeconds": count})),
    "Event": Partial(
        {
            "metadata": metadata(any_name),
            "involvedObject": Map(str),
            "source": Map(str),
            "count": count,
            **dict.fromkeys(["reason", "message", "type"], str),
            **dict.fromkeys(["firstTimestamp", "lastTimestamp", "eventTime"], moment),
        },
        requires="metadata involvedObject",
    ),
    POD_GROUP: kind(spec=Fields(minMember=count, scheduleTimeoutSeconds=count, minResources=_AMOUNTS)),
    "Namespace": kind(requires="", metadata=metadata(dns_label), spec=dict),
    "Node": kind(
        requires="",
        spec=Fields(
            "podCIDR podCIDRs providerID configSource externalID", closed=False, taints=[TAINT], unschedulable=bool
        ),
        status=Partial(
            {
                "capacity": _AMOUNTS,
                "allocatable": _AMOUNTS,
                "conditions": CONDITIONS,
                "images": [Fields(names=[str], sizeBytes=integer(0, 2**50))],
            }
        ),
    ),
    "RuntimeClass": kind(
        requires="handler",
        handler=dns_label,
        overhead=Fields(podFixed=POD_AMOUNTS),
        scheduling=Fields(rule=_check_distinct_tolerations, nodeSelector=LABELS, tolerations=[TOLERATION]),
    ),
    "PriorityClass": kind(
        requires="value",
        rule=_check_user_priority,
        value=integer(-(2**31)),
        globalDefault=bool,
        description=str,
        preemptionPolicy=one_of("PreemptLowerPriority", "Never"),
    ),
}
