"""The changes to claims and volumes that a shard has decided on, and that its watch may not show yet."""

from kube_model.objects import EMPTY, Obj, key_of
from kube_model.volume_index import VolumeIndex
from scheduler_shard.framework.handle import Handle

VOLUMES = "PersistentVolume"


class VolumeAssumptions:
    """An assumed version of an object is used until the watch delivers a newer version. Upstream: AssumeCache."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        #: For the uid of each reserved pod, this holds the changed volumes and claims.
        self.by_pod: dict[str, list[Obj]] = {}
        #: This holds the same objects by their kind and key, and then by the pod's uid.
        self._by_object: dict[tuple[str, str], dict[str, Obj]] = {}
        #: This has every watched volume, with the assumed changes.
        self.volumes = VolumeIndex()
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

    def _on_volume(self, old: Obj | None, new: Obj | None) -> None:
        self._index_volume(key_of(new or old or EMPTY))

    def _index_volume(self, name: str) -> None:
        if volume := self.get(VOLUMES, name):
            self.volumes.put(volume)
        else:
            self.volumes.discard(name)
