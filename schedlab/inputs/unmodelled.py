"""Warns about the fields and kinds that affect placement, timing or availability, and that the lab does not model.

docs/files.md lists them. Each gets one warning, however many objects have it.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from kube_model.behaviour import SHUTDOWN, STARTUP
from kube_model.kinds import API_VERSIONS, POD_GROUP
from kube_model.objects import EMPTY, Obj, dig, labels_of, without
from kube_model.resource_policy import RESOURCE_POLICY
from kube_model.resources import is_sidecar
from kube_model.shapes import Path, format_path
from kube_model.workloads import containers_of, pod_template_of
from schedlab.inputs.dumps import is_dumped
from schedlab.inputs.manifests import Manifest
from schedlab.sentences import some_of

#: A kubelet takes only these sysctls by default.
_SAFE_SYSCTLS = [
    "kernel.shm_rmid_forced",
    *(
        f"net.ipv4.{name}"
        for name in "ip_local_port_range ip_local_reserved_ports ip_unprivileged_port_start ping_group_range "
        "tcp_fin_timeout tcp_keepalive_intvl tcp_keepalive_probes tcp_keepalive_time tcp_rmem tcp_syncookies "
        "tcp_wmem".split()
    ),
]


class Unmodelled(NamedTuple):
    #: This is `spec` for a pod's spec, `container` for each of its containers, and `volume` for each of its volumes.
    part: str
    #: These are the fields' paths within that part, with spaces between them.
    fields: str
    message: str
    #: The field matters only if this holds for its value.
    matters: Callable[[Any], object] = bool
    #: This annotation of the pod gives the lab the time that the field takes.
    annotation: str = ""
    affects_placement: bool = False


def _has_unsafe_sysctl(sysctls: Any) -> bool:
    return isinstance(sysctls, list) and any(dig(each, "name") not in _SAFE_SYSCTLS for each in sysctls)


FIELDS = (
    Unmodelled(
        "spec",
        "resourceClaims",
        "dynamic resource allocation is not modelled: the pod is scheduled as if it had no claims.",
        affects_placement=True,
    ),
    Unmodelled(
        "volume",
        "awsElasticBlockStore gcePersistentDisk azureDisk cinder portworxVolume",
        "this disk does not count towards a node's limit of volumes.",
        affects_placement=True,
    ),
    Unmodelled(
        "spec",
        "os.name",
        "the lab's kubelets run any pod. A real one rejects a pod for another operating system.",
        matters=lambda name: name != "linux",
    ),
    Unmodelled(
        "spec",
        "securityContext.sysctls",
        "the lab's kubelets take any sysctl. By default, a real kubelet rejects a pod that has an unsafe one.",
        matters=_has_unsafe_sysctl,
    ),
    Unmodelled("spec", "readinessGates", "gates always pass. A real pod is not Ready until a controller opens them."),
    Unmodelled(
        "spec",
        "initContainers",
        f"init containers take no time. Set the pod's whole start-up time with the annotation {STARTUP}.",
        matters=lambda containers: not all(map(is_sidecar, containers)),
        annotation=STARTUP,
    ),
    Unmodelled(
        "container",
        "lifecycle.postStart",
        f"this hook takes no time. Set the pod's whole start-up time with the annotation {STARTUP}.",
        annotation=STARTUP,
    ),
    Unmodelled(
        "container",
        "lifecycle.preStop.exec lifecycle.preStop.httpGet",
        f"this hook takes no time. Set the pod's whole shutdown time with the annotation {SHUTDOWN}.",
        annotation=SHUTDOWN,
    ),
    Unmodelled(
        "container",
        "readinessProbe.periodSeconds readinessProbe.successThreshold readinessProbe.failureThreshold "
        "startupProbe.periodSeconds startupProbe.failureThreshold",
        "a probe passes right after its initial delay, and never fails. A real pod can be Ready some periods later.",
    ),
    Unmodelled("container", "livenessProbe", "a liveness probe never fails, so it restarts no container."),
    Unmodelled(
        "container",
        "imagePullPolicy",
        "every node can run every image. A real pod does not start if its node lacks the image.",
        matters=lambda policy: policy == "Never",
    ),
    Unmodelled(
        "container",
        "restartPolicyRules restartPolicy",
        "Kubernetes 1.34 ignores this, since ContainerRestartRules is off. So does the lab.",
        matters=lambda value: value != "Always",
    ),
    Unmodelled("container", "resources.limits.ephemeral-storage", "pods use no disk, so none is evicted for this."),
    Unmodelled("volume", "emptyDir.sizeLimit", "volumes stay empty, so no pod is evicted for this."),
)
#: These kinds are stored and do nothing, although they can change, refuse or place pods.
KINDS = {
    **dict.fromkeys(
        ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "ValidatingAdmissionPolicyBinding"],
        "the lab runs no webhook and no admission policy. Pods that this would change or refuse stay as they are.",
    ),
    **dict.fromkeys(
        ["FlowSchema", "PriorityLevelConfiguration"], "the lab has only Kubernetes's default flow control."
    ),
    "CSIStorageCapacity": "the scheduler does not consult this. Volumes are provisioned in any size.",
}
_POD_SECURITY = "pod-security.kubernetes.io/enforce"
_QUEUE = "kueue.x-k8s.io/queue-name"
#: A custom resource with one of these in its spec makes or scales pods, although it has no template.
_WORKLOAD_FIELDS = ("replicas", "workloadRef", "scaleTargetRef")

#: A finding is the path of a field, and a message about it.
_Finding = tuple[Path, str]


class UnmodelledWarnings:
    """Collects the findings about manifests, and gives one warning for each."""

    def __init__(self, *, only_placement: bool = False) -> None:
        self._only_placement = only_placement
        #: For each message, this has the first object and its field, and the number of objects.
        self._found: dict[str, tuple[Manifest, Path, int]] = {}

    def add(self, manifest: Manifest) -> None:
        paths: dict[str, Path] = {}
        for path, message in self._findings(manifest):
            paths.setdefault(message, path)
        for message, path in paths.items():
            first, first_path, count = self._found.get(message, (manifest, path, 0))
            self._found[message] = first, first_path, count + 1

    def take(self) -> Iterator[str]:
        """Yield the warnings about the manifests that were added since the last call."""
        found, self._found = self._found, {}
        for message, (manifest, path, count) in found.items():
            others = f" {count - 1:,} more object(s) have this too." if count > 1 else ""
            yield f"{manifest.locate(path)}: {manifest.title}: {format_path(path)}: {message}{others}"

    def _findings(self, manifest: Manifest) -> Iterator[_Finding]:
        obj = manifest.object
        if manifest.kind in KINDS:
            yield ("kind",), KINDS[manifest.kind]
        if manifest.kind == "Namespace" and labels_of(obj).get(_POD_SECURITY, "privileged") != "privileged":
            yield ("metadata", "labels", _POD_SECURITY), "the lab has no Pod Security admission, so no pod is refused."
        if _QUEUE in labels_of(obj):
            yield ("metadata", "labels", _QUEUE), "the lab has no Kueue. Nothing queues this, or resumes it."
        path, pod = pod_template_of(obj)
        if not pod:
            return
        # A dumped pod or ReplicaSet repeats the template of its workload, which gets the other warnings.
        only_placement = self._only_placement or (is_dumped(manifest) and manifest.kind in ("Pod", "ReplicaSet"))
        annotations = dig(pod, "metadata", "annotations", default=EMPTY)
        for field in FIELDS:
            if (field.affects_placement or not only_placement) and field.annotation not in annotations:
                yield from _occurrences(field, pod["spec"], (*path, "spec"))
        for index, template in enumerate(obj["spec"].get("volumeClaimTemplates", ())):
            if not self._only_placement and {"dataSource", "dataSourceRef"} & template["spec"].keys():
                yield ("spec", "volumeClaimTemplates", index, "spec"), "a copy of a dataSource takes no time."


def _occurrences(field: Unmodelled, spec: Obj, path: Path) -> Iterator[_Finding]:
    parts: list[tuple[Path, Obj]] = [((), spec)]
    if field.part == "container":
        parts = list(containers_of(spec))
    elif field.part == "volume":
        parts = [(("volumes", index), volume) for index, volume in enumerate(spec.get("volumes", ()))]
    for part_path, part in parts:
        for name in field.fields.split():
            value = dig(part, *name.split("."))
            if value is not None and field.matters(value):
                yield (*path, *part_path, *name.split(".")), field.message


def without_controller(manifests: list[Manifest]) -> Iterator[str]:
    """Yield a warning for each kind among the manifests that would make pods, and that has no controller here."""
    by_kind: dict[str, list[Manifest]] = {}
    for manifest in manifests:
        if manifest.kind not in (*API_VERSIONS, *KINDS, POD_GROUP, RESOURCE_POLICY) and _makes_pods(manifest):
            by_kind.setdefault(manifest.kind, []).append(manifest)
    for first, *others in by_kind.values():
        also = f" The same holds for {some_of([other.key for other in others])}." if others else ""
        yield (
            f"{first.locate(('kind',))}: {first.title}: the lab has no controller for a {first.object['kind']}, so it "
            f"makes no pods. To stand in for it, put its pod template in a Deployment or a Job.{also}"
        )


def _makes_pods(manifest: Manifest) -> bool:
    if manifest.kind == "CustomResourceDefinition":
        return False
    is_workload = "." in manifest.kind and any(dig(manifest.object, "spec", field) for field in _WORKLOAD_FIELDS)
    return is_workload or _has_container(without(manifest.object, "metadata", "status"))


def _has_container(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_has_container, value))
    if not isinstance(value, dict):
        return False
    has_own = isinstance(value.get("containers"), list) or dig(value, "container", "image")
    return bool(has_own) or any(map(_has_container, value.values()))
