"""Configuration, and the three generations of extension."""

import json
import threading
import time
from collections import Counter
from http.server import ThreadingHTTPServer

import pytest
import yaml

from examples.extender import server
from kube_model.objects import with_metadata
from kube_model.trace import Attempted, PodBound
from schedlab.inputs.errors import InputError
from schedlab.scheduling.load import load_config
from schedlab.scheduling.policy import PREDICATES, PRIORITIES
from tests.lab import ROOT, Finished, apply, command, explained, node, pod, pool, priority_class, profiles, thing

ZONE = "topology.kubernetes.io/zone"


def profile_of(**plugins):
    return load_config(profiles({"plugins": plugins}), ROOT, str, []).config.profiles[0]


def named(*names, **weights):
    return [{"name": name} for name in names] + [{"name": name, "weight": weight} for name, weight in weights.items()]


def test_a_points_own_weight_beats_multi_points_which_beats_the_default():
    profile = profile_of(
        multiPoint={"enabled": named("TaintToleration", NodeAffinity=7, ImageLocality=4)},
        score={"enabled": named(ImageLocality=9)},
    )
    assert [
        profile.weights[name] for name in ("PodTopologySpread", "TaintToleration", "NodeAffinity", "ImageLocality")
    ] == [2, 1, 7, 9]


def test_naming_a_plugin_at_a_point_moves_it_first_and_a_star_clears_the_point():
    assert profile_of(filter={"enabled": named("NodePorts")}).plugins["filter"][:2] == [
        "NodePorts",
        "NodeUnschedulable",
    ]
    profile = profile_of(
        filter={"enabled": named("NodePorts"), "disabled": named("*")},
        multiPoint={"disabled": named("DefaultPreemption")},
    )
    assert (profile.plugins["filter"], profile.plugins["postFilter"]) == (["NodePorts"], [])


def with_args(name, **args):
    return profiles({"pluginConfig": [{"name": name, "args": args}]})


BAD = {
    "an old version": (
        {"apiVersion": "kubescheduler.config.k8s.io/v1beta2", "kind": "KubeSchedulerConfiguration"},
        "Did you mean",
    ),
    "a misspelt plugin": (
        profiles({"plugins": {"score": {"enabled": named("NodeResourceFit")}}}),
        '"NodeResourcesFit"',
    ),
    "a plugin at the wrong point": (
        profiles({"plugins": {"score": {"enabled": named("NodePorts")}}}),
        "does not serve score",
    ),
    "no binder": (profiles({"plugins": {"bind": {"disabled": named("*")}}}), "needs a bind plugin"),
    "a misspelt argument": (with_args("NodeResourcesFit", scoringStrategy={"type": "MostAlocated"}), '"MostAllocated"'),
    "a missing class": (
        profiles({"plugins": {"score": {"enabled": named("examples/plugins/plugins.py:Cheapst")}}}),
        '"Cheapest"',
    ),
    "a misspelt predicate": ({"kind": "Policy", "predicates": named("PodFitsResource")}, '"PodFitsResources"'),
    "a predicate without its argument": (
        {"kind": "Policy", "predicates": named("CheckServiceAffinity")},
        "serviceAffinity",
    ),
}


@pytest.mark.parametrize(("config", "advice"), BAD.values(), ids=BAD)
def test_bad_configurations(config, advice):
    with pytest.raises(InputError, match=advice):
        load_config(config, ROOT, str, [])


def test_plugin_arguments_take_effect():
    gpu = pod("p", containers=[{"name": "c", "resources": {"limits": {"example.com/gpu": 1}}}])
    assert explained(node("n"), gpu, config=with_args("NodeResourcesFit", ignoredResourceGroups=["example.com"]))[
        "feasible"
    ] == ["n"]
    term = {"matchExpressions": [{"key": "a", "operator": "Exists"}]}
    added = with_args(
        "NodeAffinity", addedAffinity={"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    )
    assert "scheduler-enforced node affinity" in explained(node("n"), pod("p"), config=added)["message"]
    hard = [{"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]
    config = with_args("PodTopologySpread", defaultingType="List", defaultConstraints=hard)
    assert explained(*ZONED, SERVICE, web("old", nodeName="a1"), web("p"), config=config)["feasible"] == ["b1"]


def test_a_configurations_rate_limit_and_backoff_apply_unless_the_experiment_has_its_own(lab):
    config, pods = profiles(clientConnection={"qps": 1, "burst": 1}), [apply(0, *(pod(name) for name in "abc"))]
    assert lab(nodes=[pool()], scheduler={"config": config}, timeline=pods)["binds.lastAtSeconds"] == pytest.approx(
        2, abs=0.05
    )
    assert lab(nodes=[pool()], scheduler={"config": config, "qps": 2}, timeline=pods)[
        "binds.lastAtSeconds"
    ] == pytest.approx(1, abs=0.05)
    slow = profiles(podInitialBackoffSeconds=5, podMaxBackoffSeconds=7)
    assert lab(duration=20, scheduler={"config": slow}, timeline=[apply(0, pod("p"))]).times(
        Attempted
    ) == pytest.approx([0, 6, 14], abs=0.01)


# A legacy Policy.


def web(name, **spec):
    return pod(name, labels={"app": "web"}, **spec)


def with_condition(kind, status):
    bad = node("bad")
    bad["status"]["conditions"] = [{"type": kind, "status": status}]
    return bad


def mounting(source, field, ids, **spec):
    return pod(f"p{ids[0]}", volumes=[{"name": f"v{each}", source: {field: str(each)}} for each in ids], **spec)


def claimed(**volume):
    """A pod with a claim that is bound to such a volume."""
    modes, labels = {"accessModes": ["ReadWriteOnce"]}, volume.pop("labels", None)
    spec = modes | {"resources": {"requests": {"storage": 1}}, "volumeName": "v"}
    return [
        thing("v1", "PersistentVolume", "v", labels, spec=modes | {"capacity": {"storage": 1}} | volume),
        thing("v1", "PersistentVolumeClaim", "c", annotations={"pv.kubernetes.io/bind-completed": "yes"}, spec=spec),
        pod("p", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "c"}}]),
    ]


def tainted(effect, name="bad"):
    return node(name, taints=[{"key": "a", "effect": effect}])


SERVICE = thing("v1", "Service", "web", spec={"selector": {"app": "web"}})
ZONED = [node(name, labels={ZONE: name[0]}) for name in ("a1", "a2", "b1")]
PORT = [{"name": "c", "ports": [{"containerPort": 80, "hostPort": 80}]}]
ON_GOOD = {
    "nodeSelectorTerms": [
        {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["good"]}]}
    ]
}
APART = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "web"}}}
NO_ROOM, NO_PORT = (
    [node("bad", 1), pod("p", 2)],
    [node("bad"), pod("old", containers=PORT, nodeName="bad"), pod("p", containers=PORT)],
)
CLOUD_DISKS = {
    "EBS": ("awsElasticBlockStore", "volumeID", 39),
    "GCEPD": ("gcePersistentDisk", "pdName", 16),
    "AzureDisk": ("azureDisk", "diskName", 16),
}
#: For each predicate, a cluster in which it alone turns down the node "bad".
TURNS_DOWN = {
    "GeneralPredicates": NO_ROOM,
    "PodFitsResources": NO_ROOM,
    "HostName": [node("bad"), pod("p", nodeName="good")],
    "PodFitsHostPorts": NO_PORT,
    "PodFitsPorts": NO_PORT,
    "MatchNodeSelector": [node("bad"), pod("p", nodeSelector={"ok": "yes"})],
    "NoDiskConflict": [
        node("bad"),
        with_metadata(mounting("gcePersistentDisk", "pdName", [1], nodeName="bad"), name="old"),
        mounting("gcePersistentDisk", "pdName", [1]),
    ],
    "PodToleratesNodeTaints": [tainted("NoSchedule"), pod("p")],
    "PodToleratesNodeNoExecuteTaints": [tainted("NoExecute"), tainted("NoSchedule", "good"), pod("p")],
    "CheckNodeUnschedulable": [node("bad", unschedulable=True), pod("p")],
    "CheckNodeCondition": [with_condition("Ready", "False"), pod("p")],
    **{
        f"CheckNode{kind}Pressure": [with_condition(f"{kind}Pressure", "True"), pod("p")]
        for kind in ("Memory", "PID", "Disk")
    },
    **{
        f"Max{name}VolumeCount": [
            node("bad"),
            mounting(source, field, range(limit), nodeName="bad"),
            mounting(source, field, [99]),
        ]
        for name, (source, field, limit) in CLOUD_DISKS.items()
    },
    "MaxCSIVolumeCountPred": [
        node("bad"),
        thing("storage.k8s.io/v1", "CSINode", "bad", spec={"drivers": [{"name": "d", "allocatable": {"count": 0}}]}),
        *claimed(csi={"driver": "d", "volumeHandle": "v"}),
    ],
    "CheckVolumeBinding": [node("bad"), *claimed(nodeAffinity={"required": ON_GOOD})],
    "NoVolumeZoneConflict": [node("bad", labels={ZONE: "b"}), *claimed(labels={ZONE: "a"})],
    "CheckNodeLabelPresence": [node("bad"), pod("p")],
    "CheckServiceAffinity": [node("bad", labels={ZONE: "b"}), SERVICE, web("first", nodeName="good"), web("p")],
    "EvenPodsSpread": [
        node("bad"),
        web("old", nodeName="bad"),
        web("p", topologySpreadConstraints=[APART | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]),
    ],
    "MatchInterPodAffinity": [
        node("bad"),
        web("old", nodeName="bad"),
        pod("p", affinity={"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [APART]}}),
    ],
}
ARGUMENTS = {
    "CheckNodeLabelPresence": {"labelsPresence": {"labels": ["ok"], "presence": True}},
    "CheckServiceAffinity": {"serviceAffinity": {"labels": [ZONE]}},
    "NodeLabel": {"labelPreference": {"label": "ok", "presence": True}},
    "ServiceAntiAffinity": {"serviceAntiAffinity": {"label": ZONE}},
    "RequestedToCapacityRatio": {
        "requestedToCapacityRatioArguments": {
            "shape": [{"utilization": 0, "score": 10}, {"utilization": 100, "score": 0}]
        }
    },
}
GOOD = node("good", labels={"ok": "yes", ZONE: "a"})


@pytest.mark.parametrize("name", PREDICATES)
def test_every_predicate(name):
    def feasible(*predicates):
        return explained(GOOD, *TURNS_DOWN[name], config={"kind": "Policy", "predicates": list(predicates)})["feasible"]

    assert feasible({"name": name, "argument": ARGUMENTS.get(name)}) == ["good"]
    assert feasible() == ["bad", "good"]


def test_memory_pressure_keeps_out_only_best_effort_pods():
    policy = {"kind": "Policy", "predicates": named("CheckNodeMemoryPressure")}
    assert explained(with_condition("MemoryPressure", "True"), pod("p", 1), config=policy)["feasible"] == ["bad"]


BUSY = [node("bad"), pod("old", 2, "4Gi", nodeName="bad"), pod("p", 1, "4Gi")]
PEER = [node("bad", labels={ZONE: "b"}), SERVICE, web("old", nodeName="bad"), web("p")]
AVOID = json.dumps({"preferAvoidPods": [{"podSignature": {"podController": {"kind": "ReplicaSet", "uid": "1"}}}]})
OWNER = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "rs", "uid": "1", "controller": True}
WITH_IMAGE = GOOD | {"status": GOOD["status"] | {"images": [{"names": ["app:1"], "sizeBytes": 2000 * 2**20}]}}
#: For each priority, a cluster and the scores of the nodes "good" and "bad".
SCORES = {
    "LeastRequested": (BUSY, 75, 37),
    "MostRequested": (BUSY, 25, 62),
    "RequestedToCapacityRatio": (BUSY, 75, 38),
    "BalancedResourceAllocation": (BUSY, 100, 87),
    "TaintToleration": ([tainted("PreferNoSchedule"), pod("p")], 100, 0),
    "NodeAffinity": (
        [
            node("bad"),
            pod(
                "p",
                affinity={
                    "nodeAffinity": {
                        "preferredDuringSchedulingIgnoredDuringExecution": [
                            {"weight": 8, "preference": ON_GOOD["nodeSelectorTerms"][0]}
                        ]
                    }
                },
            ),
        ],
        100,
        0,
    ),
    "InterPodAffinity": (
        [
            node("bad"),
            web("old", nodeName="bad"),
            pod(
                "p",
                affinity={
                    "podAntiAffinity": {
                        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 8, "podAffinityTerm": APART}]
                    }
                },
            ),
        ],
        100,
        0,
    ),
    "ImageLocality": ([WITH_IMAGE, node("bad"), pod("p")], 100, 0),
    "EvenPodsSpread": (PEER, 100, 66),
    "SelectorSpread": (
        [node("third", labels={ZONE: "a"}), web("near", nodeName="third"), web("other", nodeName="bad"), *PEER],
        66,
        0,
    ),
    "ServiceSpreading": (PEER, 100, 0),
    "ServiceAntiAffinity": (PEER, 100, 0),
    "NodePreferAvoidPods": (
        [
            with_metadata(node("bad"), annotations={"scheduler.alpha.kubernetes.io/preferAvoidPods": AVOID}),
            with_metadata(pod("p"), ownerReferences=[OWNER]),
        ],
        100,
        0,
    ),
    "NodeLabel": ([node("bad"), pod("p")], 100, 0),
    "Equal": (BUSY, 0, 0),
}


@pytest.mark.parametrize("name", PRIORITIES)
def test_every_priority(name):
    objects, good, bad = SCORES[name]
    policy = {
        "kind": "Policy",
        "priorities": [{"name": f"{name}Priority", "weight": 3, "argument": ARGUMENTS.get(name)}],
    }
    scores = explained(GOOD, *objects, config=policy)["scores"]
    assert [sum(scores.get(each, {}).values()) for each in ("good", "bad")] == [3 * good, 3 * bad]


def test_two_priorities_of_one_plugin_both_count():
    policy = {"kind": "Policy", "priorities": named(LeastRequestedPriority=1, MostRequestedPriority=2)}
    assert list(explained(GOOD, *BUSY, config=policy)["scores"]["good"].values()) == [75, 50]


# Extenders.


@pytest.fixture
def extender(monkeypatch):
    """The example server. Returns its address."""
    monkeypatch.setattr(server.Handler, "log_message", lambda *arguments: None)
    running = ThreadingHTTPServer(("127.0.0.1", 0), server.Handler)
    threading.Thread(target=running.serve_forever, args=[0.01]).start()
    yield f"http://127.0.0.1:{running.server_port}"
    running.shutdown()
    running.server_close()


def calling(url, **fields):
    return {"config": profiles(extenders=[{"urlPrefix": url, **fields}])}


@pytest.mark.parametrize("runtime", ["sim", "grpc"])
def test_the_example_extender(lab, extender, runtime):
    experiment = yaml.safe_load((ROOT / "examples/extender/experiment.yaml").read_text())
    run = lab(f"scheduler.config.extenders.0.urlPrefix={extender}", runtime=runtime, **experiment)
    assert [record.event.node for record in run.all(Attempted)[:8]] == ["fast-0"] * 8
    assert Counter(run.placement().values()) == {"fast-0": 8, "slow-0": 8, "slow-1": 8, None: 2}
    assert "2 node(s) were in maintenance, 3 Insufficient cpu" in run["pendingReasons"][0]["message"]


def test_an_extender_vets_victims(lab, extender):
    old = [
        pod("dear", 1, labels={"precious": ""}, nodeName="n-0"),
        pod("plain", 1, priorityClassName="mid", nodeName="n-1"),
    ]
    timeline = [
        apply(0, priority_class("mid", 5), priority_class("high", 9), *old),
        apply(5, pod("p", 1, priorityClassName="high")),
    ]
    assert lab(nodes=[pool(2)], timeline=timeline).placement()["p"] == "n-0"
    assert (
        lab(nodes=[pool(2)], scheduler=calling(extender, preemptVerb="preempt"), timeline=timeline).placement()["p"]
        == "n-1"
    )


def test_a_cache_capable_extender_gets_names_and_only_the_pods_that_it_manages(lab, extender, monkeypatch):
    asked = []
    monkeypatch.setitem(server.VERBS, "/filter", lambda request: asked.append(request) or {"nodenames": ["n-1"]})
    managed = [{"name": "example.com/licence", "ignoredByScheduler": True}]
    licensed = pod("p", containers=[{"name": "c", "resources": {"limits": {"example.com/licence": 1}}}])
    scheduler = calling(extender, filterVerb="filter", nodeCacheCapable=True, managedResources=managed) | {
        "extenderLatency": "3s"
    }
    run = lab(nodes=[pool(2)], scheduler=scheduler, timeline=[apply(0, licensed, pod("other"))])
    assert [(each["Pod"]["metadata"]["name"], each["NodeNames"], each["Nodes"]) for each in asked] == [
        ("p", ["n-0", "n-1"], None)
    ]
    assert (run.placement()["p"], round(run.times(PodBound, "p")[0])) == ("n-1", 3)


TROUBLE = {
    "no answer within 0.05s": lambda request: time.sleep(0.5),
    "out of order": lambda request: {"Error": "out of order"},
    "does not follow the protocol": lambda request: [],
    "was not asked about": lambda request: {"NodeNames": ["stranger"]},
}


@pytest.mark.parametrize("message", TROUBLE)
def test_a_failing_extender_fails_the_attempt_unless_it_is_ignorable(lab, extender, monkeypatch, message):
    monkeypatch.setitem(server.VERBS, "/filter", TROUBLE[message])

    def run(ignorable):
        scheduler = calling(
            extender, filterVerb="filter", httpTimeout="50ms" if "within" in message else "30s", ignorable=ignorable
        )
        return lab(duration=1.5, nodes=[pool()], scheduler=scheduler, timeline=[apply(0, pod("p"))])

    assert message in run(False).why_pending("p")
    assert run(True)["pods.running"] == 1


# Python plugins.


@pytest.mark.parametrize("runtime", ["sim", "grpc", "ray"])
def test_the_example_plugins_on_every_runtime(tmp_path, runtime):
    done = command(
        "run",
        ROOT / "examples/plugins/experiment.yaml",
        f"--runtime={runtime}",
        "--set=speed=2",
        "--out=out",
        cwd=tmp_path,
    )
    assert done.returncode == 0, done.stderr
    run = Finished(tmp_path / "out")
    assert set(run.placement("red").values()) == {"cheap-0", "cheap-1"}
    assert all(name.startswith("dear") for name in run.placement("blue").values())
    if runtime == "sim":
        command("run", "out", "--out=again", cwd=tmp_path)
        assert Finished(tmp_path / "again")["digest"] == run["digest"]


EVERY_POINT = """
import asyncio, pathlib
from schedlab import Rejection

class Spy:
    def __init__(self, handle, log):
        self.handle, self.log, self.tries = handle, pathlib.Path(log), 0
    def note(self, point):
        self.log.write_text(self.log.read_text() + f" {point}")
    def pre_enqueue(self, pod): self.note("pre_enqueue")
    def sort_key(self, pod, queued_at): self.note("sort_key"); return 0
    def pre_filter(self, pod): self.note("pre_filter"); self.tries += 1
    def filter(self, pod, node): return Rejection("not yet") if self.tries == 1 else None
    def post_filter(self, pod, rejections): self.note(f"post_filter:{len(rejections)}"); self.handle.activate(pod)
    def pre_score(self, pod, nodes): self.note(f"pre_score:{len(nodes)}")
    def score(self, pod, node): return 100 * (node.name == "n-1")
    def reserve(self, pod, node): self.note(f"reserve:{node}")
    def permit(self, pod, node): self.note("permit")
    async def pre_bind(self, pod, node):
        await asyncio.sleep(5)
        return Rejection("once more") if self.tries == 2 else None
    def unreserve(self, pod, node): self.note("unreserve")
    async def bind(self, pod, node): self.note("bind"); await self.handle.bind(pod, node); return True
    def post_bind(self, pod, node): self.note("post_bind")
"""


def enabling(name, **args):
    return {
        "config": profiles(
            {"plugins": {"multiPoint": {"enabled": named(name)}}, "pluginConfig": [{"name": name, "args": args}]}
        )
    }


def test_a_plugin_at_every_extension_point(lab, tmp_path):
    (tmp_path / "spy.py").write_text(EVERY_POINT)
    (log := tmp_path / "log").touch()
    run = lab(nodes=[pool(2)], scheduler=enabling("spy.py:Spy", log=str(log)), timeline=[apply(0, pod("p"))])
    start, chosen = "pre_enqueue sort_key", "pre_filter pre_score:2 reserve:n-1 permit"
    assert (
        log.read_text()
        == f" {start} pre_filter post_filter:2 {start} {chosen} unreserve {start} sort_key {chosen} bind post_bind"
    )
    assert run.times(PodBound) == pytest.approx([12], abs=0.05)


@pytest.mark.parametrize(
    "method", ["pre_enqueue", "pre_filter", "filter", "score", "reserve", "permit", "pre_bind", "bind"]
)
def test_a_plugin_that_raises_fails_that_attempt_and_not_the_run(lab, tmp_path, method):
    body = (
        f"class Flaky:\n    def {method}(self, pod, "
        f"*rest):\n        pod.labels['team']\n        return {0 if method == 'score' else None}\n"
    )
    (tmp_path / "flaky.py").write_text(body)
    run = lab(
        nodes=[pool(2)],
        scheduler=enabling("flaky.py:Flaky"),
        timeline=[apply(0, pod("bad"), pod("good", labels={"team": "a"}))],
    )
    assert (run["endedBy"], run["pods.running"], run["cache.assumed"] - run["cache.forgotten"]) == ("quiet", 1, 1)
    [error] = run["pluginErrors"]
    assert (error["plugin"], error["method"]) == ("Flaky", method)
    assert error["traceback"].splitlines()[1:3] == [f'  File "flaky.py", line 3, in {method}', "    pod.labels['team']"]
    assert "plugin \"Flaky\": KeyError: 'team'" in run["pendingReasons"][0]["message"]


def test_a_traceback_shows_the_right_file_when_two_plugin_files_have_one_name(lab, tmp_path):
    for folder, statement in (("first", "raise KeyError('first')"), ("second", "return None")):
        (tmp_path / folder).mkdir()
        source = f"class {folder.title()}:\n    def filter(self, pod, node):\n        {statement}\n"
        (tmp_path / folder / "rules.py").write_text(source)
    enabled = named("first/rules.py:First", "second/rules.py:Second")
    config = profiles({"plugins": {"multiPoint": {"enabled": enabled}}})
    run = lab(duration=1, nodes=[pool()], scheduler={"config": config}, timeline=[apply(0, pod("p"))])
    [error] = run["pluginErrors"]
    assert error["traceback"].splitlines()[1:3] == [
        '  File "rules.py", line 3, in filter',
        "    raise KeyError('first')",
    ]


@pytest.mark.parametrize(
    ("method", "value", "complaint"),
    [("filter", "True", "must return Rejection or None"), ("score", "101", "from 0 to 100")],
)
def test_a_wrong_result_is_named(tmp_path, method, value, complaint):
    (tmp_path / "odd.py").write_text(f"class Odd:\n    def {method}(self, pod, node): return {value}")
    assert (
        complaint
        in explained(node("a"), node("b"), pod("p"), config=enabling("odd.py:Odd")["config"], folder=tmp_path)[
            "message"
        ]
    )


@pytest.mark.parametrize("method", ["queueing_hint", "hint"])
def test_a_queueing_hint_decides_which_event_gives_another_attempt(lab, tmp_path, method):
    (tmp_path / "picky.py").write_text(
        "from schedlab import Rejection\n"
        "class Picky:\n"
        "    def filter(self, pod, node): return Rejection('node(s) were not wanted')\n"
        f"    def {method}(self, pod, event): return event.old is None and event.new.name == 'wanted'\n"
    )
    timeline = [apply(0, pod("p")), apply(5, node("other")), apply(10, node("wanted"))]
    run = lab(duration=12, nodes=[pool()], scheduler=enabling("picky.py:Picky"), timeline=timeline)
    assert run.times(Attempted) == pytest.approx([0, 10], abs=0.1)


def test_a_plugin_by_entry_point(lab, tmp_path, monkeypatch):
    (info := tmp_path / "mine-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[schedlab.plugins]\nThrifty = examples.plugins.plugins:Cheapest\n")
    monkeypatch.syspath_prepend(tmp_path)
    nodes = [node(name, labels={"price": price}) for name, price in (("a", "1"), ("b", "4"))]
    assert explained(*nodes, pod("p"), config=enabling("Thrifty")["config"])["scores"]["a"]["Thrifty"] == 75
