"""A pod waits in PreBind until its claims are bound. As in Kubernetes, the scheduler looks once a second."""

import asyncio

from msgspec import Struct

from kube_model.objects import EMPTY, Obj, key_of
from kube_model.pod import Pod
from kube_model.volumes import claim_keys, is_bound
from schedlab_actors.context import Context
from scheduler_shard.framework.handle import Handle
from scheduler_shard.plugins.volume_restrictions import CLAIMS

POLL_S = 1.0


class _Wait(Struct, eq=False):
    pod: Pod
    polls_left: int
    outcome: asyncio.Future[str | None]
    #: This says whether the pod or one of its claims has changed since the last poll.
    has_news: bool = True


class VolumeWaits:
    """Thousands of pods can wait for a slow provisioner. So a poll that has no news only schedules the next poll."""

    def __init__(self, handle: Handle, ctx: Context, timeout_s: int) -> None:
        self._handle = handle
        self._ctx = ctx
        self._timeout_s = timeout_s
        #: Each wait is here under the kind and key of its pod, and under those of each claim.
        self._waits_for: dict[tuple[str, str], set[_Wait]] = {}
        handle.follow(CLAIMS, self._on_claim)
        handle.pod_listeners.append(self._on_pod)

    async def wait_until_bound(self, pod: Pod) -> str | None:
        """Return None when the claims of `pod` are bound, or else the reason why the wait has failed."""
        wait = _Wait(pod, self._timeout_s + 1, asyncio.get_running_loop().create_future())
        subjects = {("Pod", pod.key), *((CLAIMS, key) for key in claim_keys(pod))}
        for subject in subjects:
            self._waits_for.setdefault(subject, set()).add(wait)
        self._ctx.call_later(POLL_S, self._poll, wait)
        try:
            return await wait.outcome
        finally:
            for subject in subjects:
                self._waits_for[subject].remove(wait)
                if not self._waits_for[subject]:
                    del self._waits_for[subject]

    def _poll(self, wait: _Wait) -> None:
        if wait.has_news:
            wait.has_news = False
            self._check_bindings(wait)
        wait.polls_left -= 1
        if wait.outcome.done():
            return
        if wait.polls_left:
            self._ctx.call_later(POLL_S, self._poll, wait)
        else:
            wait.outcome.set_result("context deadline exceeded")

    def _check_bindings(self, wait: _Wait) -> None:
        """End the wait if its claims are bound, or never will be. Upstream: checkBindings."""
        if wait.outcome.cancelled():
            return
        claims = self._handle.objects[CLAIMS]
        keys = claim_keys(wait.pod)
        latest = self._handle.pods.get(wait.pod.key)
        is_pending = latest is not None and latest.uid == wait.pod.uid and not latest.node_name
        if not is_pending or any(key not in claims for key in keys):
            wait.outcome.set_result("the pod or its claim is gone")
        elif all(is_bound(claims[key]) for key in keys):
            wait.outcome.set_result(None)

    def _on_claim(self, old: Obj | None, new: Obj | None) -> None:
        for wait in self._waits_for.get((CLAIMS, key_of(new or old or EMPTY)), ()):
            wait.has_news = True

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        pod = new or old
        assert pod
        for wait in self._waits_for.get(("Pod", pod.key), ()):
            wait.has_news = True
