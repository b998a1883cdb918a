"""This package validates the kinds that the lab acts on. An object of any other kind needs only a name."""

from kube_model.kinds import API_VERSIONS, has_known_version, has_retired_version, kind_of
from kube_model.objects import Obj
from kube_model.schemas import autoscaling, cluster, governance, jobs, storage, workloads
from kube_model.schemas.common import OTHER_KIND, TYPE_META
from kube_model.schemas.strict import strict_problems
from kube_model.shapes import Problem, validate_shape

SHAPES = {
    **autoscaling.SHAPES,
    **cluster.SHAPES,
    **governance.SHAPES,
    **jobs.SHAPES,
    **storage.SHAPES,
    **workloads.SHAPES,
}


def validate(obj: Obj, *, strict: bool = False) -> tuple[Obj, list[Problem]]:
    """Return `obj` without nulls and with canonical quantities, and the problems that it has.

    Without `strict`, only what the lab cannot run is an error. With it, so is what Kubernetes would refuse.
    """
    cleaned, problems = _validate_shapes(obj)
    if strict and all(problem.is_warning for problem in problems):
        # The strict error about a retired version replaces the warning.
        problems = ([] if has_retired_version(cleaned) else problems) + strict_problems(cleaned)
    return cleaned, problems


def _validate_shapes(obj: Obj) -> tuple[Obj, list[Problem]]:
    problems: list[Problem] = []
    type_meta = {field: obj.get(field) for field in ("apiVersion", "kind")} if type(obj) is dict else obj
    validate_shape(type_meta, TYPE_META, problems)
    if problems:
        return obj, problems
    kind = kind_of(obj)
    if kind in API_VERSIONS and (has_retired_version(obj) or not has_known_version(obj)):
        message = f"Kubernetes 1.34 has no {kind} in {obj['apiVersion']}. Use {API_VERSIONS[kind]}."
        if not has_retired_version(obj):
            return obj, [Problem(("apiVersion",), message)]
        problems.append(
            Problem(("apiVersion",), f"{message} This object is stored, and does nothing.", is_warning=True)
        )
        return validate_shape(obj, OTHER_KIND, problems), problems
    return validate_shape(obj, SHAPES.get(kind, OTHER_KIND), problems), problems
