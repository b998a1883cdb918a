"""Some words and a table, which a page and a terminal can both show."""

from msgspec import Struct

BAD, WARNING, GOOD = "bad", "warning", "good"


class Row(Struct, omit_defaults=True):
    cells: list[str]
    tone: str = ""
    #: The pod that it is about.
    uid: str = ""


class Panel(Struct, omit_defaults=True):
    title: str
    text: str = ""
    headings: list[str] = []
    rows: list[Row] = []
