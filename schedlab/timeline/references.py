"""Warns about the objects that a pod needs and that no step creates. The lab starts the pod without them."""

from collections.abc import Callable, Iterator
from typing import Any

from kube_model.objects import Obj, dig
from kube_model.workloads import containers_of, pod_template_of
from schedlab.inputs.manifests import Manifest
from schedlab.sentences import some_of

#: A map under one of these keys names an object: of this kind, and in this field.
_REFERENCES = {
    **dict.fromkeys(["configMap", "configMapRef", "configMapKeyRef"], ("ConfigMap", "name")),
    **dict.fromkeys(["secretRef", "secretKeyRef"], ("Secret", "name")),
    "secret": ("Secret", "secretName"),
}
#: Kubernetes puts these in every namespace.
_IN_EVERY_NAMESPACE = (("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt"))


class References:
    def __init__(self) -> None:
        #: This has the first manifest that needs each object, by the object's kind and key.
        self._needed: dict[tuple[str, str], Manifest] = {}

    def add(self, manifest: Manifest) -> None:
        _, pod = pod_template_of(manifest.object)
        for kind, name in _needs(pod["spec"]) if pod else ():
            if (kind, name) not in _IN_EVERY_NAMESPACE:
                self._needed.setdefault((kind, f"{manifest.object['metadata']['namespace']}/{name}"), manifest)

    def take(self, exists: Callable[[str, str], bool]) -> Iterator[str]:
        """Yield a warning if an object is missing for the manifests that were added since the last call."""
        missing = {needed: manifest for needed, manifest in self._needed.items() if not exists(*needed)}
        self._needed = {}
        if first := next(iter(missing.values()), None):
            yield (
                f"{first.locate(())}: no step creates {some_of([' '.join(needed) for needed in missing])}. "
                "The lab runs the pods that name them, but in a real cluster they would have to exist."
            )


def _needs(spec: Obj) -> Iterator[tuple[str, str]]:
    if account := spec.get("serviceAccountName") or spec.get("serviceAccount"):
        yield "ServiceAccount", str(account)
    environments = [container.get(field) for _, container in containers_of(spec) for field in ("env", "envFrom")]
    yield from _named_objects([spec.get("volumes"), environments])


def _named_objects(value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, list):
        for item in value:
            yield from _named_objects(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key not in _REFERENCES:
                yield from _named_objects(item)
            elif not dig(item, "optional") and (name := dig(item, _REFERENCES[key][1]) or dig(item, "name")):
                yield _REFERENCES[key][0], str(name)
