"""This module builds a StatefulSet's pods and claims, writes them, and keeps the claims' owners right."""

import contextlib
from collections.abc import Sequence

from controllers_fake.base import Controller
from controllers_fake.controller_history import Revision
from controllers_fake.pod_control import PodControl, pod_from_template
from controllers_fake.revisions import REVISION_HASH
from kube_model.api import ApiError, Patch
from kube_model.objects import (
    EMPTY,
    Obj,
    controller_of,
    controller_reference,
    dig,
    is_terminating,
    key_of,
    labels_of,
    with_metadata,
    with_spec,
    without,
)
from kube_model.pod import Pod

CLAIM = "PersistentVolumeClaim"
POD_NAME = "statefulset.kubernetes.io/pod-name"
POD_INDEX = "apps.kubernetes.io/pod-index"


def desired_ordinals(spec: Obj) -> range:
    start = dig(spec, "ordinals", "start", default=0)
    return range(start, start + spec["replicas"])


def ordinal_of(set_name: str, pod_name: str) -> int | None:
    """Return the number in `pod_name`, or None if the StatefulSet gives no pod that name. Upstream: getOrdinal."""
    parent, _, suffix = pod_name.rpartition("-")
    return int(suffix) if parent == set_name and suffix.isdecimal() else None


def new_pod(stateful_set: Obj, ordinal: int, revision: Revision) -> Obj:
    """Return the pod with `ordinal`, with a volume for each of its claims. Upstream: newStatefulSetPod."""
    assert revision.template
    spec = stateful_set["spec"]
    name = _pod_name(stateful_set, ordinal)
    labels = labels_of(revision.template) | {POD_NAME: name, POD_INDEX: str(ordinal), REVISION_HASH: revision.name}
    pod = pod_from_template(with_spec(stateful_set, template=revision.template), name=name, labels=labels)
    volume_names = dict.fromkeys(template["metadata"]["name"] for template in spec.get("volumeClaimTemplates", ()))
    volumes = [{"name": volume, "persistentVolumeClaim": {"claimName": f"{volume}-{name}"}} for volume in volume_names]
    volumes += [volume for volume in pod["spec"].get("volumes", ()) if volume["name"] not in volume_names]
    own_fields = {"hostname": name, "subdomain": spec.get("serviceName"), "volumes": volumes}
    given_fields = {field: value for field, value in own_fields.items() if value}
    return pod | {"spec": without(pod["spec"], *own_fields) | given_fields}


class StatefulPodControl(PodControl):
    """This class creates a pod's claims before the pod. Upstream: StatefulPodControl.

    It never deletes a claim. It gives the claim an owner, and the garbage collector deletes it after that owner.
    """

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller, "StatefulSet")
        self._claims = controller.informers.for_kind(CLAIM).objects
        controller.informers.subscribe(CLAIM, self._on_claim)

    async def apply_in_order(
        self, stateful_set: Obj, *, finished: Sequence[Pod], create: Sequence[Obj], delete: Sequence[Pod]
    ) -> None:
        """Delete the `finished` pods, then create pods, and then delete pods. An error stops the later stages."""
        expectations = self._expect(stateful_set, len(create), [*finished, *delete])
        errors = await self._run_concurrently(self._delete_pod(stateful_set, pod, expectations) for pod in finished)
        errors += await self._slow_start_batch(stateful_set, create, expectations)
        if errors:
            expectations.deletions.difference_update(pod.uid for pod in delete)
        else:
            errors = await self._run_concurrently(self._delete_pod(stateful_set, pod, expectations) for pod in delete)
        if errors:
            raise errors[0]

    def has_stale_claim(self, stateful_set: Obj, ordinal: int) -> bool:
        """Return whether a claim is to be deleted with the last pod that had `ordinal`. Upstream: PodClaimIsStale."""
        if stateful_set["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"] == "Retain":
            return False
        name = _pod_name(stateful_set, ordinal)
        return any(
            (reference["kind"], reference["name"]) == ("Pod", name)
            for claim in self._existing_claims(stateful_set, name)
            for reference in claim["metadata"].get("ownerReferences", ())
        )

    def needs_repair(self, stateful_set: Obj, ordinal: int, pod: Pod) -> bool:
        """Return whether `repair` would make a request for `pod`, or raise an error."""
        claims = self._existing_claims(stateful_set, pod.name)
        if ordinal in desired_ordinals(stateful_set["spec"]):
            if pod.labels.get(POD_NAME) != pod.name:
                return True
            lacks_claims = len(claims) < len(stateful_set["spec"].get("volumeClaimTemplates", ()))
            if pod.phase == "Pending" and (lacks_claims or any(map(is_terminating, claims))):
                return True
        owner = _claim_owner(stateful_set, ordinal, pod)
        return any(_corrected_owners(claim, owner, (stateful_set, pod.raw)) is not None for claim in claims)

    async def repair(self, stateful_set: Obj, pods: dict[int, Pod]) -> None:
        """Restore the identity labels of `pods`, their missing claims and their claims' owners.

        Upstream: UpdateStatefulPod and createMissingPersistentVolumeClaims.
        """
        ordinals = desired_ordinals(stateful_set["spec"])
        for ordinal, pod in pods.items():
            if ordinal in ordinals and pod.labels.get(POD_NAME) != pod.name:
                metadata = {"uid": pod.uid, "labels": {POD_NAME: pod.name, POD_INDEX: str(ordinal)}}
                await self._controller.client.call(Patch("Pod", pod.key, {"metadata": metadata}))
            if ordinal in ordinals and pod.phase == "Pending":
                await self._create_claims(stateful_set, pod.name)
            owner = _claim_owner(stateful_set, ordinal, pod)
            for claim in self._existing_claims(stateful_set, pod.name):
                await self._set_claim_owner(claim, owner, candidates=(stateful_set, pod.raw))

    async def _set_claim_owner(self, claim: Obj, owner: Obj | None, candidates: Sequence[Obj]) -> None:
        """Make `owner` the only one of `candidates` that owns `claim`. Upstream: updateClaimOwnerRefForSetAndPod."""
        if (references := _corrected_owners(claim, owner, candidates)) is not None:
            metadata = {"uid": claim["metadata"]["uid"], "ownerReferences": references or None}
            await self._controller.client.call(Patch(CLAIM, key_of(claim), {"metadata": metadata}))

    def _existing_claims(self, stateful_set: Obj, pod_name: str) -> list[Obj]:
        namespace = stateful_set["metadata"]["namespace"]
        return [
            claim
            for template in stateful_set["spec"].get("volumeClaimTemplates", ())
            if (claim := self._claims.get(f"{namespace}/{template['metadata']['name']}-{pod_name}"))
        ]

    async def _create_claims(self, stateful_set: Obj, pod_name: str) -> None:
        """Create the claims of a pod that do not exist. Upstream: createPersistentVolumeClaims."""
        for claim in new_claims(stateful_set, pod_name):
            name = claim["metadata"]["name"]
            if existing := self._claims.get(key_of(claim)):
                if is_terminating(existing):
                    raise ApiError(409, "Conflict", f"pvc {name} is being deleted")
                continue
            subject = f"Claim {name} Pod {pod_name} in StatefulSet {stateful_set['metadata']['name']}"
            try:
                await self._controller.client.create(claim)
            except ApiError as error:
                if error.reason != "AlreadyExists":
                    raise
            else:
                self._controller.recorder.normal(stateful_set, "SuccessfulCreate", f"create {subject} success")

    def _position(self, owner: Obj, index: int, pod: Obj) -> int:
        """Count from the first ordinal. The pods that already exist fill places in the batches too."""
        return int(pod["metadata"]["labels"][POD_INDEX]) - desired_ordinals(owner["spec"]).start

    async def _send_creation(self, owner: Obj, pod: Obj) -> Obj:
        await self._create_claims(owner, pod["metadata"]["name"])
        created = await super()._send_creation(owner, pod)
        if owner["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete":
            # This write races with the scheduler's. If it wins, the pod's first attempt fails with a conflict.
            for claim in self._existing_claims(owner, pod["metadata"]["name"]):
                with contextlib.suppress(ApiError):  # The next sync tries again.
                    await self._set_claim_owner(claim, owner, candidates=(owner, created))
        return created

    def _event_message(self, owner: Obj, verb: str, pod_name: str, error: ApiError | None = None) -> str:
        outcome = f"failed error: {error}" if error else "successful"
        return f"{verb} Pod {pod_name} in StatefulSet {owner['metadata']['name']} {outcome}"

    def _on_claim(self, old: Obj | None, new: Obj | None) -> None:
        """Queue a StatefulSet when a stale claim goes, because a new pod may be waiting for that."""
        if old and not new and (owner := controller_of(old)) and owner["kind"] == "Pod":
            self._controller.queue.add(f"{old['metadata']['namespace']}/{owner['name'].rpartition('-')[0]}")


def _claim_owner(stateful_set: Obj, ordinal: int, pod: Pod) -> Obj | None:
    """Return the object whose deletion must also delete the claims of `pod`, if there is one."""
    policy = stateful_set["spec"]["persistentVolumeClaimRetentionPolicy"]
    if policy["whenScaled"] == "Delete" and ordinal not in desired_ordinals(stateful_set["spec"]):
        return pod.raw
    return stateful_set if policy["whenDeleted"] == "Delete" else None


def _corrected_owners(claim: Obj, owner: Obj | None, candidates: Sequence[Obj]) -> list[Obj] | None:
    """Return the ownerReferences of `claim` with only `owner` of all `candidates`, or None if they need no change."""
    uids = {(obj["kind"], obj["metadata"]["name"]): obj["metadata"]["uid"] for obj in candidates}
    references = claim["metadata"].get("ownerReferences", [])
    wanted = []
    for reference in references:
        uid = uids.get((reference["kind"], reference["name"]))
        if uid is None:
            wanted.append(reference)
        elif uid != reference["uid"]:
            return None  # The claim belongs to an earlier object of the same name, and goes with that.
    if owner and not any(reference.get("controller") for reference in wanted):
        wanted.append(controller_reference(owner))
    return None if wanted == references else wanted


def _pod_name(stateful_set: Obj, ordinal: int) -> str:
    return f"{stateful_set['metadata']['name']}-{ordinal}"


def new_claims(stateful_set: Obj, pod_name: str) -> list[Obj]:
    """Return a claim for the pod from each claim template. Upstream: getPersistentVolumeClaims."""
    spec = stateful_set["spec"]
    return [
        with_metadata(
            {"apiVersion": "v1", "kind": CLAIM, "metadata": template["metadata"], "spec": template["spec"]},
            name=f"{template['metadata']['name']}-{pod_name}",
            namespace=stateful_set["metadata"]["namespace"],
            labels=labels_of(template) | spec["selector"].get("matchLabels", EMPTY),
        )
        for template in spec.get("volumeClaimTemplates", ())
    ]
