"""An owner adopts the orphans that match its selector, and releases the dependents that no longer match it."""

from collections import defaultdict
from collections.abc import Callable

from controllers_fake.base import Controller
from kube_model.api import ApiError, Patch
from kube_model.label_index import LabelIndex, SelectorIndex
from kube_model.objects import (
    AFTER_DEPENDENTS,
    Obj,
    annotations_of,
    controller_of,
    controller_reference,
    is_terminating,
    key_of,
    labels_of,
)
from kube_model.pod import Pod
from kube_model.workloads import selector_of

#: An owner from a dump checks this often whether the watch has shown all of its dependents.
RESTORE_RECHECK_S = 0.1


class ControllerRefManager:
    """This class keeps the controller references from one kind of dependent to one kind of owner correct.

    It also adds an owner to the controller's queue whenever the owner, or an object that it controls, changes.
    """

    def __init__(
        self,
        controller: Controller,
        owner_kind: str,
        dependent_kind: str,
        *,
        is_member: Callable[[Obj, Obj], bool] | None = None,
        waits_for_restore: bool = True,
    ) -> None:
        """`is_member` is a further condition on an owner and a dependent, besides the selector.

        With `waits_for_restore`, an owner from a dump waits until the watch has shown its dependents.
        """
        self._is_member = is_member
        self._waits_for_restore = waits_for_restore
        self._controller = controller
        self._owner_kind = owner_kind
        self._dependent_kind = dependent_kind
        self._selectors = SelectorIndex[str]()
        self._orphans = LabelIndex[str]()
        #: This maps each owner's key to the keys of the dependents that it may have to adopt or release.
        self._candidates: defaultdict[str, dict[str, None]] = defaultdict(dict)
        controller.informers.subscribe(owner_kind, self._on_owner)
        controller.informers.subscribe_without_routine(dependent_kind, self._on_dependent, self._on_routine_update)

    async def claim_dependents(self, owner: Obj) -> bool:
        """Adopt and release the dependents of `owner`. Upstream: ClaimPods and ClaimReplicaSets.

        Return True if the cache already shows the right dependents, so that the sync can go on. Otherwise `owner`
        will be queued again.
        """
        key = key_of(owner)
        informers = self._controller.informers
        restored_at = int(annotations_of(owner).get(AFTER_DEPENDENTS, 0))
        if self._waits_for_restore and informers.resource_version(self._dependent_kind) < restored_at:
            # The dependents were restored from a dump, and the watch has not shown all of them yet.
            self._controller.queue.add_after(key, RESTORE_RECHECK_S)
            return False
        if key not in self._candidates or is_terminating(owner):
            return True
        unchanged = True
        for dependent_key in list(self._candidates[key]):
            dependent = informers.find(self._dependent_kind, dependent_key)
            if dependent and (references := _corrected_references(owner, dependent, self._is_member)) is not None:
                unchanged = False
                await self._patch_references(dependent, references)
            else:
                self._candidates[key].pop(dependent_key, None)
        if not self._candidates[key]:
            del self._candidates[key]
        return unchanged

    async def _patch_references(self, dependent: Obj, references: list[Obj]) -> None:
        # The resourceVersion prevents two owners from both adopting the dependent.
        metadata = {"resourceVersion": dependent["metadata"]["resourceVersion"], "ownerReferences": references or None}
        try:
            await self._controller.client.call(Patch(self._dependent_kind, key_of(dependent), {"metadata": metadata}))
        except ApiError as error:
            if error.reason != "NotFound":
                raise

    def _on_owner(self, old: Obj | None, new: Obj | None) -> None:
        owner = new or old
        assert owner
        key = key_of(owner)
        namespace = owner["metadata"]["namespace"]
        if new is None:
            self._selectors.discard(key)
            self._candidates.pop(key, None)
        elif old is None or old["spec"]["selector"] != new["spec"]["selector"]:
            selector = selector_of(new)
            self._selectors.put(key, namespace, selector)
            for orphan_key in self._orphans.matching(namespace, selector):
                self._candidates[key][orphan_key] = None
            if old:  # Only a ReplicationController can change its selector.
                owned = self._controller.informers.pod_index.owned_by(new["metadata"]["uid"]).pods.values()
                self._candidates[key].update(dict.fromkeys(pod.key for pod in owned))
        self._controller.queue.add(key)

    def _on_routine_update(self, old: Pod, new: Pod) -> None:
        if new.controller is None:
            self._on_dependent(old.raw, new.raw)
        elif new.controller["kind"] == self._owner_kind:
            self._controller.queue.add(f"{new.namespace}/{new.controller['name']}")

    def _on_dependent(self, old: Obj | None, new: Obj | None) -> None:
        dependent = new or old
        assert dependent
        namespace = dependent["metadata"]["namespace"]
        new_ref = new and controller_of(new)
        old_ref = old and controller_of(old)
        if old_ref and old_ref != new_ref and old_ref["kind"] == self._owner_kind:
            self._controller.queue.add(f"{namespace}/{old_ref['name']}")
        if new_ref and new_ref["kind"] == self._owner_kind:
            owner_key = f"{namespace}/{new_ref['name']}"
            self._controller.queue.add(owner_key)
            if old and labels_of(old) != labels_of(dependent):
                self._candidates[owner_key][key_of(dependent)] = None
        if new and not new_ref:
            self._orphans.put(key_of(new), namespace, labels_of(new), move_to_end=True)
            if old_ref or not old or labels_of(old) != labels_of(new):
                self._enqueue_matching_owners(namespace, new)
        elif old and not old_ref:
            self._orphans.discard(key_of(old))

    def _enqueue_matching_owners(self, namespace: str, orphan: Obj) -> None:
        for owner_key in self._selectors.matching(namespace, labels_of(orphan)):
            self._candidates[owner_key][key_of(orphan)] = None
            self._controller.queue.add(owner_key)


def _corrected_references(owner: Obj, dependent: Obj, is_member: Callable[[Obj, Obj], bool] | None) -> list[Obj] | None:
    """Return the ownerReferences of `dependent` after `owner` adopts or releases it, or None if it does neither."""
    references = dependent["metadata"].get("ownerReferences", [])
    controller_ref = controller_of(dependent)
    matches = selector_of(owner).matches(labels_of(dependent))
    if matches and is_member:
        matches = is_member(owner, dependent)
    if matches and not controller_ref and not is_terminating(dependent):
        return [*references, controller_reference(owner)]
    if not matches and controller_ref and controller_ref["uid"] == owner["metadata"]["uid"]:
        return [reference for reference in references if reference is not controller_ref]
    return None
