"""A host whose loop stalls writes its stack to a file. The driver reads it to say why the host does not answer."""

import asyncio
import contextlib
import threading
import time
from pathlib import Path
from sys import _current_frames

import msgspec

from schedlab_actors.stacks import Frame, stack_of

#: A host writes its stack if its loop has not run for this long, and looks again as often.
STALL_S = 0.25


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
