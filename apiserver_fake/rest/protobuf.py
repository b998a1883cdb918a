"""This module decodes protobuf bodies. `kubectl create` and Go clients send them, and do not fall back to JSON.

Only the fields below are known. A body that sets any other field is refused, so that no data is lost silently.
"""

import base64
import time
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from apiserver_fake.errors import bad_request
from kube_model.api import ApiError
from kube_model.objects import Obj

MAGIC = b"k8s\0"

#: Each field is written `number:name:type`. The default type is text, and a type with a capital letter is a message.
#: Before a type, [] marks a list, {} marks a map, and ? marks a field that is kept even if it is zero.
#: A field with the name - is ignored.
_MESSAGES = {
    "Envelope": "1:type:Type 2:object:raw 3:- 4:-",
    "Type": "1:apiVersion 2:kind",
    "Meta": "1:name 2:generateName 3:namespace 4:- 5:uid 6:resourceVersion 7:generation:int 8:creationTimestamp:time "
    "9:- 10:- 11:labels:{}text 12:annotations:{}text 13:ownerReferences:[]Owner 14:finalizers:[]text 17:-",
    "Owner": "1:kind 3:name 4:uid 5:apiVersion 6:controller:?bool 7:blockOwnerDeletion:?bool",
    "Reference": "1:kind 2:namespace 3:name 4:uid 5:apiVersion 6:resourceVersion 7:fieldPath",
    "Selector": "1:matchLabels:{}text 2:matchExpressions:[]Requirement",
    "Requirement": "1:key 2:operator 3:values:[]text",
    "Deployment": "1:metadata:Meta 2:spec:DeploymentSpec 3:-",
    "DeploymentSpec": "1:replicas:?int 2:selector:Selector 3:template:Template",
    "Job": "1:metadata:Meta 2:spec:JobSpec 3:-",
    "JobSpec": "1:parallelism:?int 2:completions:?int 6:template:Template 7:backoffLimit:?int",
    "CronJob": "1:metadata:Meta 2:spec:CronJobSpec 3:-",
    "CronJobSpec": "1:schedule 3:concurrencyPolicy 5:jobTemplate:JobTemplate 8:timeZone",
    "JobTemplate": "1:metadata:Meta 2:spec:JobSpec",
    "HorizontalPodAutoscaler": "1:metadata:Meta 2:spec:AutoscalerSpec 3:-",
    "AutoscalerSpec": "1:scaleTargetRef:ScaleTarget 2:minReplicas:?int 3:maxReplicas:int 4:metrics:[]Metric",
    "ScaleTarget": "1:kind 2:name 3:apiVersion",
    "Metric": "1:type 4:resource:ResourceMetric",
    "ResourceMetric": "1:name 2:target:MetricTarget",
    "MetricTarget": "1:type 3:averageValue:quantity 4:averageUtilization:int",
    "Template": "1:metadata:Meta 2:spec:PodSpec",
    "PodSpec": "2:containers:[]Container 3:restartPolicy 7:nodeSelector:{}text 19:schedulerName 24:priorityClassName",
    "Container": "1:name 2:image 3:command:[]text 4:args:[]text 6:ports:[]Port 8:resources:Resources",
    "Port": "1:name 2:hostPort:int 3:containerPort:int 4:protocol 5:hostIP",
    "Resources": "1:limits:{}quantity 2:requests:{}quantity",
    "Namespace": "1:metadata:Meta 3:-",
    "PriorityClass": "1:metadata:Meta 2:value:?int 3:globalDefault:bool 4:description 5:preemptionPolicy",
    "ResourceQuota": "1:metadata:Meta 2:spec:QuotaSpec 3:-",
    "QuotaSpec": "1:hard:{}quantity 2:scopes:[]text",
    "PodDisruptionBudget": "1:metadata:Meta 2:spec:BudgetSpec 3:-",
    "BudgetSpec": "1:minAvailable:intOrString 2:selector:Selector 3:maxUnavailable:intOrString "
    "4:unhealthyPodEvictionPolicy",
    "ConfigMap": "1:metadata:Meta 2:data:{}text 3:binaryData:{}bytes",
    "Secret": "1:metadata:Meta 2:data:{}bytes 3:type",
    "ServiceAccount": "1:metadata:Meta",
    "Service": "1:metadata:Meta 2:spec:ServiceSpec 3:-",
    "ServiceSpec": "1:ports:[]ServicePort 2:selector:{}text 3:clusterIP 4:type 10:externalName",
    "ServicePort": "1:name 2:protocol 3:port:int 4:targetPort:intOrString 5:nodePort:int",
    "Binding": "1:metadata:Meta 2:target:Reference",
    "Eviction": "1:metadata:Meta 2:deleteOptions:DeleteOptions",
    "DeleteOptions": "1:gracePeriodSeconds:?int 2:preconditions:Preconditions 3:orphanDependents:?bool "
    "4:propagationPolicy 5:dryRun:[]text",
    "Preconditions": "1:uid 2:resourceVersion",
    "Lease": "1:metadata:Meta 2:spec:LeaseSpec",
    "LeaseSpec": "1:holderIdentity 2:leaseDurationSeconds:?int 3:acquireTime:microtime 4:renewTime:microtime "
    "5:leaseTransitions:?int",
    "Event": "1:metadata:Meta 2:involvedObject:Reference 3:reason 4:message 5:source:Source 6:firstTimestamp:time "
    "7:lastTimestamp:time 8:count:int 9:type 10:eventTime:microtime 12:action 14:reportingComponent "
    "15:reportingInstance",
    "Source": "1:component 2:host",
    "Seconds": "1:seconds:int 2:nanos:int",
    "Quantity": "1:text",
    "IntOrString": "1:isText:bool 2:number:?int 3:text",
}


def _parse_fields(description: str) -> dict[int, tuple[str, str]]:
    """Return the name and the type of each field in an entry of _MESSAGES, by field number."""
    fields = {}
    for field in description.split():
        number, _, name_and_type = field.partition(":")
        name, _, field_type = name_and_type.partition(":")
        fields[int(number)] = (name, field_type or "text")
    return fields


_FIELDS = {message: _parse_fields(description) for message, description in _MESSAGES.items()}


def decode(body: bytes) -> Obj:
    try:
        if not body.startswith(MAGIC):
            raise ValueError(f"it does not begin with {MAGIC!r}")
        envelope = _decode_message(body[len(MAGIC) :], "Envelope")
        type_meta: Obj = envelope["type"]
        if type_meta["kind"] not in _FIELDS:
            raise _unsupported(f"a {type_meta['kind']}")
        return type_meta | _decode_message(envelope.get("object", b""), type_meta["kind"])
    except (DecodeError, ValueError, TypeError, KeyError, AttributeError, OverflowError, OSError) as error:
        raise bad_request(f"the body is not a Kubernetes protobuf object: {error}") from None


def _unsupported(what: str) -> ApiError:
    advice = (
        "Set the client's content type to application/json, or pipe `--dry-run=client -o yaml` into `kubectl apply`."
    )
    return ApiError(415, "UnsupportedMediaType", f"schedlab does not read {what} from protobuf. {advice}")


def _wire_fields(data: bytes) -> list[tuple[int, Any]]:
    """Return the number and the undecoded value of each field in the protobuf message `data`."""
    fields: Any = UnknownFieldSet(Empty.FromString(data))
    return [(field.field_number, field.data) for field in fields]


def _decode_message(data: bytes, message: str) -> Obj:
    result: Obj = {}
    for number, raw in _wire_fields(data):
        name, kind = _FIELDS[message].get(number, ("", ""))
        if not name and not _is_zero(raw):
            raise _unsupported(f"field {number} of {message}")
        if name in ("", "-"):
            continue
        if kind.startswith("[]"):
            result.setdefault(name, []).append(_decode_value(raw, kind[2:]))
        elif kind.startswith("{}"):
            entry = dict(_wire_fields(raw))
            result.setdefault(name, {})[entry[1].decode()] = _decode_value(entry.get(2, b""), kind[2:])
        else:
            value = _decode_value(raw, kind.removeprefix("?"))
            keeps_zero = kind.startswith("?") or kind[0].isupper() or kind == "intOrString"
            if value or keeps_zero:
                result[name] = value
    return result


def _decode_value(raw: Any, kind: str) -> Any:
    match kind:
        case "text":
            return raw.decode()
        case "raw":
            return raw
        case "bytes":
            return base64.b64encode(raw).decode()
        case "int":
            return (raw + 2**63) % 2**64 - 2**63  # Read the 64 bits as a signed number.
        case "bool":
            return raw > 0
        case "quantity":
            return _decode_message(raw, "Quantity")["text"]
        case "intOrString":
            value = _decode_message(raw, "IntOrString")
            return value.get("text", "") if value.get("isText") else value.get("number", 0)
        case "time" | "microtime":
            return _decode_time(raw, with_microseconds=kind == "microtime")
    return _decode_message(raw, kind)


def _decode_time(raw: bytes, *, with_microseconds: bool) -> str | None:
    """Return a timestamp as JSON spells it, or None if it is not set."""
    moment = _decode_message(raw, "Seconds")
    if not moment:
        return None
    fraction = f".{moment.get('nanos', 0) // 1000:06}" if with_microseconds else ""
    return time.strftime(f"%Y-%m-%dT%H:%M:%S{fraction}Z", time.gmtime(moment.get("seconds", 0)))


def _is_zero(raw: Any, depth: int = 5) -> bool:
    """Return whether `raw` holds only zero values. Go encodes every non-pointer field, even if it is unset."""
    try:
        return not raw or (depth > 0 and all(_is_zero(inner, depth - 1) for _, inner in _wire_fields(raw)))
    except (DecodeError, TypeError):
        return False
