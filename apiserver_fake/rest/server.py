"""The REST server authenticates each HTTP request, and routes it to a handler."""

import hmac
import re
import traceback
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field

from aiohttp import web

from apiserver_fake import errors
from apiserver_fake.rest import openapi, subresources, verbs
from apiserver_fake.rest.bodies import MAX_BODY_BYTES, failure_status, json_response
from apiserver_fake.rest.gateway import Gateway
from apiserver_fake.rest.metrics_api import get_metrics
from apiserver_fake.rest.request import WARNINGS, RestRequest
from apiserver_fake.rest.resources import (
    AUTHORIZATION,
    BUILT_IN_RESOURCES,
    CRD,
    METRICS,
    Catalog,
    Resource,
    custom_resources,
)
from apiserver_fake.rest.watch import HttpWatch
from kube_model import api
from kube_model.api import ApiError
from kube_model.node import KUBERNETES_VERSION

Handler = Callable[[RestRequest], Awaitable[web.StreamResponse]]

_MAJOR, _MINOR, _ = KUBERNETES_VERSION.removeprefix("v").split(".")
VERSION = {
    "major": _MAJOR,
    "minor": _MINOR,
    **dict.fromkeys(("gitCommit", "gitTreeState", "buildDate", "goVersion", "compiler"), ""),
    "gitVersion": KUBERNETES_VERSION,
    "platform": "linux/amd64",
}
_REST_REQUEST = web.RequestKey[RestRequest]("rest_request")
#: These subresources need real containers, so they are not served.
_CONTAINER_SUBRESOURCES = ("log", "exec", "attach", "portforward", "proxy", "ephemeralcontainers")
#: The handlers for one object are indexed by HTTP method and subresource.
_OBJECT_HANDLERS: dict[tuple[str, str], Handler] = {
    ("GET", ""): verbs.get,
    ("PUT", ""): verbs.update,
    ("PATCH", ""): verbs.patch,
    ("DELETE", ""): verbs.delete,
    ("GET", "status"): verbs.get,
    ("PUT", "status"): verbs.update,
    ("PATCH", "status"): verbs.patch,
    ("GET", "resize"): verbs.get,
    ("PUT", "resize"): verbs.update,
    ("PATCH", "resize"): verbs.patch,
    ("PUT", "finalize"): subresources.finalize,
    ("POST", "binding"): subresources.bind,
    ("POST", "eviction"): subresources.evict,
    ("GET", "scale"): subresources.get_scale,
    ("PUT", "scale"): subresources.put_scale,
    ("PATCH", "scale"): subresources.patch_scale,
}


def _path_not_found() -> ApiError:
    return ApiError(api.NOT_FOUND, "NotFound", "the server could not find the requested resource")


def _method_not_allowed() -> ApiError:
    return ApiError(405, "MethodNotAllowed", "the server does not allow this method on the requested resource")


def _warning_header(warning: str) -> str:
    """Return the value of a Warning header: code 299, and the start of `warning` as a quoted ASCII string."""
    printable = re.sub(r"[^ -~]", "?", warning[:500])
    escaped = re.sub(r'(["\\])', r"\\\1", printable)
    return f'299 - "{escaped}"'


@dataclass
class RestServer:
    #: This maps each bearer token to the gateway of its client.
    gateways: Mapping[str, Gateway]
    #: This returns the body of /metrics, in the Prometheus text format.
    metrics: Callable[[], bytes]
    on_watch_dropped: Callable[[], None]
    #: The timeline uses these custom resources without defining them.
    extra: Iterable[Resource] = ()
    #: This gives, for each pool, the memory that the system daemons of a node use.
    system_memory: Mapping[str, int] = field(default_factory=dict)

    def application(self) -> web.Application:
        self._pager = verbs.Pager()
        self._built_in = Catalog(BUILT_IN_RESOURCES)
        application = web.Application(client_max_size=MAX_BODY_BYTES)
        application.router.add_route("*", "/{path:.*}", self._handle)
        return application

    async def _handle(self, http: web.Request) -> web.StreamResponse:
        try:
            response = await self._route(http, self._authenticate(http))
        except ApiError as error:
            request = http.get(_REST_REQUEST)
            details = request.status_details(error) if request else None
            response = json_response(failure_status(error, details), error.code)
            if error.code == api.TOO_MANY_REQUESTS and error.reason != "DisruptionBudget":
                response.headers["Retry-After"] = str(error.retry_after_s)
        except Exception as error:
            traceback.print_exc()
            response = json_response(
                failure_status(ApiError(500, "InternalError", f"Internal error occurred: {error!r}")), 500
            )
        for warning in http.get(WARNINGS, ()):
            response.headers.add("Warning", _warning_header(warning))
        return response

    def _authenticate(self, http: web.Request) -> Gateway:
        """Return the gateway for the request's bearer token, or raise 401."""
        offered = http.headers.get("Authorization", "").encode(errors="replace")
        offered = offered[:7].title() + offered[7:]  # The word "Bearer" may be in any case.
        for token, gateway in self.gateways.items():
            if hmac.compare_digest(offered, f"Bearer {token}".encode()):
                return gateway
        raise ApiError(401, "Unauthorized", "Unauthorized")

    async def _route(self, http: web.Request, gateway: Gateway) -> web.StreamResponse:
        if not http.path_qs.isascii() or not http.path.isprintable():
            raise errors.bad_request("the URL may contain only printable ASCII characters")
        match [part for part in http.path.split("/") if part]:
            case ["api", version, first, *rest]:
                return await self._serve_resource(http, gateway, version, [first, *rest])
            case ["apis", group, version, first, *rest]:
                return await self._serve_resource(http, gateway, f"{group}/{version}", [first, *rest])
            case parts if http.method in ("GET", "HEAD"):
                return await self._serve_non_resource(http, gateway, parts)
        raise _method_not_allowed()

    async def _serve_non_resource(self, http: web.Request, gateway: Gateway, parts: list[str]) -> web.Response:
        """Serve the version, health checks, metrics, discovery and OpenAPI."""
        match parts:
            case ["version"]:
                return json_response(VERSION)
            case ["healthz" | "livez"]:
                return web.Response(text="ok")
            case ["readyz"]:
                await gateway.call(api.Get("Namespace", "default"))
                return web.Response(text="ok")
            case ["metrics"]:
                return web.Response(body=self.metrics(), headers={"Content-Type": "text/plain; version=0.0.4"})
            case ["api"]:
                addresses = [{"clientCIDR": "0.0.0.0/0", "serverAddress": http.host}]
                return json_response(
                    {"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": addresses}
                )
            case ["openapi", "v2"]:  # kubectl needs this path to exist, but accepts an empty document.
                return web.Response(body=b"", content_type="application/octet-stream")
        catalog = await self._catalog(gateway)
        roots: dict[str, list[Resource]] = {}
        for by_plural in catalog.versions.values():
            resources = list(by_plural.values())
            roots[resources[0].root] = resources
        match parts:
            case ["apis"]:
                return json_response(
                    {"kind": "APIGroupList", "apiVersion": "v1", "groups": list(catalog.groups().values())}
                )
            case ["apis", group] if group in catalog.groups():
                return json_response({"kind": "APIGroup", "apiVersion": "v1", **catalog.groups()[group]})
            case ["api" | "apis", *version] if listing := catalog.resource_list("/".join(version)):
                return json_response(listing)
            case ["openapi", "v3"]:
                return json_response({"paths": {root: {"serverRelativeURL": f"/openapi/v3/{root}"} for root in roots}})
            case ["openapi", "v3", *root] if "/".join(root) in roots:
                return json_response(openapi.document(roots["/".join(root)]))
        raise _path_not_found()

    async def _catalog(self, gateway: Gateway) -> Catalog:
        definitions = (await gateway.call(api.List(CRD))).items
        return Catalog([*BUILT_IN_RESOURCES, *custom_resources(definitions), *self.extra])

    async def _serve_resource(
        self, http: web.Request, gateway: Gateway, version: str, parts: list[str]
    ) -> web.StreamResponse:
        """Serve the path whose `parts` after the version are `[namespaces/NAMESPACE/]PLURAL[/NAME[/SUBRESOURCE]]`."""
        namespace = ""
        if parts[0] == "namespaces" and len(parts) > 2 and parts[2] not in ("status", "finalize"):
            _, namespace, *parts = parts
        plural, name, subresource, *extra_parts = [*parts, "", ""]
        if (version, plural, http.method) == (AUTHORIZATION, "selfsubjectaccessreviews", "POST"):
            review = {"apiVersion": version, "kind": "SelfSubjectAccessReview", "spec": {}, "status": {"allowed": True}}
            return json_response(review, 201)
        if (version, plural, name) == ("v1", "bindings", ""):
            plural, subresource = "pods", "binding"
        is_metrics = version == METRICS and plural in ("pods", "nodes")
        resource = self._built_in.find("v1" if is_metrics else version, plural)
        if resource is None:
            resource = (await self._catalog(gateway)).find(version, plural)
        if resource and subresource in _CONTAINER_SUBRESOURCES:
            raise errors.bad_request(
                f"schedlab runs no containers, so there is no {subresource}. "
                "Try `kubectl describe` or `kubectl events`."
            )
        if not resource or any(extra_parts) or subresource not in ("", *resource.subresources):
            raise _path_not_found()
        reads_all_namespaces = not namespace and not name and http.method == "GET"
        if bool(namespace) != resource.namespaced and not reads_all_namespaces:
            raise _path_not_found()
        http[_REST_REQUEST] = request = RestRequest(
            http, gateway, resource, namespace=namespace, name=name, subresource=subresource
        )
        return await self._find_handler(request, version)(request)

    def _find_handler(self, request: RestRequest, version: str) -> Handler:
        method = request.http.method
        handlers: Mapping[tuple[str, str], Handler]
        if version == METRICS:
            handlers = {("GET", ""): lambda request: get_metrics(request, self.system_memory)}
        elif method == "GET" and request.bool_param("watch"):
            handlers = {("GET", ""): lambda request: HttpWatch(request, self.on_watch_dropped).serve()}
        elif request.name or request.subresource:
            handlers = _OBJECT_HANDLERS
        else:
            handlers = {
                ("GET", ""): self._pager.list,
                ("POST", ""): verbs.create,
                ("DELETE", ""): verbs.delete_collection,
            }
        if (method, request.subresource) not in handlers:
            raise _method_not_allowed()
        return handlers[method, request.subresource]
