"""This API client has a rate limit and retries after 429, as client-go does."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from kube_model.api import (
    APISERVER,
    INJECTED,
    TIMEOUT,
    TOO_MANY_REQUESTS,
    ApiError,
    Create,
    Delete,
    Get,
    Ok,
    Patch,
    Request,
    Status,
    Update,
)
from kube_model.kinds import kind_of
from kube_model.objects import Obj, key_of, timestamp
from kube_model.trace import Acknowledged, Answered, RateLimited, Throttled
from schedlab_actors.context import Context

RETRY_AFTER_S = 1.0
MAX_RETRIES = 10


class RateLimit(Struct, frozen=True):
    """A client may send `burst` requests at once, and then `qps` a second. None means no limit."""

    qps: float | None = None
    burst: int = 1


UNLIMITED = RateLimit()


class TokenBucket:
    """A token bucket limits a rate. It hands out tokens in the order in which they were asked for."""

    __slots__ = ("_burst", "_qps", "_refilled_at", "_tokens", "full_at")

    def __init__(self, qps: float, burst: int) -> None:
        self._qps, self._burst = qps, burst
        self._tokens = float(burst)
        self._refilled_at = 0.0
        #: The bucket has not been full since this time, so every token since then was put to use.
        self.full_at = 0.0

    @property
    def next_free_token_at(self) -> float:
        return self._refilled_at + (1 - self._tokens) / self._qps

    def reserve(self, now: float) -> float:
        """Take the next token, and return how long to wait for it."""
        self._refill(now)
        self._tokens -= 1
        return -self._tokens / self._qps if self._tokens < 0 else 0.0

    def take(self, now: float) -> bool:
        """Take a token if one is available now, and return whether one was."""
        self._refill(now)
        if self._tokens < 1:
            return False
        self._tokens -= 1
        return True

    def _refill(self, now: float) -> None:
        self._tokens += (now - self._refilled_at) * self._qps
        self._refilled_at = now
        if self._tokens >= self._burst:
            self._tokens = self._burst
            self.full_at = now


class Client:
    def __init__(self, ctx: Context, limit: RateLimit = UNLIMITED, name: str = "") -> None:
        """`name` tells apart, in the trace, the clients of one actor."""
        self.ctx = ctx
        self._name = name
        self._bucket = TokenBucket(limit.qps, limit.burst) if limit.qps else None

    async def call(
        self, request: Request, *, on_send: Callable[[], None] | None = None, background: bool = False
    ) -> Any:
        """Send `request` and return the reply, or raise ApiError.

        `on_send` is called once, when the rate limit first lets the request go. A background request does not keep the
        run alive.
        """
        ctx = self.ctx
        retries = 0
        first_sent_at = 0.0
        while True:
            if self._bucket and ctx.booted and (wait := self._bucket.reserve(ctx.clock.time)):
                ctx.emit(RateLimited(self._name, self._bucket.next_free_token_at, self._bucket.full_at))
                await ctx.sleep(wait, background=background)
            if not retries:
                first_sent_at = ctx.clock.time
                if on_send:
                    on_send()
            try:
                reply = await ctx.request(APISERVER, request, background=background)
            except TimeoutError as error:
                reply = Status(TIMEOUT, "Timeout", str(error))
            if reply is None:
                raise ApiError(503, "ServiceUnavailable", "the connection to the API server failed")
            if type(reply) is not Status or retries == MAX_RETRIES or not is_throttled(reply):
                break
            retries += 1
            ctx.emit(Throttled(type(request).__name__, by_fault=reply.reason == INJECTED))
            await ctx.sleep(reply.retry_after_s, background=background)
        if not background:
            trace_reply(ctx, reply, first_sent_at)
        if type(reply) is Status:
            raise ApiError(reply.code, reply.reason, reply.message, retry_after_s=reply.retry_after_s)
        return reply

    async def call_with_retry(self, request: Request) -> Any:
        """Send `request` until it succeeds or fails with an error that is not retryable.

        Return None if the object is gone or has been replaced.
        """
        while True:
            try:
                return await self.call(request)
            except ApiError as error:
                if error.is_not_found_or_replaced:
                    return None
                if not error.is_retryable:
                    raise
            await self.ctx.sleep(RETRY_AFTER_S)

    async def find(self, kind: str, key: str) -> Obj | None:
        """Get an object from the API server. Return None if it does not exist."""
        try:
            found: Obj = (await self.call(Get(kind, key))).object
        except ApiError as error:
            if not error.is_not_found_or_replaced:
                raise
            return None
        return found

    async def create(self, obj: Obj) -> Obj:
        created: Obj = (await self.call(Create(obj))).object
        return created

    async def update(self, obj: Obj) -> Obj:
        updated: Obj = (await self.call(Update(obj))).object
        return updated

    async def delete(self, obj: Obj, grace_seconds: int | None = None) -> bool:
        """Delete `obj`, and return whether it still existed."""
        try:
            await self.call(deletion(obj, grace_seconds))
        except ApiError as error:
            if error.is_not_found_or_replaced:
                return False
            raise
        return True


def is_throttled(reply: object) -> bool:
    """Return whether the API server was too busy for a request. A PodDisruptionBudget also refuses with 429."""
    return type(reply) is Status and reply.code == TOO_MANY_REQUESTS and reply.reason != "DisruptionBudget"


def trace_reply(ctx: Context, reply: object, sent_at: float) -> None:
    """Trace the last reply to a request. A request that is part of booting has no duration."""
    took_s = ctx.clock.time - sent_at if ctx.booted else None
    if type(reply) is Ok and reply.version:
        ctx.emit(Acknowledged(reply.version, reply.incarnation, took_s))
    elif took_s is not None:
        ctx.emit(Answered(took_s))


def deletion(obj: Obj, grace_seconds: int | None = None) -> Delete:
    """Return a request to delete `obj`. It names the uid, so it cannot delete a later object with the same name."""
    return Delete(kind_of(obj), key_of(obj), obj["metadata"]["uid"], grace_seconds)


def status_patch(obj: Obj, status: Obj) -> Patch:
    """Return a request to patch the status of `obj`.

    It names the uid, so it cannot change a later object with the same name.
    """
    patch = {"metadata": {"uid": obj["metadata"]["uid"]}, "status": status}
    return Patch(kind_of(obj), key_of(obj), patch, subresource="status", return_object=False)


def disruption_patch(pod: Obj, reason: str, message: str, now: float) -> Patch:
    """Return a request to set the DisruptionTarget condition, which says why `pod` is about to be deleted."""
    condition = {"type": "DisruptionTarget", "status": "True", "reason": reason, "message": message}
    return status_patch(pod, {"conditions": [condition | {"lastTransitionTime": timestamp(now)}]})
