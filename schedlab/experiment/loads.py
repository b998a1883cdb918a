"""Defines the `load` step. The docstrings become docs/reference.md."""

import math
from collections.abc import Iterator
from random import Random
from statistics import NormalDist
from typing import Annotated, Any, NamedTuple, Self

from pydantic import Field, model_validator

from kube_model import shapes
from kube_model.behaviour import RUN_FOR
from kube_model.duration import MAX_DURATION_S
from kube_model.shapes import Fields, Path, Problem
from schedlab.experiment.fields import (
    MAX_COUNT,
    Amounts,
    AnyMap,
    Count,
    Duration,
    FieldProblems,
    Labels,
    NotNegative,
    Period,
    PositiveCount,
    Section,
    ShortName,
    checked,
    choice,
    read_duration,
    whole_number,
    write_duration,
)

MAX_NAMESPACES = 10_000
_DISTRIBUTIONS = "30s, {exponential: 40s}, {uniform: [10s, 1m]} or {lognormal: {median: 30s, p99: 10m}}"
_DEVIATIONS_AT_P99 = NormalDist().inv_cdf(0.99)


class Lifetime(NamedTuple):
    """A distribution of durations."""

    distribution: str
    #: These are its parameters, in seconds: a value, a mean, the two ends, or the median and the 99th percentile.
    seconds: tuple[float, ...]

    @classmethod
    def parse(cls, value: Any) -> "Lifetime":
        if not isinstance(value, dict | list):
            return cls("fixed", (read_duration(value),))
        match list(value.items()) if isinstance(value, dict) else None:
            case [("exponential", mean)]:
                return cls("exponential", (read_duration(mean),))
            case [("uniform", [low, high])]:
                if read_duration(low) > read_duration(high):
                    raise ValueError("the first end of the range is above the second. Swap them.")
                return cls("uniform", (read_duration(low), read_duration(high)))
            case [("lognormal", given)]:
                problems: list[Problem] = []
                shape = Fields(requires="median p99", median=read_duration, p99=read_duration)
                fields = shapes.validate_shape(given, shape, problems)
                if problems:
                    raise ValueError(str(problems[0]))
                if not 0 < fields["median"] <= fields["p99"]:
                    raise ValueError("the median must be above 0, and at most p99. Change one of them.")
                return cls("lognormal", (fields["median"], fields["p99"]))
        raise ValueError(f"this is not a lifetime. Write it like {_DISTRIBUTIONS}.")

    def write(self) -> Any:
        texts = list(map(write_duration, self.seconds))
        if self.distribution == "fixed":
            return texts[0]
        named = {"exponential": texts[0], "uniform": texts, "lognormal": {"median": texts[0], "p99": texts[-1]}}
        return {self.distribution: named[self.distribution]}

    def draw(self, random: Random) -> float:
        first, last = self.seconds[0], self.seconds[-1]
        if self.distribution == "exponential":
            seconds = first * random.expovariate(1)
        elif self.distribution == "lognormal":
            seconds = first * random.lognormvariate(0, math.log(last / first) / _DEVIATIONS_AT_P99)
        else:
            seconds = random.uniform(first, last)
        return min(seconds, MAX_DURATION_S)


LifetimeField = Annotated[
    Lifetime, *checked(Lifetime.parse, {"type": ["string", "number", "object"], "title": "lifetime"}, Lifetime.write)
]
Kind = Annotated[str, *choice("Deployment", "Job", "Pod")]


class Arrivals(Section):
    """Objects arrive at their own pace, however slow the cluster is. Start-up counts from when each one was due."""

    rate: NotNegative
    """The number of arrivals in a second."""
    ramp_to: NotNegative | None = None
    """The rate changes evenly from `rate` to this."""
    lasts: Period = Field(alias="for")
    """How long objects arrive."""
    process: Annotated[str, *choice("poisson", "even")] = "poisson"
    """With `poisson`, each arrival is independent of the others. With `even`, the gaps are equal at a steady rate."""

    @property
    def final_rate(self) -> float:
        return self.rate if self.ramp_to is None else self.ramp_to

    @property
    def expected_count(self) -> float:
        return (self.rate + self.final_rate) / 2 * self.lasts

    @model_validator(mode="after")
    def _check_count(self) -> Self:
        if not self.expected_count:
            raise FieldProblems([Problem(("rate",), "nothing would arrive. Raise the rate, or add rampTo.")])
        if self.expected_count > MAX_COUNT:
            raise ValueError(f"more than {MAX_COUNT:,} objects would arrive. Lower the rate, or shorten `for`.")
        return self


class Shape(Section):
    """Each object of the load draws one shape. A key of the shape replaces the load's key of the same name."""

    weight: NotNegative = 1
    """The chance of a shape is its weight over the sum of all weights."""
    kind: Kind | None = None
    namespace: ShortName | None = None
    replicas: Count | None = None
    requests: Amounts | None = None
    lifetime: LifetimeField | None = None
    labels: Labels | None = None
    annotations: AnyMap | None = None
    spec: AnyMap | None = None
    strategy: AnyMap | None = None

    def overrides(self) -> dict[str, Any]:
        return {key: value for key, value in self if key != "weight" and value is not None}


class Load(Section):
    """Create synthetic objects named NAME-0, NAME-1 and so on.

    The pods of a Deployment are labelled app=NAME-0 and so on. All other pods are labelled app=NAME.
    """

    name: ShortName = "load"
    kind: Kind = "Deployment"
    namespace: ShortName = "default"
    namespaces: Annotated[
        int, *checked(whole_number(1, MAX_NAMESPACES), {"type": "integer", "minimum": 1, "maximum": MAX_NAMESPACES})
    ] = 1
    """The objects go to this many namespaces in turn, which are created.

    They are named NAMESPACE-0 and so on, or after the load if `namespace` is default.
    """
    deployments: PositiveCount = 1
    """The number of objects of any kind, unless the load has `arrivals`."""
    over: Duration = 0.0
    """That number of objects is created evenly over this time."""
    arrivals: Arrivals | None = None
    """Create objects at a rate."""
    replicas: Count = 1
    """The replicas of a Deployment, the parallelism and completions of a Job, or how many Pods arrive together."""
    requests: Amounts = {}
    """The resource requests of each pod, as in {cpu: 100m}."""
    lifetime: LifetimeField | None = None
    """The run time of a Job's pods or of a Pod. A Deployment is deleted after it.

    By default, a Job's pods run for 10s, and the others never end.
    Write 30s, {exponential: MEAN}, {uniform: [LOW, HIGH]} or {lognormal: {median: 30s, p99: 10m}}.
    """
    labels: Labels = {}
    """Extra labels for the pods."""
    annotations: AnyMap = {}
    """Annotations for the pods."""
    spec: AnyMap = {}
    """These fields are merged into the pod spec."""
    strategy: AnyMap = {}
    """The `spec.strategy` of each Deployment."""
    mix: list[Shape] = []
    """The shapes that the objects have."""

    @property
    def arrives_for_s(self) -> float:
        return self.arrivals.lasts if self.arrivals else 0.0

    def variants(self) -> list[tuple[Shape, "Load"]]:
        """Return each shape, with the load as that shape changes it."""
        return [(shape, self.model_copy(update=shape.overrides())) for shape in self.mix or [Shape.model_construct()]]

    def namespace_names(self) -> list[str]:
        if self.namespaces == 1:
            return [self.namespace]
        prefix = self.name if self.namespace == "default" else self.namespace
        return [f"{prefix}-{index}" for index in range(self.namespaces)]

    def place_of(self, index: int, path: Path) -> Path:
        """Return where the value at `path` of variant number `index` was written: in its shape, or in the load."""
        is_in_shape = self.mix and path and path[0] in self.mix[index].overrides()
        return ("mix", index, *path) if is_in_shape else path

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if problems := list(dict.fromkeys(self._problems())):
            raise FieldProblems(problems)
        return self

    def _problems(self) -> Iterator[Problem]:
        for key in ("deployments", "over"):
            if self.arrivals and getattr(self, key) != Load.model_fields[key].default:
                yield Problem((key,), "`arrivals` decides how many objects there are, and when. Remove one of the two.")
        if self.mix and not any(shape.weight for shape in self.mix):
            yield Problem(("mix",), "every weight is 0. Raise one.")
        variants = [variant for _, variant in self.variants()]
        has_deployments = any(variant.kind == "Deployment" for variant in variants)
        for index, variant in enumerate(variants):
            strategy = self.place_of(index, ("strategy",))
            if variant.strategy and variant.kind != "Deployment" and ("mix" in strategy or not has_deployments):
                yield Problem(strategy, f"a {variant.kind} has no strategy. Remove it.")
            if variant.lifetime and variant.kind != "Deployment" and RUN_FOR in variant.annotations:
                yield Problem(self.place_of(index, ("lifetime",)), f"{RUN_FOR} also sets the run time. Remove one.")
            if variant.kind == "Pod" and not variant.replicas:
                yield Problem(self.place_of(index, ("replicas",)), "no Pod would be created. Use 1 or more.")
            if variant.kind == "Pod" and variant.replicas * self.deployments > MAX_COUNT:
                yield Problem(("deployments",), f"there would be more than {MAX_COUNT:,} Pods. Use fewer.")
