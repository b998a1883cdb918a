"""These functions name the revisions of a pod template."""

import zlib

import msgspec

from kube_model.objects import NAME_ALPHABET, Obj

#: A Deployment's pods have the first label. The pods of a DaemonSet or a StatefulSet have the second.
POD_TEMPLATE_HASH = "pod-template-hash"
REVISION_HASH = "controller-revision-hash"


def template_hash(template: Obj, collisions: int = 0) -> str:
    """Return a hash of `template` for use in names and labels. `collisions` changes it. Upstream: ComputeHash."""
    digits = str(zlib.crc32(msgspec.json.encode(template, order="sorted"), collisions))
    return "".join(NAME_ALPHABET[ord(digit) % len(NAME_ALPHABET)] for digit in digits)


def revision_name(owner: Obj, collisions: int = 0) -> str:
    """Return the name of the ControllerRevision of the template of `owner`. Upstream: ControllerRevisionName."""
    return f"{owner['metadata']['name'][:223]}-{template_hash(owner['spec']['template'], collisions)}"
