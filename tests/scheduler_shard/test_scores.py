"""The faster ways to compute scores must give the same numbers as the plain ones."""

from random import Random

import numpy as np
import pytest

from kube_model.node import HOSTNAME, ZONE
from schedlab.scheduling.load import load_config
from scheduler_shard.cache.views import Nodes
from scheduler_shard.plugins import spread_scores
from tests.lab import ROOT, parsed_node, parsed_pod, profiles
from tests.scheduler_shard.bench import Bench

LABELS = {"app": "web"}


def soft_constraint(key, max_skew):
    selector = {"matchLabels": LABELS}
    return {"maxSkew": max_skew, "topologyKey": key, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": selector}


@pytest.mark.parametrize("has_own_constraints", [True, False])
def test_groups_of_nodes_get_the_spread_scores_of_single_nodes(monkeypatch, has_own_constraints):
    random, compared = Random(0), []
    score_each_group = spread_scores.score_each_group

    def compare(by_host, by_zone, nodes):
        if (by_group := score_each_group(by_host, by_zone, nodes)) is not None:
            assert np.array_equal(by_group, spread_scores.score_each_node([by_host, by_zone], nodes))
            compared.append(np.ndim(by_group))
        return by_group

    monkeypatch.setattr(spread_scores, "score_each_group", compare)
    for _ in range(100):
        zones = random.choice([["a"], ["a", "b", "c"], ["a", "b", None], [None]])
        zone_of = {f"n{number}": random.choice(zones) for number in range(random.randint(2, 12))}
        bench = Bench(
            [parsed_node(name, labels={ZONE: zone} if zone else {}) for name, zone in zone_of.items()],
            [
                parsed_pod(f"p{n}", labels=LABELS, nodeName=random.choice([*zone_of]))
                for n in range(random.randrange(30))
            ],
        )
        constraints = [soft_constraint(key, random.randint(1, 5)) for key in (HOSTNAME, ZONE)]
        pod = parsed_pod("new", labels=LABELS, topologySpreadConstraints=constraints if has_own_constraints else [])
        service = {"metadata": {"name": "web", "namespace": "default"}, "spec": {"selector": LABELS}}
        bench.handle.objects["Service"]["default/web"] = service
        bench.handle.note_change("Service", None, service)
        rows = np.array(random.sample(range(len(zone_of)), random.randint(2, len(zone_of))))
        bench.framework.plugins["PodTopologySpread"].score(pod, Nodes(bench.cache, rows))
    assert len(compared) > 50
    assert set(compared) == {0, 1}


@pytest.mark.parametrize("weight", [100, 310, 400, 1_000_000])
def test_a_large_weight_does_not_overflow(weight):
    plugins = {"multiPoint": {"enabled": [{"name": "NodeResourcesFit", "weight": weight}]}}
    config = load_config(profiles({"plugins": plugins}), ROOT, str, []).config
    bench = Bench([parsed_node("busy"), parsed_node("idle")], [parsed_pod("old", 2, "8Gi", nodeName="busy")], config)
    result = bench.schedule_pod(parsed_pod("p", "40m", "160Mi"))
    assert result.scores["NodeResourcesFit"].tolist() == [49 * weight, 99 * weight]
    assert result.node == "idle"
