"""Which files `explain` reads, and which pods it asks about."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from controllers_fake.revisions import HASH, template_hash
from kube_model.objects import (
    EMPTY,
    Obj,
    controller_of,
    controller_reference,
    key_of,
    labels_of,
    with_metadata,
    without,
)
from kube_model.pod import Pod
from kube_model.selectors import Selector
from kube_model.shapes import nearest
from schedlab.explain.snapshot import Snapshot
from schedlab.inputs.errors import InputError
from schedlab.inputs.files import File, read_file
from schedlab.inputs.manifests import Manifest, check_manifests, files_at
from schedlab.inputs.yaml_reader import Documents
from schedlab.scheduling.load import load_config_file
from scheduler_shard.setup import SchedulerConfig

#: What may stand before the slash in `deployment/web`.
_WORKLOADS = {
    "Deployment": ("deployment", "deployments", "deploy"),
    "StatefulSet": ("statefulset", "statefulsets", "sts"),
    "Job": ("job", "jobs"),
    "ReplicaSet": ("replicaset", "replicasets", "rs"),
}


def read_snapshot(paths: Sequence[Path], config_path: Path | None, warnings: list[str]) -> Snapshot:
    """A run folder gives its final objects, and an experiment its nodes. Both bring their scheduler's configuration."""
    manifests: list[Manifest] = []
    config = load_config_file(config_path, warnings).config if config_path else None
    for path in paths:
        finished = (path / "objects.json").is_file() and (path / "experiment.yaml").is_file()
        if finished:
            config = config or _from_experiment(read_file(path / "experiment.yaml"), path, [])[1]
            # These came from an API server, so there is nothing to check.
            items = Documents(read_file(path / "objects.json"), trusted=True).values[0]["items"]
            manifests += [Manifest(item, str) for item in items if item["kind"] not in ("Event", "Lease")]
        for file in [] if finished else files_at(path):
            documents = Documents(file)
            if any(isinstance(value, dict) and _is_experiment(value) for value in documents.values[:1]):
                nodes, its_config = _from_experiment(file, Path(file.name).parent, warnings)
                manifests, config = manifests + nodes, config or its_config
            else:
                manifests += check_manifests(documents.values, documents.locate, warnings)
    return Snapshot(manifests, config, warnings)


def _is_experiment(value: Obj) -> bool:
    return value.get("kind") == "Experiment" or ("kind" not in value and "nodes" in value)


def _from_experiment(file: File, folder: Path, warnings: list[str]) -> tuple[list[Manifest], SchedulerConfig | None]:
    from schedlab.experiment.load import parse_experiment  # slow to import

    source = parse_experiment(file, folder)
    warnings += source.warnings
    pools = [pool.as_pool() for pool in source.experiment.nodes]
    nodes = [
        Manifest(pool.node(index, status), str)
        for pool in pools
        for status in [pool.resources()]
        for index in range(pool.count)
    ]
    return nodes, source.scheduling.config if source.scheduling else None


def pending_pods(snapshot: Snapshot) -> list[Pod]:
    """Every pod without a node, and one for each workload that has no pod yet."""
    pods = [pod for pod in snapshot.pods.values() if not pod.node_name]
    present = {(pod.namespace, tuple(pod.labels.items())) for pod in snapshot.pods.values()}
    for kind in ("Deployment", "StatefulSet", "Job"):
        for workload in snapshot.objects[kind].values():
            spec, namespace = workload["spec"], workload["metadata"]["namespace"]
            selector = Selector.parse(spec.get("selector"))
            has_pods = any(where == namespace and selector.matches(dict(labels)) for where, labels in present)
            if spec.get("replicas", 1) and not has_pods and not workload.get("status", EMPTY).get("completionTime"):
                pods.append(_pod_of(snapshot, workload))
    return pods


def pod_named(snapshot: Snapshot, name: str) -> Pod:
    """A pod, or a workload for one more of its pods. A pod that has a node is judged as if it had none."""
    first, _, rest = name.partition("/")
    kinds = [
        kind for kind, words in {"Pod": ("pod", "pods", "po"), **_WORKLOADS}.items() if rest and first.lower() in words
    ]
    wanted = rest if kinds else name
    for kind in kinds or ["Pod", *_WORKLOADS]:
        keys = [key for key in snapshot.objects[kind] if wanted in (key, key.partition("/")[2])]
        if len(keys) > 1 and f"default/{wanted}" not in keys:
            raise InputError(f'"{name}" is in more than one namespace. Say which: {", ".join(keys)}.')
        if keys:
            key = keys[0] if len(keys) == 1 else f"default/{wanted}"
            return (
                _unbound(snapshot, snapshot.pods[key])
                if kind == "Pod"
                else _pod_of(snapshot, snapshot.objects[kind][key])
            )
    known = [key.removeprefix("default/") for kind in ("Pod", *_WORKLOADS) for key in snapshot.objects[kind]]
    advice = (
        f'Did you mean "{meant}"?' if (meant := nearest(wanted, known)) else "Leave it out to see every pending pod."
    )
    raise InputError(f'there is no pod or workload "{name}" in these files. {advice}')


def _unbound(snapshot: Snapshot, pod: Pod) -> Pod:
    snapshot.cache.remove_pod(pod.uid)
    return Pod(pod.raw | {"spec": without(pod.raw["spec"], "nodeName")})


def _pod_of(snapshot: Snapshot, workload: Obj) -> Pod:
    owner = _replica_set_of(snapshot, workload) if workload["kind"] == "Deployment" else workload
    template, metadata = owner["spec"]["template"], workload["metadata"]
    own = {
        "name": metadata["name"],
        "namespace": metadata["namespace"],
        "ownerReferences": [controller_reference(owner)],
    }
    own["uid"] = f"a pod of {metadata['uid']}"
    pod = snapshot.admit(
        {"apiVersion": "v1", "kind": "Pod", "metadata": template.get("metadata", EMPTY) | own, "spec": template["spec"]}
    )
    if not pod.node_name:
        snapshot.observe(pod)
    return pod


def _replica_set_of(snapshot: Snapshot, deployment: Obj) -> Obj:
    """Default spreading goes by the ReplicaSet, so a Deployment that has none for its template gets one."""
    template = deployment["spec"]["template"]
    for replica_set in _owned_sets(snapshot, deployment):
        if replica_set["spec"]["template"]["spec"] == template["spec"]:
            return replica_set
    label = {HASH: template_hash(template)}
    template = with_metadata(template, labels=labels_of(template) | label)
    made = with_metadata(deployment, name=f"{deployment['metadata']['name']}-{label[HASH]}", uid=label[HASH])
    made |= {"kind": "ReplicaSet", "spec": {"selector": {"matchLabels": labels_of(template)}, "template": template}}
    snapshot.objects["ReplicaSet"][key_of(made)] = made
    return made


def _owned_sets(snapshot: Snapshot, deployment: Obj) -> Iterator[Obj]:
    uid = deployment["metadata"]["uid"]
    return (
        each for each in snapshot.objects["ReplicaSet"].values() if (controller_of(each) or EMPTY).get("uid") == uid
    )
