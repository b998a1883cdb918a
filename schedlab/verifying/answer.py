"""Puts the report of `schedlab verify` into words."""

import os
import shlex
from collections.abc import Iterator

from kube_model.duration import format_duration
from kube_model.objects import Obj
from schedlab.sentences import counted
from schedlab.terminal import Styled


def describe_file(report: Obj) -> Iterator[Styled]:
    folder = report["folder"]
    if report["agree"] and report["undecided"]:
        yield (
            f"No difference from {_real_side(report)} was found, but {counted(len(report['undecided']), 'result')} "
            "could not be compared. Those change from run to run. The first is:\n",
            "bold yellow",
        )
        yield from _difference_lines(report["undecided"][0])
        yield "\nFewer pods, nodes and shards leave less to chance.", ""
    elif report["agree"]:
        yield f"The model agrees with {_real_side(report)} over {format_duration(report['seconds'])}.", "bold green"
        if report["modelRuns"] > 1:
            yield f"Chance decides part of it: the model needed {report['modelRuns']} runs to match the real one.", ""
        if report["unconfirmed"]:
            yield f"\nThis did not show in all {report['tries']} tries, and so it does not count:", ""
            yield from _difference_lines(report["unconfirmed"][0])
    else:
        first, *later = report["differences"]
        yield (
            f"The model differs from {_real_side(report)}, in all {report['tries']} tries. The first difference is:\n",
            "bold red",
        )
        yield from _difference_lines(first)
        if os.getloadavg()[0] > (os.cpu_count() or 1):
            yield "\nThis machine is busy, which makes the real side late. Try again when it is idle.", "yellow"
        if later:
            yield f"\nverify.json has {counted(len(later), 'later difference')}, which this one may have caused.", ""
    yield f"\n{_tolerance(report)} The runs are in {folder}", ""
    yield f"  schedlab report {shlex.quote(f'{folder}/model-1')} {shlex.quote(f'{folder}/real-1')}", ""


def describe_random(report: Obj) -> Iterator[Styled]:
    results = report["scenarios"]
    agreeing = [result for result in results if result["agree"] and not result["undecided"]]
    yield (
        f"The model agrees with {_real_side(report)} in {len(agreeing):,} of {counted(len(results), 'scenario')} "
        f"from seed {report['seed']}.",
        "bold green" if report["agree"] else "bold red",
    )
    if varied := sum(1 for result in agreeing if result["modelRuns"] > 1):
        yield f"In {varied:,} of those, the model needed runs with other seeds and delays to match the real one.", ""
    if retried := sum(1 for result in agreeing if result["tries"] > 1):
        yield f"In {retried:,} of those, a difference showed at first, but not in every try.", ""
    for result in results:
        if result["agree"] and result["undecided"]:
            yield f"\n{result['folder']} is undecided. This changes from run to run:", "bold"
            yield from _difference_lines(result["undecided"][0])
        elif not result["agree"]:
            yield f"\n{result['folder']}", "bold"
            yield from _difference_lines(result["differences"][0])
    if failure := report["failure"]:
        yield (
            f"\n{failure['file']} shows the first one with {failure['steps']} of its {failure['stepsAtFirst']} steps:",
            "bold",
        )
        yield from _difference_lines(failure["difference"])
        yield f"To try it again: schedlab verify {shlex.quote(failure['file'])}", ""
    yield f"\n{_tolerance(report)} The runs are in {report['folder']}", ""


def _real_side(report: Obj) -> str:
    versions = " and ".join(dict.fromkeys(report["real"].values()))
    return f"the real scheduler and controllers ({versions})"


def _tolerance(report: Obj) -> str:
    tolerance = report["tolerance"]
    return f"Times may differ by {format_duration(tolerance['seconds'])} plus {tolerance['share']:.0%}."


def _difference_lines(difference: Obj) -> Iterator[Styled]:
    yield f"At {format_duration(difference['at'])}, {difference['subject']} differs in {difference['aspect']}.", ""
    yield f"  model: {difference['model']}", ""
    yield f"  real:  {difference['real']}", ""
