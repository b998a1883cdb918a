"""Measures what keeps a workload from getting the pods that it lacks.

Each workload has a stopwatch for each cause. A replica reads them when it is wanted and again when its pod is created,
so a million missing replicas cost no more than one.
"""

from collections import defaultdict

from kube_model import trace
from kube_model.api import CONTROLLERS
from schedlab.state.cluster_state import ClusterState
from schedlab.state.pod_state import owner_id
from schedlab.state.workload import Workload
from schedlab.summary import causes
from schedlab.summary.causes import Cause, Spent
from schedlab.summary.faults import Faults
from schedlab.summary.server_waits import ServerWaits
from schedlab.summary.stopwatch import Stopwatch
from schedlab_actors.messages import AnyRecord

#: The requests of each controller delay the pods of these kinds.
_KINDS_OF_CONTROLLER = {
    "deployment-controller": ("Deployment",),
    "replicaset-controller": ("Deployment", "ReplicaSet"),
    "replication-controller": ("ReplicationController",),
    "statefulset-controller": ("StatefulSet",),
    "daemonset-controller": ("DaemonSet",),
    "job-controller": ("Job",),
}


class _Stopwatches:
    def __init__(self) -> None:
        self.admission = Stopwatch()
        #: While one pod fits nowhere, it would not help to create the next one sooner.
        self.room = Stopwatch()
        self.pods_without_room = 0
        self.lags: defaultdict[Cause, Stopwatch] = defaultdict(Stopwatch)
        #: An ordered StatefulSet waits for each pod to be Ready. So its later replicas wait for what that pod did.
        self.earlier_pods: Spent = {}
        self.last_creation_at: float | None = None


class CreationWaits:
    def __init__(self, state: ClusterState, faults: Faults, server_waits: ServerWaits) -> None:
        self._server_waits = server_waits
        self._state = state
        self._faults = faults
        self._rate_limited: defaultdict[str, Stopwatch] = defaultdict(Stopwatch)
        self._of: defaultdict[Workload, _Stopwatches] = defaultdict(_Stopwatches)
        state.subscribe({trace.RateLimited: self._on_rate_limited, trace.CreateRefused: self._on_create_refused})

    def read(self, at: float, workload: Workload) -> Spent:
        """Read the workload's stopwatches. If several ran at once, the time belongs to the first."""
        watches = self._of[workload]
        readings = {
            causes.ADMISSION: watches.admission.read(at),
            causes.ROOM: watches.room.read(at),
            **watches.earlier_pods,  # These are waits after a pod's creation, so they have none of the other causes.
            causes.CONTROLLERS_QPS: self._rate_limited[workload.kind].read(at),
        }
        for cause, stopwatch in watches.lags.items():
            readings[cause] = readings.get(cause, 0.0) + stopwatch.read(at)
        return readings

    def between(self, since: float, readings: Spent, at: float, workload: Workload) -> Spent:
        """Return what a replica has waited for since it took the `readings`."""
        ran = {cause: seconds - readings.get(cause, 0.0) for cause, seconds in self.read(at, workload).items()}
        if server_s := self._server_waits.between(CONTROLLERS, since, at):
            ran[causes.CAPACITY] = ran.get(causes.CAPACITY, 0.0) + server_s
        return causes.split(at - since, ran, rest=causes.NO_POD)

    def note_write(self, at: float, workload: Workload) -> None:
        """Note a write that the controllers must see before they create a pod."""
        cause, lag_s = self._faults.lag_of(CONTROLLERS, at)
        if lag_s:
            self._of[workload].lags[cause].run(at, at + lag_s)

    def note_creation(self, at: float, workload: Workload, wanted_at: float) -> None:
        """Note that the workload has got a pod for a replica that was wanted at `wanted_at`."""
        watches = self._of[workload]
        watches.admission.stop(at)
        # Between two batches of pods, a controller waits until its watch has shown the first batch.
        previous_at = watches.last_creation_at
        if previous_at is not None and previous_at >= wanted_at:
            _, lag_s = self._faults.lag_of(CONTROLLERS, previous_at)
            if 0 < lag_s <= 2 * (at - previous_at):  # With jitter, a lag can be shorter than its longest value.
                self.note_write(previous_at, workload)
        watches.last_creation_at = at

    def note_complete(self, at: float, workload: Workload) -> None:
        """Note that the workload lacks no pod, so an earlier refusal delays nothing."""
        if not workload.exists:
            self._of.pop(workload, None)
        elif watches := self._of.get(workload):
            watches.admission.stop(at)

    def note_started(self, workload: Workload, spent: Spent) -> None:
        """Note what a pod has waited for between its creation and being Ready."""
        if workload.spec and workload.spec.ordered:
            more = {cause: seconds for cause, seconds in spent.items() if cause != causes.ROOM}
            causes.add(self._of[workload].earlier_pods, more)

    def count_pod_without_room(self, at: float, workload: Workload, change: int) -> None:
        if workload.kind == "DaemonSet" or not workload.exists:
            return  # The other pods of a DaemonSet are for other nodes.
        watches = self._of[workload]
        watches.pods_without_room += change
        if watches.pods_without_room > 0:
            watches.room.run(at)
        else:
            watches.pods_without_room = 0
            watches.room.stop(at)

    def _on_rate_limited(self, record: AnyRecord) -> None:
        for kind in _KINDS_OF_CONTROLLER.get(record.event.client, ()):
            self._rate_limited[kind].run(record.at, record.event.until)

    def _on_create_refused(self, record: AnyRecord) -> None:
        event = record.event
        if workload := self._state.workloads.named_by(owner_id(event.namespace, event.owner)):
            self._of[workload].admission.run(record.at)
