"""Serves the Kubernetes API over HTTPS, with a certificate and tokens that are made for one run."""

import secrets
import ssl
from collections.abc import Callable

import trustme

from apiserver_fake.rest.gateway import Gateway
from apiserver_fake.rest.resources import Resource
from apiserver_fake.rest.server import RestServer
from schedlab.serving.kubeconfig import Kubeconfig
from schedlab.serving.web_thread import HOST, WebThread
from schedlab.timeline.plan import Plan


class Endpoint:
    def __init__(self, plan: Plan, port: int = 0) -> None:
        """Bind the port. Nothing is served until `start`."""
        self._plan = plan
        self._web = WebThread(port)
        self._authority = trustme.CA(organization_name="schedlab")
        self._tokens: dict[str, str] = {}
        self._gateways: dict[str, Gateway] = {}

    def connect(self, gateway: Gateway) -> None:
        """Pass a client's requests to `gateway`. After `start`, this can only replace a gateway of the same name."""
        token = self._tokens.setdefault(gateway.ctx.name, secrets.token_urlsafe(32))
        self._gateways[token] = gateway

    def start(self, metrics: Callable[[], bytes] = bytes, on_watch_dropped: Callable[[], None] = lambda: None) -> None:
        plan = self._plan
        server = RestServer(
            self._gateways,
            metrics,
            on_watch_dropped,
            [Resource.of(obj["apiVersion"], obj["kind"]) for obj in plan.planner.custom_resource_examples()],
            {pool.name: pool.as_pool().system_memory_usage for pool in plan.source.experiment.nodes},
        )
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self._authority.issue_cert(HOST, "localhost").configure_cert(tls)
        self._web.start(server.application(), tls)

    def write_kubeconfig(self, kubeconfig: Kubeconfig, client: str) -> None:
        kubeconfig.write(self._web.port, self._authority.cert_pem.bytes(), user=client, token=self._tokens[client])

    def stop(self) -> None:
        self._web.stop()
