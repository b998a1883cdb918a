"""Knows which pods occupy each node, and which of them are on a machine that is off."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from kube_model import trace
from kube_model.node import kubelet_host


class Machines:
    def __init__(self) -> None:
        #: The machines of these pods are gone, or have restarted and not yet admitted the pods again.
        self.pods_off: set[str] = set()
        #: The inner dicts are ordered sets of uids.
        self._pods_on: defaultdict[str, dict[str, None]] = defaultdict(dict)

    def add(self, uid: str, node: str, *, is_on: bool) -> None:
        self._pods_on[node][uid] = None
        if not is_on:
            self.pods_off.add(uid)

    def remove(self, uid: str, node: str) -> None:
        del self._pods_on[node][uid]
        if not self._pods_on[node]:
            del self._pods_on[node]
        self.pods_off.discard(uid)

    def switch(self, uid: str, *, on: bool) -> bool:
        """Set whether the machine of a pod is on, and return whether that is a change."""
        is_change = on == (uid in self.pods_off)
        if is_change:
            self.pods_off ^= {uid}
        return is_change

    def pods_on(self, node: str) -> Collection[str]:
        return self._pods_on.get(node, ())

    def pods_lost_with(self, lost: trace.HostLost) -> Iterator[str]:
        """Yield the pods of the nodes whose kubelets ran in a lost process. Those machines count as restarted."""
        kind, _, index = lost.host.partition("/")
        if kind == "kubelets" and lost.kubelet_hosts:
            for node, uids in self._pods_on.items():
                if kubelet_host(node, lost.kubelet_hosts) == int(index):
                    yield from uids
