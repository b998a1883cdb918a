"""These functions build the tables that `kubectl get` prints."""

from collections.abc import Callable, Iterable
from typing import Any

from kube_model.cpu_usage import is_cpu_metric
from kube_model.objects import EMPTY, Obj, annotations_of, condition_of, dig, is_terminating, labels_of, parse_timestamp
from kube_model.pod import FINISHED
from kube_model.resources import is_sidecar
from kube_model.volumes import DEFAULT_CLASS, class_name
from kube_model.workloads import selector_of

NONE = "<none>"
UNKNOWN = "<unknown>"
#: This function turns a timestamp into an age, such as `5m3s`.
Ago = Callable[[str | None], str]
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "y": 365 * 86400}
#: A duration of fewer than this many seconds is written in these one or two units.
_AGE_UNITS = [
    (120, ("s",)),
    (600, ("m", "s")),
    (3 * 3600, ("m",)),
    (8 * 3600, ("h", "m")),
    (48 * 3600, ("h",)),
    (8 * 86400, ("d", "h")),
    (730 * 86400, ("d",)),
    (2920 * 86400, ("y", "d")),
]
_ACCESS_MODES = {"ReadWriteOnce": "RWO", "ReadOnlyMany": "ROX", "ReadWriteMany": "RWX", "ReadWriteOncePod": "RWOP"}


def as_table(kind: str, objects: list[Obj], now: float, include: str) -> Obj:
    """Return a Table of `objects`. `include` says how much of its object each row has: None, Metadata or Object."""

    def ago(moment: str | None) -> str:
        return human_duration(now - parse_timestamp(moment)) if moment else UNKNOWN

    headings, cells_of = _TABLES.get(kind, ("Name,Age", lambda obj, ago: []))
    narrow, _, wide = headings.partition("|")
    # kubectl shows the columns of priority 1 only with `-o wide`.
    columns = [(name, 0) for name in narrow.split(",")]
    columns += [(name, 1) for name in wide.split(",") if name]

    def row(obj: Obj) -> Obj:
        metadata = obj["metadata"]
        common = {"Name": metadata["name"], "Age": ago(metadata.get("creationTimestamp"))}
        try:
            cells = list(cells_of(obj, ago))
        except (AttributeError, KeyError, TypeError, ValueError):  # Some kinds and fields are stored unchecked.
            cells = [UNKNOWN] * len(columns)
        partial = {"kind": "PartialObjectMetadata", "apiVersion": "meta.k8s.io/v1", "metadata": metadata}
        return {
            "cells": [common[name] if name in common else cells.pop(0) for name, _ in columns],
            "object": {"Object": obj, "Metadata": partial, "None": None}[include],
        }

    definitions = [
        {
            "name": name,
            "type": "string",
            "format": "name" if name == "Name" else "",
            "description": "",
            "priority": priority,
        }
        for name, priority in columns
    ]
    return {
        "kind": "Table",
        "apiVersion": "meta.k8s.io/v1",
        "columnDefinitions": definitions,
        "rows": list(map(row, objects)),
    }


def human_duration(seconds: float) -> str:
    """Return a duration as kubectl prints it, such as `5m3s`. Upstream: HumanDuration."""
    units = next((units for limit_s, units in _AGE_UNITS if seconds < limit_s), ("y",))
    count, rest_s = divmod(max(0, int(seconds)), _UNIT_SECONDS[units[0]])
    text = f"{count}{units[0]}"
    if len(units) == 2 and (count := rest_s // _UNIT_SECONDS[units[1]]):
        text += f"{count}{units[1]}"
    return text


def _pod(pod: Obj, ago: Ago) -> Iterable[Any]:
    spec, status = pod["spec"], pod["status"]
    sidecars = {container["name"] for container in spec.get("initContainers", ()) if is_sidecar(container)}
    sidecar_statuses = [entry for entry in status.get("initContainerStatuses", ()) if entry["name"] in sidecars]
    statuses = status.get("containerStatuses", []) + sidecar_statuses
    ready = [entry for entry in statuses if entry.get("ready")]
    yield f"{len(ready)}/{len(spec['containers']) + len(sidecars)}"
    yield _pod_status(pod)
    restarts = sum(entry.get("restartCount", 0) for entry in statuses)
    exits = [dig(entry, "lastState", "terminated", "finishedAt", default="") for entry in statuses]
    last_exit = max(exits, default="")
    yield f"{restarts} ({ago(last_exit)} ago)" if restarts and last_exit else str(restarts)
    yield from (status.get("podIP") or NONE, spec.get("nodeName") or NONE, status.get("nominatedNodeName") or NONE)
    gates = [condition_of(pod, gate["conditionType"]).get("status") for gate in spec.get("readinessGates", ())]
    yield f"{gates.count('True')}/{len(gates)}" if gates else NONE


def _pod_status(pod: Obj) -> Any:
    """Return the Status cell: the most specific reason for the pod's state, or else its phase."""
    status = pod["status"]
    if is_terminating(pod) and status["phase"] not in FINISHED:
        return "Terminating"
    for entry in status.get("containerStatuses", ()):
        if reason := dig(entry, "state", "waiting", "reason") or dig(entry, "state", "terminated", "reason"):
            return reason
    if condition_of(pod, "PodScheduled").get("reason") == "SchedulingGated":
        return "SchedulingGated"
    return status.get("reason") or status["phase"]


def _node(node: Obj, ago: Ago) -> Iterable[Any]:
    ready = {None: "Unknown", "True": "Ready"}.get(condition_of(node, "Ready").get("status"), "NotReady")
    yield ready + (",SchedulingDisabled" if node["spec"].get("unschedulable") else "")
    roles = {key.partition("/")[2] for key in labels_of(node) if key.startswith("node-role.kubernetes.io/")}
    yield ",".join(sorted(filter(None, roles | {labels_of(node).get("kubernetes.io/role")}))) or NONE
    info = node["status"].get("nodeInfo", EMPTY)
    yield info.get("kubeletVersion", "")
    addresses = {entry["type"]: entry["address"] for entry in reversed(node["status"].get("addresses", ()))}
    yield from (addresses.get(kind, NONE) for kind in ("InternalIP", "ExternalIP"))
    yield from (info.get(field) or UNKNOWN for field in ("osImage", "kernelVersion", "containerRuntimeVersion"))


def _status_counts(obj: Obj, fields: str) -> list[int]:
    return [obj.get("status", EMPTY).get(field, 0) for field in fields.split()]


def _format_labels(labels: Obj | None) -> str:
    return ",".join(f"{key}={value}" for key, value in sorted((labels or {}).items())) or NONE


def _template_cells(obj: Obj) -> list[str]:
    """Return the Containers, Images and Selector cells of a workload."""
    containers = obj["spec"]["template"]["spec"]["containers"]
    selector = str(selector_of(obj))
    names = ",".join(container.get("name", "") for container in containers)
    images = ",".join(container.get("image", "") for container in containers)
    return [names, images, selector]


def _ready_replicas(obj: Obj) -> str:
    return f"{obj['status'].get('readyReplicas', 0)}/{obj['spec']['replicas']}"


def _daemon_set(obj: Obj, ago: Ago) -> Iterable[Any]:
    yield from _status_counts(obj, "desiredNumberScheduled currentNumberScheduled numberReady")
    yield from _status_counts(obj, "updatedNumberScheduled numberAvailable")
    yield from (_format_labels(obj["spec"]["template"]["spec"].get("nodeSelector")), *_template_cells(obj))


def _job(job: Obj, ago: Ago) -> Iterable[Any]:
    spec, status = job["spec"], job["status"]
    true_conditions = (
        kind for kind in ("Complete", "Failed", "Suspended") if condition_of(job, kind).get("status") == "True"
    )
    yield next(true_conditions, "Terminating" if is_terminating(job) else "Running")
    parallelism = f" of {spec['parallelism']}" if "completions" not in spec and spec["parallelism"] > 1 else ""
    yield f"{status.get('succeeded', 0)}/{spec.get('completions', 1)}{parallelism}"
    started, ended = status.get("startTime"), status.get("completionTime")
    if not started:
        yield ""
    elif ended:
        yield human_duration(parse_timestamp(ended) - parse_timestamp(started))
    else:
        yield ago(started)
    yield from _template_cells(job)


def _cron_job(cron_job: Obj, ago: Ago) -> Iterable[Any]:
    spec, status = cron_job["spec"], cron_job["status"]
    yield from (spec["schedule"], spec.get("timeZone", NONE), str(spec["suspend"]), len(status.get("active", ())))
    yield ago(status["lastScheduleTime"]) if "lastScheduleTime" in status else NONE
    *containers, _ = _template_cells({"kind": "Job", "spec": {"selector": {}, **spec["jobTemplate"]["spec"]}})
    yield from (*containers, NONE)


def _hpa(hpa: Obj, ago: Ago) -> Iterable[Any]:
    def value(of: Obj, field: str) -> str:
        return f"{of[field]}{'%' if field == 'averageUtilization' else ''}" if field in of else UNKNOWN

    spec, status = hpa["spec"], hpa["status"]
    readings = iter(status.get("currentMetrics") or ())
    targets = []
    for metric in filter(is_cpu_metric, spec["metrics"]):
        target = metric["resource"]["target"]
        field = "averageUtilization" if "averageUtilization" in target else "averageValue"
        current = dig(next(readings, EMPTY), "resource", "current", default=EMPTY)
        targets.append(f"cpu: {value(current, field)}/{value(target, field)}")
    yield "{kind}/{name}".format_map(spec["scaleTargetRef"])
    yield from (", ".join(targets) or UNKNOWN, str(spec["minReplicas"]), spec["maxReplicas"])
    yield status.get("currentReplicas", 0)


def _event(event: Obj, ago: Ago) -> Iterable[Any]:
    involved = event["involvedObject"]
    first = event.get("firstTimestamp") or event.get("eventTime")
    yield from (ago(event.get("lastTimestamp") or first), event.get("type", ""), event.get("reason", ""))
    yield from (f"{involved.get('kind', '').lower()}/{involved.get('name', '')}", event.get("message", "").strip())
    yield from (involved.get("fieldPath", ""), ", ".join(event.get("source", EMPTY).values()), ago(first))
    yield event.get("count", 1)


def _quota(quota: Obj, ago: Ago) -> Iterable[Any]:
    hard = dig(quota, "status", "hard", default=EMPTY)
    used = dig(quota, "status", "used", default=EMPTY)
    requests = [name for name in sorted(hard) if not name.startswith("limits.")]
    limits = [name for name in sorted(hard) if name.startswith("limits.")]
    for names in (requests, limits):
        yield ", ".join(f"{name}: {used.get(name, 0)}/{hard[name]}" for name in names)


def _service(service: Obj, ago: Ago) -> Iterable[Any]:
    spec = service.get("spec", EMPTY)
    ports = ",".join(f"{port['port']}/{port.get('protocol', 'TCP')}" for port in spec.get("ports", ()))
    external_ip = "<pending>" if spec.get("type") == "LoadBalancer" else spec.get("externalName", NONE)
    return (
        spec.get("type", "ClusterIP"),
        spec.get("clusterIP", NONE),
        external_ip,
        ports or NONE,
        _format_labels(spec.get("selector")),
    )


def _phase(obj: Obj) -> str:
    return "Terminating" if is_terminating(obj) else str(obj["status"]["phase"])


def _capacity_and_modes(spec_or_status: Obj) -> list[str]:
    return [
        dig(spec_or_status, "capacity", "storage", default=""),
        ",".join(_ACCESS_MODES[mode] for mode in spec_or_status.get("accessModes", ())),
    ]


def _claim(claim: Obj, ago: Ago) -> Iterable[Any]:
    yield from (
        _phase(claim),
        claim["spec"].get("volumeName", ""),
        *_capacity_and_modes(claim["status"]),
        class_name(claim),
    )
    yield from ("<unset>", claim["spec"]["volumeMode"])


def _volume(volume: Obj, ago: Ago) -> Iterable[Any]:
    spec = volume["spec"]
    claim = "/".join(spec["claimRef"].get(field, "") for field in ("namespace", "name")) if "claimRef" in spec else ""
    yield from (
        *_capacity_and_modes(spec),
        spec["persistentVolumeReclaimPolicy"],
        _phase(volume),
        claim,
        class_name(volume),
    )
    yield from ("<unset>", volume["status"].get("reason", ""), spec["volumeMode"])


def _storage_class(obj: Obj, ago: Ago) -> Iterable[Any]:
    yield obj["metadata"]["name"] + (" (default)" if annotations_of(obj).get(DEFAULT_CLASS) == "true" else "")
    yield from (
        obj["provisioner"],
        obj["reclaimPolicy"],
        obj["volumeBindingMode"],
        obj.get("allowVolumeExpansion", False),
    )


#: Each kind has its headings, and a function that returns its cells in that order, except for Name and Age.
#: The headings after a | are shown only with `-o wide`.
_TABLES: dict[str, tuple[str, Callable[[Obj, Ago], Iterable[Any]]]] = {
    "Pod": ("Name,Ready,Status,Restarts,Age|IP,Node,Nominated Node,Readiness Gates", _pod),
    "Node": ("Name,Status,Roles,Age,Version|Internal-IP,External-IP,OS-Image,Kernel-Version,Container-Runtime", _node),
    "Deployment": (
        "Name,Ready,Up-to-date,Available,Age|Containers,Images,Selector",
        lambda obj, _: [
            _ready_replicas(obj),
            *_status_counts(obj, "updatedReplicas availableReplicas"),
            *_template_cells(obj),
        ],
    ),
    **dict.fromkeys(
        ["ReplicaSet", "ReplicationController"],
        (
            "Name,Desired,Current,Ready,Age|Containers,Images,Selector",
            lambda obj, _: [
                obj["spec"]["replicas"],
                *_status_counts(obj, "replicas readyReplicas"),
                *_template_cells(obj),
            ],
        ),
    ),
    "StatefulSet": ("Name,Ready,Age|Containers,Images", lambda obj, _: [_ready_replicas(obj), *_template_cells(obj)]),
    "DaemonSet": (
        "Name,Desired,Current,Ready,Up-to-date,Available,Node Selector,Age|Containers,Images,Selector",
        _daemon_set,
    ),
    "Job": ("Name,Status,Completions,Duration,Age|Containers,Images,Selector", _job),
    "CronJob": ("Name,Schedule,Timezone,Suspend,Active,Last Schedule,Age|Containers,Images,Selector", _cron_job),
    "HorizontalPodAutoscaler": ("Name,Reference,Targets,MinPods,MaxPods,Replicas,Age", _hpa),
    "Event": ("Last Seen,Type,Reason,Object,Message|Subobject,Source,First Seen,Count,Name", _event),
    "Namespace": ("Name,Status,Age", lambda obj, _: [obj["status"]["phase"]]),
    "ResourceQuota": ("Name,Request,Limit,Age", _quota),
    "PodDisruptionBudget": (
        "Name,Min Available,Max Unavailable,Allowed Disruptions,Age",
        lambda obj, _: [
            *(obj["spec"].get(bound, "N/A") for bound in ("minAvailable", "maxUnavailable")),
            *_status_counts(obj, "disruptionsAllowed"),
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
        "Name,Capacity,Access Modes,Reclaim Policy,"
        "Status,Claim,StorageClass,VolumeAttributesClass,Reason,Age|VolumeMode",
        _volume,
    ),
    "StorageClass": ("NAME,Provisioner,ReclaimPolicy,VolumeBindingMode,AllowVolumeExpansion,Age", _storage_class),
    "ConfigMap": ("Name,Data,Age", lambda obj, _: [len(obj.get("data", ())) + len(obj.get("binaryData", ()))]),
    "Secret": ("Name,Type,Data,Age", lambda obj, _: [obj.get("type", "Opaque"), len(obj.get("data", ()))]),
    "Lease": ("Name,Holder,Age", lambda obj, _: [dig(obj, "spec", "holderIdentity", default="")]),
}
