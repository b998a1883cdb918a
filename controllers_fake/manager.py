"""The controller manager as an actor."""

from msgspec import Struct

from actors.context import Actor, Context
from controllers_fake.base import Controller, Shared
from controllers_fake.deployment import DeploymentController
from controllers_fake.garbage_collector import GarbageCollector
from controllers_fake.namespace import NamespaceController
from controllers_fake.replicaset import ReplicaSetController
from controllers_fake.taint_eviction import TaintEvictionController
from controllers_fake.volumes import VolumeController
from kube_model.client import RateLimit

_MADE_HERE = ("Pod", "Node", "ReplicaSet", "Deployment", "PersistentVolumeClaim")


class ManagerSettings(Struct, frozen=True):
    rate_limit: RateLimit = RateLimit()
    #: The kinds in use, which a real manager would learn from discovery.
    kinds: list[str] = []


class ControllerManager(Actor):
    Settings = ManagerSettings

    def __init__(self, ctx: Context, settings: ManagerSettings) -> None:
        super().__init__(ctx)
        self._shared = shared = Shared(ctx, settings.rate_limit)
        kinds = list(dict.fromkeys([*_MADE_HERE, *settings.kinds]))
        self._controllers: list[Controller] = [
            ReplicaSetController(shared),
            DeploymentController(shared),
            TaintEvictionController(shared),
            VolumeController(shared),
            GarbageCollector(shared, kinds),
            NamespaceController(shared, kinds),
        ]

    async def start(self) -> None:
        await self._shared.start()
        for controller in self._controllers:
            controller.start()
