"""An index finds the cached objects that one owner controls."""

from collections import defaultdict
from collections.abc import Collection

from kube_model.objects import EMPTY, Obj, controller_of, key_of


class OwnerIndex:
    """This indexes the objects of one kind. Pods have their own index, which is `PodIndex`."""

    def __init__(self) -> None:
        self._by_owner: defaultdict[str, dict[str, Obj]] = defaultdict(dict)

    def owned_by(self, owner: Obj) -> Collection[Obj]:
        return self.owned_by_uid(owner["metadata"]["uid"])

    def owned_by_uid(self, uid: str) -> Collection[Obj]:
        return self._by_owner.get(uid, EMPTY).values()

    def on_change(self, old: Obj | None, new: Obj | None) -> None:
        if old and (owner := controller_of(old)):
            del self._by_owner[owner["uid"]][key_of(old)]
            if not self._by_owner[owner["uid"]]:
                del self._by_owner[owner["uid"]]
        if new and (owner := controller_of(new)):
            self._by_owner[owner["uid"]][key_of(new)] = new
