"""These indexes match selectors with labelled objects, in either direction, without a search through all of them.

Each gives its matches in the order in which they were added.
"""

import itertools
from collections.abc import Hashable, Iterable, Mapping
from typing import Generic, NamedTuple, TypeVar

from kube_model.selectors import Selector

K = TypeVar("K", bound=Hashable)

#: A bucket is named by a namespace and a label. None in place of the label means any labels.
_Bucket = tuple[str, tuple[str, str] | None]


class _Selecting(NamedTuple):
    number: int
    buckets: list[_Bucket]
    selector: Selector


class _Labelled(NamedTuple):
    number: int
    namespace: str
    labels: Mapping[str, str]


class SelectorIndex(Generic[K]):
    """This index holds selectors, such as those of budgets, and finds the ones that match an object's labels."""

    def __init__(self) -> None:
        self._entries: dict[K, _Selecting] = {}
        self._buckets: dict[_Bucket, set[K]] = {}
        self._numbers = itertools.count()

    def put(self, key: K, namespace: str, selector: Selector) -> None:
        """Add a selector, or replace the one that `key` has. A replaced one keeps its place in the order."""
        number = self._entries[key].number if key in self._entries else next(self._numbers)
        self.discard(key)
        buckets = _smallest_buckets(self._buckets, namespace, selector)
        self._entries[key] = _Selecting(number, buckets, selector)
        for bucket in buckets:
            self._buckets.setdefault(bucket, set()).add(key)

    def discard(self, key: K) -> None:
        if entry := self._entries.pop(key, None):
            for bucket in entry.buckets:
                _remove(self._buckets, bucket, key)

    def matching(self, namespace: str, labels: Mapping[str, str]) -> list[K]:
        """Return the keys of the selectors in `namespace` that match `labels`."""
        if not self._entries:
            return []
        keys = [
            key
            for bucket in _buckets_of(namespace, labels)
            for key in self._buckets.get(bucket, ())
            if self._entries[key].selector.matches(labels)
        ]
        return self.in_order(keys) if len(keys) > 1 else keys

    def in_order(self, keys: Iterable[K]) -> list[K]:
        return sorted(keys, key=lambda key: self._entries[key].number)


class LabelIndex(Generic[K]):
    """This index holds the labels of objects, such as pods, and finds the objects that a selector matches."""

    def __init__(self) -> None:
        self._entries: dict[K, _Labelled] = {}
        self._buckets: dict[_Bucket, set[K]] = {}
        self._numbers = itertools.count()

    def put(self, key: K, namespace: str, labels: Mapping[str, str], *, move_to_end: bool = False) -> None:
        """Add an object, or replace its labels. It then keeps its place in the order, unless `move_to_end` is set."""
        old = self._entries.get(key)
        if old is None or old.labels != labels or old.namespace != namespace:
            self.discard(key)
            for bucket in _buckets_of(namespace, labels):
                self._buckets.setdefault(bucket, set()).add(key)
        elif not move_to_end:
            return
        number = next(self._numbers) if old is None or move_to_end else old.number
        self._entries[key] = _Labelled(number, namespace, labels)

    def discard(self, key: K) -> None:
        if entry := self._entries.pop(key, None):
            for bucket in _buckets_of(entry.namespace, entry.labels):
                _remove(self._buckets, bucket, key)

    def matching(self, namespace: str, selector: Selector) -> list[K]:
        """Return the keys of the objects in `namespace` that `selector` matches."""
        keys = (
            key
            for bucket in _smallest_buckets(self._buckets, namespace, selector)
            for key in self._buckets.get(bucket, ())
            if selector.matches(self._entries[key].labels)
        )
        return sorted(keys, key=lambda key: self._entries[key].number)


def _buckets_of(namespace: str, labels: Mapping[str, str]) -> list[_Bucket]:
    return [(namespace, label) for label in (None, *labels.items())]


def _smallest_buckets(buckets: Mapping[_Bucket, set[K]], namespace: str, selector: Selector) -> list[_Bucket]:
    """Return buckets with few members, such that every match of `selector` is in exactly one of them."""
    choices: list[list[_Bucket]] = [
        [(namespace, (key, value)) for value in dict.fromkeys(values)]
        for key, operator, values in selector
        if operator == "In"
    ]

    def size(choice: list[_Bucket]) -> int:
        return sum(len(buckets.get(bucket, ())) for bucket in choice)

    return min(choices, key=size, default=[(namespace, None)])


def _remove(buckets: dict[_Bucket, set[K]], bucket: _Bucket, key: K) -> None:
    buckets[bucket].remove(key)
    if not buckets[bucket]:
        del buckets[bucket]
