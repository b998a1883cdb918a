"""Names for the versions of a pod template."""

import zlib

import msgspec

from kube_model.objects import NAME_ALPHABET, Obj

HASH = "pod-template-hash"
REVISION_HASH = "controller-revision-hash"


def template_hash(template: Obj, collisions: int = 0) -> str:
    digits = str(zlib.crc32(msgspec.json.encode(template, order="sorted"), collisions))
    return "".join(NAME_ALPHABET[ord(digit) % len(NAME_ALPHABET)] for digit in digits)


def stateful_revision(stateful_set: Obj) -> str:
    return f"{stateful_set['metadata']['name'][:52]}-{template_hash(stateful_set['spec']['template'])}"
