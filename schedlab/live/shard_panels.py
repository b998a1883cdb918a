"""Builds the tables with which the live view shows the inside of the shards."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from kube_model.objects import Obj, short_name
from kube_model.quantity import format_for_people
from schedlab.analysis.attempt_tables import attempt_tables
from schedlab.analysis.cache_comparison import CacheComparison
from schedlab.analysis.history import History
from schedlab.analysis.panel import BAD, WARNING, Panel, Row
from schedlab.sentences import counted, resource_title, some_of
from schedlab.session import Session
from schedlab.stepping.events import is_conflict
from schedlab.stepping.inspector import QUEUES, ShardInspector
from schedlab_actors.messages import AnyRecord

MAX_ROWS = 8
MAX_SHARDS = 16
MAX_NODE_CHOICES = 500


class ShardPanels:
    def __init__(self, session: Session, inspector: ShardInspector, history: History) -> None:
        self._session = session
        self._inspector = inspector
        self._history = history

    def as_json(self, query: Mapping[str, str], latest_events: Sequence[AnyRecord]) -> Obj:
        """Show the `shard` and the `node` of the query, or else those of the latest event that has one."""
        if reason := self._why_hidden():
            return {"whyHidden": reason}
        names = [f"scheduler/{index}" for index in range(self._session.experiment.scheduler.shards)]
        candidates = [query.get("shard"), *map(self._shard_of, latest_events), names[0]]
        chosen = names.index(next(name for name in candidates if name in names))
        views = {index: self._inspector.shard(index) for index in sorted({*range(len(names))[:MAX_SHARDS], chosen})}
        stale = {index: self._inspector.stale_nodes(index) for index in views}

        nodes = dict.fromkeys([*stale[chosen], *self._session.state.nodes])
        node = next(
            (name for name in (query.get("node"), *map(self._node_of, latest_events), *nodes) if name in nodes), ""
        )
        return {
            "shards": names,
            "shard": names[chosen],
            "nodes": list(self._session.state.nodes)[:MAX_NODE_CHOICES],
            "beliefs": [self._beliefs(node, views), *self._conflict(latest_events)] if node else [],
            "overview": _overview(views, stale, len(names)),
            "queues": list(_queues(views[chosen])),
            "decision": list(self._decision(chosen, views[chosen]["lastDecision"])),
        }

    def _why_hidden(self) -> str:
        experiment = self._session.experiment
        if experiment.scheduler.real or not experiment.scheduler.shards:
            return "The scheduler of this run is not the lab's own, so the lab cannot look into it."
        if experiment.runtime != "sim":
            return (
                f"On {experiment.runtime}, each shard is a separate process, so this page cannot look into it. "
                "A pod's story shows what its shard believed."
            )
        return ""

    def _shard_of(self, record: AnyRecord) -> str:
        if record.actor.startswith("scheduler/"):
            return record.actor
        pod = self._history.pods.get(record.event.uid)
        return pod.last_attempt.actor if pod and pod.last_attempt else ""

    def _node_of(self, record: AnyRecord) -> str:
        if record.actor.startswith("node/"):
            return record.actor.removeprefix("node/")
        pod = self._history.pods.get(record.event.uid)
        return getattr(record.event, "node", "") or (pod.last_attempt.event.node if pod and pod.last_attempt else "")

    def _beliefs(self, name: str, views: Mapping[int, Obj]) -> Panel:
        """Compare each shard's cache of a node with the API server."""
        true = self._inspector.true_node(name)
        believed = {index: self._inspector.believed_node(index, name) for index in views}
        used = [
            resource for node in (true, *believed.values()) if node for resource, n in node["requested"].items() if n
        ]
        resources = [resource for resource in dict.fromkeys(["cpu", "memory", *used]) if resource != "pods"]

        def amounts(node: Obj | None) -> list[str]:
            if node is None:
                return ["-"] * (1 + len(resources))
            return [f"{len(node['pods']):,}", *(_free_text(node, resource) for resource in resources)]

        is_overbooked = true is not None and any(_free(true, resource) < 0 for resource in true["requested"])
        rows = [Row(["The API server", *amounts(true), _facts(true, is_overbooked)], BAD if is_overbooked else "")]
        for index, node in believed.items():
            errors = ["is down"] if views[index]["state"] == "down" else list(_wrong_beliefs(node, true))
            assumes = [f"assumes {_pods(node['assumed'])}"] if node and node["assumed"] else []
            text = "; ".join([*assumes, *errors]) or "agrees"
            rows.append(Row([views[index]["name"], *amounts(node), text], WARNING if errors else ""))
        headings = ["Who", "Pods", *(f"Free {resource_title(resource)}" for resource in resources), "What it believes"]
        return Panel(f"The node {name} now", headings=headings, rows=rows)

    def _conflict(self, latest_events: Sequence[AnyRecord]) -> Iterator[Panel]:
        """If the latest event is a conflict, show what its shard believed when it chose the node."""
        if not latest_events or not is_conflict(latest_events[0]):
            return
        pod = self._history.pods.get(latest_events[0].event.uid)
        attempt = pod.conflicts[-1].attempt if pod and pod.conflicts else None
        if pod and attempt and self._history.can_explain(attempt):
            comparison = CacheComparison(self._history, attempt)
            choice = f"At {attempt.at:.3f}s, {attempt.actor} chose {attempt.event.node} for {pod.name}"
            yield Panel("Why this conflict happened", f"{choice}. The cause: {comparison.conflict_cause()}.")
            yield from comparison.panels()

    def _decision(self, index: int, decision: Obj | None) -> Iterator[Panel]:
        if decision is None:
            yield Panel("Last decision", "This shard has made no attempt since it started.")
            return
        outcome = f"It chose {decision['node']}." if decision["node"] else f"It failed: {decision['message']}"
        attempt = f"attempt {decision['attempt']} for {short_name(decision['pod'])}"
        yield Panel("Last decision", f"At {decision['at']:.3f}s, {attempt}. {outcome}")
        if details := self._inspector.last_details(index):
            yield from attempt_tables(details)
        elif self._session.plan.why_clock_is_fixed:
            yield Panel("Filter and score", "Only a run that can be paused keeps these tables.")


def _overview(views: Mapping[int, Obj], stale: Mapping[int, list[str]], shard_count: int) -> Panel:
    rows = []
    for index, view in views.items():
        counts = (len(pods) for pods in (*view["queues"].values(), view["assumed"], view["bindsInFlight"]))
        behind_on = "it has no cache" if view["state"] == "down" else some_of(stale[index]) or "none"
        cells = [view["name"], view["state"], *(f"{count:,}" for count in counts), behind_on]
        rows.append(Row(cells, WARNING if view["state"] in ("down", "paused") else ""))
    headings = [
        "Shard",
        "State",
        *map(str.capitalize, QUEUES),
        "Assumed",
        "Binds in flight",
        "Nodes that it is behind on",
    ]
    text = f"{len(views)} of {shard_count} shards are listed." if len(views) < shard_count else ""
    return Panel("All shards", text, headings, rows)


def _queues(view: Obj) -> Iterator[Panel]:
    for queue, pods in view["queues"].items():
        cells = ([str(pod["attempts"]), _time(pod["until"]), pod["why"]] for pod in pods)
        yield _pod_panel(f"The {queue} queue", ["Attempts", "Until", "Why it waits"], pods, cells)
    assumed, binds = view["assumed"], view["bindsInFlight"]
    yield _pod_panel("Assumed", ["Node", "Stage"], assumed, ([pod["node"], pod["stage"]] for pod in assumed))
    yield _pod_panel("Binds in flight", ["Node", "Sent"], binds, ([pod["node"], _time(pod["sentAt"])] for pod in binds))


def _pod_panel(title: str, headings: list[str], pods: list[Obj], cells: Iterable[list[str]]) -> Panel:
    rows = [
        Row([short_name(pod["pod"]), *rest], uid=pod["uid"]) for pod, rest in zip(pods[:MAX_ROWS], cells, strict=False)
    ]
    text = f"The first {MAX_ROWS} are listed." if len(pods) > MAX_ROWS else ""
    return Panel(f"{title}: {counted(len(pods), 'pod')}", text, ["Pod", *headings], rows, link_column=0)


def _time(seconds: float | None) -> str:
    return "-" if seconds is None else f"{seconds:.3f}s"


def _free(node: Obj, resource: str) -> int:
    return int(node["allocatable"].get(resource, 0) - node["requested"].get(resource, 0))


def _free_text(node: Obj, resource: str) -> str:
    free = _free(node, resource)
    return ("-" if free < 0 else "") + format_for_people(resource, abs(free))


def _pods(keys: Iterable[str]) -> str:
    names = [short_name(key) for key in keys]
    return f"the pod{'s' if len(names) > 1 else ''} {some_of(names)}" if names else "no pod"


def _facts(node: Obj | None, is_overbooked: bool) -> str:
    if node is None:
        return "has no such node"
    facts = [f"has {_pods(node['pods'])}", *(f"the node has the taint {taint}" for taint in node["taints"])]
    if not node["ready"]:
        facts.append("the node is not Ready")
    if is_overbooked:
        facts.append("the node is overbooked")
    return "; ".join(facts)


def _wrong_beliefs(believed: Obj | None, true: Obj | None) -> Iterator[str]:
    if believed is None or true is None:
        if believed or true:
            yield "has not seen the node" if true else "has not seen that the node is gone"
        return
    if unknown := [pod for pod in true["pods"] if pod not in believed["pods"]]:
        yield f"does not know of {_pods(unknown)}"
    if gone := [pod for pod in believed["pods"] if pod not in true["pods"] and pod not in believed["assumed"]]:
        yield f"still counts {_pods(gone)}"
    if believed["ready"] != true["ready"]:
        yield f"believes that the node is {'Ready' if believed['ready'] else 'not Ready'}"
    yield from (f"has not seen the taint {taint}" for taint in true["taints"] if taint not in believed["taints"])
    yield from (f"still sees the taint {taint}" for taint in believed["taints"] if taint not in true["taints"])
