import pytest

from schedlab.verifying.answer import describe_file
from schedlab.verifying.command import _as_json
from schedlab.verifying.comparison import Difference
from schedlab.verifying.verdict import (
    VARIATIONS,
    VARIATIONS_OF_LARGE_RUN,
    Comparison,
    Verdict,
    retry_races,
    verdict_of_two_tries,
)

FOUND = Difference(5, "Deployment default/web", "the placement at the end", "2 on n-0", "2 on n-1")


@pytest.mark.parametrize(
    ("in_second_try", "real_varies", "model_varies", "listed_under", "headline"),
    [
        (True, False, False, "differences", "The model differs"),
        (True, True, False, "differences", "The model differs"),
        (True, False, True, "differences", "The model differs"),
        (True, True, True, "undecided", "No difference from"),
        (False, True, False, "unconfirmed", "The model agrees"),
    ],
)
def test_a_difference_counts_if_it_repeats_and_one_side_is_steady(
    in_second_try, real_varies, model_varies, listed_under, headline
):
    first = Comparison([FOUND], VARIATIONS, {FOUND.key} if model_varies else set())
    second = Comparison([FOUND] if in_second_try else [], VARIATIONS, set())
    report = _as_json(verdict_of_two_tries(20, first, second, [FOUND] if real_varies else []))
    assert [key for key in ("differences", "undecided", "unconfirmed") if report[key]] == [listed_under]
    report |= {"folder": "out", "real": {"kube-scheduler": "v1.34.3"}, "tolerance": {"seconds": 1.5, "share": 0.02}}
    lines = [text for text, _ in describe_file(report)]
    assert lines[0].startswith(headline)
    assert "At 5s, Deployment default/web differs in the placement at the end." in lines


def test_in_a_large_run_only_what_the_model_repeats_can_differ():
    steady = FOUND._replace(aspect="the pods at the end")
    found = Comparison([FOUND, steady], VARIATIONS_OF_LARGE_RUN, {FOUND.key})
    verdict = verdict_of_two_tries(20, found, found, [])
    assert (verdict.differences, verdict.undecided) == ([steady], [FOUND])


@pytest.mark.parametrize(
    ("unsteady", "absent_from_try", "tries", "counts"),
    [({FOUND.key}, 4, 4, False), ({FOUND.key}, 6, 6, False), ({FOUND.key}, None, 6, True), (set(), 3, 2, True)],
)
def test_a_race_must_differ_in_six_tries(unsteady, absent_from_try, tries, counts):
    def try_once(number):
        return Comparison([] if number == absent_from_try else [FOUND], VARIATIONS, set())

    verdict = Verdict(20, [FOUND], tries=2)
    retry_races(verdict, unsteady, try_once)
    assert verdict.tries == tries
    assert (verdict.differences, verdict.unconfirmed) == (([FOUND], []) if counts else ([], [FOUND]))
