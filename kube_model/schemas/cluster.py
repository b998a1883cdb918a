"""Nodes, and the other kinds that shape where pods go."""

from collections.abc import Iterator

from kube_model.objects import Obj
from kube_model.schemas.common import CONDITIONS, TAINT, dns_label, kind, label_key, metadata, quantity
from kube_model.shapes import Fields, Map, Partial, Problem, integer, one_of

HIGHEST_USER_PRIORITY = 1_000_000_000


def _priority_is_a_users(priority_class: Obj) -> Iterator[Problem]:
    name = priority_class["metadata"].get("name", "")
    if priority_class["value"] > HIGHEST_USER_PRIORITY and not name.startswith("system-"):
        yield Problem(("value",), f"only system classes go above {HIGHEST_USER_PRIORITY}. Use a lower value.")


_AMOUNTS = Map(quantity, label_key)

SHAPES = {
    "Namespace": kind("", metadata=metadata(dns_label), spec=dict),
    "Node": kind(
        "",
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
    "PriorityClass": kind(
        "value",
        _priority_is_a_users,
        value=integer(-(2**31)),
        globalDefault=bool,
        description=str,
        preemptionPolicy=one_of("PreemptLowerPriority", "Never"),
    ),
}
