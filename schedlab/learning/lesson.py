"""Reads a lesson.md. Lines of `---` separate its three parts: the outline, the introduction and the explanation."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path as FilePath

from kube_model.shapes import Path
from schedlab.experiment.load import validated
from schedlab.inputs.errors import InputError, Locate, within
from schedlab.inputs.files import File, read_file
from schedlab.inputs.yaml_reader import Documents
from schedlab.learning.claims import Claim, Figure
from schedlab.learning.outline import Outline
from schedlab.learning.placeholders import placeholders

LESSON_FILE = "lesson.md"
_PARTS = "A lesson has an outline in YAML, an introduction and an explanation, with a line of --- before each."


@dataclass(frozen=True)
class Passage:
    """This is text for the student, which may have placeholders."""

    text: str
    file: str
    line: int

    def place(self, offset: int = 0) -> str:
        """Return the `file:line` of the character at `offset`."""
        lines_before = self.text.count("\n", 0, offset)
        return f"{self.file}:{self.line + lines_before}"


@dataclass(frozen=True)
class Lesson:
    #: This is how the command line names the lesson: the name of a built-in lesson, or else a path.
    name: str
    #: Only a built-in lesson has a number.
    number: int | None
    folder: FilePath
    outline: Outline
    #: This gives the `file:line` of a path in the outline.
    locate: Locate
    introduction: Passage
    explanation: Passage

    @property
    def heading(self) -> str:
        return self.outline.title if self.number is None else f"Lesson {self.number}: {self.outline.title}"

    def passages_before_prediction(self) -> Iterator[Passage]:
        yield self.introduction
        yield self._passage(self.outline.question, ("question",))
        for index, answer in enumerate(self.outline.answers):
            yield self._passage(answer.text, ("answers", index, "text"))

    def passages(self) -> Iterator[Passage]:
        """Yield every text that may have placeholders."""
        yield from self.passages_before_prediction()
        for index, answer in enumerate(self.outline.answers):
            yield self._passage(answer.wrong, ("answers", index, "wrong"))
        yield self.explanation
        yield self._passage(self.outline.exercise.text, ("try", "text"))

    def placeholders(self) -> Iterator[tuple[str, Figure]]:
        """Yield the `file:line` and the figure of every placeholder."""
        for passage in self.passages():
            for offset, figure in placeholders(passage.text):
                yield passage.place(offset), figure

    def claims(self) -> Iterator[tuple[Path, Claim]]:
        """Yield every claim, wherever it is in the outline, with its path there."""
        outline = self.outline
        yield ("control", "effect"), outline.control.effect
        yield from ((("claims", index), claim) for index, claim in enumerate(outline.claims))
        yield from ((("answers", index, "claim"), answer.claim) for index, answer in enumerate(outline.answers))
        for number, check in enumerate(outline.checks):
            yield from ((("checks", number, "claims", index), claim) for index, claim in enumerate(check.claims))
        yield from ((("try", "claims", index), claim) for index, claim in enumerate(outline.exercise.claims))

    def _passage(self, text: str, path: Path) -> Passage:
        file, _, line = self.locate(path).rpartition(":")
        return Passage(text, file, int(line))


def read_lesson(path: FilePath, name: str, number: int | None = None) -> Lesson:
    """Read the lesson.md at `path`. This checks the form of each part, but not how the parts refer to each other."""
    file = read_file(path)
    outline_part, introduction, explanation = _parts(file)
    # The empty lines keep the line numbers right. The --- keeps an outline in braces from being read as JSON.
    yaml_text = "\n" * (outline_part.line - 2) + "---\n" + outline_part.text
    documents = Documents(File(file.name, yaml_text.encode()))
    if len(documents.values) != 1:
        raise InputError(f"{outline_part.place()}: the outline must be one YAML map. Begin it with title:.")
    locate = within(documents.locate, (0,))
    outline = validated(Outline, documents.values[0], locate)
    return Lesson(name, number, path.parent, outline, locate, introduction, explanation)


def _parts(file: File) -> list[Passage]:
    lines = file.text().split("\n")
    separators = [index for index, line in enumerate(lines) if re.fullmatch(r"---\s*", line)]
    if not separators or any(line.strip() for line in lines[: separators[0]]):
        raise InputError(f"{file.name}:1: the first line must be ---. {_PARTS}")
    if len(separators) > 3:
        raise InputError(f"{file.name}:{separators[3] + 1}: this is a fourth line of ---. Remove one. {_PARTS}")

    ends = [*separators[1:], len(lines)]
    parts = [
        Passage("\n".join(lines[start + 1 : end]), file.name, start + 2)
        for start, end in zip(separators, ends, strict=True)
    ]
    for index, title in enumerate(("outline", "introduction", "explanation")):
        if index == len(parts):
            last_line = file.text().rstrip().count("\n") + 1
            raise InputError(f"{file.name}:{last_line}: the {title} is missing. Add it. {_PARTS}")
        if not parts[index].text.strip():
            raise InputError(f"{file.name}:{separators[index] + 1}: the {title} is empty. Write it below this line.")
    return parts
