"""An index of PersistentVolumes finds the few that a claim could get, without a search through all of them."""

import itertools
from bisect import bisect_left, insort
from collections.abc import Iterable, Mapping

import msgspec

from kube_model.objects import Obj, key_of
from kube_model.volumes import class_name, is_free, volume_node_selector

#: A volume's place is a label that all its nodes have, such as the host name for a local volume. It can be None.
_Place = tuple[str, str] | None


class VolumeIndex:
    """The index only narrows the search. `volumes.suitable_volumes` still decides which volumes suit a claim."""

    def __init__(self, *, by_node: bool) -> None:
        """With `by_node`, two volumes are alike only if the same nodes can use them."""
        self._by_node = by_node
        #: Each volume gets a number when it is added, and keeps it when it changes.
        self._numbers: dict[str, int] = {}
        self._next_number = itertools.count()
        self._volumes: dict[int, Obj] = {}
        #: These two hold sorted numbers. A volume with a claimRef is found by that claim's key.
        self._by_claim: dict[str, list[int]] = {}
        #: Free volumes are found by place and shape. A claim can tell those of one shape apart only by their labels.
        self._free: dict[_Place, dict[str, list[int]]] = {}

    def get(self, name: str) -> Obj | None:
        return self._volumes[self._numbers[name]] if name in self._numbers else None

    def put(self, volume: Obj) -> None:
        """Add `volume`, or replace its earlier version."""
        name = key_of(volume)
        if name in self._numbers:
            self._leave_group(self._numbers[name])
        else:
            self._numbers[name] = next(self._next_number)
        number = self._numbers[name]
        self._volumes[number] = volume
        if claim_key := _claim_key(volume):
            insort(self._by_claim.setdefault(claim_key, []), number)
        elif is_free(volume):
            place, shape = self._place_and_shape(volume)
            insort(self._free.setdefault(place, {}).setdefault(shape, []), number)

    def discard(self, name: str) -> None:
        if (number := self._numbers.pop(name, None)) is not None:
            self._leave_group(number)
            del self._volumes[number]

    def has_volume_for(self, claim: Obj) -> bool:
        """Return whether the claimRef of a volume has the name of `claim`."""
        return key_of(claim) in self._by_claim

    def candidates(
        self, claim: Obj, claim_count: int = 1, node_labels: Iterable[Mapping[str, str]] | None = None
    ) -> dict[str, Obj]:
        """Return the volumes that `claim` could get, by name, in the order in which they were added.

        `claim_count` is the number of claims that choose together. They need only that many volumes of each shape.
        With `node_labels`, which has the labels of some nodes, leave out free volumes whose place is somewhere else.
        """
        numbers = list(self._by_claim.get(key_of(claim), ()))
        limit = None if "selector" in claim["spec"] else claim_count
        places: Iterable[_Place] = self._free
        if node_labels is not None:
            places = {None, *(label for labels in node_labels for label in labels.items())}
        for shapes in filter(None, map(self._free.get, places)):
            for alike in shapes.values():
                numbers += alike[:limit]
        return {key_of(self._volumes[number]): self._volumes[number] for number in sorted(numbers)}

    def _leave_group(self, number: int) -> None:
        volume = self._volumes[number]
        if claim_key := _claim_key(volume):
            _remove(self._by_claim, claim_key, number)
        elif is_free(volume):
            place, shape = self._place_and_shape(volume)
            _remove(self._free[place], shape, number)
            if not self._free[place]:
                del self._free[place]

    def _place_and_shape(self, volume: Obj) -> tuple[_Place, str]:
        place = None
        fields = [class_name(volume), *map(volume["spec"].get, ("capacity", "volumeMode", "accessModes"))]
        if self._by_node:
            fields.append(volume["spec"].get("nodeAffinity"))
            if len(terms := volume_node_selector(volume)) == 1:
                place = next(iter(terms[0].labels.required_labels()), None)
        return place, msgspec.json.encode(fields, order="sorted").decode()


def _claim_key(volume: Obj) -> str:
    """Return the key of the claim in the volume's claimRef, or "" if it has none."""
    spec = volume["spec"]
    return f"{spec['claimRef'].get('namespace')}/{spec['claimRef'].get('name')}" if "claimRef" in spec else ""


def _remove(groups: dict[str, list[int]], key: str, number: int) -> None:
    del groups[key][bisect_left(groups[key], number)]
    if not groups[key]:
        del groups[key]
