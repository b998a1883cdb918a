"""Collects the results of an experiment's expectations: those of its `expect` steps, and those for the end."""

import math

from kube_model.objects import Obj
from schedlab.experiment.model import Experiment


class Gates:
    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        #: This has the results of each `expect` step that was reached, by the step's index.
        self._judged: dict[int, list[Obj]] = {}
        self._is_steered = False
        #: These steps were judged before the first submitted step began.
        self._judged_untouched: set[int] = set()

    def on_steered(self) -> None:
        """Note that a submitted step begins."""
        self._is_steered = True

    def judge_step(self, index: int, summary: Obj) -> None:
        """Check the expectations of a step against the summary as it is at that moment."""
        step = self._experiment.timeline[index]
        if not self._is_steered:
            self._judged_untouched.add(index)
        at = summary["clockSeconds"] if step.after else step.at
        self._judged[index] = [expectation.check(summary) | {"atSeconds": at} for expectation in step.expect or ()]

    def results(self, summary: Obj) -> list[Obj]:
        """Return every result, in order of time. A step that the run did not reach fails.

        In a steered run, the lines that were written for an untouched run are marked, and do not fail it.
        """
        mark = {"steered": True} if summary["steered"] else {}
        results: list[Obj] = []
        for index, step in enumerate(self._experiment.timeline):
            if index not in self._judged and not step.after and round(step.at, 6) == summary["clockSeconds"]:
                self.judge_step(index, summary)  # The run's duration ended at the moment of this step.
            when = {"after": step.after} if step.after else {"atSeconds": step.at}
            not_reached = {"value": None, "held": False, **when, "reached": False}
            its_results = self._judged.get(index) or [{"expect": str(line)} | not_reached for line in step.expect or ()]
            counts = step.submitted or index in self._judged_untouched
            results += its_results if counts else (result | mark for result in its_results)
        results.sort(key=lambda result: result.get("atSeconds", math.inf))
        return [*results, *(expectation.check(summary) | mark for expectation in self._experiment.expect)]
