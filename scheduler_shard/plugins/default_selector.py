"""This module finds the selector for spreading a pod that has no spread constraints of its own."""

from collections.abc import Hashable

from kube_model.label_index import SelectorIndex
from kube_model.objects import Obj, dig, key_of
from kube_model.pod import Pod
from kube_model.selectors import NOTHING, Selector
from kube_model.workloads import selector_of
from scheduler_shard.cache.arrays import evict_if_full
from scheduler_shard.framework.handle import Handle

OWNER_KINDS = ("ReplicaSet", "StatefulSet", "ReplicationController")


class DefaultSelector:
    """This class combines the selectors of a pod's Services and of its owner. Upstream: helper.DefaultSelector."""

    watches = ("Service", *OWNER_KINDS)

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._selectors: dict[Hashable, Selector] = {}
        self._services = SelectorIndex[str]()
        handle.follow("Service", self._on_service)

    def selector(self, pod: Pod) -> Selector:
        """Return the combined selector. It is empty if the pod has no Service and no owner."""
        reference = pod.controller
        owner = None
        if reference and reference["kind"] in OWNER_KINDS and reference["apiVersion"] in ("v1", "apps/v1"):
            owner = self._handle.objects[reference["kind"]].get(f"{pod.namespace}/{reference['name']}")
        key = pod.equivalence_key, self._handle.change_counts.get("Service"), owner["metadata"]["uid"] if owner else ""
        if key not in self._selectors:
            evict_if_full(self._selectors, 1)
            self._selectors[key] = Selector((*Selector.of(self.service_labels(pod)), *_owner_selector(owner)))
        return self._selectors[key]

    def services(self, pod: Pod) -> list[Obj]:
        """Return the Services that select the pod. Upstream: GetPodServices."""
        return [self._handle.objects["Service"][key] for key in self._services.matching(pod.namespace, pod.labels)]

    def service_labels(self, pod: Pod) -> dict[str, str]:
        """Return the labels by which the pod's Services select it."""
        return {key: value for service in self.services(pod) for key, value in service["spec"]["selector"].items()}

    def _on_service(self, old: Obj | None, new: Obj | None) -> None:
        if new:
            labels = dig(new, "spec", "selector")
            self._services.put(key_of(new), new["metadata"]["namespace"], Selector.of(labels) if labels else NOTHING)
        elif old:
            self._services.discard(key_of(old))


def _owner_selector(owner: Obj | None) -> Selector:
    if owner is None:
        return Selector()
    return selector_of(owner)
