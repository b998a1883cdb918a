"""These values pass between actors. On sim they pass by reference, so never change one after sending it.

They are plain data without reference cycles, so the garbage collector need not track them.
"""

from typing import Any, Final, Generic, TypeVar

from msgspec import Struct

Body = TypeVar("Body")


class Message(Struct, tag=True, tag_field="$", array_like=True, gc=False):
    """A message is a request, a reply or an item of a stream. Its class name identifies it on the wire."""


class TraceEvent(Struct, tag=True, tag_field="$", array_like=True, gc=False):
    """A trace event says what happened. Stored traces hold fields by position, so add a field last, with a default."""


class FellBehind(TraceEvent):
    """A host on the real clock emits this when a timer or a message is later than any before, by `lag_s`."""

    host: str
    lag_s: float


class Record(Struct, Generic[Body], array_like=True, gc=False):
    """A record is a trace event with its time and its position in its actor's history."""

    at: float
    actor: str
    incarnation: int
    sequence: int
    event: Body


# These are the kinds of packet. Their order matters, because code compares them with `>=`.
# A client sends these to a server.
TELL: Final = 0
REQUEST: Final = 1
OPEN: Final = 2
CANCEL: Final = 3
# A server sends these to a client.
REPLY: Final = 4
ITEM: Final = 5
END: Final = 6
# The driver and a host exchange these. Links do not delay or drop them.
COMMAND: Final = 7
ANSWER: Final = 8
SIGNAL: Final = 9


class Packet(Struct, Generic[Body], array_like=True, gc=False):
    """A packet carries one message between hosts. `call` is the number of its request, stream or command."""

    kind: int
    call: int
    body: Body | None
    background: bool = False
    # These are set only on the way to a server, because `call` is enough to route a reply.
    # `sender` and `receiver` are actors, and `origin` is the sender's host.
    sender: str = ""
    receiver: str = ""
    origin: str = ""
    delay_s: float = 0.0


AnyPacket = Packet[Any]
AnyRecord = Record[Any]


def descendants(base: type) -> list[type]:
    """Return every class that derives from `base` and has been imported so far."""
    children: list[type] = base.__subclasses__()
    return [found for child in children for found in (child, *descendants(child))]
