"""Adapts a user's plugin, which is a plain class, to the framework.

The plugin gets only copies of the scheduler's objects. An exception from it fails the attempt, and not the run.
"""

import contextlib
import copy
import inspect
import numbers
import traceback
from collections.abc import Callable, Sequence
from functools import partial
from types import CoroutineType, NoneType
from typing import Any

import numpy as np

from kube_model.objects import Obj
from kube_model.pod import Pod
from kube_model.trace import PluginFailed, PluginWarned
from scheduler_shard.cache.arrays import SMALL_SCORE, Array, Scores
from scheduler_shard.cache.views import Nodes, NodeView
from scheduler_shard.framework import plugin_columns, plugin_loader
from scheduler_shard.framework.diagnosis import Diagnosis
from scheduler_shard.framework.handle import Handle
from scheduler_shard.framework.interface import MAX_SCORE, PLACED_POD, QUEUED_POD_UPDATE, ClusterEvent, Plugin
from scheduler_shard.framework.plugin_columns import (
    NodeColumns,
    read_filter_result,
    read_numbers,
    read_scores,
    score_out_of_range,
)
from scheduler_shard.framework.plugin_copies import NodeViewCopy, PluginCopies, copy_sort_key
from scheduler_shard.framework.plugin_handle import PluginHandle
from scheduler_shard.framework.plugin_methods import COLUMN_METHODS, unused_methods
from scheduler_shard.framework.profile import POINTS, PythonPlugin
from scheduler_shard.framework.results import FilterResult, Nomination, Rejection, SchedulerError, Wait

SMALL_SCORINGS_TO_WARN = 3
_SMALL_SCORES = (
    "its first scores were all from 0 to 1. A score's fraction is dropped, so they hardly changed a choice. "
    "If that is its whole range, multiply them by 100."
)
_ANYTHING = (object,)
_REJECTION_OR_NONE = (Rejection, NoneType)
#: A user's plugin may give its queueing hint either name. If it has both, the first is called.
_HINT_METHODS = ("queueing_hint", "hint")
#: Error messages name a method's extension point as Kubernetes does, such as "PreFilter".
_POINT_OF_METHOD = {method: point[0].upper() + point[1:] for point, method in POINTS.items()}
_POINT_OF_METHOD |= {on_columns: _POINT_OF_METHOD[method] for method, on_columns in COLUMN_METHODS.items()}
_TYPE_NAMES = {NoneType: "None", numbers.Real: "a number", numbers.Integral: "a whole number", np.bool_: "a bool"}
#: The lab's own frames in these files are left out of a plugin's traceback.
_ADAPTER_FILES = (__file__, plugin_loader.__file__, plugin_columns.__file__)


class UserPlugin(Plugin):
    """Calls the methods of a user's class, and checks what they return."""

    may_rely_on_pods = True

    def __init__(self, handle: Handle, args: Obj, source: PythonPlugin, name: str) -> None:
        super().__init__(handle, args)
        self.name = name
        self.events_to_register = (PLACED_POD, "Node", QUEUED_POD_UPDATE)
        self._source = source
        plugin_class = plugin_loader.load_class(source)
        self._copies = PluginCopies(handle, self._node_state if hasattr(plugin_class, "node_state") else None)
        handle_argument = {}
        if "handle" in inspect.signature(plugin_class).parameters:
            handle_argument["handle"] = PluginHandle(handle, name, self._copies)
        self._plugin = plugin_class(**copy.deepcopy(args), **handle_argument)
        #: This says why each of these methods is never called, although the class has it.
        self.unused_methods = dict(unused_methods(self._plugin))
        self._hint_method = next(filter(self._has, _HINT_METHODS), None)
        self._filters_columns = self._has("filter_nodes")
        self._scores_columns = self._has("score_nodes")
        self._normalizes_scores = self._has("normalize_score")
        self._small_scorings = 0
        self._default_rejection = Rejection(f"node(s) were rejected by {name}")

    def implements(self, method: str) -> bool:
        return self._has(method) or (method in COLUMN_METHODS and self._has(COLUMN_METHODS[method]))

    def dispatch(self, pod: Pod, shards: int, candidates: Sequence[int]) -> int | None:
        """Return the plugin's shard for the pod. If the plugin fails, return None, so that the pod is not lost."""

        def read(shard: Any) -> int | None:
            if shard is None:
                return None
            if not 0 <= shard < shards:
                raise ValueError(f"it returned {shard}, but the shards are numbered from 0 to {shards - 1}")
            if shard not in candidates:
                raise ValueError(f'shard {shard} has no profile "{pod.raw["spec"]["schedulerName"]}"')
            return int(shard)

        # Every shard asks its own instance of the plugin, so all must draw the same random numbers for one pod.
        random = self.handle.random
        state = random.getstate()
        random.seed(pod.uid)
        try:
            shard: int | None = self._call("dispatch", (numbers.Integral, np.bool_, NoneType), pod, shards, read=read)
            return shard
        except SchedulerError:
            return None
        finally:
            random.setstate(state)

    def pre_enqueue(self, pod: Pod) -> Rejection | None:
        try:
            rejection: Rejection | None = self._call("pre_enqueue", _REJECTION_OR_NONE, pod)
        except SchedulerError as error:
            return Rejection(str(error))
        return rejection

    def sort_key(self, pod: Pod, queued_at: float) -> Any:
        """Return the plugin's key for the pod. If the plugin fails, return a key that puts the pod last."""
        try:
            key = self._call("sort_key", (numbers.Real, tuple, str), pod, queued_at)
        except SchedulerError:
            return 1, queued_at
        return 0, copy_sort_key(key)

    def queueing_hint(self, pod: Pod, event: ClusterEvent) -> bool:
        if self._hint_method is None:
            return True
        try:
            return bool(self._call(self._hint_method, _ANYTHING, pod, self._copies.event(event)))
        except SchedulerError:
            return True

    def pre_filter(self, pod: Pod) -> Rejection | frozenset[str] | None:
        result = self._call("pre_filter", (*_REJECTION_OR_NONE, set, frozenset, list), pod)
        return result if isinstance(result, _REJECTION_OR_NONE) else frozenset(result)

    def filter(self, pod: Pod, nodes: Nodes) -> FilterResult | None:
        if self._filters_columns:
            read = partial(read_filter_result, count=len(nodes.rows), default_rejection=self._default_rejection)
            columns = NodeColumns(nodes, self._copies)
            filtered: FilterResult | None = self._call("filter_nodes", _ANYTHING, pod, columns, read=read)
            return filtered
        codes = np.zeros(len(nodes), np.int64)
        code_of: dict[Rejection, int] = {}
        # Skip the nodes that an earlier filter has rejected.
        positions = range(len(nodes)) if nodes.rejected is None else (~nodes.rejected).nonzero()[0].tolist()
        # This loop runs for every node, so it does the work of `_call` itself.
        pod_copy = self._copies.pod(pod)
        try:
            for position in positions:
                result = self._plugin.filter(pod_copy, NodeViewCopy(nodes, position, self._copies))
                if result is not None:
                    rejection = _check_result(result, _REJECTION_OR_NONE)
                    codes[position] = code_of.setdefault(rejection, len(code_of) + 1)
        except (Exception, SystemExit) as error:
            raise self._report_failure("filter", pod, error) from None
        return FilterResult(codes, lambda code: list(code_of)[code - 1])

    async def post_filter(self, pod: Pod, diagnosis: Diagnosis) -> Nomination:
        names = self.handle.cache.nodes.names
        # A Rejection is immutable, so it needs no copy.
        rejections = {names[row]: rejection for _, rejection, rows in diagnosis.rejected_nodes for row in rows}
        return Nomination(await self._call_async("post_filter", (str, NoneType), pod, rejections))

    def pre_score(self, pod: Pod, nodes: Nodes) -> None:
        self._call("pre_score", _ANYTHING, pod, self._copies.node_views(nodes))

    def score(self, pod: Pod, nodes: Nodes) -> Scores:
        scores = self._score_columns(pod, nodes) if self._scores_columns else self._score_each_node(pod, nodes)
        if self._small_scorings < SMALL_SCORINGS_TO_WARN:
            self._warn_of_small_scores(scores)
        return scores.astype(SMALL_SCORE)

    def select_host(self, pod: Pod, totals: dict[str, int]) -> str | None:
        def read(node: str | None) -> str | None:
            if node is not None and node not in totals:
                raise ValueError(f"it returned {node!r}, but must return None or the name of a node in totals")
            return None if node is None else str(node)

        node: str | None = self._call("select_host", (str, NoneType), pod, totals.copy(), read=read)
        return node

    def reserve(self, pod: Pod, node: str) -> Rejection | None:
        rejection: Rejection | None = self._call("reserve", _REJECTION_OR_NONE, pod, node)
        return rejection

    def unreserve(self, pod: Pod, node: str) -> None:
        with contextlib.suppress(SchedulerError):  # The error is in the trace, and the attempt has failed already.
            self._call("unreserve", _ANYTHING, pod, node)

    def permit(self, pod: Pod, node: str) -> Rejection | Wait | None:
        result: Rejection | Wait | None = self._call("permit", (Wait, *_REJECTION_OR_NONE), pod, node)
        return result

    async def pre_bind(self, pod: Pod, node: str) -> None:
        if rejection := await self._call_async("pre_bind", _REJECTION_OR_NONE, pod, node):
            raise SchedulerError(f'running PreBind plugin "{self.name}": {rejection.reason}')

    async def bind(self, pod: Pod, node: str) -> bool:
        return bool(await self._call_async("bind", (bool, NoneType), pod, node))

    async def post_bind(self, pod: Pod, node: str) -> None:
        with contextlib.suppress(SchedulerError):  # The error is in the trace, and the pod stays bound.
            await self._call_async("post_bind", _ANYTHING, pod, node)

    def _has(self, method: str) -> bool:
        return callable(getattr(self._plugin, method, None)) and method not in self.unused_methods

    def _node_state(self, node: NodeView) -> Any:
        return _check_result(self._plugin.node_state(node), _ANYTHING)

    def _score_each_node(self, pod: Pod, nodes: Nodes) -> Array:
        views = zip(nodes.names(), self._copies.node_views(nodes), strict=True)
        scores = {name: self._call("score", (numbers.Real,), pod, view) for name, view in views}
        return self._normalized(pod, nodes, scores, "score")

    def _score_columns(self, pod: Pod, nodes: Nodes) -> Array:
        read = partial(read_numbers, count=len(nodes)) if self._normalizes_scores else partial(read_scores, nodes=nodes)
        scores: Array = self._call("score_nodes", _ANYTHING, pod, NodeColumns(nodes, self._copies), read=read)
        if not self._normalizes_scores:
            return scores
        return self._normalized(pod, nodes, dict(zip(nodes.names(), scores.tolist(), strict=True)), "score_nodes")

    def _warn_of_small_scores(self, scores: Array) -> None:
        """Warn once if the plugin seems to score from 0 to 1. A single score above 1 shows that it does not."""
        if scores.max() > 1:
            self._small_scorings = SMALL_SCORINGS_TO_WARN
        elif scores.min() < scores.max() and (scores % 1).any():
            self._small_scorings += 1
            if self._small_scorings == SMALL_SCORINGS_TO_WARN and self.handle.cluster:
                self.handle.cluster.ctx.emit(PluginWarned(self.name, _SMALL_SCORES))

    def _normalized(self, pod: Pod, nodes: Nodes, scores: dict[str, Any], method: str) -> Array:
        """Pass the scores from `method` through `normalize_score`, if there is one, and check their range."""
        if self._normalizes_scores:
            scores = self._call("normalize_score", (dict,), pod, scores)
        names = nodes.names()
        for name in names:
            score = scores.get(name)
            if not isinstance(score, numbers.Real) or not 0 <= float(score) <= MAX_SCORE:
                raise self._report_failure(method, pod, score_out_of_range(name, score))
        return np.array([float(scores[name]) for name in names])

    def _call(
        self,
        method: str,
        result_types: tuple[type, ...],
        pod: Pod,
        *arguments: Any,
        read: Callable[[Any], Any] | None = None,
    ) -> Any:
        """Call the plugin's method with a copy of the pod. Raise SchedulerError if the method fails.

        `read` checks the result further, and converts it.
        """
        try:
            result = _check_result(getattr(self._plugin, method)(self._copies.pod(pod), *arguments), result_types)
            return read(result) if read else result
        except (Exception, SystemExit) as error:
            raise self._report_failure(method, pod, error) from None

    async def _call_async(self, method: str, result_types: tuple[type, ...], pod: Pod, *arguments: Any) -> Any:
        """Do the same as `_call`, for a method that may be async."""
        try:
            result = getattr(self._plugin, method)(self._copies.pod(pod), *arguments)
            if inspect.isawaitable(result):
                result = await result
            return _check_result(result, result_types)
        except SchedulerError:
            raise
        except (Exception, SystemExit) as error:
            raise self._report_failure(method, pod, error) from None

    def _report_failure(self, method: str, pod: Pod, error: BaseException) -> SchedulerError:
        """Record the plugin's error in the trace, and return the SchedulerError that fails the attempt."""
        details = format_plugin_traceback(error, self._source)
        if cluster := self.handle.cluster:
            cluster.ctx.emit(PluginFailed(pod.uid, self.name, method, details))
        point = _POINT_OF_METHOD.get(method, method)
        headline = f'running {point} plugin "{self.name}": {type(error).__name__}: {error}'
        return SchedulerError(f"{headline}\n{details}" if "\n" in details else headline)


def format_plugin_traceback(error: BaseException, plugin: PythonPlugin) -> str:
    """Return the traceback of an error in the plugin, without the lab's own frames at the top."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename in _ADAPTER_FILES:
        frames = frames.tb_next
    if plugin.source is not None:
        # Python finds a frame's text by file name, and a plugin file in another folder may have the same name.
        plugin_loader.register_source(plugin.module, plugin.source)
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()


def _check_result(result: Any, result_types: tuple[type, ...]) -> Any:
    """Return the result of a plugin's method, or raise TypeError if it has none of `result_types`."""
    if isinstance(result, CoroutineType):
        result.close()
        raise TypeError("this method cannot be async: only post_filter, pre_bind, bind and post_bind may wait")
    if not isinstance(result, result_types):
        names = [_TYPE_NAMES.get(result_type, result_type.__name__) for result_type in result_types]
        raise TypeError(f"it returned {result!r}, but must return {' or '.join(names)}")
    return result
