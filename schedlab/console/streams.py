"""A reader that closes the pipe, as `head` does, must not change what a command does or its exit status."""

import io
import sys
from typing import Any


class _Output(io.FileIO):
    """After an error, this drops whatever is written. A closed pipe is no error for the command."""

    def __init__(self, descriptor: int, raises: bool) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._raises = raises
        self._is_broken = False

    def write(self, data: Any) -> int:
        try:
            return len(data) if self._is_broken else super().write(data)
        except OSError as error:
            self._is_broken = True
            if self._raises and not isinstance(error, BrokenPipeError):
                error.filename = "standard output"
                raise
            return len(data)


def protect_streams() -> None:
    """Replace standard output and standard error. An error of the second could not be reported anywhere."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is not None and stream is getattr(sys, f"__{name}__"):
            buffer = io.BufferedWriter(_Output(stream.fileno(), raises=name == "stdout"))
            by_line = stream.line_buffering or stream.write_through
            setattr(sys, name, io.TextIOWrapper(buffer, stream.encoding, "replace", line_buffering=by_line))
