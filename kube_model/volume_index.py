"""An index of PersistentVolumes finds the few that a claim could get, without a search through all of them."""

import itertools
from bisect import bisect_left, insort

import msgspec

from kube_model.objects import Obj, dig, is_terminating, key_of
from kube_model.volumes import class_name


class VolumeIndex:
    """The index only narrows the search. `volumes.suitable_volumes` still decides which volumes suit a claim."""

    def __init__(self) -> None:
        #: Each volume gets a number when it is added, and keeps it when it changes.
        self._numbers: dict[str, int] = {}
        self._next_number = itertools.count()
        self._volumes: dict[int, Obj] = {}
        #: These two hold sorted numbers. A volume with a claimRef is found by that claim's key.
        self._by_claim: dict[str, list[int]] = {}
        #: Available volumes of one shape differ only in their labels, as far as a claim can tell.
        self._by_shape: dict[str, list[int]] = {}

    def put(self, volume: Obj) -> None:
        """Add `volume`, or replace its earlier version."""
        name = key_of(volume)
        if name in self._numbers:
            self._leave_group(self._numbers[name])
        else:
            self._numbers[name] = next(self._next_number)
        number = self._numbers[name]
        self._volumes[number] = volume
        if place := self._place_of(volume):
            groups, key = place
            insort(groups.setdefault(key, []), number)

    def discard(self, name: str) -> None:
        if (number := self._numbers.pop(name, None)) is not None:
            self._leave_group(number)
            del self._volumes[number]

    def candidates(self, claim: Obj, claim_count: int = 1) -> dict[str, Obj]:
        """Return the volumes that `claim` could get, by name, in the order in which they were added.

        `claim_count` is the number of claims that choose together. They need only that many volumes of each shape.
        """
        numbers = list(self._by_claim.get(key_of(claim), ()))
        limit = None if "selector" in claim["spec"] else claim_count
        for alike in self._by_shape.values():
            numbers += alike[:limit]
        return {key_of(self._volumes[number]): self._volumes[number] for number in sorted(numbers)}

    def _leave_group(self, number: int) -> None:
        if place := self._place_of(self._volumes[number]):
            groups, key = place
            del groups[key][bisect_left(groups[key], number)]
            if not groups[key]:
                del groups[key]

    def _place_of(self, volume: Obj) -> tuple[dict[str, list[int]], str] | None:
        """Return the groups that `volume` belongs to and its key there, or None if no claim can get it."""
        spec = volume["spec"]
        if "claimRef" in spec:
            return self._by_claim, f"{spec['claimRef'].get('namespace')}/{spec['claimRef'].get('name')}"
        if is_terminating(volume) or dig(volume, "status", "phase") != "Available":
            return None
        fields = [spec.get(field) for field in ("capacity", "volumeMode", "accessModes", "nodeAffinity")]
        return self._by_shape, msgspec.json.encode([class_name(volume), *fields], order="sorted").decode()
