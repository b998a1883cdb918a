"""Finds out from a stack which of a user's plugins is running, so that one that never returns can be named."""

import itertools
import sys
from collections.abc import Iterable

from schedlab_actors.stacks import Frame, stacks_of_all_threads

_CALLERS = ("scheduler_shard.framework.python_plugins", "scheduler_shard.framework.plugin_loader")
_NOT_PLUGINS = {"scheduler_shard", "kube_model", "schedlab", "schedlab_actors", "numpy", *sys.stdlib_module_names}


def running_plugin(stacks: Iterable[list[Frame]] | None = None) -> str:
    """Return a sentence that names the plugin and its line, or "". By default, look at this process's threads."""
    for stack in stacks_of_all_threads() if stacks is None else stacks:
        from_caller = list(itertools.dropwhile(lambda frame: frame.module not in _CALLERS, stack))
        own = [frame for frame in from_caller if frame.module.partition(".")[0] not in _NOT_PLUGINS]
        if own:
            name = from_caller[0].owner or own[0].file
            place = [frame for frame in own if frame.file == own[0].file][-1]
            return f'the plugin "{name}" had not returned from {own[0].function}, at {place.file}:{place.line}.'
    return ""
