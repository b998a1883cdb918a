"""Tells which workloads have fewer serving pods than their PodDisruptionBudget asks for.

A budget covers the workloads whose pod template it selects. If it covers several, their pods count together, as they
do in Kubernetes. The minimum is computed from the budget's spec, since its status lags when the controllers do.
"""

from collections.abc import Callable

from kube_model import trace
from kube_model.label_index import LabelIndex, SelectorIndex
from kube_model.objects import int_or_percent
from kube_model.selectors import Requirement, Selector
from schedlab.state.workload import Workload


class _Budget:
    def __init__(self, written: trace.BudgetWritten) -> None:
        self.written = written
        self.selector = Selector(
            Requirement(key, operator, tuple(values)) for key, operator, values in written.selector
        )
        #: This maps each covered workload to the desired and the serving pods that it adds to the totals.
        self.covered: dict[Workload, tuple[int, int]] = {}
        self.desired = 0
        self.serving = 0
        self.is_broken = False

    def count(self, workload: Workload, *, is_covered: bool = True) -> None:
        """Replace what `workload` adds to the totals."""
        desired, serving = self.covered.pop(workload, (0, 0))
        self.desired -= desired
        self.serving -= serving
        if is_covered:
            self.covered[workload] = workload.desired, workload.serving
            self.desired += workload.desired
            self.serving += workload.serving
        self.is_broken = self.desired > 0 and self.serving < self._minimum()

    def _minimum(self) -> int:
        if (max_unavailable := self.written.max_unavailable) is not None:
            return self.desired - int_or_percent(max_unavailable, self.desired, round_up=True)
        return int_or_percent(self.written.min_available or 0, self.desired, round_up=True)


class Budgets:
    def __init__(self, on_change: Callable[[float, Workload], None]) -> None:
        """`on_change` is called when a workload's `below_budget` changes because of a budget or another workload."""
        self.by_key: dict[str, _Budget] = {}
        self._on_change = on_change
        self._budgets_of: dict[Workload, list[_Budget]] = {}
        self._selectors = SelectorIndex[_Budget]()
        self._workloads = LabelIndex[Workload]()

    def write(self, at: float, key: str, written: trace.BudgetWritten | None) -> None:
        """Take a budget's new version, which is None if it was deleted."""
        old = self.by_key.get(key)
        if old and written and _spec(old.written) == _spec(written):
            return
        affected: dict[Workload, None] = {}
        if old:
            del self.by_key[key]
            self._selectors.discard(old)
            for workload in old.covered:
                self._budgets_of[workload].remove(old)
                affected[workload] = None
        if written:
            budget = self.by_key[key] = _Budget(written)
            namespace = key.partition("/")[0]
            self._selectors.put(budget, namespace, budget.selector)
            for workload in self._workloads.matching(namespace, budget.selector):
                budget.count(workload)
                self._budgets_of[workload].append(budget)
                affected[workload] = None
        for workload in affected:
            self._judge(workload)
            self._on_change(at, workload)

    def match(self, at: float, workload: Workload) -> None:
        """Find the budgets of a workload that was created, changed or deleted."""
        old_budgets = self._budgets_of.pop(workload, [])
        budgets: list[_Budget] = []
        if workload.exists and workload.spec:
            namespace = workload.key.partition("/")[0]
            self._workloads.put(workload, namespace, workload.spec.labels, move_to_end=True)
            self._budgets_of[workload] = budgets = self._selectors.matching(namespace, workload.spec.labels)
        else:
            self._workloads.discard(workload)
        for budget in dict.fromkeys([*old_budgets, *budgets]):
            self._count(at, budget, workload, is_covered=budget in budgets)
        self._judge(workload)

    def recount(self, at: float, workload: Workload) -> None:
        """Take the new counts of a workload that has a budget."""
        for budget in self._budgets_of[workload]:
            self._count(at, budget, workload, is_covered=True)
        self._judge(workload)

    def _count(self, at: float, budget: _Budget, workload: Workload, *, is_covered: bool) -> None:
        was_broken = budget.is_broken
        budget.count(workload, is_covered=is_covered)
        if budget.is_broken != was_broken:
            for other in budget.covered:
                if other is not workload:
                    self._judge(other)
                    self._on_change(at, other)

    def _judge(self, workload: Workload) -> None:
        budgets = self._budgets_of.get(workload)
        workload.below_budget = any(budget.is_broken for budget in budgets) if budgets else None


def _spec(written: trace.BudgetWritten) -> object:
    return written.selector, written.min_available, written.max_unavailable
