"""Warns about an expectation whose path names a pool, a workload or something else that the run cannot have."""

import fnmatch
from collections.abc import Collection, Iterator, Mapping

from kube_model.shapes import Path, Problem, suggest
from kube_model.workloads import WORKLOAD_KINDS
from kubelet_fake.admission import rejection_reasons
from schedlab.experiment.expectations import Expectation
from schedlab.summary.paths import RECORDED_SECTIONS, named_entry
from schedlab.timeline.inventory import Inventory


def lint_expectations(
    expectations: list[Expectation], path: Path, inventory: Inventory, names: Mapping[str, Collection[str]]
) -> Iterator[Problem]:
    """Yield a warning for each name that nothing in the timeline creates.

    `path` is the place of the list. `names` has the loads, steps and shards, by their section of the summary.
    """
    for index, expectation in enumerate(expectations):
        if not (entry := named_entry(expectation.path)):
            continue
        section, name = entry
        if section in RECORDED_SECTIONS:
            continue
        if name == "*" or _is_listed(section, name, inventory, names) or inventory.may_arrive("Deployment", name):
            continue
        noun, known = _known_names(section, inventory, names)
        if fnmatch.filter(known, name):
            continue
        in_a_namespace = [other for other in known if other.endswith(f"/{name}")]
        advice = f'Did you mean "{in_a_namespace[0]}"?' if in_a_namespace else suggest(name, known)
        yield Problem((*path, index), f'there is no {noun} "{name}". {advice}', is_warning=True)


def _is_listed(section: str, name: str, inventory: Inventory, names: Mapping[str, Collection[str]]) -> bool:
    """Look a name up without a search, in the sections that can have very many names."""
    if section == "workloads":
        return any(inventory.has(kind, name) for kind in WORKLOAD_KINDS if kind != "Job")
    return name in names.get(section, ())


def _known_names(section: str, inventory: Inventory, names: Mapping[str, Collection[str]]) -> tuple[str, list[str]]:
    """Return what the names in a section of the summary stand for, and those that the run can have."""
    match section.rpartition(".")[2]:
        case "byZone":
            return "zone", list(inventory.targets["zone"])
        case "byPool":
            return "pool", list(inventory.targets["pool"])
        case "rejectedBy":
            return "rejection reason", rejection_reasons(inventory.resources)
        case "allocation":
            return "node with the resource", list(inventory.resources)
        case "loads" | "steps":
            return section.removesuffix("s"), list(names[section])
        case "byShard":
            return "shard", list(names[section])
    kinds_by_key: dict[str, list[str]] = {}
    for kind in WORKLOAD_KINDS:
        if kind != "Job":
            for key in inventory.objects.get(kind, ()):
                kinds_by_key.setdefault(key, []).append(kind)
    shared_keys = [f"{key}/{kind}" for key, kinds in kinds_by_key.items() if len(kinds) > 1 for kind in kinds]
    first_arrivals = [f"{prefix}0" for prefix in inventory.arriving.get("Deployment", ())]
    return "workload", [*kinds_by_key, *shared_keys, *first_arrivals]
