"""Resizes and upgrades node pools, as a cloud provider does."""

import asyncio
from collections import Counter, defaultdict, deque
from collections.abc import Callable

from kube_model.api import Create, Get, Patch
from kube_model.client import Client, deletion
from kube_model.machines import wait_for_machine
from kube_model.node import ZONE, Node
from kube_model.objects import Obj, int_or_percent, labels_of
from kube_model.trace import PoolResized
from schedlab.experiment.model import DEFAULT_NODE_DELAY_S, NodePool
from schedlab.experiment.steps import Resize, Upgrade
from schedlab.timeline.actions import Target
from schedlab.timeline.drain import CORDON, Drain
from schedlab.timeline.targets import Targets
from schedlab.timeline.waiting import Watched


class Pools:
    """The operations of a run share this. Those on one pool take turns."""

    def __init__(self, client: Client, targets: Targets, on_progress: Callable[[], None]) -> None:
        self.client = client
        self.on_progress = on_progress
        self.nodes = Watched(client, "Node")
        self.turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._targets = targets

    def first_unused_number(self, pool: NodePool) -> int:
        """Return the first number from which on the pool's node names have never been used."""
        return max(pool.count, self._targets.highest_number(pool.name) + 1)

    def is_down(self, name: str) -> bool:
        return name not in self.nodes.objects or not Node(self.nodes.objects[name]).ready


class PoolOperation:
    def __init__(self, pools: Pools, section: NodePool, step: Resize | Upgrade) -> None:
        self._pools = pools
        self._client = pools.client
        self._ctx = pools.client.ctx
        self._section = section
        self._pool = section.as_pool()
        self._step = step
        self._reason = "resize" if isinstance(step, Resize) else "upgrade"
        pool_delay_s = section.autoscale.delay if section.autoscale else DEFAULT_NODE_DELAY_S
        self._delay_s = pool_delay_s if step.delay is None else step.delay
        #: For each zone, by its position in the pool's list, this is the number of its next node.
        self._next_numbers: list[int] = []
        self._reason_to_stop = f"an earlier step was still changing the pool {section.name}."
        self._has_given_up = False
        #: These drains are under way, or have run out of time.
        self._drains: list[Drain] = []
        #: This says what each new node that is not yet Ready waits for.
        self._new_nodes: dict[str, str] = {}

    @property
    def obstacle(self) -> str:
        """Say what the operation waits for, in words that follow "because". It is empty once it has finished."""
        obstacles = (*(drain.obstacle for drain in self._drains), *self._new_nodes.values())
        return next(filter(None, obstacles), self._reason_to_stop)

    async def run(self) -> None:
        async with self._pools.turns[self._pool.name]:
            self._reason_to_stop = "the run ended first."
            query = Target(f"pool/{self._pool.name}").query()
            listed = (await self._client.call_with_retry(query)).items
            await self._pools.nodes.start()
            first, zones = self._pools.first_unused_number(self._section), len(self._pool.zones) or 1
            self._next_numbers = [first + (zone - first) % zones for zone in range(zones)]
            oldest_first = sorted(map(Node, listed), key=lambda node: (len(node.name), node.name))
            if isinstance(self._step, Resize):
                await self._resize(oldest_first, self._step.count)
            else:
                await self._upgrade(oldest_first, self._step)
            self._reason_to_stop = "" if listed or isinstance(self._step, Resize) else "the pool has no nodes."

    async def _resize(self, nodes: list[Node], count: int) -> None:
        """Add nodes to the emptiest zones, or remove the newest nodes of the fullest. Unready nodes go first."""
        by_zone: list[list[Node]] = [[] for _ in self._next_numbers]
        for node in sorted(nodes, key=lambda node: not node.ready):
            by_zone[self._zone_of(node)].append(node)
        sizes = Counter({zone: len(members) for zone, members in enumerate(by_zone)})
        additions = []
        for _ in range(count - len(nodes)):
            zone = min(sizes, key=lambda zone: (sizes[zone], self._next_numbers[zone]))
            sizes[zone] += 1
            additions.append(self._ctx.spawn(self._add(self._new_node(zone))))
        await asyncio.gather(*additions)

        surplus = [
            max(filter(None, by_zone), key=lambda members: (not members[-1].ready, len(members))).pop()
            for _ in range(len(nodes) - count)
        ]
        await asyncio.gather(*(self._ctx.spawn(self._cordon(node)) for node in surplus))
        for node in surplus:
            if not await self._drain_and_delete(node):
                return

    async def _upgrade(self, nodes: list[Node], step: Upgrade) -> None:
        """Replace each node with a new one in its zone, `maxSurge` plus `maxUnavailable` at a time."""
        surge = int_or_percent(step.max_surge, len(nodes), round_up=True)
        unavailable = int_or_percent(step.max_unavailable, len(nodes), round_up=False) or int(not surge)
        old = deque(nodes)
        slots = [True] * min(surge, len(nodes)) + [False] * min(unavailable, len(nodes))
        await asyncio.gather(*(self._ctx.spawn(self._replace_nodes(old, adds_first=is_surge)) for is_surge in slots))

    async def _replace_nodes(self, old: deque[Node], *, adds_first: bool) -> None:
        while old and not self._has_given_up:
            node = old.popleft()
            if not await self._exists(node):
                continue
            new = self._new_node(self._zone_of(node))
            if adds_first:
                await self._add(new)
            await self._cordon(node)
            if await self._drain_and_delete(node) and not adds_first:
                await self._add(new)

    def _zone_of(self, node: Node) -> int:
        zones = self._pool.zones
        return zones.index(node.labels[ZONE]) if node.labels.get(ZONE) in zones else 0

    def _new_node(self, zone: int) -> Obj:
        number = self._next_numbers[zone]
        self._next_numbers[zone] += len(self._next_numbers)
        return self._pool.node(number, self._pool.resources())

    async def _exists(self, node: Node) -> bool:
        reply = await self._client.call_with_retry(Get("Node", node.name))
        return reply is not None and reply.object["metadata"]["uid"] == node.raw["metadata"]["uid"]

    async def _add(self, node: Obj) -> None:
        """Start a machine, and return when its Node is Ready."""
        name = node["metadata"]["name"]
        self._ctx.emit(PoolResized(self._pool.name, name, +1, f"for the {self._reason}"))
        self._new_nodes[name] = f"the machine of {name} was still starting."
        await self._ctx.sleep(self._delay_s)
        self._new_nodes[name] = f"a fault of its zone or pool kept the machine of {name} from starting."
        await wait_for_machine(self._ctx, labels_of(node))
        self._new_nodes[name] = f"{name} was not Ready."
        # The Node exists already if the reply to an earlier try was lost, or if the autoscaler has just added it.
        reply = await self._client.call_with_retry(Create(node)) or await self._client.call_with_retry(
            Get("Node", name)
        )
        if reply:
            await self._pools.nodes.until(reply.object, lambda current: Node(current).ready)
        del self._new_nodes[name]
        self._pools.on_progress()

    async def _cordon(self, node: Node) -> None:
        same_node = {"metadata": {"uid": node.raw["metadata"]["uid"]}}
        await self._client.call_with_retry(Patch("Node", node.name, CORDON | same_node))

    async def _drain_and_delete(self, node: Node) -> bool:
        """Return whether the node is gone. If its drain runs out of time, the operation gives up."""
        if not await self._exists(node):
            return True
        drain = Drain(self._client, [node.name], self._step.timeout, self._reason, is_down=self._pools.is_down)
        self._drains.append(drain)
        await drain.run()
        if drain.obstacle:
            self._has_given_up = True
            return False
        self._drains.remove(drain)
        await self._client.call_with_retry(deletion(node.raw))
        self._ctx.emit(PoolResized(self._pool.name, node.name, -1, f"for the {self._reason}"))
        self._pools.on_progress()
        return True
