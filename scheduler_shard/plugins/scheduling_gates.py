from kube_model.pod import Pod
from scheduler_shard.framework.interface import QUEUED_POD_UPDATE, ClusterEvent, Plugin
from scheduler_shard.framework.results import Rejection


class SchedulingGates(Plugin):
    """This plugin keeps a pod out of the active queue until all its scheduling gates are removed.

    Upstream: schedulinggates.SchedulingGates.
    """

    events_to_register = (QUEUED_POD_UPDATE,)

    def pre_enqueue(self, pod: Pod) -> Rejection | None:
        if gates := pod.raw["spec"].get("schedulingGates"):
            return Rejection(f"waiting for scheduling gates: [{' '.join(gate['name'] for gate in gates)}]")
        return None

    def queueing_hint(self, pod: Pod, event: ClusterEvent) -> bool:
        return not pod.raw["spec"].get("schedulingGates")
