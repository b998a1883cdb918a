"""This is the shape of a pod. Fields that affect scheduling are checked in full, and the others only by name."""

from collections import Counter
from collections.abc import Iterator

from kube_model import quantity as quantities
from kube_model.behaviour import RUN_FOR
from kube_model.objects import Obj, dig
from kube_model.pod import PREFERRED, REQUIRED
from kube_model.resize import RESIZABLE
from kube_model.resources import is_extended
from kube_model.schemas.annotations import check_annotations
from kube_model.schemas.common import (
    CONDITIONS,
    LABELS,
    NODE_SELECTOR,
    NODE_TERM,
    SELECTOR,
    count,
    dns_label,
    dns_name,
    kind,
    label_key,
    metadata,
    moment,
    quantity,
    resource_name,
)
from kube_model.schemas.storage import CLAIM_SPEC
from kube_model.shapes import Fields, Map, Partial, Problem, integer, one_of
from kube_model.taints import EFFECTS, NO_EXECUTE


def _check_amounts(amounts: Obj) -> Iterator[Problem]:
    """Reject the amounts that a pod cannot have, and warn about those that probably have the wrong unit."""
    for resource, value in amounts.items():
        size = quantities.parse(value)
        if resource == "pods":
            yield Problem((resource,), "a pod cannot request or limit the resource pods. Remove it.")
        elif is_extended(resource) and size.denominator != 1:
            yield Problem(
                (resource,), f"{value} is a fraction, but an extended resource cannot be divided. Use a whole number."
            )
        elif resource in ("memory", "ephemeral-storage") and 0 < size < 2**17:
            suggestion = f"{value.removesuffix('m')}Mi" if value[-1] == "m" or value.isdigit() else "a larger unit"
            yield Problem(
                (resource,), f"{value} is only {float(size):g} bytes. Did you mean {suggestion}?", is_warning=True
            )
        elif resource == "cpu" and value.endswith(("i", "M", "G")):
            yield Problem(
                (resource,), f"{value} is {float(size):g} cores. For millicores, use the suffix m.", is_warning=True
            )


def _check_requests_within_limits(resources: Obj) -> Iterator[Problem]:
    for resource, request in resources.get("requests", {}).items():
        limit = dig(resources, "limits", resource)
        if limit is not None and quantities.parse(request) > quantities.parse(limit):
            yield Problem(
                ("requests", resource), f"{request} is above the limit of {limit}. Lower it, or raise the limit."
            )


def _check_toleration(toleration: Obj) -> Iterator[Problem]:
    exists = toleration.get("operator") == "Exists"
    if exists and toleration.get("value"):
        yield Problem(("value",), "Exists takes no value. Remove it, or use Equal.")
    if not exists and not toleration.get("key"):
        yield Problem((), 'a toleration without a key matches every taint, and must say "operator: Exists".')
    if "tolerationSeconds" in toleration and toleration.get("effect") != NO_EXECUTE:
        yield Problem(("tolerationSeconds",), 'this works only with the effect NoExecute. Add "effect: NoExecute".')


def _check_spread_constraint(constraint: Obj) -> Iterator[Problem]:
    if "minDomains" in constraint and constraint["whenUnsatisfiable"] != "DoNotSchedule":
        yield Problem(("minDomains",), "this works only with DoNotSchedule. Remove it.")


def _check_resize_policies(spec: Obj) -> Iterator[Problem]:
    for field in ("containers", "initContainers"):
        for index, container in enumerate(spec.get(field, ())):
            policies = container.get("resizePolicy", ())
            path = (field, index, "resizePolicy")
            if len({policy["resourceName"] for policy in policies}) < len(policies):
                yield Problem(path, "a resource has two policies. Keep one.")
            restarts = any(policy["restartPolicy"] == "RestartContainer" for policy in policies)
            if restarts and spec.get("restartPolicy") == "Never":
                yield Problem(path, "a pod whose restartPolicy is Never cannot restart for a resize. Use NotRequired.")


def _check_spec(spec: Obj) -> Iterator[Problem]:
    names = Counter(container["name"] for container in [*spec["containers"], *spec.get("initContainers", ())])
    for name, uses in names.items():
        if uses > 1:
            yield Problem(("containers",), f'{uses} containers are named "{name}". Give each its own name.')
    yield from _check_resize_policies(spec)
    if spec.get("nodeName") and spec.get("schedulingGates"):
        yield Problem(
            ("nodeName",), "a pod with scheduling gates cannot have a node yet. Remove nodeName or the gates."
        )


def _check_can_finish(pod: Obj) -> Iterator[Problem]:
    if dig(pod, "metadata", "annotations", RUN_FOR) and pod["spec"].get("restartPolicy", "Always") == "Always":
        message = (
            'the container will be restarted each time it exits. For the pod to finish, set "restartPolicy: Never".'
        )
        yield Problem(("metadata", "annotations", RUN_FOR), message, is_warning=True)


POD_AMOUNTS = Map(quantity, key=resource_name, rule=_check_amounts)
_RESOURCES = Fields(
    "claims",
    rule=_check_requests_within_limits,
    misplaced=dict.fromkeys(["cpu", "memory"], "resources.requests or resources.limits"),
    requests=POD_AMOUNTS,
    limits=POD_AMOUNTS,
)
_PORT = Fields(
    "name",
    requires="containerPort",
    closed=False,
    containerPort=integer(1, 65535),
    hostPort=integer(0, 65535),
    hostIP=str,
    protocol=one_of("TCP", "UDP", "SCTP", ""),
)
_PLACEMENT_FIELDS = (
    "nodeSelector nodeName affinity tolerations topologySpreadConstraints priorityClassName schedulerName "
    "schedulingGates".split()
)
_PROBE = Partial({"initialDelaySeconds": count})
_CONTAINER = Fields(
    "command args workingDir envFrom env restartPolicyRules volumeMounts volumeDevices livenessProbe "
    "lifecycle terminationMessagePath terminationMessagePolicy imagePullPolicy "
    "securityContext stdin stdinOnce tty",
    requires="name",
    closed=False,
    misplaced=dict.fromkeys(_PLACEMENT_FIELDS, "the pod's spec, beside containers")
    | dict.fromkeys(["requests", "limits"], "the container's resources"),
    name=dns_label,
    image=str,
    ports=[_PORT],
    readinessProbe=_PROBE,
    startupProbe=_PROBE,
    resources=_RESOURCES,
    resizePolicy=[
        Fields(
            requires="resourceName restartPolicy",
            resourceName=one_of(*RESIZABLE),
            restartPolicy=one_of("NotRequired", "RestartContainer"),
        )
    ],
    restartPolicy=one_of("Always", "Never", "OnFailure"),
)
TOLERATION = Fields(
    rule=_check_toleration,
    key=str,
    operator=one_of("Equal", "Exists", ""),
    value=str,
    effect=one_of(*EFFECTS, ""),
    tolerationSeconds=integer(-(2**63), 2**63 - 1),
)
_POD_TERM = Fields(
    requires="topologyKey",
    topologyKey=label_key,
    labelSelector=SELECTOR,
    namespaces=[str],
    namespaceSelector=SELECTOR,
    matchLabelKeys=[label_key],
    mismatchLabelKeys=[label_key],
)
_POD_AFFINITY = Fields()
_POD_AFFINITY.fields = {
    REQUIRED: [_POD_TERM],
    PREFERRED: [Fields(requires="weight podAffinityTerm", weight=integer(1, 100), podAffinityTerm=_POD_TERM)],
}
NODE_AFFINITY = Fields()
NODE_AFFINITY.fields = {
    REQUIRED: NODE_SELECTOR,
    PREFERRED: [Fields(requires="weight preference", weight=integer(1, 100), preference=NODE_TERM)],
}
SPREAD_CONSTRAINT = Fields(
    requires="maxSkew topologyKey whenUnsatisfiable",
    rule=_check_spread_constraint,
    maxSkew=integer(1),
    topologyKey=label_key,
    whenUnsatisfiable=one_of("DoNotSchedule", "ScheduleAnyway"),
    labelSelector=SELECTOR,
    minDomains=integer(1),
    nodeAffinityPolicy=one_of("Honor", "Ignore"),
    nodeTaintsPolicy=one_of("Honor", "Ignore"),
    matchLabelKeys=[label_key],
)
_VOLUME = Partial(
    {
        "name": str,
        "persistentVolumeClaim": Fields(requires="claimName", claimName=str, readOnly=bool),
        "ephemeral": Partial(
            {"volumeClaimTemplate": Partial({"spec": CLAIM_SPEC}, requires="spec")}, requires="volumeClaimTemplate"
        ),
        "gcePersistentDisk": Partial({"pdName": str}, requires="pdName"),
        "awsElasticBlockStore": Partial({"volumeID": str}, requires="volumeID"),
        "azureDisk": Partial({"diskName": str}, requires="diskName"),
        "iscsi": Partial({"iqn": str}, requires="iqn"),
        "rbd": Partial({"monitors": [str], "image": str, "pool": str}, requires="monitors image"),
    },
    requires="name",
)
SPEC = Fields(
    "ephemeralContainers dnsPolicy serviceAccountName serviceAccount automountServiceAccountToken hostPID hostIPC "
    "shareProcessNamespace securityContext imagePullSecrets hostname subdomain hostAliases dnsConfig readinessGates "
    "enableServiceLinks setHostnameAsFQDN os hostUsers resourceClaims hostnameOverride",
    requires="containers",
    closed=False,
    rule=_check_spec,
    misplaced=dict.fromkeys(["nodeAffinity", "podAffinity", "podAntiAffinity"], "affinity")
    | dict.fromkeys(["requests", "limits"], "a container's resources"),
    containers=[_CONTAINER],
    initContainers=[_CONTAINER],
    volumes=[_VOLUME],
    restartPolicy=one_of("Always", "OnFailure", "Never", may_be_empty=True),
    terminationGracePeriodSeconds=count,
    activeDeadlineSeconds=integer(1),
    hostNetwork=bool,
    nodeName=str,
    nodeSelector=LABELS,
    affinity=Fields(nodeAffinity=NODE_AFFINITY, podAffinity=_POD_AFFINITY, podAntiAffinity=_POD_AFFINITY),
    tolerations=[TOLERATION],
    topologySpreadConstraints=[SPREAD_CONSTRAINT],
    schedulerName=str,
    schedulingGates=[Fields(requires="name", name=label_key)],
    priorityClassName=str,
    runtimeClassName=dns_name,
    priority=integer(-(2**31)),
    preemptionPolicy=one_of("PreemptLowerPriority", "Never"),
    overhead=POD_AMOUNTS,
    resources=_RESOURCES,
)
#: Users often put these fields in a workload's spec by mistake. They belong in its pod template.
BELONGS_IN_TEMPLATE = dict.fromkeys([*_PLACEMENT_FIELDS, "containers", "resources"], "spec.template.spec")
TEMPLATE = Fields(
    requires="spec",
    closed=False,
    rule=_check_can_finish,
    misplaced=BELONGS_IN_TEMPLATE,
    metadata=metadata(name=None, annotations=check_annotations),
    spec=SPEC,
)
_REPORTED_AMOUNTS = Map(quantity, key=resource_name)
_CONTAINER_STATUS = Partial(
    {
        "name": str,
        "restartCount": count,
        "allocatedResources": _REPORTED_AMOUNTS,
        "resources": Partial({"requests": _REPORTED_AMOUNTS, "limits": _REPORTED_AMOUNTS}),
    }
)
_STATUS = Partial(
    {
        "phase": one_of("Pending", "Running", "Succeeded", "Failed", "Unknown"),
        "conditions": CONDITIONS,
        "startTime": moment,
        "nominatedNodeName": str,
        "reason": str,
        "containerStatuses": [_CONTAINER_STATUS],
        "initContainerStatuses": [_CONTAINER_STATUS],
    }
)
POD = kind(rule=_check_can_finish, metadata=metadata(annotations=check_annotations), spec=SPEC, status=_STATUS)
POD.misplaced = dict.fromkeys([*_PLACEMENT_FIELDS, "containers"], "spec")
