"""This module stores the objects for `explain`. They go through the same API server code as in a run."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from random import Random

from apiserver_fake.bootstrap import STANDARD_CLASS, create_standard_objects
from apiserver_fake.registry import Registry
from apiserver_fake.request_context import SERVER_CONTEXT
from apiserver_fake.store import Change, Store
from apiserver_fake.strategies import initial_fields
from controllers_fake.volume_choice import (
    CLAIM,
    VOLUME,
    can_provision,
    ephemeral_claims,
    existing_volume_for,
    provisioned_volume,
    waits_for_node,
)
from kube_model import volumes
from kube_model.api import ApiError
from kube_model.defaulting import with_defaults
from kube_model.kinds import kind_of
from kube_model.objects import EMPTY, Obj, controller_of, dig, key_of, timestamp, with_metadata, with_spec
from kube_model.patch import merge
from kube_model.pod import Pod
from kube_model.workloads import pod_template_of
from kubelet_fake.pool import NO_POOL
from schedlab.inputs import dumps
from schedlab.inputs.held import with_held_states
from schedlab.inputs.manifests import Manifest
from schedlab.sentences import some_of
from schedlab_actors.disk import Disk

#: A manifest without a uid can describe a state with these fields of its metadata.
_STATE_METADATA = ("creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds")
_OWNED_KINDS = ("ReplicaSet", "Pod")


class Objects:
    """A dumped object is stored as it is. Any other object goes through admission, and then keeps its own status."""

    def __init__(self, manifests: Iterable[Manifest], warnings: list[str]) -> None:
        dumped, written = dumps.dumped_and_written(with_held_states(list(manifests)))
        now = dumps.latest_timestamp(dumped)
        self._warnings = warnings
        self._dumped_uids = {manifest.object["metadata"]["uid"] for manifest in dumped}
        self._store = Store(Disk())
        self.registry = Registry(self._store, Random(0), lambda: now, self._dumped_uids)
        self.by_kind = self._store.objects
        #: This says why admission refused an object, by its uid. A refused object is kept, so that it can be explained.
        self.refusals: dict[str, str] = {}
        #: These are the manifests without a uid, by kind and key.
        self.written: dict[tuple[str, str], Obj] = {}

        #: These are the dumped objects as they were before a manifest was applied over them, by uid.
        self.before_apply: dict[str, Obj] = {}

        create_standard_objects(self.registry)
        if dumps.has_storage_classes(dumped):
            self.registry.patch("StorageClass", STANDARD_CLASS, dumps.NOT_DEFAULT, SERVER_CONTEXT)
        for manifest in dumped:
            self._restore(manifest.object)
        for implied in dumps.implied_classes(dumped):
            self._add_implied(implied, written)
        refused = [obj for manifest in written if (obj := self._apply(manifest.object))]
        for obj in refused:  # These come last, and the quotas are not told about them.
            self.by_kind[kind_of(obj)].setdefault(key_of(obj), obj)
        for node in list(self.by_kind["Node"].values()):
            if not node["status"].get("allocatable"):  # Its kubelet would report the default resources.
                self._put(node | {"status": node["status"] | NO_POOL.resources()})
        self._bind_written_claims(written)

        #: This has the ReplicaSets and the pods by their kind and their controller's uid, and then by key.
        self._owned: defaultdict[tuple[str, str], dict[str, Obj]] = defaultdict(dict)
        for kind in _OWNED_KINDS:
            for key, obj in self.by_kind[kind].items():
                self._owned[kind, _controller_uid(obj)][key] = obj
            self._store.kind_listeners[kind].append(self._on_change)

    def subscribe(self, listener: Callable[[str, Obj | None, Obj | None], None]) -> None:
        """Call `listener` with the kind, the old version and the new version of each object that changes."""
        self._store.listeners.append(lambda change: listener(change.kind, change.old, change.new))

    def create(self, obj: Obj) -> Obj:
        """Create an object as a controller would, or raise ApiError. A claim also gets its volume, if it can."""
        if existing := self.by_kind[kind_of(obj)].get(key_of(obj)):
            return existing
        created = self.registry.create(obj, SERVER_CONTEXT)
        return self._bind(created) if kind_of(obj) == CLAIM else created

    def owned_by(self, kind: str, owner: Obj) -> list[Obj]:
        """Return the ReplicaSets or the pods that `owner` controls."""
        return list(self._owned[kind, owner["metadata"]["uid"]].values())

    def create_ephemeral_claims(self, pod: Pod) -> None:
        for claim in ephemeral_claims(pod):
            try:
                self.create(claim)
            except ApiError as error:
                self._warnings.append(f"{pod.key} gets no claim for its ephemeral volume: {error}")

    @contextlib.contextmanager
    def without_pods(self, pods: Sequence[Pod]) -> Iterator[None]:
        """Free the names and the quota of these pods until the `with` block ends."""
        for pod in pods:
            self._store.remove("Pod", pod.key, SERVER_CONTEXT)
        try:
            yield
        finally:
            for pod in pods:
                self._put(pod.raw)

    def _on_change(self, change: Change) -> None:
        if change.old:
            del self._owned[change.kind, _controller_uid(change.old)][change.key]
        if change.new:
            self._owned[change.kind, _controller_uid(change.new)][change.key] = change.new

    def _put(self, obj: Obj) -> Obj:
        return self._store.put(kind_of(obj), key_of(obj), obj, SERVER_CONTEXT)

    def _restore(self, obj: Obj) -> None:
        self._ensure_namespace(obj)
        self._put(_as_stored(obj))

    def _ensure_namespace(self, obj: Obj) -> None:
        if (name := obj["metadata"].get("namespace")) and name not in self.by_kind["Namespace"]:
            self.registry.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}, SERVER_CONTEXT)

    def _add_implied(self, implied: Obj, written: list[Manifest]) -> None:
        kind, name = implied["kind"], key_of(implied)
        if name not in self.by_kind[kind] and not any((each.kind, each.key) == (kind, name) for each in written):
            self.registry.create(implied, SERVER_CONTEXT)
            field = "priorityClassName" if kind == "PriorityClass" else "runtimeClassName"
            if any(dig(pod_template_of(each.object)[1], "spec", field) == name for each in written):
                self._warnings.append(f'the dump lacks {kind} "{name}", so it is rebuilt from its pods.')

    def _apply(self, obj: Obj) -> Obj | None:
        """Apply a written object. If admission refuses it, return it with the defaults that it would have."""
        kind = kind_of(obj)
        self._ensure_namespace(obj)
        if "name" not in obj["metadata"]:
            obj = with_metadata(obj, name=f"{obj['metadata']['generateName']}{len(self.written)}")
        last_applied = self.written.get((kind, key_of(obj)))
        self.written[kind, key_of(obj)] = obj
        if (old := self.by_kind[kind].get(key_of(obj))) and old["metadata"]["uid"] in self._dumped_uids:
            self.before_apply.setdefault(old["metadata"]["uid"], old)
        try:
            stored = self.registry.apply(obj, last_applied, SERVER_CONTEXT)
        except ApiError as error:
            return self._note_refusal(_as_stored(obj), error)
        state = {field: obj["metadata"][field] for field in _STATE_METADATA if field in obj["metadata"]}
        if state or obj.get("status"):
            self._put(
                with_metadata(stored, **state)
                | {"status": stored.get("status", {}) | with_defaults(obj).get("status", {})}
            )
        return None

    def _note_refusal(self, obj: Obj, error: ApiError) -> Obj | None:
        kind = kind_of(obj)
        if key_of(obj) in self.by_kind[kind] or not pod_template_of(obj)[1]:
            self._warnings.append(f"the API server would refuse {kind} {key_of(obj)}, so it is left out: {error}")
            return None
        if dig(obj, "spec", "nodeName"):
            self._warnings.append(f"{error}. It is counted on its node as it is written.")
        else:
            self.refusals[obj["metadata"]["uid"]] = str(error)
        return obj

    def _bind_written_claims(self, written: list[Manifest]) -> None:
        """Do what the volume controller would. Do nothing if a written claim has a status of its own."""
        stored = self.by_kind[CLAIM]
        claims = [stored[key] for kind, key in self.written if kind == CLAIM and key in stored]
        if any(manifest.kind == CLAIM and dig(manifest.object, "status", "phase") for manifest in written):
            self._warn_about_unbound(claims)
            return
        for (kind, key), given in self.written.items():
            volume = self.by_kind[VOLUME].get(key) if kind == VOLUME else None
            if volume and not dig(given, "status", "phase") and not dig(volume, "spec", "claimRef", "uid"):
                self._put(volume | {"status": {"phase": "Available"}})
        for claim in claims:
            self._bind(claim)

    def _warn_about_unbound(self, claims: list[Obj]) -> None:
        classes = self.by_kind["StorageClass"]
        unbound = [key_of(each) for each in claims if not volumes.is_bound(each) and not waits_for_node(each, classes)]
        if unbound:
            self._warnings.append(
                f"a claim in these files has a status, so these stay unbound: {some_of(unbound)}. "
                "To let them get volumes as in a run, remove the status of every claim."
            )

    def _bind(self, claim: Obj) -> Obj:
        """Give the claim a volume, if the volume controller would do so without the scheduler."""
        classes = self.by_kind["StorageClass"]
        if volumes.is_bound(claim):
            return claim
        volume = existing_volume_for(claim, self.by_kind[VOLUME], classes)
        needs_new_volume = not volume and not claim["spec"].get("volumeName") and not waits_for_node(claim, classes)
        if needs_new_volume and can_provision(claim, classes):
            volume = self.create(provisioned_volume(claim, classes[volumes.class_name(claim)], node=None))
        if not volume:
            return claim
        bound = {"status": {"phase": "Bound"}}
        self._put(with_spec(volume, claimRef=volumes.claim_reference(claim)) | bound)
        change = {"metadata": {"annotations": {volumes.BIND_COMPLETED: "yes"}}, "spec": {"volumeName": key_of(volume)}}
        return self._put(merge(claim, change | bound))


def _controller_uid(obj: Obj) -> str:
    return str((controller_of(obj) or EMPTY).get("uid", ""))


def _as_stored(obj: Obj) -> Obj:
    """Return the object with the defaults, the metadata and the status that the API server would add."""
    obj = with_defaults(obj)
    generated = {"uid": f"{obj['kind']}/{key_of(obj)}", "creationTimestamp": timestamp(0)}
    status = initial_fields(kind_of(obj), obj).get("status", EMPTY) | obj.get("status", EMPTY)
    return obj | {"metadata": generated | obj["metadata"], "status": status}
