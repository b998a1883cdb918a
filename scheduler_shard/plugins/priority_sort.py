from kube_model.pod import Pod
from scheduler_shard.framework.interface import Plugin


class PrioritySort(Plugin):
    """The highest priority first, and among equals whichever has waited longest."""

    def sort_key(self, pod: Pod, queued_at: float) -> tuple[int, float]:
        return -pod.priority, queued_at
