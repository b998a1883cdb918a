"""This module slows a HorizontalPodAutoscaler down, with its stabilization windows and scaling policies."""

import math
from collections import deque
from typing import NamedTuple

from kube_model.objects import Obj, dig

DEFAULT_SCALE_DOWN_WINDOW_S = 300
#: Without `behavior`, one step at most doubles the replicas, or takes them to 4.
SCALE_UP_FACTOR = 2
SCALE_UP_MINIMUM = 4
#: No window and no policy's period may be longer than this.
_MAX_HISTORY_S = 3600


class Decision(NamedTuple):
    replicas: int
    #: These are the reasons of the conditions AbleToScale and ScalingLimited. Each is empty if nothing held it back.
    stabilized: str
    limited: str


class History:
    """This is what one autoscaler has recommended and done lately. As upstream, a restart forgets it."""

    def __init__(self, now: float, replicas: int) -> None:
        self._recommendations = deque([(now, replicas)])
        #: Each item has a time, and the number of replicas that were added then, or removed if it is negative.
        self._changes: deque[tuple[float, int]] = deque()

    def note_change(self, now: float, change: int) -> None:
        _append(self._changes, now, change)

    def decide(self, spec: Obj, now: float, current: int, wanted: int) -> Decision:
        """Return the replicas to have now. Upstream: normalizeDesiredReplicas, with and without behaviors."""
        behavior = spec.get("behavior")
        down_window_s = dig(spec, "behavior", "scaleDown", "stabilizationWindowSeconds")
        highest = max(
            [wanted, *self._recent(now, DEFAULT_SCALE_DOWN_WINDOW_S if down_window_s is None else down_window_s)]
        )
        if behavior is None:
            stable, fewest, most = highest, 0, max(SCALE_UP_FACTOR * current, SCALE_UP_MINIMUM)
        else:
            lowest = min([wanted, *self._recent(now, behavior["scaleUp"]["stabilizationWindowSeconds"])])
            stable = min(max(current, lowest), highest)
            fewest = current - self._allowed_change(behavior["scaleDown"], now, current, direction=-1)
            most = current + self._allowed_change(behavior["scaleUp"], now, current, direction=+1)
        _append(self._recommendations, now, wanted)

        replicas = max(fewest, spec["minReplicas"], min(stable, most, spec["maxReplicas"]))
        stabilized = "" if stable == wanted else "ScaleUpStabilized" if stable < wanted else "ScaleDownStabilized"
        limited = ""
        if replicas < stable:
            limited = "TooManyReplicas" if replicas == spec["maxReplicas"] else "ScaleUpLimit"
        elif replicas > stable:
            limited = "TooFewReplicas" if replicas == spec["minReplicas"] else "ScaleDownLimit"
        return Decision(replicas, stabilized, limited)

    def _recent(self, now: float, window_s: float) -> list[int]:
        return [replicas for at, replicas in self._recommendations if at > now - window_s]

    def _allowed_change(self, rules: Obj, now: float, current: int, direction: int) -> int:
        """Return how many replicas the policies let be added, if `direction` is 1, or removed, if it is -1."""
        if rules["selectPolicy"] == "Disabled":
            return 0
        allowances = []
        for policy in rules["policies"]:
            before = current - sum(change for at, change in self._changes if at > now - policy["periodSeconds"])
            if policy["type"] == "Pods":
                bound = before + direction * policy["value"]
            else:
                exact = before * (1 + direction * policy["value"] / 100)
                bound = math.ceil(exact) if direction > 0 else int(exact)
            allowances.append(max(0, direction * (bound - current)))
        return int(min(allowances) if rules["selectPolicy"] == "Min" else max(allowances))


def _append(history: deque[tuple[float, int]], now: float, value: int) -> None:
    history.append((now, value))
    while history[0][0] < now - _MAX_HISTORY_S:
        history.popleft()
