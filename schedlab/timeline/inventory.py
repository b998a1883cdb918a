"""Tracks the objects that the timeline will have created by each step, to catch a misspelt name before the run."""

from collections import defaultdict

from controllers_fake.deletion_order import DELETION_COST
from kube_model.kinds import is_namespaced, resource_name
from kube_model.objects import Obj, dig, key_of, labels_of, short_name
from kube_model.quantity import amount
from kube_model.resize import container_sizes
from kube_model.resource_policy import RESOURCE_POLICY
from kube_model.shapes import nearest, suggest
from kube_model.workloads import WORKLOAD_KINDS, pod_template_of
from kubelet_fake.pool import Pool
from schedlab.experiment.model import MAX_NODES, NodePool
from schedlab.timeline.actions import TARGET_LABELS

#: Every cluster starts with these objects.
_BUILT_IN_OBJECTS = {
    "Namespace": ("default", "kube-system", "kube-public", "kube-node-lease"),
    "StorageClass": ("standard",),
    "PriorityClass": ("system-cluster-critical", "system-node-critical"),
}
#: Controllers create objects of these kinds, with names that contain the owner's name.
_MADE_BY_CONTROLLERS = ("Pod", "ReplicaSet", "PersistentVolumeClaim", "PersistentVolume")


class Inventory:
    def __init__(self, pools: list[NodePool]) -> None:
        """Start with the built-in objects, and the nodes that `pools` have at their largest."""
        self._pools = {pool.name: pool for pool in pools}
        self._pool_sizes = {pool.name: pool.count for pool in pools}
        #: This many nodes of each pool are in `targets` and `objects`.
        self._listed_nodes: dict[str, int] = {}
        #: Holds the names of the workloads, without their namespaces, by their length.
        self._workload_names: defaultdict[int, set[str]] = defaultdict(set)
        #: Holds the allocatable quantities of each Node object that states them, by its name.
        self._node_sizes: dict[str, Obj] = {}
        #: Steps add nodes to these pools, with numbers that are not known before the run.
        self._changed_pools: set[str] = set()
        #: Holds each object as it was last applied, by kind and key. The value is None if it was never applied.
        self.objects: defaultdict[str, dict[str, Obj | None]] = defaultdict(dict)
        #: Holds those Pods and workloads of `objects` whose pods have a pod-deletion-cost, by kind and key.
        self.with_deletion_cost: dict[tuple[str, str], Obj] = {}
        #: Holds the names that each kind of node target can take. The inner dicts are ordered sets.
        self.targets: dict[str, dict[str, None]] = {"node": {}, "pool": {}, "zone": {}}
        #: Holds the resources that some node has, as an ordered set.
        self.resources: dict[str, None] = {}
        #: The keys of the objects that arrive during the run are one of these, and a number. They are by kind.
        self.arriving: dict[str, dict[str, None]] = {}
        for kind, names in _BUILT_IN_OBJECTS.items():
            self.objects[kind] = dict.fromkeys(names)
        for section in pools:
            pool = section.as_pool()
            self.targets["pool"][pool.name] = None
            self.resources |= dict.fromkeys(pool.capacity)
            self._add_pool_nodes(pool, section.autoscale.max if section.autoscale else section.count)
            for index in range(len(pool.zones) or 1):
                self.add_targets_from(labels_of(pool.node(index, {})))

    def pool_to_change(self, name: str) -> NodePool:
        """Return the pool that a step resizes or upgrades. Raise ValueError if there is none with this name."""
        if name not in self._pools:
            advice = suggest(name.removeprefix("pool/"), self._pools) if self._pools else "Add it."
            raise ValueError(f'there is no pool "{name}" under `nodes`. {advice}')
        self._changed_pools.add(name)
        return self._pools[name]

    def resize_pool(self, pool: NodePool, count: int) -> None:
        """Record that a pool gets this size. Raise ValueError if it cannot have it."""
        if pool.autoscale and not pool.count <= count <= pool.autoscale.max:
            raise ValueError(f"this pool has `autoscale`. Use a count from {pool.count} to {pool.autoscale.max}.")
        if count > MAX_NODES:
            raise ValueError(f"there would be more than {MAX_NODES:,} nodes. Use fewer.")
        self._add_pool_nodes(pool.as_pool(), count)
        self._pool_sizes[pool.name] = count

    def allocatable(self, resource: str) -> int:
        """Return the total of a resource on the nodes so far. Virtual nodes and an autoscaler's are left out."""
        total = sum(amount(resource, size.get(resource, 0)) for size in self._node_sizes.values())
        for name, pool in self._pools.items():
            if not pool.virtual:
                total += self._pool_sizes[name] * pool.as_pool().allocatable().get(resource, 0)
        return total

    def _add_pool_nodes(self, pool: Pool, count: int) -> None:
        listed = self._listed_nodes.get(pool.name, 0)
        self._listed_nodes[pool.name] = max(listed, count)
        for index in range(listed, count):
            name = pool.node_name(index)
            self.targets["node"][name] = None
            self.objects["Node"].setdefault(name)

    def _may_be_added(self, node: str) -> bool:
        pool, _, number = node.rpartition("-")
        return pool in self._changed_pools and number.isdecimal()

    def has(self, kind: str, key: str) -> bool:
        return key in self.objects.get(kind, ())

    def add(self, kind: str, obj: Obj, applied: bool = True) -> Obj | None:
        """Record an object, and return the version of it that was last applied, if there is one."""
        objects = self.objects[kind]
        if "name" not in obj["metadata"]:
            return None
        key = key_of(obj)
        last_applied = objects.get(key)
        # The lint needs the selector of every ResourcePolicy and RuntimeClass, including one from a dump.
        objects[key] = obj if applied or kind in (RESOURCE_POLICY, "RuntimeClass") else None
        if kind == "Pod" or kind in WORKLOAD_KINDS:
            self.with_deletion_cost.pop((kind, key), None)
            if applied and DELETION_COST in dig(pod_template_of(obj)[1], "metadata", "annotations", default=()):
                self.with_deletion_cost[kind, key] = obj
        if kind in WORKLOAD_KINDS:
            name = key.partition("/")[2]
            self._workload_names[len(name)].add(name)
        if kind == "Node":
            self.targets["node"][key] = None
            self.add_targets_from(labels_of(obj))
            for field in ("capacity", "allocatable"):
                self.resources |= dict.fromkeys(dig(obj, "status", field, default=()))
            if size := dig(obj, "status", "allocatable") or dig(obj, "status", "capacity"):
                self._node_sizes[key] = size
        return last_applied

    def add_arrivals(self, kind: str, namespaces: list[str], load: str) -> None:
        self.objects.setdefault(kind, {})
        self.arriving.setdefault(kind, {}).update({f"{namespace}/{load}-": None for namespace in namespaces})

    def may_arrive(self, kind: str, key: str) -> bool:
        prefix = key.rstrip("0123456789")
        return prefix != key and prefix in self.arriving.get(kind, ())

    def add_targets_from(self, labels: Obj) -> None:
        """Record the pool and the zone in a node's labels as valid targets."""
        for kind, label in TARGET_LABELS.items():
            if labels.get(label):
                self.targets[kind][labels[label]] = None

    def resolve_kind(self, word: str) -> str:
        """Return the kind that `word` names in any of kubectl's spellings: Pod, pod or pods."""
        kinds = list(dict.fromkeys([*self.objects, *_MADE_BY_CONTROLLERS, *WORKLOAD_KINDS]))
        for spell in (
            str.lower,
            lambda kind: kind.partition(".")[0].lower(),
            lambda kind: resource_name(kind).partition(".")[0],
        ):
            for kind in kinds:
                if spell(kind) == word.lower() and (
                    self.objects.get(kind) or kind in (*_MADE_BY_CONTROLLERS, *self.arriving)
                ):
                    return kind
        raise ValueError(
            f'no earlier step creates a "{word}". {suggest(word, [kind for kind in kinds if self.objects.get(kind)])}'
        )

    def resolve_key(self, kind: str, name: str) -> str:
        """Return the key of the object with this name. Raise ValueError if it cannot exist at this step."""
        key = f"default/{name}" if is_namespaced(kind) and "/" not in name else name
        known = self.objects.get(kind, {})
        if key in known or (kind in _MADE_BY_CONTROLLERS and self._contains_workload_name(key)):
            return key
        if self.may_arrive(kind, key) or (kind == "Node" and self._may_be_added(key)):
            return key
        in_other_namespace = next((other for other in known if other.endswith(f"/{name}")), None)
        suggestion = in_other_namespace or nearest(name, [short_name(other) for other in known])
        advice = f'Did you mean "{suggestion}"?' if suggestion else "Create it first, with `apply` or `load`."
        raise ValueError(f'there is no {kind} "{name}" at that time. {advice}')

    def _contains_workload_name(self, key: str) -> bool:
        return any(
            key[start : start + length] in names
            for length, names in self._workload_names.items()
            for start in range(len(key) - length + 1)
        )

    def resolve_container(self, pod_key: str, name: str | None) -> tuple[str, str]:
        """Return the field of the pod's spec that lists the container, and its name. None means the only container.

        Raise ValueError if there is no such container, or if the choice is not clear.
        """
        pod = self.objects.get("Pod", {}).get(pod_key)
        stateful_set = self.objects.get("StatefulSet", {}).get(pod_key.rpartition("-")[0])
        spec = dig(pod or {}, "spec") or dig(stateful_set or {}, "spec", "template", "spec")
        if spec is None:
            if name is None:
                raise ValueError("the containers of this pod are not known before the run. Name one with `container`.")
            return "containers", name
        names = list(container_sizes(spec))
        if name is None and len(names) > 1:
            raise ValueError(f"the pod has several containers. Name one with `container`: {', '.join(names)}.")
        if name is not None and name not in names:
            raise ValueError(f'the pod has no container "{name}" that can be resized. {suggest(name, names)}')
        name = name or names[0]
        is_sidecar = all(container["name"] != name for container in spec["containers"])
        return "initContainers" if is_sidecar else "containers", name

    def check_node_target(self, target: str) -> None:
        """Raise ValueError unless a target such as zone/a can exist at this step."""
        kind, _, name = target.partition("/")
        if kind not in self.targets or not name:
            raise ValueError(f'"{target}" does not name nodes. Write node/NAME, pool/NAME or zone/NAME.')
        if name not in self.targets[kind] and not (kind == "node" and self._may_be_added(name)):
            advice = suggest(name, self.targets[kind]) if self.targets[kind] else "Add it under `nodes`."
            raise ValueError(f'there is no {kind} "{name}" at that time. {advice}')
