import pytest

from controllers_fake.job_pods import COMPLETION_INDEX, TRACKING_FINALIZER, JobPods
from kube_model.job_indexes import IndexSet
from kube_model.objects import condition_of, parse_timestamp, with_metadata
from kube_model.trace import PodCreated
from tests.lab import apply, parsed_pod, pod, pod_spec, pool, thing

FAILS = {"schedlab/exit-code": "3"}
RUNS_LONG = {"schedlab/run-for": "1h"}
IGNORE_DISRUPTIONS = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}


def job(annotations=None, restart="Never", cpu=None, **spec):
    template = {"metadata": {"annotations": annotations}, "spec": pod_spec(cpu, restartPolicy=restart)}
    return thing("batch/v1", "Job", "work", spec={"template": template, **spec})


def indexed(annotations=None, completions=3, **spec):
    return job(annotations, completionMode="Indexed", completions=completions, **spec)


def on_exit(action, operator="In", values=(3,), **more):
    return {"rules": [{"action": action, "onExitCodes": {"operator": operator, "values": list(values), **more}}]}


def drain(at, node="n-0"):
    return [{"at": at, "drain": {"target": f"node/{node}"}}, {"at": at + 0.5, "uncordon": {"target": f"node/{node}"}}]


def crash(at, seconds=1):
    return {"at": at, "fault": {"kind": "crash", "target": "controllers", "for": seconds}}


def status_of(run):
    return run.objects("Job")["work"]["status"]


def conditions_of(run):
    return [(condition["type"], condition["reason"]) for condition in status_of(run).get("conditions", ())]


def creation_times(run):
    return [round(at) for at in run.times(PodCreated)]


def indexes_created(run):
    return [int(name.split("-")[1]) for name in run.names.values()]


@pytest.mark.parametrize("mode", ["NonIndexed", "Indexed"])
def test_a_job_runs_its_completions_a_few_at_a_time(lab, mode):
    run = lab(nodes=[pool()], timeline=[apply(0, job(completions=5, parallelism=2, completionMode=mode))])
    assert creation_times(run) == [0, 0, 12, 12, 24]
    assert conditions_of(run) == [("SuccessCriteriaMet", "CompletionsReached"), ("Complete", "CompletionsReached")]
    assert status_of(run)["succeeded"] == 5
    assert not any(obj["metadata"].get("finalizers") for obj in run.objects("Pod").values())


def test_pod_events_are_batched_for_a_second(lab):
    instant = {"schedlab/startup": "0s", "schedlab/run-for": "1ms"}
    assert creation_times(lab(nodes=[pool()], timeline=[apply(0, job(instant, completions=4))])) == [0, 1, 2, 3]


def test_a_job_with_more_pods_than_one_sync_counts_counts_each_once(lab):
    nodes = [pool(capacity={"pods": 600})]
    run = lab(nodes=nodes, timeline=[apply(0, job(completions=510, parallelism=510)), crash(20, 30)])
    assert run["pods.created"] == 510
    assert status_of(run)["succeeded"] == 510


def test_an_indexed_pod_knows_its_index(lab):
    run = lab(nodes=[pool()], timeline=[apply(0, indexed(parallelism=3))])
    last = next(obj for name, obj in run.objects("Pod").items() if name.startswith("work-2-"))
    assert last["spec"]["hostname"] == "work-2"
    assert last["metadata"]["labels"][COMPLETION_INDEX] == "2"
    assert last["metadata"]["annotations"][COMPLETION_INDEX] == "2"
    assert [variable["name"] for variable in last["spec"]["containers"][0]["env"]] == ["JOB_COMPLETION_INDEX"]


def test_a_restart_does_not_repeat_indexes_whose_pods_are_gone(lab):
    run = lab(nodes=[pool()], timeline=[apply(0, indexed(completions=4)), *drain(28), crash(32)])
    assert indexes_created(run) == [0, 1, 2, 2, 3]
    assert status_of(run)["completedIndexes"] == "0-3"


def test_the_finalizer_keeps_a_deleted_pod_until_it_is_counted(lab):
    timeline = [apply(0, job()), crash(5, 30), *drain(15)]
    (kept,) = lab(duration=30, nodes=[pool()], timeline=timeline).objects("Pod").values()
    assert kept["metadata"]["finalizers"] == [TRACKING_FINALIZER]
    run = lab(nodes=[pool()], timeline=timeline)
    assert run["pods.created"] == 1
    assert status_of(run)["succeeded"] == 1
    assert run.objects("Pod") == {}


@pytest.mark.parametrize("faults", [[], [crash(4, 5)]], ids=["running", "down"])
def test_the_pods_of_a_deleted_job_lose_their_finalizers(lab, faults):
    timeline = [
        apply(0, job(RUNS_LONG, parallelism=2, cpu=1)),
        *faults,
        {"at": 5, "delete": {"kind": "Job", "name": "work"}},
    ]
    assert lab(nodes=[pool()], timeline=timeline).objects("Pod") == {}


def test_a_pod_without_a_controller_loses_the_finalizer(lab):
    run = lab(nodes=[pool()], timeline=[apply(0, job(), with_metadata(pod("stray"), finalizers=[TRACKING_FINALIZER]))])
    assert not run.objects("Pod")["stray"]["metadata"].get("finalizers")


def test_a_failing_job_backs_off_and_gives_up(lab):
    run = lab(nodes=[pool()], timeline=[apply(0, job(FAILS, backoffLimit=2))])
    assert creation_times(run) == [0, 21, 52]
    assert conditions_of(run) == [("FailureTarget", "BackoffLimitExceeded"), ("Failed", "BackoffLimitExceeded")]
    assert status_of(run)["failed"] == 3


@pytest.mark.parametrize(
    ("failing", "reason"),
    [(job(FAILS, "OnFailure"), "BackoffLimitExceeded"), (job(activeDeadlineSeconds=5), "DeadlineExceeded")],
)
def test_a_job_that_fails_stops_its_pods(lab, failing, reason):
    run = lab(nodes=[pool()], timeline=[apply(0, failing)])
    assert condition_of(run.objects("Job")["work"], "Failed")["reason"] == reason
    assert run["pods.created"] == 1
    assert run["pods.deleted"] == 1
    assert status_of(run)["failed"] == 1


def test_a_job_is_failed_only_when_its_pods_have_stopped(lab):
    timeline = [apply(0, job(RUNS_LONG | {"schedlab/shutdown": "20s"}, activeDeadlineSeconds=5))]
    stopping = lab(duration=15, nodes=[pool()], timeline=timeline)
    assert conditions_of(stopping) == [("FailureTarget", "DeadlineExceeded")]
    assert status_of(stopping)["terminating"] == 1
    conditions = status_of(lab(nodes=[pool()], timeline=timeline))["conditions"]
    target_at, failed_at = (parse_timestamp(condition["lastTransitionTime"]) for condition in conditions)
    assert failed_at - target_at == 21


def test_a_job_whose_pod_never_fits_reaches_its_deadline(lab):
    run = lab(nodes=[pool()], timeline=[apply(0, job(cpu=9, activeDeadlineSeconds=90))])
    assert run["jobs.failed"] == 1


def test_an_evicted_pod_counts_as_failed_and_a_finished_job_expires(lab):
    timeline = [apply(0, job(ttlSecondsAfterFinished=100)), *drain(5)]
    status = status_of(lab(duration=60, nodes=[pool()], timeline=timeline))
    assert status["failed"] == 1
    assert status["succeeded"] == 1
    expired = lab(nodes=[pool()], timeline=timeline)
    assert expired.objects("Job") == {}
    assert expired.objects("Pod") == {}


def test_a_failure_policy_can_ignore_a_disruption(lab):
    run = lab(nodes=[pool()], timeline=[apply(0, job(backoffLimit=0, podFailurePolicy=IGNORE_DISRUPTIONS)), *drain(5)])
    assert run["pods.created"] == 2
    assert run["jobs.complete"] == 1
    assert "failed" not in status_of(run)


def test_a_failure_policy_can_ignore_the_loss_of_a_node(lab):
    work = job(RUNS_LONG, backoffLimit=0, podFailurePolicy=IGNORE_DISRUPTIONS)
    timeline = [apply(0, work), {"at": 5, "delete": {"kind": "Node", "name": "n-0"}}]
    run = lab(nodes=[pool()], timeline=timeline)
    assert run["pods.created"] == 2
    assert conditions_of(run) == []


@pytest.mark.parametrize(
    ("policy", "reason"),
    [
        (on_exit("FailJob"), "PodFailurePolicy"),
        (on_exit("FailJob", "NotIn", [4], containerName="app"), "PodFailurePolicy"),
        (on_exit("FailJob", "NotIn"), "BackoffLimitExceeded"),
        ({"rules": on_exit("Count")["rules"] + on_exit("FailJob")["rules"]}, "BackoffLimitExceeded"),
    ],
)
def test_the_first_rule_that_matches_an_exit_code_decides(lab, policy, reason):
    run = lab(nodes=[pool()], timeline=[apply(0, job(FAILS, backoffLimit=1, podFailurePolicy=policy))])
    assert conditions_of(run)[-1] == ("Failed", reason)


@pytest.mark.parametrize(("policy", "replaced_at"), [("TerminatingOrFailed", 15), ("Failed", 35)])
def test_the_replacement_policy_says_whether_a_terminating_pod_has_failed(lab, policy, replaced_at):
    work = job({"schedlab/shutdown": "20s"}, podReplacementPolicy=policy)
    assert creation_times(lab(nodes=[pool()], timeline=[apply(0, work), *drain(5)])) == [0, replaced_at]


def test_pod_gc_fails_a_deleted_pod_that_has_no_node(lab):
    start = apply(0, job(cpu=9, podReplacementPolicy="Failed"))
    (name,) = lab(nodes=[pool()], timeline=[start]).objects("Pod")
    run = lab(nodes=[pool()], timeline=[start, {"at": 5, "delete": {"kind": "Pod", "name": name}}])
    assert creation_times(run) == [0, 21]
    assert status_of(run)["failed"] == 1


@pytest.mark.parametrize(
    ("spec", "created", "failed_indexes", "reason"),
    [
        ({"parallelism": 3}, [0, 1, 2, 0, 1, 2], "0-2", "FailedIndexes"),
        ({"maxFailedIndexes": 1}, [0, 0, 1, 1], "0,1", "MaxFailedIndexesExceeded"),
        ({"podFailurePolicy": on_exit("FailIndex")}, [0, 1, 2], "0-2", "FailedIndexes"),
    ],
)
def test_each_index_has_its_own_backoff_limit(lab, spec, created, failed_indexes, reason):
    run = lab(nodes=[pool()], timeline=[apply(0, indexed(FAILS, backoffLimitPerIndex=1, **spec)), crash(15)])
    assert indexes_created(run) == created
    assert status_of(run)["failedIndexes"] == failed_indexes
    assert status_of(run)["failed"] == len(created)
    assert conditions_of(run)[-1] == ("Failed", reason)


@pytest.mark.parametrize(
    ("rule", "completed"),
    [
        ({"succeededCount": 2}, "0,1"),
        ({"succeededIndexes": "0,2"}, "0-2"),
        ({"succeededIndexes": "1-3", "succeededCount": 1}, "0,1"),
    ],
)
def test_a_success_policy_ends_the_job_early(lab, rule, completed):
    run = lab(nodes=[pool()], timeline=[apply(0, indexed(completions=5, successPolicy={"rules": [rule]}))])
    assert status_of(run)["completedIndexes"] == completed
    assert conditions_of(run)[-1] == ("Complete", "SuccessPolicy")


def suspended_from_5_to(resumed_at):
    versions = {0: False, 5: True, resumed_at: False}
    return [apply(at, job(suspend=value, backoffLimit=0, activeDeadlineSeconds=15)) for at, value in versions.items()]


def test_a_suspended_job_loses_its_pods_without_failures_and_restarts_its_deadline(lab):
    run = lab(nodes=[pool()], timeline=suspended_from_5_to(10))
    assert creation_times(run) == [0, 10]
    assert conditions_of(run)[0] == ("Suspended", "JobResumed")
    assert run["jobs.complete"] == 1


def test_a_job_that_is_resumed_after_its_old_deadline_fails(lab):
    """Kubernetes 1.34.3 checks the deadline before it resets startTime."""
    run = lab(nodes=[pool()], timeline=suspended_from_5_to(30))
    assert creation_times(run) == [0]
    assert conditions_of(run)[-1] == ("Failed", "DeadlineExceeded")


def test_an_adopted_pod_gets_the_finalizer_and_is_counted(lab):
    labels = {"app": "work"}
    adopter = job(manualSelector=True, selector={"matchLabels": labels})
    adopter["spec"]["template"]["metadata"]["labels"] = labels
    stray = pod("stray", labels=labels, annotations={"schedlab/run-for": "10s"}, restartPolicy="Never")
    run = lab(nodes=[pool()], timeline=[apply(0, stray), apply(5, adopter)])
    assert run["pods.created"] == 1
    assert run["jobs.complete"] == 1


def test_lower_parallelism_removes_pending_pods_first_and_counts_no_failure(lab):
    timeline = [apply(0, job(RUNS_LONG, cpu=1, parallelism=4)), apply(5, job(RUNS_LONG, cpu=1, parallelism=2))]
    run = lab(duration=20, nodes=[pool(cpu=2)], timeline=timeline)
    assert list(run.placement().values()) == ["n-0", "n-0"]
    assert status_of(run)["ready"] == 2
    assert "failed" not in status_of(run)


def test_an_indexed_job_removes_repeated_and_invalid_indexes():
    pods = JobPods()
    for name, index, node in [("a", "0", "n"), ("b", "0", None), ("c", "1", None), ("d", "2", "n"), ("e", "x", "n")]:
        pods.add(parsed_pod(name, annotations={COMPLETION_INDEX: index}, **({"nodeName": node} if node else {})))
    assert [surplus.name for surplus in pods.for_removal(indexed(completions=2)["spec"], 0)] == ["b", "d", "e"]


def test_a_job_that_another_controller_manages_is_left_alone(lab):
    run = lab(nodes=[pool()], timeline=[apply(0, job(managedBy="example.com/queue"))])
    assert run["pods.created"] == 0
    assert status_of(run) == {}
    assert any("managedBy" in str(warning) for warning in run.warnings)


def test_index_sets_merge_and_are_cut_at_the_completions():
    indexes = IndexSet.parse("1,3-4,bad,7-20", completions=9).with_indexes([2, 4])
    assert str(indexes) == "1-4,7,8"
    assert list(indexes.missing_below(10)) == [0, 5, 6, 9]
    assert [index for index in range(10) if index in indexes] == [1, 2, 3, 4, 7, 8]
