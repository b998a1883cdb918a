"""Keeps a StatefulSet's numbered pods, each with claims of its own. A pod is replaced only once it is wholly gone."""

from controllers_fake.base import Controller, Shared
from controllers_fake.claims import Claims
from controllers_fake.pod_control import PodControl, pod_from_template
from controllers_fake.pod_index import ready_since
from controllers_fake.revisions import REVISION_HASH, stateful_revision
from kube_model.api import ApiError
from kube_model.objects import EMPTY, Obj, controller_reference, dig, is_terminating, labels_of, with_spec, without
from kube_model.pod import Pod

CLAIM = "PersistentVolumeClaim"


class StatefulSetController(Controller):
    name = "statefulset-controller"

    def __init__(self, shared: Shared) -> None:
        super().__init__(shared)
        self._sets, self._volume_claims = shared.informer("StatefulSet").objects, shared.informer(CLAIM).objects
        self._control = PodControl(self, "StatefulSet")
        self._claims = Claims(self, "StatefulSet", "Pod")
        #: For each set, the revision that its last finished update reached, and that revision's template.
        self._current: dict[str, tuple[str, Obj]] = {}

    async def sync(self, key: str) -> None:
        owner = self._sets.get(key)
        if owner is None:
            self._current.pop(key, None)
        if owner is None or not await self._claims.settle(owner):
            return
        spec, family, latest = (
            owner["spec"],
            self.shared.index.family(owner["metadata"]["uid"]),
            stateful_revision(owner),
        )
        first = dig(spec, "ordinals", "start", default=0)
        wanted = range(first, first + spec["replicas"])
        pods = {int(number): pod for pod in family.pods.values() if (number := pod.name.rpartition("-")[2]).isdecimal()}
        updated = sum(pod.labels.get(REVISION_HASH) == latest for pod in family.active.values())
        if key not in self._current or updated == family.ready == len(pods) == len(wanted):
            self._current[key] = latest, spec["template"]
        min_ready_s, now = spec.get("minReadySeconds", 0), self.ctx.unix_time()
        if (wait := family.next_available(min_ready_s, now)) is not None:
            self.queue.add_after(key, wait + 0.001)
        current = self._current[key][0]
        status = {
            "replicas": len(pods),
            "readyReplicas": family.ready,
            "availableReplicas": family.available(min_ready_s, now),
            "updatedReplicas": updated,
            "currentReplicas": sum(pod.labels.get(REVISION_HASH) == current for pod in family.active.values()),
            "currentRevision": current,
            "updateRevision": latest,
            "observedGeneration": owner["metadata"]["generation"],
        }
        if not is_terminating(owner) and self._control.caught_up(owner):
            await self._carry_out(key, owner, *self._next_steps(owner, pods, wanted, latest))
        await self.write_status(owner, status, ("replicas", "availableReplicas"))

    def _next_steps(self, owner: Obj, pods: dict[int, Pod], wanted: range, latest: str) -> tuple[list[int], list[Pod]]:
        spec, now = owner["spec"], self.ctx.unix_time()

        def healthy(pod: Pod | None) -> bool:
            return bool(
                pod and pod.ready and not pod.terminating and ready_since(pod) + spec.get("minReadySeconds", 0) <= now
            )

        unwell = [number for number in wanted if not healthy(pods.get(number))]
        surplus = [pods[number] for number in sorted(pods, reverse=True) if number not in wanted]
        in_order = spec["podManagementPolicy"] == "OrderedReady"
        tending, leaving = (unwell[:1], [] if unwell else surplus[:1]) if in_order else (unwell, surplus)
        leaving = leaving + [pods[number] for number in tending if number in pods and pods[number].finished]
        if rolling := spec["updateStrategy"].get("rollingUpdate"):
            # From the top, one at a time.
            for number in reversed(wanted[rolling["partition"] :]) if not (in_order and (unwell or surplus)) else ():
                if number in pods and pods[number].labels.get(REVISION_HASH) != latest and pods[number] not in leaving:
                    leaving.append(pods[number])
                if number in unwell or pods[number] in leaving:
                    break
        return [number for number in tending if number not in pods], [pod for pod in leaving if not pod.terminating]

    async def _carry_out(self, key: str, owner: Obj, create: list[int], delete: list[Pod]) -> None:
        if not create and not delete:
            return
        spec = owner["spec"]
        for claim in (claim for number in create for claim in self._claims_of(owner, number)):
            await self._ensure(claim)
        first = dig(spec, "ordinals", "start", default=0)
        held_back = first + dig(spec, "updateStrategy", "rollingUpdate", "partition", default=0)
        revisions = {True: self._current[key], False: (stateful_revision(owner), spec["template"])}
        await self._control.change(
            owner, [self._pod(owner, number, *revisions[number < held_back]) for number in create], delete
        )
        if dig(spec, "persistentVolumeClaimRetentionPolicy", "whenScaled") == "Delete":
            scaled_away = [
                number
                for pod in delete
                if not 0 <= (number := int(pod.name.rpartition("-")[2])) - first < spec["replicas"]
            ]
            for claim in (claim for number in scaled_away for claim in self._claims_of(owner, number)):
                if existing := self._volume_claims.get(f"{claim['metadata']['namespace']}/{claim['metadata']['name']}"):
                    await self.client.delete(existing)

    async def _ensure(self, claim: Obj) -> None:
        if f"{claim['metadata']['namespace']}/{claim['metadata']['name']}" not in self._volume_claims:
            try:
                await self.client.create(claim)
            except ApiError as error:
                if error.reason != "AlreadyExists":
                    raise

    def _claims_of(self, owner: Obj, number: int) -> list[Obj]:
        spec, metadata = owner["spec"], owner["metadata"]
        goes_with_set = dig(spec, "persistentVolumeClaimRetentionPolicy", "whenDeleted") == "Delete"
        return [
            {
                "apiVersion": "v1",
                "kind": CLAIM,
                "metadata": template["metadata"]
                | {
                    "name": f"{template['metadata']['name']}-{metadata['name']}-{number}",
                    "namespace": metadata["namespace"],
                }
                | {"labels": labels_of(template) | spec["selector"].get("matchLabels", EMPTY)}
                | ({"ownerReferences": [controller_reference(owner)]} if goes_with_set else {}),
                "spec": template["spec"],
            }
            for template in spec.get("volumeClaimTemplates", ())
        ]

    def _pod(self, owner: Obj, number: int, revision: str, template: Obj) -> Obj:
        name = f"{owner['metadata']['name']}-{number}"
        identity = {"statefulset.kubernetes.io/pod-name": name, "apps.kubernetes.io/pod-index": str(number)}
        pod = pod_from_template(
            with_spec(owner, template=template),
            name=name,
            labels=labels_of(template) | identity | {REVISION_HASH: revision},
        )
        own = {
            each["metadata"]["name"]: f"{each['metadata']['name']}-{name}"
            for each in owner["spec"].get("volumeClaimTemplates", ())
        }
        volumes = [{"name": volume, "persistentVolumeClaim": {"claimName": claim}} for volume, claim in own.items()]
        volumes += [volume for volume in pod["spec"].get("volumes", ()) if volume["name"] not in own]
        return pod | {"spec": without(pod["spec"], "volumes") | ({"volumes": volumes} if volumes else {})}
