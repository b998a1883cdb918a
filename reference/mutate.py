"""Compares the lab's validation with the real API server's dry run, on copies of manifests with one change each.

python -m reference.mutate FILE... [--record FILE]
"""

import argparse
import json
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from kube_model.kinds import API_VERSIONS, is_namespaced, resource_name
from kube_model.schemas import validate
from kube_model.schemas.strict import WOULD_REFUSE
from kube_model.shapes import Path as FieldPath
from kube_model.shapes import format_path
from reference.control_plane import ControlPlane, Json

#: The lab does not check what is inside these fields, because it does not affect scheduling.
UNCHECKED = re.compile(
    r"\.(env|envFrom|args|command|workingDir|securityContext|dnsPolicy|dnsConfig|imagePullSecrets|hostPID|hostIPC"
    r"|automountServiceAccountToken|terminationMessage\w+|mountPropagation|subPath|httpGet|tcpSocket|grpc|exec"
    r"|configMap|secret|projected|downwardAPI|hostPath|local|medium)\b"
)
_REMOVED = object()
#: A field of each type gets each of these values.
_VALUES: dict[type, list[Any]] = {
    str: ["", "Not valid!", "other", "a.b", "x" * 64, "0", "150%", "500m", "64Gi", 7],
    int: [-1, 0, 1, 101, 70_000, 2**31, "7", 1.5],
    bool: [True, False, "yes"],
    list: [[], "text"],
    dict: [{}, "text"],
}
#: These values and fields are valid in some places, and not in others.
_VALUES_BY_FIELD: dict[str | int, list[Any]] = {
    "operator": ["In", "Exists", "Equal", "Lt"],
    "restartPolicy": ["Always", "Never"],
    "type": ["Recreate", "OnDelete", "Pod", "Container"],
    "name": ["system-x", "windows"],
    "scopeName": ["Terminating", "BestEffort"],
    0: ["ReadWriteOncePod", "app", "BestEffort"],
}
_ADDED_FIELDS: dict[str | int, list[Json]] = {
    "spec": [{"activeDeadlineSeconds": 5}, {"ephemeralContainers": [{"name": "e", "image": "a"}]}],
    "containers": [{"restartPolicy": "Always"}],
    "initContainers": [{"readinessProbe": {"tcpSocket": {"port": 1}}}, {"lifecycle": {}}],
    "volumes": [{"hostPath": {"path": "/"}}],
    "requests": [{"example.com/other": 1}, {"kubernetes.io/other": 1}, {"hugepages-1Gi": "1Gi"}],
    "limits": [{"hugepages-2Mi": "3Mi"}, {"requests.example.com/other": 1}],
    "readinessProbe": [{"tcpSocket": {"port": 1}}, {"terminationGracePeriodSeconds": 5}],
    "rollingUpdate": [{"maxSurge": 1, "maxUnavailable": 1}],
}


class Mutant(NamedTuple):
    #: This names the object, the field and the change.
    label: str
    object: Json


def mutants(obj: Json) -> Iterator[Mutant]:
    """Yield `obj` itself, and then each copy of it that has one change."""
    subject = f"{obj['kind']} {obj['metadata'].get('name', '')}"
    yield Mutant(f"{subject}: unchanged", obj)
    for path, value in _fields(obj, ()):
        if path[0] in ("apiVersion", "kind") or path == ("metadata", "namespace"):
            continue
        for change, new in _changes(path, value):
            yield Mutant(f"{subject}: {format_path(path)} {change}", _with_value(obj, path, new))


def _changes(path: FieldPath, value: Any) -> Iterator[tuple[str, Any]]:
    yield "removed", _REMOVED
    for new in [*_VALUES.get(type(value), ()), *(_VALUES_BY_FIELD.get(path[-1], ()) if type(value) is str else ())]:
        if new != value:
            yield f"= {json.dumps(new)[:20]}", new
    if isinstance(value, list) and value:
        yield "with an item twice", [*value, value[0]]
    if isinstance(value, dict):
        for added in _ADDED_FIELDS.get(next(step for step in reversed(path) if isinstance(step, str)), ()):
            if path[-1] != "spec" or "containers" in value:
                yield f"with {', '.join(added)}", value | added


def _fields(value: Any, path: FieldPath) -> Iterator[tuple[FieldPath, Any]]:
    if isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*path, step), item
            yield from _fields(item, (*path, step))


def _with_value(tree: Any, path: FieldPath, new: Any) -> Any:
    changed = tree.copy()
    if len(path) > 1:
        changed[path[0]] = _with_value(tree[path[0]], path[1:], new)
    elif new is _REMOVED:
        del changed[path[0]]
    else:
        changed[path[0]] = new
    return changed


def objects_in(path: Path) -> list[Json]:
    """Return the file's objects of the kinds that the lab acts on. A Service matters only for its selector."""
    documents = filter(None, yaml.safe_load_all(path.read_text("utf-8")))
    objects = [item for document in documents for item in document.get("items", [document])]
    return [obj for obj in objects if obj["kind"] in API_VERSIONS and obj["kind"] != "Service"]


def lab_refusal(obj: Json) -> str:
    """Return the lab's error about `obj`, or its warning that Kubernetes would refuse it, or ""."""
    problems = validate(obj, strict=True)[1]
    return next((str(problem) for problem in problems if not problem.is_warning or WOULD_REFUSE in problem.message), "")


def real_refusal(plane: ControlPlane, obj: Json) -> str:
    """Return why the real server finds `obj` invalid, or "". A refusal by an admission plugin does not count."""
    root = "/api/v1" if obj["apiVersion"] == "v1" else f"/apis/{obj['apiVersion']}"
    scope = "/namespaces/default" if is_namespaced(obj["kind"]) else ""
    if isinstance(obj.get("metadata"), dict):
        obj = obj | {"metadata": obj["metadata"] | {"namespace": None}}
    try:
        plane.call("POST", f"{root}{scope}/{resource_name(obj['kind']).partition('.')[0]}?dryRun=All", obj)
    except RuntimeError as error:
        return "" if ": 403 " in str(error) else str(error).partition('"message":')[2] or str(error)
    return ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--record", type=Path, help="Write the labels of the copies that the real server takes.")
    arguments = parser.parse_args()
    counts: Counter[str] = Counter()
    taken = []
    with ControlPlane() as plane:
        originals = [obj for file in arguments.files for obj in objects_in(file)]
        for label, obj in (mutant for original in originals for mutant in mutants(original)):
            real, ours = real_refusal(plane, obj), lab_refusal(obj)
            if not real:
                taken.append(label)
            if bool(real) == bool(ours):
                counts["get a warning in place of the refusal" if WOULD_REFUSE in ours else "agree"] += 1
            elif real and UNCHECKED.search(label):
                counts["differ in fields that the lab does not check"] += 1
            else:
                verdict = "only the real server refuses" if real else "only the lab refuses"
                counts[verdict] += 1
                print(f"{verdict}: {label}\n    {(real or ours)[:300]}")
    if arguments.record:
        arguments.record.write_text("".join(f"{label}\n" for label in taken), "utf-8")
    print(f"{counts.total():,} copies:", "; ".join(f"{count:,} {verdict}" for verdict, count in counts.items()))
    return 1 if counts["only the real server refuses"] else 0


if __name__ == "__main__":
    sys.exit(main())
