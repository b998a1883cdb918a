"""The namespace controller deletes everything in a terminating namespace, and then removes its finalizers."""

from collections.abc import Sequence

from controllers_fake.base import Controller
from controllers_fake.informers import SharedInformerFactory
from kube_model.api import List, Patch
from kube_model.client import Client
from kube_model.kinds import is_namespaced
from kube_model.objects import Obj, is_terminating, key_of
from kube_model.pod import Pod

#: The controller begins this long after a namespace is deleted, and then checks at this interval.
SYNC_DELAY_S = 5.0


class NamespaceController(Controller):
    name = "namespace-controller"

    def __init__(self, informers: SharedInformerFactory, kinds: Sequence[str]) -> None:
        super().__init__(informers, self.sync_namespace)
        # Upstream deletes all the objects of a kind with one request, so no rate limit slows it down.
        self.client = Client(self.ctx, name=self.name)
        self._other_kinds: list[str] = []
        self.watch_kinds(kinds)
        self._namespaces = informers.for_kind("Namespace")
        self._namespaces.subscribe(self._on_namespace)
        informers.pods.subscribe_without_routine(self._on_pod)

    def watch_kinds(self, kinds: Sequence[str]) -> None:
        self._other_kinds[:0] = [kind for kind in reversed(kinds) if is_namespaced(kind) and kind != "Pod"]

    async def sync_namespace(self, key: str) -> None:
        """Delete the contents of one namespace, or finalize it if it is empty. Upstream: syncNamespaceFromKey."""
        if not self._is_terminating(key):
            return
        # Everything else stays until the pods are gone.
        for kinds in (["Pod"], self._other_kinds):
            remaining = [await self._delete_collection(kind, key) for kind in kinds]
            if any(remaining):
                self.queue.add_after(key, SYNC_DELAY_S, background=True)
                return
        await self.client.call(Patch("Namespace", key, {"spec": {"finalizers": None}}))

    async def _delete_collection(self, kind: str, namespace: str) -> bool:
        """Delete the objects of one kind, and return whether any are left. Upstream: deleteCollection."""
        objects = (await self.client.call(List(kind, namespace))).items
        if undeleted := [obj for obj in objects if not is_terminating(obj)]:
            for obj in undeleted:
                await self.client.delete(obj)
            objects = (await self.client.call(List(kind, namespace))).items
            if objects:
                self.queue.add_after(namespace, SYNC_DELAY_S)
        return bool(objects)

    def _is_terminating(self, name: str) -> bool:
        namespace = self._namespaces.objects.get(name)
        return namespace is not None and is_terminating(namespace)

    def _on_namespace(self, old: Obj | None, new: Obj | None) -> None:
        if new and is_terminating(new):
            self.queue.add_after(key_of(new), SYNC_DELAY_S)

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if old and not new and self._is_terminating(old.namespace):
            self.queue.add_after(old.namespace, SYNC_DELAY_S)
