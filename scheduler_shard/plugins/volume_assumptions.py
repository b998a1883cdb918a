"""The changes to claims and volumes that a shard has decided on, and that its watch may not show yet."""

from collections import deque
from itertools import islice

from kube_model.objects import EMPTY, Obj, key_of
from kube_model.selectors import NodeSelector
from kube_model.volume_index import VolumeIndex
from kube_model.volumes import is_free, volume_node_selector
from scheduler_shard.framework.handle import Handle

VOLUMES = "PersistentVolume"
MAX_CHANGES_KEPT = 4096


class VolumeAssumptions:
    """An assumed version of an object is used until the watch delivers a newer version. Upstream: AssumeCache."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        #: For the uid of each reserved pod, this holds the changed volumes and claims.
        self.by_pod: dict[str, list[Obj]] = {}
        #: This holds the same objects by their kind and key, and then by the pod's uid.
        self._by_object: dict[tuple[str, str], dict[str, Obj]] = {}
        #: This has every watched volume, with the assumed changes.
        self.volumes = VolumeIndex(by_node=True)
        #: This counts the changes to the free volumes. `_changes` has the nodes of the latest ones, the newest first.
        self.version = 0
        self._changes: deque[NodeSelector] = deque(maxlen=MAX_CHANGES_KEPT)
        handle.follow(VOLUMES, self._on_volume)

    def get(self, kind: str, key: str) -> Obj | None:
        """Return the object with the assumed changes, or None if the watch does not show it."""
        watched = self._handle.objects[kind].get(key)
        if watched and (versions := self._by_object.get((kind, key))):
            for assumed in reversed(versions.values()):
                if assumed["metadata"]["resourceVersion"] == watched["metadata"]["resourceVersion"]:
                    return assumed
        return watched

    def assume(self, pod_uid: str, changes: list[Obj]) -> None:
        self.forget(pod_uid)
        self.by_pod[pod_uid] = changes
        for obj in changes:
            self._by_object.setdefault((obj["kind"], key_of(obj)), {})[pod_uid] = obj
            if obj["kind"] == VOLUMES:
                self._index_volume(key_of(obj))

    def forget(self, pod_uid: str) -> None:
        for obj in self.by_pod.pop(pod_uid, ()):
            object_id = obj["kind"], key_of(obj)
            del self._by_object[object_id][pod_uid]
            if not self._by_object[object_id]:
                del self._by_object[object_id]
            if obj["kind"] == VOLUMES:
                self._index_volume(key_of(obj))

    def changes_since(self, version: int) -> set[NodeSelector] | None:
        """Return the nodes whose free volumes have changed since `version`, or None if that is no longer known."""
        count = self.version - version
        return set(islice(self._changes, count)) if count <= len(self._changes) else None

    def _on_volume(self, old: Obj | None, new: Obj | None) -> None:
        self._index_volume(key_of(new or old or EMPTY))

    def _index_volume(self, name: str) -> None:
        old, new = self.volumes.get(name), self.get(VOLUMES, name)
        for volume in (old, new):
            if volume and is_free(volume):
                self.version += 1
                self._changes.appendleft(volume_node_selector(volume))
        if new:
            self.volumes.put(new)
        else:
            self.volumes.discard(name)
