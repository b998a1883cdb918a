"""Node Leases are not stored. They are computed when they are read or watched.

The store holds one Heartbeat object for each kubelet host, which stands for the Leases of all the nodes on that host.
"""

from collections.abc import Collection, Iterator
from datetime import UTC, datetime

from apiserver_fake.query import Query
from apiserver_fake.request_context import RequestContext
from apiserver_fake.store import Change, Store
from kube_model.api import RenewNodeLeases
from kube_model.kinds import API_VERSIONS
from kube_model.node import kubelet_host, last_heartbeat
from kube_model.objects import Obj, key_of

NAMESPACE = "kube-node-lease"
LEASE_DURATION_S = 40


class NodesByHost:
    """This knows which nodes a host's heartbeat stands for."""

    def __init__(self, store: Store) -> None:
        self._store = store
        #: These are ordered sets of names, by the host's number and the number of hosts.
        self._names: dict[tuple[int, int], dict[str, None]] = {}
        store.kind_listeners["Node"].append(self._on_change)

    def on_host_of(self, heartbeat: RenewNodeLeases) -> Collection[str]:
        """Return the names of the host's nodes. The result changes when nodes come and go."""
        host, hosts = heartbeat.host, heartbeat.hosts
        if (host, hosts) not in self._names:
            nodes = self._store.objects["Node"]
            self._names[host, hosts] = {name: None for name in nodes if kubelet_host(name, hosts) == host}
        return self._names[host, hosts]

    def _on_change(self, change: Change) -> None:
        if change.old and change.new:
            return
        for (host, hosts), names in self._names.items():
            if not change.new:
                names.pop(change.key, None)
            elif kubelet_host(change.key, hosts) == host:
                names[change.key] = None


def record_heartbeat(store: Store, renewal: RenewNodeLeases, now: float, context: RequestContext) -> None:
    """Store the Heartbeat of a host. Each silent node keeps the time at which its Lease was last renewed."""
    name = str(renewal.host)
    previous = store.objects["Heartbeat"].get(name, {"silent": {}, "time": now})
    heartbeat = {
        "apiVersion": API_VERSIONS["Heartbeat"],
        "kind": "Heartbeat",
        "metadata": {"name": name, "uid": f"heartbeat-{name}"},
        "hosts": renewal.hosts,
        "time": now,
        "silent": {node: previous["silent"].get(node, previous["time"]) for node in renewal.silent},
    }
    store.put("Heartbeat", name, heartbeat, context)


def node_leases(store: Store) -> dict[str, Obj]:
    """Return the Lease of each node that has had a heartbeat, by key."""
    leases = {}
    for name, node in store.objects["Node"].items():
        if (renewed_at := last_heartbeat(name, store.objects["Heartbeat"])) is not None:
            leases[f"{NAMESPACE}/{name}"] = _lease(node, renewed_at, store.version)
    return leases


def selects_node_leases(query: Query) -> bool:
    return query.kind == "Lease" and query.namespace in ("", NAMESPACE)


def lease_changes(store: Store, change: Change) -> Iterator[Change]:
    """Yield the changes to node Leases that `change` stands for. They all have its resourceVersion."""

    def lease_change(node: Obj, old_at: float | None, new_at: float | None) -> Change:
        old, new = (None if at is None else _lease(node, at, change.version) for at in (old_at, new_at))
        return Change(change.version, "Lease", f"{NAMESPACE}/{key_of(node)}", old, new, change.writer)

    if change.kind == "Heartbeat" and change.new:
        for name, node in store.objects["Node"].items():
            old_at = last_heartbeat(name, {change.key: change.old} if change.old else {})
            new_at = last_heartbeat(name, {change.key: change.new})
            if old_at != new_at:
                yield lease_change(node, old_at, new_at)
    elif change.kind == "Node" and (renewed_at := last_heartbeat(change.key, store.objects["Heartbeat"])) is not None:
        if change.new and not change.old:
            yield lease_change(change.new, None, renewed_at)
        elif change.old and not change.new:
            yield lease_change(change.old, renewed_at, None)


def _lease(node: Obj, renewed_at: float, version: int) -> Obj:
    renew_time = datetime.fromtimestamp(renewed_at, UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")
    metadata = node["metadata"]
    name = metadata["name"]
    return {
        "apiVersion": API_VERSIONS["Lease"],
        "kind": "Lease",
        "metadata": {
            "name": name,
            "namespace": NAMESPACE,
            "uid": f"1ea5e000{metadata['uid'][8:]}",
            "resourceVersion": str(version),
            "creationTimestamp": metadata["creationTimestamp"],
            "ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": name, "uid": metadata["uid"]}],
        },
        "spec": {"holderIdentity": name, "leaseDurationSeconds": LEASE_DURATION_S, "renewTime": renew_time},
    }
