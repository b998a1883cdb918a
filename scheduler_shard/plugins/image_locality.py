import numpy as np

from kube_model.pod import Pod
from scheduler_shard.cache.arrays import SMALL_SCORE, Ints, Scores
from scheduler_shard.cache.views import Nodes
from scheduler_shard.framework.interface import MAX_SCORE, Plugin

#: A node scores 0 if the scaled sizes of the pod's images on it add up to this or less.
MIN_BYTES = 23 * 2**20
#: A node scores MAX_SCORE if they add up to this much for each container.
MAX_BYTES_PER_CONTAINER = 1000 * 2**20


class ImageLocality(Plugin):
    """This plugin favours nodes that already have the pod's images. Upstream: imagelocality.ImageLocality.

    An image's size is scaled by the fraction of nodes that have it. Otherwise, the few nodes with a rare image would
    get every pod.
    """

    def score(self, pod: Pod, nodes: Nodes) -> Scores | int:
        table = nodes.table
        if not table.images:
            return 0
        images = [image for name in pod.spec.images if (image := table.images.get(name))]
        scaled_sizes = [int(image.size * (image.nodes / table.count)) for image in images]
        if sum(scaled_sizes) <= MIN_BYTES:
            return 0
        max_bytes = MAX_BYTES_PER_CONTAINER * len(pod.spec.images)
        if len(images) == 1:
            # Fast path: with one image, all nodes that have it get the same score.
            score = MAX_SCORE * (min(scaled_sizes[0], max_bytes) - MIN_BYTES) // (max_bytes - MIN_BYTES)
            return score if images[0].nodes == table.count else images[0].on[nodes.index].astype(SMALL_SCORE) * score
        on_node = sum(image.on[nodes.index] * size for image, size in zip(images, scaled_sizes, strict=True))
        scores: Ints = MAX_SCORE * (np.clip(on_node, MIN_BYTES, max_bytes) - MIN_BYTES) // (max_bytes - MIN_BYTES)
        return scores
