"""The recorded scenario `cronjob` compares a run with the real controller. These tests cover what it does not reach."""

import json
import math
from datetime import datetime

import pytest

from kube_model.cron import Schedule
from kube_model.trace import ObjectWritten
from schedlab.inputs.errors import InputError
from tests.game_days.builders import fault
from tests.lab import apply, plan_of, pod_spec, pool, thing


def cron_job(schedule="* * * * *", run_for="5s", name="c", version="v1", **spec):
    template = {"metadata": {"annotations": {"schedlab/run-for": run_for}}, "spec": pod_spec(restartPolicy="Never")}
    spec |= {"schedule": schedule, "jobTemplate": {"spec": {"template": template}}}
    return thing(f"batch/{version}", "CronJob", name, spec=spec)


def starts(run):
    return [int(r.at) for r in run.all(ObjectWritten) if (r.event.kind, r.event.verb) == ("Job", "ADDED")]


@pytest.mark.parametrize(
    ("schedule", "zone", "start", "times"),
    [
        ("@hourly", None, "2026-01-01T00:00Z", ["01-01 01:00", "01-01 02:00"]),
        ("@every 1h30m", None, "2026-01-01T00:10Z", ["01-01 01:40", "01-01 03:10"]),
        ("0 9 ? * mon-FRI", "Asia/Tokyo", "2026-01-02T00:00Z", ["01-05 00:00", "01-06 00:00"]),
        ("CRON_TZ=Asia/Tokyo @daily", None, "2026-01-02T00:00Z", ["01-02 15:00", "01-03 15:00"]),
        # A day matches if either of two restricted fields does. A step restricts a field.
        ("0 0 13 * 5", None, "2026-01-08T00:00Z", ["01-09 00:00", "01-13 00:00"]),
        ("0 0 */10 * 5", None, "2026-01-08T00:00Z", ["01-09 00:00", "01-11 00:00"]),
        ("0 0 * * 1/2", None, "2026-01-01T00:00Z", ["01-02 00:00", "01-05 00:00"]),
        # A time that summer time skips is left out, and one that it repeats comes twice.
        ("30 2 * * *", "Europe/Berlin", "2026-03-28T00:00Z", ["03-28 01:30", "03-30 00:30"]),
        ("30 2 * * *", "Europe/Berlin", "2026-10-24T12:00Z", ["10-25 00:30", "10-25 01:30"]),
    ],
)
def test_the_next_times_of_a_schedule(schedule, zone, start, times):
    at = datetime.fromisoformat(start).timestamp()
    for expected in times:
        at = Schedule.parse(schedule, zone).next_after(at)
        assert at == datetime.fromisoformat(f"2026-{expected}Z").timestamp()


def test_a_day_that_never_comes_is_allowed():
    assert Schedule.parse("0 0 31 2 *").next_after(0) == math.inf


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        (cron_job("61 * * * *"), "not allowed as the minute"),
        (cron_job("* * * * 7"), "not allowed as the day of the week"),
        (cron_job("* * L * *"), "not allowed as the day of the month"),
        (cron_job("*/0 * * * *"), "not allowed as the minute"),
        (cron_job("* * * * * *"), "Write five fields"),
        (cron_job("@every soon"), "is not a duration"),
        (cron_job(timeZone="Mars/Olympus"), "is not a time zone"),
        (cron_job(timeZone="../x"), "is not a time zone"),
        (cron_job(concurrencyPolicy="forbid"), 'Did you mean "Forbid"'),
        (cron_job(name="c" * 53), "up to 52 characters"),
    ],
)
def test_what_kubernetes_refuses_is_refused(tmp_path, manifest, message):
    with pytest.raises(InputError, match=message):
        plan_of(json.dumps({"timeline": [apply(0, manifest)]}), tmp_path)


@pytest.mark.parametrize(("deadline", "times"), [(None, [60, 270, 300]), (40, [60, 270, 300]), (20, [60, 300])])
def test_after_an_outage_only_the_latest_time_within_the_deadline_gets_a_job(lab, deadline, times):
    timeline = [apply(0, cron_job(startingDeadlineSeconds=deadline)), fault(70, "crash", "controllers", 200)]
    assert starts(lab(nodes=[pool()], timeline=timeline, duration=330)) == times


@pytest.mark.parametrize("policy", ["Allow", "Forbid", "Replace"])
def test_a_crash_between_a_job_and_the_status_makes_no_second_job(lab, policy):
    timeline = [apply(0, cron_job(run_for="30s", concurrencyPolicy=policy)), fault(60.1015, "crash", "controllers", 5)]
    run = lab(nodes=[pool()], timeline=timeline, duration=170)
    assert (starts(run), run["jobs.complete"]) == ([60, 120], 2)


def test_the_history_is_bounded_and_deleted_jobs_stay_counted(lab):
    run = lab(nodes=[pool()], timeline=[apply(0, cron_job(successfulJobsHistoryLimit=2))], duration="10m30s")
    assert (sorted(run.objects("Job")), len(run.objects("Pod"))) == (["c-29453769", "c-29453770"], 2)
    assert run["jobs.complete"] == 10


def test_deleting_a_cron_job_deletes_its_jobs(lab):
    timeline = [apply(0, cron_job()), {"at": 130, "delete": {"kind": "cronjob", "name": "c"}}]
    run = lab(nodes=[pool()], timeline=timeline, duration=300)
    assert (starts(run), run.objects("Job"), run.objects("Pod")) == ([60, 120], {}, {})


def test_a_cron_job_from_an_old_dump_has_missed_nothing(lab):
    dumped = cron_job("0 3 * * *") | {"status": {"lastScheduleTime": "2024-05-01T03:00:00Z"}}
    dumped["metadata"] |= {"uid": "u", "creationTimestamp": "2024-01-01T00:00:00Z"}
    assert starts(lab(nodes=[pool()], timeline=[apply(0, dumped)], duration="4h")) == [3 * 3600]


def test_a_cron_job_without_a_duration_gets_a_warning(lab):
    run = lab(nodes=[pool()], timeline=[apply(0, cron_job())])
    assert (starts(run), "Set `duration`" in run.warnings[0]) == ([], True)


@pytest.mark.parametrize(
    ("manifest", "advice"),
    [(cron_job("TZ=UTC @daily"), "Move it to timeZone"), (cron_job(version="v1beta1"), "Use batch/v1")],
)
def test_an_outdated_cron_job_is_refused(lab, manifest, advice):
    with pytest.raises(InputError, match=advice):
        lab(nodes=[pool()], timeline=[apply(0, manifest)])
