"""These are bugs that `verify` must find. Each function plants one in the model."""

from controllers_fake import rollout
from scheduler_shard.plugins.node_resources_fit import NodeResourcesFit


def trust_a_stale_status(monkeypatch):
    """A Deployment counts the pods that an old ReplicaSet is about to delete as available."""

    def scale_down_old_sets(bounds, new_set, old_sets):
        sizes = {old_set.key: old_set.replicas for old_set in old_sets}
        removable = sum(sizes.values()) + new_set.available - bounds.min_available
        if removable <= 0:
            return {}
        for old_set in old_sets:
            removed = min(removable, max(0, old_set.replicas - old_set.available))
            sizes[old_set.key] -= removed
            removable -= removed
        excess = new_set.available + sum(old_set.available for old_set in old_sets) - bounds.min_available
        for old_set in old_sets:
            removed = min(max(0, excess), sizes[old_set.key])
            sizes[old_set.key] -= removed
            excess -= removed
        return {old_set.key: sizes[old_set.key] for old_set in old_sets if sizes[old_set.key] != old_set.replicas}

    monkeypatch.setattr(rollout, "scale_down_old_sets", scale_down_old_sets)


def never_wake_for_room(monkeypatch):
    monkeypatch.setattr(NodeResourcesFit, "queueing_hint", lambda plugin, pod, event: False)
