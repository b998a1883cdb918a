"""A crash of the controllers, at any moment, changes no end state."""

import re
from collections import Counter
from random import Random

import pytest

from controllers_fake.job import JobController
from kube_model.objects import condition_of, controller_of, dig, is_terminating, with_metadata, without
from kube_model.trace import ObjectWritten, PodChanged, PodCreated, PodDeleted
from tests.controllers_fake.test_job import FAILS, crash, indexed, job
from tests.lab import apply, pod_spec, pool, thing, workload

#: The cluster settles between two steps, even with crashes. Otherwise a crash could merge two rollouts into one.
STEP_S = 400
KINDS = ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet")
CLAIM = {
    "metadata": {"name": "data"},
    "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
}
BUDGET = thing(
    "policy/v1",
    "PodDisruptionBudget",
    "budget",
    spec={"maxUnavailable": 1, "selector": {"matchLabels": {"app": "deployment"}}},
)


def random_options(random):
    surge = random.choice([{"maxSurge": 1, "maxUnavailable": 0}, {"maxSurge": 0, "maxUnavailable": 1}])
    return {
        "Deployment": {"strategy": random.choice([{"type": "Recreate"}, {"rollingUpdate": surge}])},
        "ReplicaSet": {},
        "StatefulSet": {
            "podManagementPolicy": random.choice(["OrderedReady", "Parallel"]),
            "updateStrategy": random.choice([{"type": "OnDelete"}, {"rollingUpdate": {"partition": 1}}, {}]),
            "volumeClaimTemplates": [CLAIM],
        },
        "DaemonSet": {"updateStrategy": random.choice([{"type": "OnDelete"}, {"rollingUpdate": surge}])},
    }


def version_of(kind, options, image, replicas):
    spec = pod_spec() | {"containers": [{"name": "app", "image": image}]}
    size = {} if kind == "DaemonSet" else {"replicas": replicas}
    return workload(kind, kind.lower(), spec, **options[kind], **size)


def drain_all(at):
    """Drain both nodes in turn, so that the pods which are replaced do not depend on where they were placed."""
    steps = []
    for offset, node in ((0, "node/n-0"), (STEP_S / 2, "node/n-1")):
        steps.append({"at": at + offset, "drain": {"target": node}})
        steps.append({"at": at + offset + STEP_S / 2 - 1, "uncordon": {"target": node}})
    return steps


def random_timeline(random):
    options = random_options(random)
    image, replicas = "app:0", 3
    timeline = [apply(0, BUDGET, *(version_of(kind, options, image, replicas) for kind in KINDS))]
    actions = ["rollout", "scale", "drain", random.choice(["rollout", "scale", "delete"])]
    random.shuffle(actions)
    for number, action in enumerate(actions, 1):
        at = number * STEP_S
        if action == "drain":
            # The drain removes running and finished pods of these Jobs.
            jobs = {
                "plain": job(completions=4, parallelism=2, ttlSecondsAfterFinished=random.choice([5, 9999])),
                "indexed": indexed(completions=6, parallelism=2, backoffLimit=20),
                "failing": indexed(FAILS, completions=2, parallelism=2, backoffLimitPerIndex=1),
            }
            timeline.append(apply(at - 18, *(with_metadata(obj, name=name) for name, obj in jobs.items())))
            timeline += drain_all(at)
        elif action == "delete":
            kind = random.choice(KINDS)
            timeline.append({"at": at, "delete": {"kind": kind, "name": kind.lower()}})
        else:
            if action == "rollout":
                image = f"app:{number}"
            else:
                replicas = random.choice([count for count in (1, 2, 4, 5) if count != replicas])
            timeline.append(apply(at, *(version_of(kind, options, image, replicas) for kind in KINDS)))
    return timeline


def random_crashes(random, run):
    """Return a crash for each step, just before or after one of the writes that the step led to."""
    writes = (PodCreated, PodChanged, PodDeleted, ObjectWritten)
    times = {}
    for record in run.records:
        if isinstance(record.event, writes) and record.at > 0:
            times.setdefault((record.at + 20) // (STEP_S / 2), set()).add(record.at)
    moments = [random.choice(sorted(group)) + random.choice([-0.0005, 0.0005]) for group in times.values()]
    return [crash(round(at, 4), random.choice([0.1, 3, 15])) for at in moments if at > 0.001]


def without_generated_part(name):
    return re.sub(r"(-[b-df-hj-np-tv-z0-9]{5,10})+$", "", name)


def end_state(run):
    """Count the facts about the end of `run` that depend on no time, generated name or choice of node."""
    facts = Counter()
    for name, obj in run.objects("Pod").items():
        owner = controller_of(obj)["kind"]
        finalizers = tuple(obj["metadata"].get("finalizers", ()))
        if owner != "Job" or finalizers or obj["status"]["phase"] not in ("Succeeded", "Failed"):
            # A ReplicaSet has no rollout, so its pods' images depend on which of them it has deleted.
            image = obj["spec"]["containers"][0]["image"] if not name.startswith("replicaset") else None
            ready = condition_of(obj, "Ready").get("status")
            facts["Pod", without_generated_part(name), image, ready, is_terminating(obj), finalizers] += 1
    for kind in (*KINDS, "PodDisruptionBudget", "PersistentVolumeClaim"):
        for name, obj in run.objects(kind).items():
            status = without(obj["status"], "conditions", "observedGeneration")
            revision = dig(obj, "metadata", "annotations", "deployment.kubernetes.io/revision")
            facts[kind, name, obj["spec"].get("replicas"), revision, str(sorted(status.items()))] += 1
    for name, obj in run.objects("ControllerRevision").items():
        facts["ControllerRevision", name, obj["revision"]] += 1
    for obj in run.objects("PersistentVolume").values():
        facts["PersistentVolume", obj["spec"]["claimRef"]["name"], obj["status"]["phase"]] += 1
    for name, obj in run.objects("Job").items():
        status = obj["status"]
        results = [status.get(field) for field in ("succeeded", "completedIndexes", "failedIndexes")]
        facts["Job", name, *results, *(condition["type"] for condition in status.get("conditions", ()))] += 1
    for uid in {record.event.uid for record in run.all(PodChanged) if record.event.phase == "Succeeded"}:
        if run.names[uid].startswith(("plain", "indexed")):
            facts["work done", without_generated_part(run.names[uid])] += 1
    return facts


def differences(lab, seed, tries=2):
    """Return the facts that only the run without crashes has, and those that only a run with crashes has."""
    random = Random(seed)
    timeline = random_timeline(random)
    calm = lab(seed=seed, nodes=[pool(2)], timeline=timeline)
    expected = end_state(calm)
    for _ in range(tries):
        found = end_state(lab(seed=seed, nodes=[pool(2)], timeline=timeline + random_crashes(random, calm)))
        if found != expected:
            return list(expected - found), list(found - expected)
    return None


@pytest.mark.parametrize("seed", range(5))
def test_crashes_of_the_controllers_change_no_end_state(lab, seed):
    assert differences(lab, seed) is None


def test_a_controller_that_forgets_its_completed_indexes_is_found(lab, monkeypatch):
    start = JobController.start

    def start_without_indexes(controller):
        jobs = controller.informers.for_kind("Job").objects
        for key, obj in jobs.items():
            jobs[key] = obj | {"status": without(obj["status"], "completedIndexes")}
        start(controller)

    monkeypatch.setattr(JobController, "start", start_without_indexes)
    _, only_with_crashes = next(filter(None, (differences(lab, seed) for seed in range(5))))
    assert {fact[0] for fact in only_with_crashes} == {"work done"}
