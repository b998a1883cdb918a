"""Puts a workload's figures into words, and builds its row for a page."""

from collections.abc import Iterable, Iterator

from kube_model.duration import format_duration
from kube_model.objects import Obj
from schedlab.analysis.panel import BAD, WARNING
from schedlab.analysis.workload_history import WorkloadHistory
from schedlab.sentences import counted


def badness(figures: Obj) -> tuple[float, ...]:
    """Return a sort key for a workload's figures in the summary. A figure that is not known counts as 0."""
    return tuple(figures.get(name) or 0 for name in ("secondsDown", "secondsBelowBudget", "secondsBelowDesired"))


def is_short(figures: Obj) -> bool:
    """Tell whether a workload lacks serving replicas at the time of its figures."""
    return bool(figures) and figures["serving"] < figures["desired"]


def workload_tone(name: str, summary: Obj) -> str:
    """Return the level that the summary's answer gives a workload, or else one that follows from its figures."""
    for line in summary["answer"]:
        if line["workload"] == name and line["level"] in (BAD, WARNING):
            return str(line["level"])
    figures = summary["workloads"].get(name, {})
    # The seconds down of a workload that is still starting include the wait for its first pod.
    is_starting = figures.get("fullAtSeconds") is None and figures.get("serving")
    if figures.get("secondsDown") and not is_starting:
        return BAD
    return WARNING if any(badness(figures)) or is_short(figures) else ""


def worst_first(names: Iterable[str], summary: Obj) -> list[str]:
    def severity(name: str) -> tuple[float, ...]:
        return ("", WARNING, BAD).index(workload_tone(name, summary)), *badness(summary["workloads"].get(name, {}))

    return sorted(names, key=severity, reverse=True)


def describe_availability(workload: WorkloadHistory, summary: Obj) -> str:
    """Return sentences about a workload's figures in the summary."""
    figures = summary["workloads"].get(workload.name)
    if figures is None:
        return "It was deleted, and the summary keeps the figures of only some deleted workloads."
    last = "It was deleted."
    if workload.exists:
        ready = f", and {figures['ready']:,} Ready" if figures["ready"] != figures["serving"] else ""
        last = f"{moment_of(summary)}, {figures['serving']:,} of {figures['desired']:,} serving{ready}."
    return " ".join([*_trouble_sentences(figures), last])


def moment_of(summary: Obj) -> str:
    """Say when a summary's figures hold: at the end of a finished run, or now in a live one."""
    return "At the end" if "endedBy" in summary else "Now"


def has_known_sizes(figures: Obj) -> bool:
    """Tell whether a workload's desired replicas over time are known. An older folder may not have them."""
    return figures.get("secondsDown", 0) is not None


def _trouble_sentences(figures: Obj) -> Iterator[str]:
    if not has_known_sizes(figures):
        yield "The folder does not record how many replicas it wanted over time."
    if not any(badness(figures)):
        return
    # Two times that read the same are told once.
    down, below_budget, below_desired = map(format_duration, badness(figures))
    is_starting = figures["fullAtSeconds"] is None
    if is_starting:
        yield "It has never had all its replicas."
    if figures["secondsDown"]:
        yield f"{'None served' if is_starting else 'Down'} for {down}."
    if below_desired != down:
        fewest = f", with at least {figures['minServing']:,} serving" if figures["minServing"] else ""
        yield f"Below desired for {below_desired}{fewest}."
    if below_budget != below_desired:
        yield f"Below its budget for {below_budget}." if figures["secondsBelowBudget"] else "Never below its budget."


def describe_refusals(refusals: Iterable[Obj]) -> list[str]:
    return [f"Refused {counted(refusal['count'], 'time')}: {refusal['message']}" for refusal in refusals]


def workload_row(workload: WorkloadHistory, summary: Obj) -> Obj:
    figures = summary["workloads"][workload.name]
    points = [
        [round(point.first_at, 6), round(point.last_at, 6), *(point.worst or point.last), *point.last]
        for point in workload.points
    ]
    return {
        "name": workload.name,
        "kind": workload.kind,
        "tone": workload_tone(workload.name, summary),
        "text": describe_availability(workload, summary),
        "refusals": describe_refusals(figures["refusals"]),
        "firstFullAt": figures["fullAtSeconds"],
        "hasKnownSizes": has_known_sizes(figures),
        "points": points,
    }
