"""An actor's disk is the only state that survives the actor's restart."""

import contextlib
import errno
import struct
from pathlib import Path
from typing import Any

import msgspec

_LENGTH = struct.Struct("<I")


def is_disk_full(error: BaseException | None) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Disk:
    """A disk maps keys to plain values, or to tables whose rows change one at a time. The host keeps it in memory."""

    __slots__ = ("entries",)

    def __init__(self) -> None:
        self.entries: dict[str, Any] = {}

    def put(self, key: str, value: Any) -> None:
        self.entries[key] = value

    def delete(self, key: str) -> None:
        self.entries.pop(key, None)

    def table(self, name: str) -> dict[str, Any]:
        """Return a table for reading, and make it if it is new."""
        table: dict[str, Any] = self.entries.setdefault(name, {})
        return table

    def put_row(self, table: str, key: str, value: Any) -> None:
        self.entries[table][key] = value

    def delete_row(self, table: str, key: str) -> None:
        del self.entries[table][key]


class Journal(Disk):
    """A journal is a disk that also survives the host's process. It appends each change to a file.

    The file is rewritten when most of it is outdated. The host calls `sync` before it sends anything, so every
    acknowledged change is in the file.
    """

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.entries = read_journal(path)
        self._path = path
        self._compact()

    def put(self, key: str, value: Any) -> None:
        super().put(key, value)
        self._file.write(_encode_frame(key, value))
        self._frame_count += 1

    def delete(self, key: str) -> None:
        super().delete(key)
        self._file.write(_encode_frame(key, None))
        self._frame_count += 1

    def put_row(self, table: str, key: str, value: Any) -> None:
        super().put_row(table, key, value)
        self._file.write(_encode_frame(key, value, table))
        self._frame_count += 1

    def delete_row(self, table: str, key: str) -> None:
        super().delete_row(table, key)
        self._file.write(_encode_frame(key, None, table))
        self._frame_count += 1

    def sync(self) -> None:
        """Flush the changes to the file, and compact the file if most of it is outdated."""
        self._file.flush()
        if self._frame_count > 10_000 + 4 * self._size():
            self._file.close()
            self._compact()

    def close(self) -> None:
        with contextlib.suppress(OSError):  # `sync` has reported it, if the change was ever acknowledged.
            self._file.close()

    def _compact(self) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        new_path = self._path.with_suffix(".new")
        with new_path.open("wb") as file:
            for name, value in self.entries.items():
                if value and isinstance(value, dict):
                    file.writelines(_encode_frame(key, row, name) for key, row in value.items())
                else:
                    file.write(_encode_frame(name, value))
        new_path.replace(self._path)
        self._file = self._path.open("ab")
        self._frame_count = self._size()

    def _size(self) -> int:
        return sum(len(value) if isinstance(value, dict) else 1 for value in self.entries.values())


def read_journal(path: Path) -> dict[str, Any]:
    """Return the entries that the journal at `path` holds. A missing file has none."""
    data = memoryview(path.read_bytes() if path.exists() else b"")
    entries: dict[str, Any] = {}
    start = _LENGTH.size
    while start <= len(data):
        end = start + _LENGTH.unpack_from(data, start - _LENGTH.size)[0]
        if end > len(data):
            break  # The process was killed while it wrote this frame, so the change was never acknowledged.
        key, value, table = msgspec.msgpack.decode(data[start:end])
        holder = entries if table is None else entries.setdefault(table, {})
        if value is None:
            holder.pop(key, None)
        else:
            holder[key] = value
        start = end + _LENGTH.size
    return entries


def _encode_frame(key: str, value: Any, table: str | None = None) -> bytes:
    """Encode one change, with its length first. The value None means that `key` was deleted."""
    body = msgspec.msgpack.encode((key, value, table))
    return _LENGTH.pack(len(body)) + body
