"""CSV files, as programs and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kube_model.shapes import nearest
from schedlab.inputs.errors import InputError
from schedlab.inputs.files import File

#: How far down a header is looked for, below titles and empty rows.
HEADER_WITHIN = 20


@dataclass(frozen=True)
class Row:
    place: str
    cells: dict[str, str]

    def text(self, column: str) -> str:
        return self.cells.get(column, "")

    def number(self, column: str) -> int:
        """Whole numbers only: 1.000 and 1,000 mean different things in different countries."""
        text = self.text(column)
        # A spreadsheet's 1.2000E+04 is exact, but its 1.25E+07 has lost digits.
        if (scientific := re.fullmatch(r"([0-9])[.,]([0-9]{1,15})[Ee]\+?([0-9]{1,2})", text)) and len(
            scientific[2]
        ) >= int(scientific[3]):
            places = int(scientific[3])
            text = scientific[1] + scientific[2][:places] if not scientific[2][places:].strip("0") else text
        if not (whole := re.fullmatch(r"([0-9]{1,15})([.,]00?)?", text)):
            found = f'"{text}" is not' if text else "this cell is empty, and needs"
            raise self.error(column, f"{found} a plain whole number. Write only digits, with no separators.")
        return int(whole[1])

    def error(self, column: str, message: str) -> InputError:
        return InputError(f"{self.place}: {column}: {message}")


def read_rows(file: File, needed: Sequence[str], optional: Sequence[str] = ()) -> Iterator[Row]:
    lines = io.StringIO(file.text()).readlines()
    start, delimiter, header = _find_header(file, lines, needed)
    for column in (*needed, *optional):
        if header.count(column) > 1:
            raise InputError(f'{file.name}:{start + 1}: there are two columns "{column}". Remove one.')
        strangers = [name for name in header if name not in (*needed, *optional)]
        if column not in header and (slip := nearest(column, strangers, 0.85)):
            raise InputError(f'{file.name}:{start + 1}: the column "{slip}" is unknown. Did you mean "{column}"?')
    reader = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True, strict=True)
    width = max(index for index, name in enumerate(header) if name) + 1
    if not any(line.strip(f"{delimiter} \n") for line in lines[start + 1 :]):
        raise InputError(
            f"{file.name}:{start + 1}: there are no rows below the header. Check that the file is complete."
        )
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            place = f"{file.name}:{start + 1 + reader.line_num}"
            if not any(cells) or _as_header(cells)[:width] == header[:width]:
                continue
            if any(cells[width:]):
                raise InputError(
                    f'{place}: this row has more cells than the header. Put quotes around text with "{delimiter}".'
                )
            yield Row(place, dict(zip(header, cells, strict=False)))
    except csv.Error as error:
        raise InputError(
            f"{file.name}:{start + 1 + reader.line_num}: this is not valid CSV ({error}). Check its quotes."
        ) from None


def _as_header(cells: list[str]) -> list[str]:
    return [re.sub(r"[\s-]+", "_", cell.strip().lower()) for cell in cells]


def _find_header(file: File, lines: list[str], needed: Sequence[str]) -> tuple[int, str, list[str]]:
    candidates = [
        (
            start,
            delimiter,
            _as_header(
                next(csv.reader([line[:10_000].replace("\0", "")], delimiter=delimiter, skipinitialspace=True), [])
            ),
        )
        for start, line in enumerate(lines[:HEADER_WITHIN] or [""])
        for delimiter in ",;\t|"
    ]
    start, delimiter, header = max(candidates, key=lambda candidate: len({*needed} & {*candidate[2]}))
    if missing := [column for column in needed if column not in header]:
        raise InputError(
            f"{file.name}:{start + 1}: the header lacks {', '.join(missing)}. It needs the columns {', '.join(needed)}."
        )
    return start, delimiter, header
