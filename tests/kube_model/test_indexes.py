"""Each index must answer as a search through everything would."""

from random import Random

import pytest

from kube_model.label_index import LabelIndex, SelectorIndex
from kube_model.objects import key_of
from kube_model.selectors import Requirement, Selector
from kube_model.volume_index import VolumeIndex
from kube_model.volumes import suitable_volumes
from tests.lab import stored, thing


def some_labels(random):
    return {key: random.choice("xy") for key in random.sample("abc", random.randrange(4))}


def some_selector(random):
    def requirement():
        operator = random.choice(["In", "In", "In", "NotIn", "Exists"])
        return Requirement(random.choice("abc"), operator, tuple(random.choices("xy", k=random.choice([1, 1, 2, 3]))))

    return Selector(requirement() for _ in range(random.randrange(3)))


@pytest.mark.parametrize("seed", range(5))
def test_the_selector_index_finds_what_a_search_finds(seed):
    random, index, plain = Random(seed), SelectorIndex(), {}
    for _ in range(300):
        key, namespace = random.randrange(15), random.choice("mn")
        if random.random() < 0.3:
            index.discard(key)
            plain.pop(key, None)
        else:
            plain[key] = namespace, some_selector(random)
            index.put(key, *plain[key])
        labels = some_labels(random)
        expected = [key for key, (where, selector) in plain.items() if where == namespace and selector.matches(labels)]
        assert index.matching(namespace, labels) == expected


@pytest.mark.parametrize("seed", range(5))
def test_the_label_index_finds_what_a_search_finds(seed):
    random, index, plain = Random(seed), LabelIndex(), {}
    for _ in range(300):
        key, namespace = random.randrange(15), random.choice("mn")
        action = random.choice(["discard", "put", "put", "move"])
        if action != "put":
            plain.pop(key, None)
        if action == "discard":
            index.discard(key)
        else:
            plain[key] = namespace, some_labels(random)
            index.put(key, *plain[key], move_to_end=action == "move")
        selector = some_selector(random)
        expected = [key for key, (where, labels) in plain.items() if where == namespace and selector.matches(labels)]
        assert index.matching(namespace, selector) == expected


def some_volume(random, name):
    spec = {
        "capacity": {"storage": random.choice(["1Gi", "2Gi"])},
        "accessModes": random.choice([["ReadWriteOnce"], ["ReadWriteOnce"], ["ReadWriteMany"]]),
        "storageClassName": random.choice(["fast", "fast", "slow"]),
    }
    if random.random() < 0.15:
        spec["claimRef"] = {"namespace": "default", "name": random.choice("abcdef")}
    volume = thing("v1", "PersistentVolume", name, some_labels(random), spec=spec)
    return stored(volume, phase=random.choice(["Available", "Available", "Available", "Released"]))


def some_claim(random):
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": random.choice(["1Gi", "2Gi"])}},
        "storageClassName": "fast",
    }
    if random.random() < 0.3:
        spec["selector"] = {"matchLabels": {"a": "x"}}
    return stored(thing("v1", "PersistentVolumeClaim", random.choice("abcdef"), namespace="default", spec=spec))


@pytest.mark.parametrize("seed", range(5))
def test_the_volume_index_keeps_the_volumes_that_claims_would_choose(seed):
    random, index, plain = Random(seed), VolumeIndex(by_node=False), {}
    for _ in range(200):
        name = f"disk-{random.randrange(40)}"
        if random.random() < 0.2:
            index.discard(name)
            plain.pop(name, None)
        else:
            plain[name] = some_volume(random, name)
            index.put(plain[name])
        claim, count = some_claim(random), random.choice([1, 2, 3])
        chosen = suitable_volumes(claim, index.candidates(claim, count).values())[:count]
        assert list(map(key_of, chosen)) == list(map(key_of, suitable_volumes(claim, plain.values())[:count]))
