"""A cluster of Kubernetes 1.34 serves these kinds by default. Any other kind needs an API group of its own."""

from collections.abc import Iterator

from kube_model.kinds import API_VERSIONS
from kube_model.objects import Obj
from kube_model.shapes import Problem, nearest

SERVED_KINDS = {
    version: kinds.split()
    for version, kinds in {
        "v1": "Binding ComponentStatus ConfigMap Endpoints Event LimitRange Namespace Node PersistentVolume "
        "PersistentVolumeClaim Pod PodTemplate ReplicationController ResourceQuota Secret Service ServiceAccount",
        "admissionregistration.k8s.io/v1": "MutatingWebhookConfiguration ValidatingAdmissionPolicy "
        "ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration",
        "apiextensions.k8s.io/v1": "CustomResourceDefinition",
        "apiregistration.k8s.io/v1": "APIService",
        "apps/v1": "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet",
        "authentication.k8s.io/v1": "SelfSubjectReview TokenReview",
        "authorization.k8s.io/v1": "LocalSubjectAccessReview SelfSubjectAccessReview SelfSubjectRulesReview "
        "SubjectAccessReview",
        "autoscaling/v2": "HorizontalPodAutoscaler",
        "autoscaling/v1": "HorizontalPodAutoscaler",
        "batch/v1": "CronJob Job",
        "certificates.k8s.io/v1": "CertificateSigningRequest",
        "coordination.k8s.io/v1": "Lease",
        "discovery.k8s.io/v1": "EndpointSlice",
        "events.k8s.io/v1": "Event",
        "flowcontrol.apiserver.k8s.io/v1": "FlowSchema PriorityLevelConfiguration",
        "networking.k8s.io/v1": "IPAddress Ingress IngressClass NetworkPolicy ServiceCIDR",
        "node.k8s.io/v1": "RuntimeClass",
        "policy/v1": "PodDisruptionBudget",
        "rbac.authorization.k8s.io/v1": "ClusterRole ClusterRoleBinding Role RoleBinding",
        "resource.k8s.io/v1": "DeviceClass ResourceClaim ResourceClaimTemplate ResourceSlice",
        "scheduling.k8s.io/v1": "PriorityClass",
        "storage.k8s.io/v1": "CSIDriver CSINode CSIStorageCapacity StorageClass VolumeAttachment VolumeAttributesClass",
    }.items()
}
#: These groups belong to Kubernetes itself. It has removed the last two.
_GROUPS = {version.rpartition("/")[0] for version in SERVED_KINDS} | {"settings.k8s.io", "auditregistration.k8s.io"}


def check(obj: Obj) -> Iterator[Problem]:
    """Yield a problem if no cluster can have the kind of `obj` in its API version."""
    kind, version = obj["kind"], obj["apiVersion"]
    group = version.rpartition("/")[0]
    is_custom = "." in group and group not in _GROUPS
    if is_custom or kind in SERVED_KINDS.get(version, ()) or API_VERSIONS.get(kind) == version:
        return
    if served_in := next((served for served, kinds in SERVED_KINDS.items() if kind in kinds), None):
        advice = f"Use {served_in}."
    elif similar := nearest(kind, SERVED_KINDS.get(version, ()), cutoff=0.85):
        advice = f'Did you mean "{similar}"?'
    else:
        advice = "Remove the object. If it is a custom resource, give its group, as in example.com/v1."
    yield Problem(("apiVersion",), f"Kubernetes 1.34 has no {kind} in {version}. {advice}")
