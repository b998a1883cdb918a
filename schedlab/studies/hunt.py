"""`schedlab hunt`: add random faults to an experiment until something breaks, and then shrink them."""

import contextlib
import json
import shlex
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random

from kube_model.objects import Obj
from schedlab.checking.hazards import HAZARDS
from schedlab.experiment.steps import FAULT_KEYS
from schedlab.inputs.yaml_reader import read_value
from schedlab.running import folder as files
from schedlab.studies.schedules import random_faults, shrink
from schedlab.studies.trials import Trial, run_trial, run_trials
from schedlab.timeline.plan import Plan

FAILURE, REPORT = "failure.yaml", "hunt.json"


def hunt(
    plan: Plan, runs: int, seed: int, out: Path | None, jobs: int | None, on_progress: Callable[[int], None]
) -> Obj:
    """Always on sim, since only there does a finding repeat. Returns what it writes to hunt.json."""
    folder = files.claim_folder(out)
    files.write_experiment(folder, plan)
    base = Trial.of(folder)._replace(stop_at_violation=True)
    tree = read_value(base.experiment, files.EXPERIMENT) | {"runtime": "sim", "mqtt": None}

    def trial(run_seed: int, faults: list[Obj]) -> Trial:
        return base._replace(
            experiment=files.as_yaml(tree | {"seed": run_seed, "timeline": [*tree["timeline"], *faults]})
        )

    schedules = [
        (random.randrange(2**31), random_faults(plan, random))
        for index in range(runs)
        for random in [Random(f"{seed}/{index}")]
    ]
    faults_seen, hazards_seen = Counter(dict.fromkeys(FAULT_KEYS, 0)), Counter(dict.fromkeys(HAZARDS, 0))
    report: Obj = {
        "folder": str(folder),
        "seed": seed,
        "runs": 0,
        "faults": faults_seen,
        "hazards": hazards_seen,
        "finding": None,
    }
    try:
        with contextlib.closing(run_trials([trial(*schedule) for schedule in schedules], jobs)) as results:
            for index, summary in results:
                run_seed, faults = schedules[index]
                report["runs"] += 1
                faults_seen.update(step["fault"]["kind"] for step in faults)
                hazards_seen.update(summary["hazards"])
                on_progress(report["runs"])
                if failure := next(_failures(summary), None):
                    break
            else:
                return report
        fewest = shrink(
            faults,
            lambda fewer: any(each["rule"] == failure["rule"] for each in _failures(run_trial(trial(run_seed, fewer)))),
        )
        smallest = trial(run_seed, fewest)
        found = next(each for each in _failures(run_trial(smallest)) if each["rule"] == failure["rule"])
        (folder / FAILURE).write_text(smallest.experiment, encoding="utf-8")
        replay = f"schedlab run {shlex.quote(str(folder / FAILURE))}"
        report["finding"] = found | {"faults": fewest, "faultsAtFirst": len(faults), "replay": replay}
        return report
    finally:
        (folder / REPORT).write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")


def _failures(summary: Obj) -> Iterator[Obj]:
    yield from summary["violations"]
    if "error" in summary:
        yield {"rule": "labFailed", "message": summary["error"], "story": []}
    for each in summary["expectations"]:
        if not each["held"]:
            yield {"rule": f"expect {each['expect']}", "message": f"it is {json.dumps(each['value'])}", "story": []}


def describe(report: Obj) -> Iterator[tuple[str, str]]:
    """Lines, each with its style."""
    finding = report["finding"]
    yield (
        f"Hunted {report['runs']:,} runs from seed {report['seed']}, and found {'this' if finding else 'nothing'}.\n",
        "bold",
    )
    for heading in ("faults", "hazards"):
        yield f"{heading.title():9}{', '.join(f'{count:,} {name}' for name, count in report[heading].items())}", ""
    if finding:
        yield f"\n{finding['rule']}: {finding['message']}", "bold red"
        yield from ((line, "") for line in finding["story"])
        yield f"\nIt takes {len(finding['faults'])} of the {finding['faultsAtFirst']} faults that found it:", "bold"
        yield from ((f"  {json.dumps(step)}", "") for step in finding["faults"])
        yield f"\nTo replay it: {finding['replay']}", ""
