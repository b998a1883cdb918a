"""Moves a Deployment from its old ReplicaSets to its new one. It never touches a pod."""

from collections import defaultdict

from controllers_fake import rollout
from controllers_fake.base import Controller, Shared
from controllers_fake.claims import Claims
from controllers_fake.deployment_status import deployment_status
from controllers_fake.revisions import HASH, template_hash
from controllers_fake.rollout import Bounds, Size
from kube_model.api import ApiError, Patch
from kube_model.objects import (
    AFTER_DEPENDENTS,
    EMPTY,
    OWNER_ELSEWHERE,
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
DESIRED = "deployment.kubernetes.io/desired-replicas"
CEILING = "deployment.kubernetes.io/max-replicas"
_NOT_INHERITED = (
    REVISION,
    DESIRED,
    CEILING,
    AFTER_DEPENDENTS,
    OWNER_ELSEWHERE,
    "kubectl.kubernetes.io/last-applied-configuration",
)


class DeploymentController(Controller):
    name = "deployment-controller"

    def __init__(self, shared: Shared) -> None:
        super().__init__(shared)
        self._deployments = shared.informer("Deployment").objects
        self._sets_of: defaultdict[str, dict[str, Obj]] = defaultdict(dict)
        shared.informer("ReplicaSet").subscribe(self._index_set)
        shared.pods.subscribe(self._on_pod)
        self._claims = Claims(self, "Deployment", "ReplicaSet")

    async def sync(self, key: str) -> None:
        deployment = self._deployments.get(key)
        if deployment is None or not await self._claims.settle(deployment):
            return
        spec, bounds = deployment["spec"], Bounds.of(deployment)
        sets = sorted(self._sets_of.get(deployment["metadata"]["uid"], EMPTY).values(), key=_age)
        new = next((each for each in sets if _runs_template(each, spec["template"])), None)
        old = [each for each in sets if each is not new]
        if new and not is_terminating(deployment):
            new = await self._promote(deployment, new, old)

        if is_terminating(deployment):
            pass
        elif spec.get("paused") or any(_was_sized_for_other(each, bounds) for each in sets):
            await self._scale(deployment, bounds, new, old)
        elif spec["strategy"]["type"] == "Recreate":
            new = await self._recreate(deployment, bounds, new, old)
        else:
            new = await self._roll(deployment, bounds, new, old)

        await self._prune(deployment, old)
        status, look_again_s = deployment_status(self, deployment, bounds, new, old)
        if look_again_s is not None:
            self.queue.add_after(key, look_again_s, background=True)
        await self.write_status(deployment, status, keep_zero=())

    async def _roll(self, deployment: Obj, bounds: Bounds, new: Obj | None, old: list[Obj]) -> Obj | None:
        have = _replicas(new) if new else 0
        wanted = rollout.grow_new(bounds, have, have + sum(map(_replicas, old)))
        if new is None:
            return await self._create_set(deployment, bounds, wanted, old)
        if wanted != have:
            await self._resize(deployment, bounds, new, wanted)
        elif any(map(_replicas, old)):
            await self._resize_all(
                deployment, bounds, old, rollout.shrink_old(bounds, _size(new), list(map(_size, old)))
            )
        return new

    async def _recreate(self, deployment: Obj, bounds: Bounds, new: Obj | None, old: list[Obj]) -> Obj | None:
        if any(map(_replicas, old)):
            await self._resize_all(deployment, bounds, old, {key_of(each): 0 for each in old if _replicas(each)})
        elif any(map(self._has_pods_running, old)):
            pass
        elif new is None:
            return await self._create_set(deployment, bounds, bounds.replicas, old)
        else:
            await self._resize(deployment, bounds, new, bounds.replicas)
        return new

    async def _scale(self, deployment: Obj, bounds: Bounds, new: Obj | None, old: list[Obj]) -> None:
        sets = sorted([*old, new], key=_age) if new else old
        active = [each for each in sets if _replicas(each)]
        if len(active) <= 1:
            sizes = {key_of(each): bounds.replicas for each in active or ([new] if new else old[-1:])}
        elif new and _size(new).available == _replicas(new) == bounds.replicas:
            sizes = {key_of(each): bounds.replicas if each is new else 0 for each in active}
        else:
            sizes = rollout.share_out(bounds, list(map(_size, active)))
        await self._resize_all(deployment, bounds, sets, sizes)

    async def _resize_all(self, deployment: Obj, bounds: Bounds, sets: list[Obj], sizes: dict[str, int]) -> None:
        for each in sets:
            if key_of(each) in sizes:
                await self._resize(deployment, bounds, each, sizes[key_of(each)])

    async def _resize(self, deployment: Obj, bounds: Bounds, replica_set: Obj, replicas: int) -> None:
        """Refused with a conflict, and so retried, if the decision rested on an outdated ReplicaSet."""
        annotations = annotations_of(replica_set) | _sizing(bounds)
        if (replicas, annotations) != (_replicas(replica_set), annotations_of(replica_set)):
            await self.client.update(with_spec(with_metadata(replica_set, annotations=annotations), replicas=replicas))
            self._announce(deployment, replica_set, _replicas(replica_set), replicas)

    async def _create_set(self, deployment: Obj, bounds: Bounds, replicas: int, old: list[Obj]) -> Obj | None:
        spec, collisions = deployment["spec"], deployment["status"].get("collisionCount", 0)
        label = {HASH: template_hash(spec["template"], collisions)}
        template = with_metadata(spec["template"], labels=labels_of(spec["template"]) | label)
        metadata = {
            "name": f"{deployment['metadata']['name'][:242]}-{label[HASH]}",
            "namespace": deployment["metadata"]["namespace"],
            "labels": labels_of(template),
            "annotations": _inherited(deployment, _next_revision(old)) | _sizing(bounds),
            "ownerReferences": [controller_reference(deployment)],
        }
        selector = spec["selector"] | {"matchLabels": spec["selector"].get("matchLabels", EMPTY) | label}
        replica_set = {
            "apiVersion": "apps/v1",
            "kind": "ReplicaSet",
            "metadata": metadata,
            "spec": {"replicas": replicas, "selector": selector, "template": template} | _pacing(deployment),
        }
        if self.shared.find("ReplicaSet", key_of(replica_set)):
            # The name is another's. The next sync hashes differently.
            patch = {"status": {"collisionCount": collisions + 1}}
            await self.client.call(Patch("Deployment", key_of(deployment), patch, "status"))
            raise ApiError(409, "AlreadyExists", f"{key_of(replica_set)} is taken")
        created = await self.client.create(replica_set)
        self._announce(deployment, created, 0, replicas)
        return created

    async def _promote(self, deployment: Obj, new: Obj, old: list[Obj]) -> Obj:
        """The set of the current template has the latest revision, also when it is an old one brought back."""
        revision = max(_revision(new), _next_revision(old))
        wanted = with_metadata(new, annotations=annotations_of(new) | _inherited(deployment, revision))
        wanted["spec"] = without(new["spec"], "minReadySeconds") | _pacing(deployment)
        if wanted != new:
            new = await self.client.update(wanted)
        if annotations_of(deployment).get(REVISION) != str(revision):
            await self.client.call(
                Patch("Deployment", key_of(deployment), {"metadata": {"annotations": {REVISION: str(revision)}}})
            )
        return new

    async def _prune(self, deployment: Obj, old: list[Obj]) -> None:
        surplus = len(old) - deployment["spec"]["revisionHistoryLimit"]
        for each in sorted(old, key=_revision)[:surplus] if surplus > 0 else ():
            if not _replicas(each) and not self._has_pods_running(each) and not is_terminating(each):
                await self.client.delete(each)

    def _announce(self, deployment: Obj, replica_set: Obj, before: int, after: int) -> None:
        if before != after:
            what = f"{'up' if after > before else 'down'} replica set {replica_set['metadata']['name']}"
            self.recorder.normal(deployment, "ScalingReplicaSet", f"Scaled {what} from {before} to {after}")

    def _has_pods_running(self, replica_set: Obj) -> bool:
        pods = self.shared.index.family(replica_set["metadata"]["uid"]).pods.values()
        return bool(replica_set["status"].get("replicas")) or not all(pod.finished for pod in pods)

    def _index_set(self, old: Obj | None, new: Obj | None) -> None:
        if old and (owner := controller_of(old)):
            del self._sets_of[owner["uid"]][key_of(old)]
            if not self._sets_of[owner["uid"]]:
                del self._sets_of[owner["uid"]]
        if new and (owner := controller_of(new)):
            self._sets_of[owner["uid"]][key_of(new)] = new

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        """Recreate waits for the last old pod to be gone, which no ReplicaSet's status shows."""
        if old and (not new or new.finished) and (parent := old.controller):
            replica_set = self.shared.find("ReplicaSet", f"{old.namespace}/{parent['name']}")
            if replica_set and not _replicas(replica_set) and (owner := controller_of(replica_set)):
                self.queue.add(f"{old.namespace}/{owner['name']}")


def _age(replica_set: Obj) -> tuple[str, str]:
    return replica_set["metadata"]["creationTimestamp"], replica_set["metadata"]["name"]


def _replicas(replica_set: Obj) -> int:
    return int(replica_set["spec"]["replicas"])


def _number(replica_set: Obj, annotation: str) -> int:
    text = annotations_of(replica_set).get(annotation, "")
    return int(text) if text.isdecimal() else 0


def _revision(replica_set: Obj) -> int:
    return _number(replica_set, REVISION)


def _next_revision(old: list[Obj]) -> int:
    return max(map(_revision, old), default=0) + 1


def _size(replica_set: Obj) -> Size:
    available = replica_set["status"].get("availableReplicas", 0)
    return Size(key_of(replica_set), _replicas(replica_set), available, _number(replica_set, CEILING))


def _sizing(bounds: Bounds) -> dict[str, str]:
    return {DESIRED: str(bounds.replicas), CEILING: str(bounds.replicas + bounds.surge)}


def _pacing(deployment: Obj) -> Obj:
    seconds = deployment["spec"].get("minReadySeconds")
    return {"minReadySeconds": seconds} if seconds else {}


def _inherited(deployment: Obj, revision: int) -> Obj:
    return without(annotations_of(deployment), *_NOT_INHERITED) | {REVISION: str(revision)}


def _was_sized_for_other(replica_set: Obj, bounds: Bounds) -> bool:
    return bool(_replicas(replica_set)) and annotations_of(replica_set).get(DESIRED) not in (None, str(bounds.replicas))


def _runs_template(replica_set: Obj, template: Obj) -> bool:
    own = replica_set["spec"]["template"]
    return bool(
        own["spec"] == template["spec"]
        and annotations_of(own) == annotations_of(template)
        and without(labels_of(own), HASH) == without(labels_of(template), HASH)
    )
