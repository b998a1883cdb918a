"""The search is tested against rules whose answers are known, with no runs."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from schedlab import InputError
from schedlab.studies.ranges import Range
from schedlab.studies.search import MAX_EXPLORED_VALUES, Search

NODES = Range.parse("nodes.0.count=1..40")
RATE = Range.parse("controllers.qps=0.01..100000")
LAG = Range.parse("scheduler.watchLag=0..1h")


def searched(values, passes):
    search = Search(values)
    while batch := search.next_values():
        for value in batch:
            assert values.low <= value <= values.high
            assert values.kind.read(values.kind.write(value)) == value
            assert value not in search.results
            search.results[value] = passes(value)
    return search


KINDS = {
    "nodes.0.count=1..4e1": ("whole number", 1, 40),
    "scheduler.bindConcurrency=1..9": ("whole number", 1, 9),
    "nodes.0.autoscale.max=1..9": ("whole number", 1, 9),
    "controllers.qps=1..100": ("number", 1, 100),
    "timeline.1.fault.for=1..90": ("duration", 1, 90),
    "scheduler.assumeTTL=1m..1h": ("duration", 60, 3600),
    "scheduler.watchLag.1.mean=0..2": ("duration", 0, 2),
    "timeline.0.load.requests.cpu=100m..4": ("quantity of CPU", 0.1, 4),
    "nodes.0.capacity.memory=1Gi..2Gi": ("quantity of bytes", 2**30, 2**31),
    "nodes.0.capacity.nvidia.com/gpu=0..8": ("whole number", 0, 8),
    "timeline.0.apply.0.spec.replicas=1..9": ("whole number", 1, 9),
    "scheduler.config.extenders.0.httpTimeout=1s..9s": ("duration", 1, 9),
    "scheduler.config.clientConnection.qps=1.0..9": ("number", 1, 9),
}


@pytest.mark.parametrize(("option", "want"), KINDS.items(), ids=KINDS)
def test_the_setting_decides_the_kind_of_value(option, want):
    values = Range.parse(option)
    assert (values.kind.name, values.low, values.high) == want


REFUSED = {
    "nodes.0.count=1,2": "the ends of a range",
    "nodes.0.count=1..": "the ends of a range",
    "controllers.qps=1...5": "the ends of a range",
    "nodes.0.count=1.5..4": "must be a whole number",
    "nodes.0.count=4..4": "must be less",
    "scheduler.cycleTime=1s..1ms": "must be less",
    "controllers.qps=1..unlimited": "must be a number",
    "controllers.qps=1..inf": "must be a number",
    "controllers.qps=nan..1": "must be a number",
    "scheduler.mode=1..2": "not a number or a duration",
}


@pytest.mark.parametrize(("option", "message"), REFUSED.items(), ids=REFUSED)
def test_a_bad_range_is_refused(option, message):
    with pytest.raises(InputError, match=message):
        Range.parse(option)


@pytest.mark.parametrize("high", [2, 40, 10**6])
@settings(deadline=None, max_examples=40)
@given(data=st.data())
def test_whole_numbers_end_at_exact_neighbours_in_both_directions(high, data):
    values = Range(NODES.key, NODES.kind, 0, high)
    limit = data.draw(st.integers(1, high))
    assert searched(values, lambda count: count >= limit).boundaries() == [(limit, limit - 1)]
    assert searched(values, lambda count: count < limit).boundaries() == [(limit - 1, limit)]


@pytest.mark.parametrize("values", [RATE, LAG], ids=["rate", "duration"])
@settings(deadline=None)
@given(exponent=st.floats(-1.9, 3.5))
def test_other_values_end_within_one_percent_at_any_size(values, exponent):
    limit = 10**exponent
    search = searched(values, lambda value: value <= limit)
    [(passes, fails)] = search.boundaries()
    assert passes <= limit < fails <= passes * 1.01
    assert len(search.results) <= 30


def test_a_narrow_range_gives_a_finer_answer():
    [(passes, fails)] = searched(Range.parse("duration=600..601"), lambda value: value < 600.123).boundaries()
    assert passes < 600.123 <= fails <= passes + 0.01


def test_a_limit_at_zero_ends_at_a_microsecond():
    assert searched(LAG, lambda lag: lag == 0).boundaries() == [(0, 1e-6)]


def test_memory_ends_at_whole_mebibytes():
    values = Range.parse("nodes.0.capacity.memory=1Mi..64Gi")
    assert searched(values, lambda size: size >= 20 * 2**20).boundaries() == [(20 * 2**20, 19 * 2**20)]


def test_a_window_between_two_failing_ends_is_found():
    assert searched(NODES, lambda count: 17 <= count <= 19).boundaries() == [(17, 16), (19, 20)]


@pytest.mark.parametrize("safe", range(5, 39))
def test_a_pass_just_below_the_limit_is_found_and_the_safe_limit_is_the_answer(safe):
    search = searched(NODES, lambda count: count >= safe or count == safe - 3)
    assert len(search.boundaries()) == 3
    assert search.main_boundary() == (safe, safe - 1)


def test_results_that_alternate_do_not_make_the_search_endless():
    search = searched(Range.parse("nodes.0.count=1..100000"), lambda count: count % 2 == 0)
    passes, fails = search.main_boundary()
    assert abs(passes - fails) == 1
    assert len(search.results) < 3 * MAX_EXPLORED_VALUES
