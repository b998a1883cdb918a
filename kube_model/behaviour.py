"""The annotations that say how a pod's containers behave, and which shard schedules it."""

from kube_model.pod import Pod
from kube_model.quantity import amount

RUN_FOR = "schedlab/run-for"
EXIT_CODE = "schedlab/exit-code"
STARTUP = "schedlab/startup"
SHUTDOWN = "schedlab/shutdown"
MEMORY_USAGE = "schedlab/memory-usage"
SHARD = "schedlab/shard"


def wanted_memory(pod: Pod) -> int:
    given = pod.annotations.get(MEMORY_USAGE)
    return pod.requests.get("memory", 0) if given is None else amount("memory", given)


def used_memory(pod: Pod) -> int:
    wanted = wanted_memory(pod)
    return min(wanted, pod.spec.memory_limit or wanted)
