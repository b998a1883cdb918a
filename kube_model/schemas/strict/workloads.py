"""These are the strict checks of workloads, apart from their pod templates, and of autoscalers."""

from collections.abc import Iterator

from kube_model.cron import ZONE_PREFIX
from kube_model.kinds import HPA
from kube_model.objects import EMPTY, Obj, dig
from kube_model.schemas.common import any_name, dns_label
from kube_model.schemas.strict.common import CLAIM_SPEC, SELECTOR, all_of, at_most_everything, if_given
from kube_model.selectors import Selector
from kube_model.shapes import Partial, Problem, Rule, Shape, integer


def _check_no_deadline(spec: Obj) -> Iterator[Problem]:
    if "activeDeadlineSeconds" in spec["template"]["spec"]:
        message = "this workload's pods cannot have a deadline. Remove it, or use a Job."
        yield Problem(("template", "spec", "activeDeadlineSeconds"), message)


def _check_progress_deadline(spec: Obj) -> Iterator[Problem]:
    deadline_s = spec.get("progressDeadlineSeconds", 600)
    if spec.get("minReadySeconds", 0) >= deadline_s:
        message = f"this must be less than progressDeadlineSeconds, which is {deadline_s}. Raise that."
        yield Problem(("minReadySeconds",), message)


def _check_daemon_pace(spec: Obj) -> Iterator[Problem]:
    if dig(spec, "updateStrategy", "type") == "OnDelete":
        return
    rolling = dig(spec, "updateStrategy", "rollingUpdate", default=EMPTY)
    if (rolling.get("maxSurge", 0) in (0, "0%")) == (rolling.get("maxUnavailable", 1) in (0, "0%")):
        message = "a DaemonSet needs either maxSurge or maxUnavailable, which is 1 by default. Set just one to 0."
        yield Problem(("updateStrategy", "rollingUpdate"), message)


def _check_manual_selector(spec: Obj) -> Iterator[Problem]:
    labels = dig(spec, "template", "metadata", "labels", default=EMPTY)
    if not spec.get("manualSelector"):
        return
    if "selector" not in spec:
        yield Problem(("manualSelector",), "this needs a selector. Add one, or remove this.")
    elif not Selector.parse(spec["selector"]).matches(labels):
        yield Problem(("selector",), "this does not match the template. Give the template those labels.")


def _check_generated_selector(spec: Obj) -> Iterator[Problem]:
    if not spec.get("manualSelector") and Selector.parse(spec.get("selector", EMPTY)):
        yield Problem(
            ("selector",), 'a Job gets its selector from the server. Remove it, or set "manualSelector: true".'
        )


def _check_zone_prefix(spec: Obj) -> Iterator[Problem]:
    if ZONE_PREFIX.match(spec["schedule"]):
        yield Problem(("schedule",), "a schedule cannot have a time zone in it. Move it to timeZone.")


def _check_target_group(target: Obj) -> Iterator[Problem]:
    if target["kind"] != "ReplicationController" and "/" not in target.get("apiVersion", ""):
        yield Problem((), "the target needs an apiVersion with a group. Add one, such as apps/v1.")


def _with_spec(rule: Rule | None = None, **fields: Shape) -> Partial:
    return Partial({"spec": Partial(fields, rule=rule)})


def _rolling(**fields: Shape) -> Partial:
    return Partial({"rollingUpdate": Partial(fields)})


SHAPES = {
    "Deployment": _with_spec(
        all_of(_check_no_deadline, _check_progress_deadline),
        selector=SELECTOR,
        strategy=_rolling(maxUnavailable=at_most_everything),
    ),
    "ReplicaSet": _with_spec(_check_no_deadline, selector=SELECTOR),
    "ReplicationController": _with_spec(_check_no_deadline),
    "StatefulSet": _with_spec(
        _check_no_deadline, selector=SELECTOR, volumeClaimTemplates=[Partial({"spec": CLAIM_SPEC})]
    ),
    "DaemonSet": _with_spec(
        all_of(_check_no_deadline, _check_daemon_pace),
        selector=SELECTOR,
        updateStrategy=_rolling(maxSurge=at_most_everything, maxUnavailable=at_most_everything),
    ),
    "Job": _with_spec(_check_manual_selector),
    "CronJob": _with_spec(_check_zone_prefix),
    HPA: _with_spec(minReplicas=integer(1)),
}
MINOR_SHAPES = {
    "StatefulSet": Partial(
        {"metadata": Partial({"name": dns_label}), "spec": Partial({"serviceName": if_given(dns_label)})}
    ),
    "Job": _with_spec(_check_generated_selector),
    HPA: _with_spec(scaleTargetRef=Partial({"kind": any_name, "name": any_name}, rule=_check_target_group)),
}
