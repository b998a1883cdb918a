"""Reads Kubernetes objects from files, and validates them as the API server would."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from kube_model.defaulting import with_defaults
from kube_model.kinds import is_namespaced, kind_of
from kube_model.objects import Obj, dig, key_of, with_metadata, without
from kube_model.resource_policy import RESOURCE_POLICY
from kube_model.schemas import validate
from kube_model.shapes import Path, Problem
from schedlab.inputs.errors import InputError, Locate, report, within
from schedlab.inputs.files import File
from schedlab.inputs.folders import check_namespace_count
from schedlab.inputs.numbers import with_integers
from schedlab.inputs.yaml_reader import Documents, everywhere

MAX_OBJECTS = 2_000_000
#: Other objects depend on these kinds, so they are applied first, in this order.
_APPLIED_FIRST = (
    "Namespace",
    "PriorityClass",
    "RuntimeClass",
    "StorageClass",
    "LimitRange",
    "ResourceQuota",
    RESOURCE_POLICY,
    "Node",
)


class ReadOptions(NamedTuple):
    #: An object that names no namespace gets this one.
    namespace: str = "default"
    #: The objects come from the folder of a finished run. What the lab can run then gets no error, so that the
    #: folders of earlier releases still open.
    is_stored: bool = False


_DEFAULTS = ReadOptions()


@dataclass(frozen=True)
class Manifest:
    """A valid object with its namespace filled in. No other defaults have been applied."""

    object: Obj
    locate: Locate

    @property
    def kind(self) -> str:
        return kind_of(self.object)

    @property
    def key(self) -> str:
        """Return the object's key, or "" if the object uses generateName."""
        return key_of(self.object) if "name" in self.object["metadata"] else ""

    @property
    def title(self) -> str:
        return f"{self.object['kind']} {self.object['metadata'].get('name', '')}"

    def defaulted(self) -> Obj:
        return with_defaults(self.object)


def in_apply_order(manifests: Iterable[Manifest]) -> list[Manifest]:
    positions = {kind: position for position, kind in enumerate(_APPLIED_FIRST)}
    return sorted(manifests, key=lambda manifest: positions.get(manifest.kind, len(positions)))


def read_manifests(file: File, warnings: list[str], options: ReadOptions = _DEFAULTS) -> list[Manifest]:
    documents = Documents(file, trusted=options.is_stored, manifests=everywhere)
    return manifests_in(documents, warnings, options)


def manifests_in(documents: Documents, warnings: list[str], options: ReadOptions = _DEFAULTS) -> list[Manifest]:
    warnings += documents.warnings
    if not any(documents.values):
        warnings.append(f"{documents.file.name} has no objects, so it is skipped.")
    kinds = [dig(value, "kind") for value in documents.values]
    if "NodeList" in kinds and "EventList" in kinds:
        warnings += check_namespace_count(documents.file.name, kinds.count("PodList"))
    return check_manifests(documents.values, documents.locate, warnings, options)


def check_manifests(
    values: list[Any], locate: Locate, warnings: list[str], options: ReadOptions = _DEFAULTS
) -> list[Manifest]:
    """Validate the objects in `values`, including those inside lists and List objects."""
    found = list(_flatten(values, ()))
    if len(found) > MAX_OBJECTS:
        raise InputError(f"{locate(())}: there are more than {MAX_OBJECTS:,} objects here. Leave some out.")
    return [check_manifest(value, within(locate, path), warnings, options) for path, value in found]


def check_manifest(value: Any, locate: Locate, warnings: list[str], options: ReadOptions = _DEFAULTS) -> Manifest:
    if not isinstance(value, dict):
        raise InputError(
            f"{locate(())}: this is not a Kubernetes object. Give it apiVersion, kind and metadata, or remove it."
        )
    if "items" in value and "kind" not in value:  # kubectl writes the kind of a List after its items.
        raise InputError(f'{locate(())}: this list has no "kind". If it is a dump, it is incomplete. Make it again.')
    cleaned, problems = _validate(value, options)
    name = dig(value, "metadata", "name")
    about = f"{value['kind']} {name}: " if name and value.get("kind") else ""
    report(problems, locate, warnings, about)
    if is_namespaced(kind_of(cleaned)):
        namespace = cleaned["metadata"].get("namespace") or options.namespace
        return Manifest(with_metadata(cleaned, namespace=namespace), locate)
    return Manifest(cleaned | {"metadata": without(cleaned["metadata"], "namespace")}, locate)


def _validate(value: Obj, options: ReadOptions) -> tuple[Obj, list[Problem]]:
    strict = not dig(value, "metadata", "uid")  # A dumped object has passed the validation of its own cluster.
    cleaned, problems = validate(value, strict=strict)
    if any(not problem.is_warning for problem in problems):
        # Helm renders 1000000 as 1e+06, and kubectl accepts that for a whole number.
        value = with_integers(value, problems)
        cleaned, problems = validate(value, strict=strict)
        if options.is_stored and all(problem.is_warning for problem in validate(value)[1]):
            problems = [problem._replace(is_warning=True) for problem in problems]
    return cleaned, problems


def _flatten(values: list[Any], path: Path) -> Iterator[tuple[Path, Any]]:
    """Yield each object with its path. Unpack lists and List objects, and skip empty documents."""
    for index, value in enumerate(values):
        here = (*path, index)
        if isinstance(value, list):
            yield from _flatten(value, here)
        elif isinstance(value, dict) and str(value.get("kind")).endswith("List") and "items" in value:
            items = value["items"] if isinstance(value["items"], list) else [value["items"]]
            # The items of a typed list, such as a PodList, have no apiVersion or kind of their own.
            implied = (
                {"apiVersion": value.get("apiVersion"), "kind": value["kind"][:-4]} if value["kind"] != "List" else {}
            )
            yield from _flatten(
                [implied | item if isinstance(item, dict) else item for item in items], (*here, "items")
            )
        elif value not in (None, {}):
            yield here, value
