"""Creates the objects of a load's arrivals when they are due, as an ordinary user of the API server."""

from collections import deque
from collections.abc import Iterator

from kube_model.api import NOT_FOUND, ApiError, Create, Delete, Request
from kube_model.client import Client
from kube_model.trace import Arrived, StepRefused
from schedlab.timeline.synthetic import Drawn
from schedlab.timeline.unanswered import Answered
from schedlab_actors.context import Actor, Context

#: At most this many objects are being sent. Later ones wait for their turn, and that wait counts as start-up time.
MAX_IN_FLIGHT = 10_000


class ArrivalsClient(Actor):
    def __init__(
        self,
        ctx: Context,
        step: int,
        at: float,
        objects: Iterator[Drawn],
        earlier_requests: Answered,
    ) -> None:
        """Nothing is sent before the timeline's `earlier_requests` are answered, since those can create a namespace."""
        super().__init__(ctx)
        self._step = step
        self._at = at
        self._objects = objects
        self._earlier_requests = earlier_requests
        self._client = Client(ctx)
        self._unsent: deque[Drawn] = deque()
        self._free_senders = 0

    async def start(self) -> None:
        self.ctx.spawn(self._arrive())
        await self._earlier_requests()
        self._free_senders = MAX_IN_FLIGHT
        self._start_senders()

    async def _arrive(self) -> None:
        """Note each object when it is due. This never waits for the API server."""
        for drawn in self._objects:
            due = self._at + drawn.offset_s
            await self.ctx.sleep_until(due)
            self.ctx.emit(Arrived(drawn.kind, drawn.key, drawn.template.load.name, drawn.replicas, due))
            self._unsent.append(drawn)
            self._start_senders()

    def _start_senders(self) -> None:
        while self._unsent and self._free_senders:
            self._free_senders -= 1
            self.ctx.spawn(self._create(self._unsent.popleft()))

    async def _create(self, drawn: Drawn) -> None:
        is_created = await self._send(Create(drawn.build()))
        self._free_senders += 1
        self._start_senders()
        if is_created and drawn.deleted_after_s is not None:
            await self.ctx.sleep_until(self._at + drawn.offset_s + drawn.deleted_after_s)
            await self._send(Delete(drawn.kind, drawn.key))

    async def _send(self, request: Request) -> bool:
        """Send a request until it is answered, and return whether it has had its effect."""
        is_repeat = False
        while True:
            try:
                await self._client.call(request)
                return True
            except ApiError as error:
                is_already_gone = type(request) is Delete and error.code == NOT_FOUND
                an_earlier_try_created_it = is_repeat and error.reason == "AlreadyExists"
                if is_already_gone or an_earlier_try_created_it:
                    return True
                if not error.is_retryable:
                    self.ctx.emit(StepRefused(self._step, error.message))
                    return False
                is_repeat = True
                await self.ctx.sleep(error.retry_after_s)
