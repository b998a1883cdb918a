"""The cluster autoscaler orders new nodes here, and gives up on those whose machines do not come up."""

import asyncio
from collections.abc import Callable, Iterator, Mapping

from controllers_fake import autoscaler_rules as rules
from controllers_fake.autoscaler_orders import NodeOrders
from controllers_fake.elastic_pool import MAX_NODE_PROVISION_TIME_S, Backoffs, ElasticPool
from controllers_fake.informers import SharedInformerFactory
from controllers_fake.rebalancing import is_daemon_or_mirror
from kube_model.api import ApiError, Create
from kube_model.client import Client
from kube_model.machines import wait_for_machine
from kube_model.node import ZONE
from kube_model.objects import Obj, labels_of
from kube_model.trace import PoolResized, ScaleUpFailed


class Provisioner:
    def __init__(
        self,
        informers: SharedInformerFactory,
        client: Client,
        pools: Mapping[str, ElasticPool],
        schedule_scan: Callable[[float], None],
    ) -> None:
        """`schedule_scan` asks the autoscaler to look at the cluster again after some seconds."""
        self._informers = informers
        self._client = client
        self._ctx = client.ctx
        self._pools = pools
        self._schedule_scan = schedule_scan
        self._orders = NodeOrders(client)
        self._backoffs = Backoffs()
        self.has_resumed = asyncio.Event()
        #: These nodes have been ordered, but the watch has not shown them yet.
        self.upcoming: dict[str, Obj] = {}
        #: These pools have lost a machine, or an order, and may be below their minimum.
        self.pools_to_refill: set[str] = set()
        #: No name becomes free during a scan. So for each pool and zone, a search goes on from its last result.
        self._last_free_number: dict[tuple[str, int], int] = {}

    def begin_scan(self) -> None:
        self._last_free_number.clear()

    def on_node_seen(self, name: str) -> None:
        self.upcoming.pop(name, None)
        self._orders.due.pop(name, None)

    async def save(self) -> None:
        await self._orders.save()

    def order(self, pool: ElasticPool, node: Obj, reason: str) -> None:
        self._ctx.emit(PoolResized(pool.name, node["metadata"]["name"], +1, reason))
        self._await_node(pool, node, due=self._ctx.unix_time() + pool.provision_delay_s)

    def _await_node(self, pool: ElasticPool, node: Obj, due: float) -> None:
        """Create `node` at the Unix time `due`, and count it as upcoming until then."""
        name = node["metadata"]["name"]
        self.upcoming[name] = node
        self._orders.due[name] = due
        self._ctx.spawn(self._provision_node(pool, node, round(due - self._ctx.unix_time(), 3)))

    async def resume(self) -> None:
        """Take over the nodes that an earlier incarnation ordered."""
        await self._orders.load()
        for name, due in list(self._orders.due.items()):
            pool_name, _, number = name.rpartition("-")
            if pool_name in self._pools and number.isdecimal() and name not in self._informers.nodes.objects:
                pool = self._pools[pool_name]
                self._await_node(pool, pool.node(int(number)), due)
            else:
                del self._orders.due[name]
        self.has_resumed.set()

    async def _provision_node(self, pool: ElasticPool, node: Obj, due_in_s: float) -> None:
        ordered_at = self._ctx.now() + due_in_s - pool.provision_delay_s
        # Ask one round trip early, so that the answer comes when the node is due.
        await self._ctx.sleep(max(0.0, due_in_s - self._ctx.link.round_trip_s))
        if not await wait_for_machine(self._ctx, labels_of(node), until=ordered_at + MAX_NODE_PROVISION_TIME_S):
            self._give_up_order(pool, node)
            return
        try:
            await self._client.call_with_retry(Create(node))
        except ApiError as error:
            if error.reason != "AlreadyExists":  # An earlier incarnation, or an earlier try, may have created it.
                raise

    def _give_up_order(self, pool: ElasticPool, node: Obj) -> None:
        name = node["metadata"]["name"]
        if self.upcoming.pop(name, None) is None:
            return  # Something else has created a Node with this name.
        del self._orders.due[name]
        backoff_s = self._backoffs.add_failure(pool, int(name.rpartition("-")[2]), self._ctx.now())
        self._ctx.emit(ScaleUpFailed(pool.name, name, labels_of(node).get(ZONE, ""), backoff_s))
        self.pools_to_refill.add(pool.name)
        self._schedule_scan(0.0)

    def next_nodes(self, pool: ElasticPool) -> Iterator[Obj]:
        """Yield the next node of each of the pool's zones that is not backed off."""
        for number in sorted(self._free_number(pool, zone) for zone in range(len(pool.templates))):
            if backoff_s := self._backoffs.remaining_s(pool, number, self._ctx.now()):
                self._schedule_scan(backoff_s)
            else:
                yield pool.node(number)

    def _free_number(self, pool: ElasticPool, zone: int) -> int:
        """Return the lowest number that a new node in the pool's zone can have."""
        number = self._last_free_number.get((pool.name, zone), zone)
        while not self._is_free(f"{pool.name}-{number}"):
            number += len(pool.templates)
        self._last_free_number[pool.name, zone] = number
        return number

    def _is_free(self, name: str) -> bool:
        """Return whether a new node can have this name. It must not inherit the pods of a machine that has died."""
        if name in self.upcoming or name in self._informers.nodes.objects:
            return False
        return all(
            is_daemon_or_mirror(pod) or pod.finished or rules.is_expendable(pod)
            for pod in self._informers.pod_index.on_node(name)
        )
