"""The cluster autoscaler drains a node before it removes it."""

from controllers_fake.autoscaler_rules import is_evicted_daemon_pod, is_expendable
from controllers_fake.rebalancing import is_daemon_or_mirror
from kube_model.api import ApiError, Evict, pods_on
from kube_model.client import Client
from kube_model.pod import Pod

EVICTION_RETRY_S = 10.0
#: The drain fails if an eviction is still refused after this long.
MAX_POD_EVICTION_TIME_S = 120.0
MAX_GRACEFUL_TERMINATION_S = 600
#: The drain fails if an evicted pod is still there this long after the longest grace period.
EVICTION_HEADROOM_S = 30.0
_POLL_S = 1.0


async def drain_node(client: Client, name: str) -> bool:
    """Evict the pods of a node, and return whether they are gone. Upstream: DrainNode.

    The drain does not wait for the pods of DaemonSets. It leaves expendable pods alone, and they end with the node.
    """
    ctx = client.ctx
    evict_until = ctx.now() + MAX_POD_EVICTION_TIME_S
    deadline = evict_until
    has_evicted_daemon_pods = False
    while True:
        try:
            pods = map(Pod, (await client.call(pods_on(name))).items)
        except ApiError:
            is_refused = True
        else:
            present = [pod for pod in pods if not pod.finished and not is_expendable(pod)]
            remaining = [pod for pod in present if not is_daemon_or_mirror(pod)]
            if not has_evicted_daemon_pods:
                has_evicted_daemon_pods = True
                await _evict(
                    client, [pod for pod in present if is_evicted_daemon_pod(pod, node_is_empty=not remaining)]
                )
            if not remaining:
                return True
            is_refused = not await _evict(client, remaining)
        if not is_refused and deadline == evict_until:
            deadline = ctx.now() + MAX_GRACEFUL_TERMINATION_S + EVICTION_HEADROOM_S
        if ctx.now() >= deadline:
            return False
        await ctx.sleep(EVICTION_RETRY_S if is_refused else _POLL_S)


async def _evict(client: Client, pods: list[Pod]) -> bool:
    """Try to evict each of `pods`, and return whether all of them are now terminating or gone."""
    all_evicted = True
    for pod in pods:
        if pod.terminating:
            continue
        grace_s = min(pod.spec.raw["terminationGracePeriodSeconds"], MAX_GRACEFUL_TERMINATION_S)
        try:
            await client.call(Evict(pod.key, pod.uid, "scale-down", grace_s))
        except ApiError as error:
            if not error.is_not_found_or_replaced:
                all_evicted = False
    return all_evicted
