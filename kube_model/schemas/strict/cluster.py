"""These are the strict checks of nodes, budgets, classes, quotas, limit ranges and storage."""

import itertools
from collections.abc import Iterator

from kube_model import quantity as quantities
from kube_model.objects import EMPTY, Obj, dig
from kube_model.resources import is_extended
from kube_model.schemas.common import label_key
from kube_model.schemas.strict.common import (
    CLAIM_SPEC,
    NODE_SELECTOR,
    SELECTOR,
    SIZE,
    STORAGE,
    TOLERATION,
    all_of,
    at_most_everything,
    check_access_modes,
    distinct,
    repeats,
)
from kube_model.shapes import Map, Partial, Problem, matching

_SYSTEM_CLASSES = ("system-cluster-critical", "system-node-critical")
#: In a limit range, no value of one of these may be above that of a later one.
_BOUNDS = ("min", "defaultRequest", "default", "max")
_COMPUTE_QUOTAS = [f"{prefix}{name}" for prefix in ("", "requests.", "limits.") for name in ("cpu", "memory")]


def _check_whole_counts(amounts: Obj) -> Iterator[Problem]:
    for name, value in amounts.items():
        is_count = name == "pods" or (is_extended(name) and not name.endswith("storage"))
        if is_count and quantities.parse(value).denominator != 1:
            yield Problem((name,), f"{value} is a fraction. Use a whole number.")


def _check_class_name(metadata: Obj) -> Iterator[Problem]:
    name = metadata.get("name", "")
    if name.startswith("system-") and name not in _SYSTEM_CLASSES:
        yield Problem(("name",), 'only Kubernetes has classes whose names begin with "system-". Choose another name.')


def _check_limit(limit: Obj) -> Iterator[Problem]:
    for low, high in itertools.combinations(_BOUNDS, 2):
        for name, value in limit.get(low, EMPTY).items():
            bound = dig(limit, high, name)
            if bound is not None and quantities.parse(value) > quantities.parse(bound):
                yield Problem((low, name), f"{value} is above {high}, which is {bound}. Change one of them.")
    for name, ratio in limit.get("maxLimitRequestRatio", EMPTY).items():
        lowest, highest = (quantities.parse(dig(limit, bound, name, default=0)) for bound in ("min", "max"))
        if quantities.parse(ratio) < 1 or (lowest and highest and quantities.parse(ratio) > highest / lowest):
            yield Problem(("maxLimitRequestRatio", name), f"{ratio} is out of range. Use from 1 up to max over min.")
    if limit["type"] == "Pod" and (limit.get("default") or limit.get("defaultRequest")):
        yield Problem(("type",), "only containers get defaults. Use the type Container.")
    if limit["type"] == "PersistentVolumeClaim" and "storage" not in limit.get("min", EMPTY) | limit.get("max", EMPTY):
        yield Problem((), "a limit on claims needs a min or a max for storage. Add one.")


def _check_scope_requirement(requirement: Obj) -> Iterator[Problem]:
    if requirement["scopeName"] != "PriorityClass" and requirement["operator"] != "Exists":
        yield Problem(("operator",), "only the scope PriorityClass takes this operator. Use Exists.")
    elif (requirement["operator"] in ("In", "NotIn")) != bool(requirement.get("values")):
        yield Problem((), "In and NotIn need values, and the other operators take none. Add or remove them.")


def _check_scopes(spec: Obj) -> Iterator[Problem]:
    selected = [each["scopeName"] for each in dig(spec, "scopeSelector", "matchExpressions", default=())]
    for scopes in (spec.get("scopes", ()), selected):
        for scope in scopes:
            allowed = ["pods"] if scope == "BestEffort" else ["pods", *_COMPUTE_QUOTAS]
            for name in spec.get("hard", ()):
                if name not in allowed and "/" not in name:
                    yield Problem(("hard", name), f"a quota with the scope {scope} cannot limit this. Remove one.")
            if f"Not{scope}" in scopes:
                yield Problem((), f"no pod is both {scope} and Not{scope}. Remove one of the scopes.")


def _check_local_volume(spec: Obj) -> Iterator[Problem]:
    if ("local" in spec or "nodeAffinity" in spec) and not dig(spec, "nodeAffinity", "required"):
        yield Problem((), "the volume does not say which nodes have it. Add nodeAffinity.required.")


def _check_topologies(storage_class: Obj) -> Iterator[Problem]:
    return repeats(map(str, storage_class.get("allowedTopologies", ())), ("allowedTopologies",), "labels")


_COUNTS = Map(None, rule=_check_whole_counts)
_TOPOLOGY = Partial(
    {"matchLabelExpressions": [Partial({}, rule=lambda label: repeats(label["values"], ("values",), "value"))]},
    rule=distinct("matchLabelExpressions", "key"),
)

SHAPES = {
    "Node": Partial(
        {
            "spec": Partial({}, rule=distinct("taints", "key", "effect")),
            "status": Partial({"capacity": _COUNTS, "allocatable": _COUNTS}),
        }
    ),
    "PodDisruptionBudget": Partial(
        {
            "spec": Partial(
                {"selector": SELECTOR, "minAvailable": at_most_everything, "maxUnavailable": at_most_everything}
            )
        }
    ),
    "PriorityClass": Partial({"metadata": Partial({}, rule=_check_class_name)}),
    "RuntimeClass": Partial({"scheduling": Partial({"tolerations": [TOLERATION]})}),
    "LimitRange": Partial(
        {"spec": Partial({"limits": [Partial({}, rule=_check_limit)]}, rule=distinct("limits", "type"))}
    ),
    "ResourceQuota": Partial(
        {
            "spec": Partial(
                {
                    "hard": _COUNTS,
                    "scopeSelector": Partial({"matchExpressions": [Partial({}, rule=_check_scope_requirement)]}),
                },
                rule=_check_scopes,
            )
        }
    ),
    "StorageClass": Partial({"allowedTopologies": [_TOPOLOGY]}, rule=_check_topologies),
    "PersistentVolumeClaim": Partial({"spec": CLAIM_SPEC}),
    "PersistentVolume": Partial(
        {
            "spec": Partial(
                STORAGE | {"capacity": SIZE, "nodeAffinity": Partial({"required": NODE_SELECTOR})},
                rule=all_of(check_access_modes, _check_local_volume),
            )
        }
    ),
    "CSINode": Partial({"spec": Partial({}, rule=distinct("drivers", "name"))}),
}
_DRIVER = Partial(
    {
        "name": matching(
            r"(?i)[a-z0-9]([-.a-z0-9]{0,61}[a-z0-9])?", "a driver's name", "Write it like disk.example.com."
        ),
        "nodeID": str,
    },
    requires="nodeID",
)
MINOR_SHAPES = {
    "StorageClass": Partial({"provisioner": lambda name: label_key(name.lower())}),
    "CSINode": Partial({"spec": Partial({"drivers": [_DRIVER]})}),
}
