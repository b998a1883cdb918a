"""Defines the actions that the planner makes from a timeline's steps, and that the runner performs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kube_model.api import List, Request
from kube_model.node import POOL, ZONE
from kube_model.objects import Obj
from schedlab.experiment.loads import Load
from schedlab.experiment.model import NodePool
from schedlab.experiment.steps import Fault, Resize, Upgrade
from schedlab.timeline.synthetic import Template

#: Maps each kind of target to the node label that selects it. A single node is selected by its name.
TARGET_LABELS = {"pool": POOL, "zone": ZONE}


@dataclass(frozen=True, slots=True)
class Send:
    """Send one request to the API server."""

    request: Request
    #: Returns the `file:line` that the request came from, for errors.
    place: Callable[[], str] | None = None


@dataclass(frozen=True, slots=True)
class Target:
    """A node, a pool, a zone or a control plane component. `count` or `percent` limits the target to a part of it."""

    #: This is the target as the step writes it, such as zone/a.
    label: str
    count: int | None = None
    percent: float | None = None
    fresh: bool = False

    @property
    def kind(self) -> str:
        return self.label.partition("/")[0]

    @property
    def name(self) -> str:
        return self.label.partition("/")[2]

    @property
    def is_nodes(self) -> bool:
        return self.kind == "node" or self.kind in TARGET_LABELS

    @property
    def labels(self) -> dict[str, str]:
        """Return the label of the nodes of a pool or a zone."""
        return {TARGET_LABELS[self.kind]: self.name} if self.kind in TARGET_LABELS else {}

    @property
    def group(self) -> dict[str, str]:
        """Return the label of the nodes if the target is a whole pool or zone, and otherwise nothing."""
        return {} if self.count or self.percent or self.fresh else self.labels

    def wanted(self, total: int) -> int:
        return min(total, self.count or math.ceil(total * (self.percent or 100) / 100))

    def query(self) -> List:
        """Return the request that lists the nodes, before `count` or `percent` is applied."""
        if self.kind == "node":
            return List("Node", fields=(("metadata.name", True, self.name),))
        return List("Node", labels={"matchLabels": self.labels})

    def __str__(self) -> str:
        if self.count:
            return f"{self.count} of {self.label}"
        if self.percent:
            return f"{self.percent:g}% of {self.label}"
        return self.label


@dataclass(frozen=True, slots=True)
class PatchNodes:
    target: Target
    patch: Obj


@dataclass(frozen=True, slots=True)
class DrainNodes:
    target: Target
    timeout_s: float | None


@dataclass(frozen=True, slots=True)
class InjectFault:
    target: Target
    fault: Fault


@dataclass(frozen=True, slots=True)
class HealFaults:
    #: This is the index of the fault's step, or None for every fault.
    step: int | None
    #: These are the kinds and keys of the objects from dumps that lose their held state.
    held: Sequence[tuple[str, str]] = ()


@dataclass(frozen=True, slots=True)
class KillRayNode:
    index: int


@dataclass(frozen=True, slots=True)
class ReclaimNodes:
    target: Target
    notice_s: float


@dataclass(frozen=True, slots=True)
class ChangePool:
    pool: NodePool
    change: Resize | Upgrade


@dataclass(frozen=True, slots=True)
class AwaitRollout:
    deployment: str


@dataclass(frozen=True, slots=True)
class StartArrivals:
    load: Load
    templates: list[Template]


@dataclass(frozen=True, slots=True)
class CheckExpectations:
    """Check the expectations of the step."""


#: These actions happen to the cluster from outside, so they start on time even if the API server does not answer.
Punctual = InjectFault | HealFaults | KillRayNode | ReclaimNodes
Action = Send | PatchNodes | DrainNodes | ChangePool | AwaitRollout | StartArrivals | CheckExpectations | Punctual


@dataclass(frozen=True, slots=True)
class ScheduledAction:
    #: If the step has an `after`, the plan counts this from the end of that other step.
    at: float
    #: The index in the timeline of the step that the action belongs to.
    step: int
    action: Action

    @property
    def ends_at(self) -> float:
        return self.at + (self.action.load.arrives_for_s if isinstance(self.action, StartArrivals) else 0.0)
