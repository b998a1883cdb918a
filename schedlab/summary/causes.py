"""Lists what a replica can wait for between being wanted and being Ready."""

from dataclasses import dataclass

#: These are the keys of `waits`, and the values of `bottleneck`.
WAITS = (
    "controllers.qps",
    "scheduler.qps",
    "scheduler.cycleTime",
    "scheduler.bindConcurrency",
    "watchLag",
    "apiserver.capacity",
    "room",
    "admission",
    "podStartup",
    "other",
)


@dataclass(frozen=True, eq=False, slots=True)
class Cause:
    """Causes are compared by identity, which is fast. So each one is made only once."""

    #: The time counts under this key of `waits`.
    key: str
    #: This completes the sentence "Most start-up time was spent ...".
    phrase: str
    #: This is the path of the setting that would shorten the wait, if there is one.
    setting: str = ""


#: Seconds by cause.
Spent = dict[Cause, float]

CONTROLLERS_QPS = Cause("controllers.qps", "behind the controllers' rate limit", "controllers.qps")
SCHEDULER_QPS = Cause("scheduler.qps", "behind the scheduler's rate limit", "scheduler.qps")
CYCLE_TIME = Cause("scheduler.cycleTime", "behind the scheduling cycle, one pod at a time", "scheduler.cycleTime")
BIND_CONCURRENCY = Cause(
    "scheduler.bindConcurrency", "behind the limit on binds in flight", "scheduler.bindConcurrency"
)
CONTROLLERS_LAG = Cause("watchLag", "waiting for the controllers' watch events", "controllers.watchLag")
SCHEDULER_LAG = Cause("watchLag", "waiting for the scheduler's watch events", "scheduler.watchLag")
KUBELET_LAG = Cause("watchLag", "waiting for the kubelets' watch events", "kubelet.watchLag")
FAULT_LAG = Cause("watchLag", "waiting for watch events, under a watchLag fault of the timeline")
CAPACITY = Cause("apiserver.capacity", "waiting for the API server", "apiserver.capacity")
ROOM = Cause("room", "waiting for a node that fits. Add such nodes, or change what the pods ask for")
ADMISSION = Cause("admission", "without a pod, because admission refused to create one. Correct what its message names")
ANNOTATED_STARTUP = Cause("podStartup", "starting containers. The annotation schedlab/startup sets that time")
PROBES = Cause("podStartup", "waiting for the initialDelaySeconds of readiness and start-up probes")

UNSENT = Cause("other", "waiting for the API server to take an arrival. A fault or apiserver.latency can cause that")
NO_POD = Cause(
    "other",
    "waiting for a controller to create the pod. "
    "A pod that is still terminating, a fault, a backoff or apiserver.latency can cause that",
)
NO_ATTEMPT = Cause(
    "other", "waiting for a scheduler to try the pod. A fault, a backoff, a slow extender or a busy CPU can cause that"
)
GATED = Cause("other", "behind a scheduling gate")
GANG = Cause("other", "waiting at Permit, or for the rest of a gang")
SCHEDULER_ERROR = Cause("other", "waiting for a retry after an error in the scheduler")
BINDING = Cause("other", "in the binding cycle. A volume, a fault or apiserver.latency can cause that")
DUMPED = Cause("other", "in pods that the dump has on a node, and not Ready")
KUBELET = Cause(
    "other", "waiting for a kubelet to report the pod as Ready. A fault or apiserver.latency can cause that"
)

#: These limit how many pods pass in a second. A pod meets them in this order.
THROUGHPUT_LIMITS = (CONTROLLERS_QPS, CYCLE_TIME, BIND_CONCURRENCY, SCHEDULER_QPS)
#: Each shard has these limits of its own.
SHARD_LIMITS = THROUGHPUT_LIMITS[1:]


def add(spent: Spent, more: Spent, times: float = 1) -> None:
    for cause, seconds in more.items():
        if cause in spent:
            spent[cause] += seconds * times
        else:
            spent[cause] = seconds * times


def split(elapsed_s: float, known: Spent, rest: Cause) -> Spent:
    """Give `elapsed_s` to the `known` causes in their order, each up to its amount, and what is left to `rest`."""
    spent: Spent = {}
    for cause, seconds in known.items():
        if seconds > 0 and elapsed_s > 0:
            spent[cause] = seconds if seconds < elapsed_s else elapsed_s
            elapsed_s -= seconds
    if elapsed_s > 0:
        spent[rest] = spent.get(rest, 0.0) + elapsed_s
    return spent


def shares(spent: Spent) -> dict[str, float | None]:
    """Return the share of all start-up time for each key of `waits`, or None for each if no time was spent."""
    seconds = dict.fromkeys(WAITS, 0.0)
    for cause, spent_s in spent.items():
        seconds[cause.key] += spent_s
    total_s = sum(seconds.values())
    return {key: round(spent_s / total_s, 6) if total_s else None for key, spent_s in seconds.items()}
