"""What one workload wants and has at this moment."""

from kube_model.trace import WorkloadSpec


class Workload:
    """A Deployment, ReplicaSet, StatefulSet, DaemonSet or Job. A Deployment's counts include its ReplicaSets' pods."""

    __slots__ = (
        "active",
        "below_budget",
        "created_at",
        "desired",
        "eligible_nodes",
        "key",
        "kind",
        "name",
        "parent",
        "ready",
        "references",
        "replica_sets",
        "serving",
        "spec",
        "succeeded",
    )

    def __init__(self, kind: str, key: str) -> None:
        self.kind = kind
        self.key = key
        #: This is its name in the summary: its key, or KEY/KIND if a workload of another kind already has the key.
        self.name = key
        #: This is None while the object does not exist. Its pods can exist before and after it.
        self.spec: WorkloadSpec | None = None
        self.created_at = 0.0
        #: This is the Deployment that controls a ReplicaSet.
        self.parent: Workload | None = None
        #: This many pods and ReplicaSets name it as their controller.
        self.references = 0

        self.desired = 0
        #: These count its pods that are active, that are Ready, and that are Ready on a machine that is on.
        self.active = 0
        self.ready = 0
        self.serving = 0
        #: This is true or false if a PodDisruptionBudget covers the workload, and otherwise None.
        self.below_budget: bool | None = None

        #: These are the ReplicaSets of a Deployment that want pods.
        self.replica_sets: tuple[Workload, ...] = ()
        #: A DaemonSet wants a pod on each of these nodes.
        self.eligible_nodes: set[str] | None = None
        #: This many of a Job's pods have succeeded.
        self.succeeded = 0

    @property
    def exists(self) -> bool:
        """Tell whether this is a workload of its own. The ReplicaSet of a Deployment is not."""
        return self.spec is not None and self.parent is None

    @property
    def missing(self) -> int:
        """Return how many pods still have to be created. A rollout can want more than the Deployment's replicas."""
        if self.spec is None:
            return 0
        in_sets = 0
        for replica_set in self.replica_sets:
            # A ReplicaSet can still have the size from before its Deployment was scaled down.
            in_sets += max(0, min(replica_set.desired, self.desired) - replica_set.active)
        return max(self.desired - self.active, in_sets)

    def update_desired(self) -> None:
        spec = self.spec
        if spec is None:
            self.desired = 0
        elif self.eligible_nodes is not None:
            self.desired = len(self.eligible_nodes)
        elif spec.completions is not None:
            self.desired = max(0, min(spec.replicas, spec.completions - self.succeeded))
        else:
            # A Job without `completions` starts no pod after its first success.
            self.desired = 0 if self.succeeded else spec.replicas
