"""Which shard schedules which pod."""

import zlib

from kube_model.behaviour import SHARD
from kube_model.pod import Pod


def shard_of(pod: Pod, shards: int) -> int:
    pinned = pod.annotations.get(SHARD)
    return (zlib.crc32(pod.key.encode()) if pinned is None else int(pinned)) % shards
