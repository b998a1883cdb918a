"""This is the shape of a Job."""

from collections.abc import Iterator

from kube_model.objects import Obj
from kube_model.schemas.common import SELECTOR, count, kind, moment, status
from kube_model.schemas.pod import BELONGS_IN_TEMPLATE, TEMPLATE
from kube_model.shapes import Fields, Problem, integer, one_of

_UNMODELLED_JOB_FIELDS = ("podFailurePolicy", "successPolicy", "backoffLimitPerIndex", "maxFailedIndexes", "managedBy")


def _check_job(spec: Obj) -> Iterator[Problem]:
    if spec["template"]["spec"].get("restartPolicy") not in ("Never", "OnFailure"):
        yield Problem(
            ("template", "spec", "restartPolicy"), 'a Job\'s pods must be able to finish. Set "restartPolicy: Never".'
        )
    if spec.get("completionMode") == "Indexed" and "completions" not in spec and "parallelism" in spec:
        yield Problem(("completionMode",), "an Indexed Job needs completions. Add it.")
    for name in _UNMODELLED_JOB_FIELDS:
        if name in spec:
            yield Problem((name,), "this is not modelled, and has no effect.", is_warning=True)


SHAPES = {
    "Job": kind(
        spec=Fields(
            " ".join(_UNMODELLED_JOB_FIELDS),
            requires="template",
            closed=False,
            rule=_check_job,
            misplaced=BELONGS_IN_TEMPLATE,
            template=TEMPLATE,
            selector=SELECTOR,
            manualSelector=bool,
            parallelism=count,
            completions=count,
            completionMode=one_of("NonIndexed", "Indexed"),
            backoffLimit=count,
            activeDeadlineSeconds=integer(1),
            ttlSecondsAfterFinished=count,
            suspend=bool,
            podReplacementPolicy=one_of("TerminatingOrFailed", "Failed"),
        ),
        status=status("active succeeded failed", startTime=moment, completionTime=moment),
    ),
}
