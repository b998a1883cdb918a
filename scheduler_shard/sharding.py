"""Which shard schedules which pod."""

import zlib

from kube_model.behaviour import SHARD
from kube_model.kinds import POD_GROUP_LABEL
from kube_model.pod import Pod


def shard_of(pod: Pod, shards: int) -> int:
    pinned = pod.annotations.get(SHARD)
    # A gang must meet at one shard's Permit.
    name = pod.labels.get(POD_GROUP_LABEL) or pod.name
    return (zlib.crc32(f"{pod.namespace}/{name}".encode()) if pinned is None else int(pinned)) % shards
