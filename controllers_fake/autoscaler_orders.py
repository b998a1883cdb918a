"""The orders for new nodes are kept in a ConfigMap, so that they survive a crash of the controllers.

In a real cluster, the cloud provider remembers them.
"""

import contextlib

from kube_model.api import Apply, Get
from kube_model.client import Client
from kube_model.objects import Obj

NAMESPACE = "kube-system"
NAME = "schedlab-upcoming-nodes"


class NodeOrders:
    def __init__(self, client: Client) -> None:
        self._client = client
        #: This maps the name of each ordered node to the Unix time at which it appears.
        self.due: dict[str, float] = {}
        #: The ConfigMap may have these keys. A write that failed may have been stored all the same.
        self._written: dict[str, str] = {}
        self._is_write_confirmed = True

    async def load(self) -> None:
        reply = await self._client.call_with_retry(Get("ConfigMap", f"{NAMESPACE}/{NAME}"))
        self._written = reply.object.get("data", {}) if reply else {}
        for name, due in self._written.items():
            with contextlib.suppress(TypeError, ValueError):  # A user can edit the ConfigMap.
                self.due[name] = int(due) / 1000

    async def save(self) -> None:
        """Write the orders, as milliseconds, if they have changed."""
        data = {name: str(round(due * 1000)) for name, due in self.due.items()}
        if data == self._written and self._is_write_confirmed:
            return
        self._written = self._written | data
        self._is_write_confirmed = False
        await self._client.call(Apply(_config_map(data), _config_map(self._written)))
        self._written = data
        self._is_write_confirmed = True


def _config_map(data: dict[str, str]) -> Obj:
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": NAME, "namespace": NAMESPACE}, "data": data}
