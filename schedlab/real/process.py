"""Runs one program, and makes sure that it ends when the lab does."""

import os
import signal
import subprocess
from pathlib import Path

#: This shell waits until its input is closed, and then kills its process group. The input closes however the lab ends.
_WATCHDOG = ("/bin/sh", "-c", "trap '' HUP; read line; kill -KILL 0")


class Process:
    """The program is in the watchdog's process group, so Ctrl-C in the terminal does not reach it."""

    def __init__(self, command: list[str], log: Path) -> None:
        """Start the program. Its output is added to the end of `log`."""
        self._watchdog = subprocess.Popen(
            _WATCHDOG, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, process_group=0
        )
        with log.open("ab") as output:
            self._log = log.open("rb")
            self._log.seek(0, os.SEEK_END)
            self._program = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, process_group=self._watchdog.pid
            )
        self._unfinished_line = b""

    @property
    def exit_status(self) -> int | None:
        """Return the exit status, or None while the program runs."""
        return self._program.poll()

    def new_lines(self) -> list[str]:
        """Return the whole lines that the program has written since the last call."""
        *lines, self._unfinished_line = (self._unfinished_line + self._log.read()).split(b"\n")
        return [line.decode(errors="replace") for line in lines]

    def set_paused(self, paused: bool) -> None:
        self._program.send_signal(signal.SIGSTOP if paused else signal.SIGCONT)

    def kill(self) -> None:
        """Kill the program and its children, and wait until it is dead. A second call does nothing."""
        if self._log.closed:
            return
        self._program.kill()
        self._watchdog.communicate()
        self._program.wait()
        self._log.close()
