"""Reads a file as text, in any common encoding and with any line endings."""

import codecs
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from kube_model.shapes import nearest
from schedlab.inputs.errors import InputError

MAX_FILE_BYTES = 512 * 2**20
STANDARD_INPUT = "-"

# UTF-32 comes first, because its little-endian mark begins with the mark of UTF-16.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


@dataclass(frozen=True)
class File:
    #: The name to show in messages, as the user would write it.
    name: str
    data: bytes

    def text(self, errors: str = "strict") -> str:
        """Decode the file, with "\\n" as the line ending and without byte order marks."""
        data = self.data
        encoding = next((encoding for mark, encoding in _BYTE_ORDER_MARKS if data.startswith(mark)), None)
        if encoding is None and b"\0" in data[:2]:
            encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
        try:
            text = data.decode(encoding or "utf-8", errors)
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            raise InputError(
                f"{self.name}:{line}: this is not {(encoding or 'UTF-8').upper()} text. Save it as UTF-8."
            ) from None
        # Files that were joined together have a byte order mark at the start of each part.
        return text.replace("\r\n", "\n").replace("\r", "\n").removeprefix("\ufeff").replace("\n\ufeff", "\n")


def read_file(path: Path, referenced_at: str = "") -> File:
    """Read a file, or standard input for "-". `referenced_at` is the `file:line` that names the file, for errors."""
    prefix = f"{referenced_at}: " if referenced_at else ""
    name = "standard input" if str(path) == STANDARD_INPUT else os.path.normpath(path)
    try:
        if str(path) == STANDARD_INPUT:
            data = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
        elif path.stat().st_size > MAX_FILE_BYTES:
            data = None
        else:
            with path.open("rb") as stream:
                data = stream.read(MAX_FILE_BYTES + 1)
    except FileNotFoundError:
        raise InputError(
            f"{prefix}{name}: no such file. {_missing_file_advice(path, named_in_a_file=bool(referenced_at))}"
        ) from None
    except IsADirectoryError:
        raise InputError(f"{prefix}{name} is a folder. Name a file in it.") from None
    except (OSError, ValueError) as error:
        raise InputError(
            f"{prefix}{name} cannot be read: {getattr(error, 'strerror', error)}. Check its path and permissions."
        ) from None
    if data is None or len(data) > MAX_FILE_BYTES:
        raise InputError(
            f"{prefix}{name} is larger than {MAX_FILE_BYTES >> 20} MiB. Split it, or leave out what is not needed."
        )
    return File(name, data)


def _missing_file_advice(path: Path, named_in_a_file: bool) -> str:
    if path.parent.is_dir() and (suggestion := nearest(path.name, os.listdir(path.parent))):
        return f"Did you mean {suggestion}?"
    return "Paths are relative to the file that names them." if named_in_a_file else "Check the path."
