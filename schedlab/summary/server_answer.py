"""Writes the sentences of a summary's answer that say how the API server coped."""

from collections.abc import Iterator

from kube_model.duration import format_duration
from kube_model.objects import Obj
from schedlab.sentences import counted
from schedlab.summary.answer import INFO, WARNING, answer_line
from schedlab.summary.server_load import ServerLoad

#: A server that was saturated this shortly before the end is taken to be saturated still.
_RECENT_S = 2.0


def server_trouble(figures: Obj, server: ServerLoad) -> Iterator[Obj]:
    """Yield a warning if the server's load, or anything else, has cost a Lease, a request or a watch."""
    if lost := figures["leadersLost"]:
        text = f"The scheduler's leader could not renew its Lease, and restarted, {counted(lost, 'time')}."
        yield answer_line(WARNING, text)
    load = figures["apiserver"]
    harm = {
        f"{counted(load['timedOut'], 'request')} timed out": load["timedOut"],
        f"nodes missed {counted(load['missedHeartbeats'], 'heartbeat')}": load["missedHeartbeats"],
        f"it cut off {counted(load['watchersCutOff'], 'watcher')} for falling behind": load["watchersCutOff"],
    }
    if server.capacity and any(harm.values()):
        text = f"The API server was overloaded: {'; '.join(phrase for phrase, count in harm.items() if count)}."
        if load["missedHeartbeats"] and (nodes := figures["nodes"]["wentNotReady"]):
            text += f" Nodes went NotReady {counted(nodes, 'time')}, and {figures['nodes']['notReady']:,} still are."
        if not server.capacity.priority_and_fairness and (load["missedHeartbeats"] or lost):
            text += " apiserver.priorityAndFairness is off, so Leases waited behind all other requests."
        yield answer_line(WARNING, text)


def server_lines(now: float, figures: Obj, server: ServerLoad) -> Iterator[Obj]:
    """Yield the line that says how busy a server with a capacity was."""
    load = figures["apiserver"]
    if load["utilization"] is None:
        return
    text = (
        f"The API server was busy {load['utilization']:.0%} of the time, and {load['peakUtilization']:.0%} at its peak."
    )
    if server.saturated_from is None:
        text += " It was never saturated."
    else:
        until = "the end" if now - server.saturated_until < _RECENT_S else format_duration(server.saturated_until)
        period = f"between {format_duration(round(server.saturated_from, 1))} and {until}"
        text += f" It was saturated for {format_duration(load['secondsSaturated'])}, {period}."
    if load["latencyP99Seconds"] is not None:
        text += f" At p99, a request took {format_duration(load['latencyP99Seconds'])}"
        lag_s = load["watchLagP99Seconds"]
        text += "." if lag_s is None else f", and watch events waited {format_duration(lag_s)}."
    throttled = {name: level["throttled"] for name, level in load["byLevel"].items() if level["throttled"]}
    if throttled:
        levels = ", ".join(f"{count:,} in {name}" for name, count in throttled.items())
        text += f" It refused requests with 429: {levels}."
    yield answer_line(INFO, text)
