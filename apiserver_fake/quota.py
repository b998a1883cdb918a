"""Quota admission refuses an object that would exceed a ResourceQuota, and keeps each quota's status up to date."""

import heapq
from collections import Counter
from collections.abc import Callable, Mapping

from apiserver_fake.errors import forbidden
from apiserver_fake.request_context import SERVER_CONTEXT
from apiserver_fake.store import Change, Store
from kube_model.objects import EMPTY, Obj, dig, key_of, parse_timestamp
from kube_model.quantity import Resources
from kube_model.quota import format_usage, hard_limits, usage

QUOTA = "ResourceQuota"
#: If a quota limits one of these, every container must specify the value at this path in its `resources`.
_REQUIRED_PATHS = {
    "cpu": ("requests", "cpu"),
    "memory": ("requests", "memory"),
    "requests.cpu": ("requests", "cpu"),
    "requests.memory": ("requests", "memory"),
    "limits.cpu": ("limits", "cpu"),
    "limits.memory": ("limits", "memory"),
}


class _QuotaUsage:
    """This tracks how much of one quota is used, in total and by each object."""

    def __init__(self, quota: Obj) -> None:
        self.quota = quota
        self.used: Counter[str] = Counter()
        self._by_object: dict[tuple[str, str], Resources] = {}

    def set_object_usage(self, kind: str, key: str, amounts: Resources) -> bool:
        """Record that an object uses `amounts`. Return whether that differs from what it used before."""
        before = self._by_object.pop((kind, key), EMPTY)
        if any(amounts.values()):
            self._by_object[kind, key] = amounts
        self.used.subtract(before)
        self.used.update(amounts)
        return before != self._by_object.get((kind, key), EMPTY)


class Quotas:
    def __init__(self, store: Store, unix_time: Callable[[], float]) -> None:
        self._store = store
        self._unix_time = unix_time
        #: The usages are indexed by namespace, and then by the quota's name.
        self._usages: dict[str, dict[str, _QuotaUsage]] = {}
        #: The quotas with these keys may need a new status.
        self.outdated: dict[str, _QuotaUsage] = {}
        #: This heap holds the end of each terminating pod's grace period, and its key.
        #: After that time the pod does not count, even if its node is dead and so never removes it.
        self._grace_period_ends: list[tuple[float, str]] = []
        for quota in store.objects[QUOTA].values():
            self._start_tracking(quota)
        store.kind_listeners[QUOTA].append(self._on_quota)

    def admit(self, kind: str, obj: Obj, old: Obj | None = None) -> None:
        """Raise 403 if `obj` would break a quota of its namespace. Upstream: CheckRequest.

        If `obj` replaces `old`, only the increase is charged.
        """
        usages = self._usages.get(obj["metadata"].get("namespace", ""))
        if not usages:
            return
        while self._grace_period_ends and self._grace_period_ends[0][0] < self._unix_time():
            _, key = heapq.heappop(self._grace_period_ends)
            self._update_usage("Pod", key, self._store.objects["Pod"].get(key))
        for name, quota_usage in sorted(usages.items()):
            requested = usage(kind, obj, quota_usage.quota)
            if old:
                charged = usage(kind, old, quota_usage.quota)
                requested = {
                    resource: max(0, value - charged.get(resource, 0)) for resource, value in requested.items()
                }
            used = quota_usage.used
            hard = hard_limits(quota_usage.quota)
            if kind == "Pod" and requested and (missing := _missing_resources(obj["spec"], hard)):
                raise forbidden(kind, key_of(obj), f"failed quota: {name}: must specify {missing}")
            exceeded = sorted(
                resource for resource, value in requested.items() if value and used[resource] + value > hard[resource]
            )
            if exceeded:
                why = (
                    f"exceeded quota: {name}, requested: {_format_amounts(requested, exceeded)}, "
                    f"used: {_format_amounts(used, exceeded)}, limited: {_format_amounts(hard, exceeded)}"
                )
                raise forbidden(kind, key_of(obj), why)

    def write_statuses(self) -> None:
        """Store a new status for each quota whose usage or limits have changed."""
        while self.outdated:
            key, quota_usage = self.outdated.popitem()
            if quota := self._store.objects[QUOTA].get(key):
                hard = quota["spec"].get("hard", {})
                status = {"hard": hard, "used": {name: format_usage(name, quota_usage.used[name]) for name in hard}}
                if status != quota.get("status"):
                    self._store.put(QUOTA, key, quota | {"status": status}, SERVER_CONTEXT)

    def _on_quota(self, change: Change) -> None:
        namespace, _, name = change.key.partition("/")
        if change.new is None:
            del self._usages[namespace][name]
        elif change.old is None or change.old["spec"] != change.new["spec"]:
            self._start_tracking(change.new)

    def _on_change(self, change: Change) -> None:
        if change.kind != "Event":
            self._update_usage(change.kind, change.key, change.new)

    def _start_tracking(self, quota: Obj) -> None:
        """Count the objects in the namespace of a new or changed quota, starting from zero."""
        if not self._usages:  # Until the first quota, no other write matters.
            self._store.listeners.append(self._on_change)
        namespace = quota["metadata"]["namespace"]
        quota_usage = _QuotaUsage(quota)
        self._usages.setdefault(namespace, {})[quota["metadata"]["name"]] = quota_usage
        self.outdated[key_of(quota)] = quota_usage
        for kind, objects in list(self._store.objects.items()):
            if kind == "Event":
                continue
            for key, obj in objects.items():
                if key.startswith(f"{namespace}/"):
                    self._update_usage(kind, key, obj)

    def _update_usage(self, kind: str, key: str, obj: Obj | None) -> None:
        """Record what `obj` uses of each quota in its namespace. It is None if it has been removed."""
        usages = self._usages.get(key.rpartition("/")[0], EMPTY)
        if usages and obj and kind == "Pod" and (deletion := obj["metadata"].get("deletionTimestamp")):
            grace_period_end = parse_timestamp(deletion)
            if grace_period_end < self._unix_time():
                obj = obj | {"status": {"phase": "Failed"}}  # It counts like a pod that has finished.
            else:
                heapq.heappush(self._grace_period_ends, (grace_period_end, key))
        for quota_usage in usages.values():
            amounts = usage(kind, obj, quota_usage.quota) if obj else {}
            if quota_usage.set_object_usage(kind, key, amounts):
                self.outdated[key_of(quota_usage.quota)] = quota_usage


def _format_amounts(amounts: Mapping[str, int], resources: list[str]) -> str:
    return ",".join(f"{resource}={format_usage(resource, amounts[resource])}" for resource in resources)


def _missing_resources(spec: Obj, hard: Resources) -> str:
    """Return the resources that containers must specify under the limits `hard` but do not, as text for the error."""
    if spec.get("resources"):  # The pod specifies its resources as a whole.
        return ""
    containers = [*spec["containers"], *spec.get("initContainers", ())]
    missing = []
    for resource in sorted(hard.keys() & _REQUIRED_PATHS):
        path = _REQUIRED_PATHS[resource]
        names = sorted(container["name"] for container in containers if dig(container, "resources", *path) is None)
        if names:
            missing.append(f"{resource} for: {','.join(names)}")
    return "; ".join(missing)
