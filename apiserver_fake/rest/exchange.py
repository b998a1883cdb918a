"""One request about a resource, with what its URL says."""

import re
from dataclasses import dataclass
from typing import Any

from aiohttp import web

from apiserver_fake.errors import bad_request
from apiserver_fake.rest.bodies import answer, read_object
from apiserver_fake.rest.gateway import Gateway
from apiserver_fake.rest.resources import Resource
from apiserver_fake.rest.selectors import field_selector, label_selector
from apiserver_fake.rest.tables import as_table
from kube_model import api
from kube_model.api import ApiError
from kube_model.objects import Obj


@dataclass
class Exchange:
    request: web.Request
    gateway: Gateway
    resource: Resource
    namespace: str = ""
    name: str = ""
    subresource: str = ""

    @property
    def kind(self) -> str:
        return self.resource.stored_as

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    def text(self, parameter: str, *allowed: str) -> str:
        value = self.request.query.get(parameter, "")
        if value and allowed and value not in allowed:
            raise bad_request(f'{parameter}: Unsupported value: "{value}": supported values: {", ".join(allowed)}')
        return value

    def flag(self, parameter: str) -> bool:
        return self.text(parameter).lower() not in ("", "false", "0")

    def number(self, parameter: str) -> int | None:
        if (value := self.text(parameter)) and not re.fullmatch("[0-9]{1,18}", value):
            raise bad_request(f'{parameter}: "{value}" is not a whole number')
        return int(value) if value else None

    def listing(self) -> api.List:
        named = [("metadata.name", True, self.name)] if self.name else []
        fields = (*field_selector(self.text("fieldSelector")), *named)
        return api.List(self.kind, self.namespace, label_selector(self.text("labelSelector")), fields)

    async def get(self) -> Obj:
        found: Obj = (await self.gateway.call(api.Get(self.kind, self.key))).object
        return found

    async def write(self, request: api.Write, dry_run: bool = False) -> Any:
        dry_run = dry_run or bool(self.text("dryRun", "All"))
        validation = self.text("fieldValidation", "Ignore", "Warn", "Strict") or "Warn"
        request.options = api.WriteOptions(dry_run, validation)
        reply = await self.gateway.call(request)
        self.request["warnings"] = reply.warnings
        return reply.object

    async def body(self) -> Obj:
        return self.placed(await read_object(self.request))

    def placed(self, obj: Obj) -> Obj:
        """The object, with what its URL implies. Where it says otherwise, it is refused."""
        metadata = dict(obj.get("metadata") or {})
        for field, implied in self.resource.type.items():
            if (obj.get(field) or implied) != implied:
                raise bad_request(f"the {field} of the object ({obj[field]}) does not match the URL's ({implied})")
        for field, implied in (("namespace", self.namespace), ("name", self.name)):
            if implied and (metadata.get(field) or implied) != implied:
                raise bad_request(f"the {field} of the object ({metadata[field]}) does not match the URL's ({implied})")
            metadata |= {field: implied} if implied else {}
        if not self.resource.namespaced:
            metadata.pop("namespace", None)
        return obj | self.resource.type | {"metadata": metadata}

    @property
    def wants_table(self) -> bool:
        return "as=Table" in self.request.headers.get("Accept", "").partition(",")[0]

    def table(self, objects: list[Obj], metadata: Obj) -> Obj:
        include = self.text("includeObject", "None", "Metadata", "Object") or "Metadata"
        return as_table(self.kind, objects, self.gateway.ctx.unix_time(), include) | {"metadata": metadata}

    def shown(self, obj: Obj) -> Obj:
        """As this client wants one object."""
        if self.wants_table:
            return self.table([obj], {"resourceVersion": obj["metadata"].get("resourceVersion", "")})
        return obj if obj["apiVersion"] == self.resource.api_version else obj | self.resource.type

    def answer(self, obj: Obj, status: int = 200) -> web.Response:
        return answer(self.shown(obj), status)

    def about(self, error: ApiError) -> Obj:
        """A Status's details. kubectl words some errors from these, and not from the message."""
        if not (named := re.search(r'(\w+)(?:\.(\S+))? "([^"]*)"', error.message)) or error.code not in (
            403,
            404,
            409,
            422,
        ):
            return {}
        return {"name": named[3], "kind": named[1], **({"group": named[2]} if named[2] else {})}
