"""The Deployment controller moves replicas from the old ReplicaSets to the new one. It never writes a pod."""

from controllers_fake import rollout
from controllers_fake.base import Controller
from controllers_fake.controller_ref_manager import ControllerRefManager
from controllers_fake.deployment_status import calculate_status, is_complete
from controllers_fake.informers import SharedInformerFactory
from controllers_fake.revisions import POD_TEMPLATE_HASH, template_hash
from controllers_fake.rollout import ReplicaSetSize, RolloutBounds
from kube_model.api import ApiError, Patch
from kube_model.cpu_usage import CPU_DEMAND
from kube_model.objects import (
    AFTER_DEPENDENTS,
    EMPTY,
    OWNER_NOT_IN_DUMP,
    Obj,
    annotations_of,
    controller_of,
    controller_reference,
    is_terminating,
    key_of,
    labels_of,
    with_metadata,
    with_spec,
    without,
)
from kube_model.pod import Pod

REVISION = "deployment.kubernetes.io/revision"
REVISION_HISTORY = "deployment.kubernetes.io/revision-history"
DESIRED_REPLICAS = "deployment.kubernetes.io/desired-replicas"
MAX_REPLICAS = "deployment.kubernetes.io/max-replicas"
MAX_REVISION_HISTORY_CHARS = 2000
#: A ReplicaSet inherits all the annotations of its Deployment except these.
_NOT_INHERITED = (
    REVISION,
    REVISION_HISTORY,
    DESIRED_REPLICAS,
    MAX_REPLICAS,
    AFTER_DEPENDENTS,
    OWNER_NOT_IN_DUMP,
    CPU_DEMAND,
    "kubectl.kubernetes.io/last-applied-configuration",
)


class DeploymentController(Controller):
    """In this class, `new_set` is the ReplicaSet of the current template, and `old_sets` are the rest, oldest first."""

    name = "deployment-controller"

    def __init__(self, informers: SharedInformerFactory, hash_salt: int = 0) -> None:
        super().__init__(informers, self.sync_deployment)
        self._hash_salt = hash_salt
        self._deployments = informers.for_kind("Deployment").objects
        self._replica_sets = informers.owner_index("ReplicaSet")
        informers.pods.subscribe_without_routine(self._on_pod)
        self._ref_manager = ControllerRefManager(self, "Deployment", "ReplicaSet")

    async def sync_deployment(self, key: str) -> None:
        """Advance the rollout or scaling of one Deployment, and update its status. Upstream: syncDeployment."""
        deployment = self._deployments.get(key)
        if deployment is None or not await self._ref_manager.claim_dependents(deployment):
            return
        spec = deployment["spec"]
        bounds = RolloutBounds.of(deployment)
        all_sets = sorted(self._replica_sets.owned_by(deployment), key=_creation_order)
        new_set = next((replica_set for replica_set in all_sets if has_template(replica_set, spec["template"])), None)
        old_sets = [replica_set for replica_set in all_sets if replica_set is not new_set]

        if not is_terminating(deployment):
            if new_set:
                new_set = await self._sync_revision(deployment, new_set, old_sets)
            if spec.get("paused") or _is_scaling_event(all_sets, bounds):
                await self._scale(deployment, bounds, new_set, old_sets)
            elif spec["strategy"]["type"] == "Recreate":
                new_set = await self._rollout_recreate(deployment, bounds, new_set, old_sets)
            else:
                new_set = await self._rollout_rolling(deployment, bounds, new_set, old_sets)
            # A rollout that never completes keeps all its old sets.
            if spec.get("paused") or is_complete(deployment, deployment["status"]):
                await self._cleanup_deployment(deployment, old_sets)

        status, recheck_after_s = calculate_status(self, deployment, bounds, new_set=new_set, old_sets=old_sets)
        if recheck_after_s is not None:
            self.queue.add_after(key, recheck_after_s, background=True)
        await self.update_status(deployment, status, keep_zero=())

    async def _rollout_rolling(
        self, deployment: Obj, bounds: RolloutBounds, new_set: Obj | None, old_sets: list[Obj]
    ) -> Obj | None:
        """Scale the new set, or else scale the old sets down. Return the new set. Upstream: rolloutRolling."""
        current = _replicas(new_set) if new_set else 0
        desired = rollout.new_set_replicas(bounds, current, total=current + sum(map(_replicas, old_sets)))
        if new_set is None:
            return await self._create_new_set(deployment, bounds, desired, old_sets)
        if desired != current:
            await self._scale_replica_set(deployment, bounds, new_set, desired)
        elif any(map(_replicas, old_sets)):
            sizes = rollout.scale_down_old_sets(bounds, _size(new_set), list(map(_size, old_sets)))
            await self._scale_replica_sets(deployment, bounds, old_sets, sizes)
        return new_set

    async def _rollout_recreate(
        self, deployment: Obj, bounds: RolloutBounds, new_set: Obj | None, old_sets: list[Obj]
    ) -> Obj | None:
        """Remove all old pods before the new set is scaled up. Return the new set. Upstream: rolloutRecreate."""
        if sizes := {key_of(old_set): 0 for old_set in old_sets if _replicas(old_set)}:
            await self._scale_replica_sets(deployment, bounds, old_sets, sizes)
            return new_set
        if any(map(self._has_pods_running, old_sets)):
            return new_set
        if new_set is None:
            return await self._create_new_set(deployment, bounds, bounds.replicas, old_sets)
        if _replicas(new_set) != bounds.replicas:
            await self._scale_replica_set(deployment, bounds, new_set, bounds.replicas)
        return new_set

    async def _scale(self, deployment: Obj, bounds: RolloutBounds, new_set: Obj | None, old_sets: list[Obj]) -> None:
        """Follow a change of the Deployment's replicas, without advancing the rollout. Upstream: scale."""
        all_sets = sorted([*old_sets, new_set], key=_creation_order) if new_set else old_sets
        active_sets = [replica_set for replica_set in all_sets if _replicas(replica_set)]
        if not all_sets:
            return
        if len(active_sets) <= 1:
            only_set = active_sets[0] if active_sets else new_set or old_sets[-1]
            if _replicas(only_set) != bounds.replicas:
                await self._scale_replica_set(deployment, bounds, only_set, bounds.replicas)
        elif new_set and _is_saturated(new_set, bounds):
            sizes = {key_of(old_set): 0 for old_set in old_sets if _replicas(old_set)}
            await self._scale_replica_sets(deployment, bounds, old_sets, sizes)
        elif deployment["spec"]["strategy"]["type"] == "RollingUpdate":
            sizes = rollout.scale_proportionally(bounds, list(map(_size, active_sets)))
            await self._scale_replica_sets(deployment, bounds, active_sets, sizes)

    async def _scale_replica_sets(
        self, deployment: Obj, bounds: RolloutBounds, replica_sets: list[Obj], sizes: dict[str, int]
    ) -> None:
        """Scale those of `replica_sets` whose keys are in `sizes`, in the order of `sizes`."""
        by_key = {key_of(replica_set): replica_set for replica_set in replica_sets}
        for key, replicas in sizes.items():
            await self._scale_replica_set(deployment, bounds, by_key[key], replicas)

    async def _scale_replica_set(self, deployment: Obj, bounds: RolloutBounds, replica_set: Obj, replicas: int) -> None:
        """Set the size of `replica_set`. Upstream: scaleReplicaSet.

        If the cached `replica_set` was stale, the update fails with a conflict, and the sync is retried.
        """
        annotations = annotations_of(replica_set) | _replicas_annotations(bounds)
        if replicas != _replicas(replica_set) or annotations != annotations_of(replica_set):
            await self.client.update(with_spec(with_metadata(replica_set, annotations=annotations), replicas=replicas))
            self._record_scaling(deployment, replica_set, before=_replicas(replica_set), after=replicas)

    async def _create_new_set(self, deployment: Obj, bounds: RolloutBounds, replicas: int, old_sets: list[Obj]) -> Obj:
        """Create the ReplicaSet of the current template. Upstream: getNewReplicaSet."""
        collisions = deployment["status"].get("collisionCount", 0)
        annotations = _inherited_annotations(deployment, _next_revision(old_sets)) | _replicas_annotations(bounds)
        replica_set = new_replica_set(deployment, replicas, annotations, collisions + self._hash_salt)
        if self.informers.find("ReplicaSet", key_of(replica_set)):
            # Another ReplicaSet has this name. A higher collisionCount gives the next sync a different hash.
            patch = {"status": {"collisionCount": collisions + 1}}
            await self.client.call(Patch("Deployment", key_of(deployment), patch, "status"))
            raise ApiError(409, "AlreadyExists", f"{key_of(replica_set)} is taken")
        created = await self.client.create(replica_set)
        self._record_scaling(deployment, created, before=0, after=replicas)
        return created

    async def _sync_revision(self, deployment: Obj, new_set: Obj, old_sets: list[Obj]) -> Obj:
        """Give `new_set` the highest revision, even if a rollback has brought it back, and return it as updated.

        It also gets the Deployment's annotations and minReadySeconds. Upstream: getAllReplicaSetsAndSyncRevision.
        """
        revision = max(_revision(new_set), _next_revision(old_sets))
        annotations = annotations_of(new_set) | _inherited_annotations(deployment, revision)
        if 0 < _revision(new_set) < revision:
            annotations[REVISION_HISTORY] = _extended_history(new_set)
        desired = with_metadata(new_set, annotations=annotations)
        desired["spec"] = without(new_set["spec"], "minReadySeconds") | _min_ready_field(deployment)
        if desired != new_set:
            new_set = await self.client.update(desired)
        if annotations_of(deployment).get(REVISION) != str(revision):
            patch = {"metadata": {"annotations": {REVISION: str(revision)}}}
            await self.client.call(Patch("Deployment", key_of(deployment), patch))
        return new_set

    async def _cleanup_deployment(self, deployment: Obj, old_sets: list[Obj]) -> None:
        """Delete the empty old sets that are beyond revisionHistoryLimit. Upstream: cleanupDeployment."""
        old_sets = [old_set for old_set in old_sets if not is_terminating(old_set)]
        surplus = len(old_sets) - deployment["spec"]["revisionHistoryLimit"]
        if surplus <= 0:
            return
        for old_set in sorted(old_sets, key=_revision)[:surplus]:
            status = old_set["status"]
            is_observed = status.get("observedGeneration", 0) >= old_set["metadata"]["generation"]
            if is_observed and not _replicas(old_set) and not status.get("replicas"):
                await self.client.delete(old_set)

    def _record_scaling(self, deployment: Obj, replica_set: Obj, *, before: int, after: int) -> None:
        if before != after:
            direction = "up" if after > before else "down"
            message = f"Scaled {direction} replica set {replica_set['metadata']['name']} from {before} to {after}"
            self.recorder.normal(deployment, "ScalingReplicaSet", message)

    def _has_pods_running(self, replica_set: Obj) -> bool:
        pods = self.informers.pod_index.owned_by(replica_set["metadata"]["uid"]).pods.values()
        return bool(replica_set["status"].get("replicas")) or not all(pod.finished for pod in pods)

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        """Queue a Deployment when a pod of one of its scaled-down ReplicaSets ends.

        The Recreate strategy waits until the last old pod is gone, and no ReplicaSet's status shows that.
        """
        if old and (not new or new.finished) and (set_ref := old.controller):
            replica_set = self.informers.find("ReplicaSet", f"{old.namespace}/{set_ref['name']}")
            if replica_set and not _replicas(replica_set) and (deployment_ref := controller_of(replica_set)):
                self.queue.add(f"{old.namespace}/{deployment_ref['name']}")


def _creation_order(replica_set: Obj) -> tuple[str, str]:
    return replica_set["metadata"]["creationTimestamp"], replica_set["metadata"]["name"]


def _replicas(replica_set: Obj) -> int:
    return int(replica_set["spec"]["replicas"])


def _int_annotation(replica_set: Obj, annotation: str) -> int:
    text = annotations_of(replica_set).get(annotation, "")
    return int(text) if text.isdecimal() else 0


def _revision(replica_set: Obj) -> int:
    return _int_annotation(replica_set, REVISION)


def _next_revision(old_sets: list[Obj]) -> int:
    return max(map(_revision, old_sets), default=0) + 1


def _extended_history(replica_set: Obj) -> str:
    """Return the revisions that `replica_set` has had, with its present one. The oldest go if the text is too long."""
    earlier = annotations_of(replica_set).get(REVISION_HISTORY)
    history = f"{earlier},{_revision(replica_set)}" if earlier else str(_revision(replica_set))
    while len(history) > MAX_REVISION_HISTORY_CHARS:
        history = history.partition(",")[2]
    return history


def _is_saturated(new_set: Obj, bounds: RolloutBounds) -> bool:
    """Return whether `new_set` was scaled for the present replicas, and has them all. Upstream: IsSaturated."""
    is_scaled = annotations_of(new_set).get(DESIRED_REPLICAS) == str(bounds.replicas)
    return is_scaled and _size(new_set).available == _replicas(new_set) == bounds.replicas


def _size(replica_set: Obj) -> ReplicaSetSize:
    return ReplicaSetSize(
        key=key_of(replica_set),
        replicas=_replicas(replica_set),
        available=replica_set["status"].get("availableReplicas", 0),
        previous_max_replicas=_int_annotation(replica_set, MAX_REPLICAS),
    )


def _replicas_annotations(bounds: RolloutBounds) -> dict[str, str]:
    """Return the annotations that record the Deployment's size at the time when a ReplicaSet is scaled."""
    return {DESIRED_REPLICAS: str(bounds.replicas), MAX_REPLICAS: str(bounds.replicas + bounds.max_surge)}


def _min_ready_field(deployment: Obj) -> Obj:
    seconds = deployment["spec"].get("minReadySeconds")
    return {"minReadySeconds": seconds} if seconds else {}


def _inherited_annotations(deployment: Obj, revision: int) -> Obj:
    return without(annotations_of(deployment), *_NOT_INHERITED) | {REVISION: str(revision)}


def _is_scaling_event(replica_sets: list[Obj], bounds: RolloutBounds) -> bool:
    """Return whether the desired replicas changed after an active set was last scaled. Upstream: isScalingEvent."""
    return any(
        annotations_of(replica_set).get(DESIRED_REPLICAS) not in (None, str(bounds.replicas))
        for replica_set in replica_sets
        if _replicas(replica_set)
    )


def new_replica_set(deployment: Obj, replicas: int, annotations: Obj, collisions: int) -> Obj:
    """Return the ReplicaSet of the Deployment's template. `collisions` changes its hash."""
    spec = deployment["spec"]
    hash_label = {POD_TEMPLATE_HASH: template_hash(spec["template"], collisions)}
    template = with_metadata(spec["template"], labels=labels_of(spec["template"]) | hash_label)
    metadata = {
        "name": f"{deployment['metadata']['name'][:242]}-{hash_label[POD_TEMPLATE_HASH]}",
        "namespace": deployment["metadata"]["namespace"],
        "labels": labels_of(template),
        "annotations": annotations,
        "ownerReferences": [controller_reference(deployment)],
    }
    selector = spec["selector"] | {"matchLabels": spec["selector"].get("matchLabels", EMPTY) | hash_label}
    return {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "metadata": metadata,
        "spec": {"replicas": replicas, "selector": selector, "template": template} | _min_ready_field(deployment),
    }


def has_template(replica_set: Obj, template: Obj) -> bool:
    """Return whether `replica_set` has `template`, apart from the hash label. Upstream: EqualIgnoreHash."""
    set_template = replica_set["spec"]["template"]
    return bool(
        set_template["spec"] == template["spec"]
        and annotations_of(set_template) == annotations_of(template)
        and without(labels_of(set_template), POD_TEMPLATE_HASH) == without(labels_of(template), POD_TEMPLATE_HASH)
    )
