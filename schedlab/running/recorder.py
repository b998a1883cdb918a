"""Passes each trace record to the trace file, the cluster state, the checkers and the observers."""

import shlex
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from kube_model import trace
from kube_model.objects import Obj
from schedlab.checking.checkers import Checkers
from schedlab.checking.finding import Finding
from schedlab.checking.hazards import HAZARDS, LASTING_HAZARDS
from schedlab.checking.story import stories
from schedlab.running.folder import EVENTS
from schedlab.running.observer import RunObserver
from schedlab.running.trace_file import TraceWriter, read_trace
from schedlab.state.cluster_state import BATCH_SIZE, ClusterState
from schedlab_actors.messages import AnyRecord


class TraceRecorder:
    def __init__(self, folder: Path, state: ClusterState, observers: Sequence[RunObserver], *, batched: bool) -> None:
        """With `batched`, the readers are up to date only after `flush`."""
        self.checkers = Checkers()
        #: If this is set, it is called after each flush once an invariant has broken.
        self.on_violation: Callable[[], None] | None = None
        #: This is called if the trace cannot be written, as on a full disk. `close` then raises the same error.
        self.on_write_error: Callable[[OSError], None] = lambda error: None
        self._write_error: OSError | None = None
        #: The value of `time.perf_counter()` at the last bind.
        self.last_bind_counter: float | None = None
        self._folder = folder
        self._state = state
        self._observers = observers
        self._batch_size = BATCH_SIZE if batched else 1
        self._unread: list[AnyRecord] = []
        self._writer = TraceWriter(folder / EVENTS)

    def add(self, record: AnyRecord) -> None:
        self._unread.append(record)
        if type(record.event) is trace.PodBound:
            self.last_bind_counter = time.perf_counter()
        if len(self._unread) >= self._batch_size:
            self.flush()

    def add_all(self, records: list[AnyRecord]) -> None:
        """Do what `add` does for each record. An observer may read the state, so it must get them one at a time."""
        if self._observers:
            for record in records:
                self.add(record)
            return
        self._unread += records
        if any(type(record.event) is trace.PodBound for record in records):
            self.last_bind_counter = time.perf_counter()
        self.flush()

    def flush(self) -> None:
        records, self._unread = self._unread, []
        try:
            if not self._write_error:
                self._writer.write(records)
        except OSError as error:
            error.filename = str(self._folder / EVENTS)
            self._write_error = error
            self.on_write_error(error)
        self._state.read(records)
        self.checkers.read(records)
        for observer in self._observers:
            for record in records:
                observer.on_record(record)
        if self.on_violation and any(finding.rule not in HAZARDS for finding in self.checkers.findings):
            self.on_violation()

    def write_out(self) -> None:
        """Make the trace file complete up to now."""
        self.flush()
        if not self._write_error and not self._writer.is_closed:
            self._writer.flush()

    def close(self) -> str:
        """Write the last records, close the trace file, and return its digest."""
        self.flush()
        if self._write_error:
            raise self._write_error
        return self._writer.close()

    def lasting_hazards(self, now: float) -> list[Finding]:
        self.checkers.advance_to(now)
        return [finding for finding in self.checkers.findings if finding.rule in LASTING_HAZARDS]

    def counts(self) -> Obj:
        """Return how many violations and hazards the checkers have found so far."""
        violations = [finding for finding in self.checkers.findings if finding.rule not in HAZARDS]
        return {"violations": len(violations), "hazards": self.checkers.hazards()}

    def findings(self, ended_at: float) -> Obj:
        """Run the final checks, and return the checkers' part of the summary. Call `close` first."""
        self.checkers.finish(ended_at)
        uids = {uid for finding in self.checkers.findings for uid in finding.uids}
        story_of = stories(read_trace(self._folder / EVENTS), uids) if uids else {}
        findings: list[Obj] = [
            {
                "rule": finding.rule,
                "at": finding.at,
                "message": finding.message,
                "story": [line for uid in finding.uids for line in story_of[uid]],
                "replay": f"schedlab run {shlex.quote(str(self._folder))}",
            }
            for finding in self.checkers.findings
        ]
        return {
            "violations": [finding for finding in findings if finding["rule"] not in HAZARDS],
            "hazards": self.checkers.hazards(),
            "hazardFindings": [finding for finding in findings if finding["rule"] in HAZARDS],
        }
