"""This module loads objects into a scheduler's cache, and runs scheduling attempts that change nothing."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Collection, Coroutine, Iterable, Iterator
from random import Random
from typing import Any, NamedTuple, TypeVar

from kube_model import held
from kube_model.node import Node
from kube_model.objects import Obj, condition_of
from kube_model.pod import Pod
from kubelet_fake.admission import AdmittedPods, check_node_pressure
from schedlab.explain.objects import Objects
from schedlab.inputs.manifests import Manifest
from schedlab.scheduling.load import PLUGIN_FOR, default_config_for
from scheduler_shard.algorithm import NO_NODES, Algorithm, ScheduleResult
from scheduler_shard.cache.cache import Cache
from scheduler_shard.framework.handle import Handle
from scheduler_shard.framework.results import Nomination, SchedulerError
from scheduler_shard.offline import OfflineShards
from scheduler_shard.setup import SchedulerConfig

T = TypeVar("T")
#: This returns the configuration of each shard, given the kinds of object that exist.
ConfigsFor = Callable[[list[str]], list[SchedulerConfig]]


class Answer(NamedTuple):
    """This is what the scheduler would do with one pod."""

    pod: Pod
    #: This is None if the pod got no attempt.
    result: ScheduleResult | None
    #: This says why the pod stays Pending. It is None if a node fits.
    message: str | None
    nomination: Nomination = Nomination(None)
    is_refused: bool = False
    #: A new pod of a workload is shown under this key, which is the workload's.
    name: str = ""


class Snapshot:
    """This is a cluster at one moment, as a scheduler sees it."""

    def __init__(
        self,
        manifests: Iterable[Manifest],
        configs: ConfigsFor | None,
        warnings: list[str],
        working_shards: Collection[int] = (),
    ) -> None:
        self.warnings = warnings
        self.stored = Objects(manifests, warnings)
        self.objects = self.stored.by_kind
        # These four are by the uids of pods. They say why admission refuses one, why its controller does not create
        # it, under which name it is shown, and what else is to be said about it.
        self.refusals = self.stored.refusals
        self.obstacles: dict[str, str] = {}
        self.shown_names: dict[str, str] = {}
        self.notes: dict[str, str] = {}
        #: An update deletes these old pods before it creates the pod with this uid.
        self.replaced: dict[str, list[Pod]] = {}

        self.cache = Cache()
        self.handle = Handle(self.cache, Random(0), evaluate_all_nodes=True, objects=self.objects)
        self.stored.subscribe(self.handle.note_change)
        kinds = [kind for kind in PLUGIN_FOR if self.objects[kind]]
        self.shards = OfflineShards(
            configs(kinds) if configs else [default_config_for(kinds)], self.handle, working_shards
        )
        for _, node in sorted(self.objects["Node"].items()):
            self.cache.set_node(Node(node))
        self.pods = {key: Pod(pod) for key, pod in self.objects["Pod"].items()}
        self._pods_by_node: defaultdict[str, list[Pod]] = defaultdict(list)
        for pod in self.pods.values():
            self._pods_by_node[pod.node_name].append(pod)
            if not pod.finished and pod.uid not in self.refusals:
                self.observe(pod)
                if ("Pod", pod.key) in self.stored.written:
                    self.stored.create_ephemeral_claims(pod)

    def observe_new(self, pod: Pod) -> None:
        """Show a workload's next pod to the plugins. It takes no room."""
        if not pod.node_name and pod.uid not in self.obstacles:
            self.observe(pod)

    def observe(self, pod: Pod) -> None:
        """Show the pod to the plugins and to the cache, as a watch event would."""
        self.handle.pods[pod.key] = pod
        for listener in self.handle.pod_listeners:
            listener(None, pod)
        if pod.node_name:
            self.cache.add_pod(pod)
        elif self.shards.has_profile_of(pod):
            self.cache.nominate(pod, pod.raw["status"].get("nominatedNodeName", ""))

    def answer(self, pod: Pod) -> Answer:
        """Return the answer to show. Warn if it contradicts what the pod's own cluster said."""
        answer = self.ask(pod)
        scheduled = condition_of(pod.raw, "PodScheduled")
        if not answer.message and scheduled.get("reason") == "Unschedulable":
            self.warnings.append(
                f'{pod.key} fits here, but its own scheduler last said "{scheduled.get("message", "Unschedulable")}". '
                "These files may lack some objects, or that scheduler may have another configuration."
            )
        if answer.result and len(self.shards.dispatch_answers(pod)) > 1:
            self.warnings.append(
                f"the shards disagree on which of them gets {pod.key}, so a run may schedule it twice or never. "
                "Make the plugin's dispatch depend only on the pod."
            )
        return answer._replace(name=self.shown_names.get(pod.uid, ""))

    def ask(self, pod: Pod, preempt: bool = True) -> Answer:
        """Run one scheduling attempt for the pod, and stop before it would assume the pod or evict a victim."""
        replaced = [old for old in self.replaced.get(pod.uid, ()) if old.node_name]
        for old in replaced:
            self.cache.remove_pod(old.uid)
        try:
            return self._ask(pod, preempt)
        finally:
            for old in replaced:
                self.cache.add_pod(old)

    def _ask(self, pod: Pod, preempt: bool) -> Answer:
        if refusal := self.refusals.get(pod.uid):
            return Answer(pod, result=None, message=f"the API server would not create it: {refusal}", is_refused=True)
        if obstacle := self.obstacles.get(pod.uid):
            return Answer(pod, result=None, message=f"its controller would not create it: {obstacle}")
        if pod.terminating and not (pod.key in self.pods and self.pods[pod.key].node_name):
            return Answer(pod, result=None, message="it is being deleted")
        if pod.node_name and pod.uid in self.shown_names:
            return self._ask_kubelet(pod)
        if not self.shards.has_profile_of(pod):
            profile = pod.raw["spec"]["schedulerName"]
            return Answer(pod, result=None, message=f'no profile is named "{profile}"')
        handle, framework = self.shards.for_pod(pod)
        if gate := framework.run_pre_enqueue_plugins(pod):
            _, rejection = gate
            return Answer(pod, result=None, message=rejection.reason)
        if not self.cache.nodes.count:
            return Answer(pod, result=None, message=NO_NODES)
        # Reseed, so that an answer does not depend on earlier attempts.
        self.handle.random.seed(0)
        try:
            result = _run_synchronously(Algorithm(handle).schedule_pod(framework, pod))
            if result.node:
                return Answer(pod, result, message=None)
            nomination = Nomination(None)
            if preempt:
                nomination = _run_synchronously(framework.run_post_filter_plugins(pod, result.diagnosis))
        except SchedulerError as error:
            return Answer(pod, result=None, message=str(error))
        return Answer(pod, result, result.diagnosis.message(nomination.message), nomination)

    @contextlib.contextmanager
    def with_node(self, node: Obj) -> Iterator[None]:
        """Add or replace a node in the cache until the `with` block ends."""
        changed = Node(node)
        original = self.objects["Node"].get(changed.name)
        self.cache.set_node(changed)
        try:
            yield
        finally:
            if original:
                self.cache.set_node(Node(original))
            else:
                self.cache.remove_node(changed.name)

    def _ask_kubelet(self, pod: Pod) -> Answer:
        """A pod that names its node gets no attempt. That node's kubelet admits or rejects it."""
        node = self.objects["Node"].get(pod.node_name)
        if node is None:
            return Answer(pod, result=None, message=f'it names the node "{pod.node_name}", which does not exist')
        states = held.held_states(node)
        if {held.NOT_READY, held.UNREACHABLE}.intersection(states):
            return Answer(pod, result=None, message=f"it names the node {pod.node_name}, which is not Ready")
        admitted = AdmittedPods()
        for other in self._pods_by_node[pod.node_name]:
            if other.uid in self.cache.placed:
                admitted.add(other)
        if pod.critical:
            failure = admitted.admit_critical(pod, Node(node), evict=lambda victim: None)
        else:
            failure = check_node_pressure(pod, states) or admitted.admit(pod, Node(node))
        message = (
            f"it names the node {pod.node_name}, whose kubelet would reject it: {failure.message}" if failure else None
        )
        return Answer(pod, result=None, message=message)


def _run_synchronously(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine without an event loop. The scheduler's coroutines wait only if there is an API server."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    coroutine.close()
    raise SchedulerError("a plugin waited, which it can do only in a run")
