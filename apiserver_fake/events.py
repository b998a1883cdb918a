"""The event log stores Events. A repeated Event raises the count of the first one, and old Events expire."""

from collections import OrderedDict

from apiserver_fake.registry import Registry
from apiserver_fake.request_context import SERVER_CONTEXT, RequestContext
from apiserver_fake.store import Change
from kube_model.api import COMBINED_EVENT_PREFIX, RecordEvent
from kube_model.objects import Obj, parse_timestamp, timestamp

TIME_TO_LIVE_S = 3600.0
MAX_EVENTS = 20_000

#: Events repeat each other if they have the same object uid, reason and message.
#: An Event that must match no other has the identity (its key, "", "").
_Identity = tuple[str, str, str]


class EventLog:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._store = registry.store
        self._events = self._store.objects["Event"]
        #: This holds the key of each Event and the time when it was last seen, oldest first.
        self._last_seen: OrderedDict[_Identity, tuple[str, float]] = OrderedDict()
        self._last_recorded_key = ""
        for key, event in self._events.items():
            identity = (event["involvedObject"].get("uid", ""), event.get("reason", ""), event.get("message", ""))
            if identity in self._last_seen:
                identity = (key, "", "")
            seen_at = parse_timestamp(event.get("lastTimestamp") or event["metadata"]["creationTimestamp"])
            self._last_seen[identity] = (key, seen_at)

    def record(self, report: RecordEvent, context: RequestContext) -> None:
        """Store a new Event for `report`, or raise the count of the Event that it repeats."""
        now = self._registry.unix_time()
        identity = (
            report.uid,
            report.reason,
            COMBINED_EVENT_PREFIX if report.message.startswith(COMBINED_EVENT_PREFIX) else report.message,
        )
        key, _ = self._last_seen.pop(identity, ("", 0.0))
        if earlier := self._events.get(key):
            event = {
                **earlier,
                "count": earlier.get("count", 1) + 1,
                "message": report.message,
                "lastTimestamp": timestamp(now),
            }
        else:
            key, event = self._new_event(report, timestamp(now))
        self._store.put("Event", key, event, context)
        self._last_seen[identity] = (key, now)
        self._last_recorded_key = key
        self._expire(now)

    def track_expiry(self, change: Change) -> None:
        """Make an Event that a client has created as an ordinary object expire like the recorded ones."""
        if change.old or not change.new or change.key == self._last_recorded_key:
            return
        now = self._registry.unix_time()
        self._last_seen[change.key, "", ""] = (change.key, now)
        self._expire(now)

    def _new_event(self, report: RecordEvent, now: str) -> tuple[str, Obj]:
        """Return the key and the object of a new Event."""
        namespace, _, name = report.key.rpartition("/")
        involved_object = {"kind": report.kind, "name": name, "uid": report.uid, "apiVersion": report.api_version}
        if namespace:
            involved_object["namespace"] = namespace
        event_namespace = namespace or "default"
        event_name = f"{name}.{self._store.version:016x}"
        return f"{event_namespace}/{event_name}", {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {
                "name": event_name,
                "namespace": event_namespace,
                "uid": self._registry.new_uid(),
                "creationTimestamp": now,
            },
            "involvedObject": involved_object,
            "type": report.type,
            "reason": report.reason,
            "message": report.message,
            "source": {"component": report.source},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }

    def _expire(self, now: float) -> None:
        """Remove the oldest Events until none is too old and there are at most MAX_EVENTS."""
        while True:
            key, seen_at = next(iter(self._last_seen.values()))
            if len(self._last_seen) <= MAX_EVENTS and now - seen_at < TIME_TO_LIVE_S:
                return
            self._last_seen.popitem(last=False)
            if key in self._events:
                self._store.remove("Event", key, SERVER_CONTEXT)
