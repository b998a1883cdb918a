"""Run each piece of work at a usual size and at ten times that, and compare the costs. The output is Markdown."""

import argparse
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from growth_costs import Cost, RowFailed, import_the_lab, measure, prepare
from growth_rows import Row
from growth_table import ROWS

FACTOR = 10
MAX_RATIO = 15
#: A row that misses is measured up to this many times, and the lowest cost of each size counts.
MAX_ROUNDS = 3
#: Memory is taken from the system in large blocks, so a smaller figure than this is noise.
MIN_MB = 2.0
MIN_CPU_S = 0.01

HEADER = """\
| Row | Work | N | CPU at N | At 10 N | Ratio | Memory at N | At 10 N | Ratio | Target |
|-|-|-|-|-|-|-|-|-|-|"""


class Growth(NamedTuple):
    """The costs at both sizes, without the cost of the same command on the smallest input."""

    usual: Cost
    large: Cost

    @property
    def cpu_ratio(self) -> float:
        return self.large.cpu_s / self.usual.cpu_s

    @property
    def memory_ratio(self) -> float:
        return self.large.peak_mb / self.usual.peak_mb

    @property
    def is_met(self) -> bool:
        return max(self.cpu_ratio, self.memory_ratio) <= MAX_RATIO


def growth_of(empty: list[Cost], usual: list[Cost], large: list[Cost]) -> Growth:
    """Compare the lowest costs, because other work on the machine can only raise a cost."""

    def above_empty(costs: list[Cost]) -> Cost:
        cpu_s = min(cost.cpu_s for cost in costs) - min(cost.cpu_s for cost in empty)
        peak_mb = min(cost.peak_mb for cost in costs) - min(cost.peak_mb for cost in empty)
        return Cost(max(cpu_s, MIN_CPU_S), max(peak_mb, MIN_MB))

    return Growth(above_empty(usual), above_empty(large))


def measure_growth(row: Row, root: Path, limit_s: int, max_rounds: int) -> Growth:
    costs: dict[int, list[Cost]] = {0: [], row.size: [], FACTOR * row.size: []}
    for round_number in range(max_rounds):
        for size, found in costs.items():
            inputs, folder = root / "inputs" / f"{row.name}-{size}", root / f"{row.name}-{size}"
            try:
                if round_number == 0:
                    prepare(row, size, inputs, limit_s)
                else:
                    shutil.rmtree(folder)
                shutil.copytree(inputs, folder)
                found.append(measure(row, size, folder, limit_s))
            except RowFailed as error:
                raise RowFailed(f"with N = {size:,}, {error}") from None
        growth = growth_of(*costs.values())
        if growth.is_met or growth.cpu_ratio > 2 * MAX_RATIO:
            break
    return growth


def figures(growth: Growth) -> str:
    usual, large = growth
    cpu = f"{usual.cpu_s:.2f} s | {large.cpu_s:.1f} s | {growth.cpu_ratio:.1f}"
    memory = f"{usual.peak_mb:.0f} MB | {large.peak_mb:.0f} MB | {growth.memory_ratio:.1f}"
    return f"{cpu} | {memory} | {'met' if growth.is_met else 'MISSED'}"


def main() -> None:
    names = [row.name for row in ROWS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"any of: {' '.join(names)}. Default: all")
    parser.add_argument("--limit", type=int, default=60, metavar="SECONDS", help="the most CPU time for one command")
    parser.add_argument("--once", action="store_true", help="do not measure a row again when it misses")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the inputs and results in this new folder")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.rows if name not in names]:
        parser.error(f"there is no row {unknown[0]}. Name rows from: {' '.join(names)}")
    if arguments.limit < 1:
        parser.error("--limit must be at least 1")
    if arguments.keep and arguments.keep.exists():
        parser.error(f"{arguments.keep} exists. Name a new folder")
    import_the_lab()
    print(HEADER)
    missed = []
    for row in ROWS:
        if arguments.rows and row.name not in arguments.rows:
            continue
        with tempfile.TemporaryDirectory() as scratch:
            root = (arguments.keep or Path(scratch)).absolute()
            try:
                growth = measure_growth(row, root, arguments.limit, 1 if arguments.once else MAX_ROUNDS)
                cells, is_met = figures(growth), growth.is_met
            except RowFailed as error:
                cells, is_met = f"| | | | | | MISSED: {error}", False
        print(f"| `{row.name}` | {row.work} | {row.size:,} | {cells} |", flush=True)
        if not is_met:
            missed.append(row.name)
    if missed:
        raise SystemExit(f"These rows failed, or cost over {MAX_RATIO} times as much: {' '.join(missed)}")


if __name__ == "__main__":
    main()
