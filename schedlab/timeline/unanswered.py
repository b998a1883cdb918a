"""Lets a step wait until the requests of all earlier steps are answered."""

import asyncio
import itertools
from collections import OrderedDict, deque
from collections.abc import Awaitable, Callable
from typing import Any

#: This returns when some requests have been answered.
Answered = Callable[[], Awaitable[None]]


class UnansweredRequests:
    def __init__(self) -> None:
        self._numbers = itertools.count()
        #: The requests are numbered in the order in which they were sent.
        self._requests: OrderedDict[asyncio.Future[Any], int] = OrderedDict()
        #: Each future waits for the requests up to its number. The numbers do not decrease.
        self._waiting: deque[tuple[int, asyncio.Future[None]]] = deque()

    def add(self, request: asyncio.Future[Any]) -> None:
        self._requests[request] = next(self._numbers)
        request.add_done_callback(self._on_answered)

    def so_far(self) -> Answered:
        """Return a function that waits for the requests that are unanswered now."""
        newest = next(reversed(self._requests.items()), None)

        async def answered() -> None:
            if newest:
                await self._wait_for_all_up_to(*newest)

        return answered

    async def _wait_for_all_up_to(self, newest: asyncio.Future[Any], number: int) -> None:
        earlier = itertools.takewhile(lambda request: self._requests[request] <= number, self._requests)
        if all(request.done() for request in earlier):
            await asyncio.wait([newest])
            return
        future = newest.get_loop().create_future()
        self._waiting.append((number, future))
        await future

    def _on_answered(self, request: asyncio.Future[Any]) -> None:
        del self._requests[request]
        oldest = next(iter(self._requests.values()), None)
        while self._waiting and (oldest is None or self._waiting[0][0] < oldest):
            _, future = self._waiting.popleft()
            if not future.done():
                future.set_result(None)
