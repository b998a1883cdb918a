"""Finds the files to read for a path: one file, a folder of manifests, or the folder of `kubectl cluster-info dump`."""

import re
from pathlib import Path

from schedlab.inputs.errors import InputError
from schedlab.inputs.files import File, read_file
from schedlab.sentences import some_of

_SUFFIXES = (".yaml", ".yml", ".json")
MAX_NAMES_SHOWN = 20
NAMESPACES_OF_EVERY_CLUSTER = 4
_LOGS_START = "==== START logs for "
_LOGS_START_LINE = re.compile(rf"^{_LOGS_START}(.*?) ====[ \t]*$", re.MULTILINE)


def files_at(path: Path, warnings: list[str], referenced_at: str = "") -> list[File]:
    """Read a file, or the manifests directly in a folder in order of name, as `kubectl apply -f` does.

    The subfolders of a cluster's dump are read too. A warning names whatever is skipped.
    """
    if not path.is_dir():
        return [_without_logs(read_file(path, referenced_at), warnings)]
    prefix = f"{referenced_at}: " if referenced_at else ""
    try:
        entries = sorted(path.iterdir())
        if is_cluster_info_folder(path):
            warnings += check_namespace_count(f"{prefix}{path}", sum(entry.is_dir() for entry in entries))
            entries = [inner for entry in entries for inner in (sorted(entry.iterdir()) if entry.is_dir() else [entry])]
    except OSError as error:
        raise InputError(f"{prefix}{error.filename} cannot be read: {error.strerror}. Check its permissions.") from None
    found = [entry for entry in entries if _is_manifest(entry)]
    if any(entry.stem in ("kustomization", "Chart") for entry in found):
        raise InputError(
            f"{prefix}{path} is a Kustomize or Helm folder, and has to be rendered. "
            "Give the output of `kubectl kustomize` or `helm template`."
        )
    others = [entry for entry in entries if not _is_manifest(entry)]
    if not found:
        only = f" It has only {_listed(others, path)}." if others else ""
        raise InputError(f"{prefix}{path} has no .yaml, .yml or .json file.{only} Name the folder with the manifests.")
    logs = {entry: None for entry in others if (entry / "logs.txt").is_file()}
    if logs:
        warnings.append(f"{prefix}{path}: the logs.txt of {len(logs):,} pod(s) are skipped.")
    if skipped := [entry for entry in others if entry not in logs]:
        warnings.append(
            f"{prefix}{path}: these are skipped: {_listed(skipped, path)}. "
            "Only a folder's own .yaml, .yml and .json files are read. To read anything else, name it too."
        )
    return [_without_logs(read_file(entry, referenced_at), warnings) for entry in found]


def is_cluster_info_folder(path: Path) -> bool:
    """Return whether the folder has a file of nodes, and a subfolder with a file of pods."""
    return any((path / f"nodes{suffix}").is_file() and any(path.glob(f"*/pods{suffix}")) for suffix in _SUFFIXES)


def check_namespace_count(place: str, count: int) -> list[str]:
    """Return a warning if a `kubectl cluster-info dump` has fewer namespaces than every cluster has."""
    if count >= NAMESPACES_OF_EVERY_CLUSTER:
        return []
    return [
        f"{place}: the dump has only {count} of the cluster's namespaces, so the nodes can look emptier than they are. "
        "Give `kubectl cluster-info dump` the flag --all-namespaces."
    ]


def _is_manifest(entry: Path) -> bool:
    return entry.suffix.lower() in _SUFFIXES and not entry.name.startswith(".") and entry.is_file()


def _listed(entries: list[Path], folder: Path) -> str:
    # Subfolders come first, because they are the most likely to hold manifests.
    entries = sorted(entries, key=lambda entry: (entry.name.startswith("."), not entry.is_dir()))
    return some_of(
        [f"{entry.relative_to(folder)}{'/' if entry.is_dir() else ''}" for entry in entries], MAX_NAMES_SHOWN
    )


def _without_logs(file: File, warnings: list[str]) -> File:
    """Return the file with empty lines in place of the logs that `kubectl cluster-info dump` puts between its lists."""
    if not any(_LOGS_START.encode(encoding) in file.data for encoding in ("utf-8", "utf-16-le")):
        return file
    text = file.text(errors="replace")  # A log can have any bytes.
    parts = []
    position = 0
    while start := _LOGS_START_LINE.search(text, position):
        end_marker = f"==== END logs for {start[1]} ===="  # A log need not end with a newline.
        end = text.find(end_marker, start.end())
        if end < 0:
            line = text.count("\n", 0, start.start()) + 1
            raise InputError(f"{file.name}:{line}: the dump is incomplete: it ends inside this log. Make it again.")
        parts.append(text[position : start.start()] + "\n" * text.count("\n", start.start(), end))
        position = end + len(end_marker)
    if not parts:
        return file
    warnings.append(f"{file.name}: the logs of {len(parts):,} container(s) are skipped.")
    return File(file.name, "".join([*parts, text[position:]]).encode())
