"""Reads a finished run from its folder."""

import heapq
import json
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path

from kube_model.duration import format_duration
from kube_model.objects import Obj
from schedlab.analysis.history import History
from schedlab.analysis.older_runs import OlderRun
from schedlab.inputs.errors import InputError
from schedlab.inputs.files import read_file
from schedlab.inputs.yaml_reader import Documents
from schedlab.running.folder import EVENTS, EXPERIMENT, SUMMARY
from schedlab.running.trace_file import digest_of, read_trace
from schedlab.summary.summary import FORMAT_VERSION
from schedlab_actors.messages import AnyRecord

#: On the real clock, each host's records arrive in batches. They are sorted within a window of this many records.
SORT_WINDOW = 100_000
_EARLY_ENDINGS = {"interrupt": "was interrupted", "error": "failed"}
#: Every summary of format 1 has these keys. Never add to them: older folders do not have a key that is added later.
_REQUIRED_SUMMARY_KEYS = (
    "runtime",
    "seed",
    "clockSeconds",
    "wallSeconds",
    "setupSeconds",
    "endedBy",
    "pods",
    "nodes",
    "attempts",
    "binds",
    "cache",
    "kubelet",
    "evictions",
    "apiserver",
    "hostsLost",
    "conflictFraction",
    "latency",
    "pendingReasons",
    "pluginErrors",
    "refusals",
    "violations",
    "hazards",
)


class StoredRun:
    def __init__(self, folder: Path) -> None:
        if folder.name in (SUMMARY, EVENTS, EXPERIMENT):
            folder = folder.parent
        if not (folder / SUMMARY).is_file():
            raise InputError(f"{folder} is not the folder of a finished run. {_advice_for_missing_summary(folder)}")
        self.folder = folder
        #: This is summary.json as it is in the folder.
        self.stored_summary = _read_summary(folder)
        # Read the experiment as plain data, because loading it would run its plugin files.
        documents = Documents(read_file(folder / EXPERIMENT), trusted=True).values
        self.experiment: Obj = documents[0] if documents and isinstance(documents[0], dict) else {}

    @cached_property
    def summary(self) -> Obj:
        """Return the summary. The figures that an older folder lacks are computed from its trace."""
        return self._older.summary(self.stored_summary, self.records()) if self._older else self.stored_summary

    @cached_property
    def has_whole_trace(self) -> bool:
        return digest_of(self.folder / EVENTS) == self.stored_summary.get("digest")

    def incompleteness(self) -> list[str]:
        """Return the sentences that say why the folder shows less than the whole experiment, if it does."""
        length = format_duration(self.stored_summary["clockSeconds"])
        sentences = []
        if not self.has_whole_trace:
            last = max((record.at for record in read_trace(self.folder / EVENTS)), default=0.0)
            sentences.append(
                f"The trace is incomplete or damaged: it ends at {format_duration(last)}, and the run took {length}. "
                f"Later events are missing here. Copy the folder again, or repeat the run: schedlab run {self.folder}"
            )
        if ending := _EARLY_ENDINGS.get(self.stored_summary["endedBy"]):
            sentences.append(f"The run is incomplete: it {ending} at {length}.")
        return sentences

    @cached_property
    def _older(self) -> OlderRun | None:
        return None if "workloads" in self.stored_summary else OlderRun(self.folder)

    def records(self) -> Iterator[AnyRecord]:
        """Yield the trace's records in order of time."""
        return self._older.records(self._stored_records()) if self._older else self._stored_records()

    def _stored_records(self) -> Iterator[AnyRecord]:
        records = read_trace(self.folder / EVENTS)
        if self.stored_summary["runtime"] == "sim":
            yield from records
            return
        window: list[tuple[float, int, AnyRecord]] = []
        for number, record in enumerate(records):
            heapq.heappush(window, (record.at, number, record))
            if len(window) > SORT_WINDOW:
                yield heapq.heappop(window)[2]
        yield from (record for _, _, record in sorted(window))

    def keep_records(self, history: History, uids: Collection[str]) -> None:
        """Read the trace again and keep only these pods' records, since all pods' records may not fit in memory."""
        for record in self._stored_records():
            if getattr(record.event, "uid", None) in uids:
                history.keep(record)


def _read_summary(folder: Path) -> Obj:
    damaged = InputError(f"{folder / SUMMARY} is damaged. To write it again, run: schedlab run {folder}")
    try:
        summary: Obj = json.loads(read_file(folder / SUMMARY).text())
        if summary["formatVersion"] > FORMAT_VERSION:
            raise InputError(f"{folder} was written by a later schedlab. Upgrade schedlab to read it.")
    except (ValueError, LookupError, TypeError):
        raise damaged from None
    if any(key not in summary for key in _REQUIRED_SUMMARY_KEYS):
        raise damaged
    return summary


def _advice_for_missing_summary(folder: Path) -> str:
    if summaries := sorted(folder.glob(f"*/{SUMMARY}")):
        return f"Did you mean {summaries[-1].parent}?"
    if (folder / EXPERIMENT).is_file():
        return f"It is incomplete, with no {SUMMARY}: wait for the run to end, or repeat it: schedlab run {folder}"
    return "Name the folder that `schedlab run` printed."
