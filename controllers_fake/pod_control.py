"""Controllers create and delete pods through this module, so that a lagging watch does not make them do it twice."""

import itertools
from collections.abc import Coroutine, Iterable, Sequence
from typing import Any

from msgspec import Struct, field

from controllers_fake.base import Controller
from kube_model.api import ApiError
from kube_model.objects import Obj, controller_reference, key_of
from kube_model.pod import Pod
from schedlab_actors.light_tasks import run_light_tasks

EXPECTATIONS_TIMEOUT_S = 300.0


class _Expectations(Struct):
    """An owner has requested these creations and deletions (by uid), and the watch has not shown them yet."""

    set_at: float
    creations: int = 0
    deletions: set[str] = field(default_factory=set)


def pod_from_template(owner: Obj, **overrides: object) -> Obj:
    """Return a pod from the template of `owner`, with `overrides` in its metadata. Upstream: GetPodFromTemplate."""
    template = owner["spec"]["template"]
    inherited = {
        name: value for name, value in template["metadata"].items() if name in ("labels", "annotations", "finalizers")
    }
    naming = {"generateName": f"{owner['metadata']['name']}-", "namespace": owner["metadata"]["namespace"]}
    references = {"ownerReferences": [controller_reference(owner)]}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": naming | inherited | references | overrides,
        "spec": template["spec"],
    }


class PodControl:
    """This class creates and deletes pods, and records each request as an *expectation* of their owner.

    An owner makes no more requests until the watch has shown the results. Upstream: RealPodControl and
    ControllerExpectations.
    """

    def __init__(self, controller: Controller, owner_kind: str) -> None:
        self._controller = controller
        self._expectations: dict[str, _Expectations] = {}
        controller.informers.pods.subscribe_without_routine(self._on_pod)
        controller.informers.for_kind(owner_kind).subscribe(self._on_owner)

    def expectations_satisfied(self, owner: Obj) -> bool:
        """Return whether the watch has shown all that `owner` requested, or the wait for that has timed out.

        If neither is true, queue `owner` for the timeout. Upstream: SatisfiedExpectations.
        """
        expectations = self._expectations.get(owner["metadata"]["uid"])
        if expectations is None or (expectations.creations <= 0 and not expectations.deletions):
            return True
        remaining_s = expectations.set_at + EXPECTATIONS_TIMEOUT_S - self._controller.ctx.now()
        if remaining_s > 0:
            self._controller.queue.add_after(key_of(owner), remaining_s + 1, background=True)
        return remaining_s <= 0

    async def apply(self, owner: Obj, *, create: Sequence[Obj] = (), delete: Sequence[Pod] = ()) -> None:
        """Create and delete pods of `owner`, and expect the watch to show that. Raise the first error, if any."""
        expectations = self._expect(owner, len(create), delete)
        errors = await self._slow_start_batch(owner, create, expectations)
        errors += await self._run_concurrently(self._delete_pod(owner, pod, expectations) for pod in delete)
        if errors:
            raise errors[0]

    def _expect(self, owner: Obj, creations: int, delete: Sequence[Pod]) -> _Expectations:
        expectations = _Expectations(self._controller.ctx.now(), creations, deletions={pod.uid for pod in delete})
        self._expectations[owner["metadata"]["uid"]] = expectations
        return expectations

    async def _slow_start_batch(self, owner: Obj, pods: Sequence[Obj], expectations: _Expectations) -> list[ApiError]:
        """Create `pods` in batches of 1, 2, 4 and so on, and return the errors of the first batch that has any.

        A full quota then rejects one pod, and not five hundred. Upstream: slowStartBatch.
        """
        attempted = 0
        # The positions 0, 1-2, 3-6 and so on form the batches.
        for _, group in itertools.groupby(
            enumerate(pods), lambda item: (self._position(owner, *item) + 1).bit_length()
        ):
            batch = [pod for _, pod in group]
            attempted += len(batch)
            if errors := await self._run_concurrently(self._create_pod(owner, pod) for pod in batch):
                skipped = len(pods) - attempted
                expectations.creations -= len(errors) + skipped
                return errors
        return []

    def _position(self, owner: Obj, index: int, pod: Obj) -> int:
        """Return the position in the slow start of the pod that has `index` among those to create."""
        return index

    async def _create_pod(self, owner: Obj, pod: Obj) -> ApiError | None:
        try:
            created = await self._send_creation(owner, pod)
        except ApiError as error:
            if error.is_namespace_terminating:
                return None  # The expectation stays open, so the owner stops trying.
            message = self._event_message(owner, "create", pod["metadata"].get("name", ""), error)
            self._controller.recorder.warning(owner, "FailedCreate", message)
            return error
        message = self._event_message(owner, "create", created["metadata"]["name"])
        self._controller.recorder.normal(owner, "SuccessfulCreate", message)
        return None

    async def _send_creation(self, owner: Obj, pod: Obj) -> Obj:
        return await self._controller.client.create(pod)

    def _event_message(self, owner: Obj, verb: str, pod_name: str, error: ApiError | None = None) -> str:
        """Return the text of the Event about a request to "create" or "delete" a pod."""
        return f"Error creating: {error}" if error else f"{verb.capitalize()}d pod: {pod_name}"

    async def _delete_pod(self, owner: Obj, pod: Pod, expectations: _Expectations) -> ApiError | None:
        try:
            deleted = await self._controller.client.delete(pod.raw)
        except ApiError as error:
            expectations.deletions.discard(pod.uid)
            return error
        if deleted:
            self._controller.recorder.normal(owner, "SuccessfulDelete", self._event_message(owner, "delete", pod.name))
        else:
            expectations.deletions.discard(pod.uid)  # The pod was already gone.
        return None

    async def _run_concurrently(self, requests: Iterable[Coroutine[Any, Any, ApiError | None]]) -> list[ApiError]:
        """Run all `requests` at once, and return their errors. They arrive in any order."""
        shuffled = list(requests)
        self._controller.ctx.random.shuffle(shuffled)
        return [error for error in await run_light_tasks(self._controller.ctx, shuffled) if error]

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if old and new and not new.terminating:
            return
        pod = new or old
        assert pod
        if (owner := pod.controller) and (expectations := self._expectations.get(owner["uid"])):
            if old is None:
                expectations.creations -= 1
            else:
                expectations.deletions.discard(pod.uid)

    def _on_owner(self, old: Obj | None, new: Obj | None) -> None:
        if old and not new:
            self._expectations.pop(old["metadata"]["uid"], None)
