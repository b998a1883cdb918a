"""Seats, fair queues and 429s. Figures that are called real were read from kube-apiserver 1.34.3."""

import itertools
from collections import Counter

import pytest

from apiserver_fake.capacity import borrowing
from apiserver_fake.capacity.costs import Capacity
from apiserver_fake.capacity.fairness import default_seats
from apiserver_fake.capacity.flow_schemas import LEVELS, level_and_flow
from apiserver_fake.capacity.retry_after import RetryAfter
from kube_model import api
from tests.lab import pod, thing
from tests.load.bench import serve, ticket

ONE_WORKER = Capacity(1)
LEASE = thing("coordination.k8s.io/v1", "Lease", "kube-scheduler", namespace="kube-system")
#: Each level has its real nominal seats, lower limit, and limit on an idle server.
REAL_SEATS = {
    "leader-election": (25, 25, 58),
    "node-high": (98, 73, 170),
    "system": (74, 50, 117),
    "workload-high": (98, 49, 114),
    "global-default": (49, 24, 56),
    "workload-low": (245, 24, 56),
    "catch-all": (13, 13, 30),
}


def outcomes(ends):
    return Counter(record.event.outcome for record in ends)


@pytest.mark.parametrize(
    ("sender", "message", "expected"),
    [
        ("scheduler/1", api.Update(LEASE), ("leader-election", "scheduler")),
        ("scheduler/1", api.Bind("shop/p", "", "n"), ("workload-high", "scheduler/shop")),
        ("controllers", api.Create(pod("p", namespace="shop")), ("workload-high", "controllers/shop")),
        ("controllers", api.List("Lease"), ("workload-high", "controllers/")),
        ("node/n", api.Patch("Node", "n", {}), ("node-high", "node/n")),
        ("node/n", api.pods_on("n"), ("system", "node/n")),
        ("kubectl", api.Update(LEASE), ("global-default", "kubectl")),
        ("arrivals/batch", api.Create(pod("p")), ("global-default", "arrivals/batch")),
    ],
)
def test_the_default_flow_schemas(sender, message, expected):
    assert level_and_flow(sender, message) == expected


def test_an_idle_server_divides_its_seats_as_the_real_one():
    shares = {name: borrowing.Share(level, 600) for name, level in LEVELS.items()}
    borrowing.set_limits(list(shares.values()), 600)
    for name, (nominal, lower, idle) in REAL_SEATS.items():
        assert (shares[name].nominal, shares[name].lower) == (nominal, lower)
        assert shares[name].limit == pytest.approx(idle, abs=1)


def test_a_busy_level_borrows_seats_and_gives_them_back():
    shares = {name: borrowing.Share(level, 600) for name, level in LEVELS.items()}

    def end_period(at):
        for share in shares.values():
            share.demand.end_periods(1, at)
        borrowing.set_limits(list(shares.values()), 600)
        assert sum(share.limit for share in shares.values()) == pytest.approx(600, abs=3)

    shares["workload-high"].demand.change(2000, 0)
    end_period(10)
    assert shares["workload-high"].limit == 600 - (25 + 73 + 50 + 24 + 24 + 13)
    shares["system"].demand.change(74, 15)
    end_period(20)
    assert shares["system"].limit == 74


def test_retry_after_grows_as_the_real_one_and_falls_again():
    retry_after = RetryAfter()
    seconds = [(int(at), retry_after.for_refusal(1000 + at)) for at in (step / 100 for step in range(4500))]
    changes = [next(group) for _, group in itertools.groupby(seconds, key=lambda pair: pair[1])]
    assert changes == [(0, 1), (1, 2), (3, 4), (7, 8), (15, 16), (31, 32)]
    assert [retry_after.for_refusal(at) for at in (2000, 2001, 2002)] == [31, 30, 29]


def test_one_flow_can_fill_only_its_own_six_queues_as_on_the_real_server(tmp_path):
    tickets = [*(ticket(0, 0.01) for _ in range(1000)), ticket(0, 0.01, client="b")]
    ends = serve(tmp_path, ONE_WORKER, tickets, seats=600, fairness=True)
    assert outcomes(ends) == {"served": 56 + 6 * 50 + 1, "queue-full": 1000 - 56 - 6 * 50}


def test_a_light_flow_does_not_wait_behind_a_heavy_one(tmp_path):
    def wait_of_light_flow(fairness):
        tickets = [*(ticket(0, 0.01) for _ in range(300)), ticket(0.1, 0.01, client="b")]
        ends = serve(tmp_path, ONE_WORKER, tickets, seats=20 if fairness else None, fairness=fairness)
        return next(record.event.waited_s for record in ends if record.event.client == "b")

    assert wait_of_light_flow(fairness=False) == pytest.approx(2.9)
    assert wait_of_light_flow(fairness=True) < 0.1


def test_a_request_waits_for_a_seat_for_a_quarter_of_its_timeout(tmp_path):
    ends = serve(tmp_path, ONE_WORKER, [ticket(0, 20), ticket(1, 1)], seats=1, fairness=True)
    assert [(record.at, record.event.outcome) for record in ends] == [(16, "time-out"), (20, "served")]


def test_a_large_list_takes_several_seats(tmp_path):
    ends = serve(tmp_path, Capacity(100), [ticket(0, 1, objects=5000) for _ in range(10)], seats=600, fairness=True)
    assert Counter(record.at for record in ends) == {1: 56 // 8, 2: 10 - 56 // 8}


def test_without_fairness_a_seat_is_held_until_the_work_is_done(tmp_path):
    tickets = [ticket(0, 1), ticket(0.5, 1), ticket(0.9, 1), ticket(0.9, 1, level="exempt"), ticket(1.1, 1)]
    ends = serve(tmp_path, ONE_WORKER, tickets, seats=2)
    assert [record.event.outcome for record in ends] == ["concurrency-limit", *["served"] * 4]


def test_a_request_past_its_clients_timeout_costs_time_and_one_past_the_servers_does_not(tmp_path):
    ends = serve(tmp_path, ONE_WORKER, [ticket(0, 50), ticket(0, 1, timeout_s=10), ticket(0, 20)])
    assert [(record.at, record.event.outcome) for record in ends] == [(50, "served"), *[(51, "timed-out")] * 2]


def test_a_slow_server_has_fewer_seats():
    assert default_seats(Capacity(2, write_s=0.004)) == default_seats(Capacity(2)) == 600
    assert default_seats(Capacity(1, write_s=0.02)) == 100
