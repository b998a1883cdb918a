"""What the timeline will have made by a given step, so that a misspelt name is caught before the run."""

from collections import defaultdict

from kube_model.kinds import is_namespaced, resource_name
from kube_model.objects import Obj, key_of, labels_of
from kube_model.resource_policy import RESOURCE_POLICY
from kube_model.shapes import nearest, suggest
from kubelet_fake.pool import Pool
from schedlab.timeline.actions import TARGET_LABELS

_STANDARD = {
    "Namespace": ("default", "kube-system", "kube-public", "kube-node-lease"),
    "StorageClass": ("standard",),
    "PriorityClass": ("system-cluster-critical", "system-node-critical"),
}
#: Controllers make these, under names that begin with their owner's.
_MADE_BY_CONTROLLERS = ("Pod", "ReplicaSet", "PersistentVolumeClaim", "PersistentVolume")
WORKLOADS = ("Deployment", "ReplicaSet", "DaemonSet", "StatefulSet", "Job")


class Inventory:
    def __init__(self, pools: list[tuple[Pool, int]]) -> None:
        """Each pool comes with the most nodes that it can have."""
        #: Each object as it was last applied; None if it came some other way.
        self.objects: defaultdict[str, dict[str, Obj | None]] = defaultdict(dict)
        self.targets: dict[str, dict[str, None]] = {"node": {}, "pool": {}, "zone": {}}
        for kind, names in _STANDARD.items():
            self.objects[kind] = dict.fromkeys(names)
        for pool, most in pools:
            self.targets["pool"][pool.name] = None
            for index in range(most):
                self.targets["node"][pool.node_name(index)] = self.objects["Node"][pool.node_name(index)] = None
            for index in range(len(pool.zones) or 1):
                self.note_labels(labels_of(pool.node(index, {})))

    def add(self, kind: str, obj: Obj, applied: bool = True) -> Obj | None:
        """Returns the version applied before."""
        objects = self.objects[kind]
        if "name" not in obj["metadata"]:
            return None
        before, objects[key_of(obj)] = objects.get(key_of(obj)), obj if applied or kind == RESOURCE_POLICY else None
        if kind == "Node":
            self.targets["node"][key_of(obj)] = None
            self.note_labels(labels_of(obj))
        return before

    def note_labels(self, labels: Obj) -> None:
        for kind, label in TARGET_LABELS.items():
            if labels.get(label):
                self.targets[kind][labels[label]] = None

    def kind_named(self, word: str) -> str:
        """Takes a kind as kubectl would: Pod, pod or pods."""
        kinds = list(dict.fromkeys([*self.objects, *_MADE_BY_CONTROLLERS, *WORKLOADS]))
        for spell in (
            str.lower,
            lambda kind: kind.partition(".")[0].lower(),
            lambda kind: resource_name(kind).partition(".")[0],
        ):
            for kind in kinds:
                if spell(kind) == word.lower() and (self.objects.get(kind) or kind in _MADE_BY_CONTROLLERS):
                    return kind
        raise ValueError(
            f'no earlier step makes a "{word}". {suggest(word, [kind for kind in kinds if self.objects.get(kind)])}'
        )

    def key_named(self, kind: str, name: str) -> str:
        key = f"default/{name}" if is_namespaced(kind) and "/" not in name else name
        known = self.objects.get(kind, {})
        owners = (owner for workload in WORKLOADS for owner in self.objects.get(workload, ()))
        if key in known or (kind in _MADE_BY_CONTROLLERS and any(owner.partition("/")[2] in key for owner in owners)):
            return key
        elsewhere = next((other for other in known if other.endswith(f"/{name}")), None)
        meant = elsewhere or nearest(name, [other.removeprefix("default/") for other in known])
        advice = f'Did you mean "{meant}"?' if meant else "Create it first, with `apply` or `load`."
        raise ValueError(f'there is no {kind} "{name}" at that time. {advice}')

    def node_target(self, target: str) -> tuple[str, str]:
        kind, _, name = target.partition("/")
        if kind not in self.targets or not name:
            raise ValueError(f'"{target}" does not name nodes. Write node/NAME, pool/NAME or zone/NAME.')
        if name not in self.targets[kind]:
            advice = suggest(name, self.targets[kind]) if self.targets[kind] else "Add it under `nodes`."
            raise ValueError(f'there is no {kind} "{name}" at that time. {advice}')
        return kind, name
