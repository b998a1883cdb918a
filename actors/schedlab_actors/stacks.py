"""A stack says what a thread is doing. The driver needs it to say why a host does not answer."""

import asyncio
import contextlib
import threading
import time
import traceback
from pathlib import Path
from sys import _current_frames
from types import FrameType
from typing import NamedTuple

import msgspec

#: A host writes its stack if its loop has not run for this long, and looks again as often.
STALL_S = 0.25


class Frame(NamedTuple):
    module: str
    file: str
    line: int
    function: str
    #: This is the `name` attribute of the method's object, if it has one.
    owner: str


def stack_of(innermost: FrameType | None) -> list[Frame]:
    """Return the calls that led to a frame, the outermost first."""
    stack = []
    for frame, line in traceback.walk_stack(innermost) if innermost else ():
        owner = getattr(frame.f_locals.get("self"), "__dict__", {}).get("name")
        code = frame.f_code
        stack.append(
            Frame(str(frame.f_globals.get("__name__")), code.co_filename, line, code.co_name, str(owner or ""))
        )
    return stack[::-1]


def stacks_of_all_threads() -> list[list[Frame]]:
    return [stack_of(frame) for frame in _current_frames().values()]


def record_stalls(path: Path) -> None:
    """Write this thread's stack to `path` whenever its loop stalls. A thread of its own does the watching."""
    loop, thread_id = asyncio.get_running_loop(), threading.get_ident()

    def watch() -> None:
        has_run = threading.Event()
        with contextlib.suppress(RuntimeError, OSError):  # The loop has closed, or the folder is on another machine.
            while True:
                has_run.clear()
                loop.call_soon_threadsafe(has_run.set)
                while not has_run.wait(STALL_S):
                    temporary = path.with_suffix(".new")
                    temporary.write_bytes(msgspec.msgpack.encode(stack_of(_current_frames()[thread_id])))
                    temporary.replace(path)
                time.sleep(STALL_S)

    threading.Thread(target=watch, daemon=True).start()


def stall_path(folder: Path, host: str) -> Path:
    return folder / f"{host.replace('/', '-')}.stack"


def read_stall(path: Path) -> list[Frame]:
    return msgspec.msgpack.decode(path.read_bytes(), type=list[Frame]) if path.is_file() else []
