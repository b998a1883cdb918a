"""Defines the actions that the planner makes from a timeline's steps, and that the runner performs."""

from collections.abc import Callable
from dataclasses import dataclass

from kube_model.api import List, Request
from kube_model.node import POOL, ZONE
from kube_model.objects import Obj
from schedlab.experiment.loads import Load
from schedlab.experiment.steps import Fault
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
class NodeTarget:
    """A node, a pool or a zone. `count` or `percent` limits the target to some of its nodes."""

    kind: str
    name: str
    count: int | None = None
    percent: float | None = None

    def query(self) -> List:
        """Return the request that lists the nodes, before `count` or `percent` is applied."""
        if self.kind == "node":
            return List("Node", fields=(("metadata.name", True, self.name),))
        return List("Node", labels={"matchLabels": {TARGET_LABELS[self.kind]: self.name}})

    def __str__(self) -> str:
        target = f"{self.kind}/{self.name}"
        if self.count:
            return f"{self.count} of {target}"
        if self.percent:
            return f"{self.percent:g}% of {target}"
        return target


@dataclass(frozen=True, slots=True)
class PatchNodes:
    target: NodeTarget
    patch: Obj


@dataclass(frozen=True, slots=True)
class DrainNodes:
    target: NodeTarget
    timeout_s: float | None


@dataclass(frozen=True, slots=True)
class InjectFault:
    #: This is None if the fault targets a control plane component. `fault.target` then names the component.
    target: NodeTarget | None
    fault: Fault


@dataclass(frozen=True, slots=True)
class StartArrivals:
    load: Load
    templates: list[Template]


@dataclass(frozen=True, slots=True)
class CheckExpectations:
    """Check the expectations of the step."""


Action = Send | PatchNodes | DrainNodes | InjectFault | StartArrivals | CheckExpectations


@dataclass(frozen=True, slots=True)
class ScheduledAction:
    at: float
    #: The index in the timeline of the step that the action belongs to.
    step: int
    action: Action

    @property
    def ends_at(self) -> float:
        return self.at + (self.action.load.arrives_for_s if isinstance(self.action, StartArrivals) else 0.0)
