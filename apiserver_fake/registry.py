"""The registry implements the verbs get, create, update, patch, apply and delete for every kind."""

from collections.abc import Callable, Container
from random import Random

from apiserver_fake import errors
from apiserver_fake.admission import KINDS_THAT_ADMIT_PODS, admit_creation, validate_and_default
from apiserver_fake.field_managers import server_side_apply
from apiserver_fake.patching import apply_patch
from apiserver_fake.quota import Quotas
from apiserver_fake.request_context import RequestContext
from apiserver_fake.resize import prepare_for_resize
from apiserver_fake.store import Store
from apiserver_fake.strategies import (
    KINDS_WITH_GENERATION,
    SYSTEM_METADATA,
    initial_fields,
    is_ready_for_removal,
    prepare_for_update,
    with_generated_selector,
    with_required_status_fields,
)
from apiserver_fake.validation import validate_external_write
from kube_model.api import Patch
from kube_model.caches import remembers_last_call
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
    without,
)
from kube_model.patch import merge, with_removals
from kube_model.pod import FINISHED

#: These namespaces cannot be deleted.
PROTECTED_NAMESPACES = ("default", "kube-system", "kube-public")
#: The results of admission are kept for at most this many templates of pods.
MAX_ADMITTED_TEMPLATES = 256
_IDENTITY_PATHS = (("apiVersion",), ("kind",), ("metadata", "name"), ("metadata", "namespace"))


class Registry:
    """Each verb returns the resulting object, or raises ApiError. Upstream: the generic registry's Store."""

    def __init__(
        self, store: Store, random: Random, unix_time: Callable[[], float], reserved_uids: Container[str] = ()
    ) -> None:
        self.store = store
        self.unix_time = unix_time
        self.quotas = Quotas(store, unix_time)
        self._random = random
        self._reserved_uids = reserved_uids
        #: For each generateName, this has the latest template of a pod, and what admission has made of it.
        self._admitted_templates: dict[str, tuple[Obj, Obj]] = {}
        for kind in KINDS_THAT_ADMIT_PODS:
            store.kind_listeners[kind].append(lambda _: self._admitted_templates.clear())

    def get(self, kind: str, key: str, uid: str = "") -> Obj:
        """Return the stored object. If `uid` is given, the object must have it."""
        obj = self.store.objects[kind].get(key)
        if obj is None:
            raise errors.not_found(kind, key)
        if uid and uid != (stored_uid := obj["metadata"]["uid"]):
            raise errors.conflict(
                kind, key, f"Precondition failed: UID in precondition: {uid}, UID in object meta: {stored_uid}"
            )
        return obj

    def create(self, obj: Obj, context: RequestContext) -> Obj:
        if context.field_validation is not None:
            obj = validate_external_write(obj, None, context)
        metadata = obj.get("metadata") or EMPTY
        if metadata.get("name") or "generateName" not in metadata:
            obj = self._admit(obj)
            name = obj["metadata"]["name"]
        else:
            name = self._generate_name(obj)
            obj = self._admit_template(obj, name, context)
        created_at = timestamp(self.unix_time())
        obj = {
            **obj,
            "metadata": {**obj["metadata"], "name": name, "uid": self.new_uid(), "creationTimestamp": created_at},
        }
        kind = kind_of(obj)
        if kind in KINDS_WITH_GENERATION:
            obj["metadata"]["generation"] = 1
        self.quotas.admit(kind, obj)
        if kind == "Job":
            obj = with_generated_selector(obj)
        return self.store.put(kind, key_of(obj), obj, context)

    def _admit(self, obj: Obj) -> Obj:
        """Return a new object with its defaults and its first status, or raise ApiError. Quotas are checked later."""
        obj = validate_and_default(obj)
        kind, key = kind_of(obj), key_of(obj)
        if key in self.store.objects[kind]:
            raise errors.already_exists(kind, key)
        obj = admit_creation(kind, obj, self.store)
        if not obj["metadata"].keys().isdisjoint(SYSTEM_METADATA):
            obj = {**obj, "metadata": without(obj["metadata"], *SYSTEM_METADATA)}
        return {**obj, **initial_fields(kind, obj)}

    def _admit_template(self, template: Obj, name: str, context: RequestContext) -> Obj:
        """Do what `_admit` does for an object with a generated name. The result can have an earlier object's name.

        A controller creates many pods from one template. They share one result, until a rule of admission changes.
        """
        if context.field_validation is not None or template["kind"] != "Pod":
            return self._admit(with_metadata(template, name=name))
        known = self._admitted_templates.get(prefix := template["metadata"]["generateName"])
        if known is None or known[0] != template:
            if len(self._admitted_templates) >= MAX_ADMITTED_TEMPLATES:
                self._admitted_templates.clear()
            known = self._admitted_templates[prefix] = template, self._admit(with_metadata(template, name=name))
        return known[1]

    def update(self, obj: Obj, context: RequestContext, subresource: str = "") -> Obj:
        """Replace the stored object with `obj`, or only one subresource. If nothing changes, write nothing."""
        kind, key = kind_of(obj), key_of(obj)
        old = self._get_as_expected(kind, key, obj["metadata"])
        is_external = context.field_validation is not None
        if subresource == "status" and is_external:
            cleaned = validate_external_write(old | {"status": obj.get("status")}, old, context)
            new = {**old, "status": with_required_status_fields(kind, old, cleaned.get("status", EMPTY))}
        elif subresource == "status":
            new = {**old, "status": obj.get("status", {})}
        else:
            if is_external:
                obj = validate_external_write(obj, old, context)
            if subresource == "resize":
                new = prepare_for_resize(old, obj, self.store)
                self.quotas.admit(kind, new, old)
            else:
                new = prepare_for_update(kind, old, obj, self.store)
        return self._replace(kind, key, old, new, context)

    def _get_as_expected(self, kind: str, key: str, metadata: Obj) -> Obj:
        """Return the stored object, which must have the uid and the resourceVersion that `metadata` gives, if any."""
        old = self.get(kind, key, metadata.get("uid", ""))
        if metadata.get("resourceVersion") not in (None, "", old["metadata"]["resourceVersion"]):
            why = "the object has been modified; please apply your changes to the latest version and try again"
            raise errors.conflict(kind, key, why)
        return old

    def _replace(self, kind: str, key: str, old: Obj, new: Obj, context: RequestContext) -> Obj:
        if new == old:
            return old
        if is_ready_for_removal(kind, new):
            self.store.remove(kind, key, context)
            return new
        return self.store.put(kind, key, new, context)

    def patch(self, kind: str, key: str, patch: Obj, context: RequestContext, subresource: str = "") -> Obj:
        """Apply a component's patch: a merge patch in which conditions and taints merge by key."""
        if subresource == "status" and context.field_validation is None:
            old = self._get_as_expected(kind, key, patch.get("metadata", EMPTY))
            status = _merged_status(old.get("status", EMPTY), patch.get("status", EMPTY))
            return self._replace(kind, key, old, {**old, "status": status}, context)
        return self.update(merge(self.get(kind, key), patch, by_key=True), context, subresource)

    def patch_with_style(self, message: Patch, context: RequestContext) -> Obj:
        """Apply a patch in one of Kubernetes's styles: merge, strategic, json or apply (server-side apply)."""
        kind, key = message.kind, message.key
        is_apply = message.style == "apply"
        if is_apply and not message.subresource and key not in self.store.objects[kind]:
            return self.create(server_side_apply(EMPTY, message.patch, message.manager), context)
        old = self.get(kind, key)
        if is_apply:
            new = server_side_apply(old, message.patch, message.manager)
        else:
            new = apply_patch(old, message.patch, message.style)
        for path in _IDENTITY_PATHS:
            if dig(new, *path) != dig(old, *path):
                raise errors.bad_request(f"a patch may not change {'.'.join(path)}")
        return self.update(new, context, message.subresource)

    def apply(self, obj: Obj, last_applied: Obj | None, context: RequestContext) -> Obj:
        """Create or update `obj` as `kubectl apply` does: fields that only `last_applied` has are removed."""
        old = self.store.objects[kind_of(obj)].get(key_of(obj)) if "name" in obj["metadata"] else None
        if old is None:
            return self.create(obj, context)
        patch = with_removals(last_applied or EMPTY, obj)
        patch["metadata"] = without(patch["metadata"], *SYSTEM_METADATA)
        # The stored object has defaults for rollingUpdate, which the other strategies do not allow.
        if obj["kind"] == "Deployment" and (strategy := obj["spec"].get("strategy", EMPTY)).get("type") == "Recreate":
            patch["spec"]["strategy"] = strategy | {"rollingUpdate": None}
        if obj["kind"] in ("DaemonSet", "StatefulSet") and dig(obj, "spec", "updateStrategy", "type") == "OnDelete":
            patch["spec"]["updateStrategy"] = {"type": "OnDelete", "rollingUpdate": None}
        return self.update(merge(old, patch), context)

    def delete(
        self,
        kind: str,
        key: str,
        context: RequestContext,
        *,
        uid: str = "",
        grace_seconds: int | None = None,
        propagation: str = "",
    ) -> Obj:
        """Remove an object, or only set its deletionTimestamp if it is a running pod or has finalizers.

        A later delete can shorten the grace period.
        """
        old = self.get(kind, key, uid)
        if kind == "Namespace" and key in PROTECTED_NAMESPACES:
            raise errors.forbidden(kind, key, "this namespace may not be deleted")
        grace_s = 0
        if kind == "Pod" and "nodeName" in old["spec"] and old["status"]["phase"] not in FINISHED:
            grace_s = old["spec"]["terminationGracePeriodSeconds"] if grace_seconds is None else grace_seconds
        requested_at = self.unix_time()
        if is_terminating(old):
            old_grace_s = old["metadata"].get("deletionGracePeriodSeconds", 0)
            if grace_s >= old_grace_s and not is_ready_for_removal(kind, old):
                return old
            requested_at = parse_timestamp(old["metadata"]["deletionTimestamp"]) - old_grace_s
        new = with_metadata(
            old, deletionTimestamp=timestamp(requested_at + grace_s), deletionGracePeriodSeconds=grace_s
        )
        if kind == "Namespace":
            new["status"] = {"phase": "Terminating"}
        if (finalizer := FINALIZER_FOR.get(propagation)) and kind in API_VERSIONS and kind not in ("Event", "Lease"):
            finalizers = [*new["metadata"].get("finalizers", ()), finalizer]
            new = with_metadata(new, finalizers=list(dict.fromkeys(finalizers)))
        if is_ready_for_removal(kind, new):
            self.store.remove(kind, key, context)
            return old
        return self.store.put(kind, key, new, context)

    def new_uid(self) -> str:
        """Return a version 4 UUID, drawn from the run's seeded random numbers."""
        while True:
            digits = f"{self._random.getrandbits(128):032x}"
            uid = f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"
            if uid not in self._reserved_uids:
                return uid

    def _generate_name(self, obj: Obj) -> str:
        """Return an unused name: the generateName of `obj`, followed by five random characters."""
        existing = self.store.objects[kind_of(obj)]
        prefix = str(obj["metadata"]["generateName"])[:58]
        namespace = obj["metadata"].get("namespace") or "default"
        while True:
            name = prefix + "".join(self._random.choices(NAME_ALPHABET, k=5))
            if name not in existing and f"{namespace}/{name}" not in existing:
                return name


@remembers_last_call
def _merged_status(status: Obj, patch: Obj) -> Obj:
    return merge(status, patch, by_key=True)
