"""The sums and terms that the cache finds through its indexes must be those of a search through all pods."""

from random import Random

import pytest

from kube_model.affinity import pod_affinity
from kube_model.pod import REQUIRED, HostPort
from scheduler_shard.cache.aggregates import Matching
from scheduler_shard.plugins.inter_pod_affinity import HasAntiAffinityTerm, MatchingAll, TermWeight
from scheduler_shard.plugins.node_ports import UsesPort
from scheduler_shard.plugins.volume_restrictions import UsesClaim
from tests.kube_model.test_indexes import some_labels, some_selector
from tests.lab import parsed_node, parsed_pod
from tests.scheduler_shard.bench import Bench

NODES = ["n0", "n1", "n2"]
NAMESPACES = ["red", "blue"]


def some_pod(random, name):
    scope = random.choice([{}, {}, {"namespaces": ["red"]}, {"namespaces": NAMESPACES}, {"namespaceSelector": {}}])
    term = {"labelSelector": {"matchLabels": some_labels(random)}, "topologyKey": "zone", **scope}
    return parsed_pod(
        name,
        labels=some_labels(random),
        namespace=random.choice(NAMESPACES),
        nodeName=random.choice(NODES),
        affinity={random.choice(["podAffinity", "podAntiAffinity"]): {REQUIRED: [term]}},
        containers=[{"name": "app", "ports": [{"containerPort": 80, "hostPort": random.choice([80, 443])}]}],
        volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": random.choice("pq")}}],
    )


def some_metric(random, pod):
    def matching():
        return Matching(some_selector(random), random.choice([None, frozenset(["red"]), frozenset(NAMESPACES)]))

    (term,) = pod_affinity(pod).terms()
    return random.choice(
        [
            matching(),
            MatchingAll((matching(), matching())),
            HasAntiAffinityTerm(term),
            TermWeight(term, 3),
            UsesPort(HostPort(random.choice([80, 443]), "TCP", "0.0.0.0")),
            UsesClaim(f"{random.choice(NAMESPACES)}/{random.choice('pq')}"),
        ]
    )


@pytest.mark.parametrize("seed", range(3))
def test_sums_and_terms_follow_the_pods(seed):
    random, cache = Random(seed), Bench(map(parsed_node, NODES)).cache
    pods, metrics = {}, []
    for _ in range(150):
        pod = some_pod(random, f"p{random.randrange(25)}")
        if random.random() < 0.25:
            cache.remove_pod(pod.uid)
            pods.pop(pod.uid, None)
        else:
            cache.add_pod(pod)
            pods[pod.uid] = pod
        metrics.append(some_metric(random, pod))
        for metric in metrics[-10:]:
            expected = [sum(metric.value(each) for each in pods.values() if each.node_name == node) for node in NODES]
            assert cache.aggregates.sum_of(metric).on_node[cache.nodes.rows_of(NODES)].tolist() == expected
        found = [term for term in cache.aggregates.terms_that_may_match(pod) if term.matches(pod, {})]
        assert found == [term for term in cache.aggregates.terms if term.matches(pod, {})]
