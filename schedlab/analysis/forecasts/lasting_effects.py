"""Describes the faults whose effect is the same from their beginning to their end."""

from kube_model.api import APISERVER, CONTROLLERS
from kube_model.duration import format_duration
from schedlab.analysis.forecasts.forecast import Forecast, lasting
from schedlab.experiment.steps import Fault
from schedlab_actors.link import REQUEST_TIMEOUT_S

_TIMEOUT = format_duration(REQUEST_TIMEOUT_S)
#: This is what follows when a target does not see the latest changes. The last entry is for nodes.
_WHEN_BEHIND = {
    "scheduler": "A shard decides from a stale cache, so its next binds can conflict.",
    CONTROLLERS: "The controllers act on old state.",
    APISERVER: "Every client acts on old state.",
    "": "A kubelet starts and stops a pod only when it hears of it.",
}


def forecast_for_lasting_effect(fault: Fault, until: float) -> Forecast:
    component = fault.target.partition("/")[0]
    when_behind = _WHEN_BEHIND.get(component, _WHEN_BEHIND[""])
    match fault.kind:
        case "watchLag" if fault.lag:
            return lasting(f"watch events arrive {format_duration(fault.lag)} late. {when_behind}", until)
        case "watchLag":
            return lasting("watch events arrive without lag.", until)
        case "watchStall":
            return lasting(f"no watch event arrives. {when_behind}", until, "The held events arrive all at once.")
        case "watchReset":
            return lasting("each watch ends with 410 Gone, and its client lists again after a backoff.", until)
        case "delay":
            return lasting(f"each round trip takes {_describe_delay(fault)} longer.", until)
        case "reject":
            return lasting(f"{_describe_requests(fault)} are refused with {fault.code or 500}.", until)
        case "loseReply":
            return lasting(f"{_describe_requests(fault)} take effect, but time out after {_TIMEOUT}.", until)
        case "pressure":
            taint = f"{fault.resource or 'memory'}-pressure:NoSchedule"
            return lasting(f"the taint {taint} keeps new pods away. This fault evicts no running pod.", until)
    return _forecast_for_outage(fault, component, until)


def _forecast_for_outage(fault: Fault, component: str, until: float) -> Forecast:
    """Describe a crash, a pause or a partition that neither a Lease nor a heartbeat shows."""
    is_crash = fault.kind == "crash"
    if component == APISERVER:
        afterwards = "Watches come back after a backoff, which can take a minute or more." if is_crash else ""
        return lasting("the API server answers no client. Running pods keep running.", until, afterwards)
    if component == CONTROLLERS and fault.direction == "in":
        return lasting(f"the controllers get no events, and their requests time out after {_TIMEOUT}.", until)
    if component == CONTROLLERS:
        afterwards = "The controllers start again, and so do the tolerations of unreachable nodes." if is_crash else ""
        return lasting("no controller replaces a pod or marks a node as NotReady.", until, afterwards)
    if component == "scheduler":
        return lasting("a cut-off shard hears of no new pod. It still renews its Lease, so no other takes over.", until)
    return lasting("heartbeats go on, so Kubernetes notices nothing. A pod that is bound there does not start.", until)


def _describe_delay(fault: Fault) -> str:
    latency = format_duration(fault.latency or 0)
    return f"{latency} ± {format_duration(fault.jitter)}" if fault.jitter else latency


def _describe_requests(fault: Fault) -> str:
    requests = f"{fault.verb} requests" if fault.verb else "requests"
    if fault.probability and fault.probability < 1:
        requests = f"about {100 * fault.probability:g}% of {requests}"
    return f"{requests}, up to {fault.times:,} in all on each host," if fault.times else requests
