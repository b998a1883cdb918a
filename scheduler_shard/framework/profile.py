"""Which plugins run where, with what weights and arguments."""

from msgspec import Struct

from kube_model.objects import Obj

#: Each extension point, by its name in a KubeSchedulerConfiguration, with the method that serves it.
POINTS = {
    "preEnqueue": "pre_enqueue",
    "queueSort": "sort_key",
    "preFilter": "pre_filter",
    "filter": "filter",
    "postFilter": "post_filter",
    "preScore": "pre_score",
    "score": "score",
    "reserve": "reserve",
    "permit": "permit",
    "preBind": "pre_bind",
    "bind": "bind",
    "postBind": "post_bind",
}


class Profile(Struct, frozen=True):
    scheduler_name: str
    #: The plugins at each point, in order.
    plugins: dict[str, list[str]]
    weights: dict[str, int] = {}
    args: dict[str, Obj] = {}
    #: 0 adapts to the size of the cluster.
    percentage_of_nodes_to_score: int = 0
