"""From a scheduler's configuration to its frameworks."""

import pkgutil

from msgspec import Struct

from kube_model.objects import Obj
from kube_model.pod import DEFAULT_SCHEDULER
from scheduler_shard.framework.framework import Framework
from scheduler_shard.framework.handle import Handle
from scheduler_shard.framework.interface import Plugin
from scheduler_shard.framework.profile import POINTS, Profile
from scheduler_shard.plugins.registry import BUILT_IN, DEFAULT_PLUGINS
from scheduler_shard.queue import Backoff


class SchedulerConfig(Struct, frozen=True):
    profiles: list[Profile]
    backoff: Backoff = Backoff()


def default_config() -> SchedulerConfig:
    return SchedulerConfig(
        [Profile(DEFAULT_SCHEDULER, {point: list(DEFAULT_PLUGINS) for point in POINTS}, DEFAULT_PLUGINS)]
    )


def build_frameworks(config: SchedulerConfig, handle: Handle) -> None:
    for profile in config.profiles:
        handle.frameworks[profile.scheduler_name] = Framework(profile, handle, _build_plugin)


def watched_kinds(handle: Handle) -> list[str]:
    plugins = [plugin for framework in handle.frameworks.values() for plugin in framework.plugins.values()]
    return sorted({kind for plugin in plugins for kind in plugin.watches})


def _build_plugin(name: str, handle: Handle, args: Obj) -> Plugin:
    plugin: Plugin = (BUILT_IN.get(name) or pkgutil.resolve_name(name))(handle, args)
    plugin.name = name
    return plugin
