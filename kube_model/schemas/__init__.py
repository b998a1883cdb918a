"""This package validates the kinds that the lab acts on. An object of any other kind needs only a name."""

from kube_model.kinds import API_VERSIONS, kind_of
from kube_model.objects import Obj
from kube_model.schemas import cluster, governance, jobs, storage, workloads
from kube_model.schemas.common import OTHER_KIND, TYPE_META
from kube_model.shapes import Problem, validate_shape

SHAPES = {**cluster.SHAPES, **governance.SHAPES, **jobs.SHAPES, **storage.SHAPES, **workloads.SHAPES}


def validate(obj: Obj) -> tuple[Obj, list[Problem]]:
    """Return `obj` without nulls and with canonical quantities, and the problems that it has."""
    problems: list[Problem] = []
    type_meta = {field: obj.get(field) for field in ("apiVersion", "kind")} if type(obj) is dict else obj
    validate_shape(type_meta, TYPE_META, problems)
    if problems:
        return obj, problems
    kind = kind_of(obj)
    if (served := API_VERSIONS.get(kind, obj["apiVersion"])) != obj["apiVersion"]:
        return obj, [Problem(("apiVersion",), f"Kubernetes 1.34 has no {kind} in {obj['apiVersion']}. Use {served}.")]
    return validate_shape(obj, SHAPES.get(kind, OTHER_KIND), problems), problems
