"""These handlers serve the binding, eviction, finalize and scale subresources."""

from aiohttp import web

from apiserver_fake import errors
from apiserver_fake.patching import apply_patch
from apiserver_fake.rest.bodies import json_response, read_object, success_status
from apiserver_fake.rest.request import RestRequest
from apiserver_fake.rest.verbs import parse_delete_options, read_patch
from kube_model import api
from kube_model.objects import Obj, dig
from kube_model.schemas.common import dns_name, metadata
from kube_model.shapes import Partial, Problem, Shape, integer, one_of, validate_shape
from kube_model.workloads import selector_of

_BINDING = Partial(
    {"metadata": metadata(), "target": Partial({"name": dns_name, "kind": one_of("Node", "")}, "name")},
    "metadata target",
)
_EVICTION = Partial({"metadata": metadata()}, "metadata")
_FINALIZERS = Partial({"metadata": metadata(), "spec": Partial({"finalizers": [str]})}, "metadata")
_SCALE = Partial({"metadata": metadata(), "spec": Partial({"replicas": integer(0)})}, "metadata")


def _validate_body(request: RestRequest, kind: str, given: Obj, shape: Shape) -> Obj:
    """Return the validated body `given`. Its name must match the URL's, or supplies the name if the URL has none."""
    problems: list[Problem] = []
    obj: Obj = validate_shape(given, shape, problems)
    if failures := [problem for problem in problems if not problem.is_warning]:
        raise errors.invalid(kind, request.name, *map(str, failures))
    request.name = request.name or obj["metadata"].get("name", "")
    if obj["metadata"].get("name") != request.name:
        raise errors.bad_request(f"name in URL does not match name in {kind} object")
    return obj


async def bind(request: RestRequest) -> web.Response:
    binding = _validate_body(request, "Binding", await read_object(request.http), _BINDING)
    given = binding["metadata"]
    changes = {"metadata": {"annotations": given["annotations"]}} if given.get("annotations") else None
    message = api.Bind(request.key, uid=given.get("uid", ""), node=binding["target"]["name"], changes=changes)
    await request.write(message)
    return json_response(success_status(201), 201)


async def evict(request: RestRequest) -> web.Response:
    eviction = _validate_body(request, "Eviction", await read_object(request.http), _EVICTION)
    options = parse_delete_options(request, eviction.get("deleteOptions", {}))
    message = api.Evict(
        request.key,
        uid=dig(options, "preconditions", "uid", default=""),
        reason=f"asked by {request.gateway.ctx.name}",
        grace_seconds=options["gracePeriodSeconds"],
    )
    await request.write(message, dry_run=bool(options.get("dryRun")))
    return json_response(success_status(201), 201)


async def finalize(request: RestRequest) -> web.Response:
    """Replace the finalizers in a Namespace's spec. The Namespace is removed if it is terminating and has none left."""
    given = _validate_body(request, "Namespace", await read_object(request.http), _FINALIZERS)
    change = {"metadata": _preconditions(given), "spec": {"finalizers": dig(given, "spec", "finalizers") or None}}
    return request.respond(await request.write(api.Patch(request.kind, request.key, change)))


def _preconditions(given: Obj) -> Obj:
    return {field: value for field in ("uid", "resourceVersion") if (value := given["metadata"].get(field))}


async def get_scale(request: RestRequest) -> web.Response:
    return json_response(_scale_of(await request.get_object()))


async def put_scale(request: RestRequest) -> web.Response:
    return await _set_scale(request, await read_object(request.http))


async def patch_scale(request: RestRequest) -> web.Response:
    style, changes = await read_patch(request)
    scale = _scale_of(await request.get_object())
    del scale["metadata"]["resourceVersion"]  # It is a precondition only if the patch sets it.
    return await _set_scale(request, apply_patch(scale, changes, "merge" if style == "apply" else style))


async def _set_scale(request: RestRequest, given: Obj) -> web.Response:
    scale = _validate_body(request, "Scale", given, _SCALE)
    change = {"metadata": _preconditions(scale), "spec": {"replicas": dig(scale, "spec", "replicas", default=0)}}
    return json_response(_scale_of(await request.write(api.Patch(request.kind, request.key, change))))


def _scale_of(workload: Obj) -> Obj:
    kept = ("name", "namespace", "uid", "resourceVersion", "creationTimestamp")
    selector = str(selector_of(workload))
    return {
        "kind": "Scale",
        "apiVersion": "autoscaling/v1",
        "metadata": {field: workload["metadata"].get(field) for field in kept},
        "spec": {"replicas": workload["spec"]["replicas"]},
        "status": {"replicas": workload["status"].get("replicas", 0), "selector": selector},
    }
