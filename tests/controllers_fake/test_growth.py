"""Work that is done for each object must not look at all the others. These tests count calls, and measure no time."""

import cProfile
import pstats

import pytest

from tests.lab import apply, pod, pod_spec, pool, thing, workload

CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}


def names(count):
    return [f"web-{number}" for number in range(count)]


def load(count, **more):
    return {"load": {"name": "web", "deployments": count, **more}}


def budgets(count):
    return [
        thing(
            "policy/v1",
            "PodDisruptionBudget",
            name,
            spec={"selector": {"matchLabels": {"app": name}}, "maxUnavailable": 1},
        )
        for name in names(count)
    ]


def stateful_set(replicas, policy="Parallel", **claim):
    templates = [{"metadata": {"name": "data"}, "spec": CLAIM | claim}]
    spec = {"replicas": replicas, "podManagementPolicy": policy, "volumeClaimTemplates": templates}
    return workload("StatefulSet", "db", pod_spec(), serviceName="db", **spec)


def provisioned_claims(count):
    return [apply(0, stateful_set(count))]


def exclusive_claims(count):
    return [apply(0, stateful_set(count, accessModes=["ReadWriteOncePod"]))]


def ordered_pods(count):
    return [apply(0, stateful_set(count, "OrderedReady"))]


def existing_volumes(count):
    manual = {"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}
    spec = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "storageClassName": "disk"}
    disks = [thing("v1", "PersistentVolume", name, spec=spec | {"hostPath": {"path": "/d"}}) for name in names(count)]
    return [
        apply(0, thing("storage.k8s.io/v1", "StorageClass", "disk", **manual), *disks),
        apply(10, stateful_set(count, storageClassName="disk")),
    ]


def volumes_after_their_claims(count):
    claims = [
        thing("v1", "PersistentVolumeClaim", name, spec=CLAIM | {"storageClassName": "disk"}) for name in names(count)
    ]
    return [apply(0, *claims), existing_volumes(count)[0] | {"at": 10}]


def budgets_before_pods(count):
    return [apply(0, *budgets(count)), load(count, over=count)]


def budgets_after_pods_and_a_drain(count):
    return [load(count), apply(10, *budgets(count)), {"at": 20, "drain": {"target": "node/n-0"}}]


def policies(count):
    spec = {"subsets": [{"name": "all", "maxReplicasRatio": 1}]}
    version = "scheduling.vke.volcengine.com/v1beta1"
    objects = [thing(version, "ResourcePolicy", name, spec=spec | {"selector": {"app": name}}) for name in names(count)]
    return [apply(0, *objects), load(count)]


def adoptions(count):
    orphans = [pod(name, labels={"app": name}) for name in names(count)]
    return [apply(0, *orphans), apply(10, *(workload("ReplicaSet", name, pod_spec()) for name in names(count)))]


def scale_downs(count):
    return [load(count), *({"at": 10, "scale": {"deployment": name, "replicas": 0}} for name in names(count))]


def rollout_one_by_one(count):
    strategy = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
    return [load(1, replicas=count, strategy=strategy), {"at": 10, "rollout": {"deployment": "web-0"}}]


def namespace_deletions(count):
    deletions = ({"at": 10, "delete": {"kind": "Namespace", "name": name}} for name in names(count))
    return [load(count, namespaces=count), *deletions]


def scale_up(count):
    return [load(1, replicas=count, requests={"cpu": 4}, spec={"nodeSelector": {"schedlab/pool": "elastic"}})]


def one_budget_for_all(count):
    budget = thing("policy/v1", "PodDisruptionBudget", "all", spec={"selector": {}, "maxUnavailable": 1})
    return [apply(0, budget), load(count, over=count)]


#: Each case has a timeline, and the names of functions whose calls must grow in step with its size.
CASES = {
    "a claim is matched with few volumes": (provisioned_claims, ["is_pre_bound_to", "key_of"]),
    "equal volumes are tried once": (existing_volumes, ["is_pre_bound_to"]),
    "a new volume queues only the claims that are not queued": (volumes_after_their_claims, ["add_now"]),
    "an exclusive claim is looked for in few pods": (exclusive_claims, ["named_claims"]),
    "a StatefulSet visits the pods that changed": (ordered_pods, ["ordinal_of", "_existing_claims"]),
    "a pod or an owner concerns few budgets": (budgets_before_pods, ["matches", "_get_expected_pod_count"]),
    "a budget or an eviction concerns few pods": (budgets_after_pods_and_a_drain, ["matches"]),
    "a pod concerns few policies": (policies, ["selects", "matches"]),
    "an owner is matched with few orphans": (adoptions, ["matches"]),
    "a pod is read once for all scale-downs": (rollout_one_by_one, ["ready_since"]),
    "a list of one namespace reads only that": (namespace_deletions, ["matches"]),
    "the autoscaler finds a free name at once": (scale_up, ["_is_free"]),
    "a budget reads only the owners that changed": (one_budget_for_all, ["find"]),
}


def count_calls(lab, functions, **experiment):
    with cProfile.Profile() as profile:
        lab(**experiment)
    stats = pstats.Stats(profile).stats
    return {name: sum(each[1] for place, each in stats.items() if place[2] == name) for name in functions}


def calls_from(profile, is_counted):
    """Return how many calls the functions made for whose file and name `is_counted` is true."""
    callers = [caller for *_, each in pstats.Stats(profile).stats.values() for caller in each.items()]
    return sum(counts[0] for (file, _, name), counts in callers if is_counted(file, name))


def test_a_set_that_shrinks_looks_only_at_the_sets_of_its_deployment(lab):
    with cProfile.Profile() as profile:
        lab(nodes=[pool(2)], timeline=scale_downs(20))
    assert 0 < calls_from(profile, lambda file, name: name == "_related_pods") <= 20 * 10


def test_a_pod_is_compared_only_with_the_services_of_its_labels(lab):
    services = [thing("v1", "Service", name, spec={"selector": {"app": name}}) for name in names(20)]
    with cProfile.Profile() as profile:
        lab(nodes=[pool(2)], timeline=[apply(0, *services), load(20)])
    assert 0 < calls_from(profile, lambda file, name: file.endswith("default_selector.py")) <= 20 * 30


def test_the_descheduler_tries_a_full_node_only_once(lab):
    def calls(nodes):
        timeline = [
            {"cordon": {"target": "zone/a"}},
            load(1, replicas=2 * nodes, requests={"cpu": 1}),
            {"at": 20, "uncordon": {"target": "zone/a"}},
        ]
        descheduler = {"interval": 30, "strategies": ["load"], "overused": 25}
        experiment = {"nodes": [pool(nodes, 8, zones=["a", "b"])], "descheduler": descheduler, "duration": 31}
        return count_calls(lab, ["utilization"], timeline=timeline, **experiment)["utilization"]

    assert 0 < calls(40) <= 5 * calls(10)


@pytest.mark.parametrize(("timeline", "functions"), CASES.values(), ids=CASES)
def test_four_times_the_objects_cause_at_most_six_times_the_calls(lab, timeline, functions):
    nodes = [pool(2), pool(0, 4, "elastic", autoscale={"max": 50})] if timeline is scale_up else [pool(2)]
    few, many = (count_calls(lab, functions, nodes=nodes, timeline=timeline(count)) for count in (6, 24))
    assert any(few.values())
    for name in functions:
        assert many[name] <= 6 * few[name], name


def test_a_pod_that_waits_long_for_its_volume_has_its_claim_examined_only_after_a_change(lab):
    def calls(wait_s):
        stall = {"at": 1.5, "fault": {"kind": "pause", "target": "controllers", "for": wait_s}}
        claim = thing("v1", "PersistentVolumeClaim", "data", spec=CLAIM)
        user = pod("db", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])
        return count_calls(lab, ["is_bound"], nodes=[pool(1)], timeline=[apply(0, claim), stall, apply(2, user)])

    assert calls(100) == calls(10)
