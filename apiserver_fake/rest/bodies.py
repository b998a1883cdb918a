"""These functions read the body of a request, and build the body of a response."""

import math
from typing import Any

import msgspec
import yaml
from aiohttp import web

from apiserver_fake.errors import bad_request
from apiserver_fake.rest import protobuf
from kube_model.api import ApiError
from kube_model.objects import Obj

#: Kubernetes has the same limit.
MAX_BODY_BYTES = 3 * 2**20
MAX_DEPTH = 64
MAX_VALUES = 500_000
JSON = "application/json"
PROTOBUF = "application/vnd.kubernetes.protobuf"
_OBJECT_TYPES = (JSON, "application/yaml", PROTOBUF)
#: This maps each content type to the `style` of a Patch message.
PATCH_TYPES = {
    "application/strategic-merge-patch+json": "strategic",
    "application/merge-patch+json": "merge",
    "application/json-patch+json": "json",
    "application/apply-patch+yaml": "apply",
}


class _Loader(yaml.SafeLoader):
    """This loader keeps a date as a string, as JSON does."""


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)


def content_type(request: web.Request) -> str:
    return request.headers.get("Content-Type", "").partition(";")[0].strip() or JSON


def unsupported_media_type(*accepted: str) -> ApiError:
    message = f"the body of the request was in an unknown format - accepted media types include: {', '.join(accepted)}"
    return ApiError(415, "UnsupportedMediaType", message)


async def read_object(request: web.Request) -> Obj:
    """Return the body of `request`, which must be an object in JSON, YAML or protobuf."""
    if content_type(request) not in _OBJECT_TYPES:
        raise unsupported_media_type(*_OBJECT_TYPES)
    value = await read_value(request)
    if not isinstance(value, dict) or not isinstance(value.get("metadata") or {}, dict):
        raise bad_request("the body, and its metadata, must be objects")
    return value


async def read_value(request: web.Request) -> Any:
    """Return the body of `request`, which may be any JSON value."""
    try:
        body = await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise ApiError(413, "RequestEntityTooLarge", f"Request entity too large: limit is {MAX_BODY_BYTES}") from None
    except (web.RequestPayloadError, ConnectionError) as error:
        raise bad_request(f"the body cannot be read: {error}") from None
    try:
        value = _decode(body, content_type(request))
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise bad_request(f"the body cannot be decoded: {error}") from None
    _check_serializable(value)
    return value


def _decode(body: bytes, media_type: str) -> Any:
    if media_type == PROTOBUF:
        return protobuf.decode(body)
    try:
        return msgspec.json.decode(body)
    except msgspec.DecodeError as error:
        if not media_type.endswith("yaml"):
            raise ValueError(error) from None
    return yaml.load(body, _Loader)


def _check_serializable(root: Any) -> None:
    """Raise ApiError unless `root` can be written to the journal, sent between hosts and encoded as JSON."""
    level = [root]
    count = 0
    for _ in range(MAX_DEPTH):
        next_level: list[Any] = []
        for value in level:
            if type(value) is dict and all(type(key) is str for key in value):
                next_level += [*value, *value.values()]
            elif type(value) is list:
                next_level += value
            elif not _is_serializable_scalar(value):
                raise bad_request(f"the body contains {ascii(value)[:40]}, which is not a valid value for any field")
            if count + len(next_level) > MAX_VALUES:
                raise ApiError(413, "RequestEntityTooLarge", f"the body has more than {MAX_VALUES:,} values")
        if not next_level:
            return
        count += len(next_level)
        level = next_level
    raise bad_request(f"the body is nested more than {MAX_DEPTH} levels deep")


def _is_serializable_scalar(value: Any) -> bool:
    if type(value) is str:
        return value.isascii() or value == value.encode(errors="replace").decode()
    if type(value) is int:
        return bool(-(2**63) <= value < 2**63)
    if type(value) is float:
        return math.isfinite(value)
    return value is None or type(value) is bool


def json_response(value: Obj, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), status=status, content_type=JSON)


def success_status(code: int = 200, **details: str) -> Obj:
    return {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success", "details": details, "code": code}


def failure_status(error: ApiError, details: Obj | None = None) -> Obj:
    details = dict(details or {})
    if error.causes:
        details["causes"] = [_status_cause(error, field, message) for field, message in error.causes]
    return {
        **success_status(error.code),
        "status": "Failure",
        "message": error.message,
        "reason": "TooManyRequests" if error.code == 429 else error.reason,
        "details": details,
    }


def _status_cause(error: ApiError, field: str, message: str) -> Obj:
    if field:
        reason = "NamespaceTerminating" if error.is_namespace_terminating else "FieldValueInvalid"
        return {"reason": reason, "field": field, "message": message}
    return {"reason": error.reason, "message": message}
