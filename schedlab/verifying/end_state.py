"""Puts the objects at the end of a run into words, without generated names and without telling equal nodes apart."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from kube_model.node import HOSTNAME, Node
from kube_model.objects import Obj, annotations_of, condition_of, controller_of, dig, is_terminating, key_of
from kube_model.pod import Pod
from kube_model.workloads import stable_name
from schedlab.verifying.observation import EXISTING, Observation

#: Objects of these kinds have generated names, or are only bookkeeping.
_SKIPPED_KINDS = ("Event", "Lease", "Pod", "PersistentVolume", "ControllerRevision")
#: These fields of a status depend on how many writes there were, or on generated names.
_SKIPPED_STATUS = ("observedGeneration", "collisionCount", "currentRevision", "updateRevision")
_REVISION_LABELS = ("pod-template-hash", "controller-revision-hash")
_NO_CLAIMS = " no new claims to deallocate,"


def add_end_state(observation: Observation, objects: list[Obj], subjects: Mapping[str, str]) -> None:
    """Add the facts about `objects` to the observation. `subjects` has the subject of each pod, by uid."""
    facts: defaultdict[str, dict[str, str]] = defaultdict(dict)
    groups = _groups_of_equal_nodes([Node(obj) for obj in objects if obj["kind"] == "Node"])
    pods: defaultdict[str, list[Pod]] = defaultdict(list)
    revisions: defaultdict[str, list[str]] = defaultdict(list)
    for obj in objects:
        subject = f"{obj['kind']} {key_of(obj)}"
        if obj["kind"] == "Pod":
            pods[subjects[obj["metadata"]["uid"]]].append(Pod(obj))
        elif obj["kind"] in ("ReplicaSet", "ControllerRevision") and (owner := controller_of(obj)):
            revisions[f"{owner['kind']} {obj['metadata']['namespace']}/{owner['name']}"].append(_revision(obj))
        elif obj["kind"] not in _SKIPPED_KINDS:
            facts[subject]["the object at the end"] = "terminating" if is_terminating(obj) else "there"
            facts[subject]["the status at the end"] = _status(obj)
            if order := _fixed_order(obj, subject, observation):
                facts[subject]["the order of creations and deletions"] = order
    for subject, numbers in revisions.items():
        facts[subject]["the revisions at the end"] = ", ".join(sorted(numbers))
    for subject, its_pods in pods.items():
        facts[subject]["the pods at the end"] = _tally(map(_pod_state, its_pods))
        live = [pod for pod in its_pods if not pod.finished and not pod.terminating]
        facts[subject]["the placement at the end"] = _placement(live, groups)
        facts[subject]["the sizes of the revisions at the end"] = _revision_sizes(live)
        messages = {condition_of(pod.raw, "PodScheduled").get("message", "") for pod in live if not pod.node_name}
        reasons = sorted(message.replace(_NO_CLAIMS, "") for message in messages)
        facts[subject]["the reason for waiting at the end"] = " | ".join(reasons)
    observation.facts = {subject: {name: text for name, text in its.items() if text} for subject, its in facts.items()}


def _groups_of_equal_nodes(nodes: list[Node]) -> dict[str, str]:
    """Return the name of each node's group. Nodes are equal if they differ only in their names."""
    members = defaultdict(list)
    for node in nodes:
        # The real node lifecycle controller adds the beta labels.
        labels = {key: value for key, value in node.labels.items() if key != HOSTNAME and not key.startswith("beta.")}
        members[str((sorted(labels.items()), sorted(map(str, node.taints)), node.allocatable))].append(node.name)
    return {
        name: names[0] if len(names) == 1 else f"the {len(names)} nodes like {names[0]}"
        for names in members.values()
        for name in names
    }


def _placement(pods: list[Pod], groups: Mapping[str, str]) -> str:
    counts = defaultdict(list)
    for node, count in Counter(pod.node_name for pod in pods if pod.node_name).most_common():
        counts[groups.get(node, node)].append(str(count))
    return "; ".join(f"{' + '.join(counts[group])} on {group}" for group in sorted(counts))


def _pod_state(pod: Pod) -> str:
    """Describe a pod. A StatefulSet's pod and an Indexed Job's pod are named, since their names are not random."""
    state = "Ready" if pod.ready else pod.phase
    if reason := pod.raw["status"].get("reason"):
        state += f" ({reason})"
    if pod.terminating:
        state += " and terminating"
    if pod.owner_kind == "StatefulSet" or "batch.kubernetes.io/job-completion-index" in pod.annotations:
        state += f" as {stable_name(pod.name, pod.owner_kind)}"
    return state


def _revision_sizes(pods: list[Pod]) -> str:
    counts = Counter(pod.labels[label] for pod in pods for label in _REVISION_LABELS if label in pod.labels)
    return " + ".join(str(count) for _, count in counts.most_common())


def _revision(obj: Obj) -> str:
    if obj["kind"] == "ControllerRevision":
        return str(obj["revision"])
    number = annotations_of(obj).get("deployment.kubernetes.io/revision")
    return f"{number} with {obj['spec']['replicas']} replicas"


def _status(obj: Obj) -> str:
    """Describe the counts and conditions of a status. A count of 0 is the same as none."""
    status = obj.get("status")
    if not isinstance(status, dict):
        return ""
    parts = [
        f"{name} {value}"
        for name, value in status.items()
        if value and isinstance(value, int | str) and name not in _SKIPPED_STATUS and not name.endswith("Time")
    ]
    for condition in status.get("conditions", ()):
        parts.append(f"{condition['type']}={condition['status']} ({condition.get('reason', '')})")
    return ", ".join(sorted(parts))


def _fixed_order(workload: Obj, subject: str, observation: Observation) -> str:
    """Describe the order of a controller's writes, if Kubernetes fixes that order for this workload."""
    kind = workload["kind"]
    spec = workload.get("spec", {})
    writes = [write for _, write in observation.writes.get(subject, ())]
    most_pods = max((count for _, count in observation.curves.get(subject, {}).get(EXISTING, ())), default=0)
    is_ordered_set = kind == "StatefulSet" and dig(spec, "podManagementPolicy") == "OrderedReady"
    is_serial_job = kind == "Job" and dig(spec, "completionMode") == "Indexed" and most_pods == 1
    if is_ordered_set or is_serial_job:
        return ", ".join(writes)
    if kind == "Deployment" and dig(spec, "strategy", "type") == "Recreate":
        return ", ".join(f"{verb} pods" for verb, _ in itertools.groupby(write.partition(" ")[0] for write in writes))
    return ""


def _tally(states: Iterable[str]) -> str:
    return ", ".join(f"{count} {state}" for state, count in sorted(Counter(states).items()))
