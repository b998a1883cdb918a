"""The API server is an actor that passes each request through a pipeline of four stages.

1. Classify: find out who sent the request, with which options, and which limits apply to it.
2. Queue: let the request run now or later, or refuse it with 429.
3. Execute: read or write the store in one step, and reply.
4. Publish: send what has changed to the trace and to the watchers. This always comes after the reply.
"""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from msgspec import Struct

from apiserver_fake import leases
from apiserver_fake.bootstrap import create_standard_objects
from apiserver_fake.capacity.costs import Capacity
from apiserver_fake.capacity.service import Service
from apiserver_fake.events import EventLog
from apiserver_fake.pipeline.classify import ClassifiedRequest, classify
from apiserver_fake.pipeline.execute import Executor
from apiserver_fake.pipeline.limited_queue import LimitedQueue
from apiserver_fake.pipeline.publish import Publisher
from apiserver_fake.pipeline.queue import RequestQueue
from apiserver_fake.query import Lister
from apiserver_fake.registry import Registry
from apiserver_fake.store import Store
from apiserver_fake.tracing import recovered_event
from kube_model.objects import Obj
from schedlab_actors.context import Actor, Context
from schedlab_actors.disk import Disk
from schedlab_actors.link import Call


class ApiServerSettings(Struct, frozen=True):
    #: At most this many requests are in flight at once. None means no limit.
    max_inflight: int | None = None
    #: Without a capacity, a request is in flight for this long.
    latency_s: float = 0.0
    #: None means that the server serves any load at once.
    capacity: Capacity | None = None
    priority_and_fairness: bool = True
    #: These clients are never refused with 429, like the members of system:masters.
    privileged: tuple[str, ...] = ()
    #: At most this many changes of each kind are kept for watches that resume.
    watch_history: int = 102_400
    #: If this is set, a bind is refused when the pod does not fit on the node. Kubernetes has no such check.
    refuse_overbooking: bool = False
    #: Dumped objects have these uids. If the dump is from a run with the same seed, new objects would draw them again.
    reserved_uids: list[str] = []


class ApiServer(Actor):
    Settings = ApiServerSettings

    def __init__(self, ctx: Context, settings: ApiServerSettings) -> None:
        super().__init__(ctx)
        self._registry = registry = Registry(Store(ctx.disk), ctx.random, ctx.unix_time, set(settings.reserved_uids))
        events = EventLog(registry)
        self._privileged = settings.privileged
        lister = Lister(registry.store)
        nodes_by_host = leases.NodesByHost(registry.store)
        self._queue: RequestQueue | LimitedQueue
        if settings.capacity:
            service = Service(ctx, settings.capacity, settings.max_inflight, fairness=settings.priority_and_fairness)
            self._queue = LimitedQueue(service, nodes_by_host, lister.count, self._execute_and_publish)
        else:
            service = None
            self._queue = RequestQueue(settings.max_inflight, settings.latency_s, ctx.now, self._execute_and_publish)
        self._publisher = Publisher(ctx, registry, events, nodes_by_host, service, max_history=settings.watch_history)
        self._executor = Executor(
            ctx, registry, events, self._publisher, lister, refuse_overbooking=settings.refuse_overbooking
        )

    async def start(self) -> None:
        """Trace what the disk holds after a restart, or create the objects of a new cluster."""
        if self._registry.store.version:
            self.ctx.emit(recovered_event(self._registry.store))
        else:
            create_standard_objects(self._registry)
            self._publisher.publish()

    def handle(self, call: Call) -> None:
        request = classify(call, self._privileged)
        self._queue.submit(request)

    def _execute_and_publish(self, request: ClassifiedRequest) -> None:
        """Run the last two stages. The queue calls this when it is the turn of `request`."""
        self._executor.execute(request)
        self._publisher.publish()


def stored_objects(entries: dict[str, Any]) -> Iterator[Obj]:
    """Return the objects in the `entries` of an API server's disk, kind by kind, as lists would return them."""
    disk = Disk()
    disk.entries = dict(entries)
    store = Store(disk)
    tables = store.objects | {"Lease": store.objects["Lease"] | leases.node_leases(store)}
    tables.pop("Heartbeat", None)
    return chain.from_iterable(map(objects.__getitem__, sorted(objects)) for _, objects in sorted(tables.items()))
