"""An independent count of the summary's figures, made only from objects that are listed from the API server.

A poll does not show when or in which order things changed since the poll before it.
So each figure is counted twice, with the best and the worst case, and the summary must lie between the two.
"""

import asyncio
import math
from collections import Counter, defaultdict
from typing import NamedTuple

from kube_model.api import ApiError, List
from kube_model.client import Client
from kube_model.daemon import daemon_spec, node_should_run_daemon_pod
from kube_model.node import Node
from kube_model.objects import condition_of, controller_of, is_terminating, key_of, labels_of
from kube_model.pod import Pod, PodSpec
from kube_model.quantity import amounts
from kube_model.selectors import Selector
from schedlab.running.observer import RunObserver

PERIOD_S = 0.05
#: A cluster at rest gets a new checkpoint this often.
CHECKPOINT_EVERY_S = 5
SHORTEST_STARTUP_S = 1
WORKLOAD_KINDS = ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job")
KINDS = ("Pod", "Node", "Namespace", "PodDisruptionBudget", *WORKLOAD_KINDS)
QUANTILES = {"p50Seconds": 0.5, "p99Seconds": 0.99, "maxSeconds": 1}


class Range(NamedTuple):
    low: float
    high: float

    def plus(self, low, high):
        return Range(self.low + low, self.high + high)

    def since(self, earlier):
        return Range(max(0, self.low - earlier.high), self.high - earlier.low)


def exactly(value):
    return Range(value, value)


def uid_of(obj):
    return obj["metadata"]["uid"]


def version_of(obj):
    return int(obj["metadata"]["resourceVersion"])


def is_true(obj, condition):
    return condition_of(obj, condition).get("status") == "True"


def has_finished(pod):
    return pod["status"]["phase"] in ("Succeeded", "Failed")


def number_of(value, total):
    """Return a budget's number of pods. A percentage is rounded up."""
    return value if isinstance(value, int) else math.ceil(int(value.removesuffix("%")) * total / 100)


class Poll:
    """The cluster at one moment. Workloads are named by their keys, and pods by their uids."""

    def __init__(self, lists):
        # The workloads of a terminating namespace count as deleted.
        ending = {key_of(namespace) for namespace in lists["Namespace"] if is_terminating(namespace)}
        kept = {
            kind: [obj for obj in lists[kind] if obj["metadata"]["namespace"] not in ending] for kind in WORKLOAD_KINDS
        }
        self.lists = lists = lists | kept
        self.nodes = {key_of(node): node for node in lists["Node"]}
        self._owners = {(kind, key_of(obj)): obj for kind in WORKLOAD_KINDS for obj in lists[kind]}
        self.workloads = {key_of(obj): obj for obj in self._owners.values() if not controller_of(obj)}

        self.live = {uid_of(pod): pod for pod in lists["Pod"] if not has_finished(pod) and not is_terminating(pod)}
        self.ready = {uid for uid, pod in self.live.items() if is_true(pod, "Ready")}
        self.serving = {uid for uid in self.ready if self.live[uid]["spec"]["nodeName"] in self.nodes}
        self.workload_of = {uid_of(pod): self._workload_of(pod) for pod in lists["Pod"]}
        self.pods_of = defaultdict(set)
        for uid in self.live:
            self.pods_of[self.workload_of[uid]].add(uid)
        self.desired = Counter({key: self._desired(obj) for key, obj in self.workloads.items()})

        bound = [pod for pod in lists["Pod"] if pod["spec"].get("nodeName") in self.nodes]
        self.requests = {uid_of(pod): Counter({**Pod(pod).requests, "pods": 1}) for pod in bound}
        self.allocated = {uid_of(pod) for pod in bound if not has_finished(pod)}
        self.allocatable = sum((Counter(amounts(node["status"]["allocatable"])) for node in lists["Node"]), Counter())

    def serving_of(self, keys):
        return {uid for key in keys for uid in self.pods_of[key] & self.serving}

    def wanted(self, key):
        """Return how many pods a workload wants now. In a rollout, this can be more than it desires."""
        if key not in self.workloads:
            return 0
        children = [obj for obj in self.lists["ReplicaSet"] if self._owner_of(obj) is self.workloads[key]]
        sizes = [obj["spec"]["replicas"] for obj in children if obj["spec"]["replicas"]]
        return max(self.desired[key], sum(sizes)) if len(sizes) > 1 else self.desired[key]

    def budgets(self, key):
        """Return the minimum of each budget of a workload, with all the workloads whose pods count towards it."""
        found = []
        for budget in self.lists["PodDisruptionBudget"]:
            covered = [other for other, obj in self.workloads.items() if self._covers(budget, obj)]
            spec, total = budget["spec"], sum(self.desired[other] for other in covered)
            if key not in covered or not total:
                continue
            if "minAvailable" in spec:
                found.append((number_of(spec["minAvailable"], total), covered))
            else:
                found.append((total - number_of(spec["maxUnavailable"], total), covered))
        return found or [(self.desired[key], [key])]

    def _covers(self, budget, workload):
        if budget["metadata"]["namespace"] != workload["metadata"]["namespace"]:
            return False
        return Selector.parse(budget["spec"]["selector"]).matches(labels_of(workload["spec"]["template"]))

    def _owner_of(self, obj):
        reference = controller_of(obj)
        return reference and self._owners.get(
            (reference["kind"], f"{obj['metadata']['namespace']}/{reference['name']}")
        )

    def _workload_of(self, pod):
        owner = self._owner_of(pod)
        if owner and controller_of(owner):
            owner = self._owner_of(owner)
        return owner and key_of(owner)

    def _desired(self, workload):
        if is_terminating(workload):
            return 0
        if workload["kind"] == "DaemonSet":
            return self._desired_of_daemon_set(workload)
        if workload["kind"] == "Job":
            return self._desired_of_job(workload)
        return workload["spec"]["replicas"]

    def _desired_of_daemon_set(self, daemon_set):
        spec = PodSpec.parse(daemon_spec(daemon_set))
        nodes = map(Node, self.nodes.values())
        return sum(node_should_run_daemon_pod(spec, node.name, node.labels, node.taints)[0] for node in nodes)

    def _desired_of_job(self, job):
        spec = job["spec"]
        if spec["suspend"] or is_true(job, "Complete") or is_true(job, "Failed"):
            return 0
        pods = [pod for pod in self.lists["Pod"] if (controller_of(pod) or {}).get("uid") == uid_of(job)]
        succeeded = sum(pod["status"]["phase"] == "Succeeded" for pod in pods)
        succeeded = max(succeeded, job.get("status", {}).get("succeeded", 0))
        return min(spec["parallelism"], spec["completions"] - succeeded)


class Availability:
    """The figures of one workload."""

    def __init__(self, key):
        self._key = key
        self._was_complete = False
        self._start_counting(0)

    def _start_counting(self, serving):
        self.figures = dict.fromkeys(["secondsBelowDesired", "secondsBelowBudget", "secondsDown"], exactly(0))
        self.figures["minServing"] = exactly(serving)

    def advance(self, old, new, seconds):
        key = self._key

        def serving(keys):
            before, after = old.serving_of(keys), new.serving_of(keys)
            # A pod that was written between the polls may have stopped being Ready for a moment.
            unchanged = [uid for uid in before & after if version_of(old.live[uid]) == version_of(new.live[uid])]
            return Range(len(unchanged), len(before | after))

        def is_below(budgets, case):
            return any(getattr(serving(keys), case) < minimum for minimum, keys in budgets)

        own, now = serving([key]), len(new.serving_of([key]))
        desired = Range(*sorted([old.desired[key], new.desired[key]]))
        budgets = [old.budgets(key), new.budgets(key)]
        surely_and_perhaps = {
            "secondsBelowDesired": (own.high < desired.low, own.low < desired.high),
            "secondsBelowBudget": (
                all(is_below(each, "high") for each in budgets),
                any(is_below(each, "low") for each in budgets),
            ),
            "secondsDown": (own.high == 0 < desired.low, own.low == 0 < desired.high),
        }
        for name, (surely, perhaps) in surely_and_perhaps.items():
            self.figures[name] = self.figures[name].plus(seconds if surely else 0, seconds if perhaps else 0)
        if key in new.workloads:
            least = self.figures["minServing"]
            self.figures["minServing"] = Range(min(least.low, own.low), min(least.high, now))

        if not self._was_complete and now >= new.desired[key] > 0:
            self._was_complete = True
            self._start_counting(now)
            # A workload with all its replicas can still be below its budget.
            self.figures["secondsBelowBudget"] = Range(0, seconds)
        self.figures["desired"] = exactly(new.desired[key])
        self.figures["ready"] = exactly(len(new.pods_of[key] & new.ready))
        self.figures["serving"] = exactly(now)


class Startup:
    """The wait of each replica. A moment is the Range between two polls."""

    def __init__(self):
        #: These map a workload to when each of its replicas without a pod was wanted, oldest first.
        self._missing = defaultdict(list)
        #: This maps each pod that was never Ready to when its replica was wanted.
        self._starting = {}
        self._finished = []
        self._abandoned = []

    def advance(self, old, new, moment):
        for uid in sorted(self._starting.keys() - new.live.keys()):
            self._missing[old.workload_of[uid]].append(self._starting.pop(uid))

        for key in dict.fromkeys([*new.workloads, *self._missing, None]):
            missing = sorted(self._missing[key])
            created = new.pods_of[key] - old.live.keys()
            if moment.high - moment.low < SHORTEST_STARTUP_S:
                created -= new.ready  # These come from a dump, so nobody waited for them.
            for uid in sorted(created, key=lambda uid: version_of(new.live[uid])):
                self._starting[uid] = missing.pop(0) if key and missing else moment
            room = max(0, new.wanted(key) - len(new.pods_of[key]))
            self._abandoned += [moment.since(wanted) for wanted in missing[room:]]
            self._missing[key] = missing[:room] + [moment] * (room - len(missing))

        for uid in sorted(self._starting.keys() & new.ready):
            self._finished.append(moment.since(self._starting.pop(uid)))

    def figures(self, now):
        awaited = [*self._starting.values(), *(wanted for each in self._missing.values() for wanted in each)]
        waits = self._finished + [now.since(wanted) for wanted in awaited]
        figures = {"unfinished": exactly(len(awaited))}
        if waits:
            for name, quantile in QUANTILES.items():
                # The wait of an abandoned replica counts only if it raises the figure.
                both = percentile(waits, quantile), percentile(waits + self._abandoned, quantile)
                figures[name] = Range(*map(max, *both))
        return figures


def percentile(waits, quantile):
    rank = math.ceil(quantile * len(waits))
    return Range(*(sorted(bounds)[rank - 1] for bounds in zip(*waits, strict=True)))


class Allocation:
    """The figures of one resource."""

    def __init__(self, resource):
        self._resource = resource
        self._end = 0
        self._peak = self._area = exactly(0)

    def advance(self, old, new, seconds):
        def share(uids, allocatable):
            return sum(requests[uid][self._resource] for uid in uids) / allocatable if allocatable else 0

        requests = old.requests | new.requests
        sizes = [poll.allocatable[self._resource] for poll in (old, new)]
        low = share(old.allocated & new.allocated, max(sizes))
        # A pod can be bound and then rejected by its kubelet between two polls.
        newly_bound = new.requests.keys() - old.requests.keys()
        high = share(old.allocated | new.allocated | newly_bound, min(sizes) or max(sizes))
        self._end = share(new.allocated, sizes[1])
        self._peak = Range(max(self._peak.low, self._end), max(self._peak.high, high))
        self._area = self._area.plus(low * seconds, high * seconds)

    def figures(self, now):
        mean = Range(self._area.low / now, self._area.high / now)
        return {"end": exactly(self._end), "peak": self._peak, "mean": mean}


class Count:
    """All the figures, from a series of polls."""

    def __init__(self):
        self._poll = Poll({kind: [] for kind in KINDS})
        self._counted_until = 0.0
        self._workloads = {}
        self._startup = Startup()
        self._resources = {}

    def add(self, poll, moment):
        """Count a poll that differs from the one before it. What changed did so within `moment`."""
        self._advance(self._poll, moment.low)
        for key, obj in poll.workloads.items():
            if obj["kind"] != "Job":
                self._workloads.setdefault(key, Availability(key))
        for resource in poll.allocatable:
            self._resources.setdefault(resource, Allocation(resource))
        self._startup.advance(self._poll, poll, moment)
        self._advance(poll, moment.high)

    def _advance(self, poll, until):
        for part in (*self._workloads.values(), *self._resources.values()):
            part.advance(self._poll, poll, until - self._counted_until)
        self._poll, self._counted_until = poll, until

    def figures(self, now):
        """Return a Range for each path of the summary. Nothing may have changed since the last poll."""
        self._advance(self._poll, now)
        jobs = self._poll.lists["Job"]
        complete, failed = (sum(is_true(job, outcome) for job in jobs) for outcome in ("Complete", "Failed"))
        sections = {
            ("pods",): {"ready": exactly(len(self._poll.ready)), "serving": exactly(len(self._poll.serving))},
            ("jobs",): {
                "complete": exactly(complete),
                "failed": exactly(failed),
                "active": exactly(len(jobs) - complete - failed),
            },
            ("startup",): self._startup.figures(exactly(now)),
            **{("workloads", key): workload.figures for key, workload in self._workloads.items()},
            **{("allocation", name): each.figures(now) for name, each in self._resources.items()},
        }
        return {(*section, name): value for section, figures in sections.items() for name, value in figures.items()}


class Checkpoint(NamedTuple):
    at: float
    summary: dict
    count: dict


class Poller(RunObserver):
    """Polls the API server during a run, and makes a checkpoint whenever the cluster has come to rest."""

    def __init__(self, session):
        self._session = session
        self._count = Count()
        self.checkpoints = []

    async def on_start(self, timeline):
        self._client = Client(timeline.ctx)
        timeline.ctx.spawn(self._keep_polling(timeline.ctx))

    async def _list(self, kinds):
        return await asyncio.gather(*(self._client.call(List(kind), background=True) for kind in kinds))

    async def _keep_polling(self, ctx):
        version, lists = None, None
        last_sent = 0.0
        summary = None
        noted_at = -math.inf
        while True:
            sent = ctx.now()
            try:
                # Every list has the version of the whole store, so one list shows whether anything has changed.
                (probe,) = await self._list(["Job"])
                if probe.resource_version != version:
                    summary = None
                    replies = await self._list(KINDS)
                    if len({reply.resource_version for reply in replies}) > 1:
                        continue
                    version = replies[0].resource_version
                    listed = {kind: reply.items for kind, reply in zip(KINDS, replies, strict=True)}
                    if listed != lists:
                        lists = listed
                        self._count.add(Poll(lists), Range(last_sent, ctx.now()))
                        noted_at = -math.inf
                elif summary:
                    # The store was the same before and after the summary was taken.
                    noted_at = summary[0]
                    self.checkpoints.append(Checkpoint(*summary, self._count.figures(noted_at)))
                    summary = None
                elif sent > noted_at + CHECKPOINT_EVERY_S:
                    summary = ctx.now(), self._session.figures()
                last_sent = sent
            except ApiError:
                pass  # The API server is down.
            await ctx.sleep(PERIOD_S, background=True)
