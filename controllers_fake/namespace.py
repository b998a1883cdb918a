"""Empties a deleted namespace, and then lets it go."""

from collections.abc import Sequence

from controllers_fake.base import Controller, Shared
from kube_model.api import List, Patch
from kube_model.kinds import is_namespaced
from kube_model.objects import Obj, is_terminating, key_of
from kube_model.pod import Pod

LOOK_AGAIN_S = 5.0


class NamespaceController(Controller):
    name = "namespace-controller"

    def __init__(self, shared: Shared, kinds: Sequence[str]) -> None:
        super().__init__(shared)
        self._kinds = [kind for kind in reversed(kinds) if is_namespaced(kind)]
        self._namespaces = shared.informer("Namespace")
        self._namespaces.subscribe(self._on_namespace)
        shared.pods.subscribe(self._on_pod)

    async def sync(self, key: str) -> None:
        if not self._is_ending(key):
            return
        left = 0
        for kind in self._kinds:
            for obj in (await self.client.call(List(kind, key))).items:
                left += 1
                if not is_terminating(obj):
                    await self.client.delete(obj)
                    self.queue.add(key)
        if left:
            self.queue.add_after(key, LOOK_AGAIN_S, background=True)
        else:
            await self.client.call(Patch("Namespace", key, {"spec": {"finalizers": None}}))

    def _is_ending(self, name: str) -> bool:
        namespace = self._namespaces.objects.get(name)
        return namespace is not None and is_terminating(namespace)

    def _on_namespace(self, old: Obj | None, new: Obj | None) -> None:
        if new and is_terminating(new):
            self.queue.add(key_of(new))

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if old and not new and self._is_ending(old.namespace):
            self.queue.add(old.namespace)
