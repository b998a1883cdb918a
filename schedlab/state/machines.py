"""Knows which pods occupy each node, and which of them are on a machine that is off."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from kube_model import trace
from kube_model.node import kubelet_host


class Machines:
    def __init__(self) -> None:
        #: The machines of these pods are gone or off, or have restarted and do not yet run the pods again.
        self.pods_off: set[str] = set()
        #: For each node that has no power, this has the steps that switched it off.
        self._without_power: dict[str, set[int]] = {}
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

    def has_power(self, node: str) -> bool:
        return node not in self._without_power

    def set_power(self, node: str, step: int, *, on: bool) -> None:
        steps = self._without_power.setdefault(node, set())
        if on:
            steps.discard(step)
        else:
            steps.add(step)
        if not steps:
            del self._without_power[node]

    def remove_node(self, node: str) -> None:
        self._without_power.pop(node, None)

    def pods_on(self, node: str) -> Collection[str]:
        return self._pods_on.get(node, ())

    def pods_lost_with(self, lost: trace.HostLost) -> Iterator[str]:
        """Yield the pods of the nodes whose kubelets ran in a lost process. Those machines count as restarted."""
        kind, _, index = lost.host.partition("/")
        if kind == "kubelets" and lost.kubelet_hosts:
            for node, uids in self._pods_on.items():
                if kubelet_host(node, lost.kubelet_hosts) == int(index):
                    yield from uids
