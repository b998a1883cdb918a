"""The verbs: create, update, patch, apply and delete, for every kind."""

from collections.abc import Callable
from random import Random

from apiserver_fake import errors
from apiserver_fake.admission import SYSTEM_PRIORITIES, admit_creation, admit_update, prepare
from apiserver_fake.field_managers import applied
from apiserver_fake.patching import patched
from apiserver_fake.quota import Quotas
from apiserver_fake.scrutiny import Scrutiny
from apiserver_fake.store import Store
from kube_model.api import Patch
from kube_model.kinds import API_VERSIONS, kind_of
from kube_model.objects import (
    EMPTY,
    FINALIZER_FOR,
    NAME_ALPHABET,
    Obj,
    dig,
    is_terminating,
    key_of,
    parse_timestamp,
    timestamp,
    with_metadata,
    with_spec,
    without,
)
from kube_model.patch import merge, with_removals
from kube_model.pod import FINISHED, PodSpec
from kube_model.volumes import DEFAULT_CLASS

STANDARD_NAMESPACES = ("default", "kube-system", "kube-public", "kube-node-lease")

STANDARD_CLASS = {
    "apiVersion": API_VERSIONS["StorageClass"],
    "kind": "StorageClass",
    "metadata": {"name": "standard", "annotations": {DEFAULT_CLASS: "true"}},
    "provisioner": "disk.schedlab",
    "volumeBindingMode": "WaitForFirstConsumer",
}

#: Metadata that the server owns.
_SERVER_SET = (
    "uid",
    "creationTimestamp",
    "resourceVersion",
    "generation",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
)
_HAS_GENERATION = ("Pod", "Deployment", "ReplicaSet", "DaemonSet", "StatefulSet", "Job", "PodDisruptionBudget")
#: Clients refuse a status that lacks these.
_ALWAYS_COUNTED = {
    "ReplicaSet": "replicas",
    "StatefulSet": "replicas availableReplicas",
    "DaemonSet": "currentNumberScheduled desiredNumberScheduled numberMisscheduled numberReady",
    "PodDisruptionBudget": "currentHealthy desiredHealthy disruptionsAllowed expectedPods",
}
_GATED = {
    "type": "PodScheduled",
    "status": "False",
    "reason": "SchedulingGated",
    "message": "Scheduling is blocked due to non-empty scheduling gates",
}


class Registry:
    def __init__(self, store: Store, random: Random, unix_time: Callable[[], float]) -> None:
        self.store = store
        self._random, self.unix_time = random, unix_time
        self.quotas = Quotas(store, unix_time)
        #: Set for as long as a write from outside is being answered.
        self.scrutiny: Scrutiny | None = None

    def bootstrap(self, by: str) -> None:
        """What every new cluster has."""
        for name in STANDARD_NAMESPACES:
            self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}, by)
        for name, value in SYSTEM_PRIORITIES.items():
            version = API_VERSIONS["PriorityClass"]
            self.create(
                {"apiVersion": version, "kind": "PriorityClass", "metadata": {"name": name}, "value": value}, by
            )

        self.create(STANDARD_CLASS, by)

    def get(self, kind: str, key: str, uid: str = "") -> Obj:
        obj = self.store.objects[kind].get(key)
        if obj is None:
            raise errors.not_found(kind, key)
        if uid and uid != (stored := obj["metadata"]["uid"]):
            raise errors.conflict(
                kind, key, f"Precondition failed: UID in precondition: {uid}, UID in object meta: {stored}"
            )
        return obj

    def create(self, obj: Obj, by: str) -> Obj:
        if self.scrutiny:
            obj = self.scrutiny.check(obj)
        metadata = obj.get("metadata") or EMPTY
        if not metadata.get("name") and "generateName" in metadata:
            obj = with_metadata(obj, name=self._free_name(obj))
        obj = prepare(obj)
        kind, key = kind_of(obj), key_of(obj)
        if key in self.store.objects[kind]:
            raise errors.already_exists(kind, key)
        obj = admit_creation(kind, obj, self.store)
        metadata = obj["metadata"]
        metadata = dict(metadata) if metadata.keys().isdisjoint(_SERVER_SET) else without(metadata, *_SERVER_SET)
        metadata["uid"], metadata["creationTimestamp"] = self.new_uid(), timestamp(self.unix_time())
        if kind in _HAS_GENERATION:
            metadata["generation"] = 1
        obj = {**obj, "metadata": metadata, **first_status(kind, obj)}
        self.quotas.admit(kind, obj)
        return self.store.put(kind, key, _with_own_selector(obj) if kind == "Job" else obj, by)

    def update(self, obj: Obj, by: str, subresource: str = "") -> Obj:
        kind, key, metadata = kind_of(obj), key_of(obj), obj["metadata"]
        old = self.get(kind, key, metadata.get("uid", ""))
        if metadata.get("resourceVersion") not in (None, "", old["metadata"]["resourceVersion"]):
            why = "the object has been modified; please apply your changes to the latest version and try again"
            raise errors.conflict(kind, key, why)
        if self.scrutiny and subresource == "status":
            status = self.scrutiny.check(old | {"status": obj.get("status")}, old).get("status", EMPTY)
            obj = {"status": _whole_status(kind, old, status)}
        elif self.scrutiny:
            obj = self.scrutiny.check(obj, old)
        new = (
            {**old, "status": obj.get("status", {})}
            if subresource == "status"
            else _revised(kind, old, obj, self.store)
        )
        if new == old:
            return old
        if _is_finalized(kind, new):
            self.store.remove(kind, key, by)
            return new
        return self.store.put(kind, key, new, by)

    def patch(self, kind: str, key: str, patch: Obj, by: str, subresource: str = "") -> Obj:
        return self.update(merge(self.get(kind, key), patch, by_key=True), by, subresource)

    def patch_from_outside(self, request: Patch, by: str) -> Obj:
        kind, key, is_apply = request.kind, request.key, request.style == "apply"
        if is_apply and not request.subresource and key not in self.store.objects[kind]:
            return self.create(applied(EMPTY, request.patch, request.manager), by)
        old = self.get(kind, key)
        new = applied(old, request.patch, request.manager) if is_apply else patched(old, request.patch, request.style)
        for path in (("apiVersion",), ("kind",), ("metadata", "name"), ("metadata", "namespace")):
            if dig(new, *path) != dig(old, *path):
                raise errors.bad_request(f"a patch may not change {'.'.join(path)}")
        return self.update(new, by, request.subresource)

    def apply(self, obj: Obj, last_applied: Obj | None, by: str) -> Obj:
        old = self.store.objects[kind_of(obj)].get(key_of(obj)) if "name" in obj["metadata"] else None
        if old is None:
            return self.create(obj, by)
        patch = with_removals(last_applied or EMPTY, obj)
        patch["metadata"] = without(patch["metadata"], *_SERVER_SET)
        if obj["kind"] == "Deployment" and (strategy := obj["spec"].get("strategy", EMPTY)).get("type") == "Recreate":
            patch["spec"]["strategy"] = strategy | {"rollingUpdate": None}
        if obj["kind"] in ("DaemonSet", "StatefulSet") and dig(obj, "spec", "updateStrategy", "type") == "OnDelete":
            patch["spec"]["updateStrategy"] = {"type": "OnDelete", "rollingUpdate": None}
        return self.update(merge(old, patch), by)

    def delete(
        self, kind: str, key: str, by: str, uid: str = "", grace_seconds: int | None = None, propagation: str = ""
    ) -> Obj:
        """A running pod, and whatever has finalizers, is only marked. A later delete can shorten the wait."""
        old = self.get(kind, key, uid)
        if kind == "Namespace" and key in STANDARD_NAMESPACES[:3]:
            raise errors.forbidden(kind, key, "this namespace may not be deleted")
        grace = 0
        if kind == "Pod" and "nodeName" in old["spec"] and old["status"]["phase"] not in FINISHED:
            grace = old["spec"]["terminationGracePeriodSeconds"] if grace_seconds is None else grace_seconds
        asked_at = self.unix_time()
        if is_terminating(old):
            granted = old["metadata"].get("deletionGracePeriodSeconds", 0)
            if grace >= granted and not _is_finalized(kind, old):
                return old
            asked_at = parse_timestamp(old["metadata"]["deletionTimestamp"]) - granted
        new = with_metadata(old, deletionTimestamp=timestamp(asked_at + grace), deletionGracePeriodSeconds=grace)
        if kind == "Namespace":
            new["status"] = {"phase": "Terminating"}
        if (finalizer := FINALIZER_FOR.get(propagation)) and kind in API_VERSIONS and kind not in ("Event", "Lease"):
            new = with_metadata(
                new, finalizers=list(dict.fromkeys([*new["metadata"].get("finalizers", ()), finalizer]))
            )
        if _is_finalized(kind, new):
            self.store.remove(kind, key, by)
            return old
        return self.store.put(kind, key, new, by)

    def new_uid(self) -> str:
        digits = f"{self._random.getrandbits(128):032x}"
        return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"

    def _free_name(self, obj: Obj) -> str:
        taken, metadata = self.store.objects[kind_of(obj)], obj["metadata"]
        while True:
            name = f"{str(metadata['generateName'])[:58]}{''.join(self._random.choices(NAME_ALPHABET, k=5))}"
            if name not in taken and f"{metadata.get('namespace') or 'default'}/{name}" not in taken:
                return name


def _with_own_selector(job: Obj) -> Obj:
    """A Job's pods are told apart by its uid."""
    if job["spec"].get("manualSelector") and "selector" in job["spec"]:
        return job
    labels = {"controller-uid": job["metadata"]["uid"], "job-name": job["metadata"]["name"][:63].rstrip("-.")}
    labels |= {f"batch.kubernetes.io/{key}": value for key, value in labels.items()}
    selector = {"matchLabels": {"batch.kubernetes.io/controller-uid": job["metadata"]["uid"]}}
    return merge(with_spec(job, selector=selector), {"spec": {"template": {"metadata": {"labels": labels}}}})


def first_status(kind: str, obj: Obj) -> Obj:
    if kind == "Pod":
        gated = {"conditions": [_GATED]} if obj["spec"].get("schedulingGates") else EMPTY
        return {"status": {"phase": "Pending", "qosClass": PodSpec.parse(obj["spec"]).qos_class, **gated}}
    if kind == "Namespace":
        return {"spec": {"finalizers": ["kubernetes"]}, "status": {"phase": "Active"}}
    if kind in ("PersistentVolume", "PersistentVolumeClaim"):
        return {"status": {"phase": "Pending"}}
    return {"status": dict.fromkeys(_ALWAYS_COUNTED.get(kind, "").split(), 0)} if kind in _HAS_GENERATION else EMPTY


def _whole_status(kind: str, old: Obj, given: Obj) -> Obj:
    """With the fields that everyone relies on, whatever a client left out."""
    if kind == "Node":
        return {"allocatable": given.get("capacity", {}), **given}
    relied_on = {field: old["status"][field] for field in ("phase", "qosClass") if field in old.get("status", EMPTY)}
    return dict.fromkeys(_ALWAYS_COUNTED.get(kind, "").split(), 0) | relied_on | given


def _revised(kind: str, old: Obj, given: Obj, store: Store) -> Obj:
    """The stored object after an update, which can change neither its status nor what the server owns."""
    new = admit_update(old, prepare(without(given, "status") if kind in API_VERSIONS else given), store)
    owned = {field: old["metadata"][field] for field in _SERVER_SET if field in old["metadata"]}
    if "generation" in owned and new.get("spec") != old.get("spec"):
        owned["generation"] += 1
    new = {**new, "metadata": without(new["metadata"], *_SERVER_SET) | owned}
    return new | {"status": old["status"]} if kind in API_VERSIONS and "status" in old else new


def _is_finalized(kind: str, obj: Obj) -> bool:
    metadata = obj["metadata"]
    if "deletionTimestamp" not in metadata or metadata.get("deletionGracePeriodSeconds") or metadata.get("finalizers"):
        return False
    return kind != "Namespace" or not dig(obj, "spec", "finalizers")
