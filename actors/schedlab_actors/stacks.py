"""A stack says what a thread is doing."""

import traceback
from sys import _current_frames
from types import FrameType
from typing import NamedTuple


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
