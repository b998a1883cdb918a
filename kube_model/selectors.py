"""This module parses and evaluates label selectors and node selectors."""

from collections.abc import Mapping
from typing import NamedTuple, Self

from kube_model.objects import EMPTY, Obj


class Requirement(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    @classmethod
    def parse(cls, raw: Obj) -> Self:
        return cls(raw["key"], raw["operator"], tuple(raw.get("values") or ()))

    def accepts(self, value: str | None) -> bool:
        """Return whether a label's value meets this requirement. `value` is None if the label is absent."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        try:
            number, bound = int(value or ""), int(self.values[0])
        except ValueError:
            return False
        return number > bound if self.operator == "Gt" else number < bound

    def __str__(self) -> str:
        match self.operator, self.values:
            case "In", [value]:
                return f"{self.key}={value}"
            case "Exists", _:
                return self.key
            case "DoesNotExist", _:
                return f"!{self.key}"
            case "Gt" | "Lt", [bound]:
                return f"{self.key}{'>' if self.operator == 'Gt' else '<'}{bound}"
        return f"{self.key} {self.operator.lower()} ({','.join(self.values)})"


class Selector(tuple[Requirement, ...]):
    """A selector matches labels that meet all its requirements. The empty selector matches everything."""

    __slots__ = ()

    @classmethod
    def of(cls, labels: Mapping[str, str]) -> "Selector":
        """Return the selector that requires all of `labels`."""
        return cls(Requirement(key, "In", (value,)) for key, value in sorted(labels.items()))

    @classmethod
    def parse(cls, raw: Obj | None) -> "Selector":
        """Parse a LabelSelector. An absent one matches nothing. Upstream: LabelSelectorAsSelector."""
        if raw is None:
            return NOTHING
        expressions = map(Requirement.parse, raw.get("matchExpressions") or ())
        return cls((*cls.of(raw.get("matchLabels") or EMPTY), *expressions))

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(requirement.accepts(labels.get(requirement.key)) for requirement in self)

    def required_labels(self) -> list[tuple[str, str]]:
        """Return the labels that every match must have. Any one of them can be used as an index."""
        return [(key, values[0]) for key, operator, values in self if operator == "In" and len(values) == 1]

    def __str__(self) -> str:
        return "<none>" if self == NOTHING else ",".join(map(str, self))


#: This selector matches no labels.
NOTHING = Selector([Requirement("", "In")])


class NodeTerm(NamedTuple):
    """A NodeTerm is a parsed NodeSelectorTerm. A term written with no requirements matches no node."""

    labels: Selector
    #: These are the requirements on metadata.name, the only field that matchFields allows.
    names: Selector = Selector()

    @classmethod
    def parse(cls, raw: Obj) -> "NodeTerm":
        labels = Selector(map(Requirement.parse, raw.get("matchExpressions") or ()))
        names = Selector(map(Requirement.parse, raw.get("matchFields") or ()))
        return cls(labels, names) if labels or names else cls(NOTHING)

    def matches(self, name: str, labels: Mapping[str, str]) -> bool:
        return self.labels.matches(labels) and all(requirement.accepts(name) for requirement in self.names)

    def __str__(self) -> str:
        return ",".join(map(str, (*self.labels, *self.names)))


class NodeSelector(tuple[NodeTerm, ...]):
    """A node selector matches a node that matches any of its terms."""

    __slots__ = ()

    @classmethod
    def parse(cls, raw: Obj | None, labels: Mapping[str, str] = EMPTY) -> "NodeSelector":
        """Combine a required node affinity (`raw`, which may be None) and a pod's nodeSelector (`labels`)."""
        terms = [NodeTerm(Selector())] if raw is None else map(NodeTerm.parse, raw.get("nodeSelectorTerms") or ())
        return cls(NodeTerm(Selector((*Selector.of(labels), *term.labels)), term.names) for term in terms)

    def matches(self, name: str, labels: Mapping[str, str]) -> bool:
        return any(term.matches(name, labels) for term in self)

    def __str__(self) -> str:
        return " or ".join(map(str, self))


ANY_NODE = NodeSelector.parse(None)
