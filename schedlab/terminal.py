"""Writes to a terminal. Text from a user's file is always shown as text, never run as markup or control codes."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_NUMBER = re.compile(r"(-?[0-9][0-9.,hm]*[A-Za-z%]{0,2})?|-")
MAX_WARNINGS = 10

#: This is a line of text and its Rich style, such as "bold red".
Styled = tuple[str, str]


def table(rows: list[list[str]]) -> list[str]:
    """Return the lines of a table whose first row has the headings. A column of numbers is aligned to the right."""
    single_line_rows = ([printable(cell).replace("\n", " ") for cell in row] for row in rows)
    columns = [_aligned(column) for column in zip(*single_line_rows, strict=True)]
    return [f"  {'  '.join(cells)}".rstrip() for cells in zip(*columns, strict=True)]


def _aligned(column: Sequence[str]) -> list[str]:
    width = max(map(len, column))
    if all(map(_NUMBER.fullmatch, column[1:])):
        return [cell.rjust(width) for cell in column]
    return [cell.ljust(width) for cell in column]


def styled_table(rows: list[list[str]]) -> Iterator[Styled]:
    """Yield the lines of `table`, with the heading line in bold."""
    heading, *body = table(rows)
    yield heading, "bold"
    for line in body:
        yield line, ""


def printable(text: str) -> str:
    """Replace the control characters in `text` with visible escapes. Tabs and newlines stay."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def print_error(label: str, text: str) -> None:
    """Print each line of `text` to standard error, after `label`."""
    for line in printable(text).split("\n"):
        print(f"{label}: {line}", file=sys.stderr)


def show(lines: Iterable[Styled]) -> None:
    """Print lines in their styles, or as plain text if the output is not a terminal."""
    if not sys.stdout.isatty():
        for text, _ in lines:
            print(printable(text))
        return
    from rich.console import Console  # This is slow to import.
    from rich.text import Text

    console = Console()
    for text, style in lines:
        console.print(Text(printable(text), style), soft_wrap=True)


def show_run_count(done: int, total: int) -> None:
    show_count(done, total, "runs")


def show_count(done: int, total: int, what: str) -> None:
    """Show progress. On a terminal, update one line. Otherwise, print a line after each tenth."""
    progress = f"{done:,} of {total:,} {what}"
    if sys.stderr.isatty():
        print(f"\r{progress}\r" if done < total else "\r\x1b[K", end="", file=sys.stderr, flush=True)
    elif done and done * 10 // total > (done - 1) * 10 // total:
        print(progress, file=sys.stderr)


def warn(warnings: list[str], *, show_all: bool = False, advice: str = "") -> None:
    """Print the first warnings. `advice` says where to find the others."""
    shown = warnings if show_all else warnings[:MAX_WARNINGS]
    for warning in shown:
        print_error("warning", warning)
    if len(warnings) > len(shown):
        print_error("warning", f"and {len(warnings) - len(shown)} more. {advice}".rstrip())
