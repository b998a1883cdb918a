"""The columns of `kubectl get`. Those after a | are shown only with `-o wide`."""

from collections.abc import Callable, Iterable
from typing import Any

from kube_model.objects import EMPTY, Obj, annotations_of, condition_of, dig, is_terminating, labels_of, parse_timestamp
from kube_model.pod import FINISHED
from kube_model.resources import is_sidecar
from kube_model.selectors import Selector
from kube_model.volumes import DEFAULT_CLASS, class_name

NONE, UNKNOWN = "<none>", "<unknown>"
Ago = Callable[[str | None], str]
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "y": 365 * 86400}
#: Below how many seconds an age is written in which units.
_AGES = [(120, "s"), (600, "ms"), (3 * 3600, "m"), (8 * 3600, "hm"), (48 * 3600, "h"), (8 * 86400, "dh")]
_AGES += [(730 * 86400, "d"), (2920 * 86400, "yd")]
_MODES = {"ReadWriteOnce": "RWO", "ReadOnlyMany": "ROX", "ReadWriteMany": "RWX", "ReadWriteOncePod": "RWOP"}


def as_table(kind: str, objects: list[Obj], now: float, include: str) -> Obj:
    def ago(moment: str | None) -> str:
        return age(now - parse_timestamp(moment)) if moment else UNKNOWN

    headings, cells_of = _TABLES.get(kind, ("Name,Age", lambda obj, ago: []))
    narrow, _, wide = headings.partition("|")
    columns = [(name, priority) for priority, names in enumerate((narrow, wide)) for name in names.split(",") if name]

    def row(obj: Obj) -> Obj:
        metadata = obj["metadata"]
        common = {"Name": metadata["name"], "Age": ago(metadata.get("creationTimestamp"))}
        try:
            cells = list(cells_of(obj, ago))
        except (AttributeError, KeyError, TypeError, ValueError):  # kinds and fields that are stored unchecked
            cells = [UNKNOWN] * len(columns)
        partial = {"kind": "PartialObjectMetadata", "apiVersion": "meta.k8s.io/v1", "metadata": metadata}
        return {
            "cells": [common[name] if name in common else cells.pop(0) for name, _ in columns],
            "object": {"Object": obj, "Metadata": partial, "None": None}[include],
        }

    definitions = [
        {"name": name, "type": "string", "format": "name" * (name == "Name"), "description": "", "priority": priority}
        for name, priority in columns
    ]
    return {
        "kind": "Table",
        "apiVersion": "meta.k8s.io/v1",
        "columnDefinitions": definitions,
        "rows": list(map(row, objects)),
    }


def age(seconds: float) -> str:
    units = next((units for below, units in _AGES if seconds < below), "y")
    first, rest = divmod(max(0, int(seconds)), _UNITS[units[0]])
    second = rest // _UNITS[units[1]] if units[1:] else 0
    return f"{first}{units[0]}" + (f"{second}{units[1]}" if second else "")


def _pod(pod: Obj, ago: Ago) -> Iterable[Any]:
    spec, status = pod["spec"], pod["status"]
    sidecars = {each["name"] for each in spec.get("initContainers", ()) if is_sidecar(each)}
    reports = status.get("containerStatuses", [])
    counted = reports + [each for each in status.get("initContainerStatuses", ()) if each["name"] in sidecars]
    yield f"{sum(bool(each.get('ready')) for each in counted)}/{len(spec['containers']) + len(sidecars)}"
    states = [dig(each, "state", state, "reason") for each in reports for state in ("waiting", "terminated")]
    gated = condition_of(pod, "PodScheduled").get("reason") == "SchedulingGated"
    if is_terminating(pod) and status["phase"] not in FINISHED:
        yield "Terminating"
    else:
        yield next(filter(None, [*states, gated and "SchedulingGated", status.get("reason"), status["phase"]]))
    restarts = sum(each.get("restartCount", 0) for each in counted)
    last = max((dig(each, "lastState", "terminated", "finishedAt", default="") for each in counted), default="")
    yield f"{restarts} ({ago(last)} ago)" if restarts and last else str(restarts)
    yield from (status.get("podIP") or NONE, spec.get("nodeName") or NONE, status.get("nominatedNodeName") or NONE)
    gates = [condition_of(pod, gate["conditionType"]).get("status") for gate in spec.get("readinessGates", ())]
    yield f"{gates.count('True')}/{len(gates)}" if gates else NONE


def _node(node: Obj, ago: Ago) -> Iterable[Any]:
    ready = {None: "Unknown", "True": "Ready"}.get(condition_of(node, "Ready").get("status"), "NotReady")
    yield ready + (",SchedulingDisabled" if node["spec"].get("unschedulable") else "")
    roles = {key.partition("/")[2] for key in labels_of(node) if key.startswith("node-role.kubernetes.io/")}
    yield ",".join(sorted(filter(None, roles | {labels_of(node).get("kubernetes.io/role")}))) or NONE
    info = node["status"].get("nodeInfo", EMPTY)
    yield info.get("kubeletVersion", "")
    addresses = {each["type"]: each["address"] for each in reversed(node["status"].get("addresses", ()))}
    yield from (addresses.get(kind, NONE) for kind in ("InternalIP", "ExternalIP"))
    yield from (info.get(field) or UNKNOWN for field in ("osImage", "kernelVersion", "containerRuntimeVersion"))


def _counts(obj: Obj, fields: str) -> list[int]:
    return [obj.get("status", EMPTY).get(field, 0) for field in fields.split()]


def _pairs(labels: Obj | None) -> str:
    return ",".join(f"{key}={value}" for key, value in sorted((labels or {}).items())) or NONE


def _template(obj: Obj) -> list[str]:
    containers = obj["spec"]["template"]["spec"]["containers"]
    selector = str(Selector.parse(obj["spec"]["selector"]))
    return [*(",".join(each.get(field, "") for each in containers) for field in ("name", "image")), selector]


def _ready(obj: Obj) -> str:
    return f"{obj['status'].get('readyReplicas', 0)}/{obj['spec']['replicas']}"


def _daemon_set(obj: Obj, ago: Ago) -> Iterable[Any]:
    yield from _counts(obj, "desiredNumberScheduled currentNumberScheduled numberReady")
    yield from _counts(obj, "updatedNumberScheduled numberAvailable")
    yield from (_pairs(obj["spec"]["template"]["spec"].get("nodeSelector")), *_template(obj))


def _job(job: Obj, ago: Ago) -> Iterable[Any]:
    spec, status = job["spec"], job["status"]
    held = (kind for kind in ("Complete", "Failed", "Suspended") if condition_of(job, kind).get("status") == "True")
    yield next(held, "Terminating" if is_terminating(job) else "Running")
    shared = f" of {spec['parallelism']}" if "completions" not in spec and spec["parallelism"] > 1 else ""
    yield f"{status.get('succeeded', 0)}/{spec.get('completions', 1)}{shared}"
    began, ended = status.get("startTime"), status.get("completionTime")
    yield age(parse_timestamp(ended) - parse_timestamp(began)) if began and ended else ago(began) if began else ""
    yield from _template(job)


def _event(event: Obj, ago: Ago) -> Iterable[Any]:
    about, first = event["involvedObject"], event.get("firstTimestamp") or event.get("eventTime")
    yield from (ago(event.get("lastTimestamp") or first), event.get("type", ""), event.get("reason", ""))
    yield from (f"{about.get('kind', '').lower()}/{about.get('name', '')}", event.get("message", "").strip())
    yield from (about.get("fieldPath", ""), ", ".join(event.get("source", EMPTY).values()), ago(first))
    yield event.get("count", 1)


def _quota(quota: Obj, ago: Ago) -> Iterable[Any]:
    hard, used = (dig(quota, "status", field, default=EMPTY) for field in ("hard", "used"))
    for limits in (False, True):
        names = [name for name in sorted(hard) if name.startswith("limits.") == limits]
        yield ", ".join(f"{name}: {used.get(name, 0)}/{hard[name]}" for name in names)


def _service(service: Obj, ago: Ago) -> Iterable[Any]:
    spec = service.get("spec", EMPTY)
    ports = ",".join(f"{port['port']}/{port.get('protocol', 'TCP')}" for port in spec.get("ports", ()))
    outside = "<pending>" if spec.get("type") == "LoadBalancer" else spec.get("externalName", NONE)
    return (
        spec.get("type", "ClusterIP"),
        spec.get("clusterIP", NONE),
        outside,
        ports or NONE,
        _pairs(spec.get("selector")),
    )


def _phase(obj: Obj) -> str:
    return "Terminating" if is_terminating(obj) else str(obj["status"]["phase"])


def _size(holder: Obj) -> list[str]:
    return [
        dig(holder, "capacity", "storage", default=""),
        ",".join(map(_MODES.__getitem__, holder.get("accessModes", ()))),
    ]


def _claim(claim: Obj, ago: Ago) -> Iterable[Any]:
    yield from (_phase(claim), claim["spec"].get("volumeName", ""), *_size(claim["status"]), class_name(claim))
    yield from ("<unset>", claim["spec"]["volumeMode"])


def _volume(volume: Obj, ago: Ago) -> Iterable[Any]:
    spec = volume["spec"]
    claim = "/".join(spec["claimRef"].get(field, "") for field in ("namespace", "name")) if "claimRef" in spec else ""
    yield from (*_size(spec), spec["persistentVolumeReclaimPolicy"], _phase(volume), claim, class_name(volume))
    yield from ("<unset>", volume["status"].get("reason", ""), spec["volumeMode"])


def _storage_class(obj: Obj, ago: Ago) -> Iterable[Any]:
    yield obj["metadata"]["name"] + (" (default)" if annotations_of(obj).get(DEFAULT_CLASS) == "true" else "")
    yield from (
        obj["provisioner"],
        obj["reclaimPolicy"],
        obj["volumeBindingMode"],
        obj.get("allowVolumeExpansion", False),
    )


_TABLES: dict[str, tuple[str, Callable[[Obj, Ago], Iterable[Any]]]] = {
    "Pod": ("Name,Ready,Status,Restarts,Age|IP,Node,Nominated Node,Readiness Gates", _pod),
    "Node": ("Name,Status,Roles,Age,Version|Internal-IP,External-IP,OS-Image,Kernel-Version,Container-Runtime", _node),
    "Deployment": (
        "Name,Ready,Up-to-date,Available,Age|Containers,Images,Selector",
        lambda obj, _: [_ready(obj), *_counts(obj, "updatedReplicas availableReplicas"), *_template(obj)],
    ),
    "ReplicaSet": (
        "Name,Desired,Current,Ready,Age|Containers,Images,Selector",
        lambda obj, _: [obj["spec"]["replicas"], *_counts(obj, "replicas readyReplicas"), *_template(obj)],
    ),
    "StatefulSet": ("Name,Ready,Age|Containers,Images", lambda obj, _: [_ready(obj), *_template(obj)]),
    "DaemonSet": (
        "Name,Desired,Current,Ready,Up-to-date,Available,Node Selector,Age|Containers,Images,Selector",
        _daemon_set,
    ),
    "Job": ("Name,Status,Completions,Duration,Age|Containers,Images,Selector", _job),
    "Event": ("Last Seen,Type,Reason,Object,Message|Subobject,Source,First Seen,Count,Name", _event),
    "Namespace": ("Name,Status,Age", lambda obj, _: [obj["status"]["phase"]]),
    "ResourceQuota": ("Name,Request,Limit,Age", _quota),
    "PodDisruptionBudget": (
        "Name,Min Available,Max Unavailable,Allowed Disruptions,Age",
        lambda obj, _: [
            *(obj["spec"].get(bound, "N/A") for bound in ("minAvailable", "maxUnavailable")),
            *_counts(obj, "disruptionsAllowed"),
        ],
    ),
    "PriorityClass": (
        "Name,Value,Global-Default,Age,PreemptionPolicy",
        lambda obj, _: [obj["value"], obj.get("globalDefault", False), obj["preemptionPolicy"]],
    ),
    "Service": ("Name,Type,Cluster-IP,External-IP,Port(s),Age|Selector", _service),
    "PersistentVolumeClaim": (
        "Name,Status,Volume,Capacity,Access Modes,StorageClass,VolumeAttributesClass,Age|VolumeMode",
        _claim,
    ),
    "PersistentVolume": (
        "Name,Capacity,Access Modes,Reclaim "
        "Policy,Status,Claim,StorageClass,VolumeAttributesClass,Reason,Age|VolumeMode",
        _volume,
    ),
    "StorageClass": ("NAME,Provisioner,ReclaimPolicy,VolumeBindingMode,AllowVolumeExpansion,Age", _storage_class),
    "ConfigMap": ("Name,Data,Age", lambda obj, _: [len(obj.get("data", ())) + len(obj.get("binaryData", ()))]),
    "Secret": ("Name,Type,Data,Age", lambda obj, _: [obj.get("type", "Opaque"), len(obj.get("data", ()))]),
    "Lease": ("Name,Holder,Age", lambda obj, _: [dig(obj, "spec", "holderIdentity", default="")]),
}
