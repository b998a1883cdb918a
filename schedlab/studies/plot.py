"""A sweep's picture, as an SVG file that needs nothing else."""

import itertools
import statistics
from collections.abc import Iterator
from html import escape
from pathlib import Path

from kube_model.objects import Obj
from schedlab.terminal import printable

MEASURES = ("conflictFraction", "latency.p99Seconds", "binds.lastAtSeconds")
#: Told apart by people with any common colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
WIDTH, HEIGHT, LEFT, TOP, GAP = 230, 140, 60, 45, 70


def write_plot(path: Path, axes: dict[str, list[str]], rows: list[Obj]) -> None:
    """The first key runs along x, the second gives the lines, and the rest the columns.

    A point is a mean over seeds.
    """
    (x_key, xs), (line_key, lines), *rest = [*axes.items(), ("", [""]), ("", [""])][: max(2, len(axes))]
    columns = [
        dict(zip((key for key, _ in rest), values, strict=True))
        for values in itertools.product(*(values for _, values in rest))
    ]
    parts = []
    for row_number, measure in enumerate(MEASURES):
        means = {
            (column_number, line, x): statistics.fmean(found)
            for (column_number, column), line, x in itertools.product(enumerate(columns), lines, xs)
            for cell in [column | {line_key: line, x_key: x}]
            if (
                found := [
                    row[measure]
                    for row in rows
                    if row[measure] is not None and all(row.get(key, "") == value for key, value in cell.items())
                ]
            )
        }
        top = max(means.values(), default=0) or 1
        for number, column in enumerate(columns):
            series = [[means.get((number, line, x)) for x in xs] for line in lines]
            title = ", ".join(f"{key.rpartition('.')[2]} {value}" for key, value in column.items())
            parts += [
                f'<g transform="translate({LEFT + number * (WIDTH + GAP)} {TOP + 25 + row_number * (HEIGHT + GAP)})">'
            ]
            parts += [*_panel(f"{measure}{' · ' if title else ''}{title}", x_key, xs, series, top), "</g>"]
    offset = LEFT
    for index, label in enumerate([f"{line_key}:", *lines] if line_key else []):
        colour = COLOURS[(index - 1) % len(COLOURS)] if index else "#333"
        parts.append(_text(offset, 22, f"● {label}" if index else label, f'fill="{colour}"'))
        offset += 7 * len(label) + 25
    width, height = max(offset, LEFT + len(columns) * (WIDTH + GAP)), TOP + 15 + len(MEASURES) * (HEIGHT + GAP)
    frame = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" '
        f'height="{height}" font-family="sans-serif" font-size="12">'
    )
    path.write_text(
        "\n".join([frame, '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"]), encoding="utf-8"
    )


def _panel(title: str, x_key: str, xs: list[str], series: list[list[float | None]], top: float) -> Iterator[str]:
    places = [WIDTH * (index + 0.5) / len(xs) for index in range(len(xs))]
    yield _text(0, -12, title, 'font-weight="bold"')
    for share in (0, 0.5, 1):
        yield f'<path d="M0 {HEIGHT * (1 - share)}h{WIDTH}" stroke="#ddd"/>'
        yield _text(-6, HEIGHT * (1 - share) + 4, f"{top * share:.3g}", 'text-anchor="end"')
    for place, x in zip(places, xs, strict=True):
        yield _text(place, HEIGHT + 16, x, 'text-anchor="middle"')
    yield _text(WIDTH / 2, HEIGHT + 32, x_key, 'text-anchor="middle" fill="#666"')
    for values, colour in zip(series, itertools.cycle(COLOURS)):
        points = [
            (place, HEIGHT * (1 - value / top))
            for place, value in zip(places, values, strict=True)
            if value is not None
        ]
        yield (
            f'<polyline points="{" ".join(f"{x:.1f},{y:.1f}" for x, y in points)}" '
            f'fill="none" stroke="{colour}" stroke-width="2"/>'
        )
        yield from (f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3" fill="{colour}"/>' for x, y in points)


def _text(x: float, y: float, words: str, style: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(printable(words))}</text>'
