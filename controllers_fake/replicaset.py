"""Keeps a ReplicaSet's number of active pods. A pod that fails is replaced at once, however often that happens."""

from controllers_fake.base import Controller, Shared
from controllers_fake.claims import Claims
from controllers_fake.pod_control import PodControl, pod_from_template
from controllers_fake.pod_index import Family
from controllers_fake.scale_down import deletion_order
from kube_model.api import ApiError
from kube_model.objects import Obj, controller_of, is_terminating
from kube_model.pod import Pod
from kube_model.resource_policy import RESOURCE_POLICY

#: The most pods that one sync creates or deletes.
BURST = 500
#: A real sync goes through all of a set's pods, which paces a large set's status updates. This rate is an assumption.
SYNC_S_PER_POD, LARGE = 2e-6, 1000


class ReplicaSetController(Controller):
    name = "replicaset-controller"

    def __init__(self, shared: Shared) -> None:
        super().__init__(shared)
        self._sets = shared.informer("ReplicaSet").objects
        self._policies = shared.informer(RESOURCE_POLICY).objects
        self._control = PodControl(self, "ReplicaSet")
        self._claims = Claims(self, "ReplicaSet", "Pod")

    async def sync(self, key: str) -> None:
        replica_set = self._sets.get(key)
        if replica_set is None or not await self._claims.settle(replica_set):
            return
        family = self.shared.index.family(replica_set["metadata"]["uid"])
        status = self._status(key, replica_set, family)
        missing = replica_set["spec"]["replicas"] - len(family.active)
        try:
            if missing and not is_terminating(replica_set) and self._control.caught_up(replica_set):
                await self._scale(replica_set, family, missing)
        except ApiError as error:
            reason = "FailedCreate" if missing > 0 else "FailedDelete"
            had = replica_set["status"].get("conditions")
            status["conditions"] = had or [self.condition(replica_set, "ReplicaFailure", True, reason, error.message)]
            await self.write_status(replica_set, status)
            raise
        await self.write_status(replica_set, status)
        if len(family.pods) >= LARGE:
            await self.ctx.sleep(len(family.pods) * SYNC_S_PER_POD)

    async def _scale(self, replica_set: Obj, family: Family, missing: int) -> None:
        if missing > 0:
            await self._control.change(replica_set, create=[pod_from_template(replica_set)] * min(missing, BURST))
        else:
            order = deletion_order(
                family.active.values(), self._relatives(replica_set), self.ctx.unix_time(), self._policies.values()
            )
            await self._control.change(replica_set, delete=order[: min(-missing, BURST)])

    def _relatives(self, replica_set: Obj) -> list[Pod]:
        owner = controller_of(replica_set)
        siblings = [other for other in self._sets.values() if owner and controller_of(other) == owner]
        return [pod for other in siblings for pod in self.shared.index.family(other["metadata"]["uid"]).active.values()]

    def _status(self, key: str, replica_set: Obj, family: Family) -> Obj:
        min_ready_s, now = replica_set["spec"].get("minReadySeconds", 0), self.ctx.unix_time()
        if (wait := family.next_available(min_ready_s, now)) is not None:
            self.queue.add_after(key, wait + 0.001)
        return {
            "replicas": len(family.active),
            "readyReplicas": family.ready,
            "availableReplicas": family.available(min_ready_s, now),
            "observedGeneration": replica_set["metadata"]["generation"],
        }
