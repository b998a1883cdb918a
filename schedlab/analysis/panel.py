"""Defines text with a table, which both a page and a terminal can show."""

from msgspec import Struct, field

# These are the tones. A tone chooses the colour of a row or a line.
BAD = "bad"
WARNING = "warning"
GOOD = "good"


class Row(Struct, omit_defaults=True):
    cells: list[str]
    tone: str = ""
    #: A page links the row to the story of the pod with this uid.
    uid: str = ""
    #: Or it links the row to the story of the workload with this name.
    workload: str = ""


class Panel(Struct, omit_defaults=True):
    title: str
    text: str = ""
    headings: list[str] = []
    rows: list[Row] = []
    #: The cell in this column has a row's link.
    link_column: int = field(default=-1, name="linkColumn")
