"""The built-in plugins, by name."""

from scheduler_shard.framework.interface import Plugin
from scheduler_shard.plugins.balanced_allocation import NodeResourcesBalancedAllocation
from scheduler_shard.plugins.default_binder import DefaultBinder
from scheduler_shard.plugins.node_affinity import NodeAffinity
from scheduler_shard.plugins.node_name import NodeName
from scheduler_shard.plugins.node_resources_fit import NodeResourcesFit
from scheduler_shard.plugins.node_unschedulable import NodeUnschedulable
from scheduler_shard.plugins.priority_sort import PrioritySort
from scheduler_shard.plugins.taint_toleration import TaintToleration

#: The default profile, in order, with the weights of those that score.
_DEFAULT: dict[type[Plugin], int] = {
    PrioritySort: 1,
    NodeUnschedulable: 1,
    NodeName: 1,
    TaintToleration: 3,
    NodeAffinity: 2,
    NodeResourcesFit: 1,
    NodeResourcesBalancedAllocation: 1,
    DefaultBinder: 1,
}

DEFAULT_PLUGINS = {plugin.__name__: weight for plugin, weight in _DEFAULT.items()}
BUILT_IN = {plugin.__name__: plugin for plugin in _DEFAULT}
