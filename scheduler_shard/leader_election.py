"""Leader election: of several scheduler processes, only the one that holds the Lease schedules."""

from collections.abc import Callable

from kube_model.api import ApiError, Create, Update
from kube_model.client import Client
from kube_model.objects import with_metadata
from scheduler_shard.leases import LEADER_LEASE, LEASE_S, RENEW_DEADLINE_S, RETRY_S, LeaseClient

#: A standby waits up to this many retry periods longer than one period. Upstream: JitterFactor.
JITTER_FACTOR = 1.2


class LeaderElector:
    """Acquires and renews the leader's Lease. Upstream: LeaderElector in client-go.

    A background sleep lets the run end. So a standby sleeps in the background unless it may soon take over.
    """

    def __init__(self, client: Client) -> None:
        self._ctx = client.ctx
        self._leases = LeaseClient(client)
        self._last_read_at = 0.0

    async def run(
        self, *, is_leader: bool, on_started_leading: Callable[[], None], on_stopped_leading: Callable[[], None]
    ) -> None:
        """Acquire the Lease unless `is_leader`, then renew it until it is lost. Upstream: LeaderElector.Run."""
        if not is_leader:
            await self._ctx.sleep(RETRY_S, background=self._ctx.incarnation == 1)
            await self._acquire()
        on_started_leading()
        await self._renew()
        on_stopped_leading()

    async def try_acquire_or_renew(self) -> bool:
        """Write the Lease if it is missing, ours or expired, and return whether we hold it.

        Upstream: tryAcquireOrRenew.
        """
        leases = self._leases
        try:
            stored = (await leases.read_all()).get(LEADER_LEASE)
            self._last_read_at = self._ctx.now()
            ours = leases.new_lease(LEADER_LEASE)
            if stored is None:
                await leases.call(Create(ours))
            elif stored["spec"].get("holderIdentity") == leases.identity or leases.age_s(LEADER_LEASE) > LEASE_S:
                await leases.call(Update(with_metadata(ours, resourceVersion=stored["metadata"]["resourceVersion"])))
            else:
                return False
        except ApiError:
            return False
        return True

    async def _acquire(self) -> None:
        """Retry until this process holds the Lease. Upstream: acquire."""
        started_at = self._ctx.now()
        while not await self.try_acquire_or_renew():
            now = self._ctx.now()
            renewal_is_overdue = self._leases.age_s(LEADER_LEASE) > RETRY_S
            # A process that has just restarted has not watched for long enough to see that a renewal is overdue.
            just_restarted = self._ctx.incarnation > 1 and now - started_at < 3 * RETRY_S
            reaches_api_server = now - self._last_read_at < RENEW_DEADLINE_S
            may_take_over = (renewal_is_overdue or just_restarted) and reaches_api_server
            wait_s = RETRY_S * self._ctx.random.uniform(1, 1 + JITTER_FACTOR)
            await self._ctx.sleep(wait_s, background=not may_take_over)

    async def _renew(self) -> None:
        """Keep renewing the Lease, and return when no renewal has succeeded for the renew deadline. Upstream: renew."""
        renewed_at = self._ctx.now()
        while self._ctx.now() - renewed_at < RENEW_DEADLINE_S:
            await self._ctx.sleep(RETRY_S, background=True)
            if await self.try_acquire_or_renew():
                renewed_at = self._ctx.now()
