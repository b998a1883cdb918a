"""This module lists the resources that are served, and builds the discovery documents for them."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kube_model.kinds import API_VERSIONS, HPA, POD_GROUP, SCALABLE, is_namespaced, kind_of, resource_name
from kube_model.objects import Obj, dig
from kube_model.resource_policy import RESOURCE_POLICY

METRICS = "metrics.k8s.io/v1beta1"
AUTHORIZATION = "authorization.k8s.io/v1"
CRD = "CustomResourceDefinition"
VERBS = ("create", "delete", "deletecollection", "get", "list", "patch", "update", "watch")

#: Each kind is written `Kind` or `Kind:shortName`. A kind that schedlab does not model is stored unchanged.
_BUILT_IN_KINDS = {
    "v1": "ConfigMap:cm Endpoints:ep Event:ev LimitRange:limits Namespace:ns Node:no PersistentVolumeClaim:pvc "
    "PersistentVolume:pv Pod:po ReplicationController:rc ResourceQuota:quota Secret ServiceAccount:sa Service:svc",
    "apps/v1": "ControllerRevision DaemonSet:ds Deployment:deploy ReplicaSet:rs StatefulSet:sts",
    "autoscaling/v2": "HorizontalPodAutoscaler:hpa",
    "batch/v1": "CronJob:cj Job",
    "policy/v1": "PodDisruptionBudget:pdb",
    "apiextensions.k8s.io/v1": f"{CRD}:crd",
    "admissionregistration.k8s.io/v1": "MutatingWebhookConfiguration ValidatingWebhookConfiguration",
    "coordination.k8s.io/v1": "Lease",
    "discovery.k8s.io/v1": "EndpointSlice",
    "networking.k8s.io/v1": "IngressClass Ingress:ing NetworkPolicy:netpol",
    "node.k8s.io/v1": "RuntimeClass",
    "rbac.authorization.k8s.io/v1": "ClusterRoleBinding ClusterRole RoleBinding Role",
    "resource.k8s.io/v1": "DeviceClass ResourceClaim ResourceClaimTemplate ResourceSlice",
    "scheduling.k8s.io/v1": "PriorityClass:pc",
    "storage.k8s.io/v1": "CSIDriver CSINode CSIStorageCapacity StorageClass:sc VolumeAttachment",
    f"{POD_GROUP.partition('.')[2]}/v1alpha1": "PodGroup:pg",
    f"{RESOURCE_POLICY.partition('.')[2]}/v1beta1": "ResourcePolicy",
}
#: `kubectl get all` shows these kinds.
_CATEGORY_ALL = (*SCALABLE, "Pod", "Service", "DaemonSet", "Job", "CronJob", HPA)
_WITHOUT_STATUS = "Event LimitRange Lease PriorityClass StorageClass CSINode ControllerRevision RuntimeClass".split()


class Resource(NamedTuple):
    api_version: str
    kind: str
    plural: str
    short_names: tuple[str, ...] = ()

    @classmethod
    def of(cls, api_version: str, kind: str, *short_names: str) -> "Resource":
        return cls(api_version, kind, resource_name(kind).partition(".")[0], short_names)

    @property
    def storage_kind(self) -> str:
        """Return the kind's name in the store. The name of a custom kind includes its group."""
        return kind_of(self.type_meta)

    @property
    def type_meta(self) -> Obj:
        return {"apiVersion": self.api_version, "kind": self.kind}

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def namespaced(self) -> bool:
        return is_namespaced(self.storage_kind)

    @property
    def subresources(self) -> list[str]:
        subresources = []
        is_custom = "." in self.storage_kind
        if is_custom or (self.kind in API_VERSIONS and self.kind not in _WITHOUT_STATUS):
            subresources.append("status")
        if self.storage_kind in SCALABLE:
            subresources.append("scale")
        if self.storage_kind == "Pod":
            subresources += ["binding", "eviction", "resize"]
        if self.storage_kind == "Namespace":
            subresources.append("finalize")
        return subresources

    @property
    def root(self) -> str:
        """Return the start of the resource's URL path, such as `apis/apps/v1`."""
        return f"{'apis' if self.group else 'api'}/{self.api_version}"


BUILT_IN_RESOURCES = [
    Resource.of(api_version, *kind_and_short_name.split(":"))
    for api_version, kinds in _BUILT_IN_KINDS.items()
    for kind_and_short_name in kinds.split()
]


def custom_resources(definitions: Iterable[Obj]) -> Iterator[Resource]:
    """Yield the resources that CustomResourceDefinitions define. They are not validated, so skip malformed ones."""
    for definition in definitions:
        group = dig(definition, "spec", "group")
        names = dig(definition, "spec", "names")
        versions = dig(definition, "spec", "versions")
        kind = dig(names, "kind")
        plural = dig(names, "plural")
        if not isinstance(versions, list) or not all(map(_is_name, (group, kind, plural))):
            continue
        if "." not in kind_of({"apiVersion": f"{group}/v", "kind": "K"}):  # The group is a built-in one.
            continue
        short_names = names["shortNames"] if isinstance(names.get("shortNames"), list) else ()
        for version in versions:
            if _is_name(dig(version, "name")):
                yield Resource(f"{group}/{version['name']}", kind, plural, tuple(map(str, short_names)))


def _is_name(value: object) -> bool:
    return isinstance(value, str) and re.fullmatch(r"[\w.-]+", value) is not None


class Catalog:
    """The catalog indexes resources by API version, and then by plural name."""

    def __init__(self, resources: Iterable[Resource]) -> None:
        self.versions: dict[str, dict[str, Resource]] = {}
        for resource in resources:
            self.versions.setdefault(resource.api_version, {}).setdefault(resource.plural, resource)

    def find(self, api_version: str, plural: str) -> Resource | None:
        return self.versions.get(api_version, {}).get(plural)

    def groups(self) -> dict[str, Obj]:
        """Return the APIGroup document of each named group."""
        groups: dict[str, Obj] = {}
        for api_version in [*self.versions, AUTHORIZATION, METRICS]:
            name, _, version = api_version.rpartition("/")
            if name:
                entry = {"groupVersion": api_version, "version": version}
                group = groups.setdefault(name, {"name": name, "versions": [], "preferredVersion": entry})
                group["versions"].append(entry)
        return groups

    def resource_list(self, api_version: str) -> Obj | None:
        """Return the APIResourceList of `api_version`, or None if it is not served."""
        entries: list[Obj] = []
        for resource in self.versions.get(api_version, {}).values():
            entries += _discovery_entries(resource)
        entries += _NOT_STORED.get(api_version, [])
        if not entries:
            return None
        return {"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": api_version, "resources": entries}


def _discovery_entry(name: str, kind: str, *, namespaced: bool, verbs: tuple[str, ...]) -> Obj:
    return {"name": name, "singularName": "", "namespaced": namespaced, "kind": kind, "verbs": verbs}


#: These resources are served, but no objects of their kinds are stored.
_NOT_STORED = {
    "v1": [_discovery_entry("bindings", "Binding", namespaced=True, verbs=("create",))],
    AUTHORIZATION: [
        _discovery_entry("selfsubjectaccessreviews", "SelfSubjectAccessReview", namespaced=False, verbs=("create",))
    ],
    METRICS: [
        _discovery_entry("nodes", "NodeMetrics", namespaced=False, verbs=("get", "list")),
        _discovery_entry("pods", "PodMetrics", namespaced=True, verbs=("get", "list")),
    ],
}
#: The discovery entry of a subresource has these fields. Without a kind here, it has the kind of its resource.
_SUBRESOURCE_FIELDS: dict[str, Obj] = {
    "status": {"verbs": ("get", "patch", "update")},
    "finalize": {"verbs": ("update",)},
    "resize": {"verbs": ("get", "patch", "update")},
    "scale": {"kind": "Scale", "verbs": ("get", "patch", "update"), "group": "autoscaling", "version": "v1"},
    "binding": {"kind": "Binding", "verbs": ("create",)},
    # If pods/eviction were not listed, `kubectl drain` would delete pods and so ignore their budgets.
    "eviction": {"kind": "Eviction", "verbs": ("create",), "group": "policy", "version": "v1"},
}


def _discovery_entries(resource: Resource) -> Iterator[Obj]:
    """Yield the discovery entries of `resource` and of its subresources."""
    entry = _discovery_entry(resource.plural, resource.kind, namespaced=resource.namespaced, verbs=VERBS)
    yield entry | {
        "singularName": resource.kind.lower(),
        "shortNames": resource.short_names,
        "categories": ["all"] if resource.storage_kind in _CATEGORY_ALL else [],
    }
    for subresource in resource.subresources:
        yield entry | {"name": f"{resource.plural}/{subresource}"} | _SUBRESOURCE_FIELDS[subresource]
