"""The API server never awaits, so these stand-ins for its context and its calls let a test drive it directly."""

from random import Random

from apiserver_fake.server import ApiServer, ApiServerSettings
from kube_model import api
from kube_model.objects import key_of
from schedlab_actors.disk import Disk


class FakeContext:
    """A test moves the clock by setting `time`."""

    incarnation = 1

    def __init__(self):
        self.disk = Disk()
        self.random = Random(0)
        self.time = 0.0
        self.trace = []
        self.clock = self

    def now(self):
        return self.time

    def unix_time(self):
        return self.time

    def emit(self, event):
        self.trace.append(event)


class FakeCall:
    """Replies and watch events are appended to `received`, which several calls may share."""

    def __init__(self, message, *, sender="client", round_trip_s=0.1, is_background=False, received=None):
        self.message = message
        self.sender = sender
        self.round_trip_s = round_trip_s
        self.is_background = is_background
        self.received = [] if received is None else received
        self.on_cancel = None

    def reply(self, message):
        self.received.append(message)

    def send(self, item):
        self.received.append(item)

    @property
    def watch_events(self):
        return [f"{event.type} {key_of(event.object)}" for event in self.received]


class DirectClient:
    """This client calls an API server's `handle` method, with no network in between."""

    def __init__(self, server):
        self.server = server
        self.ctx = server.ctx

    @classmethod
    async def of_new_server(cls, **settings):
        server = ApiServer(FakeContext(), ApiServerSettings(**settings))
        await server.start()
        return cls(server)

    def send(self, message, **options):
        call = FakeCall(message, **options)
        self.server.handle(call)
        return call

    def call(self, message, **options):
        """Return the reply to a request that must succeed."""
        [reply] = self.send(message, **options).received
        assert type(reply) is not api.Status, reply
        return reply

    def error(self, message):
        """Return the Status of a request that must fail."""
        [reply] = self.send(message).received
        assert type(reply) is api.Status, reply
        return reply

    def create(self, obj):
        return self.call(api.Create(obj)).object

    def get(self, kind, key):
        return self.call(api.Get(kind, key)).object

    def list(self, kind):
        return self.call(api.List(kind)).items

    def watch(self, query, after_version=None, **options):
        if after_version is None:
            after_version = self.call(query).resource_version
        return self.send(api.Watch(query, after_version), **options)

    def traced(self, event_type):
        return [event for event in self.ctx.trace if type(event) is event_type]
