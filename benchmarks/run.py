"""Measure pods bound per wall second, and compare with the real control plane if its binaries are installed."""

import argparse
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median

import speed_runs
from speed_runs import Measurement

#: Each round runs all of these, one after another. A ratio compares two runs of one round.
SHORT_ROWS = (
    *("storm", "columns", "capacity", "saturated", "grpc", "ray"),
    *("spread", "anti-affinity", "many", "contended", "preemption", "quiet"),
)
#: These are run once. The last two take over ten minutes each.
LONG_ROWS = ("large", "million", "churn")
#: `storm` must take this many times less CPU time than it did at this commit.
RELEASE, MIN_SPEEDUP_OVER_RELEASE = "bdb8af6", 1.6
MAX_CALLS_PER_POD = 1000
#: These rows must be at least this many times as fast as the real control plane.
MIN_SPEEDUPS = {"storm": 10, "grpc": 6, "ray": 5}
#: These rows must reach at least this fraction of the rate of `storm`.
MIN_FRACTIONS_OF_STORM = {
    "columns": 1 / 1.2,
    "capacity": 0.7,
    "saturated": 0.7,
    "spread": 1 / 2,
    "anti-affinity": 1 / 2,
    "many": 1 / 2,
    "contended": 1 / 3,
    "preemption": 1 / 5,
    "large": 1 / 2,
}


class Results:
    """Each list has one item for each round."""

    def __init__(self) -> None:
        self.rows: defaultdict[str, list[Measurement]] = defaultdict(list)
        self.release: list[Measurement] = []
        self.real_rates: list[float] = []
        self.real_mb: list[float] = []
        self.calls: tuple[float, float] | None = None

    def median_of(self, row: str) -> Measurement:
        return Measurement(*map(median, zip(*self.rows[row], strict=True)))


def measure_rounds(rows: Sequence[str], rounds: int, release: Path | None, with_real: bool) -> Results:
    results = Results()
    for number in range(1, rounds + 1):
        print(f"Round {number} of {rounds}", file=sys.stderr)
        if with_real:
            rate, peak_mb = speed_runs.measure_real()
            results.real_rates.append(rate)
            results.real_mb.append(peak_mb)
        if release:
            results.release.append(speed_runs.measure("storm", release))
        for row in rows:
            results.rows[row].append(speed_runs.measure(row))
    return results


def with_range(values: Sequence[float], form: str) -> str:
    """Write the median of `values`, and their range if there are several."""
    text = format(median(values), form)
    return f"{text} ({min(values):{form}} to {max(values):{form}})" if len(values) > 1 else text


def at_least(target: float, ours: Sequence[float], theirs: Sequence[float], unit: str) -> tuple[str, bool]:
    """Compare two lists round by round. A row that was run once is compared with the median."""
    theirs = theirs if len(theirs) == len(ours) else [median(theirs)]
    ratios = [one / other for one, other in zip(ours, theirs, strict=True)]
    return f"{with_range(ratios, '.2f')} {unit}, target {target:.2g}", median(ratios) >= target


def check_targets(row: str, results: Results) -> Iterator[tuple[str, bool]]:
    """Yield a description of each of the row's targets, and whether the results meet it."""
    runs, result = results.rows[row], results.median_of(row)
    rates = [run.rate for run in runs]
    if results.real_rates and row in MIN_SPEEDUPS:
        yield at_least(MIN_SPEEDUPS[row], rates, results.real_rates, "times the real rate")
    if "storm" in results.rows and row in MIN_FRACTIONS_OF_STORM:
        storm_rates = [run.rate for run in results.rows["storm"]]
        yield at_least(MIN_FRACTIONS_OF_STORM[row], rates, storm_rates, "of storm's rate")
    if row == "storm":
        if results.release:
            before, now = [run.cpu_s for run in results.release], [run.cpu_s for run in runs]
            yield at_least(MIN_SPEEDUP_OVER_RELEASE, before, now, f"times as fast as {RELEASE} in CPU time")
        if results.calls:
            calls, python_calls = results.calls
            text = f"{calls:,.0f} calls for each pod ({python_calls:,.0f} of Python functions)"
            yield f"{text}, target {MAX_CALLS_PER_POD:,}", calls <= MAX_CALLS_PER_POD
        outside_s = [run.command_s - run.binding_s for run in runs]
        yield f"{with_range(outside_s, '.1f')} s outside binding, target 3", median(outside_s) <= 3
        yield "under 250 MB", result.peak_mb < 250
    elif row == "quiet":
        yield f"the hour took {result.run_s:.2f} s, target 1", result.run_s < 1
    elif row == "million":
        yield "within 12 minutes", result.command_s <= 720
        yield "within 6 GB", result.peak_mb <= 6000
    elif row == "churn" and result.early_mb:
        text = f"{result.early_mb:.0f} MB by halfway, {result.late_mb:.0f} at the end"
        yield text, result.late_mb < 1.1 * result.early_mb


def table_line(row: str, results: Results) -> str:
    result = results.median_of(row)
    rate = with_range([run.rate for run in results.rows[row]], ",.0f") if result.rate else ""
    verdicts = "; ".join(f"{'met' if met else 'MISSED'}: {text}" for text, met in check_targets(row, results))
    return f"| `{row}` | {rate} | {result.command_s:,.1f} s | {result.peak_mb:,.0f} MB | {verdicts} |"


def main() -> None:
    all_rows = (*SHORT_ROWS, *LONG_ROWS)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"any of: {' '.join(all_rows)}. Default: all")
    parser.add_argument("--repeat", type=int, default=3, help="rounds of the short rows; the median is shown")
    arguments = parser.parse_args()
    rows = [row for row in all_rows if row in arguments.rows or not arguments.rows]
    if set(arguments.rows) - set(rows) or arguments.repeat < 1:
        parser.error(f"name rows from {', '.join(all_rows)}, and repeat at least once")

    speed_runs.compile_source(speed_runs.HERE.parent)
    with_real = bool(MIN_SPEEDUPS.keys() & rows)
    if with_real and (why_not := speed_runs.why_no_real_control_plane()):
        print(f"There is no real control plane to compare with: {why_not}")
        with_real = False
    with tempfile.TemporaryDirectory() as folder:
        release = Path(folder) if "storm" in rows else None
        if release and not speed_runs.unpack_commit(RELEASE, release):
            print(f"There is no commit {RELEASE} to compare with. It needs git and a full clone.")
            release = None
        results = measure_rounds([row for row in rows if row in SHORT_ROWS], arguments.repeat, release, with_real)
    if "storm" in rows:
        results.calls = speed_runs.calls_per_pod()

    print("| Row | Pods a second | Whole command | Memory | Targets |\n|-|-|-|-|-|")
    if with_real:
        print(f"| real | {with_range(results.real_rates, ',.0f')} | | {median(results.real_mb):,.0f} MB | |")
    for row in rows:
        if row in LONG_ROWS:
            results.rows[row].append(speed_runs.measure(row))
        print(table_line(row, results), flush=True)
    if missed := [row for row in rows if not all(met for _, met in check_targets(row, results))]:
        raise SystemExit(f"These rows miss a target: {' '.join(missed)}")


if __name__ == "__main__":
    main()
