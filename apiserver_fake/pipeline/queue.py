"""Stage 2 decides whether and when a request is executed. A server with a capacity uses limited_queue.py instead."""

from collections import deque
from collections.abc import Callable

from apiserver_fake.pipeline.classify import ClassifiedRequest
from kube_model.api import TOO_MANY_REQUESTS, Status


def too_many_requests(retry_after_s: int) -> Status:
    message = "Too many requests, please try again later."
    return Status(TOO_MANY_REQUESTS, "TooManyRequests", message, retry_after_s=retry_after_s)


class RequestQueue:
    """No request waits: it is executed at once, or refused with 429 if all `max_inflight` seats are taken.

    A request keeps its seat for `seat_s`, however slow its client's network is. Watches and exempt requests need none.
    Upstream: WithMaxInFlightLimit.
    """

    def __init__(
        self,
        max_inflight: int | None,
        seat_s: float,
        now: Callable[[], float],
        execute: Callable[[ClassifiedRequest], None],
    ) -> None:
        self._seat_s = seat_s
        self._max_inflight = max_inflight
        self._now = now
        self._execute = execute
        #: This holds the time at which each taken seat becomes free, in the order in which they were taken.
        self._seats_free_at: deque[float] = deque()

    def submit(self, request: ClassifiedRequest) -> None:
        """Pass `request` to `execute`, or answer it with 429."""
        if self._max_inflight is not None and not request.is_exempt and request.access != "watch":
            now = self._now()
            seats = self._seats_free_at
            while seats and seats[0] <= now:
                seats.popleft()
            if len(seats) >= self._max_inflight:
                request.call.reply(too_many_requests(1))
                return
            # A round trip takes no time while the cluster boots.
            seats.append(now + min(self._seat_s, request.call.round_trip_s))
        self._execute(request)
