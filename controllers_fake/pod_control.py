"""Creating and deleting a workload's pods, without doing it twice when the watch lags."""

from collections.abc import Coroutine, Iterable, Sequence
from typing import Any

from msgspec import Struct, field

from controllers_fake.base import Controller
from kube_model.api import ApiError
from kube_model.objects import Obj, controller_reference, key_of
from kube_model.pod import Pod

EXPECTATIONS_TIMEOUT_S = 300.0


class _Expected(Struct):
    since: float
    creations: int = 0
    deletions: set[str] = field(default_factory=set)


def pod_from_template(owner: Obj, **metadata: object) -> Obj:
    template = owner["spec"]["template"]
    inherited = {
        name: value for name, value in template["metadata"].items() if name in ("labels", "annotations", "finalizers")
    }
    own = {"generateName": f"{owner['metadata']['name']}-", "namespace": owner["metadata"]["namespace"]}
    references = {"ownerReferences": [controller_reference(owner)]}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": own | inherited | references | metadata,
        "spec": template["spec"],
    }


class PodControl:
    """An owner that has asked for pods to come or go waits until the watch has shown it so: its *expectations*."""

    def __init__(self, controller: Controller, owner_kind: str) -> None:
        self._controller = controller
        self._expected: dict[str, _Expected] = {}
        controller.shared.pods.subscribe(self._observe)
        controller.shared.informer(owner_kind).subscribe(self._on_owner)

    def caught_up(self, owner: Obj) -> bool:
        expected = self._expected.get(owner["metadata"]["uid"])
        if expected is None or (expected.creations <= 0 and not expected.deletions):
            return True
        left_s = expected.since + EXPECTATIONS_TIMEOUT_S - self._controller.ctx.now()
        if left_s > 0:
            self._controller.queue.add_after(key_of(owner), left_s + 1, background=True)
        return left_s <= 0

    async def change(self, owner: Obj, create: Sequence[Obj] = (), delete: Sequence[Pod] = ()) -> None:
        expected = _Expected(self._controller.ctx.now(), len(create), {pod.uid for pod in delete})
        self._expected[owner["metadata"]["uid"]] = expected
        errors = await self._create_slowly(owner, create, expected)
        errors += await self._together(self._delete(owner, pod, expected) for pod in delete)
        if errors:
            raise errors[0]

    async def _create_slowly(self, owner: Obj, pods: Sequence[Obj], expected: _Expected) -> list[ApiError]:
        """Slow start: batches of 1, 2, 4 and so on, so that a quota refuses one pod and not five hundred."""
        done = 0
        while done < len(pods):
            batch = pods[done : 2 * done + 1]
            done += len(batch)
            if errors := await self._together(self._create(owner, pod) for pod in batch):
                expected.creations -= len(errors) + len(pods) - done
                return errors
        return []

    async def _create(self, owner: Obj, pod: Obj) -> ApiError | None:
        try:
            created = await self._controller.client.create(pod)
        except ApiError as error:
            self._controller.recorder.warning(owner, "FailedCreate", f"Error creating: {error}")
            return error
        self._controller.recorder.normal(owner, "SuccessfulCreate", f"Created pod: {created['metadata']['name']}")
        return None

    async def _delete(self, owner: Obj, pod: Pod, expected: _Expected) -> ApiError | None:
        try:
            if await self._controller.client.delete(pod.raw):
                self._controller.recorder.normal(owner, "SuccessfulDelete", f"Deleted pod: {pod.name}")
                return None
        except ApiError as error:
            expected.deletions.discard(pod.uid)
            return error
        expected.deletions.discard(pod.uid)
        return None

    async def _together(self, attempts: Iterable[Coroutine[Any, Any, ApiError | None]]) -> list[ApiError]:
        tasks = [self._controller.ctx.spawn(attempt) for attempt in attempts]
        return [error for task in tasks if (error := await task)]

    def _observe(self, old: Pod | None, new: Pod | None) -> None:
        if old and new and not new.terminating:
            return
        pod = new or old
        assert pod
        if (owner := pod.controller) and (expected := self._expected.get(owner["uid"])):
            if old is None:
                expected.creations -= 1
            else:
                expected.deletions.discard(pod.uid)

    def _on_owner(self, old: Obj | None, new: Obj | None) -> None:
        if old and not new:
            self._expected.pop(old["metadata"]["uid"], None)
