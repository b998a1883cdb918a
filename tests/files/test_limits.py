"""Input just within a limit is taken, and input just past it is refused."""

import itertools
import json

import pytest

import schedlab
from schedlab.experiment.load import parse_experiment
from schedlab.inputs.errors import InputError
from schedlab.inputs.files import File
from schedlab.inputs.yaml_reader import Documents
from schedlab.running.commands import handle_command
from schedlab.timeline import limits
from tests.files.test_explain_agrees import of_kind
from tests.lab import apply, plan_of, pod_spec, pool


@pytest.mark.parametrize("form", ["n: {}", '{{"n": {}}}', '{{}}\n{{"n": {}}}'], ids=["YAML", "JSON", "JSON in a row"])
def test_a_number_must_fit_in_64_bits(form):
    for number in (2**64 - 1, -(2**63)):
        assert Documents(File("f", form.format(number).encode())).values[-1] == {"n": number}
    for number in (2**64, -(2**63) - 1, 10**40):
        with pytest.raises(InputError, match=rf"^f:\d: the number {number} does not fit in 64 bits"):
            Documents(File("f", form.format(number).encode()))


def test_a_large_number_is_refused_from_every_source(tmp_path):
    thing = {"apiVersion": "example.com/v1", "kind": "A", "metadata": {"name": "a"}, "n": 10**30}
    assert "64 bits" in handle_command(json.dumps({"apply": thing}).encode(), submit=None)["error"]
    with pytest.raises(InputError, match="64 bits"):
        schedlab.run({"timeline": [{"apply": thing}]})
    with pytest.raises(InputError, match="64 bits"):
        plan_of("{}", tmp_path, f"speed={10**30}")


def load(**keys):
    return {"load": {"name": f"w{len(keys)}", **keys}}


#: Each function gives an experiment at the limit for 0, and just past it for 1.
LIMITED = {
    "deployments": lambda more: {"timeline": [load(deployments=20 + more)]},
    "bare pods": lambda more: {"timeline": [load(kind="Pod", replicas=20 + more)]},
    "the objects of several loads": lambda more: {
        "timeline": [load(deployments=19), load(deployments=1 + more, over=1)]
    },
    "deployments times replicas": lambda more: {"timeline": [load(deployments=10, replicas=10 + more)]},
    "arrivals times replicas": lambda more: {"timeline": [load(arrivals={"rate": 1, "for": 10}, replicas=10 + more)]},
    "a scale step": lambda more: {"timeline": [load(), {"scale": {"deployment": "w0-0", "replicas": 100 + more}}]},
    "a manifest's replicas": lambda more: {
        "timeline": [apply(0, of_kind("StatefulSet", pod_spec(), replicas=100 + more))]
    },
    "a Job's parallelism": lambda more: {
        "timeline": [apply(0, of_kind("CronJob", pod_spec(), parallelism=100 + more))]
    },
    "daemon pods": lambda more: {"nodes": [pool(100 + more)], "timeline": [apply(0, of_kind("DaemonSet", pod_spec()))]},
    "shards times nodes": lambda more: {"nodes": [pool(100 + more)], "scheduler": {"shards": 2}},
}


@pytest.mark.parametrize("experiment", LIMITED.values(), ids=LIMITED)
def test_a_count_that_multiplies_has_a_limit(tmp_path, monkeypatch, experiment):
    for name, value in {"MAX_LOAD_OBJECTS": 20, "MAX_PODS": 100, "MAX_SHARDS_TIMES_NODES": 200}.items():
        monkeypatch.setattr(limits, name, value)
    plan_of(json.dumps(experiment(0)), tmp_path)
    with pytest.raises(InputError, match=r"^test.yaml:1: .*limit (is|of) (20|100|200)\b"):
        plan_of(json.dumps(experiment(1)), tmp_path)


def test_ten_million_deployments_are_refused_before_any_is_built(tmp_path):
    with pytest.raises(InputError, match="the limit is 200,000"):
        plan_of("timeline: [{load: {deployments: 10000000}}]", tmp_path)


@pytest.mark.parametrize(
    ("text", "limit"), [("scheduler: {{shards: {}}}", 256), ("nodes: [{{autoscale: {{max: {}}}}}]", 10**6)]
)
def test_shards_and_nodes_have_limits(tmp_path, text, limit):
    parse_experiment(File("f", text.format(limit).encode()), tmp_path)
    with pytest.raises(InputError, match=f"{limit}|{limit:,}"):
        parse_experiment(File("f", text.format(limit + 1).encode()), tmp_path)


@pytest.mark.parametrize(
    "arguments", [{"vary": {"seed": itertools.count()}}, {"vary": {"speed": [1, 2]}, "seeds": 50_001}]
)
def test_a_sweep_has_a_limit(arguments):
    with pytest.raises(InputError, match="100,000 runs"):
        schedlab.sweep({}, **arguments)
