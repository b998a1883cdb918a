import pytest

from tests.game_days.builders import answer, fault, load
from tests.lab import apply, pod_spec, pool, thing

GPU = {"nvidia.com/gpu": 8}


def gang(name):
    metadata = {"labels": {"scheduling.x-k8s.io/pod-group": name}, "annotations": {"schedlab/run-for": "10m"}}
    spec = pod_spec(restartPolicy="Never")
    spec["containers"][0]["resources"] = {"limits": GPU}
    template = {"metadata": metadata, "spec": spec}
    return [
        thing("scheduling.x-k8s.io/v1alpha1", "PodGroup", name, spec={"minMember": 4}),
        thing("batch/v1", "Job", name, spec={"completions": 4, "parallelism": 4, "template": template}),
    ]


@pytest.mark.parametrize(("shards", "split"), [(1, 0), (2, 1)])
def test_shards_that_race_can_split_a_gang(lab, shards, split):
    scheduler = {"shards": shards, "watchLag": "500ms", "conflicts": "apiserver"}
    run = lab(nodes=[pool(6, capacity=GPU)], scheduler=scheduler, timeline=[apply(0, *gang("a"), *gang("d"))])
    assert (run["hazards.splitGang"], answer(run).count("ran in part: only")) == (split, split)


def test_a_gang_that_loses_a_member_runs_in_part_until_the_end(lab):
    timeline = [
        apply(0, *gang("a")),
        {"at": 20, "drain": {"target": "node/n-0"}},
        {"at": 25, "expect": ["hazards.splitGang == 0"]},
    ]
    run = lab(nodes=[pool(4, capacity=GPU)], timeline=timeline, duration=60)
    assert (run["hazards.splitGang"], run["expectations"][0]["held"]) == (1, True)
    assert "the gang default/a ran in part: only 3 of the 4" in answer(run)


def test_members_that_are_bound_or_finish_one_by_one_are_no_split(lab):
    timeline = [apply(0, *gang("a")), fault(100, "crash", "apiserver", 1)]
    nodes = [pool(2, capacity=GPU), pool(2, name="slow", capacity=GPU, podStartup=60)]
    run = lab(nodes=nodes, scheduler={"qps": 0.2, "burst": 1}, timeline=timeline)
    assert (run["hazards.splitGang"], run["jobs.complete"]) == (0, 1)


@pytest.mark.parametrize(("nodes", "most_evictions", "loops"), [(10, None, 1), (9, None, 0), (9, 1, 0)])
def test_uneven_zones_make_the_descheduler_and_the_scheduler_undo_each_other(lab, nodes, most_evictions, loops):
    timeline = [{"cordon": {"target": "zone/a"}}, load(nodes * 10), {"at": 100, "uncordon": {"target": "zone/a"}}]
    descheduler = {"maxEvictions": most_evictions or "unlimited"}
    run = lab(
        nodes=[pool(nodes, cpu=8, zones=["a", "b", "c"])], descheduler=descheduler, timeline=timeline, duration="40m"
    )
    assert (run["hazards.deschedulerLoop"], run["evictions.api"] >= 30) == (loops, True)
    assert ("the scheduler keeps putting them back" in answer(run)) == bool(loops)
