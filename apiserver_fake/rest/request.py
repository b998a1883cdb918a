"""A RestRequest is an HTTP request about a resource, together with what its URL names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from aiohttp import web

from apiserver_fake.errors import bad_request
from apiserver_fake.rest.bodies import json_response, read_object
from apiserver_fake.rest.gateway import Gateway
from apiserver_fake.rest.resources import Resource
from apiserver_fake.rest.selectors import field_selector, label_selector
from apiserver_fake.rest.tables import as_table
from kube_model import api
from kube_model.api import ApiError
from kube_model.objects import Obj

META_VERSION = "meta.k8s.io/v1"
#: A handler stores the warnings for the response under this key of the HTTP request.
WARNINGS = web.RequestKey[Sequence[str]]("warnings")
#: An error with one of these codes names an object in its message, as in `deployments.apps "web"`.
_CODES_THAT_NAME_AN_OBJECT = (403, 404, 409, 422)
_OBJECT_IN_MESSAGE = re.compile(r'(?P<kind>\w+)(?:\.(?P<group>\S+))? "(?P<name>[^"]*)"')


@dataclass
class RestRequest:
    http: web.Request
    gateway: Gateway
    resource: Resource
    namespace: str = ""
    name: str = ""
    subresource: str = ""

    @property
    def kind(self) -> str:
        return self.resource.storage_kind

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    def param(self, name: str, *allowed: str) -> str:
        """Return a query parameter, or "" if it is absent. If `allowed` values are given, it must be one of them."""
        value = self.http.query.get(name, "")
        if value and allowed and value not in allowed:
            raise bad_request(f'{name}: Unsupported value: "{value}": supported values: {", ".join(allowed)}')
        return value

    def bool_param(self, name: str) -> bool:
        return self.param(name).lower() not in ("", "false", "0")

    def int_param(self, name: str) -> int | None:
        value = self.param(name)
        if not value:
            return None
        if not re.fullmatch("[0-9]{1,18}", value):
            raise bad_request(f'{name}: "{value}" is not a whole number')
        return int(value)

    def list_message(self) -> api.List:
        """Return the List message for the objects that the URL and its selectors select."""
        fields = field_selector(self.param("fieldSelector"))
        if self.name:
            fields += (("metadata.name", True, self.name),)
        labels = label_selector(self.param("labelSelector"))
        return api.List(self.kind, namespace=self.namespace, labels=labels, fields=fields)

    async def get_object(self) -> Obj:
        """Fetch the object that the URL names from the API server."""
        obj: Obj = (await self.gateway.call(api.Get(self.kind, self.key))).object
        return obj

    async def write(self, message: api.Write, *, dry_run: bool = False) -> Any:
        """Send `message` with the URL's write options, and return the reply's object. Keep its warnings for later."""
        message.options = api.WriteOptions(
            dry_run=dry_run or bool(self.param("dryRun", "All")),
            validation=self.param("fieldValidation", "Ignore", "Warn", "Strict") or "Warn",
        )
        reply = await self.gateway.call(message)
        self.http[WARNINGS] = reply.warnings
        return reply.object

    async def read_object(self) -> Obj:
        return self.with_url_fields(await read_object(self.http))

    def with_url_fields(self, obj: Obj) -> Obj:
        """Return `obj` with the apiVersion, kind, namespace and name of the URL. Raise 400 if it has different ones."""
        metadata = dict(obj.get("metadata") or {})
        for field, in_url in self.resource.type_meta.items():
            _check_matches_url(obj, field, in_url)
        for field, in_url in (("namespace", self.namespace), ("name", self.name)):
            if in_url:
                _check_matches_url(metadata, field, in_url)
                metadata[field] = in_url
        if not self.resource.namespaced:
            metadata.pop("namespace", None)
        return obj | self.resource.type_meta | {"metadata": metadata}

    @property
    def wants_table(self) -> bool:
        return "as=Table" in self.http.headers.get("Accept", "").partition(",")[0]

    @property
    def wants_only_metadata(self) -> bool:
        """Return whether the client asked for objects without their spec and status, as the garbage collector does."""
        return "as=PartialObjectMetadata" in self.http.headers.get("Accept", "")

    def table(self, objects: list[Obj], metadata: Obj) -> Obj:
        include = self.param("includeObject", "None", "Metadata", "Object") or "Metadata"
        return as_table(self.kind, objects, self.gateway.ctx.unix_time(), include) | {"metadata": metadata}

    def render(self, obj: Obj) -> Obj:
        """Return `obj` in the form that the client asked for: a table, its metadata, or the version of the URL."""
        if self.wants_only_metadata:
            return {"apiVersion": META_VERSION, "kind": "PartialObjectMetadata", "metadata": obj["metadata"]}
        if self.wants_table:
            return self.table([obj], {"resourceVersion": obj["metadata"].get("resourceVersion", "")})
        return obj if obj["apiVersion"] == self.resource.api_version else obj | self.resource.type_meta

    def respond(self, obj: Obj, status: int = 200) -> web.Response:
        return json_response(self.render(obj), status)

    def status_details(self, error: ApiError) -> Obj:
        """Return the `details` of the Status for `error`. kubectl builds some of its messages from them."""
        match = _OBJECT_IN_MESSAGE.search(error.message)
        if not match or error.code not in _CODES_THAT_NAME_AN_OBJECT:
            return {}
        details = {"name": match["name"], "kind": match["kind"]}
        if match["group"]:
            details["group"] = match["group"]
        return details


def _check_matches_url(fields: Obj, field: str, in_url: str) -> None:
    given = fields.get(field)
    if given and given != in_url:
        raise bad_request(f"the {field} of the object ({given}) does not match the URL's ({in_url})")
