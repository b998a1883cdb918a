"""Writing to a terminal. What came from a user's file is shown as text, never obeyed as markup or control codes."""

import re
import sys
from collections.abc import Iterable

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def complain(label: str, text: str) -> None:
    for line in printable(text).split("\n"):
        print(f"{label}: {line}", file=sys.stderr)


def show(lines: Iterable[tuple[str, str]]) -> None:
    """Print lines in their styles, or plainly if the output is no terminal."""
    if not sys.stdout.isatty():
        for text, _ in lines:
            print(printable(text))
        return
    from rich.console import Console  # slow to import
    from rich.text import Text

    console = Console()
    for text, style in lines:
        console.print(Text(printable(text), style), soft_wrap=True)
