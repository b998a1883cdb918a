"""Finds and fills the placeholders of a lesson's text. `{RUN.FIGURE}` stands for a figure, and `{{a.b}}` for itself."""

import re
from collections.abc import Collection, Iterator, Mapping

from schedlab.learning.claims import Figure, Figures
from schedlab.sentences import format_figure

_NAME = r"[A-Za-z][\w-]*\.[^\s{}]+"
_PLACEHOLDER = re.compile(rf"\{{(?P<literal>\{{[^{{}}]*\}})\}}|\{{ *(?P<figure>{_NAME}) *\}}")


def placeholders(text: str) -> Iterator[tuple[int, Figure]]:
    """Yield the offset and the figure of each placeholder in `text`."""
    for match in _PLACEHOLDER.finditer(text):
        if match["figure"]:
            yield match.start(), Figure.parse(match["figure"])


def broken_placeholders(text: str, runs: Collection[str]) -> Iterator[tuple[int, str]]:
    """Yield the offset and the text of each brace that is followed by a run's name, and is not a placeholder."""
    blanked = _PLACEHOLDER.sub(lambda match: " " * len(match[0]), text)
    for match in re.finditer(r"\{ *([\w-]+)[.}]\S*", blanked):
        if match[1] in runs:
            yield match.start(), match[0]


def filled(text: str, runs: Mapping[str, Figures]) -> str:
    """Return `text` with each placeholder replaced by its figure."""

    def replacement(match: re.Match[str]) -> str:
        if match["literal"]:
            return match["literal"]
        figure = Figure.parse(match["figure"])
        return format_figure(figure.path, runs[figure.run].value(figure.path))

    return _PLACEHOLDER.sub(replacement, text)
