"""The memoized search for volumes must answer as a plain search on each node would."""

from random import Random

import numpy as np
import pytest

from kube_model import volumes
from kube_model.objects import key_of, with_spec
from scheduler_shard.cache.views import Nodes
from scheduler_shard.plugins import volume_assumptions
from scheduler_shard.plugins.volume_assumptions import VOLUMES, VolumeAssumptions
from scheduler_shard.plugins.volume_search import VolumeSearch
from tests.lab import parsed_node, stored, thing
from tests.scheduler_shard.bench import Bench

HOST = "kubernetes.io/hostname"
NODES = [f"n{number}" for number in range(6)]


def some_affinity(random):
    def term(key, operator, values):
        return {"matchExpressions": [{"key": key, "operator": operator, "values": values}]}

    terms = random.choice(
        [
            [term(HOST, "In", [random.choice(NODES)])],
            [term(HOST, "In", [random.choice(NODES)])],
            [term(HOST, "In", random.sample(NODES, 2))],
            [term("zone", "In", [random.choice("ab")])],
            [term("zone", "NotIn", [random.choice("ab")])],
            [term(HOST, "In", [name]) for name in random.sample(NODES, 2)],
        ]
    )
    return {"required": {"nodeSelectorTerms": terms}}


def some_volume(random, name, version):
    spec = {
        "capacity": {"storage": random.choice(["1Gi", "2Gi"])},
        "accessModes": random.choice([["ReadWriteOnce"], ["ReadWriteOnce", "ReadWriteMany"]]),
        "storageClassName": "disk",
    }
    if random.random() < 0.95:
        spec["nodeAffinity"] = some_affinity(random)
    if random.random() < 0.05:
        spec["claimRef"] = {"namespace": "default", "name": random.choice("xy")}
    volume = thing("v1", VOLUMES, name, {"speed": random.choice(["fast", "slow"])}, spec=spec)
    volume["metadata"]["resourceVersion"] = str(version)
    return stored(volume, phase=random.choice(["Available", "Available", "Released"]))


def some_claims(random):
    def claim(name, size, mode="ReadWriteOnce", **more):
        spec = {"accessModes": [mode], "resources": {"requests": {"storage": size}}, "storageClassName": "disk", **more}
        return stored(thing("v1", "PersistentVolumeClaim", name, namespace="default", spec=spec))

    name = random.choice("xyz")
    return random.choice(
        [
            [claim(name, "1Gi")],
            [claim(name, "2Gi"), claim("other", "1Gi")],
            [claim(name, "1Gi"), claim("other", "1Gi", "ReadWriteMany")],
            [claim(name, "1Gi", selector={"matchLabels": {"speed": "fast"}})],
        ]
    )


def plain_search(claims, node, all_volumes, storage_class):
    """Return the volume of each claim on one node. None is a new volume. The list is shorter if a claim gets none."""
    chosen = []
    for claim in sorted(claims, key=volumes.requested_bytes):
        left = [
            key_of(volume)
            for volume in volumes.suitable_volumes(claim, all_volumes)
            if key_of(volume) not in chosen and volumes.volume_node_selector(volume).matches(node.name, node.labels)
        ]
        if left or volumes.provisioning_node_selector(storage_class).matches(node.name, node.labels):
            chosen.append(left[0] if left else None)
    return chosen


@pytest.mark.parametrize("changes_kept", [3, 4096])
@pytest.mark.parametrize("seed", range(3))
def test_the_search_follows_volumes_nodes_classes_and_assumptions(seed, changes_kept, monkeypatch):
    monkeypatch.setattr(volume_assumptions, "MAX_CHANGES_KEPT", changes_kept)
    random, bench = Random(seed), Bench([parsed_node(NODES[0])])
    assumed = VolumeAssumptions(bench.handle)
    search, watched, table = VolumeSearch(bench.handle, assumed), bench.handle.objects[VOLUMES], bench.cache.nodes
    classes, answers = bench.handle.objects["StorageClass"], set()
    for version in range(400):
        name, draw = f"disk-{random.randrange(12)}", random.random()
        if draw < 0.06:
            bench.cache.set_node(parsed_node(random.choice(NODES), labels={"zone": random.choice("ab")}))
        elif draw < 0.1:
            zones = [{"matchLabelExpressions": [{"key": "zone", "values": [random.choice("abcd")]}]}]
            classes["disk"] = {"provisioner": "csi", "allowedTopologies": zones}
        elif draw < 0.2 and name in watched:
            assumed.assume("pod", [with_spec(watched[name], claimRef={"namespace": "default", "name": "taken"})])
        elif draw < 0.4 and name in watched:
            bench.handle.note_change(VOLUMES, watched.pop(name), None)
        else:
            old, watched[name] = watched.get(name), some_volume(random, name, version)
            bench.handle.note_change(VOLUMES, old, watched[name])

        claims, all_volumes = some_claims(random), [assumed.get(VOLUMES, name) for name in watched]
        can_bind = search.can_bind(claims, Nodes(bench.cache, table.order)).tolist()
        for row, answer in zip(table.order, can_bind, strict=True):
            expected = plain_search(claims, table.nodes[row], all_volumes, classes.get("disk"))
            found = search.bindings(claims, Nodes(bench.cache, np.array([row])))
            assert [binding.volume and key_of(binding.volume) for binding in found if binding.nodes[0]] == expected
            assert answer == (len(expected) == len(claims))
            answers.add(answer)
    assert answers == {True, False}
