"""Parses the lines under `expect`, and checks them against a run's summary."""

import operator
import re
from dataclasses import dataclass
from typing import Annotated, Any, Self

from kube_model.objects import Obj
from kube_model.shapes import text
from schedlab.experiment.fields import checked
from schedlab.summary.paths import check_path, matches

_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}
_LINE = re.compile(
    r"\s*([A-Za-z*][\w./*-]*)\s*(==|!=|<=|>=|<|>)\s*([-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)\s*"
)


@dataclass(frozen=True)
class Expectation:
    """A comparison of figures of the summary with a number, such as `pods.pending == 0`."""

    path: str
    comparison: str
    number: str

    @classmethod
    def parse(cls, line: Any) -> Self:
        if not (match := _LINE.fullmatch(text(line))):
            parts = f"a summary path, one of {' '.join(_COMPARISONS)}, and a plain number"
            raise ValueError(f'"{line}" is not an expectation. Write {parts}, as in "pods.pending == 0".')
        check_path(match[1])
        return cls(*match.groups())

    def check(self, summary: Obj) -> Obj:
        """Check this expectation against `summary`. It must hold for each match of its path, and there must be one.

        A list counts as its length, and a null value fails. With a wildcard, the result shows the worst match.
        """
        values = matches(summary, self.path)
        unfinished = {path: step for path in values if (step := self._unfinished_step(summary, path))}
        failed = [path for path, value in values.items() if not self._holds_for(value) or path in unfinished]
        worst = max(failed or values, key=lambda path: self._excess(values[path]), default="")
        result = {"expect": str(self), "value": values.get(worst), "held": bool(values) and not failed}
        if "*" in self.path or not values:
            result |= {"path": worst, "matches": len(values), "failedMatches": len(failed)}
        if worst in unfinished:
            result["unfinishedStep"] = unfinished[worst]
        return result

    def _unfinished_step(self, summary: Obj, path: str) -> str:
        """Return the name of the step whose length `path` gives, if that length would still grow beyond the number."""
        if self.comparison.startswith(">") or not (match := re.fullmatch(r"steps\.(.+)\.seconds", path)):
            return ""
        return "" if summary["steps"][match[1]]["finished"] else match[1]

    def _holds_for(self, value: float | None) -> bool:
        return value is not None and _COMPARISONS[self.comparison](value, float(self.number))

    def _excess(self, value: float | None) -> float:
        """Return a number that grows as `value` goes in the direction in which the expectation fails."""
        if value is None:
            return float("inf")
        difference = value - float(self.number)
        return {"<": difference, ">": -difference, "=": abs(difference), "!": -abs(difference)}[self.comparison[0]]

    def __str__(self) -> str:
        return f"{self.path} {self.comparison} {self.number}"


Expectations = list[Annotated[Expectation, *checked(Expectation.parse, {"type": "string"}, str)]]
