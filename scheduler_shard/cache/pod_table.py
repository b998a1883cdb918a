"""The pods that have, or are promised, a node: as columns too, so that preemption can sort them in bulk."""

import numpy as np
from msgspec import Struct

from kube_model.objects import parse_timestamp
from kube_model.pod import Pod
from scheduler_shard.cache.arrays import Array, Mask, grown
from scheduler_shard.cache.census import Cohort

_COLUMNS = np.dtype([("row", "i8"), ("cohort", "i8"), ("priority", "i8"), ("started", "f8")])
#: A pod that has not started counts as the newest.
NOT_STARTED = 1e18


class Entry(Struct, eq=False):
    pod: Pod
    slot: int
    row: int
    cohort: Cohort


class PodTable:
    def __init__(self) -> None:
        self.entries: list[Entry | None] = []
        self.columns: Array = np.zeros(64, _COLUMNS)
        self.nominated: Mask = np.zeros(64, bool)
        self._free_slots: list[int] = []

    def add(self, pod: Pod, row: int, cohort: Cohort) -> Entry:
        if not self._free_slots:
            self._free_slots.append(len(self.entries))
            self.entries.append(None)
            if len(self.entries) > len(self.columns):
                self.columns = grown(self.columns, 2 * len(self.columns))
                self.nominated = grown(self.nominated, len(self.columns))
        slot = self._free_slots.pop()
        self.entries[slot] = entry = Entry(pod, slot, row, cohort)
        self.columns[slot] = row, cohort.id, pod.priority, NOT_STARTED
        self.refresh(entry, pod)
        return entry

    def refresh(self, entry: Entry, pod: Pod) -> None:
        entry.pod = pod
        if started := pod.raw["status"].get("startTime"):
            self.columns["started"][entry.slot] = parse_timestamp(started)

    def remove(self, entry: Entry) -> None:
        self.entries[entry.slot] = None
        self._free_slots.append(entry.slot)

    def pod(self, slot: int) -> Pod:
        entry = self.entries[slot]
        assert entry
        return entry.pod
