"""Finds values in a summary by their dotted paths.

A name in a path can have dots and slashes, as `allocation.nvidia.com/gpu.end` has. A `*` stands for any part of
one name.
"""

import fnmatch
import functools
import re
from collections.abc import Iterator
from typing import Any

from kube_model.objects import Obj, dig
from kube_model.shapes import suggest
from schedlab.summary.summary import blank_entries, blank_summary

#: These maps have only the keys that occurred in the run. An absent key counts as 0.
OPEN_COUNTS = ("kubelet.rejectedBy", "pods.byZone", "pods.byPool", "nodes.byZone", "nodes.byPool")
#: The keys of these sections are the names that plugins give to `handle.record`, so only a run can tell them.
RECORDED_SECTIONS = ("recorded", "recordedStats")
_LAST_RECORDED = re.compile(r"(?:byShard\.(?P<shard>[^.]+)\.)?recorded\.(?P<name>[A-Za-z*][A-Za-z0-9_.*-]*)")
# Every line under `expect` is checked against these, and they are slow to build.
_blank_summary = functools.cache(blank_summary)
_blank_entries = functools.cache(blank_entries)


def value_at(summary: Obj, path: str, missing: Any = None) -> Any:
    """Return the value at a path without wildcards, or `missing`. A list gives its length."""
    for _, value in _find(summary, path, wildcards=False):
        return len(value) if isinstance(value, list) else value
    for parent in OPEN_COUNTS:
        if path.startswith(f"{parent}.") and dig(summary, *parent.split(".")) is not None:
            return 0
    return missing


def matches(summary: Obj, path: str) -> dict[str, float | None]:
    """Return the number at each path that `path` matches. None stands for a figure with nothing to measure."""
    if "*" not in path:
        found = [(path, value_at(summary, path, missing=""))]
    else:
        found = list(_find(_with_empty_zones_and_pools(summary), path, wildcards=True))
    return {
        concrete: len(value) if isinstance(value, list) else value
        for concrete, value in found
        if not isinstance(value, str | dict)
    }


def numeric_paths(section: Obj, prefix: str = "") -> Iterator[str]:
    """Yield the dotted path of each value in `section` that an expectation can compare with a number."""
    for key, value in section.items():
        if isinstance(value, dict):
            yield from numeric_paths(value, f"{prefix}{key}.")
        elif not isinstance(value, str):
            yield prefix + key


def check_path(path: str) -> None:
    """Raise ValueError unless a summary can have a number at `path`."""
    blank = _blank_summary()
    if named_entry(path) or matches(blank, path):
        return
    known = list(numeric_paths(blank))
    section, _, rest = path.partition(".")
    if section == "recorded" or (section == "byShard" and rest.partition(".")[2].partition(".")[0] == "recorded"):
        raise ValueError(
            f'the summary has no number "{path}". After "recorded.", write a name that a plugin gives to handle.record.'
        )
    if entry := _blank_entries().get(section):
        name = rest.rpartition(".")[0].removesuffix(".startup").removesuffix(".waiting") or rest or "NAME"
        known = list(numeric_paths(entry, f"{section}.{name}."))
    raise ValueError(f'the summary has no number "{path}". {suggest(path, known)}')


def named_entry(path: str) -> tuple[str, str] | None:
    """Return the section and the name in a path such as `workloads.NAME.desired`, or None for any other path."""
    for parent in OPEN_COUNTS:
        if path.startswith(f"{parent}."):
            return parent, path.removeprefix(f"{parent}.")
    if match := _LAST_RECORDED.fullmatch(path):
        return ("byShard", match["shard"]) if match["shard"] else ("recorded", match["name"])
    section, *parts = path.split(".")
    if entry := _blank_entries().get(section):
        for length in range(1, len(parts)):
            if matches(entry, ".".join(parts[length:])):
                return section, ".".join(parts[:length])
    return None


def _find(section: Obj, path: str, *, wildcards: bool) -> Iterator[tuple[str, Any]]:
    """Yield each path in `section` that matches, with its value. Any dot can end the first name."""
    parts = path.split(".")
    for length in range(1, len(parts) + 1):
        name, rest = ".".join(parts[:length]), ".".join(parts[length:])
        keys = fnmatch.filter(section, name) if wildcards and "*" in name else section.keys() & {name}
        for key in keys:
            if not rest:
                yield key, section[key]
            elif isinstance(section[key], dict):
                for inner, value in _find(section[key], rest, wildcards=wildcards):
                    yield f"{key}.{inner}", value


def _with_empty_zones_and_pools(summary: Obj) -> Obj:
    """Add a 0 for each zone and pool without a running pod, so that a wildcard cannot pass over a dead zone."""
    if "nodes" not in summary:
        return summary
    pods = summary["pods"]
    filled = {key: dict.fromkeys(summary["nodes"].get(key, ()), 0) | pods[key] for key in ("byZone", "byPool")}
    return summary | {"pods": pods | filled}
