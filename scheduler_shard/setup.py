"""From a scheduler's configuration to its frameworks."""

from msgspec import Struct

from scheduler_shard.framework.extenders import ExtenderConfig, Extenders
from scheduler_shard.framework.framework import Framework
from scheduler_shard.framework.handle import Handle
from scheduler_shard.framework.interface import Plugin
from scheduler_shard.framework.profile import Profile
from scheduler_shard.framework.python_plugins import UserPlugin
from scheduler_shard.plugins.registry import built_in
from scheduler_shard.queue import Backoff


class SchedulerConfig(Struct, frozen=True):
    profiles: list[Profile]
    backoff: Backoff = Backoff()
    extenders: list[ExtenderConfig] = []
    #: What a call to an extender takes on the run's clock.
    extender_latency_s: float = 0.0
    #: Whether a standby fills its caches only once it leads.
    delay_cache_until_active: bool = False


def build_frameworks(config: SchedulerConfig, handle: Handle) -> None:
    extenders = Extenders(handle, config.extenders, config.extender_latency_s)
    for profile in config.profiles:
        names = dict.fromkeys(name for names in profile.plugins.values() for name in names)
        names["ResourcePolicy"] = None  # no real configuration names it, and without a policy it does nothing
        plugins = {name: _build_plugin(name, profile, handle) for name in names}
        handle.frameworks[profile.scheduler_name] = Framework(profile, plugins, extenders)


def watched_kinds(handle: Handle) -> list[str]:
    plugins = [plugin for framework in handle.frameworks.values() for plugin in framework.plugins.values()]
    return sorted({kind for plugin in plugins for kind in plugin.watches})


def _build_plugin(name: str, profile: Profile, handle: Handle) -> Plugin:
    implementation, args = profile.implementations.get(name, name), profile.args.get(name, {})
    if not isinstance(implementation, str):
        return UserPlugin(handle, args, implementation, name)
    plugin = built_in(implementation)(handle, args)
    plugin.name = name
    return plugin
