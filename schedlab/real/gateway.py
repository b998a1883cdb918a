"""The part that the gateways of all real components share."""

import asyncio
from collections.abc import Callable
from typing import Any

from apiserver_fake.rest.gateway import Gateway, Subscription
from kube_model import api
from schedlab_actors.context import Context

#: A server that is down refuses a request at once. One that has not answered after this long is only slow or cut off.
_PROBE_TIMEOUT_S = 1.0


class RealGateway(Gateway):
    """This gateway stands for one process."""

    #: The process is ready when it logs one of these.
    READY_LINES: tuple[str, ...]

    def __init__(self, ctx: Context, call_threadsafe: Callable[[Callable[[], object]], bool]) -> None:
        super().__init__(ctx, call_threadsafe)
        #: This is called before each request, so that the log's events come before the request's own.
        self.on_request: Callable[[api.Request], None] = lambda request: None
        self._may_be_down = False

    def on_log_line(self, line: str) -> None:
        """Trace what a line of the process's log shows."""

    async def exchange(self, request: api.Request) -> Any:
        self.on_request(request)
        return await super().exchange(request)

    def unsubscribe(self, subscription: Subscription) -> None:
        self._may_be_down |= subscription.ended and subscription.close_status is None
        super().unsubscribe(subscription)

    async def refuses_watch(self) -> bool:
        """Return whether the API server is down. The answer decides how long the process's informers back off."""
        if self._may_be_down:
            try:
                await asyncio.wait_for(self.call(api.Get("Namespace", "default")), _PROBE_TIMEOUT_S)
            except api.ApiError as error:
                return error.reason == "ServiceUnavailable"
            except TimeoutError:
                return False
            self._may_be_down = False
        return False
