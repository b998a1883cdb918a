"""These are the strict checks of a pod or a pod template."""

from collections.abc import Iterator

from kube_model.objects import EMPTY, Obj, dig
from kube_model.pod import PREFERRED, REQUIRED, uses_claim
from kube_model.resources import is_sidecar
from kube_model.schemas.common import count, dns_label, dns_name, label_key, quantity
from kube_model.schemas.strict import resources
from kube_model.schemas.strict.common import (
    CLAIM_SPEC,
    NODE_SELECTOR,
    SELECTOR,
    TOLERATION,
    all_of,
    distinct,
    if_given,
    problems_in,
    repeats,
)
from kube_model.shapes import Partial, Path, Problem, Rule, Shape, integer, matching, nearest, one_of
from kube_model.workloads import containers_of, pod_template_of

_PROBES = ("readinessProbe", "livenessProbe", "startupProbe")


def check(obj: Obj) -> Iterator[Problem]:
    """Yield the errors in the pod or the pod template that `obj` has, if it has one."""
    path, pod = pod_template_of(obj)
    if not pod:
        return
    spec = pod["spec"]
    problems = problems_in(spec, _SPEC) or [
        *_check_mounts(spec, obj["spec"].get("volumeClaimTemplates", ())),
        *_check_label_keys(spec, dig(pod, "metadata", "labels", default=EMPTY)),
    ]
    for problem in problems:
        yield problem._replace(path=(*path, "spec", *problem.path))
    yield from problems_in(dig(pod, "metadata", "annotations", default=EMPTY), _ANNOTATIONS, (*path, *_ANNOTATIONS_AT))


def check_minor(obj: Obj) -> list[Problem]:
    path, pod = pod_template_of(obj)
    return problems_in(pod, Partial({"metadata": Partial({"name": str}), "spec": _MINOR_SPEC}), path)


def _check_mounts(spec: Obj, claim_templates: list[Obj]) -> Iterator[Problem]:
    claims = [template["metadata"].get("name", "") for template in claim_templates]
    claims += [volume["name"] for volume in spec.get("volumes", ()) if uses_claim(volume)]
    names = list(dict.fromkeys([*claims, *(volume["name"] for volume in spec.get("volumes", ()))]))
    for path, container in containers_of(spec):
        for field in ("volumeMounts", "volumeDevices"):
            for index, mount in enumerate(container.get(field, ())):
                name = mount["name"]
                if name not in names:
                    advice = (
                        f'Did you mean "{similar}"?' if (similar := nearest(name, names)) else "Add it under volumes."
                    )
                    yield Problem((*path, field, index, "name"), f'the pod has no volume "{name}". {advice}')
                elif field == "volumeDevices" and name not in claims:
                    yield Problem((*path, field, index, "name"), "only a claim can be a device. Name one.")


def _check_label_keys(spec: Obj, labels: Obj) -> Iterator[Problem]:
    """Check matchLabelKeys and mismatchLabelKeys. Kubernetes adds the pod's values of these keys to the selector."""
    for path, term in _selecting_terms(spec):
        selector = term.get("labelSelector", EMPTY)
        taken = [*selector.get("matchLabels", ()), *(each["key"] for each in selector.get("matchExpressions", ()))]
        for field in ("matchLabelKeys", "mismatchLabelKeys"):
            if term.get(field) and "labelSelector" not in term:
                yield Problem((*path, field), "this needs a labelSelector. Add one, even if it is {}.")
        for index, key in enumerate(term.get("matchLabelKeys", ())):
            if (key in taken and key in labels) or key in term.get("mismatchLabelKeys", ()):
                yield Problem((*path, "matchLabelKeys", index), f'"{key}" is already a key of this term. Use it once.')
            taken.append(key)


def _selecting_terms(spec: Obj) -> Iterator[tuple[Path, Obj]]:
    for index, constraint in enumerate(spec.get("topologySpreadConstraints", ())):
        yield ("topologySpreadConstraints", index), constraint
    for field in ("podAffinity", "podAntiAffinity"):
        for index, term in enumerate(dig(spec, "affinity", field, REQUIRED, default=())):
            yield ("affinity", field, REQUIRED, index), term
        for index, term in enumerate(dig(spec, "affinity", field, PREFERRED, default=())):
            yield ("affinity", field, PREFERRED, index, "podAffinityTerm"), term["podAffinityTerm"]


def _check_host_ports(spec: Obj) -> Iterator[Problem]:
    taken = set()
    for path, container in containers_of(spec):
        for index, port in enumerate(container.get("ports", ())):
            if not (number := port.get("hostPort")):
                continue
            address = (port.get("protocol") or "TCP", port.get("hostIP", ""), number)
            # Init containers run one at a time, so each is checked by itself.
            key = (path if path[0] == "initContainers" else None, address)
            if key in taken:
                yield Problem((*path, "ports", index), f"the pod has host port {number} twice. Change one.")
            elif spec.get("hostNetwork") and number != port["containerPort"] and path[0] == "containers":
                yield Problem(
                    (*path, "ports", index), "with hostNetwork, hostPort must equal containerPort. Remove it."
                )
            taken.add(key)


def _check_containers(spec: Obj) -> Iterator[Problem]:
    grace_s = spec.get("terminationGracePeriodSeconds", 30)
    claim_names = [claim["name"] for claim in spec.get("resourceClaims", ())]
    if spec.get("ephemeralContainers"):
        yield Problem(("ephemeralContainers",), "only a running pod can get these. Remove them.")
    for path, container in containers_of(spec):
        is_init = path[0] == "initContainers"
        for field in (*_PROBES, "lifecycle"):
            if field in container and is_init and not is_sidecar(container):
                yield Problem((*path, field), 'an init container needs "restartPolicy: Always" for this. Remove it.')
        for hook in ("preStop", "postStart"):
            if dig(container, "lifecycle", hook, "sleep", "seconds", default=0) > grace_s:
                message = f"this is longer than terminationGracePeriodSeconds, which is {grace_s}. Raise that."
                yield Problem((*path, "lifecycle", hook, "sleep"), message)
        for index, claim in enumerate(dig(container, "resources", "claims", default=())):
            if claim["name"] not in claim_names:
                message = f'the pod has no resource claim "{claim["name"]}". Add it under resourceClaims.'
                yield Problem((*path, "resources", "claims", index), message)


def _check_volume_source(volume: Obj) -> Iterator[Problem]:
    if len(sources := [field for field in volume if field != "name"]) > 1:
        yield Problem((), f"a volume has one source, but this has {' and '.join(sources)}. Keep one.")


def _exactly_one(*fields: str) -> Rule:
    def rule(value: Obj) -> Iterator[Problem]:
        if sum(field in value for field in fields) != 1:
            yield Problem((), f"exactly one of {', '.join(fields)} is needed here. Give one.")

    return rule


def _check_ports(container: Obj) -> Iterator[Problem]:
    return repeats((port.get("name") or None for port in container.get("ports", ())), ("ports",), "name")


def _check_readiness_probe(probe: Obj) -> Iterator[Problem]:
    if "terminationGracePeriodSeconds" in probe:
        yield Problem(("terminationGracePeriodSeconds",), "a readiness probe stops no container. Remove this.")


def _in_containers(container: Shape) -> dict[str, Shape]:
    return {"containers": [container], "initContainers": [container]}


_ANNOTATIONS_AT = ("metadata", "annotations")
_ANNOTATIONS = Partial(
    {
        "controller.kubernetes.io/pod-deletion-cost": matching(
            r"0|-?[1-9][0-9]{0,9}", "a deletion cost", 'Use a whole number, such as "-10".'
        )
    }
)
_PROBE_TIMES = dict.fromkeys(["initialDelaySeconds", "periodSeconds", "timeoutSeconds", "failureThreshold"], count)
_HOOK = Partial({"sleep": Partial({"seconds": count})})
_CONTAINER = Partial(
    {
        "volumeMounts": [Partial({"name": str}, requires="name")],
        "volumeDevices": [Partial({"name": str}, requires="name")],
        "resources": Partial(
            {"claims": [Partial({"name": str}, requires="name")]},
            rule=all_of(resources.check_amounts, distinct("claims", "name", "request")),
        ),
        "readinessProbe": Partial(_PROBE_TIMES | {"successThreshold": count}),
        **dict.fromkeys(["livenessProbe", "startupProbe"], Partial(_PROBE_TIMES | {"successThreshold": integer(0, 1)})),
        "lifecycle": Partial({"preStop": _HOOK, "postStart": _HOOK}),
    }
)
_POD_TERM = Partial({"labelSelector": SELECTOR, "namespaceSelector": SELECTOR, "namespaces": [dns_label]})
_POD_AFFINITY = Partial({REQUIRED: [_POD_TERM], PREFERRED: [Partial({"podAffinityTerm": _POD_TERM})]})
_VOLUME = Partial(
    {
        "name": dns_label,
        "emptyDir": Partial({"sizeLimit": quantity}),
        "ephemeral": Partial({"volumeClaimTemplate": Partial({"spec": CLAIM_SPEC})}),
    },
    rule=_check_volume_source,
)
_RESOURCE_CLAIM = Partial(
    {"name": dns_label, "resourceClaimName": dns_name, "resourceClaimTemplateName": dns_name},
    requires="name",
    rule=_exactly_one("resourceClaimName", "resourceClaimTemplateName"),
)
_SPEC = Partial(
    {
        **_in_containers(_CONTAINER),
        "volumes": [_VOLUME],
        "nodeName": if_given(dns_name),
        "priorityClassName": if_given(dns_name),
        "os": Partial({"name": one_of("linux", "windows")}, requires="name"),
        "tolerations": [TOLERATION],
        "readinessGates": [Partial({"conditionType": label_key}, requires="conditionType")],
        "resourceClaims": [_RESOURCE_CLAIM],
        "resources": Partial({}, rule=resources.check_amounts),
        "topologySpreadConstraints": [Partial({"labelSelector": SELECTOR})],
        "affinity": Partial(
            {
                "nodeAffinity": Partial({REQUIRED: NODE_SELECTOR}),
                "podAffinity": _POD_AFFINITY,
                "podAntiAffinity": _POD_AFFINITY,
            }
        ),
    },
    rule=all_of(
        distinct("volumes", "name"),
        distinct("schedulingGates", "name"),
        distinct("resourceClaims", "name"),
        distinct("topologySpreadConstraints", "topologyKey", "whenUnsatisfiable"),
        _check_host_ports,
        _check_containers,
        resources.check_pod_level,
    ),
)

_HAS_PROBE_HANDLER = _exactly_one("httpGet", "tcpSocket", "grpc", "exec")
_MINOR_HOOK = Partial({}, rule=_exactly_one("httpGet", "tcpSocket", "exec", "sleep"))
_PORT_NAME = matching(
    r"(?=.{1,15}$)(?=.*[a-z])[a-z0-9]+(-[a-z0-9]+)*", "a port's name", "Use up to 15 lower-case letters, digits and -."
)
_MINOR_CONTAINER = Partial(
    {
        "imagePullPolicy": one_of("Always", "IfNotPresent", "Never", ""),
        "ports": [Partial({"name": if_given(_PORT_NAME)})],
        "volumeMounts": [Partial({"mountPath": str, "readOnly": bool}, requires="mountPath")],
        "volumeDevices": [Partial({"devicePath": str}, requires="devicePath")],
        **dict.fromkeys(_PROBES, Partial({}, rule=_HAS_PROBE_HANDLER)),
        "readinessProbe": Partial({}, rule=all_of(_HAS_PROBE_HANDLER, _check_readiness_probe)),
        "lifecycle": Partial({"preStop": _MINOR_HOOK, "postStart": _MINOR_HOOK}),
    },
    requires="image",
    rule=all_of(_check_ports, distinct("volumeMounts", "mountPath"), distinct("volumeDevices", "devicePath")),
)
_MINOR_SPEC = Partial(
    {
        **_in_containers(_MINOR_CONTAINER),
        **dict.fromkeys(["serviceAccountName", "serviceAccount"], if_given(dns_name)),
        **dict.fromkeys(["hostname", "subdomain"], if_given(dns_label)),
    }
)
