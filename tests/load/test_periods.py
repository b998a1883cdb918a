from hypothesis import given
from hypothesis import strategies as st

from schedlab.summary.periods import Periods

SMALL = st.integers(0, 6)


@given(st.lists(st.tuples(SMALL, SMALL, SMALL), max_size=12), st.integers(-6, 80), st.integers(0, 80))
def test_periods_count_each_covered_second_once(steps, start, length):
    periods, covered, now = Periods(limit=100), set(), 0
    for gap, before, after in steps:
        now += gap
        periods.add(now - before, now + after)
        covered |= set(range(now - before, now + after))
    assert periods.total_s == len(covered)
    assert periods.between(start, start + length) == len(covered & set(range(start, start + length)))


def test_old_periods_are_forgotten_but_stay_in_the_total():
    periods = Periods(limit=2)
    for at in range(0, 100, 2):
        periods.add(at, at + 1)
    assert (periods.total_s, periods.between(96, 100)) == (50, 2)
    assert periods.between(0, 100) <= 4
