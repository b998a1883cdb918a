import json

import pytest

from controllers_fake.revisions import revision_name
from kube_model.defaulting import with_defaults
from tests.lab import apply, pod_spec, pool, thing, workload

BOTH_KINDS = pytest.mark.parametrize("kind", ["StatefulSet", "DaemonSet"])


def versions(kind, *cpus, **spec):
    return [apply(20 * i, workload(kind, "app", pod_spec(cpu), **spec)) for i, cpu in enumerate(cpus)]


def cpu_of(holder):
    return holder["spec"]["containers"][0]["resources"]["requests"]["cpu"]


def history(run):
    revisions = run.objects("ControllerRevision").values()
    return {revision["revision"]: cpu_of(revision["data"]["spec"]["template"]) for revision in revisions}


def pod_cpus(run):
    return sorted(map(cpu_of, run.objects("Pod").values()))


def partitioned():
    return versions("StatefulSet", "1m", "2m", replicas=3, updateStrategy={"rollingUpdate": {"partition": 2}})


@BOTH_KINDS
def test_an_old_template_gets_its_revision_back_with_a_new_number(lab, kind):
    assert history(lab(nodes=[pool()], timeline=versions(kind, "1m", "2m", "1m"))) == {2: "2m", 3: "1m"}


@BOTH_KINDS
def test_the_oldest_revisions_go_beyond_the_limit(lab, kind):
    run = lab(nodes=[pool()], timeline=versions(kind, "1m", "2m", "3m", "4m", revisionHistoryLimit=1))
    assert history(run) == {3: "3m", 4: "4m"}


@BOTH_KINDS
def test_a_revision_that_a_pod_has_is_kept(lab, kind):
    steps = versions(kind, "1m", "2m", "3m", revisionHistoryLimit=0, updateStrategy={"type": "OnDelete"})
    assert history(lab(nodes=[pool()], timeline=steps)) == {1: "1m", 3: "3m"}


@BOTH_KINDS
def test_revisions_are_deleted_with_their_owner(lab, kind):
    delete = {"at": 40, "delete": {"kind": kind, "name": "app"}}
    assert history(lab(nodes=[pool()], timeline=[*versions(kind, "1m", "2m"), delete])) == {}


@BOTH_KINDS
@pytest.mark.parametrize("data", [None, {"spec": {"template": {"spec": 3}}}])
def test_a_revision_of_the_same_name_without_the_template_is_a_collision(lab, kind, data):
    owner = workload(kind, "app", pod_spec("1m"))
    name = revision_name(with_defaults(owner))
    taken = thing("apps/v1", "ControllerRevision", name, {"app": "app"}, revision=1, data=data)
    run = lab(nodes=[pool()], timeline=[apply(0, taken), apply(1, owner)])
    assert run.objects(kind)["app"]["status"]["collisionCount"] == 1
    assert run["pods.created"] == run["pods.running"] == 1


@pytest.mark.parametrize("crash_at", [10, 20.002, 21, 40, 49])
def test_a_pod_below_the_partition_keeps_its_revision_through_a_crash(lab, crash_at):
    crash = {"at": crash_at, "fault": {"kind": "crash", "target": "controllers", "for": 5}}
    run = lab(nodes=[pool()], timeline=[*partitioned(), crash, {"at": 50, "delete": {"name": "app-0"}}])
    assert pod_cpus(run) == ["1m", "1m", "2m"]


@pytest.mark.parametrize("seed", range(4))
def test_a_dump_keeps_the_current_revision_however_its_watches_lag(lab, tmp_path, seed):
    dump = lab(nodes=[pool()], timeline=partitioned()).folder / "objects.json"
    timeline = [{"apply": str(dump)}, {"at": 30, "delete": {"name": "app-0"}}]
    run = lab(seed=seed, controllers={"watchLag": {"mean": "2s", "jitter": "2s"}}, timeline=timeline)
    assert pod_cpus(run) == ["1m", "1m", "2m"]
    assert history(run) == {1: "1m", 2: "2m"}


def test_a_dump_resumes_a_daemon_sets_rollout(lab):
    before = lab(duration=22, nodes=[pool(3)], timeline=versions("DaemonSet", "1m", "2m"))
    assert pod_cpus(before) == ["1m", "1m", "2m"]
    assert pod_cpus(lab(timeline=[{"apply": str(before.folder / "objects.json")}])) == ["2m"] * 3


@BOTH_KINDS
def test_a_dump_without_revisions_starts_no_rollout(lab, tmp_path, kind):
    before = lab(nodes=[pool()], timeline=versions(kind, "1m"))
    dump = json.loads((before.folder / "objects.json").read_text())
    items = [obj for obj in dump["items"] if obj["kind"] != "ControllerRevision"]
    foreign_hash = before.objects("Pod").popitem()[1]["metadata"]["labels"]["controller-revision-hash"]
    (tmp_path / "dump.json").write_text(json.dumps(dump | {"items": items}).replace(foreign_hash, "foreign"))
    run = lab(timeline=[{"apply": "dump.json"}])
    assert run["pods.deleted"] == 0
    assert history(run) == {1: "1m"}
