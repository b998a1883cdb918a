"""Kubernetes Events, as `kubectl describe` shows them. The lab's own record is the trace."""

from actors.context import Context
from kube_model.api import APISERVER, RecordEvent
from kube_model.client import TokenBucket
from kube_model.objects import Obj, key_of

#: One source may say 25 things about an object, and then one every five minutes.
SPAM_BURST, SPAM_QPS = 25, 1 / 300
REMEMBERED_OBJECTS = 4096


class Recorder:
    def __init__(self, ctx: Context, source: str, *, limit_spam: bool = True) -> None:
        self._ctx, self._source = ctx, source
        self._allowances: dict[str, TokenBucket] | None = {} if limit_spam else None

    def normal(self, obj: Obj, reason: str, message: str) -> None:
        self._record(obj, "Normal", reason, message)

    def warning(self, obj: Obj, reason: str, message: str) -> None:
        self._record(obj, "Warning", reason, message)

    def _record(self, obj: Obj, kind: str, reason: str, message: str) -> None:
        uid = obj["metadata"]["uid"]
        if self._allowances is None or self._allowance(self._allowances, uid + kind).take(self._ctx.now()):
            event = RecordEvent(obj["kind"], obj["apiVersion"], key_of(obj), uid, kind, reason, message, self._source)
            self._ctx.tell(APISERVER, event)

    @staticmethod
    def _allowance(allowances: dict[str, TokenBucket], about: str) -> TokenBucket:
        allowances[about] = bucket = allowances.pop(about, None) or TokenBucket(SPAM_QPS, SPAM_BURST)
        if len(allowances) > REMEMBERED_OBJECTS:
            del allowances[next(iter(allowances))]
        return bucket
