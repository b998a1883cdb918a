"""Computes the figures of summary.json, from the cluster state and its changes."""

import itertools
from collections import Counter
from collections.abc import Collection, Sequence

from kube_model import trace
from kube_model.api import APISERVER, CONFLICT
from kube_model.node import POOL
from kube_model.objects import Obj
from schedlab.checking.finding import Finding
from schedlab.checking.hazards import HAZARDS
from schedlab.state.cluster_state import ClusterState
from schedlab.state.pod_state import PodState
from schedlab.state.shard_state import IN_FLIGHT
from schedlab.summary.allocation import AllocationOverTime
from schedlab.summary.answer import failures, hazard_lines, news, other_warnings, still_awaited
from schedlab.summary.autoscaling import Autoscaling
from schedlab.summary.availability import Availabilities
from schedlab.summary.breakdown import Breakdown
from schedlab.summary.causes import shares
from schedlab.summary.clock_lag import ClockLag
from schedlab.summary.dispatching import Dispatching, disagreement_lines
from schedlab.summary.faults import Faults
from schedlab.summary.histogram import Histogram, rounded
from schedlab.summary.jobs import Jobs
from schedlab.summary.loads import Loads
from schedlab.summary.losses import Losses, without_generated_name
from schedlab.summary.pending import PendingReasons
from schedlab.summary.recorded import RecordedValues, Statistics
from schedlab.summary.server_answer import server_lines, server_trouble
from schedlab.summary.server_load import ServerLoad
from schedlab.summary.settings import RunSettings
from schedlab.summary.startup import Startups
from schedlab.summary.startup_answer import startup_lines
from schedlab.summary.steps import Steps
from schedlab.summary.waiting import LoadWaiting
from schedlab.summary.write_rate import UNLIMITED_SERVER
from schedlab_actors.messages import AnyRecord, Record

FORMAT_VERSION = 1
#: The summary lists at most this many pending reasons, and this many refusals.
MAX_LISTED = 20
#: The figures at the paths that begin like this need a pass over all pods.
_NEED_ALL_PODS = ("pods.terminating", "pods.byZone", "pods.byPool", "pendingReasons")


class Summary:
    def __init__(self, state: ClusterState, settings: RunSettings) -> None:
        #: The description of the timeline step that began last.
        self.step = ""
        self._faults = Faults(state, settings)
        self._startups = Startups(state, settings, self._faults)
        self._state = state
        self._settings = settings
        self._availabilities = Availabilities(state, self._faults)
        self._losses = Losses(state, self._availabilities, self._faults)
        self._breakdown = Breakdown(state, settings)
        self._waiting = LoadWaiting(state, settings)
        self._recorded = RecordedValues(state)
        self._dispatching = Dispatching(state)
        self._allocation = AllocationOverTime(state)
        self._jobs = Jobs(state)
        self._steps = Steps(state, settings.step_names)
        self._clock_lag = ClockLag(state, settings.speed)
        self._autoscaling = Autoscaling(state)
        self._server = ServerLoad(state, settings)
        self._went_not_ready = 0
        #: These have every zone and pool that ever had a node, with the number of nodes that it has now.
        self._nodes_by_zone: Counter[str] = Counter()
        self._nodes_by_pool: Counter[str] = Counter()
        self._forbidden = 0
        self._pending = PendingReasons(state)
        self._latency = Histogram()
        self._last_bind_at: float | None = None
        self._peak_pods = 0
        self._peak_in_flight = 0
        self._failed_attempts = 0
        self._bind_conflicts = 0
        self._bind_errors = 0
        self._rejections: Counter[str] = Counter()
        self._evictions: Counter[str] = Counter()
        self._refusals: Counter[str] = Counter()
        #: Admission can refuse these steps, although they create nothing.
        self._resize_steps: set[int] = set()
        self._plugin_errors: dict[tuple[str, str], Obj] = {}
        self._plugin_warnings: dict[str, None] = {}
        state.node_listeners.append(self._on_node)
        state.eviction_listeners.append(lambda record: self._evictions.update([record.event.cause]))
        state.subscribe(
            {
                trace.PodCreated: self._on_pod_created,
                trace.PodBound: self._on_pod_bound,
                trace.Attempted: self._on_attempted,
                trace.BindSent: self._on_bind_sent,
                trace.BindAnswered: self._on_bind_answered,
                trace.BindRefused: self._on_bind_refused,
                trace.Rejected: lambda record: self._rejections.update([record.event.reason]),
                trace.PluginFailed: self._on_plugin_failed,
                trace.PluginWarned: self._on_plugin_warned,
                trace.CreateRefused: self._on_create_refused,
                trace.StepRefused: self._on_step_refused,
                trace.StepBegan: self._on_step_began,
            }
        )

    @property
    def conflicts(self) -> int:
        """Return the number of placements that the API server or a kubelet refused."""
        return self._bind_conflicts + self._state.event_counts[trace.Rejected]

    def warnings(self) -> list[str]:
        is_too_fast = self._server.write_rate.outran_small and not self._server.capacity
        return [*([UNLIMITED_SERVER] if is_too_fast else []), *self._clock_lag.warnings(), *self._plugin_warnings]

    def figures(self, now: float, last_bind_wall_s: float | None = None, hazards: Sequence[Finding] = ()) -> Obj:
        """Return the figures as they are at the time `now`. Taking them changes nothing."""
        workloads = self._availabilities.up_to(now)
        totals = self._startups.totals(now)
        waits = shares(totals.spent) if self._settings.waits_are_traced else {}
        breakdown = self._breakdown
        waiting = self._waiting.figures(now)
        disagreements = self._dispatching.figures()
        figures = self._counts(now, last_bind_wall_s) | {
            "startup": totals.figures(),
            "waits": waits,
            "bottleneck": max(waits, key=lambda key: waits[key] or 0) if any(waits.values()) else None,
            "jobs": self._jobs.figures(),
            "loads": {
                name: {
                    "submitted": breakdown.submitted[name],
                    "startup": totals.by_load[name].figures(),
                    "waiting": waiting[name],
                    "conflictFraction": breakdown.by_load[name].conflict_fraction,
                }
                for name in self._settings.loads.names
            },
            "steps": self._steps.figures(now),
            "byShard": breakdown.figures(now, self._recorded),
            "shardsDifferIn": self._shard_differences(),
            "dispatchDisagreements": disagreements,
            **self._recorded.figures(),
            "allocation": self._allocation.figures(now),
            "workloads": {name: workload.figures() for name, workload in workloads.items()},
        }
        refusals = [message for message, _ in self._refusals.most_common() if not self._steps.tells(message)]
        other_trouble = [
            *disagreement_lines(disagreements),
            *failures(figures, self._losses, self._jobs.failed()),
            *server_trouble(figures, self._server),
            *still_awaited(now, totals.unfinished, workloads),
            *hazard_lines(hazards),
            *self._steps.trouble(now),
            *self._autoscaling.trouble(),
            *other_warnings(refusals, workloads, self._losses),
        ]
        faults = self._faults.between(0.0, now)
        answer = [
            *self._clock_lag.lines(),
            *news(now, workloads, other_trouble),
            *self._steps.lengths(),
            *self._autoscaling.news(),
            *startup_lines(
                figures,
                totals,
                self._settings,
                faults,
                server_rate=self._server.pods_per_second(now),
                spent_by_plugins=breakdown.spent_by_plugins(now),
            ),
            *server_lines(now, figures, self._server),
        ]
        return {"answer": answer, **figures}

    def figures_for(self, paths: Sequence[str], now: float, last_bind_wall_s: float | None) -> Obj | None:
        """Return a part of the figures that has the numbers at `paths`, without going through all pods or workloads.

        Return None if a path needs that. So an `expect` step with only plain paths costs the same in any cluster.
        """
        if any("*" in path or path.startswith(_NEED_ALL_PODS) for path in paths):
            return None
        # A name can have dots, so any dot can end it.
        parts = (path.split(".")[1:] for path in paths)
        names = [name for each in parts for name in itertools.accumulate(each, "{}.{}".format)]
        workloads = self._availabilities.some_up_to(names, now)
        figures = self._counts(now, last_bind_wall_s, reads_all_pods=False) | {
            "steps": self._steps.figures(now, names),
            "allocation": self._allocation.figures(now),
            "workloads": {name: workload.figures() for name, workload in workloads.items()},
        }
        return figures if all(path.partition(".")[0] in figures for path in paths) else None

    def _shard_differences(self) -> list[str]:
        """Return the settings that differ between shards, and `dispatch` if a plugin gives them unlike work."""
        differences = list(self._settings.unlike_settings)
        if len(self._settings.shards) > 1 and self._state.event_counts[trace.Dispatched]:
            differences.append("dispatch")
        return differences

    def _counts(self, now: float, last_bind_wall_s: float | None, *, reads_all_pods: bool = True) -> Obj:
        counts = self._state.event_counts
        admitted = counts[trace.Admitted]
        ready_nodes = len(self._state.nodes) - len(self._state.not_ready_nodes.since)
        return {
            "pods": self._pod_figures(self._state.pods.values() if reads_all_pods else ()),
            "nodes": {
                "ready": ready_nodes,
                "notReady": len(self._state.nodes) - ready_nodes,
                "wentNotReady": self._went_not_ready,
                **self._autoscaling.node_figures(),
                "byZone": dict(sorted(self._nodes_by_zone.items())),
                "byPool": dict(sorted(self._nodes_by_pool.items())),
            },
            "attempts": {"total": counts[trace.Attempted], "failed": self._failed_attempts},
            "binds": {
                "ok": counts[trace.PodBound],
                "conflicts": self._bind_conflicts,
                "errors": self._bind_errors,
                "peakInFlight": self._peak_in_flight,
                "lastAtSeconds": rounded(self._last_bind_at),
                "lastAtWallSeconds": rounded(last_bind_wall_s),
            },
            "cache": {
                "assumed": counts[trace.Assumed],
                "confirmed": counts[trace.Confirmed],
                "forgotten": counts[trace.Forgotten],
                "expired": counts[trace.Expired],
            },
            "kubelet": {
                "admitted": admitted,
                "rejected": counts[trace.Rejected],
                "rejectedBy": dict(self._rejections),
                "oomKilled": counts[trace.OomKilled],
            },
            "evictions": {cause: self._evictions[cause] for cause in ("taint", "preemption", "pressure", "api")},
            "apiserver": {"forbidden": self._forbidden} | self._server.figures(now),
            "leadersLost": counts[trace.StoppedLeading],
            "hostsLost": counts[trace.HostLost],
            "clockLagSeconds": rounded(self._clock_lag.worst_s),
            "conflictFraction": self.conflicts / admitted if admitted else None,
            "latency": self._latency.figures(),
            "pendingReasons": self._pending.groups()[:MAX_LISTED] if reads_all_pods else [],
            "pluginErrors": list(self._plugin_errors.values()),
            "refusals": [{"message": message, "count": count} for message, count in self._refusals.most_common()],
        }

    def _pod_figures(self, pods: Collection[PodState]) -> Obj:
        state = self._state
        running = (pod for pod in pods if pod.phase == "Running" and not pod.terminating)
        their_nodes = [state.nodes[pod.node] for pod in running if pod.node in state.nodes]
        by_zone = Counter(node.zone for node in their_nodes if node.zone)
        by_pool = Counter(node.labels[POOL] for node in their_nodes if POOL in node.labels)
        return {
            "created": state.event_counts[trace.PodCreated],
            "deleted": state.event_counts[trace.PodDeleted],
            **{phase.lower(): state.phases[phase] for phase in ("Pending", "Running", "Succeeded", "Failed")},
            "ready": state.ready,
            "serving": state.serving,
            "unscheduled": state.unscheduled,
            "terminating": sum(1 for pod in pods if pod.terminating),
            "peak": self._peak_pods,
            "byZone": dict(sorted(by_zone.items())),
            "byPool": dict(sorted(by_pool.items())),
        }

    def _on_node(self, record: AnyRecord, old: trace.NodeWritten | None, new: trace.NodeWritten | None) -> None:
        if old and new and old.ready and not new.ready:
            self._went_not_ready += 1
        for node, change in ((old, -1), (new, +1)):
            if node and node.zone:
                self._nodes_by_zone[node.zone] += change
            if node and POOL in node.labels:
                self._nodes_by_pool[node.labels[POOL]] += change

    def _on_pod_created(self, record: AnyRecord) -> None:
        phases = self._state.phases
        if (alive := phases["Pending"] + phases["Running"]) > self._peak_pods:
            self._peak_pods = alive

    def _on_pod_bound(self, record: AnyRecord) -> None:
        self._latency.add(record.at - self._state.pods[record.event.uid].created_at)
        self._last_bind_at = record.at

    def _on_attempted(self, record: AnyRecord) -> None:
        if not record.event.node:
            self._failed_attempts += 1

    def _on_bind_sent(self, record: AnyRecord) -> None:
        if (in_flight := self._state.shard_total(IN_FLIGHT)) > self._peak_in_flight:
            self._peak_in_flight = in_flight

    def _on_bind_answered(self, record: AnyRecord) -> None:
        if record.event.code >= 400 and record.event.code != CONFLICT:
            self._bind_errors += 1

    def _on_bind_refused(self, record: AnyRecord) -> None:
        if record.event.code == CONFLICT:
            self._bind_conflicts += 1

    def _on_plugin_failed(self, record: AnyRecord) -> None:
        event = record.event
        first = {"plugin": event.plugin, "method": event.method, "count": 0, "traceback": event.traceback}
        self._plugin_errors.setdefault((event.plugin, event.method), first)["count"] += 1

    def _on_plugin_warned(self, record: AnyRecord) -> None:
        self._plugin_warnings[f"the plugin {record.event.plugin}: {record.event.message}"] = None

    def _on_step_began(self, record: AnyRecord) -> None:
        self.step = record.event.description
        if record.event.description.startswith("resizePod "):
            self._resize_steps.add(record.event.index)

    def _on_step_refused(self, record: AnyRecord) -> None:
        message = record.event.message
        is_counted_as_create_refused = " is forbidden: " in message and "may not be deleted" not in message
        if not is_counted_as_create_refused or record.event.index in self._resize_steps:
            self._count_refusal(record)

    def _on_create_refused(self, record: AnyRecord) -> None:
        if record.event.code == 403:
            self._forbidden += 1
        self._count_refusal(record)

    def _count_refusal(self, record: AnyRecord) -> None:
        message = without_generated_name(record.event.message)
        if message in self._refusals or len(self._refusals) < MAX_LISTED:
            self._refusals[message] += 1


def blank_summary() -> Obj:
    """Return a summary that has every path that an expectation can name, except those with a name from the run."""
    state = ClusterState()
    summary = Summary(state, RunSettings())
    state.read([Record(0.0, APISERVER, 1, 1, trace.CapacitySet(workers=1, seats=1, priority_and_fairness=True))])
    figures = summary.figures(0.0)
    del figures["answer"]
    return {
        "seed": 0,
        "clockSeconds": 0,
        "wallSeconds": 0,
        "setupSeconds": 0,
        **figures,
        "bottleneck": "",
        "violations": [],
        "hazards": dict.fromkeys(HAZARDS, 0),
        "warnings": [],
        "mqtt": dict.fromkeys(["published", "dropped", "commands"], 0),
    }


def blank_entries() -> dict[str, Obj]:
    """Return an example of one entry, for each section of a summary whose keys are names from the run."""
    state = ClusterState()
    loads = Loads()
    loads.add("")
    summary = Summary(state, RunSettings(shards=["0"], loads=loads, step_names=[""]))
    state.workloads.write(0.0, "Deployment", "", trace.WorkloadSpec(replicas=0))
    example = summary.figures(0.0)
    return {
        "workloads": example["workloads"][""],
        "loads": example["loads"][""],
        "steps": example["steps"][""],
        "byShard": example["byShard"]["0"],
        "allocation": dict.fromkeys(["end", "peak", "mean"], 0),
        "recordedStats": Statistics().figures(),
    }
