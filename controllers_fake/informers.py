"""All controllers share one informer for each kind."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from controllers_fake.owner_index import OwnerIndex
from controllers_fake.pod_index import PodIndex
from kube_model.api import List
from kube_model.client import Client, RateLimit
from kube_model.informer import Informer, unparsed
from kube_model.node import node_view
from kube_model.objects import Obj
from kube_model.pod import Pod, is_routine_update, pod_view
from schedlab_actors.context import Context


class SharedInformerFactory:
    """The informers of pods and nodes hold parsed views. The informers of other kinds hold raw objects."""

    def __init__(self, ctx: Context, rate_limit: RateLimit) -> None:
        self.ctx = ctx
        #: Each controller's client gets this limit. The informers' own client has none.
        self.rate_limit = rate_limit
        self._client = Client(ctx)
        self.nodes = Informer(self._client, List("Node"), node_view)
        self.pods = Informer(self._client, List("Pod"), pod_view, is_routine=is_routine_update)
        self.pod_index = PodIndex()
        self.pods.subscribe_without_routine(self.pod_index.on_pod, self.pod_index.on_routine_update)
        self._others: dict[str, Informer[Obj]] = {}
        self._owner_indexes: dict[str, OwnerIndex] = {}
        self._started: set[Informer[Any]] = set()
        self._starting = asyncio.Lock()

    def for_kind(self, kind: str, background: bool = False) -> Informer[Obj]:
        """Return the informer of `kind`, and create it on first use. `kind` must not be Pod or Node."""
        if kind not in self._others:
            self._others[kind] = Informer(self._client, List(kind), unparsed, background=background)
        return self._others[kind]

    def owner_index(self, kind: str) -> OwnerIndex:
        """Return the index of `kind` by owner, and create it on first use. `kind` must not be Pod or Node."""
        if kind not in self._owner_indexes:
            self._owner_indexes[kind] = OwnerIndex()
            self.subscribe(kind, self._owner_indexes[kind].on_change)
        return self._owner_indexes[kind]

    def resource_version(self, kind: str) -> int:
        """Return the latest resourceVersion that the informer of `kind` has seen."""
        return (self.pods if kind == "Pod" else self._others[kind]).resource_version

    def find(self, kind: str, key: str) -> Obj | None:
        """Return the cached raw object of any kind, or None if the cache does not have it."""
        if kind not in ("Pod", "Node"):
            return self._others[kind].objects.get(key)
        parsed = self.pods.objects.get(key) if kind == "Pod" else self.nodes.objects.get(key)
        return parsed.raw if parsed else None

    def subscribe(self, kind: str, handler: Callable[[Obj | None, Obj | None], object]) -> None:
        """Call `handler` with the old and the new raw object on each change, even if `kind` is Pod or Node."""
        if kind in ("Pod", "Node"):
            informer: Informer[Any] = self.pods if kind == "Pod" else self.nodes
            informer.subscribe(lambda old, new: handler(old and old.raw, new and new.raw))
        else:
            self.for_kind(kind).subscribe(handler)

    def subscribe_without_routine(
        self,
        kind: str,
        handler: Callable[[Obj | None, Obj | None], object],
        on_routine: Callable[[Pod, Pod], object] | None = None,
    ) -> None:
        """Do what `subscribe` does, but pass the routine updates of pods to `on_routine`, or to no handler."""
        if kind == "Pod":
            pods: Informer[Any] = self.pods
            pods.subscribe_without_routine(lambda old, new: handler(old and old.raw, new and new.raw), on_routine)
        else:
            self.subscribe(kind, handler)

    @contextlib.contextmanager
    def subscribing_late(self) -> Iterator[None]:
        """Let the block add handlers while the informers run. Afterwards, those handlers see what is in the caches."""
        counts = [(informer, informer.handler_count) for informer in self._all()]
        yield
        for informer, count in counts:
            informer.replay(first_handler=count)

    async def start(self) -> None:
        """Start the new informers one after another, and return when all caches are filled."""
        async with self._starting:
            for informer in self._all():
                if informer not in self._started:
                    self._started.add(informer)
                    await informer.start()

    def _all(self) -> list[Informer[Any]]:
        return [*self._others.values(), self.nodes, self.pods]
