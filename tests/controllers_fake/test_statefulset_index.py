"""The groups of a StatefulSet's pods must be those that a look at every pod gives."""

from collections import Counter
from random import Random

import pytest

from controllers_fake.pod_index import is_available
from controllers_fake.revisions import REVISION_HASH
from controllers_fake.statefulset_index import Ordinals, StatefulPods
from controllers_fake.statefulset_pods import ordinal_of
from kube_model.objects import timestamp, with_metadata
from kube_model.pod import Pod
from tests.lab import pod, stored

NAMES = [*(f"db-{number}" for number in range(8)), "db-01", "stranger"]


def members(ordinals):
    return set(ordinals.outside(range(0)))


@pytest.mark.parametrize("seed", range(5))
def test_ordinals_answer_as_a_plain_set_does(seed):
    random, ordinals, plain = Random(seed), Ordinals(), set()
    for _ in range(400):
        method, number = random.choice(["add", "add", "discard"]), random.randrange(12)
        getattr(ordinals, method)(number)
        getattr(plain, method)(number)
        start = random.randrange(12)
        span = range(start, start + random.randrange(8))
        assert ordinals.covers(span) == plain.issuperset(span)
        assert ordinals.highest_in(span) == max(plain.intersection(span), default=None)
        assert list(ordinals.outside(span)) == sorted(plain.difference(span), reverse=True)
        assert list(ordinals.missing_from(span)) == [number for number in span if number not in plain]


def some_pod(random, name, now):
    ready = {"type": "Ready", "status": "True", "lastTransitionTime": timestamp(now - random.randrange(4))}
    phase = random.choice(["Pending", "Running", "Running", "Running", "Failed"])
    raw = stored(pod(name, labels={REVISION_HASH: random.choice("ab")}), phase=phase, conditions=[ready])
    return Pod(with_metadata(raw, deletionTimestamp=timestamp(now)) if random.random() < 0.2 else raw)


@pytest.mark.parametrize("seed", range(5))
def test_the_groups_follow_the_pods_and_the_time(seed):
    random, pods, plain = Random(seed), StatefulPods("db"), {}
    min_ready_s = 0
    for now in range(1000, 1300):
        name = random.choice(NAMES)
        if old := plain.pop(name, None):
            pods.remove(old)
        if random.random() < 0.8:
            plain[name] = some_pod(random, name, now)
            pods.add(plain[name])
        if random.random() < 0.05:
            min_ready_s = random.choice([0, 3, 8])
        if random.random() < 0.3:
            continue
        pods.refresh(1, min_ready_s, now)

        available = {each.key for each in plain.values() if is_available(each, min_ready_s, now)}
        by_ordinal = {ordinal_of("db", name): each for name, each in plain.items() if name != "stranger"}
        staying = {number: each for number, each in by_ordinal.items() if not each.terminating}
        assert pods.available == available
        assert pods.revision_counts == Counter(each.labels[REVISION_HASH] for each in plain.values())
        assert pods.by_ordinal == by_ordinal
        assert members(pods.existing) == by_ordinal.keys()
        assert members(pods.staying) == staying.keys()
        assert members(pods.available_ordinals) == {number for number, each in staying.items() if each.key in available}
        assert pods.finished == {number: each for number, each in staying.items() if each.finished}
        revisions = {number: name for name, group in pods.by_revision.items() for number in members(group)}
        assert revisions == {number: each.labels[REVISION_HASH] for number, each in by_ordinal.items()}
