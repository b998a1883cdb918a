"""The ReplicaSet controller keeps the desired number of pods active. It replaces a failed pod with no backoff."""

from controllers_fake.base import Controller
from controllers_fake.controller_ref_manager import ControllerRefManager
from controllers_fake.deletion_order import deletion_order
from controllers_fake.informers import SharedInformerFactory
from controllers_fake.pod_control import PodControl, pod_from_template
from controllers_fake.pod_index import OwnedPods
from kube_model.api import ApiError
from kube_model.objects import Obj, controller_of, is_terminating, labels_of
from kube_model.pod import Pod
from kube_model.resource_policy import RESOURCE_POLICY, PolicyIndex

#: One sync creates or deletes at most this many pods.
BURST_REPLICAS = 500
#: A real sync visits every pod of the set, which slows the status updates of a large set. This time is an assumption.
SYNC_S_PER_POD = 2e-6
#: That time is simulated only for a set that has at least this many pods.
MIN_PODS_FOR_SYNC_DELAY = 1000


class ReplicaSetController(Controller):
    name = "replicaset-controller"
    kind = "ReplicaSet"

    def __init__(self, informers: SharedInformerFactory) -> None:
        super().__init__(informers, self.sync_replica_set)
        self._replica_sets = informers.for_kind(self.kind).objects
        self._by_owner = informers.owner_index(self.kind)
        self._policies = PolicyIndex()
        informers.subscribe(RESOURCE_POLICY, self._policies.on_change)
        self._pod_control = PodControl(self, self.kind)
        self._ref_manager = ControllerRefManager(self, self.kind, "Pod")

    async def sync_replica_set(self, key: str) -> None:
        """Create or delete the pods of one ReplicaSet, and update its status. Upstream: syncReplicaSet."""
        replica_set = self._replica_sets.get(key)
        if replica_set is None or not await self._ref_manager.claim_dependents(replica_set):
            return
        owned = self.informers.pod_index.owned_by(replica_set["metadata"]["uid"])
        status = self._calculate_status(key, replica_set, owned)
        missing = replica_set["spec"]["replicas"] - len(owned.active)
        try:
            if missing and not is_terminating(replica_set) and self._pod_control.expectations_satisfied(replica_set):
                await self._manage_replicas(replica_set, owned, missing)
        except ApiError as error:
            reason = "FailedCreate" if missing > 0 else "FailedDelete"
            failure = self.make_condition(replica_set, "ReplicaFailure", True, reason, error.message)
            status["conditions"] = replica_set["status"].get("conditions") or [failure]
            await self.update_status(replica_set, status)
            raise
        await self.update_status(replica_set, status)
        if len(owned.pods) >= MIN_PODS_FOR_SYNC_DELAY:
            await self.ctx.sleep(len(owned.pods) * SYNC_S_PER_POD)

    async def _manage_replicas(self, replica_set: Obj, owned: OwnedPods, missing: int) -> None:
        """Create the `missing` pods, or delete pods if `missing` is negative. Upstream: manageReplicas."""
        count = min(abs(missing), BURST_REPLICAS)
        if missing > 0:
            await self._pod_control.apply(replica_set, create=[pod_from_template(replica_set)] * count)
        else:
            ranked = deletion_order(
                owned.active.values(),
                related_pods=self._related_pods(replica_set),
                now=self.ctx.unix_time(),
                policies=self._policies,
            )
            await self._pod_control.apply(replica_set, delete=ranked[:count])

    def _related_pods(self, replica_set: Obj) -> list[Pod]:
        """Return the active pods of all sets with the owner of `replica_set`. Upstream: getIndirectlyRelatedPods."""
        owner = controller_of(replica_set)
        if not owner:
            return []
        pods: list[Pod] = []
        for other in self._by_owner.owned_by_uid(owner["uid"]):
            if controller_of(other) == owner:
                pods += self.informers.pod_index.owned_by(other["metadata"]["uid"]).active.values()
        return pods

    def _calculate_status(self, key: str, replica_set: Obj, owned: OwnedPods) -> Obj:
        """Return the status, and queue a sync for when the next pod becomes available. Upstream: calculateStatus."""
        min_ready_s = replica_set["spec"].get("minReadySeconds", 0)
        now = self.ctx.unix_time()
        if (wait_s := owned.next_available_in_s(min_ready_s, now)) is not None:
            self.queue.add_after(key, wait_s + 0.001)
        return {
            "replicas": len(owned.active),
            "fullyLabeledReplicas": owned.count_labeled(labels_of(replica_set["spec"]["template"])),
            "readyReplicas": owned.ready,
            "availableReplicas": owned.count_available(min_ready_s, now),
            "observedGeneration": replica_set["metadata"]["generation"],
        }


class ReplicationManager(ReplicaSetController):
    """A ReplicationController is the older form of a ReplicaSet. As upstream, the same code serves both."""

    name = "replication-controller"
    kind = "ReplicationController"
