"""Names the components that a fault can target, and checks that a component can have a fault."""

import re

from kube_model.api import APISERVER, CONTROLLERS
from kube_model.shapes import suggest
from kubelet_fake.signals import POWER_OFF
from schedlab.experiment.model import Experiment
from schedlab.experiment.steps import RAY_NODE
from schedlab.experiment.steps import Fault as FaultStep

#: The actor that stands for external clients, such as kubectl.
KUBECTL = "kubectl"
#: With `shards: 0`, this actor stands for the external client that uses the scheduler's kubeconfig.
EXTERNAL_SCHEDULER = "scheduler/0"
LEADER = "scheduler/leader"


def shard_names(experiment: Experiment) -> list[str]:
    return [f"scheduler/{index}" for index in range(experiment.scheduler.shards)] or [EXTERNAL_SCHEDULER]


def component_targets(experiment: Experiment) -> list[str]:
    """Return the control plane components that a fault can target."""
    targets = [APISERVER, CONTROLLERS, "scheduler", *shard_names(experiment)]
    if experiment.scheduler.mode == "leader":
        targets.append(LEADER)
    return targets


def check_component(fault: FaultStep, experiment: Experiment) -> None:
    """Raise ValueError unless the fault's target is a control plane component that can have this fault."""
    if fault.target == LEADER and experiment.scheduler.mode != "leader":
        raise ValueError('only "mode: leader" has a leader. Set scheduler.mode, or name a shard, as in scheduler/0.')
    if fault.target not in (known := component_targets(experiment)):
        raise ValueError(
            f'there is no "{fault.target}". {suggest(fault.target, [*known, "node/NAME", "pool/NAME", "zone/NAME"])}'
        )
    targets_external_scheduler = fault.target.startswith("scheduler") and not experiment.scheduler.shards
    if targets_external_scheduler and (fault.kind == "crash" or fault.target == LEADER):
        raise ValueError(
            "with shards: 0 you run the scheduler, so the lab cannot crash it or find its leader. "
            "Use pause or partition on scheduler/0."
        )
    if what := {"pressure": "be under pressure", POWER_OFF: "lose power"}.get(fault.kind):
        raise ValueError(f"only nodes can {what}. Write node/NAME, pool/NAME or zone/NAME.")
    if fault.pick and fault.target != "scheduler":
        raise ValueError(f"there is only one {fault.target}. Remove pick.")
    if (fault.count or fault.percent) and fault.target != "scheduler":
        raise ValueError(f"there is only one {fault.target}. Remove count or percent.")


def ray_node_index(fault: FaultStep, experiment: Experiment) -> int:
    """Return N for a fault of ray/N. Raise ValueError unless the lab can kill that node."""
    number = fault.target.removeprefix(RAY_NODE)
    ray = experiment.ray
    if fault.kind != "crash" or fault.lasts is not None or fault.count or fault.percent or fault.pick:
        raise ValueError(f"a Ray node can only be killed, once. Write {{kind: crash, target: {RAY_NODE}1}}.")
    if not re.fullmatch("[1-9][0-9]{0,2}", number):
        raise ValueError(
            f"the worker nodes are {RAY_NODE}1, {RAY_NODE}2 and so on. {RAY_NODE}0 is the head, and must stay."
        )
    if ray.address not in ("local", "lab"):
        raise ValueError(
            "the lab kills nodes only in a Ray cluster that it has started. Set ray.address to local or lab."
        )
    if ray.address == "local" and int(number) >= ray.nodes:
        raise ValueError(f"the Ray cluster has no node {number}. Set ray.nodes to {int(number) + 1} or more.")
    return int(number)
