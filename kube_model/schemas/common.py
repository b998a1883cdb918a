"""These are the shapes that many kinds share: names, labels, quantities, selectors and metadata."""

import re
from collections.abc import Iterator
from typing import Any

from kube_model import quantity as quantities
from kube_model.kinds import API_VERSIONS, has_known_version
from kube_model.objects import Obj, parse_timestamp
from kube_model.shapes import Fields, Map, Partial, Problem, Rule, Shape, integer, matching, nearest, one_of, text
from kube_model.taints import EFFECTS

_DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_LABEL_NAME = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_ENDS_ADVICE = "beginning and ending with a letter or digit"

dns_name = matching(
    rf"(?=.{{1,253}}$){_DNS_LABEL}(\.{_DNS_LABEL})*",
    "a valid name",
    f"Use up to 253 lower-case letters, digits, - and ., {_ENDS_ADVICE}.",
)
dns_label = matching(
    rf"(?=.{{1,63}}$){_DNS_LABEL}", "a valid name", f"Use up to 63 lower-case letters, digits and -, {_ENDS_ADVICE}."
)
any_name = matching(r"[^/%]{1,253}", "a valid name", "Use up to 253 characters, none of them / or %.")
label_key = matching(
    rf"({_DNS_LABEL}(\.{_DNS_LABEL})*/)?{_LABEL_NAME}",
    "a valid key",
    f"Use up to 63 letters, digits, -, _ and ., {_ENDS_ADVICE}, with an optional prefix such as example.com/.",
)
label_value = matching(
    rf"({_LABEL_NAME})?", "a valid label value", f"Use up to 63 letters, digits, -, _ and ., {_ENDS_ADVICE}."
)
count = integer(0)

_STANDARD_RESOURCES = ("cpu", "memory", "ephemeral-storage", "pods")


def quantity(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError("expected a quantity. Write one such as 2, 500m or 128Mi.")
    if quantities.parse(value) < 0:
        raise ValueError(f"{value} is negative. Use 0 or more.")
    return quantities.canonical(value)


def resource_name(value: Any) -> str:
    name = label_key(value)
    if "/" in name or name in _STANDARD_RESOURCES or name.startswith("hugepages-"):
        return name
    suggestion = nearest(name, _STANDARD_RESOURCES, cutoff=0.6)
    advice = (
        f'Did you mean "{suggestion}"?'
        if suggestion
        else f"An extended resource needs a prefix, as in example.com/{name}."
    )
    raise ValueError(f'"{name}" is not a resource. {advice}')


def moment(value: Any) -> str:
    """Check that `value` is a timestamp with a time zone."""
    try:
        parse_timestamp(text(value))
    except ValueError:
        raise ValueError(f'"{value}" is not a timestamp. Write it like 2026-01-31T12:00:00Z.') from None
    return str(value)


def count_or_percent(value: Any) -> int | str:
    if isinstance(value, str) and re.fullmatch(r"[0-9]{1,9}%", value):
        return value
    if type(value) is float and value.is_integer():
        value = int(value)
    if type(value) is not int or not 0 <= value < 2**31:
        raise ValueError(f'"{value}" is neither a count nor a percentage. Write it like 2 or 25%.')
    return value


def _check_requirement(requirement: Obj) -> Iterator[Problem]:
    operator, values = requirement["operator"], requirement.get("values", [])
    if operator in ("In", "NotIn") and not values:
        yield Problem((), f"{operator} needs values. Add at least one.")
    elif operator in ("Exists", "DoesNotExist") and values:
        yield Problem(("values",), f"{operator} takes no values. Remove them, or use In.")
    elif operator in ("Gt", "Lt") and not (len(values) == 1 and re.fullmatch(r"[+-]?[0-9]{1,18}", values[0])):
        yield Problem(("values",), f'{operator} takes exactly one whole number. Write it like ["4"].')


def _requirement(key: Shape, *operators: str) -> Fields:
    operator = one_of("In", "NotIn", *operators)
    return Fields(requires="key operator", rule=_check_requirement, key=key, operator=operator, values=[str])


LABELS = Map(label_value, label_key, null_is="")
SELECTOR = Fields(matchLabels=LABELS, matchExpressions=[_requirement(label_key, "Exists", "DoesNotExist")])
NODE_REQUIREMENT = _requirement(label_key, "Exists", "DoesNotExist", "Gt", "Lt")
NODE_TERM = Fields(matchExpressions=[NODE_REQUIREMENT], matchFields=[_requirement(one_of("metadata.name"))])
NODE_SELECTOR = Fields(requires="nodeSelectorTerms", nodeSelectorTerms=[NODE_TERM])
TAINT = Fields("timeAdded", requires="key effect", key=label_key, value=label_value, effect=one_of(*EFFECTS))
CONDITIONS = [
    Fields(
        "lastProbeTime lastHeartbeatTime observedGeneration",
        requires="type status",
        closed=False,
        type=str,
        status=str,
        reason=str,
        message=str,
        lastTransitionTime=moment,
        lastUpdateTime=moment,
    )
]
_OWNER = Fields(
    requires="apiVersion kind name uid",
    apiVersion=str,
    kind=str,
    name=str,
    uid=str,
    controller=bool,
    blockOwnerDeletion=bool,
)


def _check_has_name(fields: Obj) -> Iterator[Problem]:
    if not fields.get("name") and not fields.get("generateName"):
        yield Problem((), '"name" is missing. Add it.')


def metadata(name: Shape | None = dns_name, annotations: Rule | None = None) -> Fields:
    """Return the shape of an object's metadata. Pass `name=None` for a template, which needs no name."""
    return Fields(
        "selfLink",
        closed=False,
        rule=_check_has_name if name else None,
        name=name,
        generateName=str,
        namespace=lambda value: value and dns_label(value),
        labels=LABELS,
        annotations=Map(str, rule=annotations),
        uid=str,
        resourceVersion=str,
        generation=int,
        creationTimestamp=moment,
        deletionTimestamp=moment,
        deletionGracePeriodSeconds=int,
        finalizers=[str],
        managedFields=[dict],
        ownerReferences=[_OWNER],
    )


def kind(requires: str = "spec", rule: Rule | None = None, **fields: Shape) -> Fields:
    """Return the shape of a whole object, with its apiVersion, kind, metadata and status."""
    fields = {"metadata": metadata(), "status": status(), **fields}
    return Fields("apiVersion kind", requires=f"metadata {requires}", closed=False, rule=rule, **fields)


def status(counts: str = "", **fields: Shape) -> Partial:
    """Return the shape of a status. `counts` names the fields that are whole numbers, with spaces between them."""
    return Partial({"conditions": CONDITIONS, **dict.fromkeys(counts.split(), count), **fields})


def _check_kind_and_version(obj: Obj) -> Iterator[Problem]:
    kinds_in_version = [name for name, version in API_VERSIONS.items() if version == obj["apiVersion"]]
    if obj["kind"] not in API_VERSIONS and (suggestion := nearest(obj["kind"], kinds_in_version, cutoff=0.85)):
        yield Problem(("kind",), f'{obj["apiVersion"]} has no kind "{obj["kind"]}". Did you mean "{suggestion}"?')
    if not has_known_version(obj) and "." not in obj["apiVersion"]:
        version = API_VERSIONS[obj["kind"]]
        yield Problem(("apiVersion",), f"Kubernetes 1.34 has no {obj['kind']} in {obj['apiVersion']}. Use {version}.")


_API_VERSION = matching(r"([a-z0-9.-]+/)?[a-z0-9]+", "an API version", "Write it like v1 or apps/v1.")
_KIND = matching(r"[A-Za-z][A-Za-z0-9]*", "a kind", "Use only plain letters and digits, as in Deployment.")
TYPE_META = Fields(requires="apiVersion kind", rule=_check_kind_and_version, apiVersion=_API_VERSION, kind=_KIND)
OTHER_KIND = Partial({"metadata": metadata(any_name)}, requires="metadata")
