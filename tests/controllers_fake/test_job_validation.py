"""The real API server refuses the same Jobs."""

import pytest

from kube_model.objects import with_metadata
from kube_model.schemas import validate
from kube_model.shapes import format_path
from tests.controllers_fake.test_job import IGNORE_DISRUPTIONS, indexed, job, on_exit


def succeeds_with(**rule):
    return indexed(successPolicy={"rules": [rule]})


FAILURE_RULE = "spec.podFailurePolicy.rules[0]"
SUCCESS_RULE = "spec.successPolicy.rules[0]"
#: Each Job comes with the place of its error, or with None if it is valid.
CASES = [
    (job(backoffLimitPerIndex=1), "spec.backoffLimitPerIndex"),
    (job(successPolicy={"rules": [{"succeededCount": 1}]}), "spec.successPolicy"),
    (job(managedBy="queue"), "spec.managedBy"),
    (job(activeDeadlineSeconds=0), None),
    (job(restart="OnFailure", podFailurePolicy=IGNORE_DISRUPTIONS), "spec.template.spec.restartPolicy"),
    (job(podFailurePolicy=IGNORE_DISRUPTIONS, podReplacementPolicy="TerminatingOrFailed"), "spec.podReplacementPolicy"),
    (job(podFailurePolicy={"rules": []}), None),
    (job(podFailurePolicy={"rules": [{"action": "Count"}]}), FAILURE_RULE),
    (job(podFailurePolicy={"rules": on_exit("Count")["rules"] * 21}), "spec.podFailurePolicy.rules"),
    (job(podFailurePolicy=on_exit("FailIndex")), f"{FAILURE_RULE}.action"),
    (job(podFailurePolicy=on_exit("Count", values=[0])), f"{FAILURE_RULE}.onExitCodes.values"),
    (job(podFailurePolicy=on_exit("Count", "NotIn", values=[0])), None),
    (job(podFailurePolicy=on_exit("Count", values=[2, 1])), f"{FAILURE_RULE}.onExitCodes.values"),
    (job(podFailurePolicy=on_exit("Count", containerName="ap")), f"{FAILURE_RULE}.onExitCodes.containerName"),
    (indexed(maxFailedIndexes=1), "spec.maxFailedIndexes"),
    (indexed(backoffLimitPerIndex=1, maxFailedIndexes=4), "spec.maxFailedIndexes"),
    (indexed(backoffLimitPerIndex=1, completions=100_001), "spec.backoffLimitPerIndex"),
    (indexed(backoffLimitPerIndex=1, restart="OnFailure"), None),
    (indexed(parallelism=100_001), "spec.parallelism"),
    (indexed(successPolicy={"rules": []}), "spec.successPolicy"),
    (with_metadata(indexed(), name="a.b"), "metadata.name"),
    (succeeds_with(), SUCCESS_RULE),
    (succeeds_with(succeededCount=4), f"{SUCCESS_RULE}.succeededCount"),
    (succeeds_with(succeededCount=0), None),
    (succeeds_with(succeededIndexes="0,2", succeededCount=3), f"{SUCCESS_RULE}.succeededCount"),
    (succeeds_with(succeededIndexes="0,1-2"), None),
    *((succeeds_with(succeededIndexes=bad), f"{SUCCESS_RULE}.succeededIndexes") for bad in ("3", "1,0", "1-1", "a")),
]


@pytest.mark.parametrize(("manifest", "place"), CASES)
def test_an_error_names_its_place(manifest, place):
    errors = [format_path(problem.path) for problem in validate(manifest)[1] if not problem.is_warning]
    assert errors == ([place] if place else [])
