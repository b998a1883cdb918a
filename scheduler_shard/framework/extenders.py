"""HTTP extenders: webhooks that filter, score, review preemption's victims, and bind. Upstream: HTTPExtender."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
from msgspec import Struct

from kube_model.api import CONFLICT, ApiError
from kube_model.objects import Obj
from kube_model.pod import Pod
from kube_model.trace import BindAnswered, BindSent, PluginFailed
from scheduler_shard.cache.arrays import Ints
from scheduler_shard.cache.views import Nodes
from scheduler_shard.framework.diagnosis import Diagnosis, RejectedNodes
from scheduler_shard.framework.handle import Handle
from scheduler_shard.framework.interface import MAX_SCORE, PLACED_POD, POD_STATUS, QUEUED_POD_UPDATE, Plugin
from scheduler_shard.framework.results import Rejection, SchedulerError, ScoresByPlugin, VictimsByNode

T = TypeVar("T")

MAX_EXTENDER_SCORE = 10
#: The rejection of a node that an extender leaves out of its reply without giving a reason.
_LEFT_OUT = Rejection("node(s) were left out by an extender", preemption_helps=False)


class ExtenderConfig(Struct, frozen=True):
    url_prefix: str
    #: The URL path of each verb that the extender serves: filter, prioritize, preempt or bind.
    verbs: dict[str, str]
    weight: int = 1
    timeout_s: float = 5.0
    #: Whether the extender has its own copy of the cluster, so that requests carry names and not whole objects.
    node_cache_capable: bool = False
    #: If this is not empty, the extender is called only for pods that request one of these resources.
    managed_resources: list[str] = []
    #: Whether an attempt goes on when a filter or preempt call to the extender fails.
    ignorable: bool = False
    tls: Obj = {}


class Extenders(Plugin):
    """Calls all configured extenders. It is a Plugin so that the queue can treat its rejections like any others."""

    #: The scheduler cannot know what an extender's answer depends on, so any change may help.
    events_to_register = (
        PLACED_POD,
        POD_STATUS,
        QUEUED_POD_UPDATE,
        "Node",
        "PersistentVolume",
        "PersistentVolumeClaim",
        "StorageClass",
        "CSINode",
    )

    def __init__(self, handle: Handle, configs: list[ExtenderConfig], latency_s: float) -> None:
        super().__init__(handle, {})
        self.name = "Extender"
        self.configs = configs
        self._latency_s = latency_s

    def interested_in(self, pod: Pod, verb: str = "") -> list[ExtenderConfig]:
        """Return the extenders to call for the pod. If a verb is given, they must serve it. Upstream: IsInterested."""
        return [
            extender
            for extender in self.configs
            if (not verb or verb in extender.verbs)
            and (not extender.managed_resources or not pod.requests.keys().isdisjoint(extender.managed_resources))
        ]

    async def call_filter(self, pod: Pod, nodes: Nodes, diagnosis: Diagnosis) -> Nodes:
        """Return the nodes that every extender accepts. Upstream: findNodesThatPassExtenders."""
        names = nodes.names()
        for extender in self.interested_in(pod, "filter"):
            if not names:
                break
            body = self._extender_args(extender, pod, names)
            try:
                names, rejections = await self._send(extender, "filter", pod, body, partial(_parse_filter_reply, names))
            except SchedulerError:
                if extender.ignorable:
                    continue
                raise
            for name, rejection in rejections.items():
                diagnosis.add(RejectedNodes(self.name, rejection, self._rows([name])))
        return Nodes(nodes.cache, self._rows(names))

    async def call_prioritize(self, pod: Pod, nodes: Nodes) -> ScoresByPlugin:
        """Return each extender's weighted scores, on the scale of the plugins' scores. Upstream: Prioritize.

        An extender whose call fails is skipped, even if it is not ignorable.
        """
        names = nodes.names()
        scores: ScoresByPlugin = {}
        for extender in self.interested_in(pod, "prioritize"):
            body = self._extender_args(extender, pod, names)
            try:
                score_of = await self._send(extender, "prioritize", pod, body, _parse_prioritize_reply)
            except SchedulerError:
                continue
            raw_scores = np.array([score_of.get(name, 0) for name in names])
            weighted = raw_scores * extender.weight * (MAX_SCORE // MAX_EXTENDER_SCORE)
            scores[extender.url_prefix] = scores.get(extender.url_prefix, 0) + weighted
        return scores

    async def call_preempt(self, pod: Pod, candidates: VictimsByNode) -> VictimsByNode:
        """Let each extender drop candidate nodes or change their victims. Upstream: ProcessPreemption."""
        for extender in self.interested_in(pod, "preempt"):
            if not candidates:
                break
            body = _preemption_args(extender, pod, candidates)
            try:
                candidates = await self._send(extender, "preempt", pod, body, self._parse_preempt_reply)
            except SchedulerError:
                if not extender.ignorable:
                    raise
        return candidates

    async def bind(self, pod: Pod, node: str) -> bool:
        """Call the extender that binds this pod, or return False if there is none. Upstream: extendersBinding.

        In Kubernetes the extender writes the Binding itself. Most extenders cannot reach the lab's API server, so the
        shard writes it after the call.
        """
        binders = self.interested_in(pod, "bind")
        if not binders:
            return False
        cluster = self.handle.require_cluster_access()
        body = {"PodName": pod.name, "PodNamespace": pod.namespace, "PodUID": pod.uid, "Node": node}
        cluster.ctx.emit(BindSent(pod.uid, node))
        code = 500  # The trace shows this code if the call to the extender fails.
        version = 0
        try:
            await self._send(binders[0], "bind", pod, body, _raise_if_error)
            reply = await cluster.client.call(self.handle.runner_for(pod).bind_request(pod, node))
            code = 201
            version = reply.version
        except ApiError as error:
            code = error.code
            # An extender that does reach the API server has bound the pod already.
            is_bound_there = code == CONFLICT and error.message.endswith(f'already assigned to node "{node}"')
            if not is_bound_there:
                raise SchedulerError(error.message) from None
        finally:
            cluster.ctx.emit(BindAnswered(pod.uid, code, version))
        return True

    async def _send(self, extender: ExtenderConfig, verb: str, pod: Pod, body: Obj, parse: Callable[[Any], T]) -> T:
        """Post the body and return the parsed reply. Trace any failure, and raise it as a SchedulerError."""
        from scheduler_shard.framework.webhook import post  # HTTP and TLS are slow to import.

        url = f"{extender.url_prefix.rstrip('/')}/{extender.verbs[verb]}"
        send = partial(post, url, body, extender.timeout_s, extender.tls)
        cluster = self.handle.cluster
        if cluster:
            # The second argument says how long the call takes on the run's clock.
            reply = await cluster.ctx.run_blocking(
                send, lambda reply: extender.timeout_s if reply.timed_out else self._latency_s
            )
        else:
            reply = send()
        try:
            if reply.error:
                raise SchedulerError(reply.error)
            return parse(reply.value)
        except SchedulerError as error:
            detail = str(error)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            detail = f"its reply does not follow the protocol ({error!r})"
        if cluster:
            cluster.ctx.emit(PluginFailed(pod.uid, extender.url_prefix, verb, detail))
        raise SchedulerError(f"extender {url}: {detail}")

    def _extender_args(self, extender: ExtenderConfig, pod: Pod, names: list[str]) -> Obj:
        """Return the body of a filter or prioritize request."""
        if extender.node_cache_capable:
            return {"Pod": pod.raw, "Nodes": None, "NodeNames": names}
        nodes = self.handle.cache.nodes.nodes
        items = [node.raw for row in self._rows(names) if (node := nodes[row])]
        return {"Pod": pod.raw, "Nodes": {"metadata": {}, "items": items}, "NodeNames": None}

    def _parse_preempt_reply(self, reply: Obj) -> VictimsByNode:
        """Return the candidates in the reply, without the victims that have left the cache."""
        placed = self.handle.cache.placed
        candidates: VictimsByNode = {}
        for node, victims in (_field(reply, "NodeNameToMetaVictims") or {}).items():
            uids = [_field(victim, "UID") for victim in _field(victims, "Pods") or ()]
            pods = [placed[uid].pod for uid in uids if uid in placed]
            candidates[node] = pods, int(_field(victims, "NumPDBViolations") or 0)
        return candidates

    def _rows(self, names: list[str]) -> Ints:
        return self.handle.cache.nodes.rows_of(names)


def _preemption_args(extender: ExtenderConfig, pod: Pod, candidates: VictimsByNode) -> Obj:
    """Return the body of a preempt request. An extender with its own cache gets only the uids of the victims."""
    uids_only = extender.node_cache_capable
    victims = {
        node: {
            "Pods": [{"UID": victim.uid} if uids_only else victim.raw for victim in pods],
            "NumPDBViolations": violations,
        }
        for node, (pods, violations) in candidates.items()
    }
    if uids_only:
        return {"Pod": pod.raw, "NodeNameToVictims": None, "NodeNameToMetaVictims": victims}
    return {"Pod": pod.raw, "NodeNameToVictims": victims, "NodeNameToMetaVictims": None}


def _parse_filter_reply(sent_names: list[str], reply: Obj) -> tuple[list[str], dict[str, Rejection]]:
    """Return the names of the nodes that passed, and the rejection of each other node that was sent."""
    _raise_if_error(reply)
    names = _field(reply, "NodeNames")
    if names is None:
        node_list = _field(reply, "Nodes") or {}
        names = [node["metadata"]["name"] for node in _field(node_list, "items") or ()]
    passed = {*names}
    if unknown := passed - {*sent_names}:
        raise SchedulerError(f'it returned the node "{min(unknown)}", which it was not asked about')
    explained = {
        name: Rejection(str(reason), preemption_helps=field == "FailedNodes")
        for field in ("FailedNodes", "FailedAndUnresolvableNodes")
        for name, reason in (_field(reply, field) or {}).items()
    }
    rejections = {name: explained.get(name, _LEFT_OUT) for name in sent_names if name not in passed}
    return [name for name in sent_names if name in passed], rejections


def _parse_prioritize_reply(reply: list[Obj] | None) -> dict[str, int]:
    """Return the score of each node, by name. Scores are clamped, so that their weighted sum cannot overflow."""
    scores = {}
    for priority in reply or ():
        score = int(_field(priority, "Score") or 0)
        scores[_field(priority, "Host")] = max(-(2**31), min(2**31, score))
    return scores


def _raise_if_error(reply: Obj) -> None:
    if error := _field(reply, "Error"):
        raise SchedulerError(str(error))


def _field(obj: Obj, name: str) -> Any:
    """Return the field with this name in any letter case, or None. Go reads JSON so, and extenders rely on that."""
    return next((value for key, value in obj.items() if key.lower() == name.lower()), None)
