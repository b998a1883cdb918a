"""The API server's queue agrees with the formulas of queueing theory."""

import itertools
import math
import statistics
from random import Random

import pytest

from apiserver_fake.capacity.costs import Capacity
from tests.load.bench import serve, ticket

SERVICE_S = 0.004


def mean_wait(folder, workers, load, cost, fairness=False):
    random = Random(0)
    times = itertools.accumulate(random.expovariate(load * workers / SERVICE_S) for _ in range(30_000))
    ends = serve(folder, Capacity(workers), [ticket(at, cost(random)) for at in times], fairness=fairness)
    return statistics.fmean(record.event.waited_s for record in ends)


def pollaczek_khinchine(load, service_s):
    return load * service_s / (2 * (1 - load))


@pytest.mark.parametrize(("load", "fairness"), [(0.2, False), (0.5, True), (0.8, False)])
def test_one_worker_with_a_fixed_cost_waits_as_an_md1_queue_does(tmp_path, load, fairness):
    waited_s = mean_wait(tmp_path, 1, load, lambda random: SERVICE_S, fairness)
    assert waited_s == pytest.approx(pollaczek_khinchine(load, SERVICE_S), rel=0.07)


@pytest.mark.parametrize(("workers", "load"), [(2, 0.5), (4, 0.7)])
def test_several_workers_with_random_costs_wait_as_erlang_c_says(tmp_path, workers, load):
    offered = workers * load
    all_busy = offered**workers / math.factorial(workers) / (1 - load)
    chance_of_waiting = all_busy / (all_busy + sum(offered**busy / math.factorial(busy) for busy in range(workers)))
    waited_s = mean_wait(tmp_path, workers, load, lambda random: random.expovariate(1 / SERVICE_S))
    assert waited_s == pytest.approx(
        chance_of_waiting * SERVICE_S / (workers - offered), rel=0.15
    )  # Seeds differ by about 8%.


def only_creates(lab, rate, seconds, workers, write, *settings, **more):
    """Without nodes and schedulers, each arrival is exactly one write."""
    return lab(
        *settings,
        apiserver={"capacity": {"workers": workers, "write": write}},
        scheduler={"shards": 0},
        timeline=[{"load": {"kind": "Pod", "arrivals": {"rate": rate, "for": seconds}}}],
        **more,
    )


def test_a_whole_run_waits_as_the_formula_says(lab):
    run = only_creates(lab, rate=60, seconds=60, workers=1, write=0.01, duration=60)
    level = run["apiserver.byLevel.global-default"]
    load = level["served"] * 0.01 / 60
    assert run["apiserver.utilization"] == pytest.approx(load, abs=0.001)
    assert level["meanWaitSeconds"] == pytest.approx(pollaczek_khinchine(load, 0.01), rel=0.15)
    assert level["meanQueueLength"] == pytest.approx(level["served"] / 60 * level["meanWaitSeconds"], rel=0.01)
    assert run["apiserver.latencyP99Seconds"] == pytest.approx(level["latencyP99Seconds"] + 0.002, rel=0.02)


@pytest.mark.parametrize("fairness", ["true", "false"])
@pytest.mark.parametrize(("workers", "rate", "expected"), [(1, 40, 20), (3, 120, 60), (3, 200, 60)])
def test_throughput_levels_off_at_workers_over_service_time(lab, fairness, workers, rate, expected):
    run = only_creates(lab, rate, 8, workers, 0.05, f"apiserver.priorityAndFairness={fairness}", duration=8)
    assert run["apiserver.writes"] / 8 == pytest.approx(expected, rel=0.03)
    assert run["apiserver.utilization"] > 0.96
