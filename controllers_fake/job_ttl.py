"""The TTL-after-finished controller deletes a finished Job, with its pods, after ttlSecondsAfterFinished."""

from controllers_fake.base import Controller
from controllers_fake.informers import SharedInformerFactory
from controllers_fake.job_status import final_condition
from kube_model.api import Delete
from kube_model.objects import Obj, is_terminating, key_of, parse_timestamp

#: A longer wait does not keep the run alive.
MAX_FOREGROUND_WAIT_S = 600.0


class TTLAfterFinishedController(Controller):
    name = "ttl-after-finished-controller"

    def __init__(self, informers: SharedInformerFactory) -> None:
        super().__init__(informers, self.process_job)
        self._jobs = informers.for_kind("Job").objects
        informers.subscribe("Job", self._on_job)

    async def process_job(self, key: str) -> None:
        """Delete one Job if its time is over. Upstream: processJob."""
        if not self._has_expired(self._jobs.get(key)):
            return
        # The cache may not show yet that the time was extended.
        job = await self.client.find("Job", key)
        if job and self._has_expired(job):
            await self.client.call(Delete("Job", key, job["metadata"]["uid"], propagation="Foreground"))

    def _has_expired(self, job: Obj | None) -> bool:
        """Return whether `job` must be deleted now. If it must be deleted later, queue it for that time."""
        if job is None or is_terminating(job) or "ttlSecondsAfterFinished" not in job["spec"]:
            return False
        finished_at = final_condition(job).get("lastTransitionTime")
        if finished_at is None:
            return False
        remaining_s = parse_timestamp(finished_at) + job["spec"]["ttlSecondsAfterFinished"] - self.ctx.unix_time()
        if round(remaining_s, 5) <= 0:
            return True
        self.queue.add_after(key_of(job), remaining_s, background=remaining_s > MAX_FOREGROUND_WAIT_S)
        return False

    def _on_job(self, old: Obj | None, new: Obj | None) -> None:
        if new and "ttlSecondsAfterFinished" in new["spec"]:
            self.queue.add(key_of(new))
