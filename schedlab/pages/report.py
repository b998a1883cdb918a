"""Implements `schedlab report`: writes one HTML file for one run, or for several side by side."""

import base64
import gzip
import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from kube_model.duration import format_duration
from kube_model.objects import Obj
from schedlab.analysis.cache_comparison import CacheComparison
from schedlab.analysis.history import History, PodHistory
from schedlab.analysis.overview import MAX_CONFLICTS, Overview
from schedlab.analysis.pod_story import pod_story, problems_first
from schedlab.analysis.replay import replay_attempts
from schedlab.analysis.stored_run import StoredRun
from schedlab.inputs.errors import InputError
from schedlab.pages.page import page
from schedlab.sentences import format_figure
from schedlab.state.cluster_state import ClusterState
from schedlab.summary.paths import value_at

REPORT = "report.html"
MAX_RUNS = 6
MAX_STORIES = 12_000
MAX_SETTINGS = 20
#: Stories are compressed in chunks. The page decompresses a chunk when one of its stories is opened.
STORIES_PER_CHUNK = 200
_COMPARED_FIGURES = {
    "Pods running": "pods.running",
    "Pods pending": "pods.pending",
    "Failed attempts": "attempts.failed",
    "Binds": "binds.ok",
    "Refused at the bind": "binds.conflicts",
    "Rejected by kubelets": "kubelet.rejected",
    "Median latency": "latency.p50Seconds",
    "99th percentile": "latency.p99Seconds",
    "Last bind": "binds.lastAtSeconds",
}


def write_report(folders: list[Path], out: Path | None, replay: bool | None) -> tuple[Path, list[str]]:
    """Write the report. Return its path, and notes about what it omits."""
    if len(folders) > MAX_RUNS:
        raise InputError(
            f"{len(folders)} runs do not fit side by side. Name up to {MAX_RUNS}, or use `schedlab sweep`."
        )
    runs = [StoredRun(folder) for folder in folders]
    path = _report_path(runs, out)

    elements: dict[str, Any] = {}
    overviews = []
    for run_index, run in enumerate(runs):
        overview, story_chunks = _analyse(run, replay)
        overviews.append(overview)
        for chunk_index, chunk in enumerate(story_chunks):
            elements[f"stories-{run_index}-{chunk_index}"] = chunk
    comparison = list(_comparison_rows(runs)) if len(runs) > 1 else []
    elements["data"] = {"runs": overviews, "chunk": STORIES_PER_CHUNK, "comparison": comparison}

    title = f"schedlab: {', '.join(overview['name'] for overview in overviews)}"
    temporary = path.with_name(f".{path.name}.new")
    try:
        temporary.write_text(page(title, elements), encoding="utf-8")
        temporary.replace(path)
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error.strerror}). Name another file with --out.") from None
    return path, list(dict.fromkeys(note for overview in overviews for note in overview["notes"]))


def _report_path(runs: list[StoredRun], out: Path | None) -> Path:
    path = out or runs[0].folder / (REPORT if len(runs) == 1 else "comparison.html")
    if path.is_dir():
        path /= REPORT
    if path.suffix not in (".html", ".htm") or not path.parent.is_dir():
        raise InputError(f"--out {path}: name a .html file in a folder that exists.")
    return path


def _analyse(run: StoredRun, replay: bool | None) -> tuple[Obj, list[str]]:
    """Return the page's data for one run, and the compressed chunks of its stories."""
    summary = run.summary
    state = ClusterState()
    overview = Overview(state)
    state.read(run.records())
    history = overview.history
    pods = _pods_for_stories(history, summary)
    run.keep_records(history, {pod.uid for pod in pods})
    details, replay_note = replay_attempts(run, pods, replay)

    chunks = []
    for first in range(0, len(pods), STORIES_PER_CHUNK):
        stories = [pod_story(history, pod, details) for pod in pods[first : first + STORIES_PER_CHUNK]]
        compressed = gzip.compress(msgspec.json.encode(stories), compresslevel=6, mtime=0)
        chunks.append(base64.b64encode(compressed).decode())

    notes = [replay_note] if replay_note else []
    if len(pods) < len(history.pods):
        notes.append(
            f"The page has the stories of {len(pods):,} of {len(history.pods):,} pods. "
            "For any other pod, use `schedlab story`."
        )
    clock = "virtual time" if summary["runtime"] == "sim" else "the run's clock"
    about = f"{format_duration(summary['clockSeconds'])} of {clock} on {summary['runtime']}, seed {summary['seed']}"
    name = str(run.folder).encode(errors="replace").decode()
    return overview.as_json(summary, pods) | {"name": name, "about": about, "notes": notes}, chunks


def _pods_for_stories(history: History, summary: Obj) -> list[PodHistory]:
    """Return the pods whose stories go into the page.

    A large run has too many. Take the pods that the page links to, then pods with problems, then an even sample.
    """
    pods = list(history.pods.values())
    if len(pods) > MAX_STORIES:
        pending_examples = {reason["example"] for reason in summary["pendingReasons"]}
        conflicts = history.conflicts[:MAX_CONFLICTS]
        comparisons = [CacheComparison(history, conflict.attempt) for conflict in conflicts if conflict.attempt]
        candidates = itertools.chain(
            (pod for pod in pods if pod.key in pending_examples),
            (conflict.pod for conflict in conflicts),
            itertools.islice((pod for pod in pods if pod.evicted), MAX_CONFLICTS),
            (pod for comparison in comparisons for pod in (*comparison.missing, *comparison.raced)[:4]),
            sorted(pods, key=problems_first)[: MAX_STORIES // 4],
            pods[:: len(pods) // (MAX_STORIES // 2)],
        )
        pods = list(dict.fromkeys(candidates))[:MAX_STORIES]
    return sorted(pods, key=problems_first)


def _comparison_rows(runs: list[StoredRun]) -> Iterator[list[str]]:
    """Yield rows with a label and one value for each run: first the settings that differ, then the main figures."""
    settings_by_run = [dict(_flattened(run.experiment)) for run in runs]
    differing = []
    for path in dict.fromkeys(itertools.chain(*settings_by_run)):
        values = [settings.get(path, "-") for settings in settings_by_run]
        if len(set(values)) > 1 and not path.startswith("expect"):
            differing.append([path, *values])
    yield from differing[:MAX_SETTINGS]
    if omitted := differing[MAX_SETTINGS:]:
        yield [f"and {len(omitted):,} more settings", *[""] * len(runs)]
    for label, path in _COMPARED_FIGURES.items():
        yield [label, *(format_figure(path, value_at(run.summary, path)) for run in runs)]


def _flattened(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """Yield the dotted path and the text of each setting inside `value`."""
    if isinstance(value, dict | list) and value:
        items = value.items() if isinstance(value, dict) else enumerate(value)
        for key, item in items:
            yield from _flattened(item, f"{path}.{key}" if path else str(key))
    else:
        yield path, value if isinstance(value, str) else json.dumps(value, default=str)
