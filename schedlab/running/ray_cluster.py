"""Checks, before anything is written, that the Ray cluster which an experiment names can be used."""

from schedlab.inputs.errors import InputError
from schedlab.timeline.actions import KillRayNode
from schedlab.timeline.plan import Plan


def check_ray_cluster(plan: Plan) -> None:
    """Raise InputError if `ray.address` is lab, and that cluster is not up or lacks a node that a fault names."""
    source = plan.source
    if source.experiment.ray.address != "lab":
        return
    from schedlab_actors.runtimes.lab_cluster import ClusterUnavailable, cluster_to_join  # This is slow to import.

    try:
        nodes = len(cluster_to_join().nodes)
    except ClusterUnavailable as error:
        raise InputError(f"{source.locate(('ray', 'address'))}: {error}") from None
    for actions in (plan.actions, *plan.actions_after.values()):
        for scheduled in actions:
            if isinstance(scheduled.action, KillRayNode) and (index := scheduled.action.index) >= nodes:
                raise InputError(
                    f"{source.locate(('timeline', scheduled.step, 'fault', 'target'))}: the lab's Ray cluster has no "
                    f"node {index}. Start it with `schedlab ray up --nodes {index + 1}`."
                )
