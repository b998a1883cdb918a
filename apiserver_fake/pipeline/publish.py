"""Stage 4 sends the store's changes to the trace and to the watchers. No other stage sends to a watcher."""

from apiserver_fake import leases
from apiserver_fake.capacity.send_queue import SendQueue
from apiserver_fake.capacity.service import Service
from apiserver_fake.events import EventLog
from apiserver_fake.query import Query
from apiserver_fake.registry import Registry
from apiserver_fake.store import Change
from apiserver_fake.tracing import trace_event_for
from apiserver_fake.watch import WatchCache, Watcher
from kube_model.api import RenewNodeLeases
from kube_model.trace import UntracedWrites
from schedlab_actors.context import Context
from schedlab_actors.link import Call


class Publisher:
    def __init__(
        self,
        ctx: Context,
        registry: Registry,
        events: EventLog,
        nodes_by_host: leases.NodesByHost,
        service: Service | None,
        *,
        max_history: int,
    ) -> None:
        """With a `service`, events wait for its workers. Without one, they are sent at once."""
        self._ctx = ctx
        self._nodes_by_host = nodes_by_host
        self._service = service
        self._quotas = registry.quotas
        self._store = registry.store
        self._events = events
        #: One heartbeat changes the Leases of many nodes. That work is done only once a client has watched them.
        self._node_leases_are_watched = False
        self._watch_cache = WatchCache(registry.store.version, max_history)
        self._unpublished: list[Change] = []
        registry.store.listeners.append(self._unpublished.append)

    def add_watcher(self, call: Call, query: Query, after_version: int) -> None:
        """Send `call` every change to the objects of `query` after `after_version`, until the call is cancelled."""
        self._node_leases_are_watched |= leases.selects_node_leases(query)
        watcher = Watcher(query, call.send)

        def unregister() -> None:
            self._watch_cache.remove(watcher)

        queue = self._service and SendQueue(self._service, call, query.kind, unregister)
        if queue:
            watcher.send = queue.add
        self._watch_cache.add(watcher, after_version)
        if queue:
            queue.allow_missed_events()
        call.on_cancel = queue.close if queue else unregister

    def trace_heartbeat(self, heartbeat: RenewNodeLeases) -> None:
        """Trace the renewals that a heartbeat stands for, unless the service traces each one that it serves."""
        if not self._service:
            renewals = len(self._nodes_by_host.on_host_of(heartbeat)) - len(heartbeat.silent)
            self._ctx.emit(UntracedWrites(max(0, renewals), heartbeat.period_s))

    def publish(self) -> None:
        """Publish the changes since the last call, in the order of their resourceVersions.

        Changes can cause further writes: a quota gets a new status, or an old Event expires. Those are published too.
        """
        if self._quotas.outdated:
            self._quotas.write_statuses()
        for change in self._unpublished:
            if change.kind == "Event":
                self._events.track_expiry(change)
            if event := trace_event_for(change):
                self._ctx.emit(event)
            self._watch_cache.dispatch(change, self._ctx.clock.time)
            if self._node_leases_are_watched:
                for lease_change in leases.lease_changes(self._store, change):
                    self._watch_cache.dispatch(lease_change, self._ctx.clock.time)
        self._unpublished.clear()
