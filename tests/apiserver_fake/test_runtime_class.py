"""The expected pods and messages are those of kube-apiserver 1.34.3."""

import pytest

from apiserver_fake.runtime_class import with_runtime_class
from kube_model.api import ApiError
from kube_model.schemas import validate
from schedlab.explain.questions import pod_named
from schedlab.inputs.errors import InputError
from tests.lab import apply, explained, node, pod, pod_spec, pool, snapshot, thing, workload


def runtime_class(name="vm", **body):
    return thing("node.k8s.io/v1", "RuntimeClass", name, **{"handler": "vm"} | body)


SANDBOX = {"key": "sandbox", "operator": "Exists"}
VM = runtime_class(
    overhead={"podFixed": {"cpu": "1"}}, scheduling={"nodeSelector": {"sandbox": "vm"}, "tolerations": [SANDBOX]}
)
NO_CLASS_OVERHEAD = "pod rejected: Pod Overhead set without corresponding RuntimeClass defined Overhead"
REFUSALS = {
    "the class must exist": ({"runtimeClassName": "no"}, 'pod rejected: RuntimeClass "no" not found'),
    "an overhead must be the class's": (
        {"runtimeClassName": "vm", "overhead": {"cpu": "2"}},
        "pod rejected: Pod's Overhead doesn't match RuntimeClass's defined Overhead",
    ),
    "an overhead needs a class that has one": (
        {"runtimeClassName": "plain", "overhead": {"cpu": "1"}},
        NO_CLASS_OVERHEAD,
    ),
    "node selectors must agree": (
        {"runtimeClassName": "vm", "nodeSelector": {"sandbox": "x"}},
        "conflict: runtimeClass.scheduling.nodeSelector[sandbox] = vm; pod.spec.nodeSelector[sandbox] = x",
    ),
}


@pytest.mark.parametrize(("spec", "why"), REFUSALS.values(), ids=REFUSALS)
def test_a_pod_is_refused_and_the_lint_says_so_first(lab, spec, why):
    run = lab(duration=1, nodes=[pool()], timeline=[apply(0, pod("p", **spec), VM, runtime_class("plain"))])
    assert run["refusals"] == [{"message": f'pods "p" is forbidden: {why}', "count": 1}]
    assert "refused" in run.warnings[0]


def test_a_pod_without_a_class_keeps_its_own_overhead_and_gets_a_warning(lab):
    run = lab(duration=3, nodes=[pool(cpu=2)], timeline=[apply(0, pod("p", 1, overhead={"cpu": "1"}), pod("q", 1))])
    assert run.placement() == {"p": "n-0", "q": None}
    assert "Kubernetes would refuse the pod" in run.warnings[0]


def test_a_pod_may_repeat_the_overhead_of_its_class():
    admitted = with_runtime_class(pod("p", runtimeClassName="vm", overhead={"cpu": "1000m"}), {"vm": VM})
    assert admitted["spec"]["overhead"] == {"cpu": "1"}


def test_a_refusal_is_forbidden():
    with pytest.raises(ApiError) as refusal:
        with_runtime_class(pod("p", runtimeClassName="vm"), {})
    assert refusal.value.code == 403


def timed(seconds):
    return {"key": "a", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds}


EQUAL = {"key": "a", "value": "v"}
TOLERATIONS = {
    "a narrower toleration is dropped": ([{"key": "sandbox", "value": "x"}, EQUAL], [SANDBOX], [EQUAL, SANDBOX]),
    "a repeated one is dropped": ([EQUAL, SANDBOX], [EQUAL], [EQUAL, SANDBOX]),
    "one without a key covers all": ([timed(5)], [{"operator": "Exists"}], [{"operator": "Exists"}]),
    "the pod's longer time stays": ([timed(300)], [timed(10)], [timed(300)]),
    "the class's longer time stays": ([timed(300)], [timed(1000)], [timed(1000)]),
}


@pytest.mark.parametrize(("own", "added", "merged"), TOLERATIONS.values(), ids=TOLERATIONS)
def test_tolerations_are_merged(own, added, merged):
    classes = {"vm": runtime_class(scheduling={"tolerations": added})}
    assert (
        with_runtime_class(pod("p", runtimeClassName="vm", tolerations=own), classes)["spec"]["tolerations"] == merged
    )


@pytest.mark.parametrize(
    ("body", "path"),
    [
        ({"handler": "A.b"}, ("handler",)),
        ({"overhead": {"podFixed": {"cpu": "-1"}}}, ("overhead", "podFixed", "cpu")),
        ({"scheduling": {"tolerations": [timed(1), timed(2)]}}, ("scheduling", "tolerations", 1)),
    ],
)
def test_an_invalid_class_is_refused(body, path):
    assert [problem.path for problem in validate(runtime_class(**body))[1]] == [path]


def test_the_handler_is_immutable(lab):
    with pytest.raises(InputError, match="handler: field is immutable"):
        lab(nodes=[pool()], timeline=[apply(0, VM), apply(1, VM | {"handler": "other"})])


NODES = [pool(cpu=4), pool(cpu=4, name="vm", labels={"sandbox": "vm"}, taints=["sandbox=vm:NoSchedule"])]
WEB = workload("Deployment", "web", pod_spec(1, runtimeClassName="vm"), replicas=3)


def test_a_class_is_applied_before_the_pods_that_it_steers_and_enlarges(lab):
    run = lab(duration=5, nodes=NODES, timeline=[apply(0, WEB, VM)])
    assert sorted(map(str, run.placement().values())) == ["None", "vm-0", "vm-0"]
    assert run.warnings == []


def test_a_dump_without_the_class_gets_it_from_its_pods(lab):
    first = lab(duration=5, nodes=NODES, timeline=[apply(0, WEB, VM)])
    dump = [obj for kind in ("Node", "Pod", "ReplicaSet", "Deployment") for obj in first.objects(kind).values()]
    run = lab(duration=5, timeline=[apply(0, *dump)])
    rebuilt = run.objects("RuntimeClass")["vm"]
    assert (rebuilt["overhead"], rebuilt["scheduling"]) == (VM["overhead"], VM["scheduling"])
    assert 'lacks RuntimeClass "vm"' in run.warnings[0]
    assert lab(duration=5, timeline=[apply(0, *dump, VM)]).warnings == []
    assert pod_named(snapshot(*dump), "deploy/web").requests["cpu"] == 2000


def test_explain_applies_the_class():
    cluster = snapshot(node("a"), node("b", labels={"sandbox": "vm"}), VM, pod("p", 1, runtimeClassName="vm"))
    answer = cluster.ask(cluster.pods["default/p"])
    assert (answer.result.node, answer.pod.requests["cpu"]) == ("b", 2000)


def test_explain_says_that_a_pod_would_be_refused():
    answer = explained(node("a"), VM, pod("p", runtimeClassName="vm", nodeSelector={"sandbox": "x"}))
    assert "would not create it" in answer["message"]
