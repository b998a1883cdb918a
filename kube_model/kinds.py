"""How kinds are told apart. A kind from outside Kubernetes goes by `Kind.group`, since names repeat."""

from kube_model.objects import Obj

#: The kinds that the lab acts on, with the one version that Kubernetes 1.34 serves.
API_VERSIONS = {
    **dict.fromkeys(
        "Pod Node Namespace Event Service ReplicationController ResourceQuota LimitRange "
        "PersistentVolume PersistentVolumeClaim".split(),
        "v1",
    ),
    **dict.fromkeys(["Deployment", "ReplicaSet", "DaemonSet", "StatefulSet"], "apps/v1"),
    **dict.fromkeys(["StorageClass", "CSINode"], "storage.k8s.io/v1"),
    "Job": "batch/v1",
    "Lease": "coordination.k8s.io/v1",
    "PodDisruptionBudget": "policy/v1",
    "PriorityClass": "scheduling.k8s.io/v1",
    "Heartbeat": "schedlab/v1",
}

POD_GROUP = "PodGroup.scheduling.x-k8s.io"
POD_GROUP_LABEL = "scheduling.x-k8s.io/pod-group"

_OWN_GROUPS = frozenset(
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
    """Works on an owner reference too."""
    kind: str = obj["kind"]
    group = "" if (version := obj["apiVersion"]) == "v1" else version.rpartition("/")[0]
    return kind if group in _OWN_GROUPS else f"{kind}.{group}"


def is_namespaced(kind: str) -> bool:
    return kind not in _CLUSTER_SCOPED


def resource_name(kind: str) -> str:
    """The kind as API errors spell it: `pods`, `deployments.apps`."""
    name, _, group = kind.partition(".")
    name = name.lower()
    group = group or API_VERSIONS.get(kind, "").rpartition("/")[0]
    plural = (
        name
        if name == "endpoints"
        else f"{name}es"
        if name.endswith("s")
        else f"{name[:-1]}ies"
        if name.endswith(("cy", "ty"))
        else f"{name}s"
    )
    return f"{plural}.{group}" if group else plural
