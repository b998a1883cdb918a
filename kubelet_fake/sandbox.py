"""A sandbox is what the container runtime knows about a pod. It survives a restart of the kubelet."""

from msgspec import Struct

from kube_model.objects import Obj
from kube_model.pod import PodSpec
from schedlab_actors.disk import Disk


class Sandbox(Struct):
    #: This has the resources that the kubelet has allocated to each container.
    allocated: PodSpec
    admitted_at: float
    #: The containers last started at this time, or will start at it if it is in the future.
    starts_at: float
    restarts: int = 0
    #: The next restart waits this long.
    backoff_s: float = 0.0
    last_state: Obj | None = None
    #: This many of the restarts came after a loss of power.
    reboots: int = 0
    #: The machine has lost power, and the containers have not been started since.
    is_dead: bool = False
    #: The pod was Ready when its sandbox was made, so its probes have passed for as long as it does not restart.
    came_ready: bool = False


def kill_containers(disk: Disk) -> None:
    """Mark every sandbox of a machine that has lost power."""
    for sandbox in disk.entries.values():
        sandbox.is_dead = True
