"""Ctrl-C and SIGTERM end a command with status 130, even while a user's plugin loops for ever."""

import contextlib
import os
import signal
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import NoReturn

from schedlab.running_plugin import running_plugin
from schedlab.terminal import print_error

INTERRUPTED = 130
#: A shell starts a background job with SIGINT ignored, so both get a handler.
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def interrupt_on_signals() -> None:
    """Make a signal raise KeyboardInterrupt. A second one that finds a plugin running ends the process at once."""
    has_come_before = False

    def on_signal(number: int, frame: FrameType | None) -> None:
        nonlocal has_come_before
        if plugin := running_plugin():
            print_error("stopped", plugin)
            if has_come_before:
                _exit()
        has_come_before = True
        raise KeyboardInterrupt

    for number in _SIGNALS:
        signal.signal(number, on_signal)


@contextlib.contextmanager
def signals_held(stop: Callable[[], None], abandon: Callable[[], None]) -> Iterator[None]:
    """Make a signal call `stop` in place of ending the process, so that a run can clean up.

    If a second signal finds a plugin running, call `abandon` and end the process. The plugin could catch an exception.
    """
    has_come_before = False

    def on_signal(number: int, frame: FrameType | None) -> None:
        nonlocal has_come_before
        stop()
        if has_come_before and (plugin := running_plugin()):
            for each in _SIGNALS:
                signal.signal(each, signal.SIG_IGN)
            try:
                abandon()
            finally:
                print_error("stopped", plugin)
                _exit()
        elif running_plugin():
            print_error("stopping", "a plugin is running. If it does not return, press Ctrl-C again.")
        has_come_before = True

    before = {number: signal.signal(number, on_signal) for number in _SIGNALS}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _exit() -> NoReturn:
    with contextlib.suppress(OSError, RuntimeError):  # The signal may have come in the middle of a write.
        sys.stdout.flush()
    os._exit(INTERRUPTED)
