"""Generates the small experiments of `schedlab verify --random`."""

from random import Random

from kube_model.objects import Obj
from schedlab.verifying.workloads import (
    LABEL,
    PRIORITIES,
    TAINT_KEY,
    changed_workload,
    random_budget,
    random_workload,
)

#: The steps are this far apart. Most pods start and stop in a second, so a step may meet the end of the last one.
#: No gap is a whole number of seconds, because a step would then race with those pods by milliseconds.
_GAPS_S = (1.45, 2.45, 3.45, 4.45)
#: A scenario goes on for this long after its last step.
_TAIL_S = 9


def random_scenario(seed: int, index: int) -> Obj:
    """Return scenario number `index` of the seed, as an experiment file has it."""
    return _Generator(Random(f"verify/{seed}/{index}")).scenario()


class _Generator:
    def __init__(self, random: Random) -> None:
        self._random = random
        self._nodes = [f"node/n-{index}" for index in range(random.randint(2, 4))]
        #: These are the workloads that exist, as they were last applied.
        self._workloads: dict[str, Obj] = {}
        self._names = iter("abcdefghijklmnopqrstuvwxyz")
        #: Each of these steps undoes an earlier one.
        self._undo: list[Obj] = []

    def scenario(self) -> Obj:
        random = self._random
        classes = [
            {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}, "value": value}
            for name, value in PRIORITIES.items()
        ]
        timeline: list[Obj] = [{"at": 0, "apply": classes}]
        at = 0.0
        for _ in range(random.randint(2, 3)):
            timeline += [{"at": at, **step} for step in self._add_workload()]
            at = round(at + 0.65, 2)
        actions = [self._add_workload, self._change_workload, self._delete, self._change_node, self._crash]
        for _ in range(random.randint(3, 6)):
            at = round(at + random.choice(_GAPS_S), 2)
            [action] = random.choices(actions, weights=[2, 5, 1, 5, 1.5])
            timeline += [{"at": at, **step} for step in action()]
        pool = {"name": "n", "count": len(self._nodes), "capacity": {"cpu": random.choice([2, 4])}, "zones": ["a", "b"]}
        return {"nodes": [pool], "duration": round(at) + _TAIL_S, "timeline": timeline}

    # Each action returns its steps, without their time.

    def _add_workload(self) -> list[Obj]:
        name = next(self._names)
        self._workloads[name] = workload = random_workload(self._random, name, peers=list(self._workloads))
        steps = [{"apply": workload}]
        if workload["kind"] in ("Deployment", "StatefulSet", "ReplicaSet") and self._random.random() < 0.35:
            steps.append({"apply": random_budget(self._random, name)})
        return steps

    def _change_workload(self) -> list[Obj]:
        names = [name for name, workload in self._workloads.items() if workload["kind"] != "Pod"]
        if not names:
            return self._add_workload()
        name = self._random.choice(names)
        self._workloads[name] = changed_workload(self._random, self._workloads[name])
        return [{"apply": self._workloads[name]}]

    def _delete(self) -> list[Obj]:
        if not self._workloads:
            return self._add_workload()
        name = self._random.choice(list(self._workloads))
        return [{"delete": {"kind": self._workloads.pop(name)["kind"], "name": name}}]

    def _change_node(self) -> list[Obj]:
        random = self._random
        if self._undo and random.random() < 0.5:
            return [self._undo.pop(random.randrange(len(self._undo)))]
        target = {"target": random.choice(self._nodes)}
        taint = f"{TAINT_KEY}=yes:{random.choice(['NoSchedule', 'NoExecute', 'NoExecute'])}"
        drain: tuple[Obj, Obj] = {"drain": target}, {"uncordon": target}
        step, undo = random.choice(
            [
                drain,
                drain,
                ({"cordon": target}, {"uncordon": target}),
                ({"taint": target | {"taint": taint}}, {"untaint": target | {"taint": taint}}),
                ({"taint": target | {"taint": taint}}, {"untaint": target | {"taint": taint}}),
                ({"label": target | {"labels": LABEL}}, {"label": target | {"labels": dict.fromkeys(LABEL)}}),
            ]
        )
        self._undo.append(undo)
        return [step]

    def _crash(self) -> list[Obj]:
        target = self._random.choice(["scheduler", "controllers", "controllers"])
        return [{"fault": {"kind": "crash", "target": target, "for": self._random.choice([0.5, 2, 3.5])}}]
