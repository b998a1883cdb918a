"""Warns about what a dump lacks, where that would change the answer."""

from collections import defaultdict
from collections.abc import Iterator

from kube_model.objects import EMPTY, Obj, condition_of, controller_of, dig
from kube_model.pod import FINISHED, uses_claim
from kube_model.workloads import WORKLOAD_KINDS
from schedlab.inputs.dumps import is_dumped
from schedlab.inputs.manifests import Manifest
from schedlab.sentences import some_of

_ADD = "Add the output of `kubectl get {} -A -o yaml`."


def dump_gaps(manifests: list[Manifest], *, for_run: bool) -> Iterator[str]:
    """Yield the warnings about the dumped objects among `manifests`. Some gaps matter only to a run."""
    by_kind: defaultdict[str, list[Manifest]] = defaultdict(list)
    for manifest in manifests:
        by_kind[manifest.kind].append(manifest)
    pods = [pod for pod in by_kind["Pod"] if is_dumped(pod) and dig(pod.object, "status", "phase") not in FINISHED]
    yield from _missing_storage(pods, by_kind)
    if for_run:
        yield from _missing_owners(pods, manifests)
        yield from _refused_pods(by_kind)


def _missing_storage(pods: list[Manifest], by_kind: defaultdict[str, list[Manifest]]) -> Iterator[str]:
    claims = by_kind["PersistentVolumeClaim"]
    if not claims:
        users, lacks = [pod for pod in pods if _uses_claims(pod.object)], "claims"
    elif not by_kind["PersistentVolume"]:
        users = [claim for claim in claims if is_dumped(claim) and claim.object["spec"].get("volumeName")]
        lacks = "volumes"
    else:
        return
    if users:
        problem = f"the dump has no {lacks}, so those of {some_of([user.key for user in users])} count as missing."
        yield f"{users[0].locate(())}: {problem} {_ADD.format('pvc,pv,sc,csinodes')}"


def _uses_claims(pod: Obj) -> bool:
    return any(map(uses_claim, pod["spec"].get("volumes", ())))


def _missing_owners(pods: list[Manifest], manifests: list[Manifest]) -> Iterator[str]:
    uids = {manifest.object["metadata"].get("uid") for manifest in manifests}
    owners = {pod.key: controller_of(pod.object) or EMPTY for pod in pods}
    orphans = [
        pod for pod in pods if owners[pod.key].get("kind", "Node") != "Node" and owners[pod.key]["uid"] not in uids
    ]
    if not orphans:
        return
    kinds = sorted({owners[pod.key]["kind"] for pod in orphans})
    problem = f"the dump lacks the {' or '.join(kinds)} of {some_of([pod.key for pod in orphans])}."
    effect = "Nothing replaces such a pod if it is deleted."
    if "ReplicaSet" in kinds and any(manifest.kind == "Deployment" and is_dumped(manifest) for manifest in manifests):
        effect += " A Deployment without its ReplicaSets creates all its pods a second time."
    known = ",".join(kind.lower() for kind in kinds if kind in WORKLOAD_KINDS)
    yield f"{orphans[0].locate(())}: {problem} {effect} {_ADD.format(known) if known else ''}".rstrip()


def _refused_pods(by_kind: defaultdict[str, list[Manifest]]) -> Iterator[str]:
    for manifest in (*by_kind["ReplicaSet"], *by_kind["ReplicationController"]):
        failure = condition_of(manifest.object, "ReplicaFailure")
        message = failure.get("message", "")
        if failure.get("status") == "True" and not ("quota" in message and by_kind["ResourceQuota"]):
            yield (
                f"{manifest.locate(('status',))}: {manifest.kind} {manifest.key}: its cluster refused its pods "
                f"({message}). The lab creates them, unless the dump has the cause, such as a quota or a limit range."
            )
