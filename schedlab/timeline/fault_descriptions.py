"""Describes a fault step in one line, with the values that it was given."""

from kube_model.duration import format_duration
from schedlab.experiment.steps import Fault
from schedlab.sentences import counted

#: The text of a watchLag of 0 begins with this. It harms nothing, so charts show it as a step and not as a fault.
NO_LAG = f"watchLag ({format_duration(0)})"
_DIRECTIONS = {"in": "incoming only", "out": "outgoing only"}


def describe_fault(fault: Fault, target_text: str) -> str:
    """Return a text like "watchLag (4s) of scheduler for 30s". The values come early, since charts cut long texts."""
    values = ", ".join(_values(fault))
    kind = f"{fault.kind} ({values})" if values else fault.kind
    length = "" if fault.lasts is None else f" for {format_duration(fault.lasts)}"
    return f"{kind} of {target_text}{length}"


def _values(fault: Fault) -> list[str]:
    values = []
    match fault.kind:
        case "partition" if fault.direction in _DIRECTIONS:
            values.append(_DIRECTIONS[fault.direction])
        case "delay":
            values.append(format_duration(fault.latency or 0))
        case "watchLag":
            values.append(format_duration(fault.lag or 0))
        case "reject":
            values.append(str(fault.code or 500))
        case "pressure":
            values.append(fault.resource or "memory")
    if fault.jitter:
        values.append(f"jitter {format_duration(fault.jitter)}")
    if fault.verb:
        values.append(fault.verb)
    if fault.probability and fault.probability < 1:
        values.append(f"probability {fault.probability:g}")
    if fault.times:
        values.append(counted(fault.times, "time"))
    return values
