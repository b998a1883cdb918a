"""These checks find the objects that the lab could run, but that the real API server would refuse.

They apply to what a user writes, and not to dumps or to the objects of the lab's own components. A problem is an error
if its field affects placement, timing or availability. Otherwise it is a warning.
"""

from collections.abc import Iterator

from kube_model.kinds import kind_of
from kube_model.objects import Obj
from kube_model.schemas.strict import cluster, pod, versions, workloads
from kube_model.schemas.strict.common import METADATA, problems_in
from kube_model.shapes import Problem

WOULD_REFUSE = "Kubernetes would refuse this"

_SHAPES = cluster.SHAPES | workloads.SHAPES
_MINOR_SHAPES = cluster.MINOR_SHAPES | workloads.MINOR_SHAPES


def strict_problems(obj: Obj) -> list[Problem]:
    """Return what else the real API server would find wrong with `obj`, which must have passed `validate`."""
    if problems := list(versions.check(obj)):
        return problems
    minor = [
        problem._replace(message=f"{WOULD_REFUSE}: {problem.message}", is_warning=True)
        for problem in _minor_problems(obj)
    ]
    return [*problems_in(obj, _SHAPES.get(kind_of(obj))), *pod.check(obj), *minor]


def _minor_problems(obj: Obj) -> Iterator[Problem]:
    if kind_of(obj) in _SHAPES or obj["kind"] == "Pod":
        yield from problems_in(obj["metadata"], METADATA, ("metadata",))
    yield from problems_in(obj, _MINOR_SHAPES.get(kind_of(obj)))
    yield from pod.check_minor(obj)
