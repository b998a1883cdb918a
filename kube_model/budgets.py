"""An index of PodDisruptionBudgets finds the ones that cover a pod."""

from kube_model.label_index import SelectorIndex
from kube_model.objects import Obj, key_of
from kube_model.pod import Pod
from kube_model.selectors import Selector


class BudgetIndex:
    def __init__(self) -> None:
        self._selectors = SelectorIndex[str]()

    def covering(self, pod: Pod) -> list[str]:
        """Return the keys of the budgets that select `pod`. Upstream: GetPodPodDisruptionBudgets."""
        return self._selectors.matching(pod.namespace, pod.labels)

    def on_change(self, old: Obj | None, new: Obj | None) -> None:
        if new and (old is None or old["spec"] != new["spec"]):
            self._selectors.put(key_of(new), new["metadata"]["namespace"], Selector.parse(new["spec"].get("selector")))
        elif old and not new:
            self._selectors.discard(key_of(old))
