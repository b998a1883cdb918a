"""Holds the reasons for one shortfall of a workload, and puts them into sentences."""

from collections.abc import Sequence

from msgspec import Struct

from kube_model.duration import format_duration
from schedlab.sentences import counted, some_of
from schedlab.state.workload import Workload

#: A shortfall keeps this many kinds of loss.
MAX_LOSSES = 6
NODE_NOT_READY = "stopped being Ready, because the node became NotReady"
LOST_POWER = "lost power"


class _Loss(Struct):
    first_at: float
    last_at: float
    pods: int = 1


class Reasons:
    def __init__(self) -> None:
        #: This is the last message with which admission kept a replica from starting.
        self.refusal = ""
        #: This is the scheduler's last message, with the time since which it has held. A success empties it.
        self._unschedulable = 0.0, ""
        #: This is the earlier message that held longest, with its seconds.
        self._longest_unschedulable = 0.0, ""
        self._scale_up: tuple[float, int] | None = None
        #: Each key has a phrase that follows "3 pods", and the fault that was behind it.
        self._losses: dict[tuple[str, str], _Loss] = {}

    @property
    def has_trouble(self) -> bool:
        """Tell whether anything happened besides new replicas that took their time to start."""
        return bool(self._losses or self.refusal or self._scheduler_message())

    def note_scale_up(self, at: float, desired: int) -> None:
        self._scale_up = at, desired

    def note_attempt(self, at: float, message: str) -> None:
        """Note a scheduling attempt for one of the workload's pods. `message` is empty if it chose a node."""
        since, last = self._unschedulable
        if message != last:
            if last:
                self._longest_unschedulable = max(self._longest_unschedulable, (max(0.0, at - since), last))
            self._unschedulable = at, message

    def note_loss(self, at: float, phrase: str, fault: str = "") -> None:
        if loss := self._losses.get((phrase, fault)):
            loss.pods += 1
            loss.last_at = max(loss.last_at, at)
        elif len(self._losses) < MAX_LOSSES:
            self._losses[phrase, fault] = _Loss(at, at)

    def take_back_loss(self, phrase: str) -> None:
        if loss := self._losses.get((phrase, "")):
            loss.pods -= 1
            if not loss.pods:
                del self._losses[phrase, ""]

    def sentences(
        self, faults: Sequence[str] = (), still_short: Workload | None = None, unscheduled: int = 0
    ) -> list[str]:
        """Return the reasons, and the `faults` of that time that they do not name.

        If the shortfall has not ended, give the workload and its unscheduled pods, to add what it still waits for.
        """
        timed = [(loss.first_at, _loss_sentence(phrase, fault, loss)) for (phrase, fault), loss in self._losses.items()]
        if self._scale_up:
            at, desired = self._scale_up
            timed.append((at, f"At {format_duration(at)}, its desired replicas rose to {desired:,}."))
        sentences = [sentence for _, sentence in sorted(timed)]
        if message := self._scheduler_message():
            sentences.append(f"The scheduler found no node: {message.rstrip('.')}.")
        if self.refusal:
            sentences.append(f"Admission refused to create more: {self.refusal.rstrip('.')}.")
        if still_short and not self.refusal and not (message and unscheduled):
            sentences.append(self._what_is_left(still_short, unscheduled))
        named = {fault for _, fault in self._losses}
        if others := [fault for fault in faults if fault not in named]:
            sentences.append(f"During this shortfall there was {some_of(others)}.")
        return sentences

    def _scheduler_message(self) -> str:
        """Return the message that still holds, or else the one that held longest, since the last can be brief."""
        message = self._unschedulable[1] or self._longest_unschedulable[1]
        return message.partition(" preemption: ")[0].partition("\n")[0]

    def _what_is_left(self, workload: Workload, unscheduled: int) -> str:
        lost_a_node = any(phrase in (NODE_NOT_READY, LOST_POWER) for phrase, _ in self._losses)
        without_pod = workload.desired - workload.active
        if without_pod > 0:
            sentence = f"No pod has been created for {counted(without_pod, 'replica')}."
            if workload.kind == "StatefulSet" and lost_a_node:
                sentence += " A StatefulSet replaces a pod only after its kubelet has confirmed that it stopped."
            return sentence
        if unscheduled:
            return f"{unscheduled:,} of its pods {'is' if unscheduled == 1 else 'are'} not bound to a node."
        if lost_a_node:
            return (
                "A pod on a NotReady node is replaced only after its eviction, "
                "which by default comes 5m after the node is tainted."
            )
        return f"It waits for {counted(workload.active - workload.serving, 'pod')} to serve."


def _loss_sentence(phrase: str, fault: str, loss: _Loss) -> str:
    first, last = format_duration(loss.first_at), format_duration(loss.last_at)
    when = f"At {first}" if first == last else f"From {first} to {last}"
    after = f" {'in' if phrase == LOST_POWER else 'after'} {fault}" if fault else ""
    if loss.pods == 1:
        phrase = phrase.replace("were ", "was ", 1)
    return f"{when}, {counted(loss.pods, 'pod')} {phrase}{after}."
