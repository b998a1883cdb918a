"""This module has the client's end of a stream. It delays the items, keeps their order, and holds them in a stall."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from schedlab_actors.faults import STALL
from schedlab_actors.messages import Message

if TYPE_CHECKING:
    from schedlab_actors.context import Context
    from schedlab_actors.link import Links

#: A stream ends when its reader falls behind by this many items.
MAX_STREAM_BACKLOG = 200_000


class End(Struct):
    """This follows the last item of a stream."""

    message: Message | None


class Stream:
    """A Stream is the client's end of a stream. `on_end` gets the server's closing message, or None if it broke."""

    __slots__ = (
        "_background",
        "_backlog",
        "_last_due",
        "_links",
        "_on_item",
        "call",
        "client",
        "held",
        "is_open",
        "on_end",
        "server",
    )

    def __init__(
        self,
        links: Links,
        call: int,
        client: Context,
        server: str,
        on_item: Callable[[Any], None],
        on_end: Callable[[Any], None],
        background: bool,
    ) -> None:
        self.call = call
        self.client = client
        self.server = server
        self.on_end = on_end
        self.is_open = True
        #: These items arrived while the stream was stalled.
        self.held: list[Message | End] | None = None
        self._links = links
        self._on_item = on_item
        self._background = background
        #: This is the delivery time of the latest item. A later item is never delivered before it.
        self._last_due = 0.0
        #: This counts the items that have arrived at the host and are not yet delivered.
        self._backlog = 0

    def receive(self, item: Message | End) -> None:
        """Accept an item that has reached this host, and schedule its delivery after its delay."""
        if not self.is_open:
            return
        clock, link = self.client.clock, self.client.link
        if self._links.faults.by_actor or link.jitter_s or self._backlog >= MAX_STREAM_BACKLOG or not clock.started:
            if (due := self._due_in_rare_cases()) is None:
                return
        else:
            due = clock.time + link.round_trip_s / 2 + link.lag_s
        if due > self._last_due:
            self._last_due = due
        self._backlog += 1
        clock.call_at(self._last_due, self.deliver, item, self._background)

    def deliver(self, item: Message | End) -> None:
        if not self.is_open:
            return
        faults = self._links.faults
        if faults.by_actor and faults.of(self.client.name, STALL):
            self.held = self.held or []
            self.held.append(item)
        elif type(item) is End:
            self._links.forget(self)
            self.client.deliver(self.on_end, item.message)
        else:
            self._backlog -= 1
            self.client.deliver(self._on_item, item)

    def _due_in_rare_cases(self) -> float | None:
        """Return when an item is due, or None if it is lost.

        This is for when there are faults or jitter, the backlog is full, or the run is booting.
        """
        client, links = self.client, self._links
        has_faults = bool(links.faults.by_actor)
        if has_faults and links.is_inbound_cut(client):
            return None  # `Links.set_fault` ends the stream when the cut ends.
        if self._backlog >= MAX_STREAM_BACKLOG:
            links.abort_stream(self)
            return None
        if not client.clock.started:
            return 0.0
        fault_lag_s = links.faults.lag_of(client.name) if has_faults else None
        lag_s = client.link.lag_s if fault_lag_s is None else fault_lag_s
        due = client.clock.time + links.one_way_s(client) + lag_s
        if client.link.jitter_s and fault_lag_s is None:
            due += client.link_random.uniform(-client.link.jitter_s, client.link.jitter_s)
        return due
