"""Shows a finished run in a notebook, as HTML without scripts: its answer, its main figures and three charts."""

import itertools
from collections.abc import Iterator
from html import escape
from pathlib import Path

from kube_model.duration import format_duration
from kube_model.objects import Obj
from schedlab.analysis.charts import Charts
from schedlab.analysis.findings import answer
from schedlab.analysis.history import History
from schedlab.analysis.panel import BAD, GOOD, WARNING, Row
from schedlab.analysis.stored_run import StoredRun
from schedlab.inputs.errors import InputError
from schedlab.sentences import format_figure, runtime_title
from schedlab.state.cluster_state import ClusterState
from schedlab.summary.paths import value_at
from schedlab.terminal import printable

BLUE, ORANGE, PURPLE, RED, TEAL, GREEN, GREY = "#3b7be0", "#d97706", "#9a62dc", "#e04452", "#14a0aa", "#1e9e5a", "#888"
_COLOUR_OF_TONE = {BAD: RED, WARNING: ORANGE, GOOD: GREEN}
_FIGURES = {
    "Pods serving": "pods.serving",
    "Pods pending": "pods.pending",
    "Binds": "binds.ok",
    "Refused at the bind": "binds.conflicts",
    "Rejected by kubelets": "kubelet.rejected",
    "Median start-up": "startup.p50Seconds",
    "Longest start-up": "startup.maxSeconds",
}
#: Each line of a chart has the name of its series, a label and a colour.
_CHARTS = {
    "Pods": [
        ("serving", "serving", BLUE),
        ("notServing", "Running, not serving", RED),
        ("starting", "bound, starting", TEAL),
        ("waiting", "no node yet", ORANGE),
    ],
    "Queues": [
        ("active", "active", BLUE),
        ("backoff", "backoff", PURPLE),
        ("unschedulable", "unschedulable", ORANGE),
        ("gated", "gated", GREY),
    ],
    "Totals so far": [("conflicts", "conflicts", RED), ("evictions", "evictions", PURPLE)],
}
_CELL = 'style="padding: 2px 10px; text-align: right"'
# These sizes are in pixels.
WIDTH = 660
HEIGHT = 70
MARGIN = 56

Points = list[tuple[float, float]]


def result_html(folder: Path, summary: Obj, passed: bool) -> str:
    about = f"{format_duration(summary['clockSeconds'])} on {runtime_title(summary)}, seed {summary['seed']}"
    headings = "".join(f"<th {_CELL}>{label}</th>" for label in _FIGURES)
    cells = "".join(
        f"<td {_CELL}>{_text(format_figure(path, value_at(summary, path)))}</td>" for path in _FIGURES.values()
    )
    parts = [
        f"<p><b>The run {'passed' if passed else 'failed'}.</b> It covers {_text(about)}.</p>",
        *map(_sentence, answer(summary)),
        f"<table><tr>{headings}</tr><tr>{cells}</tr></table>",
    ]
    try:
        parts += _charts(StoredRun(folder))
    except InputError as error:
        parts.append(f"<p>There are no charts. {_text(str(error))}</p>")
    return f"<div>{''.join(parts)}</div>"


def _sentence(row: Row) -> str:
    border = f"border-left: 4px solid {_COLOUR_OF_TONE.get(row.tone, GREY)}"
    return f'<p style="margin: 3px 0; padding-left: 8px; {border}">{_text(row.cells[0])}</p>'


def _charts(run: StoredRun) -> Iterator[str]:
    state = ClusterState()
    charts = Charts(History(state))
    state.read(run.records())
    series = charts.series.as_json()["points"]
    end = max(0.01, run.summary["clockSeconds"])
    marks = [(mark["at"], mark["text"]) for mark in charts.marks.values()]
    for title, lines in _CHARTS.items():
        drawn = [(_corners(series.get(name, []), end), label, colour) for name, label, colour in lines]
        yield _chart(title, drawn, marks, end)


def _corners(points: list[list[float]], end: float) -> Points:
    """Return the corners of a step line. A point has a time, a peak and a last value, or else a time and a count."""
    corners: Points = [(0.0, 0.0)]
    for at, value, *last in points:
        before = corners[-1][1]
        corners += [(at, before), (at, value), (at, last[0])] if last else [(at, before), (at, before + value)]
    return [*corners, (end, corners[-1][1])]


def _chart(title: str, lines: list[tuple[Points, str, str]], marks: list[tuple[float, str]], end: float) -> str:
    top = max(1.0, *(value for corners, _, _ in lines for _, value in corners))

    def x(at: float) -> str:
        return f"{MARGIN + WIDTH * at / end:.1f}"

    def y(value: float) -> str:
        return f"{8 + HEIGHT * (1 - value / top):.1f}"

    shapes = []
    for value in (0, top):
        shapes.append(f'<path d="M{MARGIN} {y(value)}h{WIDTH}" stroke="#8885"/>')
        shapes.append(f'<text x="{MARGIN - 6}" y="{y(value)}" dy="4" text-anchor="end">{value:,.0f}</text>')
    for at in (end * quarter / 4 for quarter in range(5)):
        shapes.append(f'<text x="{x(at)}" y="{HEIGHT + 24}" text-anchor="middle">{format_duration(at)}</text>')
    for at, text in marks:
        line = f'd="M{x(at)} 8v{HEIGHT}" stroke="{GREY}" stroke-dasharray="2 3"'
        shapes.append(f"<path {line}><title>{_text(text)}</title></path>")
    for corners, _, colour in reversed(lines):
        points = " ".join(point for point, _ in itertools.groupby(f"{x(at)},{y(value)}" for at, value in corners))
        shapes.append(f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="1.6"/>')

    legend = "".join(f' &nbsp; <span style="color: {colour}">■</span> {label}' for _, label, colour in lines)
    size = f'width="{WIDTH + 2 * MARGIN}" viewBox="0 0 {WIDTH + 2 * MARGIN} {HEIGHT + 30}" style="max-width: 100%"'
    look = 'fill="currentColor" font-size="11"'
    return (
        f'<div><b>{title}</b>{legend}</div><svg role="img" aria-label="{title}" {size} {look}>{"".join(shapes)}</svg>'
    )


def _text(text: str) -> str:
    # A notebook reads text between two dollar signs as a formula, but not if an element divides them.
    return escape(printable(text)).replace("$", "<span>$</span>")
