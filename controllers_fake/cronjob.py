"""The CronJob controller creates a Job at each time of a CronJob's schedule, and deletes old Jobs."""

import math
from datetime import datetime

from controllers_fake.base import Controller
from controllers_fake.informers import SharedInformerFactory
from controllers_fake.job_status import final_condition
from kube_model.api import ApiError
from kube_model.cron import Schedule, time_zone
from kube_model.kinds import has_retired_version
from kube_model.objects import (
    EMPTY,
    Obj,
    controller_of,
    controller_reference,
    dig,
    is_terminating,
    key_of,
    parse_timestamp,
    timestamp,
)

SCHEDULED_AT = "batch.kubernetes.io/cronjob-scheduled-timestamp"
#: The controller wakes up this long after a scheduled time.
WAKE_UP_DELAY_S = 0.1
_HISTORY_LIMITS = {"Complete": "successfulJobsHistoryLimit", "Failed": "failedJobsHistoryLimit"}


class CronJobController(Controller):
    name = "cronjob-controller"

    def __init__(self, informers: SharedInformerFactory) -> None:
        super().__init__(informers, self.sync)
        self._cron_jobs = informers.for_kind("CronJob").objects
        self._jobs = informers.owner_index("Job")
        informers.subscribe("CronJob", self._on_cron_job)
        informers.subscribe("Job", self._on_job)

    async def sync(self, key: str) -> None:
        """Bring one CronJob's Jobs and status up to date. Upstream: syncCronJob and cleanupFinishedJobs."""
        cron_job = self._cron_jobs.get(key)
        if cron_job is None or has_retired_version(cron_job):
            return
        jobs = {job["metadata"]["uid"]: job for job in self._jobs.owned_by(cron_job)}
        status = dict(cron_job.get("status", EMPTY))
        status["active"] = [job for job in status.get("active", ()) if await self._is_active(cron_job, job, jobs)]
        successes = [dig(job, "status", "completionTime", default="") for job in jobs.values()]
        status["lastSuccessfulTime"] = max([status.get("lastSuccessfulTime", ""), *successes])
        await self._delete_history(cron_job, list(jobs.values()))
        if not is_terminating(cron_job) and not cron_job["spec"]["suspend"]:
            await self._follow_schedule(cron_job, status)
        await self.update_status(cron_job, status, keep_zero=(), is_conditional=True)

    async def _is_active(self, cron_job: Obj, reference: Obj, cached: dict[str, Obj]) -> bool:
        """Return whether a Job of the status has yet to finish. The cache may not have a new Job."""
        job = cached.get(reference["uid"]) or await self.client.find("Job", _job_key(cron_job, reference))
        if job is None:
            self.recorder.normal(cron_job, "MissingJob", f"Active job went missing: {reference['name']}")
        elif outcome := final_condition(job).get("type"):
            message = f"Saw completed job: {reference['name']}, condition: {outcome}"
            self.recorder.normal(cron_job, "SawCompletedJob", message)
        return job is not None and not final_condition(job)

    async def _delete_history(self, cron_job: Obj, jobs: list[Obj]) -> None:
        jobs.sort(key=lambda job: (dig(job, "status", "startTime", default="never"), key_of(job)))
        for outcome, limit in _HISTORY_LIMITS.items():
            finished = [job for job in jobs if final_condition(job).get("type") == outcome]
            for job in finished[: max(0, len(finished) - cron_job["spec"][limit])]:
                await self._delete_job(cron_job, job)

    async def _follow_schedule(self, cron_job: Obj, status: Obj) -> None:
        """Start the Job for the latest time that has come, if the policy allows it. Earlier times are skipped."""
        spec = cron_job["spec"]
        schedule = Schedule.parse(spec["schedule"], spec.get("timeZone"))
        due, upcoming = self._times(cron_job, schedule)
        if upcoming < math.inf:
            # A schedule never ends, so it does not keep the run alive.
            self.queue.add_after(key_of(cron_job), upcoming + WAKE_UP_DELAY_S - self.ctx.unix_time(), background=True)
        if due is None:
            return
        if status["active"] and spec["concurrencyPolicy"] == "Forbid":
            message = "Not starting job because prior execution is running and concurrency policy is Forbid"
            self.recorder.normal(cron_job, "JobAlreadyActive", message)
            return
        job = job_for(cron_job, due)
        if any(reference["name"] == job["metadata"]["name"] for reference in status["active"]):
            return  # A period below a minute gives several times the same name.
        if spec["concurrencyPolicy"] == "Replace":
            for reference in list(status["active"]):
                if running := await self.client.find("Job", _job_key(cron_job, reference)):
                    await self._delete_job(cron_job, running)
                status["active"].remove(reference)
        if created := await self._create_job(cron_job, job):
            fields = {field: created["metadata"][field] for field in ("name", "namespace", "uid", "resourceVersion")}
            status["active"].append({"apiVersion": "batch/v1", "kind": "Job", **fields})
            status["lastScheduleTime"] = timestamp(due)

    def _times(self, cron_job: Obj, schedule: Schedule) -> tuple[float | None, float]:
        """Return the latest scheduled time that has no Job and is within its deadline, if any, and the next time."""
        spec, now = cron_job["spec"], self.ctx.unix_time()
        last = dig(cron_job, "status", "lastScheduleTime") or cron_job["metadata"]["creationTimestamp"]
        # A dump can be much older than the run. Its CronJobs have missed nothing in between.
        since = max(parse_timestamp(last), int(self.ctx.epoch), now - spec.get("startingDeadlineSeconds", math.inf))
        due = None
        while (since := schedule.next_after(since)) <= now:
            due = since
        return due, since

    async def _create_job(self, cron_job: Obj, job: Obj) -> Obj | None:
        """Create `job` and return it. Its name is fixed, so a sync after a crash finds it and makes no second one."""
        try:
            created = await self.client.create(job)
        except ApiError as error:
            if error.reason != "AlreadyExists":
                self.recorder.warning(cron_job, "FailedCreate", f"Error creating job: {error.message}")
                raise
            existing = await self.client.find("Job", key_of(job))
            is_ours = existing and (controller_of(existing) or EMPTY).get("uid") == cron_job["metadata"]["uid"]
            return existing if is_ours else None
        self.recorder.normal(cron_job, "SuccessfulCreate", f"Created job {job['metadata']['name']}")
        return created

    async def _delete_job(self, cron_job: Obj, job: Obj) -> None:
        if await self.client.delete(job):
            self.recorder.normal(cron_job, "SuccessfulDelete", f"Deleted job {job['metadata']['name']}")

    def _on_cron_job(self, old: Obj | None, new: Obj | None) -> None:
        if new:
            self.queue.add(key_of(new))

    def _on_job(self, old: Obj | None, new: Obj | None) -> None:
        for job in filter(None, (old, new)):
            if (owner := controller_of(job)) and owner["kind"] == "CronJob":
                self.queue.add(f"{job['metadata']['namespace']}/{owner['name']}")


def _job_key(cron_job: Obj, reference: Obj) -> str:
    return f"{cron_job['metadata']['namespace']}/{reference['name']}"


def job_for(cron_job: Obj, due: float) -> Obj:
    """Return the Job for one scheduled time. Its name ends with that time in minutes."""
    template = cron_job["spec"]["jobTemplate"]
    local_time = datetime.fromtimestamp(due, time_zone(cron_job["spec"].get("timeZone")))
    metadata = {
        "name": f"{cron_job['metadata']['name']}-{int(due // 60)}",
        "namespace": cron_job["metadata"]["namespace"],
        "labels": dig(template, "metadata", "labels"),
        "annotations": dig(template, "metadata", "annotations", default=EMPTY)
        | {SCHEDULED_AT: local_time.isoformat().replace("+00:00", "Z")},
        "ownerReferences": [controller_reference(cron_job)],
    }
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": template["spec"]}
