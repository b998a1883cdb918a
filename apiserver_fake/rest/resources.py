"""Which resources are served, and the discovery documents that say so."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kube_model.kinds import API_VERSIONS, POD_GROUP, is_namespaced, kind_of, resource_name
from kube_model.objects import Obj, dig
from kube_model.resource_policy import RESOURCE_POLICY

METRICS, AUTHORIZATION = "metrics.k8s.io/v1beta1", "authorization.k8s.io/v1"
DEFINITION = "CustomResourceDefinition"
VERBS = ("create", "delete", "deletecollection", "get", "list", "patch", "update", "watch")

#: Kinds with their short names. Those that the lab does not act on are stored as they come.
_SERVED = {
    "v1": "ConfigMap:cm Endpoints:ep Event:ev LimitRange:limits Namespace:ns Node:no PersistentVolumeClaim:pvc "
    "PersistentVolume:pv Pod:po ReplicationController:rc ResourceQuota:quota Secret ServiceAccount:sa Service:svc",
    "apps/v1": "ControllerRevision DaemonSet:ds Deployment:deploy ReplicaSet:rs StatefulSet:sts",
    "autoscaling/v2": "HorizontalPodAutoscaler:hpa",
    "batch/v1": "CronJob:cj Job",
    "policy/v1": "PodDisruptionBudget:pdb",
    "apiextensions.k8s.io/v1": f"{DEFINITION}:crd",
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
SCALABLE = ("Deployment", "ReplicaSet", "StatefulSet")
_IN_ALL = (*SCALABLE, "Pod", "Service", "ReplicationController", "DaemonSet", "Job", "CronJob")
_WITHOUT_STATUS = ("Event", "LimitRange", "Lease", "PriorityClass", "StorageClass", "CSINode")


class Resource(NamedTuple):
    api_version: str
    kind: str
    plural: str
    short_names: tuple[str, ...] = ()

    @classmethod
    def of(cls, api_version: str, kind: str, *short_names: str) -> "Resource":
        return cls(api_version, kind, resource_name(kind).partition(".")[0], short_names)

    @property
    def stored_as(self) -> str:
        return kind_of(self.type)

    @property
    def type(self) -> Obj:
        return {"apiVersion": self.api_version, "kind": self.kind}

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def namespaced(self) -> bool:
        return is_namespaced(self.stored_as)

    @property
    def subresources(self) -> list[str]:
        has_status = "." in self.stored_as or (self.kind in API_VERSIONS and self.kind not in _WITHOUT_STATUS)
        return [
            *(["status"] if has_status else []),
            *(["scale"] if self.stored_as in SCALABLE else []),
            *(["binding", "eviction"] if self.stored_as == "Pod" else []),
        ]

    @property
    def root(self) -> str:
        return f"{'apis' if self.group else 'api'}/{self.api_version}"


BUILT_IN = [Resource.of(version, *each.split(":")) for version, kinds in _SERVED.items() for each in kinds.split()]


def defined_by(definitions: Iterable[Obj]) -> Iterator[Resource]:
    """The resources of CustomResourceDefinitions. Nothing has validated those."""
    for definition in definitions:
        group, names, versions = (dig(definition, "spec", field) for field in ("group", "names", "versions"))
        for version in versions if isinstance(versions, list) else ():
            words = group, dig(version, "name"), dig(names, "kind"), dig(names, "plural")
            if all(isinstance(word, str) and re.fullmatch(r"[\w.-]+", word) for word in words) and "." in kind_of(
                {"apiVersion": f"{group}/v", "kind": "K"}
            ):
                short = names["shortNames"] if isinstance(names.get("shortNames"), list) else ()
                yield Resource(f"{group}/{words[1]}", words[2], words[3], tuple(map(str, short)))


class Catalog:
    def __init__(self, resources: Iterable[Resource]) -> None:
        self.versions: dict[str, dict[str, Resource]] = {}
        for resource in resources:
            self.versions.setdefault(resource.api_version, {}).setdefault(resource.plural, resource)

    def find(self, api_version: str, plural: str) -> Resource | None:
        return self.versions.get(api_version, {}).get(plural)

    def groups(self) -> dict[str, Obj]:
        groups: dict[str, Obj] = {}
        for api_version in [*self.versions, AUTHORIZATION, METRICS]:
            name, _, version = api_version.rpartition("/")
            if name:
                entry = {"groupVersion": api_version, "version": version}
                groups.setdefault(name, {"name": name, "versions": [], "preferredVersion": entry})["versions"] += [
                    entry
                ]
        return groups

    def resource_list(self, api_version: str) -> Obj | None:
        entries = [entry for each in self.versions.get(api_version, {}).values() for entry in _entries(each)]
        entries += _MADE_WHEN_ASKED.get(api_version, [])
        listing = {"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": api_version, "resources": entries}
        return listing if entries else None


def _entry(name: str, kind: str, namespaced: bool, *verbs: str, **more: object) -> Obj:
    return {"name": name, "singularName": "", "namespaced": namespaced, "kind": kind, "verbs": verbs, **more}


_MADE_WHEN_ASKED = {
    "v1": [_entry("bindings", "Binding", True, "create")],
    AUTHORIZATION: [_entry("selfsubjectaccessreviews", "SelfSubjectAccessReview", False, "create")],
    METRICS: [_entry("nodes", "NodeMetrics", False, "get", "list"), _entry("pods", "PodMetrics", True, "get", "list")],
}


def _entries(resource: Resource) -> Iterator[Obj]:
    names = {"singularName": resource.kind.lower(), "shortNames": resource.short_names}
    categories = ["all"] if resource.stored_as in _IN_ALL else []
    yield _entry(resource.plural, resource.kind, resource.namespaced, *VERBS, **names, categories=categories)
    for subresource in resource.subresources:
        # If pods/eviction were missing, `kubectl drain` would delete pods past their budgets.
        kind, verbs, home = {
            "status": (resource.kind, "get patch update", {}),
            "scale": ("Scale", "get patch update", {"group": "autoscaling", "version": "v1"}),
            "binding": ("Binding", "create", {}),
            "eviction": ("Eviction", "create", {"group": "policy", "version": "v1"}),
        }[subresource]
        yield _entry(f"{resource.plural}/{subresource}", kind, resource.namespaced, *verbs.split(), **home)
