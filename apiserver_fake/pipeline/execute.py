"""Stage 3 carries out a request in one step, and replies to it."""

from collections.abc import Callable
from typing import Any

from apiserver_fake import leases
from apiserver_fake.binding import bind
from apiserver_fake.errors import bad_request, conflict
from apiserver_fake.events import EventLog
from apiserver_fake.eviction import StoredBudgets, evict
from apiserver_fake.pipeline.classify import ClassifiedRequest
from apiserver_fake.pipeline.publish import Publisher
from apiserver_fake.query import Lister, Query
from apiserver_fake.registry import Registry
from apiserver_fake.restore import restore
from apiserver_fake.tracing import create_refused_event
from kube_model import api
from kube_model.api import ApiError, Listed, Ok, Status
from kube_model.trace import BindRefused
from schedlab_actors.context import Context
from schedlab_actors.messages import Message

#: A handler takes a message and its request. It returns the reply, or None if there is none to send.
_Handler = Callable[[Any, ClassifiedRequest], Message | None]


class Executor:
    def __init__(
        self,
        ctx: Context,
        registry: Registry,
        events: EventLog,
        publisher: Publisher,
        lister: Lister,
        *,
        refuse_overbooking: bool,
    ) -> None:
        self._ctx = ctx
        self._registry = registry
        self._store = registry.store
        self._publisher = publisher
        self._lister = lister
        self._budgets = StoredBudgets(registry.store)
        self._refuse_overbooking = refuse_overbooking
        self._handlers: dict[type, _Handler] = {
            api.Get: self._get,
            api.List: self._list,
            api.Watch: self._watch,
            api.Create: self._create,
            api.Update: self._update,
            api.Patch: self._patch,
            api.Apply: self._apply,
            api.Delete: self._delete,
            api.Bind: self._bind,
            api.Evict: self._evict,
            api.Restore: self._restore,
            api.RecordEvent: events.record,
            api.RenewNodeLeases: self._renew_node_leases,
        }

    def execute(self, request: ClassifiedRequest) -> None:
        """Run the handler for the request's message, and send its reply or its error."""
        call = request.call
        handler = self._handlers.get(type(call.message), _refuse_unknown_message)
        version_before = self._store.version
        try:
            if request.field_validation is None:
                reply = handler(call.message, request)
            else:
                reply = self._handle_external_write(handler, request)
        except ApiError as error:
            if not request.dry_run:
                self._trace_refusal(request, error)
            reply = Status(error.code, error.reason, error.message, error.causes)
        if type(reply) is Ok and self._store.version > version_before:
            reply.version = self._store.version
            reply.incarnation = self._ctx.incarnation
        if reply is not None:
            call.reply(reply)

    def _handle_external_write(self, handler: _Handler, request: ClassifiedRequest) -> Ok:
        """Run `handler`, and add the request's warnings to the reply.

        An external client can send an object of any shape. If that makes the handler fail before it has written
        anything, the client gets 400. A failure after a write is a bug of the server, and is raised.
        """
        version_before = self._store.version
        try:
            reply = handler(request.call.message, request)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            if self._store.version > version_before:
                raise
            raise bad_request(f"the request does not have the shape that its kind has ({error!r})") from None
        assert isinstance(reply, Ok)
        reply.warnings = request.warnings
        return reply

    def _trace_refusal(self, request: ClassifiedRequest, error: ApiError) -> None:
        """Trace a refused bind, or an object that admission has refused to create."""
        message = request.call.message
        if type(message) is api.Bind:
            self._ctx.emit(
                BindRefused(
                    uid=message.uid, node=message.node, by=request.sender, code=error.code, message=error.message
                )
            )
        elif isinstance(message, api.Create | api.Apply) and (
            event := create_refused_event(message.object, error, request.sender)
        ):
            self._ctx.emit(event)

    def _get(self, message: api.Get, request: ClassifiedRequest) -> Ok:
        if message.kind == "Lease" and (node_lease := leases.node_leases(self._store).get(message.key)):
            return Ok(node_lease)
        return Ok(self._registry.get(message.kind, message.key))

    def _list(self, message: api.List, request: ClassifiedRequest) -> Listed:
        query = Query(message)
        objects = self._lister.select(query)
        if leases.selects_node_leases(query):
            objects += filter(query.matches, leases.node_leases(self._store).values())
        return Listed(objects, self._store.version)

    def _watch(self, message: api.Watch, request: ClassifiedRequest) -> None:
        self._publisher.add_watcher(request.call, Query(message.of), message.resource_version)

    def _create(self, message: api.Create, request: ClassifiedRequest) -> Ok:
        return Ok(self._registry.create(message.object, request))

    def _update(self, message: api.Update, request: ClassifiedRequest) -> Ok:
        return Ok(self._registry.update(message.object, request, message.subresource))

    def _patch(self, message: api.Patch, request: ClassifiedRequest) -> Ok:
        if message.style:
            return Ok(self._registry.patch_with_style(message, request))
        patched = self._registry.patch(message.kind, message.key, message.patch, request, message.subresource)
        return Ok(patched if message.return_object else None)

    def _apply(self, message: api.Apply, request: ClassifiedRequest) -> Ok:
        return Ok(self._registry.apply(message.object, message.last_applied, request))

    def _delete(self, message: api.Delete, request: ClassifiedRequest) -> Ok:
        kind, key = message.kind, message.key
        version = message.resource_version
        if version and version != self._registry.get(kind, key)["metadata"]["resourceVersion"]:
            raise conflict(kind, key, f"Precondition failed: the object is no longer at version {version}")
        deleted = self._registry.delete(
            kind, key, request, uid=message.uid, grace_seconds=message.grace_seconds, propagation=message.propagation
        )
        return Ok(deleted)

    def _bind(self, message: api.Bind, request: ClassifiedRequest) -> Ok:
        bind(self._registry, self._lister, message, request, refuse_overbooking=self._refuse_overbooking)
        return Ok()

    def _evict(self, message: api.Evict, request: ClassifiedRequest) -> Ok:
        evicted = evict(self._registry, self._budgets, message, request)
        if evicted and not request.dry_run:
            self._ctx.emit(evicted)
        return Ok()

    def _restore(self, message: api.Restore, request: ClassifiedRequest) -> Ok:
        restore(self._registry, message.objects, request)
        return Ok()

    def _renew_node_leases(self, message: api.RenewNodeLeases, request: ClassifiedRequest) -> Ok:
        leases.record_heartbeat(self._store, message, self._ctx.unix_time(), request)
        self._publisher.trace_heartbeat(message)
        return Ok()


def _refuse_unknown_message(message: Message, request: ClassifiedRequest) -> None:
    raise bad_request(f"{type(message).__name__} is not a request")
