"""Who controls what: an owner adopts the orphans that match its selector, and lets go of what no longer does."""

from collections import defaultdict

from controllers_fake.base import Controller
from kube_model.api import ApiError, Patch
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
from kube_model.selectors import Selector


def _same_ties(old: Obj, new: Obj) -> bool:
    before, after = old["metadata"], new["metadata"]
    return bool(
        before.get("ownerReferences") == after.get("ownerReferences") and before.get("labels") == after.get("labels")
    )


class Claims:
    """Also queues an owner whenever it, or anything that it controls, changes."""

    def __init__(self, controller: Controller, owner_kind: str, dependent_kind: str) -> None:
        self._controller, self._owner_kind, self._dependent_kind = controller, owner_kind, dependent_kind
        self._selectors: defaultdict[str, dict[str, Selector]] = defaultdict(dict)
        self._orphans: defaultdict[str, dict[str, Obj]] = defaultdict(dict)
        #: For each owner, the dependents whose ownership may have to change.
        self._doubtful: defaultdict[str, dict[str, None]] = defaultdict(dict)
        controller.shared.subscribe(owner_kind, self._on_owner)
        controller.shared.subscribe(dependent_kind, self._on_dependent)

    async def settle(self, owner: Obj) -> bool:
        """Whether ownership was settled already. If not, the watch will bring the owner back."""
        key = key_of(owner)
        if self._controller.shared.version_seen(self._dependent_kind) < int(
            annotations_of(owner).get(AFTER_DEPENDENTS, 0)
        ):
            self._controller.queue.add_after(
                key, 0.1
            )  # its pods came in a dump, and our watch has yet to show them all
            return False
        if key not in self._doubtful or is_terminating(owner):
            return True
        settled = True
        for dependent_key in list(self._doubtful[key]):
            dependent = self._controller.shared.find(self._dependent_kind, dependent_key)
            if dependent and (references := self._rightful_references(owner, dependent)) is not None:
                settled = False
                await self._set_references(dependent, references)
            else:
                self._doubtful[key].pop(dependent_key, None)
        if not self._doubtful[key]:
            del self._doubtful[key]
        return settled

    def _rightful_references(self, owner: Obj, dependent: Obj) -> list[Obj] | None:
        """None if they are right as they are."""
        references, current = dependent["metadata"].get("ownerReferences", []), controller_of(dependent)
        matches = Selector.parse(owner["spec"]["selector"]).matches(labels_of(dependent))
        if matches and not current and not is_terminating(dependent):
            return [*references, controller_reference(owner)]
        if not matches and current and current["uid"] == owner["metadata"]["uid"]:
            return [reference for reference in references if reference is not current]
        return None

    async def _set_references(self, dependent: Obj, references: list[Obj]) -> None:
        # The version makes sure that two owners cannot both adopt it.
        metadata = {"resourceVersion": dependent["metadata"]["resourceVersion"], "ownerReferences": references or None}
        try:
            await self._controller.client.call(Patch(self._dependent_kind, key_of(dependent), {"metadata": metadata}))
        except ApiError as error:
            if error.reason != "NotFound":
                raise

    def _on_owner(self, old: Obj | None, new: Obj | None) -> None:
        owner = new or old
        assert owner
        key, namespace = key_of(owner), owner["metadata"]["namespace"]
        if new is None:
            del self._selectors[namespace][key]
            self._doubtful.pop(key, None)
        elif old is None:
            self._selectors[namespace][key] = selector = Selector.parse(new["spec"]["selector"])
            for orphan_key, orphan in self._orphans[namespace].items():
                if selector.matches(labels_of(orphan)):
                    self._doubtful[key][orphan_key] = None
        self._controller.queue.add(key)

    def _on_dependent(self, old: Obj | None, new: Obj | None) -> None:
        dependent = new or old
        assert dependent
        namespace, now = dependent["metadata"]["namespace"], new and controller_of(new)
        if old and new and now and _same_ties(old, new):
            if now["kind"] == self._owner_kind:
                self._controller.queue.add(f"{namespace}/{now['name']}")
            return
        was = old and controller_of(old)
        for reference in (was, now) if was is not now else (now,):
            if reference and reference["kind"] == self._owner_kind:
                self._controller.queue.add(f"{namespace}/{reference['name']}")
        if old and not was:
            del self._orphans[namespace][key_of(old)]
        if new and not now:
            self._orphans[namespace][key_of(new)] = new
            if was or not old or labels_of(old) != labels_of(new):
                self._offer(namespace, new)
        elif old and new and now and now["kind"] == self._owner_kind and labels_of(old) != labels_of(new):
            self._doubtful[f"{namespace}/{now['name']}"][key_of(new)] = None

    def _offer(self, namespace: str, orphan: Obj) -> None:
        for owner_key, selector in self._selectors[namespace].items():
            if selector.matches(labels_of(orphan)):
                self._doubtful[owner_key][key_of(orphan)] = None
                self._controller.queue.add(owner_key)
