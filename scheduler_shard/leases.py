"""Leases: how shards know who is alive, and who leads. The timings are kube-scheduler's."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any

from kube_model.api import ApiError, Apply, Create, List, Request, Update
from kube_model.client import Client
from kube_model.kinds import API_VERSIONS
from kube_model.objects import Obj, timestamp, with_metadata

LEASE_S, RENEW_DEADLINE_S, RETRY_S = 15, 10.0, 2.0
NAMESPACE, LEADER_LEASE = "kube-system", "kube-scheduler"


class _Leases:
    """A Lease has run out when *we* have seen no change in it for its duration. The holder's clock plays no part."""

    def __init__(self, client: Client) -> None:
        self._client, self._ctx = client, client.ctx
        self._identity = f"{self._ctx.name}_{self._ctx.incarnation}"
        self._heard_at = 0.0
        self._seen: dict[str, tuple[str, float]] = {}

    async def _read(self) -> dict[str, Obj]:
        leases = {each["metadata"]["name"]: each for each in (await self._call(List("Lease", NAMESPACE))).items}
        for name, lease in leases.items():
            if self._seen.get(name, ("",))[0] != (version := lease["metadata"]["resourceVersion"]):
                self._seen[name] = version, self._ctx.now()
        return leases

    def _unchanged_s(self, name: str) -> float:
        return self._ctx.now() - self._seen.setdefault(name, ("", self._ctx.now()))[1]

    def _ours(self, name: str) -> Obj:
        now = self._ctx.unix_time()
        renewed = f"{timestamp(now)[:-1]}.{int(now % 1 * 1e6):06}Z"
        spec = {"holderIdentity": self._identity, "leaseDurationSeconds": LEASE_S, "renewTime": renewed}
        return {
            "apiVersion": API_VERSIONS["Lease"],
            "kind": "Lease",
            "metadata": {"name": name, "namespace": NAMESPACE},
            "spec": spec,
        }

    async def _call(self, request: Request) -> Any:
        """A reply that takes half the renew deadline is given up on."""

        async def attempt() -> Any:
            try:
                return await self._client.call(request, background=True)
            except ApiError as error:
                return error

        task = self._ctx.spawn(attempt())
        timer = self._ctx.call_later(RENEW_DEADLINE_S / 2, task.cancel, background=True)
        await asyncio.wait([task])
        timer.cancel()
        reply = ApiError(504, "Timeout", "no reply in time") if task.cancelled() else task.result()
        if isinstance(reply, ApiError):
            raise reply
        return reply


class Membership(_Leases):
    """Each shard renews a Lease of its own, and reads the others'."""

    async def run(self, index: int, shards: int, on_change: Callable[[list[int]], None]) -> None:
        names = [f"{LEADER_LEASE}-{shard}" for shard in range(shards)]
        alive = list(range(shards))
        while True:
            in_doubt = False
            with contextlib.suppress(ApiError):
                await self._call(Apply(self._ours(names[index])))
                await self._read()
                ages = list(map(self._unchanged_s, names))
                in_doubt = any(2 * RETRY_S < age <= LEASE_S for age in ages)
                if alive != (alive := [shard for shard, age in enumerate(ages) if age <= LEASE_S or shard == index]):
                    on_change(alive)
            await self._ctx.sleep(RETRY_S, background=not in_doubt)


class Election(_Leases):
    async def win(self) -> None:
        began = self._ctx.now()
        while not await self.try_for_lease():
            # While the holder is seen to renew there is nothing to wait for, and a run may end.
            now = self._ctx.now()
            in_doubt = self._unchanged_s(LEADER_LEASE) > RETRY_S or (
                self._ctx.incarnation > 1 and now - began < 3 * RETRY_S
            )
            await self._ctx.sleep(RETRY_S, background=not (in_doubt and now - self._heard_at < RENEW_DEADLINE_S))

    async def lead(self) -> None:
        """Return when the Lease is lost."""
        renewed = self._ctx.now()
        while self._ctx.now() - renewed < RENEW_DEADLINE_S:
            await self._ctx.sleep(RETRY_S, background=True)
            if await self.try_for_lease():
                renewed = self._ctx.now()

    async def try_for_lease(self) -> bool:
        try:
            lease, ours = (await self._read()).get(LEADER_LEASE), self._ours(LEADER_LEASE)
            self._heard_at = self._ctx.now()
            if lease is None:
                await self._call(Create(ours))
            elif lease["spec"].get("holderIdentity") == self._identity or self._unchanged_s(LEADER_LEASE) > LEASE_S:
                await self._call(Update(with_metadata(ours, resourceVersion=lease["metadata"]["resourceVersion"])))
            else:
                return False
        except ApiError:
            return False
        return True
