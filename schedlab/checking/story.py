"""What happened to some pods, in sentences."""

from collections import deque
from collections.abc import Collection, Iterable
from typing import Any

from actors.messages import AnyRecord
from kube_model import trace

LONGEST_STORY = 40

_SENTENCES: dict[type, str] = {
    trace.PodCreated: "created {pod} for {by}",
    trace.PodBound: "bound it to {node} for {by}, at version {rv}",
    trace.PodDeleted: "deleted it for {by}",
    trace.BindRefused: "refused to bind it to {node}: {message}",
    trace.Queued: "put it in the {queue} queue ({cause})",
    trace.Assumed: "assumed it on {node}",
    trace.BindSent: "sent its bind",
    trace.BindAnswered: "got {code} for its bind",
    trace.Confirmed: "saw it bound, which confirms the assumption",
    trace.Forgotten: "forgot it: {cause}",
    trace.Expired: "let its assumption expire",
    trace.HandedOver: "handed it to partition {partition}",
    trace.Nominated: "nominated {node} for it",
    trace.Admitted: "admitted it",
    trace.Rejected: "rejected it as {reason}: {message}",
    trace.Released: "released its resources: {cause}",
    trace.OomKilled: "saw it OOM-killed, by its {cause}",
    trace.Evicted: "evicted it ({cause}: {detail})",
}


def stories(records: Iterable[AnyRecord], uids: Collection[str]) -> dict[str, list[str]]:
    """Each ends with the pod's latest events, with the faults of that time among them."""
    told: dict[str, deque[tuple[float, str]]] = {uid: deque(maxlen=LONGEST_STORY) for uid in uids}
    faults = []
    for record in records:
        event = record.event
        if type(event) is trace.FaultChanged:
            who = ", ".join(event.actors[:3]) + (", …" if len(event.actors) > 3 else "")
            faults.append((record.at, f"fault: {event.kind} of {who} {'begins' if event.active else 'ends'}"))
        elif getattr(event, "uid", None) in told and (sentence := _sentence(event)):
            told[event.uid].append((record.at, f"{record.actor} {sentence}"))
    return {
        uid: [
            f"{at:9.3f}s  {text}"
            for at, text in sorted(
                [*lines, *(each for each in faults[-LONGEST_STORY:] if lines and each[0] <= lines[-1][0])],
                key=lambda line: line[0],
            )
        ]
        for uid, lines in told.items()
    }


def _sentence(event: Any) -> str:
    if type(event) is trace.Attempted:
        outcome = f"chose {event.node}" if event.node else f"failed: {event.message}"
        return f"made attempt {event.attempt}, having seen pods up to version {event.pods_rv}, and {outcome}"
    if type(event) is trace.PodChanged:
        state = [event.phase, event.reason, "ready" if event.ready else "", "terminating" if event.terminating else ""]
        return f"has it as {', '.join(filter(None, state))}, from {event.by}"
    return _SENTENCES.get(type(event), "").format_map({name: getattr(event, name) for name in event.__struct_fields__})
