"""The clock groups its timers by time. They must still fire as if they were all in one sorted list."""

import asyncio
import math
from random import Random

import pytest

from schedlab_actors import clock as clock_module
from schedlab_actors.clock import FIRST, LAST, VirtualClock
from schedlab_actors.runtimes.virtual_loop import VirtualLoop


class RandomTimers:
    """Each timer that fires checks that it is the first of those that are left, and then sets and cancels others."""

    def __init__(self, seed):
        self.random = Random(seed)
        self.clock = VirtualClock()
        self.clock.started = True
        self.loop = VirtualLoop(self.clock)
        self.left = {}
        self.count = self.fired = 0
        self.until = math.inf
        self.expected_time = 0.0

    def add(self):
        self.count += 1
        due = self.clock.time + self.random.choice([-1, 0, 0, 0.5, 1, 1, 3])
        order = self.random.choice([0] * 10 + [FIRST, FIRST + 1, LAST])
        place = due, order, self.count
        background = bool(order) or self.random.random() < 0.3
        if order:
            self.left[place] = self.clock.call_in_order(due, order, self.fire, place), background
        else:
            self.left[place] = self.clock.call_at(due, self.fire, place, background), background

    def fire(self, place):
        assert place == min(self.left)
        assert place[0] <= self.until
        del self.left[place]
        self.fired += 1
        self.expected_time = max(self.expected_time, place[0])
        assert self.clock.time == self.expected_time
        assert self.clock.pending_work == sum(not background for _, background in self.left.values())
        for _ in range(self.random.randint(1, 3) if self.count < 500 else 0):
            self.add()
        if self.left and self.random.random() < 0.5:
            timer, _ = self.left.pop(self.random.choice(list(self.left)))
            self.clock.cancel(timer)
        if self.random.random() < 0.1:
            self.loop.pause()


@pytest.mark.parametrize("seed", range(30))
def test_timers_fire_in_order_whatever_their_callbacks_set_and_cancel(seed, monkeypatch):
    monkeypatch.setattr(clock_module, "_CANCELLED_TIMERS_SLACK", 3)
    timers = RandomTimers(seed)
    never_done = timers.loop.create_future()
    for _ in range(20):
        timers.add()
    while timers.left:
        timers.until = timers.clock.time + timers.random.choice([-0.25, 0, 0.75, 2])
        if timers.loop.run(never_done, timers.until):
            assert all(due > timers.until for due, _, _ in timers.left)
            timers.expected_time = max(timers.expected_time, timers.until)
            assert timers.clock.next_due() == min(timers.left, default=[math.inf])[0]
    assert timers.fired > 200


def test_an_asyncio_timer_that_is_cancelled_after_it_fired_is_counted_once():
    clock = VirtualClock()
    clock.started = True
    loop = VirtualLoop(clock)
    task = loop.create_task(asyncio.sleep(2, "woke"))
    loop.run(task)
    assert (task.result(), clock.time, clock.pending_work) == ("woke", 2, 0)


def test_thousands_of_cancelled_ordered_timers_are_skipped(monkeypatch):
    monkeypatch.setattr(clock_module, "_CANCELLED_TIMERS_SLACK", 10_000)
    clock = VirtualClock()
    for due in range(5000):
        clock.cancel(clock.call_in_order(due, LAST, print, None))
    last = clock.call_in_order(6000, LAST, print, None)
    assert clock.take_next(math.inf)
    assert (list(clock.due_now), clock.time) == ([last], 6000)
