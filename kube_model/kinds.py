"""This module names kinds. A custom kind is named `Kind.group`, because two groups may use the same name."""

from kube_model.objects import Obj

HPA = "HorizontalPodAutoscaler"
SCALABLE = ("Deployment", "ReplicaSet", "StatefulSet", "ReplicationController")

#: These are the kinds that the lab acts on, each with the version in which it stores them.
API_VERSIONS = {
    **dict.fromkeys(
        "Pod Node Namespace Event Service ReplicationController ResourceQuota LimitRange "
        "PersistentVolume PersistentVolumeClaim".split(),
        "v1",
    ),
    **dict.fromkeys(["Deployment", "ReplicaSet", "DaemonSet", "StatefulSet", "ControllerRevision"], "apps/v1"),
    **dict.fromkeys(["StorageClass", "CSINode"], "storage.k8s.io/v1"),
    **dict.fromkeys(["Job", "CronJob"], "batch/v1"),
    HPA: "autoscaling/v2",
    "Lease": "coordination.k8s.io/v1",
    "PodDisruptionBudget": "policy/v1",
    "PriorityClass": "scheduling.k8s.io/v1",
    "RuntimeClass": "node.k8s.io/v1",
    "Heartbeat": "schedlab/v1",
}
#: The lab converts objects of these versions to those above.
CONVERTED_VERSIONS = {(HPA, "autoscaling/v1")}
#: Kubernetes 1.34 no longer serves these versions. If a dump or a stored run has them, their objects do nothing.
RETIRED_VERSIONS = {
    ("CronJob", "batch/v1beta1"),
    ("CronJob", "batch/v2alpha1"),
    (HPA, "autoscaling/v2beta1"),
    (HPA, "autoscaling/v2beta2"),
}

POD_GROUP = "PodGroup.scheduling.x-k8s.io"
POD_GROUP_LABEL = "scheduling.x-k8s.io/pod-group"

_BUILT_IN_GROUPS = frozenset(
    {"", "apps", "batch", "policy", "autoscaling", "extensions", "schedlab"}
    | {
        f"{group}.k8s.io"
        for group in "admissionregistration apiextensions apiregistration certificates coordination discovery "
        "flowcontrol.apiserver networking node rbac.authorization resource scheduling storage".split()
    }
)

_CLUSTER_SCOPED = frozenset(
    "APIService CertificateSigningRequest ClusterRole ClusterRoleBinding CSIDriver CSINode "
    "CustomResourceDefinition DeviceClass FlowSchema Heartbeat IngressClass MutatingWebhookConfiguration "
    "Namespace Node PersistentVolume PodSecurityPolicy PriorityClass PriorityLevelConfiguration ResourceSlice "
    "RuntimeClass StorageClass ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding "
    "ValidatingWebhookConfiguration VolumeAttachment VolumeAttributesClass".split()
)


def kind_of(obj: Obj) -> str:
    """Return the kind of an object or an owner reference, with its group if it is a custom kind."""
    kind: str = obj["kind"]
    version = obj["apiVersion"]
    if version == "v1":
        return kind
    group = version.rpartition("/")[0]
    return kind if group in _BUILT_IN_GROUPS else f"{kind}.{group}"


def has_retired_version(obj: Obj) -> bool:
    return (obj["kind"], obj["apiVersion"]) in RETIRED_VERSIONS


def has_known_version(obj: Obj) -> bool:
    """Return whether the lab takes this kind in this API version."""
    version = obj["apiVersion"]
    is_older = (obj["kind"], version) in CONVERTED_VERSIONS or has_retired_version(obj)
    return is_older or API_VERSIONS.get(obj["kind"], version) == version


def is_namespaced(kind: str) -> bool:
    return kind not in _CLUSTER_SCOPED


def resource_name(kind: str) -> str:
    """Return the resource name of `kind`, as API errors spell it: `pods`, `deployments.apps`."""
    name, _, group = kind.partition(".")
    name = name.lower()
    group = group or API_VERSIONS.get(kind, "").rpartition("/")[0]
    if name == "endpoints":
        plural = name
    elif name.endswith("s"):
        plural = f"{name}es"
    elif name.endswith(("cy", "ty")):
        plural = f"{name[:-1]}ies"
    else:
        plural = f"{name}s"
    return f"{plural}.{group}" if group else plural
