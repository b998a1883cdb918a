"""A user's plugin gets copies, so nothing that it changes reaches the scheduler, the store or a later run."""

import json
import textwrap

import pytest

from kube_model.pod import Pod
from scheduler_shard.framework.plugin_copies import PluginCopies
from tests.lab import apply, command, explained, node, pod, pool, profiles, run_experiment

#: This plugin has every method. It offers each object that it gets to `visit`, which spoils the one named `target`.
#: Its decisions never depend on what it has spoiled, so with no target it is harmless and decides the same.
SPOILER = """
import pathlib
from schedlab import Rejection, Wait

def spoil(value):
    if isinstance(value, dict):
        for item in value.values():
            spoil(item)
        value.update(dict.fromkeys(value, 10**15), spoiled=10**15)
    elif isinstance(value, list):
        for item in value:
            spoil(item)
        value.clear()
    elif isinstance(value, tuple):
        for item in value:
            spoil(item)
    elif type(value).__module__.startswith(("kube_model", "scheduler_shard")) and not isinstance(value, Rejection):
        names = [name for name in dir(value) if not name.startswith("_")]
        attributes = {name: getattr(value, name, None) for name in names if not is_computed(value, name)}
        for name, attribute in attributes.items():
            spoil(attribute)
            setattr(value, name, "spoiled")

def is_computed(value, name):
    member = getattr(type(value), name, None)
    return isinstance(member, property) or callable(member)

class Spoiler:
    def __init__(self, handle, target, marker, options):
        self.handle, self.target, self.marker = handle, target, pathlib.Path(marker)
        self.names, self.spoiled = {}, []
        self.wait_seconds = options["wait"][0]
        self.visit("args", options)

    def visit(self, place, value):
        wanted, _, attribute = self.target.partition(":")
        if place != wanted or value is None or any(value is done for done in self.spoiled):
            return
        self.spoiled.append(value)
        spoil(getattr(value, attribute) if attribute else value)
        self.marker.touch()

    def see(self, pod):
        name = self.names.setdefault(pod, pod.name)
        self.visit("pod", pod)
        return name

    def see_node(self, place, node):
        for placed in node.pods:
            self.names.setdefault(placed, placed.name)
            self.visit(f"{place}.pods", placed)
        self.visit(place, node)

    def pre_enqueue(self, pod):
        self.see(pod)

    def sort_key(self, pod, queued_at):
        self.see(pod)
        return queued_at

    def pre_filter(self, pod):
        self.see(pod)
        for node in self.handle.nodes():
            self.see_node("handle.nodes", node)

    def filter(self, pod, node):
        self.see_node("node", node)
        if self.see(pod) == "unwanted":
            return Rejection("node(s) were not wanted")

    def post_filter(self, pod, rejections):
        self.see(pod)
        self.visit("rejections", rejections)

    def hint(self, pod, event):
        self.see(pod)
        for side in ("old", "new"):
            changed = getattr(event, side)
            if changed is not None:
                self.names.setdefault(changed, changed.name)
            self.visit(f"event.{event.kind}.{side}", changed)
        return True

    def pre_score(self, pod, nodes):
        self.see(pod)
        self.visit("nodes", nodes)

    def score(self, pod, node):
        self.see_node("scored", node)
        return 0

    def normalize_score(self, pod, scores):
        result = dict(scores)
        self.visit("scores", scores)
        return result

    def reserve(self, pod, node):
        self.see(pod)

    def unreserve(self, pod, node):
        self.see(pod)

    def permit(self, pod, node):
        name = self.see(pod)
        for waiting in self.handle.waiting_pods():
            self.visit("waiting", waiting)
            if name == "b":
                self.handle.allow(waiting)
            else:
                self.handle.reject(waiting, "it waited for the wrong pod")
        if name in ("a", "c"):
            return Wait(self.wait_seconds)

    def pre_bind(self, pod, node):
        self.see(pod)

    async def bind(self, pod, node):
        self.see(pod)
        if self.target == "bind":
            pod.labels = {"resourcepolicy.schedlab/subset": "forged"}
            pod.annotations = {"forged": "true"}
            pod.key = "default/unwanted"
            self.marker.touch()
        await self.handle.bind(pod, node)
        return True

    def post_bind(self, pod, node):
        if self.see(pod) == "d":
            for known, name in list(self.names.items()):
                if name == "unwanted":
                    self.visit("activated", known)
                    self.handle.activate(known)
"""

POD_PARTS = ["", ":labels", ":annotations", ":requests", ":raw", ":spec", ":controller"]
NODE_PARTS = ["", ":labels", ":taints", ":allocatable", ":requested", ":pods", ":raw"]
CYCLE_TARGETS = [
    "args",
    *(f"pod{part}" for part in POD_PARTS),
    *(f"node{part}" for part in NODE_PARTS),
    "node.pods",
    "node.pods:requests",
    "handle.nodes",
    "handle.nodes.pods",
    "scored",
    "nodes",
    "scores",
]
TARGETS = [
    *CYCLE_TARGETS,
    *(f"event.{kind}.{side}" for kind in ("Node", "Pod", "Self") for side in ("old", "new")),
    "event.Node.new:allocatable",
    "event.Pod.old:requests",
    "rejections",
    "waiting",
    "bind",
    "activated",
]


def enabling(*names, **args):
    enabled = [{"name": name} for name in names]
    arguments = [{"name": name, "args": args} for name in names]
    return profiles({"plugins": {"multiPoint": {"enabled": enabled}}, "pluginConfig": arguments})


def spoiler_config(folder, target):
    (folder / "spoiler.py").write_text(SPOILER)
    return enabling("spoiler.py:Spoiler", target=target, marker=str(folder / "spoiled"), options={"wait": [3]})


def web(name, **spec):
    return pod(name, "100m", labels={"app": "web"}, annotations={"team": "shop"}, **spec)


def run_spoiler(folder, target):
    """Return the digest and the final objects of a run that reaches every method of the plugin."""
    taints = [{"key": "old", "effect": "PreferNoSchedule"}]
    timeline = [
        apply(0, node("n-0", taints=taints), node("n-1")),
        apply(1, web("a"), web("b"), web("c"), web("d"), web("unwanted")),
        {"at": 5, "load": {"name": "owned", "replicas": 2, "requests": {"cpu": "100m"}}},
        apply(10, node("n-2")),
        apply(15, node("n-1", labels={"changed": "true"})),
        apply(20, pod("unwanted", "100m", labels={"app": "changed"})),
        apply(25, web("e", nodeSelector={"changed": "true"})),
    ]
    out = folder / f"out-{len(list(folder.glob('out-*')))}"
    run = run_experiment(
        folder, out, duration=30, scheduler={"config": spoiler_config(folder, target)}, timeline=timeline
    )
    assert run["pluginErrors"] == []
    return run["digest"], (out / "objects.json").read_text()


@pytest.fixture(scope="module")
def harmless(tmp_path_factory):
    return run_spoiler(tmp_path_factory.mktemp("harmless"), target="")


@pytest.mark.parametrize("target", TARGETS)
def test_spoiling_changes_neither_this_run_nor_the_next(tmp_path, harmless, target):
    spoiled = run_spoiler(tmp_path, target)
    later = run_spoiler(tmp_path, target="")
    assert (tmp_path / "spoiled").exists(), "the plugin never got the target"
    assert spoiled == harmless
    assert later == harmless


CLUSTER = [node("n-0"), node("n-1"), node("small", "50m"), web("placed", nodeName="n-0"), web("p")]


@pytest.mark.parametrize("target", CYCLE_TARGETS)
def test_spoiling_changes_neither_this_explanation_nor_the_next(tmp_path, target):
    def explain(target):
        return explained(*json.loads(json.dumps(CLUSTER)), config=spoiler_config(tmp_path, target), folder=tmp_path)

    expected = explain("")
    spoiled = explain(target)
    later = explain("")
    assert (tmp_path / "spoiled").exists(), "the plugin never got the target"
    assert spoiled == expected
    assert later == expected


def test_spoiling_does_not_change_the_output_of_the_explain_command(tmp_path):
    (tmp_path / "objects.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": CLUSTER}))

    def explain(target):
        (tmp_path / "config.json").write_text(json.dumps(spoiler_config(tmp_path, target)))
        done = command("explain", "-f", "objects.json", "--config", "config.json", cwd=tmp_path)
        assert done.stderr == ""
        return done.stdout

    assert explain("pod") == explain("")
    assert (tmp_path / "spoiled").exists(), "the plugin never got the target"


@pytest.fixture
def run_plugin(lab, tmp_path):
    """Return a function that runs a timeline on two nodes, with the class `Mine` of the given source."""

    def run(source, *timeline, **experiment):
        (tmp_path / "mine.py").write_text(textwrap.dedent(source))
        scheduler = {"config": enabling("mine.py:Mine")}
        return lab(nodes=[pool(2)], scheduler=scheduler, timeline=list(timeline), **experiment)

    return run


def test_changing_a_returned_sort_key_does_not_reorder_the_queue(run_plugin):
    source = """
        class Mine:
            keys, order = [], []
            def sort_key(self, pod, queued_at):
                self.keys.append([pod.name])
                return (self.keys[-1],)
            def pre_filter(self, pod):
                for key in self.keys:
                    key[0] = chr(1000 - ord(key[0]))
                self.keys.clear()
                self.order.append(pod.name)
                assert self.order == sorted(self.order)
    """
    assert run_plugin(source, apply(0, *map(pod, "abcdefgh")))["pluginErrors"] == []


def test_a_sort_key_may_hold_objects_that_cannot_be_copied(run_plugin):
    source = """
        import functools
        SAME = object()
        class Mine:
            def sort_key(self, pod, queued_at):
                return SAME, functools.cmp_to_key(lambda left, right: ord(left) - ord(right))(pod.name)
    """
    assert run_plugin(source, apply(0, *map(pod, "abcd")))["pods.running"] == 4


def test_changing_a_returned_set_of_names_does_not_change_the_search(lab, tmp_path):
    source = """
        from allowed import NAMES
        class First:
            def pre_filter(self, pod):
                return NAMES
        class Second:
            def pre_filter(self, pod):
                NAMES.clear()
    """
    (tmp_path / "allowed.py").write_text('NAMES = {"n-1"}')
    (tmp_path / "two.py").write_text(textwrap.dedent(source))
    scheduler = {"config": enabling("two.py:First", "two.py:Second")}
    assert lab(nodes=[pool(2)], scheduler=scheduler, timeline=[apply(0, pod("p"))]).placement() == {"p": "n-1"}


def test_a_pod_that_the_plugin_built_is_bound_as_the_scheduler_knows_it(run_plugin):
    source = """
        import copy, schedlab
        class Mine:
            def __init__(self, handle):
                self.handle = handle
            async def bind(self, pod, node):
                raw = copy.deepcopy(pod.raw)
                raw["metadata"]["labels"] = {"resourcepolicy.schedlab/subset": "forged"}
                await self.handle.bind(schedlab.Pod(raw), node)
                return True
    """
    run = run_plugin(source, apply(0, pod("p", labels={"app": "web"})))
    assert run["pods.running"] == 1
    assert run.objects("Pod")["p"]["metadata"]["labels"] == {"app": "web"}


def test_a_pod_is_one_object_that_keeps_its_changes_throughout_an_attempt(run_plugin):
    source = """
        import copy, pickle
        from schedlab import Pod, Wait
        class Mine:
            def __init__(self, handle):
                self.handle, self.ids = handle, {}
            def pre_filter(self, pod):
                self.ids[pod.name] = id(pod)
                pod.raw["spec"].setdefault("note", pod.name)
                for duplicate in (copy.copy(pod), copy.deepcopy(pod), pickle.loads(pickle.dumps(pod))):
                    assert duplicate.raw == pod.raw
            def check(self, pod, *rest):
                assert isinstance(pod, Pod)
                assert type(pod.raw) is dict
                assert id(pod) == self.ids[pod.name]
                assert pod.raw["spec"]["note"] == pod.name
            filter = pre_score = reserve = unreserve = pre_bind = bind = post_bind = check
            def permit(self, pod, node):
                assert any(pod is placed for view in self.handle.nodes() for placed in view.pods)
                for waiting in self.handle.waiting_pods():
                    self.check(waiting)
                    self.handle.allow(waiting)
                return Wait(10) if pod.name == "a" else None
    """
    run = run_plugin(source, apply(0, pod("a"), pod("b")))
    assert run["pluginErrors"] == []
    assert run["pods.running"] == 2


def test_the_copies_of_finished_pods_are_freed(run_plugin):
    source = """
        import weakref
        class Mine:
            copies = weakref.WeakSet()
            def filter(self, pod, node):
                self.copies.update([pod, *node.pods])
                assert len(self.copies) < 100
    """
    steps = []
    for index in range(200):
        steps.append(apply(3 * index, pod(f"p-{index}", terminationGracePeriodSeconds=0)))
        steps.append({"at": 3 * index + 4, "delete": {"kind": "Pod", "name": f"p-{index}"}})
    assert run_plugin(source, *steps)["pluginErrors"] == []


def test_one_plugin_does_not_see_the_changes_of_another(lab, tmp_path):
    source = """
        class First:
            def filter(self, pod, node):
                assert "seen" not in node.labels
                node.labels["seen"] = "true"
            def pre_filter(self, pod):
                assert "seen" not in pod.labels
                pod.labels["seen"] = "true"
        class Second(First):
            pass
    """
    (tmp_path / "two.py").write_text(textwrap.dedent(source))
    scheduler = {"config": enabling("two.py:First", "two.py:Second")}
    run = lab(nodes=[pool()], scheduler=scheduler, timeline=[apply(0, pod("p", labels={"app": "web"}))])
    assert run["pluginErrors"] == []


@pytest.mark.parametrize(("argument", "class_name"), [("pod", "Pod"), ("node", "NodeView")])
def test_an_error_names_the_documented_class(run_plugin, argument, class_name):
    source = f"""
        class Mine:
            def filter(self, pod, node):
                {argument}.missing
    """
    [error] = run_plugin(source, apply(0, pod("p")), duration=1)["pluginErrors"]
    assert error["traceback"].endswith(f"AttributeError: '{class_name}' object has no attribute 'missing'")


def test_a_copy_of_a_pod_for_a_plugin_has_every_field():
    metadata = {"name": "p", "namespace": "default", "uid": "u", "labels": {"app": "web"}}
    pod = Pod({"metadata": metadata, "spec": {"containers": [{"name": "a"}]}, "status": {"phase": "Pending"}})
    copied = PluginCopies(None, None)._copy_pod(pod)
    for field in set(Pod.__slots__) - {"spec"}:
        assert getattr(copied, field) == getattr(pod, field)
        assert not isinstance(getattr(pod, field), dict) or getattr(copied, field) is not getattr(pod, field)
