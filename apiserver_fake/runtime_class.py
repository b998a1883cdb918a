"""A RuntimeClass gives its overhead, node selector and tolerations to each new pod that names it."""

from collections.abc import Mapping

from apiserver_fake.errors import forbidden
from kube_model.objects import EMPTY, Obj, dig, key_of, with_spec
from kube_model.quantity import amounts
from kube_model.taints import NO_EXECUTE


def with_runtime_class(pod: Obj, classes: Mapping[str, Obj]) -> Obj:
    """Return `pod` with what its class adds, or raise 403. Upstream: the RuntimeClass admission plugin.

    A pod that names no class keeps its own overhead. Kubernetes refuses such a pod, but stored experiments have them.
    """
    spec = pod["spec"]
    name = spec.get("runtimeClassName")
    if not name:
        return pod
    if name not in classes:
        raise forbidden("Pod", key_of(pod), f'pod rejected: RuntimeClass "{name}" not found')
    runtime_class = classes[name]
    changes: Obj = {}

    if "overhead" in runtime_class:
        overhead = runtime_class["overhead"].get("podFixed", EMPTY)
        if spec.get("overhead") and amounts(spec["overhead"]) != amounts(overhead):
            why = "pod rejected: Pod's Overhead doesn't match RuntimeClass's defined Overhead"
            raise forbidden("Pod", key_of(pod), why)
        if overhead:
            changes["overhead"] = overhead
    elif "overhead" in spec:
        why = "pod rejected: Pod Overhead set without corresponding RuntimeClass defined Overhead"
        raise forbidden("Pod", key_of(pod), why)

    if class_selector := dig(runtime_class, "scheduling", "nodeSelector"):
        selector = spec.get("nodeSelector", EMPTY)
        for key, value in class_selector.items():
            if selector.get(key, value) != value:
                why = (
                    f"conflict: runtimeClass.scheduling.nodeSelector[{key}] = {value}; "
                    f"pod.spec.nodeSelector[{key}] = {selector[key]}"
                )
                raise forbidden("Pod", key_of(pod), why)
        changes["nodeSelector"] = selector | class_selector
    if "scheduling" in runtime_class:
        added = runtime_class["scheduling"].get("tolerations", ())
        changes["tolerations"] = _without_redundant([*spec.get("tolerations", ()), *added])
    return with_spec(pod, **changes)


def _without_redundant(tolerations: list[Obj]) -> list[Obj]:
    """Drop each toleration that another one covers. Of equal ones, keep the first. Upstream: MergeTolerations."""
    kept: list[Obj] = []
    for index, toleration in enumerate(tolerations):
        later = [other for other in tolerations[index + 1 :] if other != toleration]
        if not any(_covers(other, toleration) for other in [*kept, *later]):
            kept.append(toleration)
    return kept


def _covers(wide: Obj, narrow: Obj) -> bool:
    """Return whether `wide` tolerates every taint that `narrow` does, for at least as long. Upstream: isSuperset."""
    if wide == narrow:
        return True
    if any(wide.get(field) and wide[field] != narrow.get(field) for field in ("key", "effect")):
        return False
    is_timed = wide.get("effect") == NO_EXECUTE and "tolerationSeconds" in wide
    if is_timed and narrow.get("tolerationSeconds", float("inf")) > wide["tolerationSeconds"]:
        return False
    if wide.get("operator") == "Exists":
        return True
    return narrow.get("operator") == "Equal" and narrow.get("value", "") == wide.get("value", "")
