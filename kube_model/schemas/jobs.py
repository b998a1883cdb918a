"""These are the shapes of a Job and a CronJob."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from kube_model.cron import Schedule, time_zone
from kube_model.job_indexes import IndexSet, parse_range
from kube_model.objects import Obj, dig
from kube_model.schemas.common import SELECTOR, count, dns_label, kind, label_key, metadata, moment, status
from kube_model.schemas.pod import BELONGS_IN_TEMPLATE, TEMPLATE
from kube_model.shapes import Fields, Partial, Problem, integer, matching, one_of, suggest, text
from kube_model.workloads import JOB_CONTROLLER

_MAX_RULES = 20
_MAX_CRON_JOB_NAME = 52
_MAX_EXIT_CODES = 255
#: These limits keep the lists of indexes in the status short.
_MAX_INDEXES = 100_000
_MAX_INDEXES_OF_LARGE_JOB = 10_000


def _check_exit_codes(requirement: Obj) -> Iterator[Problem]:
    values = requirement["values"]
    if len(values) > _MAX_EXIT_CODES:
        yield Problem(("values",), f"there are {len(values)} exit codes. List at most {_MAX_EXIT_CODES}.")
    if values != sorted(set(values)):
        yield Problem(("values",), "the exit codes must increase. Sort them, and list each only once.")
    if requirement["operator"] == "In" and 0 in values:
        yield Problem(("values",), "0 is not a failure, so In cannot match it. Remove it.")


def _check_failure_rule(rule: Obj) -> Iterator[Problem]:
    conditions = rule.get("onPodConditions", ())
    if ("onExitCodes" in rule) == bool(conditions):
        yield Problem((), "a rule needs exactly one of onExitCodes and onPodConditions. Give one.")
    if len(conditions) > _MAX_RULES:
        yield Problem(("onPodConditions",), f"there are {len(conditions)} conditions. List at most {_MAX_RULES}.")


def _check_success_rule(rule: Obj) -> Iterator[Problem]:
    if not rule:
        yield Problem((), "a rule needs succeededIndexes or succeededCount. Add one, or both.")


def _check_rule_count(policy: Obj) -> Iterator[Problem]:
    if len(policy.get("rules", ())) > _MAX_RULES:
        yield Problem(("rules",), f"there are {len(policy['rules'])} rules. List at most {_MAX_RULES}.")


def _check_spec(spec: Obj) -> Iterator[Problem]:
    if spec["template"]["spec"].get("restartPolicy") not in ("Never", "OnFailure"):
        yield Problem(
            ("template", "spec", "restartPolicy"), 'a Job\'s pods must be able to finish. Set "restartPolicy: Never".'
        )
    if spec.get("completionMode") != "Indexed":
        for name in ("backoffLimitPerIndex", "maxFailedIndexes", "successPolicy"):
            if name in spec:
                yield Problem((name,), 'only an Indexed Job can have this. Set "completionMode: Indexed".')
    elif "completions" not in spec and "parallelism" in spec:
        yield Problem(("completionMode",), "an Indexed Job needs completions. Add it.")
    else:
        yield from _check_index_limits(spec)
        yield from _check_success_policy(spec)
    if "podFailurePolicy" in spec:
        yield from _check_failure_policy(spec)
    if spec.get("managedBy", JOB_CONTROLLER) != JOB_CONTROLLER:
        message = "the Job controller leaves this Job alone, so it gets no pods unless you run that controller."
        yield Problem(("managedBy",), message, is_warning=True)


def _check_index_limits(spec: Obj) -> Iterator[Problem]:
    completions = spec.get("completions", 1)
    is_large = "backoffLimitPerIndex" in spec and completions > _MAX_INDEXES
    limit = _MAX_INDEXES_OF_LARGE_JOB if is_large else _MAX_INDEXES
    for name, maximum in (("parallelism", limit), ("maxFailedIndexes", min(limit, completions))):
        if spec.get(name, 0) > maximum:
            yield Problem((name,), f"{spec[name]} is too many for this Indexed Job. Use at most {maximum}.")
    if "maxFailedIndexes" in spec and "backoffLimitPerIndex" not in spec:
        yield Problem(("maxFailedIndexes",), "this needs backoffLimitPerIndex. Add it.")
    if is_large and "maxFailedIndexes" not in spec:
        message = f"with more than {_MAX_INDEXES} completions, this needs maxFailedIndexes. Add it."
        yield Problem(("backoffLimitPerIndex",), message)


def _check_success_policy(spec: Obj) -> Iterator[Problem]:
    completions = spec.get("completions", 1)
    for position, rule in enumerate(dig(spec, "successPolicy", "rules", default=())):
        path = ("successPolicy", "rules", position)
        available = completions
        if (listed := rule.get("succeededIndexes")) is not None:
            if not _are_valid_indexes(listed, completions):
                advice = f'List indexes below {completions} in increasing order, like "0,2-4".'
                yield Problem((*path, "succeededIndexes"), f'"{listed}" is not a list of this Job\'s indexes. {advice}')
                continue
            available = len(IndexSet.parse(listed, completions))
        if rule.get("succeededCount", 0) > available:
            message = f"this rule covers only {available} indexes. Use at most that number."
            yield Problem((*path, "succeededCount"), message)


def _are_valid_indexes(text: str, completions: int) -> bool:
    if not text:
        return True
    bounds = []
    for part in text.split(","):
        span = parse_range(part)
        if not span:
            return False
        bounds += [span[0], span[-1]] if "-" in part else [span[0]]
    return all(low < high for low, high in itertools.pairwise([*bounds, completions]))


def _check_failure_policy(spec: Obj) -> Iterator[Problem]:
    pod_spec = spec["template"]["spec"]
    if pod_spec.get("restartPolicy") == "OnFailure":
        message = 'a podFailurePolicy needs pods that can fail. Set "restartPolicy: Never".'
        yield Problem(("template", "spec", "restartPolicy"), message)
    if spec.get("podReplacementPolicy", "Failed") != "Failed":
        yield Problem(("podReplacementPolicy",), "a Job with a podFailurePolicy allows only Failed. Use that.")
    names = [container["name"] for container in (*pod_spec["containers"], *pod_spec.get("initContainers", ()))]
    for position, rule in enumerate(spec["podFailurePolicy"].get("rules", ())):
        path = ("podFailurePolicy", "rules", position)
        if rule["action"] == "FailIndex" and "backoffLimitPerIndex" not in spec:
            yield Problem((*path, "action"), "FailIndex needs backoffLimitPerIndex. Add it.")
        name = dig(rule, "onExitCodes", "containerName")
        if name is not None and name not in names:
            message = f'the template has no container "{name}". {suggest(name, names)}'
            yield Problem((*path, "onExitCodes", "containerName"), message)


def _check_hostnames(job: Obj) -> Iterator[Problem]:
    spec, name = job["spec"], job["metadata"].get("name")
    if name and spec.get("completionMode") == "Indexed" and (completions := spec.get("completions", 1)):
        hostname = f"{name}-{completions - 1}"
        try:
            dns_label(hostname)
        except ValueError:
            message = f'"{hostname}" cannot be the hostname of a pod. Use a name without dots, or a shorter one.'
            yield Problem(("metadata", "name"), message)


def _check_name_length(cron_job: Obj) -> Iterator[Problem]:
    if len(cron_job["metadata"].get("name", "")) > _MAX_CRON_JOB_NAME:
        message = f"the name is too long to add a time to it. Use up to {_MAX_CRON_JOB_NAME} characters."
        yield Problem(("metadata", "name"), message)


def _checked_by(parse: Callable[[str], object]) -> Callable[[Any], str]:
    def check(value: Any) -> str:
        parse(text(value))
        return str(value)

    return check


_FAILURE_RULE = Fields(
    requires="action",
    rule=_check_failure_rule,
    action=one_of("FailJob", "FailIndex", "Ignore", "Count"),
    onExitCodes=Fields(
        requires="operator values",
        rule=_check_exit_codes,
        containerName=str,
        operator=one_of("In", "NotIn"),
        values=[integer(-(2**31))],
    ),
    onPodConditions=[Fields(requires="type", type=label_key, status=one_of("True", "False", "Unknown"))],
)
_SUCCESS_RULE = Fields(rule=_check_success_rule, succeededIndexes=str, succeededCount=count)
_CONTROLLER_NAME = matching(
    r"(?=.{1,63}$)[a-z0-9]([-.a-z0-9]*[a-z0-9])?/[-A-Za-z0-9/._~%!$&'()*+,;=:]+",
    "a controller's name",
    "Use up to 63 characters, with a domain and a path, like example.com/controller.",
)

_SPEC = Fields(
    requires="template",
    closed=False,
    rule=_check_spec,
    misplaced=BELONGS_IN_TEMPLATE,
    template=TEMPLATE,
    selector=SELECTOR,
    manualSelector=bool,
    parallelism=count,
    completions=count,
    completionMode=one_of("NonIndexed", "Indexed"),
    backoffLimit=count,
    backoffLimitPerIndex=count,
    maxFailedIndexes=count,
    activeDeadlineSeconds=count,
    ttlSecondsAfterFinished=count,
    suspend=bool,
    podReplacementPolicy=one_of("TerminatingOrFailed", "Failed"),
    podFailurePolicy=Fields(rule=_check_rule_count, rules=[_FAILURE_RULE]),
    successPolicy=Fields(requires="rules", rule=_check_rule_count, rules=[_SUCCESS_RULE]),
    managedBy=_CONTROLLER_NAME,
)

SHAPES = {
    "Job": kind(
        rule=_check_hostnames,
        spec=_SPEC,
        status=status(
            "active succeeded failed ready terminating",
            startTime=moment,
            completionTime=moment,
            completedIndexes=str,
            failedIndexes=str,
            uncountedTerminatedPods=Partial({"succeeded": [str], "failed": [str]}),
        ),
    ),
    "CronJob": kind(
        rule=_check_name_length,
        spec=Fields(
            requires="schedule jobTemplate",
            closed=False,
            misplaced={"template": "jobTemplate.spec"},
            schedule=_checked_by(Schedule.parse),
            timeZone=_checked_by(time_zone),
            startingDeadlineSeconds=count,
            concurrencyPolicy=one_of("Allow", "Forbid", "Replace", may_be_empty=True),
            suspend=bool,
            jobTemplate=Fields(requires="spec", metadata=metadata(name=None), spec=_SPEC),
            successfulJobsHistoryLimit=count,
            failedJobsHistoryLimit=count,
        ),
        status=status(
            active=[Partial({"name": str, "uid": str}, requires="name uid")],
            lastScheduleTime=moment,
            lastSuccessfulTime=moment,
        ),
    ),
}
