"""The lab's cluster is a private Ray cluster on this machine that stays up between runs.

A supervisor process owns it, and describes it in a state file. This module does not import Ray.
"""

import contextlib
import fcntl
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec
import platformdirs
import psutil

#: This value of `ray.address` means the lab's cluster.
LAB = "lab"
#: The spare actors have this Ray namespace.
NAMESPACE = "schedlab-lab"
#: A folder is removed only if it has this file.
HOME_MARKER = "schedlab-ray-cluster"
START_TIMEOUT_S = 180.0
_SUPERVISOR = "schedlab_actors.runtimes.lab_supervisor"
_START_AGAIN = "Run `schedlab ray up` to start a new one."


class ClusterUnavailable(Exception):
    """The lab's cluster cannot be used. The message says why, and what to do."""


class Process(msgspec.Struct, frozen=True):
    pid: int
    #: A later process can have the same pid, but not the same time since the machine's start.
    started_at: float

    @classmethod
    def of(cls, pid: int) -> "Process":
        return cls(pid, round(psutil.Process(pid).create_time() - psutil.boot_time(), 2))

    def find(self) -> psutil.Process | None:
        """Return the process if it is still running."""
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(self.pid)
            if Process.of(self.pid) == self and process.status() != psutil.STATUS_ZOMBIE:
                return process
        return None


class Node(msgspec.Struct):
    id: str
    #: The node is up while all of these run. The head also has the cluster's control store among them.
    essential: list[Process] = []
    others: list[Process] = []
    spares: list[str] = []

    @property
    def is_up(self) -> bool:
        return all(process.find() for process in self.essential)

    def note_children(self) -> None:
        """Record what the node's processes have started. A child cannot be found that way once its parent has died."""
        self.others = [
            process for process in _with_descendants([*self.others, *self.essential]) if process not in self.essential
        ]

    def kill(self) -> None:
        kill([*self.essential, *self.others])


class State(msgspec.Struct):
    supervisor: Process
    #: Ray's files are in this folder.
    home: str
    token: str
    python: str
    address: str = ""
    #: The head comes first.
    nodes: list[Node] = []
    #: The supervisor sets this when it ends because the head has died.
    has_lost_head: bool = False

    def write(self, path: Path) -> None:
        temporary = path.with_suffix(".new")
        temporary.touch(mode=0o600)
        temporary.write_bytes(msgspec.json.encode(self))
        temporary.replace(path)

    def problem(self) -> str:
        """Say why the cluster is not up, or return an empty text if it is."""
        is_supervised = self.supervisor.find() is not None
        if self.has_lost_head or (is_supervised and self.address and not self.nodes[0].is_up):
            return "the head of the lab's Ray cluster has died, and the cluster with it."
        if not is_supervised:
            return "the state file of the lab's Ray cluster is stale: the processes that it names are gone."
        return "" if self.address else "the lab's Ray cluster has not finished starting."

    def kill(self) -> None:
        """Kill the supervisor and what it has started."""
        processes = [process for node in self.nodes for process in (*node.essential, *node.others)]
        kill([self.supervisor, *processes])


def state_path() -> Path:
    return platformdirs.user_state_path("schedlab") / "ray.json"


def read_state(path: Path) -> State | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=State)
    except FileNotFoundError:
        return None
    except msgspec.DecodeError:
        raise ClusterUnavailable(f"the state file {path} is damaged. {_START_AGAIN}") from None


def running_cluster(path: Path | None = None) -> State:
    """Return the state of the cluster, or raise ClusterUnavailable."""
    state = read_state(path or state_path())
    if state is None:
        raise ClusterUnavailable("the lab's Ray cluster is not up. Run `schedlab ray up` to start it.")
    if problem := state.problem():
        raise ClusterUnavailable(f"{problem} {_START_AGAIN}")
    return state


def cluster_to_join() -> State:
    state = running_cluster()
    if state.python != sys.prefix:
        raise ClusterUnavailable(
            f"the lab's Ray cluster runs the schedlab in {state.python}, and this is another. "
            "Run `schedlab ray down`, and then `schedlab ray up`."
        )
    return state


def up(nodes: int, modules: Sequence[str]) -> tuple[State, bool, str]:
    """Start the cluster unless it is up. Its spares import `modules`.

    Return its state, whether it is new, and what was wrong with an earlier one that had to be cleared away.
    """
    with _locked() as path:
        with contextlib.suppress(ClusterUnavailable):
            return running_cluster(path), False, ""
        _, problem = _clear(path)
        log = path.with_suffix(".log")
        with log.open("wb") as output:
            supervisor = subprocess.Popen(
                [sys.executable, "-P", "-m", _SUPERVISOR, str(path), str(nodes), *modules],
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            deadline = time.monotonic() + START_TIMEOUT_S
            while not ((state := read_state(path)) and state.address):
                if supervisor.poll() is not None or time.monotonic() > deadline:
                    raise ClusterUnavailable(f"the Ray cluster did not start. {log} says why.")
                time.sleep(0.1)
        except BaseException:
            _clear(path)
            supervisor.kill()
            raise
        return state, True, problem


def down() -> tuple[bool, str]:
    """End the cluster. Return whether there was a state file, and what was wrong with the cluster."""
    with _locked() as path:
        return _clear(path)


def kill(processes: Iterable[Process]) -> None:
    """Kill those of the processes that still run, with all that they have started, and wait until they are gone."""
    victims = [process for process in _with_descendants(processes) if process.pid != psutil.Process().pid]
    for victim in filter(None, map(Process.find, victims)):
        with contextlib.suppress(psutil.Error):
            victim.kill()
    while any(victim.find() for victim in victims):
        time.sleep(0.01)


def _with_descendants(processes: Iterable[Process]) -> list[Process]:
    found: dict[Process, None] = {}
    for process in processes:
        with contextlib.suppress(psutil.Error):
            if process not in found and (running := process.find()):
                found[process] = None
                for child in running.children(recursive=True):
                    with contextlib.suppress(psutil.Error):
                        found[Process.of(child.pid)] = None
    return list(found)


def _clear(path: Path) -> tuple[bool, str]:
    try:
        state = read_state(path)
    except ClusterUnavailable:
        path.unlink()
        return True, "the state file of the lab's Ray cluster was damaged."
    if state is None:
        return False, ""
    problem = state.problem()
    state.kill()
    if Path(state.home, HOME_MARKER).exists():
        shutil.rmtree(state.home, ignore_errors=True)
    path.unlink()
    return True, problem


@contextlib.contextmanager
def _locked() -> Iterator[Path]:
    """Keep two commands from starting or ending the cluster at the same time."""
    path = state_path()
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield path
