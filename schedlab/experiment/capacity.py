"""Defines `apiserver.capacity`, and reads it from a file. The docstrings become docs/reference.md."""

from functools import cache
from importlib import resources
from pathlib import Path as FilePath
from typing import Any

from apiserver_fake.capacity import costs
from kube_model.shapes import nearest
from schedlab.experiment.fields import AnyMap, Duration, PositiveCount, Section
from schedlab.inputs.errors import InputError
from schedlab.inputs.files import File, read_file
from schedlab.inputs.yaml_reader import Documents

SMALL = "small"


class Capacity(Section):
    """Requests and watch events wait for workers. Each duration says how long one holds a worker."""

    workers: PositiveCount = 1
    """How many pieces of work are served at once."""
    write: Duration = 0.0
    """A create, update, patch, delete, bind or eviction. Each Event and each renewal of a Lease is a write too."""
    read: Duration = 0.0
    """A get, a list, or the start of a watch."""
    list_item: Duration = 0.0
    """Each object that a list returns."""
    watch_event: Duration = 0.0
    """Each event, for each watcher that gets it."""
    measured: AnyMap | None = None
    """`schedlab calibrate` records its method and the spread of its rounds here. This is only for the reader."""

    def as_costs(self) -> costs.Capacity:
        return costs.Capacity(self.workers, self.write, self.read, self.list_item, self.watch_event)


def or_a_name(schema: dict[str, Any]) -> None:
    """Add to the JSON Schema of the field that it also takes a name, which the loader replaces with the section."""
    schema["anyOf"].insert(1, {"type": "string"})


def read_capacity(name: str, folder: FilePath, place: str) -> Documents:
    """Read the capacity file `name`, or the packaged one. `place` is where the experiment names it."""
    if name == SMALL:
        return Documents(File("the packaged capacity", (resources.files(__package__) / "small.yaml").read_bytes()))
    path = folder / FilePath(name).expanduser()
    if not path.suffix and not path.exists():
        advice = f'Did you mean "{SMALL}"?' if nearest(name, [SMALL]) else f'Write "{SMALL}", or name a file.'
        raise InputError(f'{place}: there is no capacity "{name}". {advice} For an unlimited server, remove the key.')
    documents = Documents(read_file(path, place))
    if len(documents.values) != 1 or not isinstance(documents.values[0], dict):
        raise InputError(f"{place}: {name} is not a capacity file. `schedlab calibrate --out FILE` writes one.")
    return documents


@cache
def small() -> Capacity:
    return Capacity.model_validate(read_capacity(SMALL, FilePath(), "").values[0])
