"""This module records Kubernetes Events, which `kubectl describe` shows. The lab's own record is the trace."""

from collections import OrderedDict

from kube_model.api import APISERVER, COMBINED_EVENT_PREFIX, RecordEvent
from kube_model.client import TokenBucket
from kube_model.objects import Obj, key_of
from schedlab_actors.context import Context

#: One source may record 25 Events of one type about an object, and then one every five minutes.
SPAM_BURST = 25
SPAM_QPS = 1 / 300
#: Ten different messages with one reason, each within ten minutes of the previous one, are combined into one Event.
AGGREGATE_MIN_MESSAGES = 10
AGGREGATE_INTERVAL_S = 600
MAX_SPAM_FILTER_ENTRIES = 4096


class _SpamFilterEntry:
    """An entry tracks the Events of one type that one source has recently recorded about one object."""

    def __init__(self) -> None:
        self.bucket = TokenBucket(SPAM_QPS, SPAM_BURST)
        #: For each reason, this holds the time of the last Event and the different messages, oldest first.
        self._by_reason: dict[str, tuple[float, dict[str, None]]] = {}

    def should_combine(self, reason: str, message: str, now: float) -> bool:
        """Count `message`, and return whether to combine it with similar ones. Upstream: EventAggregate."""
        last_at, messages = self._by_reason.get(reason, (now, {}))
        if now - last_at > AGGREGATE_INTERVAL_S:
            messages = {}
        messages[message] = None
        self._by_reason[reason] = now, messages
        if len(messages) < AGGREGATE_MIN_MESSAGES:
            return False
        del messages[next(iter(messages))]
        return True


class Recorder:
    """A recorder sends the Events of one source. With `limit_spam`, it drops or combines those that come too often."""

    def __init__(self, ctx: Context, source: str, *, limit_spam: bool = True) -> None:
        self._ctx, self._source = ctx, source
        #: The least recently used entry comes first.
        self._spam_filter: OrderedDict[str, _SpamFilterEntry] | None = OrderedDict() if limit_spam else None

    def normal(self, obj: Obj, reason: str, message: str) -> None:
        self._record(obj, "Normal", reason, message)

    def warning(self, obj: Obj, reason: str, message: str) -> None:
        self._record(obj, "Warning", reason, message)

    def _record(self, obj: Obj, event_type: str, reason: str, message: str) -> None:
        uid = obj["metadata"]["uid"]
        if self._spam_filter is not None:
            entry = self._spam_filter.pop(uid + event_type, None) or _SpamFilterEntry()
            self._spam_filter[uid + event_type] = entry
            if len(self._spam_filter) > MAX_SPAM_FILTER_ENTRIES:
                self._spam_filter.popitem(last=False)
            now = self._ctx.clock.time
            if not entry.bucket.take(now):
                return
            if entry.should_combine(reason, message, now):
                message = COMBINED_EVENT_PREFIX + message
        event = RecordEvent(
            kind=obj["kind"],
            api_version=obj["apiVersion"],
            key=key_of(obj),
            uid=uid,
            type=event_type,
            reason=reason,
            message=message,
            source=self._source,
        )
        self._ctx.tell(APISERVER, event)
