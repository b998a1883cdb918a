"""A capacity says how many workers the server has, and how long each piece of work holds one."""

from msgspec import Struct


class Capacity(Struct, frozen=True):
    workers: int = 1
    write_s: float = 0.0
    read_s: float = 0.0
    #: A list costs one read, and this for each object that it returns.
    list_item_s: float = 0.0
    #: This is paid for each event and each watcher that gets it.
    watch_event_s: float = 0.0
