"""Writing to a terminal. What came from a user's file is shown as text, never obeyed as markup or control codes."""

import re
import sys

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def complain(label: str, text: str) -> None:
    for line in printable(text).split("\n"):
        print(f"{label}: {line}", file=sys.stderr)
