"""These shapes validate the arguments of the built-in plugins, and the configuration of extenders."""

import itertools
from collections.abc import Iterator
from typing import Any

from kube_model.duration import parse_duration
from kube_model.objects import Obj, dig
from kube_model.schemas.common import count, label_key
from kube_model.schemas.pod import NODE_AFFINITY, SPREAD_CONSTRAINT
from kube_model.shapes import Fields, Problem, Rule, Shape, integer, matching, one_of
from scheduler_shard.framework.extenders import ExtenderConfig

PERCENT = integer(0, 100)
_VERBS = ("filter", "prioritize", "preempt", "bind")


def _check_utilization_rises(ratio: Obj) -> Iterator[Problem]:
    utilizations = [point.get("utilization", 0) for point in ratio["shape"]]
    if any(left >= right for left, right in itertools.pairwise(utilizations)):
        yield Problem(
            ("shape",), "each point's utilization must be above that of the point before it. Sort the points."
        )


def _check_scoring_strategy(strategy: Obj) -> Iterator[Problem]:
    if (strategy.get("type") == "RequestedToCapacityRatio") != ("requestedToCapacityRatio" in strategy):
        yield Problem(
            (), "type RequestedToCapacityRatio and requestedToCapacityRatio.shape go together. Give both or neither."
        )


def _check_default_constraints(args: Obj) -> Iterator[Problem]:
    if args.get("defaultConstraints") and args.get("defaultingType") != "List":
        yield Problem(("defaultConstraints",), 'default constraints need "defaultingType: List". Add it.')
    for index, constraint in enumerate(args.get("defaultConstraints", ())):
        if "labelSelector" in constraint:
            message = "the selector of a default constraint comes from the pod's Services and owner. Remove this one."
            yield Problem(("defaultConstraints", index, "labelSelector"), message)


def _args(rule: Rule | None = None, **fields: Shape) -> Fields:
    """Return the shape of a plugin's arguments, which may also have `apiVersion` and `kind`."""
    return Fields("apiVersion kind", rule=rule, **fields)


def _warn_if_set(*names: str) -> Rule:
    """Return a rule that warns if any of these fields is set."""

    def rule(args: Obj) -> Iterator[Problem]:
        for name in names:
            if args.get(name):
                yield Problem((name,), "this has no effect in the lab.", is_warning=True)

    return rule


def _check_coscheduling(args: Obj) -> Iterator[Problem]:
    if {"podGroupRejectPercentage", "podGroupRejectThreshold"} <= args.keys():
        yield Problem(("podGroupRejectThreshold",), "this is another name for podGroupRejectPercentage. Remove it.")
    yield from _warn_if_set("podGroupBackoffSeconds")(args)


RESOURCES = [Fields(requires="name", name=label_key, weight=PERCENT)]
SHAPE = [Fields(utilization=PERCENT, score=integer(0, 10))]
RATIO = Fields(requires="shape", rule=_check_utilization_rises, shape=SHAPE, resources=RESOURCES)

ARGS = {
    "NodeResourcesFit": _args(
        ignoredResources=[label_key],
        ignoredResourceGroups=[str],
        scoringStrategy=Fields(
            rule=_check_scoring_strategy,
            type=one_of("LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"),
            resources=RESOURCES,
            requestedToCapacityRatio=Fields(requires="shape", rule=_check_utilization_rises, shape=SHAPE),
        ),
    ),
    "NodeResourcesBalancedAllocation": _args(resources=[Fields(requires="name", name=label_key, weight=integer(0, 1))]),
    "NodeAffinity": _args(addedAffinity=NODE_AFFINITY),
    "PodTopologySpread": _args(
        _check_default_constraints, defaultingType=one_of("System", "List"), defaultConstraints=[SPREAD_CONSTRAINT]
    ),
    "InterPodAffinity": _args(hardPodAffinityWeight=PERCENT, ignorePreferredTermsOfExistingPods=bool),
    "DefaultPreemption": _args(minCandidateNodesPercentage=PERCENT, minCandidateNodesAbsolute=count),
    "VolumeBinding": _args(_warn_if_set("shape"), bindTimeoutSeconds=count, shape=SHAPE),
    "DynamicResources": _args(filterTimeout=None, bindingTimeout=None),
    "Coscheduling": _args(
        _check_coscheduling,
        permitWaitingTimeSeconds=count,
        podGroupBackoffSeconds=count,
        podGroupRejectPercentage=PERCENT,
        podGroupRejectThreshold=PERCENT,
    ),
}
NO_ARGS = _args()


def _check_extender(extender: Obj) -> Iterator[Problem]:
    if extender.get("prioritizeVerb") and not extender.get("weight"):
        yield Problem((), "an extender with a prioritizeVerb needs a weight. Add weight: 1.")
    if not any(extender.get(f"{verb}Verb") for verb in _VERBS):
        yield Problem(
            (), "this extender would never be called. Give it a filterVerb, or another verb.", is_warning=True
        )


def _parse_timeout(value: Any) -> float:
    """Return an extender's httpTimeout in seconds. A Policy gives it as a number of nanoseconds."""
    return value / 1e9 if type(value) is int and value >= 10**6 else parse_duration(value)


EXTENDER = Fields(
    requires="urlPrefix",
    rule=_check_extender,
    urlPrefix=matching(r"https?://[^/\s]+(/\S*)?", "an address", "Write it like http://127.0.0.1:8888/scheduler."),
    filterVerb=str,
    prioritizeVerb=str,
    preemptVerb=str,
    bindVerb=str,
    weight=integer(0, 10**6),
    enableHTTPS=bool,
    enableHttps=bool,
    apiVersion=str,
    tlsConfig=Fields(insecure=bool, caFile=str, caData=str, certFile=str, keyFile=str),
    httpTimeout=_parse_timeout,
    nodeCacheCapable=bool,
    managedResources=[Fields(requires="name", name=label_key, ignoredByScheduler=bool)],
    ignorable=bool,
)


def extender_config(extender: Obj) -> ExtenderConfig:
    """Convert an extender that has passed the shape EXTENDER."""
    tls = extender.get("tlsConfig", {})
    uses_https = extender.get("enableHTTPS") or extender.get("enableHttps")
    if uses_https and not tls.keys() & {"caFile", "caData"}:
        # As in Kubernetes, HTTPS with no certificate authority trusts any certificate.
        tls = tls | {"insecure": True}
    return ExtenderConfig(
        url_prefix=extender["urlPrefix"],
        verbs={verb: path for verb in _VERBS if (path := extender.get(f"{verb}Verb"))},
        weight=extender.get("weight", 1),
        timeout_s=extender.get("httpTimeout") or 5.0,
        node_cache_capable=extender.get("nodeCacheCapable", False),
        managed_resources=[resource["name"] for resource in extender.get("managedResources", ())],
        ignorable=extender.get("ignorable", False),
        tls=tls,
    )


def with_extender_resources(args: dict[str, Obj], extenders: list[Obj]) -> dict[str, Obj]:
    """Return `args`, with NodeResourcesFit set to ignore the resources that an extender marks ignoredByScheduler."""
    managed = [
        resource["name"]
        for extender in extenders
        for resource in extender.get("managedResources", ())
        if resource.get("ignoredByScheduler")
    ]
    if not managed:
        return args
    ignored = [*dig(args, "NodeResourcesFit", "ignoredResources", default=()), *managed]
    return args | {"NodeResourcesFit": args.get("NodeResourcesFit", {}) | {"ignoredResources": ignored}}
