"""A file in any common form gives the same result as the clean file, or an error that names the cause."""

import json

import pytest
import yaml

from kube_model.trace import PodCreated
from schedlab.inputs import openb
from schedlab.inputs.errors import InputError
from schedlab.inputs.files import File
from schedlab.inputs.manifests import read_manifests
from tests.lab import Finished, apply, command, pod, pod_spec, pool, priority_class, workload
from tests.schedlab.test_timeline import PODS

OBJECTS = [pod("a", "250m", labels={"note": "x"}), workload("Deployment", "b", pod_spec(1))]
CLEAN = yaml.dump_all(OBJECTS)
SAVED = {
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "a BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16 from PowerShell": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 with no mark": CLEAN.encode("utf-16-le"),
    "Helm's output": ("---\n# Source: empty.yaml\n\n---\n# Source: a.yaml\n" + CLEAN + "---\n").encode(),
    "a List": yaml.dump({"apiVersion": "v1", "kind": "List", "items": OBJECTS}).encode(),
    "JSON with tabs": json.dumps({"apiVersion": "v1", "kind": "List", "items": OBJECTS}, indent="\t").encode(),
    "one JSON object after another, as from jq": "\n".join(json.dumps(obj, indent=2) for obj in OBJECTS).encode(),
    "nulls": CLEAN.replace("spec:\n  containers", "spec:\n  affinity:\n  containers").encode(),
}


def objects_in(data, warnings=None):
    return [manifest.object for manifest in read_manifests(File("f.yaml", data), [] if warnings is None else warnings)]


@pytest.mark.parametrize("data", SAVED.values(), ids=SAVED)
def test_a_manifest_however_it_was_saved(data):
    assert objects_in(data) == objects_in(CLEAN.encode())


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 9)}]\n" for i in range(1, 12))
REFUSED = {
    "Save it as UTF-8": "# café\n".encode("cp1252") + CLEAN.encode(),
    "Is the file incomplete": b'{}\n{"items": [',
    "it is incomplete": yaml.dump({"apiVersion": "v1", "items": OBJECTS}).encode(),
    "begin with //": b"// pods\n" + json.dumps(OBJECTS[0], indent=1).encode(),
    "render it first": CLEAN.replace("250m", "{{ .Values.cpu }}").encode(),
    "no-break spaces": CLEAN.replace("  ", "\xa0\xa0").encode(),
    "aliases expand": ALIAS_BOMB.encode(),
    "nested more than": b"[" * 100_000,
    'Did you mean "tolerations"': yaml.dump(pod("p", toleration=[])).encode(),
    "Move it to spec.template.spec": yaml.dump(workload("Deployment", "d", pod_spec(), nodeSelector={})).encode(),
    "Use apps/v1": CLEAN.replace("apps/v1", "extensions/v1beta1").encode(),
    "Put it in quotes": CLEAN.replace("note: x", "note: yes").encode(),
}


@pytest.mark.parametrize("advice", REFUSED)
def test_a_file_that_cannot_be_read_correctly_is_refused(advice):
    with pytest.raises(InputError, match=rf"^f.yaml:\d+: .*{advice}"):
        objects_in(REFUSED[advice])


@pytest.mark.parametrize(("memory", "suggestion"), [(1024, "1024Mi"), ("512m", "512Mi")])
def test_a_likely_mistake_is_a_warning(memory, suggestion):
    warnings = []
    objects_in(yaml.dump(pod("p", memory=memory)).encode(), warnings)
    assert f"Did you mean {suggestion}?" in warnings[0]


SHEETS = {
    "semicolons": PODS.replace(",", ";"),
    "a title and empty rows": "Pods of March,,\n,,\n" + PODS.replace("\n", "\n,,,\n"),
    "spaces, capitals and a BOM": "\ufeff" + PODS.replace(",", " , ").replace("cpu_milli", "CPU Milli"),
    "exact exponents": PODS.replace("1024", "1.0240E+03"),
    "decimals": PODS.replace("1024", "1024.0"),
}


@pytest.mark.parametrize("text", SHEETS.values(), ids=SHEETS)
def test_a_trace_from_a_spreadsheet(text):
    assert list(openb.read_pods(File("f", text.encode()))) == list(openb.read_pods(File("f", PODS.encode())))


@pytest.mark.parametrize("spelling", ['"1,024"', "1.024", "1.02E+03", "1,024", ""])
def test_an_ambiguous_number_is_never_guessed(spelling):
    with pytest.raises(InputError, match=r"^f:2: "):
        list(openb.read_pods(File("f", PODS.replace("1024", spelling).encode())))


def test_manifests_on_standard_input(tmp_path):
    (tmp_path / "cluster.yaml").write_text("nodes: [{}]\ntimeline: [{apply: '-'}]")
    assert command("run", "--out=first", cwd=tmp_path, stdin=CLEAN).returncode == 0
    command("run", "first", "--out=again", cwd=tmp_path, stdin="")
    assert Finished(tmp_path / "again")["pods.running"] == 2


@pytest.mark.parametrize(
    "kinds", [("Node", "Pod", "Deployment", "ReplicaSet"), None], ids=["nodes,pods,deploy,rs", "everything"]
)
@pytest.mark.parametrize("lag", [0, {"mean": "2s", "jitter": "2s"}])
def test_a_dump_resumes_as_it_was_with_no_pod_duplicated(lab, tmp_path, kinds, lag):
    objects = [
        priority_class("high", 9),
        workload("DaemonSet", "agent", pod_spec()),
        workload("StatefulSet", "db", pod_spec(), replicas=2),
    ]
    load = {
        "load": {
            "name": "web",
            "namespace": "shop",
            "deployments": 3,
            "replicas": 3,
            "requests": {"cpu": 1},
            "spec": {"priorityClassName": "high"},
        }
    }
    before = lab(
        nodes=[pool(2, cpu=4)], timeline=[apply(0, *objects), load, {"at": 9, "rollout": {"deployment": "shop/web-0"}}]
    )
    dump = json.loads((before.folder / "objects.json").read_text())
    items = [obj for obj in dump["items"] if kinds is None or obj["kind"] in kinds]
    db_revision = before.objects("StatefulSet")["db"]["status"]["updateRevision"]
    (tmp_path / "dump.yaml").write_text(
        yaml.dump(dump | {"items": items})
        .replace("controller-revision-hash: ", "controller-revision-hash: x")
        .replace("Revision: ", "Revision: x")
        .replace(f"name: {db_revision}", f"name: x{db_revision}")
    )

    def resumed(*later):
        return lab(controllers={"watchLag": lag}, timeline=[{"apply": "dump.yaml"}, *later])

    after = resumed()
    assert after.placement() == before.placement()
    assert after["pods.created"] == len(before.objects("Pod"))
    assert after["pods.deleted"] == 0
    assert [obj["status"].get("startTime") for obj in after.objects("Pod").values()] == [
        obj["status"].get("startTime") for obj in before.objects("Pod").values()
    ]
    grown = resumed({"at": 30, "scale": {"deployment": "shop/web-1", "replicas": 4}})
    assert [record.event.priority for record in grown.all(PodCreated) if record.at > 1] == [9]
