"""Decides whether the model and the real components agree on one experiment."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from schedlab.experiment.load import Source
from schedlab.verifying.comparison import Difference, differences
from schedlab.verifying.observation import Observation
from schedlab.verifying.playing import duration_to_compare, load_for_model, plan_for_real, play, play_model

#: The model is played at most this many times for one real run.
VARIATIONS = 60
TRIES = 2
#: Each real run's folder gets this file. Tests compare the model with such recordings.
RECORDING = "observation.json"


@dataclass
class Verdict:
    duration_s: float
    #: These showed in every try. The earliest comes first.
    differences: list[Difference] = field(default_factory=list)
    #: These showed in only one of the tries, and so do not count.
    unconfirmed: list[Difference] = field(default_factory=list)
    tries: int = 1
    #: This is the largest number of runs of the model that one try needed.
    model_runs: int = 0


def verify_experiment(folder: Path) -> Verdict:
    """Compare the two sides on the experiment in `folder`. The runs go into its subfolders."""
    source = load_for_model(folder)
    verdict = Verdict(duration_to_compare(source))
    found: list[list[Difference]] = []
    for number in range(1, TRIES + 1):
        real_folder = folder / f"real-{number}"
        real = play(plan_for_real(folder, verdict.duration_s), real_folder)
        (real_folder / RECORDING).write_bytes(msgspec.json.encode(real))
        unexplained, runs = compare_with_model(source, real, out=folder / f"model-{number}")
        found.append(unexplained)
        verdict.tries = number
        verdict.model_runs = max(verdict.model_runs, runs)
        if not unexplained:
            break
    in_every_try = set.intersection(*({difference.key for difference in one_try} for one_try in found))
    verdict.differences = [difference for difference in found[0] if difference.key in in_every_try]
    verdict.unconfirmed = [
        difference for one_try in found for difference in one_try if difference.key not in in_every_try
    ]
    return verdict


def compare_with_model(source: Source, real: Observation, out: Path | None = None) -> tuple[list[Difference], int]:
    """Return the differences from `real` that every variation of the model has, and the number of runs that took.

    Chance decides races, and which of two equal pods is deleted. So a difference that some variation lacks is no bug.
    """
    left = list(differences(play_model(source, real, 0, out), real))
    runs = 1
    while left and runs < VARIATIONS:
        again = defaultdict(list)
        for difference in differences(play_model(source, real, runs), real):
            again[difference.key].append(difference)
        left = [difference for difference in left if any(map(difference.is_like, again[difference.key]))]
        runs += 1
    first_of_each: dict[tuple[str, str], Difference] = {}
    for difference in sorted(left, key=lambda difference: difference.at):
        first_of_each.setdefault(difference.key, difference)
    return list(first_of_each.values()), runs
