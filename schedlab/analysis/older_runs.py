"""Completes a run folder whose trace does not say what its workloads wanted, and whose summary lacks those figures.

The timeline tells what was written to each workload and budget, and objects.json has their last versions. The figures
that need more than that are null.
"""

import bisect
import itertools
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from apiserver_fake.tracing import budget_written
from kube_model import api, trace
from kube_model.defaulting import with_defaults
from kube_model.kinds import kind_of
from kube_model.objects import Obj, dig, key_of
from kube_model.patch import merge
from kube_model.workloads import WORKLOAD_KINDS, workload_spec
from schedlab.experiment.load import load_experiment
from schedlab.inputs.errors import InputError
from schedlab.running.folder import OBJECTS
from schedlab.running.run_settings import run_settings
from schedlab.state.cluster_state import BATCH_SIZE, ClusterState
from schedlab.summary.settings import RunSettings
from schedlab.summary.summary import Summary
from schedlab.timeline.actions import Send
from schedlab.timeline.components import KUBECTL
from schedlab.timeline.plan import Plan, make_plan
from schedlab.timeline.runner import TIMELINE
from schedlab_actors.messages import AnyRecord

_BUDGET = "PodDisruptionBudget"
#: These releases had no controller for ReplicationControllers.
_WORKLOAD_KINDS = [kind for kind in WORKLOAD_KINDS if kind != "ReplicationController"]
_KINDS = (*_WORKLOAD_KINDS, _BUDGET)
#: These figures of a workload depend on its desired replicas in the past.
_FIGURES_OVER_TIME = ("minServing", "secondsBelowDesired", "secondsBelowBudget", "secondsDown", "fullAtSeconds")

_Id = tuple[str, str]


class OlderRun:
    def __init__(self, folder: Path) -> None:
        self._plan = _plan_of(folder)
        #: This has the times and the versions that the timeline wrote, by kind and key.
        self._planned: defaultdict[_Id, list[tuple[float, Obj]]] = defaultdict(list)
        self._final = _final_objects(folder)
        #: Something other than the timeline changed the spec of these workloads, at times that are not known.
        self._unknown: set[_Id] = set()
        for scheduled in self._plan.actions if self._plan else ():
            if isinstance(scheduled.action, Send):
                self._note_request(scheduled.at, scheduled.action.request)

    def records(self, stored: Iterable[AnyRecord]) -> Iterator[AnyRecord]:
        """Yield the records with the fields that a newer trace has about workloads, budgets and refusals."""
        specs: dict[_Id, trace.WorkloadSpec] = {}
        keys_by_name: dict[str, _Id] = {}
        for record in stored:
            event = record.event
            if type(event) is trace.ObjectWritten and event.kind in _WORKLOAD_KINDS:
                identity = event.kind, event.key
                if event.verb == "DELETED":
                    specs.pop(identity, None)
                else:
                    specs[identity] = self._spec(record, specs)
                    keys_by_name[event.key.partition("/")[2]] = identity
                    event = replace(event, workload=specs[identity])
            elif type(event) is trace.BudgetWritten:
                if budget := self._version_at((_BUDGET, event.key), record.at):
                    known = budget_written(merge(budget, {"metadata": {"resourceVersion": "0"}, "status": {}}))
                    event = replace(known, rv=event.rv, allowed=event.allowed)
            elif type(event) is trace.CreateRefused:
                event = _with_owner(event, keys_by_name)
            yield record if event is record.event else replace(record, event=event)

    def summary(self, stored: Obj, records: Iterable[AnyRecord]) -> Obj:
        """Return the stored summary with the figures that it lacks. `records` must come from `self.records`."""
        settings = run_settings(self._plan) if self._plan else RunSettings()
        state = ClusterState()
        computed = Summary(state, RunSettings(settings.shards, waits_are_traced=False, loads=settings.loads))
        unread = iter(records)
        while batch := list(itertools.islice(unread, BATCH_SIZE)):
            state.read(batch)
        figures = computed.figures(stored["clockSeconds"])
        for kind, key in self._unknown:
            if kind != "Job" and key in figures["workloads"]:
                figures["workloads"][key] |= dict.fromkeys(_FIGURES_OVER_TIME) | {"shortfalls": []}
        if self._unknown:
            for startup in (figures["startup"], *(load["startup"] for load in figures["loads"].values())):
                startup.update(dict.fromkeys(startup))
            text = "This folder does not record what its workloads wanted over time, so it cannot tell who was short."
            figures["answer"] = [{"level": "warning", "text": text, "workload": ""}]
        sections = {name: figures[name] | stored[name] for name in ("pods", "nodes")}
        return figures | {"warnings": [], "leadersLost": None} | stored | sections

    def _note_request(self, at: float, request: api.Request) -> None:
        if isinstance(request, api.Patch):
            if versions := self._planned.get((request.kind, request.key)):
                versions.append((at, merge(versions[-1][1], request.patch)))
        elif isinstance(request, api.Apply | api.Restore):
            for obj in request.objects if isinstance(request, api.Restore) else [request.object]:
                if kind_of(obj) in _KINDS and "name" in obj["metadata"]:
                    self._note_applied(at, obj, getattr(request, "last_applied", None))

    def _note_applied(self, at: float, obj: Obj, last_applied: Obj | None) -> None:
        versions = self._planned[kind_of(obj), key_of(obj)]
        # An apply keeps the replicas of a `scale` step, unless it or the apply before it sets them.
        sets_replicas = any(dig(applied, "spec", "replicas") is not None for applied in (obj, last_applied or {}))
        if versions and not sets_replicas and (replicas := versions[-1][1]["spec"].get("replicas")) is not None:
            obj = merge(obj, {"spec": {"replicas": replicas}})
        versions.append((at, with_defaults(obj)))

    def _version_at(self, identity: _Id, at: float) -> Obj | None:
        """Return what the timeline had last written to an object, or else the object's last version."""
        versions = self._planned.get(identity, [])
        written = bisect.bisect_right(versions, at, key=lambda version: version[0])
        return versions[written - 1][1] if written else self._final.get(identity)

    def _spec(self, record: AnyRecord, specs: dict[_Id, trace.WorkloadSpec]) -> trace.WorkloadSpec:
        """Return a workload's spec after a write to it. `specs` has those of all workloads before the write."""
        event = record.event
        identity = event.kind, event.key
        final = self._final.get(identity)
        deployment = event.key.rpartition("-")[0]
        if event.kind == "ReplicaSet" and event.by == api.CONTROLLERS and identity not in specs:
            return trace.WorkloadSpec(0, deployment=deployment.partition("/")[2])
        if event.by == KUBECTL and dig(final or {}, "metadata", "generation") != 1:
            self._unknown.add(identity)
        if final and event.rv == int(final["metadata"]["resourceVersion"]):
            obj: Obj | None = final
        elif event.by in (TIMELINE, KUBECTL) or identity not in specs:
            obj = self._version_at(identity, record.at)
        else:
            return specs[identity]
        if obj is None:
            self._unknown.add(identity)
            return trace.WorkloadSpec(0)
        spec = workload_spec(obj)
        # The sizes of a Deployment's ReplicaSets over time are not known.
        return replace(spec, replicas=0) if spec.deployment else spec


def _with_owner(refusal: trace.CreateRefused, keys_by_name: dict[str, _Id]) -> trace.CreateRefused:
    """Add the owner of a refused pod, whose name begins with the owner's."""
    match = re.match(r'pods "(.+)-\w+"', refusal.message)
    if match is None or match[1] not in keys_by_name:
        return refusal
    kind, key = keys_by_name[match[1]]
    return replace(refusal, namespace=key.partition("/")[0], owner=f"{kind}/{match[1]}")


def _plan_of(folder: Path) -> Plan | None:
    """Plan the folder's experiment, without its scheduler configuration, which would run its plugin files."""
    try:
        return make_plan(load_experiment(folder, ["scheduler.config=null", "mqtt=null"]))
    except InputError:
        return None


def _final_objects(folder: Path) -> dict[_Id, Obj]:
    try:
        objects = json.loads((folder / OBJECTS).read_bytes())["items"]
    except (OSError, ValueError, LookupError):
        return {}
    return {(kind_of(obj), key_of(obj)): obj for obj in objects if kind_of(obj) in _KINDS}
