"""The garbage collector deletes objects whose owners no longer exist.

It also handles the foregroundDeletion and orphan finalizers.
"""

from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from functools import partial

from controllers_fake.base import Controller
from controllers_fake.informers import SharedInformerFactory
from kube_model.api import Delete, Patch
from kube_model.kinds import is_namespaced, kind_of
from kube_model.objects import FOREGROUND, ORPHAN, OWNER_NOT_IN_DUMP, Obj, annotations_of, is_terminating, key_of

MAX_ABSENT_OWNERS = 500

#: An object is identified by its kind and its key.
ObjectId = tuple[str, str]


class GarbageCollector(Controller):
    name = "garbage-collector"
    workers = 20

    def __init__(self, informers: SharedInformerFactory, kinds: Sequence[str]) -> None:
        super().__init__(informers, self.attempt_to_delete_item)
        self._existing_uids: set[str] = set()
        #: These are the uids of the owners that were deleted most recently. They save a request for each dependent.
        self._absent_owners: OrderedDict[str, None] = OrderedDict()
        #: This maps the uid of each owner to its dependents.
        self._dependents: defaultdict[str, dict[ObjectId, None]] = defaultdict(dict)
        #: These terminating owners, indexed by uid, wait for the garbage collector to remove a finalizer.
        self._finalizing_owners: dict[str, ObjectId] = {}
        self.watch_kinds(kinds)

    def watch_kinds(self, kinds: Sequence[str]) -> None:
        for kind in kinds:
            self.informers.subscribe_without_routine(kind, partial(self._on_change, kind))

    async def attempt_to_delete_item(self, object_id: ObjectId) -> None:
        """Delete an object if all its owners are gone, or else drop its references to those that are gone.

        Upstream: attemptToDeleteItem.
        """
        obj = self.informers.find(*object_id)
        if obj and (finalizer := _pending_finalizer(obj)):
            await self._finalize_owner(object_id, obj, finalizer)
            return
        if obj is None or is_terminating(obj) or OWNER_NOT_IN_DUMP in annotations_of(obj):
            return
        references = _references(obj)
        valid_references = [reference for reference in references if await self._owner_exists(reference, obj)]
        if references and not valid_references:
            await self.client.delete(obj)
        elif len(valid_references) < len(references):
            metadata = {"uid": obj["metadata"]["uid"], "ownerReferences": valid_references}
            await self.client.call(Patch(*object_id, {"metadata": metadata}))

    async def _finalize_owner(self, owner_id: ObjectId, owner: Obj, finalizer: str) -> None:
        """Orphan or delete the dependents of `owner`, and remove `finalizer` once it has none.

        The watch queues `owner` again as each dependent goes. Upstream: orphanDependents and
        processDeletingDependentsItem.
        """
        owner_uid = owner["metadata"]["uid"]
        for dependent_id in list(self._dependents.get(owner_uid, ())):
            dependent = self.informers.find(*dependent_id)
            if not dependent:
                continue
            uid = dependent["metadata"]["uid"]
            other_owners = [reference for reference in _references(dependent) if reference["uid"] != owner_uid]
            if finalizer == ORPHAN or other_owners:
                metadata = {"uid": uid, "ownerReferences": other_owners or None}
                await self.client.call_with_retry(Patch(*dependent_id, {"metadata": metadata}))
            elif not is_terminating(dependent):
                propagation = "Foreground" if uid in self._dependents else ""
                await self.client.call_with_retry(Delete(*dependent_id, uid, propagation=propagation))
        if not self._has_blocking_dependents(owner_uid, finalizer):
            remaining = [name for name in owner["metadata"]["finalizers"] if name != finalizer]
            metadata = {"resourceVersion": owner["metadata"]["resourceVersion"], "finalizers": remaining or None}
            await self.client.call(Patch(*owner_id, {"metadata": metadata}))

    def _has_blocking_dependents(self, owner_uid: str, finalizer: str) -> bool:
        """Return whether the owner must still wait. A foreground deletion waits only for blockOwnerDeletion."""
        for dependent_id in self._dependents.get(owner_uid, ()):
            for reference in _references(self.informers.find(*dependent_id)):
                if reference["uid"] == owner_uid and (finalizer == ORPHAN or reference.get("blockOwnerDeletion")):
                    return True
        return False

    async def _owner_exists(self, reference: Obj, dependent: Obj) -> bool:
        """Return whether the owner that `reference` names exists. This is the opposite of upstream's isDangling."""
        uid = reference["uid"]
        if uid in self._existing_uids:
            return True
        if uid in self._absent_owners:
            return False
        # Each kind has its own watch, and the owner's watch may be behind the dependent's. So ask the API server.
        kind = kind_of(reference)
        namespace = dependent["metadata"].get("namespace") if is_namespaced(kind) else None
        owner = await self.client.find(kind, f"{namespace}/{reference['name']}" if namespace else reference["name"])
        return owner is not None and owner["metadata"]["uid"] == uid

    def _on_change(self, kind: str, old: Obj | None, new: Obj | None) -> None:
        """Update the graph of owners and dependents, and queue what may need work. Upstream: processGraphChanges."""
        old_references = _references(old)
        new_references = _references(new)
        if new and "deletionTimestamp" in new["metadata"] and _pending_finalizer(new):
            self._finalizing_owners[new["metadata"]["uid"]] = kind, key_of(new)
            self.queue.add((kind, key_of(new)))
        if old and new and old_references == new_references:
            return
        obj = new or old
        assert obj
        object_id = kind, key_of(obj)
        for reference in old_references:
            self._dependents[reference["uid"]].pop(object_id, None)
            if not self._dependents[reference["uid"]]:
                del self._dependents[reference["uid"]]
        if self._finalizing_owners:
            for reference in (*old_references, *new_references):
                if reference["uid"] in self._finalizing_owners:
                    self.queue.add(self._finalizing_owners[reference["uid"]])
        for reference in new_references:
            self._dependents[reference["uid"]][object_id] = None
            if reference["uid"] not in self._existing_uids:
                self.queue.add(object_id)
        if new:
            self._existing_uids.add(obj["metadata"]["uid"])
        else:
            self._on_deleted(obj["metadata"]["uid"])

    def _on_deleted(self, uid: str) -> None:
        self._existing_uids.discard(uid)
        self._finalizing_owners.pop(uid, None)
        if uid in self._dependents:
            self._absent_owners[uid] = None
            if len(self._absent_owners) > MAX_ABSENT_OWNERS:
                self._absent_owners.popitem(last=False)
            for dependent_id in self._dependents[uid]:
                self.queue.add(dependent_id)


def _pending_finalizer(obj: Obj) -> str | None:
    """Return the orphan or foregroundDeletion finalizer of `obj`, if it is terminating and has one."""
    metadata = obj["metadata"]
    if "deletionTimestamp" not in metadata:
        return None
    return next((name for name in metadata.get("finalizers", ()) if name in (ORPHAN, FOREGROUND)), None)


def _references(obj: Obj | None) -> Sequence[Obj]:
    references: Sequence[Obj] = obj["metadata"].get("ownerReferences", ()) if obj else ()
    return references
