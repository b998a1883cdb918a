"""The commands `schedlab ray up`, `status` and `down`."""

from collections.abc import Iterator

from schedlab.inputs.errors import InputError
from schedlab.running.wiring import ACTOR_MODULES
from schedlab.sentences import counted
from schedlab.terminal import Styled, show, warn
from schedlab_actors.runtime import RuntimeFailed
from schedlab_actors.runtimes import lab_cluster
from schedlab_actors.runtimes.lab_cluster import ClusterUnavailable, State

DEFAULT_NODES = 2
_HOW_TO_USE = "To use it, add --runtime ray --set ray.address=lab. To end it: schedlab ray down"


def up(nodes: int | None) -> None:
    try:
        state, is_new, earlier_problem = lab_cluster.up(nodes or DEFAULT_NODES, ACTOR_MODULES)
    except ClusterUnavailable as error:
        raise RuntimeFailed(str(error)) from None
    if earlier_problem:
        warn([f"{earlier_problem} What was left of it has been removed."])
    size = counted(len(state.nodes), "node")
    if nodes and nodes != len(state.nodes):
        raise InputError(
            f"--nodes {nodes}: the lab's Ray cluster is already up, with {size}. Run `schedlab ray down` first."
        )
    headline = f"The lab's Ray cluster is {'' if is_new else 'already '}up at {state.address}, with {size}."
    show([(headline, "bold"), (_HOW_TO_USE, "")])


def status() -> bool:
    """Describe the cluster, and return whether it is up."""
    try:
        state = lab_cluster.running_cluster()
    except ClusterUnavailable as error:
        show([(_sentence(str(error)), "")])
        return False
    show(_describe(state))
    return True


def down() -> None:
    existed, problem = lab_cluster.down()
    if problem:
        show([(f"{_sentence(problem)} What was left of it has been removed.", "")])
    else:
        show([("The lab's Ray cluster has been ended." if existed else "The lab's Ray cluster is not up.", "")])


def _describe(state: State) -> Iterator[Styled]:
    yield f"The lab's Ray cluster is up at {state.address}, with {counted(len(state.nodes), 'node')}.", "bold"
    for index, node in enumerate(state.nodes):
        role = "worker" if index else "head"
        pids = ", ".join(str(process.pid) for process in node.essential)
        health = f"up (pid {pids}), with {counted(len(node.spares), 'spare host')}"
        yield f"  ray/{index}  {role:6}  {health if node.is_up else 'dead, and being replaced'}", ""


def _sentence(text: str) -> str:
    return text[0].upper() + text[1:]
