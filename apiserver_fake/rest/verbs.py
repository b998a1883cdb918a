"""These handlers serve the verbs on objects and on collections."""

import itertools
from collections import OrderedDict
from typing import Any

from aiohttp import web

from apiserver_fake import errors
from apiserver_fake.rest.bodies import (
    PATCH_TYPES,
    content_type,
    json_response,
    read_object,
    read_value,
    success_status,
    unsupported_media_type,
)
from apiserver_fake.rest.request import META_VERSION, RestRequest
from kube_model import api
from kube_model.api import ApiError
from kube_model.objects import Obj, dig, is_terminating, key_of
from kube_model.shapes import Fields, Problem, integer, one_of, validate_shape

MAX_PAGED_LISTS = 16
_PROPAGATION = ("Background", "Foreground", "Orphan")
_DELETE_OPTIONS = Fields(
    "kind apiVersion ignoreStoreReadErrorWithClusterBreakingPotential",
    gracePeriodSeconds=integer(-(2**31)),
    preconditions=Fields(uid=str, resourceVersion=str),
    orphanDependents=bool,
    propagationPolicy=one_of(*_PROPAGATION),
    dryRun=[one_of("All")],
)


class Pager:
    """The pager keeps the last few paginated lists, so that all pages of a list show the same resourceVersion.

    A continue token has the form `LIST_ID-OFFSET`.
    """

    def __init__(self) -> None:
        self._lists: OrderedDict[str, tuple[api.List, api.Listed]] = OrderedDict()
        self._list_ids = itertools.count()

    async def list(self, request: RestRequest) -> web.Response:
        query = request.list_message()
        limit = request.int_param("limit")
        list_id, _, offset = request.param("continue").partition("-")
        if list_id:
            listed = self._continued_list(query, list_id, offset)
            start = int(offset)
        else:
            list_id = str(next(self._list_ids))
            listed = await request.gateway.call(query)
            _check_version(request, listed.resource_version)
            start = 0
        # As in Kubernetes, a list at resourceVersion 0 ignores the limit.
        end = start + limit if limit and request.param("resourceVersion") != "0" else len(listed.items)
        items = listed.items[start:end]
        metadata: Obj = {"resourceVersion": str(listed.resource_version)}
        if end < len(listed.items):
            metadata |= {"continue": f"{list_id}-{end}", "remainingItemCount": len(listed.items) - end}
            self._lists[list_id] = query, listed
            self._lists.move_to_end(list_id)
            if len(self._lists) > MAX_PAGED_LISTS:
                self._lists.popitem(last=False)
        if request.wants_table:
            return json_response(request.table(items, metadata))
        return json_response(_as_list(request, items, metadata))

    def _continued_list(self, query: api.List, list_id: str, offset: str) -> api.Listed:
        """Return the list that a continue token refers to, or raise ApiError."""
        if not (list_id + offset).isdecimal() or not 0 < len(offset) < 10:
            raise errors.bad_request("continue key is not valid")
        if list_id in self._lists:
            first_query, listed = self._lists[list_id]
            if first_query == query:
                return listed
        raise ApiError(api.GONE, "Expired", "The provided continue parameter is too old. List again without it.")


def _check_version(request: RestRequest, current: int) -> None:
    """Raise ApiError if a list at version `current` does not satisfy the resourceVersion parameters."""
    wanted = request.int_param("resourceVersion") or 0
    if wanted > current:
        raise ApiError(api.TIMEOUT, "Timeout", f"Too large resource version: {wanted}, current: {current}")
    if request.param("resourceVersionMatch", "Exact", "NotOlderThan") == "Exact" and wanted != current:
        raise ApiError(api.GONE, "Expired", f"too old resource version: {wanted} ({current})")


def _as_list(request: RestRequest, items: list[Obj], metadata: Obj) -> Obj:
    if request.wants_only_metadata:
        partial = list(map(request.render, items))
        return {"apiVersion": META_VERSION, "kind": "PartialObjectMetadataList", "metadata": metadata, "items": partial}
    resource = request.resource
    return resource.type_meta | {"kind": f"{resource.kind}List", "metadata": metadata, "items": items}


async def get(request: RestRequest) -> web.Response:
    return request.respond(await request.get_object())


async def create(request: RestRequest) -> web.Response:
    obj = await request.read_object()
    if obj["metadata"].get("resourceVersion"):
        raise errors.bad_request("resourceVersion should not be set on objects to be created")
    return request.respond(await request.write(api.Create(obj)), 201)


async def update(request: RestRequest) -> web.Response:
    return request.respond(await request.write(api.Update(await request.read_object(), request.subresource)))


async def read_patch(request: RestRequest) -> tuple[str, Any]:
    """Return the style and the body of a patch."""
    if not (style := PATCH_TYPES.get(content_type(request.http))):
        raise unsupported_media_type(*PATCH_TYPES)
    changes = await read_value(request.http)
    if not isinstance(changes, list if style == "json" else dict):
        raise errors.bad_request(f"a {style} patch must be {'a list' if style == 'json' else 'an object'}")
    return style, changes


async def patch(request: RestRequest) -> web.Response:
    style, changes = await read_patch(request)
    manager = request.param("fieldManager")
    if style == "apply":
        if not manager or not isinstance(changes.get("metadata") or {}, dict):
            raise errors.bad_request("an apply patch needs a fieldManager, and metadata that is an object")
        changes = request.with_url_fields(changes)
    message = api.Patch(
        request.kind, request.key, changes, subresource=request.subresource, style=style, manager=manager
    )
    return request.respond(await request.write(message))


def parse_delete_options(request: RestRequest, given: Any) -> Obj:
    """Return the DeleteOptions `given` in the body, completed with the options in the URL."""
    problems: list[Problem] = []
    options: Obj = validate_shape(given, _DELETE_OPTIONS, problems)
    if problems:
        raise errors.bad_request(f"DeleteOptions: {problems[0]}")
    orphan = options.get("orphanDependents") or request.bool_param("orphanDependents")
    in_url = {
        "gracePeriodSeconds": request.int_param("gracePeriodSeconds"),
        "propagationPolicy": request.param("propagationPolicy", *_PROPAGATION) or ("Orphan" if orphan else ""),
    }
    options = in_url | options
    if grace_s := options["gracePeriodSeconds"]:  # As in Kubernetes, a negative grace period means 1 second.
        options["gracePeriodSeconds"] = min(max(grace_s, 1), 2**31)
    return options


async def _delete(request: RestRequest, key: str, options: Obj) -> Obj:
    message = api.Delete(
        request.kind,
        key,
        uid=dig(options, "preconditions", "uid", default=""),
        grace_seconds=options["gracePeriodSeconds"],
        propagation=options["propagationPolicy"],
        resource_version=dig(options, "preconditions", "resourceVersion", default=""),
    )
    deleted: Obj = await request.write(message, dry_run=bool(options.get("dryRun")))
    return deleted


async def _read_delete_options(request: RestRequest) -> Obj:
    return parse_delete_options(request, await read_object(request.http) if request.http.body_exists else {})


async def delete(request: RestRequest) -> web.Response:
    obj = await _delete(request, request.key, await _read_delete_options(request))
    if request.kind == "Pod" or is_terminating(obj):
        return request.respond(obj)
    resource = request.resource
    return json_response(
        success_status(name=request.name, group=resource.group, kind=resource.plural, uid=obj["metadata"]["uid"])
    )


async def delete_collection(request: RestRequest) -> web.Response:
    options = await _read_delete_options(request)
    deleted = []
    for obj in (await request.gateway.call(request.list_message())).items:
        try:
            deleted.append(await _delete(request, key_of(obj), options))
        except ApiError as error:
            if error.reason != "NotFound":
                raise
    return json_response(_as_list(request, deleted, {}))
