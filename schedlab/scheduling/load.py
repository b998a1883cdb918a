"""From a file, or a part of an experiment, to a SchedulerConfig."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kube_model.kinds import POD_GROUP
from kube_model.objects import Obj
from schedlab.inputs.errors import InputError, Locate, within
from schedlab.inputs.files import File, read_file
from schedlab.inputs.yaml_reader import Documents, read_value
from schedlab.scheduling.kube import API_VERSION, KubeReader
from schedlab.scheduling.policy import read_policy
from scheduler_shard.setup import SchedulerConfig

KUBE = "KubeSchedulerConfiguration"
#: Kinds that only a plugin from outside the default profile acts on.
PLUGIN_FOR = {POD_GROUP: "Coscheduling"}


@dataclass(frozen=True)
class LoadedConfig:
    config: SchedulerConfig
    #: As it was written.
    document: Obj
    #: The file behind each plugin name that has one.
    plugin_files: dict[str, File] = field(default_factory=dict)


def default_config(*extra_plugins: str) -> SchedulerConfig:
    enabled = {"multiPoint": {"enabled": [{"name": name} for name in extra_plugins]}}
    return KubeReader(Path(), lambda path: "", []).read({"apiVersion": API_VERSION, "profiles": [{"plugins": enabled}]})


def load_config_file(path: Path, warnings: list[str], wanted_at: str = "") -> LoadedConfig:
    documents = Documents(read_file(path, wanted_at))
    if len(documents.values) != 1:
        raise InputError(
            f"{documents.locate((1,))}: this file should hold one {KUBE} or Policy. Remove whatever else is in it."
        )
    return load_config(documents.values[0], path.parent, within(documents.locate, (0,)), warnings)


def load_config(document: Any, folder: Path, locate: Locate, warnings: list[str]) -> LoadedConfig:
    """Plugin files are relative to `folder`."""
    fields = document if isinstance(document, dict) else {}
    kind = fields.get("kind") or (
        "Policy" if fields.keys() & {"predicates", "priorities"} else KUBE if fields else None
    )
    if kind == "ConfigMap" and isinstance(fields.get("data"), dict) and len(fields["data"]) == 1:
        [(key, text)] = fields["data"].items()
        place = locate(("data", key))
        return load_config(read_value(str(text), place), folder, lambda path: place, warnings)
    if kind == "Policy":
        return LoadedConfig(read_policy(fields, locate, warnings), fields)
    if kind != KUBE:
        raise InputError(
            f'{locate(("kind",))}: this is not a scheduler\'s configuration. Give it "kind: {KUBE}", or "kind: Policy".'
        )
    reader = KubeReader(folder, locate, warnings)
    return LoadedConfig(reader.read({"apiVersion": API_VERSION} | fields), fields, reader.files)
