"""A trace is stored in events.msgpack, which has a header and then one msgpack array for each record."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import msgpack
import msgspec

from kube_model import trace
from schedlab.inputs.errors import InputError
from schedlab_actors.messages import AnyRecord, Record, TraceEvent

FORMAT_VERSION = 1
FLUSH_BYTES = 2**18

#: This maps the name that a stored trace uses for an event to the event's class.
EVENT_TYPES = {
    event_type.__struct_config__.tag: event_type
    for event_type in TraceEvent.__subclasses__()
    if event_type.__module__ in (trace.__name__, TraceEvent.__module__)
}
#: These events have structures inside them.
_NESTED_EVENTS = ("Recovered", "ObjectWritten")


class TraceWriter:
    def __init__(self, path: Path) -> None:
        self._file = path.open("xb")
        self._buffer = bytearray()
        self._encode = msgspec.msgpack.Encoder().encode
        self._hash = hashlib.sha256()
        fields = {name: event_type.__struct_fields__ for name, event_type in EVENT_TYPES.items()}
        header = {"formatVersion": FORMAT_VERSION, "record": Record.__struct_fields__, "events": fields}
        self._file.write(msgspec.msgpack.encode(header))

    @property
    def is_closed(self) -> bool:
        return self._file.closed

    def write(self, records: list[AnyRecord]) -> None:
        # An encoded list is a header and then its items. The size of the header depends on their number.
        header_size = 1 if len(records) < 2**4 else 3 if len(records) < 2**16 else 5
        self._buffer += memoryview(self._encode(records))[header_size:]
        if len(self._buffer) > FLUSH_BYTES:
            self.flush()

    def close(self) -> str:
        """Write the remaining records, close the file, and return the digest of all the records."""
        self.flush()
        self._file.close()
        return self._hash.hexdigest()

    def flush(self) -> None:
        self._hash.update(self._buffer)
        self._file.write(self._buffer)
        self._file.flush()
        self._buffer.clear()


def digest_of(path: Path) -> str:
    """Return the digest of the records that a trace file has now."""
    next(read_trace(path), None)  # This refuses a file that is missing or has no header.
    with path.open("rb") as file:
        values = msgpack.Unpacker(file)
        values.skip()
        file.seek(values.tell())
        return hashlib.file_digest(file, "sha256").hexdigest()


def have_same_start(first: Path, second: Path) -> bool:
    """Return whether the shorter of two trace files is the start of the other."""
    with first.open("rb") as one, second.open("rb") as other:
        while (ours := one.read(FLUSH_BYTES)) and (theirs := other.read(FLUSH_BYTES)):
            if not (ours.startswith(theirs) or theirs.startswith(ours)):
                return False
    return True


def read_trace(path: Path) -> Iterator[AnyRecord]:
    """Yield the records of a trace file. A truncated file is read up to its last complete record."""
    try:
        with path.open("rb") as file:
            values = msgpack.Unpacker(file, max_buffer_size=0)
            if next(values)["formatVersion"] > FORMAT_VERSION:
                raise InputError(f"{path} was written by a later schedlab. Upgrade schedlab to read it.")
            for at, actor, incarnation, sequence, (name, *fields) in values:
                if name in _NESTED_EVENTS:
                    event = msgspec.convert([name, *fields], EVENT_TYPES[name])
                else:
                    event = EVENT_TYPES[name](*fields)
                yield Record(at, actor, incarnation, sequence, event)
    except (OSError, LookupError, TypeError, ValueError, StopIteration, msgspec.ValidationError):
        raise InputError(
            f"{path} is missing, damaged, incomplete or from a later schedlab. "
            f"To repeat the run: schedlab run {path.parent}"
        ) from None
