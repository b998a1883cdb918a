"""Parses a lesson's claims, and judges them by the figures of its runs."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, Self

from kube_model.objects import Obj
from kube_model.shapes import text
from schedlab.experiment.expectations import Expectation
from schedlab.sentences import describe_expectation

_NUMBER = r"[0-9]+(?:\.[0-9]+)?"
_FIGURE = r"[A-Za-z][\w-]*\.[\w./*-]+"
_CLAIM = re.compile(
    rf"(?P<left>{_FIGURE})\s*(?P<comparison>==|!=|<=|>=|<|>)\s*"
    rf"(?:(?P<number>-?{_NUMBER})"
    rf"|(?:(?P<factor>{_NUMBER})\s*\*\s*)?(?P<right>{_FIGURE})(?:\s+(?P<sign>[-+])\s*(?P<offset>{_NUMBER}))?)"
)


class Figures(Protocol):
    """These are the figures of one finished run."""

    def value(self, path: str) -> float | None:
        """Return the number at `path`, or None if the run had nothing to measure."""

    def judge(self, expectation: Expectation) -> Obj:
        """Return the result of `Expectation.check` for this run."""


@dataclass(frozen=True)
class Figure:
    """This names a number of one run. `path` is a summary path, or the name of one of the lesson's measures."""

    run: str
    path: str

    @classmethod
    def parse(cls, name: str) -> Self:
        run, _, path = name.partition(".")
        return cls(run, path)

    def __str__(self) -> str:
        return f"{self.run}.{self.path}"


@dataclass(frozen=True)
class Claim:
    """A claim compares `left` with `factor * right + offset`, or with `offset` alone if there is no `right`."""

    line: str
    left: Figure
    comparison: str
    right: Figure | None
    factor: float
    offset: float

    @classmethod
    def parse(cls, given: Any) -> Self:
        line = text(given).strip()
        if not (match := _CLAIM.fullmatch(line)):
            raise ValueError(
                f'"{line}" is not a claim. Write RUN.FIGURE, one of == != < <= > >=, and a number or another figure, '
                'as in "full.pods.pending == 1" or "full.attempts.failed > 2 * empty.attempts.failed + 1".'
            )
        if "*" in (match["right"] or ""):
            raise ValueError(f'"{match["right"]}" has a wildcard. Use wildcards only on the left of a claim.')
        return cls(
            line=line,
            left=Figure.parse(match["left"]),
            comparison=match["comparison"],
            right=Figure.parse(match["right"]) if match["right"] else None,
            factor=float(match["factor"] or 1),
            offset=float(match["sign"] + match["offset"]) if match["sign"] else float(match["number"] or 0),
        )

    def figures(self) -> Iterator[Figure]:
        yield self.left
        if self.right:
            yield self.right

    def failure(self, runs: Mapping[str, Figures]) -> str:
        """Return a sentence that says why the claim is false for these runs, or "" if it holds."""
        limit = self.offset
        right_side = ""
        if self.right:
            value = runs[self.right.run].value(self.right.path)
            if value is None:
                return f"{self.line}, but {self.right} has no value"
            limit += self.factor * value
            right_side = f" and {self.right} is {value:g}"
        result = runs[self.left.run].judge(Expectation(self.left.path, self.comparison, repr(limit)))
        if result["held"]:
            return ""
        path = Figure(self.left.run, result.get("path", self.left.path))
        return describe_expectation(result | {"expect": self.line, "path": path}) + right_side
