"""A ticket stands for one request while it waits for a seat and a worker, and while the worker serves it."""

from collections.abc import Callable

from msgspec import Struct

from schedlab_actors.link import REQUEST_TIMEOUT_S

#: This gets the ticket, why it is refused, and the seconds after which its client should try again.
Refuse = Callable[["Ticket", str, int], None]


class Ticket(Struct, eq=False, kw_only=True):
    client: str
    level: str
    flow: str
    arrived_at: float
    cost_s: float
    #: This is called once, with the outcome, and with the Retry-After of a 429 or else 0.
    answer: Callable[[str, int], None]
    #: The client gives up after this time.
    timeout_s: float = REQUEST_TIMEOUT_S
    is_background: bool = False
    is_watch: bool = False
    is_renewal: bool = False
    #: A list reads this many objects. That decides how many seats it takes.
    objects: int = 0
    seats: int = 1
