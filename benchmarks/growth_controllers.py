"""Defines the rows of the growth table that measure controllers."""

from growth_rows import Obj, experiment, pool, run_row, workload


@run_row(size=400, controllers=["ReplicaSetController"])
def replicaset(size: int) -> Obj:
    """One ReplicaSet of N pods, on N/10 nodes."""
    steps = [{"apply": [workload("ReplicaSet", "web", replicas=size)]}]
    return experiment(pool(size // 10), steps, [f"pods.running == {size}"])
