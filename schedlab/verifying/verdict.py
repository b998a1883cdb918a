"""Decides whether the model and the real components agree on one experiment."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from schedlab.experiment.load import Source
from schedlab.verifying.comparison import LEAST_AVAILABLE, MOST_EXISTING, Difference, differences
from schedlab.verifying.observation import Observation
from schedlab.verifying.playing import duration_to_compare, load_for_model, plan_for_real, play, play_model

#: The model is played at most this many times for one real run.
VARIATIONS = 60
#: A run with more binds than SMALL_RUN gets fewer variations. They take longer, and rarely match by chance.
SMALL_RUN = 200
VARIATIONS_OF_LARGE_RUN = 8
#: The lab's answers rest on a workload's extremes. So the model must match those in this share of its runs.
SHARE_FOR_EXTREMES = 0.2
#: The first run can match an extreme by chance. So the extremes of this many other seeds are always compared.
SEEDS_FOR_EXTREMES = 3
_EXTREMES = (LEAST_AVAILABLE, MOST_EXISTING)
#: Two real runs often end a race in the same way. So what varies in the model must differ in this many tries.
TRIES_FOR_RACES = 6
#: Each real run's folder gets this file. Tests compare the model with such recordings.
RECORDING = "observation.json"


class Comparison(NamedTuple):
    """This is the result of comparing the model with one real run."""

    #: Chance does not explain these differences. The earliest comes first.
    differences: list[Difference]
    model_runs: int
    #: These are the keys of what differed from one run of the model to another.
    unsteady: set[tuple[str, str]]


@dataclass
class Verdict:
    duration_s: float
    #: These showed in every try. The earliest comes first.
    differences: list[Difference] = field(default_factory=list)
    #: These showed in both tries, but they change from run to run, and so they prove nothing.
    undecided: list[Difference] = field(default_factory=list)
    #: These were absent from one of the tries, and so do not count.
    unconfirmed: list[Difference] = field(default_factory=list)
    tries: int = 1
    #: This is the largest number of runs of the model that one try needed.
    model_runs: int = 0


def verify_experiment(folder: Path) -> Verdict:
    """Compare the two sides on the experiment in `folder`. The runs go into its subfolders."""
    source = load_for_model(folder)
    duration_s = duration_to_compare(source)

    def try_once(number: int) -> tuple[Observation, Comparison]:
        real_folder = folder / f"real-{number}"
        real = play(plan_for_real(folder, duration_s), real_folder)
        (real_folder / RECORDING).write_bytes(msgspec.json.encode(real))
        return real, compare_with_model(source, real, out=folder / f"model-{number}")

    first_real, first = try_once(1)
    if not first.differences:
        return Verdict(duration_s, model_runs=first.model_runs)
    second_real, second = try_once(2)
    verdict = verdict_of_two_tries(duration_s, first, second, list(differences(first_real, second_real)))
    retry_races(verdict, first.unsteady | second.unsteady, lambda number: try_once(number)[1])
    return verdict


def verdict_of_two_tries(
    duration_s: float, first: Comparison, second: Comparison, between_real_runs: list[Difference]
) -> Verdict:
    in_both = _keys(first.differences) & _keys(second.differences)
    by_chance = in_both & (first.unsteady | second.unsteady)
    if first.model_runs == VARIATIONS:  # Only that many runs can show that the model never does something.
        by_chance &= _keys(between_real_runs)
    return Verdict(
        duration_s,
        differences=[difference for difference in first.differences if difference.key in in_both - by_chance],
        undecided=[difference for difference in first.differences if difference.key in by_chance],
        unconfirmed=[each for each in (*first.differences, *second.differences) if each.key not in in_both],
        tries=2,
        model_runs=max(first.model_runs, second.model_runs),
    )


def retry_races(verdict: Verdict, unsteady: set[tuple[str, str]], try_once: Callable[[int], Comparison]) -> None:
    """Try again for as long as every difference of the verdict could be a race, and drop those that do not show."""
    while verdict.differences and _keys(verdict.differences) <= unsteady and verdict.tries < TRIES_FOR_RACES:
        verdict.tries += 1
        shown = _keys(try_once(verdict.tries).differences)
        verdict.unconfirmed[:0] = [each for each in verdict.differences if each.key not in shown]
        verdict.differences = [each for each in verdict.differences if each.key in shown]


def compare_with_model(source: Source, real: Observation, out: Path | None = None) -> Comparison:
    """Play the model until chance has explained every difference from `real`, or until the limit.

    Chance decides races, and which of two equal pods is deleted. So a difference that some variation lacks is no bug.
    """
    base = play_model(source, real, 0, out)
    in_base = list(dict.fromkeys(differences(base, real)))
    limit = VARIATIONS if sum(map(len, real.choices.values())) <= SMALL_RUN else VARIATIONS_OF_LARGE_RUN
    comparison = _not_by_chance(in_base, base, real, partial(play_model, source, real), limit)
    if comparison.differences:
        return comparison

    play_seed = cache(partial(play_model, source, real, keep_delays=True))
    extremes = [
        difference._replace(model=f"{difference.model}, with another seed")
        for number in range(1, SEEDS_FOR_EXTREMES + 1)
        for difference in differences(play_seed(number), real)
        if difference.aspect in _EXTREMES and difference.key not in _keys(in_base)
    ]
    with_other_seeds = _not_by_chance(list(dict.fromkeys(extremes)), base, real, play_seed, limit)
    return with_other_seeds if with_other_seeds.differences else comparison


def _not_by_chance(
    left: list[Difference],
    base: Observation,
    real: Observation,
    play_variation: Callable[[int], Observation],
    limit: int,
) -> Comparison:
    """Play variations, and keep those of the differences `left` that too few of them lack."""
    unsteady: set[tuple[str, str]] = set()
    matches: Counter[Difference] = Counter()
    runs = 1
    while left and runs < limit:
        varied = play_variation(runs)
        unsteady |= _keys(list(differences(varied, base)))
        again = defaultdict(list)
        for difference in differences(varied, real):
            again[difference.key].append(difference)
        matches.update(difference for difference in left if not any(map(difference.is_like, again[difference.key])))
        left = [difference for difference in left if matches[difference] < _matches_needed(difference, limit)]
        runs += 1
    first_of_each: dict[tuple[str, str], Difference] = {}
    for difference in sorted(left, key=lambda difference: difference.at):
        first_of_each.setdefault(difference.key, difference)
    return Comparison(list(first_of_each.values()), runs, unsteady)


def _matches_needed(difference: Difference, limit: int) -> float:
    """Return how many runs of the model must lack the difference, before it counts as chance."""
    return SHARE_FOR_EXTREMES * limit if difference.aspect in _EXTREMES else 1


def _keys(found: list[Difference]) -> set[tuple[str, str]]:
    return {difference.key for difference in found}
