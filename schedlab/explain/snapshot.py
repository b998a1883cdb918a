"""This module loads objects into a scheduler's cache, and runs scheduling attempts that change nothing."""

import contextlib
from collections import defaultdict
from collections.abc import Coroutine, Iterable, Iterator
from random import Random
from typing import Any, NamedTuple, TypeVar

from apiserver_fake.admission import SYSTEM_PRIORITIES, with_default_class, with_priority
from apiserver_fake.runtime_class import with_runtime_class
from kube_model.api import ApiError
from kube_model.defaulting import with_defaults
from kube_model.kinds import API_VERSIONS, kind_of
from kube_model.node import Node
from kube_model.objects import Obj, key_of, with_metadata
from kube_model.pod import Pod
from schedlab.inputs import dumps
from schedlab.inputs.manifests import Manifest
from schedlab.scheduling.load import PLUGIN_FOR, default_config
from scheduler_shard.algorithm import NO_NODES, Algorithm, ScheduleResult
from scheduler_shard.cache.cache import Cache
from scheduler_shard.framework.handle import Handle
from scheduler_shard.framework.results import Nomination, SchedulerError
from scheduler_shard.setup import SchedulerConfig, build_frameworks

T = TypeVar("T")


class Answer(NamedTuple):
    """This is what the scheduler would do with one pod."""

    pod: Pod
    #: This is None if the pod got no attempt.
    result: ScheduleResult | None
    #: This says why the pod stays Pending. It is None if a node fits.
    message: str | None
    nomination: Nomination = Nomination(None)


class Snapshot:
    """This is a cluster at one moment. Its objects get the API server's defaults, and keep their status."""

    def __init__(self, manifests: Iterable[Manifest], config: SchedulerConfig | None, warnings: list[str]) -> None:
        self._warnings = warnings
        self.objects: defaultdict[str, dict[str, Obj]] = defaultdict(dict)
        for name, value in SYSTEM_PRIORITIES.items():
            self._add(
                {
                    "apiVersion": API_VERSIONS["PriorityClass"],
                    "kind": "PriorityClass",
                    "metadata": {"name": name},
                    "value": value,
                }
            )
        manifests = list(manifests)
        for manifest in manifests:
            self._add(manifest.object)
        dumped = list(filter(dumps.is_dumped, manifests))
        #: These are the uids of the objects that have been through a cluster's admission.
        self._dumped_uids = {manifest.object["metadata"]["uid"] for manifest in dumped}
        implied = dumps.implied_runtime_classes(dumped)
        #: These classes are rebuilt from dumped pods. The first use of each gives a warning.
        self._rebuilt_classes = implied.keys() - self.objects["RuntimeClass"].keys()
        self.objects["RuntimeClass"] = implied | self.objects["RuntimeClass"]
        #: This says why admission would refuse a pod, by its uid.
        self._refusals: dict[str, str] = {}
        claims = self.objects["PersistentVolumeClaim"]
        claims |= {
            key: with_default_class(claim, self.objects["StorageClass"].values()) for key, claim in claims.items()
        }

        self.cache = Cache()
        self.handle = Handle(self.cache, Random(0), evaluate_all_nodes=True, objects=self.objects)
        if not config:
            config = default_config(*(plugin for kind, plugin in PLUGIN_FOR.items() if self.objects[kind]))
        self.frameworks = build_frameworks(config, self.handle)
        for _, node in sorted(self.objects["Node"].items()):
            self.cache.set_node(Node(node))
        self.pods = {key: self.admit(pod) for key, pod in self.objects["Pod"].items()}
        for pod in self.pods.values():
            if not pod.finished:
                self.observe(pod)

    def admit(self, pod: Obj) -> Pod:
        """Return the pod as the API server would store it. A pod that already has a priority keeps it."""
        pod = _as_stored(pod)
        if pod["metadata"]["uid"] not in self._dumped_uids:
            pod = self._with_runtime_class(pod)
        try:
            return Pod(pod if "priority" in pod["spec"] else with_priority(pod, self.objects["PriorityClass"]))
        except ApiError as error:
            self._warnings.append(f"{error}. It is judged at priority 0; add the class with -f.")
            return Pod(pod)

    def observe(self, pod: Pod) -> None:
        """Show the pod to the plugins and to the cache, as a watch event would."""
        self.handle.pods[pod.key] = pod
        for listener in self.handle.pod_listeners:
            listener(None, pod)
        if pod.node_name:
            self.cache.add_pod(pod)
        elif self.frameworks.has_profile_of(pod):
            self.cache.nominate(pod, pod.raw["status"].get("nominatedNodeName", ""))

    def ask(self, pod: Pod, preempt: bool = True) -> Answer:
        """Run one scheduling attempt for the pod, and stop before it would assume the pod or evict a victim."""
        if refusal := self._refusals.get(pod.uid):
            return Answer(pod, result=None, message=refusal)
        if not self.frameworks.has_profile_of(pod):
            profile = pod.raw["spec"]["schedulerName"]
            return Answer(pod, result=None, message=f'no profile is named "{profile}"')
        framework = self.frameworks.for_pod(pod)
        if gate := framework.run_pre_enqueue_plugins(pod):
            _, rejection = gate
            return Answer(pod, result=None, message=rejection.reason)
        if not self.cache.nodes.count:
            return Answer(pod, result=None, message=NO_NODES)
        # Reseed, so that an answer does not depend on earlier attempts.
        self.handle.random.seed(0)
        try:
            result = _run_synchronously(Algorithm(self.handle).schedule_pod(framework, pod))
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

    def _with_runtime_class(self, pod: Obj) -> Obj:
        name = pod["spec"].get("runtimeClassName")
        if name in self._rebuilt_classes:
            self._rebuilt_classes.remove(name)
            self._warnings.append(f'the dump lacks RuntimeClass "{name}", so it is rebuilt from its pods.')
        try:
            return with_runtime_class(pod, self.objects["RuntimeClass"])
        except ApiError as error:
            if name and name not in self.objects["RuntimeClass"]:
                self._warnings.append(f"{error}. It is judged without the class; add the class with -f.")
            elif pod["spec"].get("nodeName"):
                self._warnings.append(f"{error}. It is counted on its node as it is written.")
            else:
                self._refusals[pod["metadata"]["uid"]] = f"the API server would not create it: {error}"
            return pod

    def _add(self, obj: Obj) -> None:
        """Store the object, and create its namespace if that is missing."""
        if "name" not in obj["metadata"]:
            obj = with_metadata(obj, name=f"{obj['metadata']['generateName']}{len(self.objects[kind_of(obj)])}")
        obj = _as_stored(obj)
        self.objects[kind_of(obj)][key_of(obj)] = obj
        if (namespace := obj["metadata"].get("namespace")) and namespace not in self.objects["Namespace"]:
            self._add({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})


def _as_stored(obj: Obj) -> Obj:
    """Return the object with the defaults and the metadata that the API server would add."""
    obj = with_defaults(obj)
    generated = {
        "uid": f"{obj['kind']}/{key_of(obj)}",
        "resourceVersion": "1",
        "creationTimestamp": "1970-01-01T00:00:00Z",
    }
    stored = obj | {"metadata": generated | obj["metadata"]}
    if kind_of(obj) == "Pod":
        stored["status"] = {"phase": "Pending", **obj.get("status", {})}
    return stored


def _run_synchronously(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine without an event loop. The scheduler's coroutines wait only if there is an API server."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    coroutine.close()
    raise SchedulerError("a plugin waited, which it can do only in a run")
