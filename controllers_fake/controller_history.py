"""A StatefulSet or a DaemonSet keeps each pod template that it has had in a ControllerRevision."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from controllers_fake.base import Controller
from controllers_fake.controller_ref_manager import ControllerRefManager
from controllers_fake.revisions import REVISION_HASH, revision_name, template_hash
from kube_model.api import ApiError, List
from kube_model.defaulting import with_defaults
from kube_model.objects import (
    AFTER_DEPENDENTS,
    OWNER_NOT_IN_DUMP,
    Obj,
    annotations_of,
    controller_of,
    controller_reference,
    dig,
    key_of,
    labels_of,
    without,
)
from kube_model.schemas.pod import TEMPLATE
from kube_model.shapes import Problem, validate_shape

CONTROLLER_REVISION = "ControllerRevision"
#: A revision has its hash in this label, which depends on the kind of its owner.
_HASH_LABELS = {"DaemonSet": REVISION_HASH, "StatefulSet": "controller.kubernetes.io/hash"}


class Revision(NamedTuple):
    """This is a view of a ControllerRevision."""

    number: int
    name: str
    #: This is the pod template, with its defaults. It is None if the revision holds no valid template.
    template: Obj | None
    raw: Obj

    @classmethod
    def parse(cls, raw: Obj) -> "Revision":
        return cls(raw.get("revision", 0), raw["metadata"]["name"], _template_of(raw), raw)

    @property
    def daemon_hash(self) -> str:
        """Return the value of the controller-revision-hash label on a DaemonSet's pods of this revision."""
        return labels_of(self.raw).get(REVISION_HASH, self.name)


class History(NamedTuple):
    #: This is the revision of the owner's present template.
    latest: Revision
    #: These are the other revisions, oldest first.
    older: list[Revision]
    collision_count: int


class ControllerHistory:
    """This class keeps the ControllerRevisions of one kind of owner. Upstream: history.Interface."""

    def __init__(self, controller: Controller, owner_kind: str) -> None:
        self._client = controller.client
        #: The revisions are indexed by their owner's uid, and then by name.
        self._by_owner: defaultdict[str, dict[str, Revision]] = defaultdict(dict)
        controller.informers.subscribe(CONTROLLER_REVISION, self._on_revision)
        self._ref_manager = ControllerRefManager(controller, owner_kind, CONTROLLER_REVISION, waits_for_restore=False)

    async def sync(self, owner: Obj) -> History | None:
        """Give the template of `owner` a revision with the highest number, and return the history.

        Return None if revisions were adopted or released, in which case `owner` will be queued again. Upstream:
        getStatefulSetRevisions and constructHistory.
        """
        if not await self._ref_manager.claim_dependents(owner):
            return None
        revisions = await self._list(owner)
        collision_count = owner["status"].get("collisionCount", 0)
        template = owner["spec"]["template"]
        latest = next((revision for revision in reversed(revisions) if revision.template == template), None)
        older = [revision for revision in revisions if revision is not latest]
        next_number = older[-1].number + 1 if older else 1
        if latest is None:
            latest, collision_count = await self._create(owner, next_number, collision_count)
        elif latest.number < next_number:
            latest = Revision.parse(await self._client.update(latest.raw | {"revision": next_number}))
        return History(latest, older, collision_count)

    async def delete(self, revisions: Iterable[Revision]) -> None:
        for revision in revisions:
            await self._client.delete(revision.raw)

    async def _list(self, owner: Obj) -> list[Revision]:
        """Return the revisions of `owner`, oldest first. Upstream: ListControllerRevisions."""
        uid = owner["metadata"]["uid"]
        revisions = list(self._by_owner.get(uid, {}).values())
        if AFTER_DEPENDENTS in annotations_of(owner) and not _has_needed_revisions(owner, revisions):
            # The owner came from a dump. Its revisions may have come with it, and the watch may not show them yet.
            query = List(CONTROLLER_REVISION, owner["metadata"]["namespace"], owner["spec"]["selector"])
            listed = (await self._client.call(query)).items
            revisions = [Revision.parse(raw) for raw in listed if _owner_uid(raw) == uid]
        return sorted(revisions, key=_age_order)

    async def _create(self, owner: Obj, number: int, collision_count: int) -> tuple[Revision, int]:
        """Create the revision of the template of `owner`, and return it with the new collisionCount.

        Upstream: CreateControllerRevision.
        """
        while True:
            wanted = _new_revision(owner, number, collision_count)
            try:
                return Revision.parse(await self._client.create(wanted)), collision_count
            except ApiError as error:
                if error.reason != "AlreadyExists":
                    raise
                existing = await self._client.find(CONTROLLER_REVISION, key_of(wanted))
                if existing is None:
                    raise
            if _template_of(existing) == owner["spec"]["template"]:
                return Revision.parse(existing), collision_count
            collision_count += 1

    def _on_revision(self, old: Obj | None, new: Obj | None) -> None:
        if old and (uid := _owner_uid(old)):
            del self._by_owner[uid][old["metadata"]["name"]]
            if not self._by_owner[uid]:
                del self._by_owner[uid]
        if new and (uid := _owner_uid(new)):
            self._by_owner[uid][new["metadata"]["name"]] = Revision.parse(new)


def _new_revision(owner: Obj, number: int, collision_count: int) -> Obj:
    """Return a revision whose data is the patch that restores the template of `owner`. Upstream: newRevision."""
    template = owner["spec"]["template"]
    metadata = {
        "name": revision_name(owner, collision_count),
        "namespace": owner["metadata"]["namespace"],
        "labels": labels_of(template) | {_HASH_LABELS[owner["kind"]]: template_hash(template, collision_count)},
        "ownerReferences": [controller_reference(owner)],
    }
    if annotations := without(annotations_of(owner), AFTER_DEPENDENTS, OWNER_NOT_IN_DUMP):
        metadata["annotations"] = annotations
    # kubectl compares the data byte for byte with a patch of its own, whose keys are sorted.
    data = msgspec.to_builtins({"spec": {"template": template | {"$patch": "replace"}}}, order="sorted")
    return {
        "apiVersion": "apps/v1",
        "kind": CONTROLLER_REVISION,
        "metadata": metadata,
        "data": data,
        "revision": number,
    }


def _template_of(revision: Obj) -> Obj | None:
    """Return the pod template in `revision` as its owner would hold it, or None if there is no valid one."""
    given = dig(revision, "data", "spec", "template")
    if not isinstance(given, dict):
        return None
    problems: list[Problem] = []
    template = validate_shape(without(given, "$patch"), TEMPLATE, problems)
    if not all(problem.is_warning for problem in problems):
        return None
    holder = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {}, "spec": {"template": template}}
    defaulted: Obj = with_defaults(holder)["spec"]["template"]
    return defaulted


def _has_needed_revisions(owner: Obj, revisions: list[Revision]) -> bool:
    """Return whether `revisions` hold the template of `owner`, and the current revision if its status names one."""
    current_name = owner["status"].get("currentRevision")
    has_current = not current_name or any(revision.name == current_name for revision in revisions)
    return has_current and any(revision.template == owner["spec"]["template"] for revision in revisions)


def _owner_uid(revision: Obj) -> str:
    owner = controller_of(revision)
    return owner["uid"] if owner else ""


def _age_order(revision: Revision) -> tuple[int, str, str]:
    return revision.number, revision.raw["metadata"]["creationTimestamp"], revision.name
