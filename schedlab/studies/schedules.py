"""These functions make random fault schedules, and shrink a schedule that makes a run fail."""

import itertools
import math
from collections.abc import Callable, Iterator
from random import Random

from kube_model.objects import Obj, without
from schedlab.experiment.model import NodePool
from schedlab.experiment.steps import FAULT_KEYS, VERBS
from schedlab.timeline.components import component_targets
from schedlab.timeline.order import StepOrder
from schedlab.timeline.plan import Plan

MAX_FAULTS = 6
#: These durations lie on both sides of the cluster's time limits: a backoff, a Lease, a request's timeout, a node's
#: grace period, the default toleration and the queue's flush.
FAULT_DURATIONS_S = (0.5, 2, 5, 12, 20, 40, 70, 120, 400)
#: A fault that could hit either a component or nodes hits nodes with this probability.
NODE_FAULT_PROBABILITY = 0.3
#: A run draws one of these as its number of operations.
OPERATION_COUNTS = (0, 1, 1, 2, 3)
OPERATIONS = ("heal", "upgrade", "resize", "reclaim")
MAX_NODE_DELAY_S = 20.0
DRAIN_TIMEOUT_S = 600.0

#: These steps belong together, such as a reclaim and the resize that makes up for it.
Incident = list[Obj]


def random_faults(plan: Plan, random: Random) -> list[Obj]:
    """Return random fault steps in order of time. Every fault has an end.

    Most faults begin near a step of the timeline, because that is when the cluster is busy.
    """
    experiment = plan.source.experiment
    components = list(component_targets(experiment))
    if not experiment.scheduler.shards:
        components = [target for target in components if "scheduler" not in target]
    pools = [pool for pool in experiment.nodes if pool.count]
    kinds = [kind for kind in FAULT_KEYS if kind != "powerOff" and (pools or kind != "pressure")]
    step_times, latest_end = _busy_times(plan)

    steps: list[Obj] = []
    for _ in range(random.randint(1, MAX_FAULTS)):
        kind = random.choice(kinds)
        target = random.choice(components)
        if pools and (kind == "pressure" or random.random() < NODE_FAULT_PROBABILITY):
            target = _random_node_target(random.choice(pools), random)
        at = _random_start(step_times, latest_end, random)
        duration = round(min(random.choice(FAULT_DURATIONS_S), latest_end - at), 3)
        fault = {"kind": kind, "target": target, "for": duration, **_random_options(kind, random)}
        steps.append({"at": at, "fault": fault})
    return sorted(steps, key=lambda step: step["at"])


def random_operations(plan: Plan, random: Random) -> list[Incident]:
    """Return random losses of power and operations on pools. Each pool has its size again afterwards."""
    experiment = plan.source.experiment
    pools = [pool for pool in experiment.nodes if pool.count]
    step_times, latest_end = _busy_times(plan)
    taken = {step.name for step in experiment.timeline}
    names = (name for number in itertools.count(1) if (name := f"hunt-{number}") not in taken)
    incidents = []
    for _ in range(random.choice(OPERATION_COUNTS) if pools else 0):
        first: Obj = {"at": _random_start(step_times, latest_end, random), "name": next(names)}
        length_s = round(min(random.choice(FAULT_DURATIONS_S), (latest_end - first["at"]) / 4), 3)
        incidents.append(_random_operation(first, random.choice(pools), length_s, random))
    return incidents


def _random_operation(first: Obj, pool: NodePool, length_s: float, random: Random) -> Incident:
    """Return the steps of one operation. `first` has the time and the name of its first step."""
    change = {"pool": pool.name, "delay": min(length_s, MAX_NODE_DELAY_S), "timeout": DRAIN_TIMEOUT_S}
    restore = {"after": first["name"], "resize": change | {"count": pool.count}}
    some: Obj = {
        "target": f"pool/{pool.name}",
        "percent": random.choice([10, 50]),
        "pick": random.choice(["same", "fresh"]),
    }
    power_off: Obj = {"kind": "powerOff", **random.choice([some, {"target": _random_node_target(pool, random)}])}
    match random.choice(["powerOff", "heal", "upgrade", "resize", "reclaim"]):
        case "powerOff":
            return [{"at": first["at"], "fault": power_off | {"for": length_s}}]
        case "heal":
            return [first | {"fault": power_off}, {"at": round(first["at"] + length_s, 3), "heal": first["name"]}]
        case "upgrade":
            surge, unavailable = random.choice([("34%", 0), ("100%", 0), (0, "50%"), ("25%", "25%")])
            return [first | {"upgrade": change | {"maxSurge": surge, "maxUnavailable": unavailable}}]
        case "resize":
            fewest, most = (pool.count, pool.autoscale.max) if pool.autoscale else (pool.count // 2, pool.count + 3)
            count = random.randint(fewest, min(most, pool.count + 3))
            return [first | {"resize": change | {"count": count}}, restore | {"at": length_s}]
    return [first | {"reclaim": some | {"notice": length_s}}, restore]


def _busy_times(plan: Plan) -> tuple[list[float], float]:
    """Return the times of the timeline's steps, and the time by which a fault must end."""
    experiment = plan.source.experiment
    # If the run has a duration, its second half is left for recovery.
    latest_end = math.inf if experiment.duration is None else experiment.duration / 2
    return StepOrder(experiment.timeline).earliest or [0.0], latest_end


def _random_node_target(pool: NodePool, random: Random) -> str:
    targets = [f"node/{pool.name}-{random.randrange(pool.count)}", f"pool/{pool.name}"]
    if pool.zones:
        targets.append(f"zone/{pool.zones[0]}")
    return random.choice(targets)


def _random_start(step_times: list[float], latest_end: float, random: Random) -> float:
    latest_start = latest_end * random.random()
    step_time = random.choice(step_times)
    offset_s = random.choice([-1, 0.1, 1, 5, 30]) * random.random()
    return round(min(latest_start, max(0.0, step_time + offset_s)), 3)


def _random_options(kind: str, random: Random) -> Obj:
    """Return random values for the keys that this kind of fault takes. Some keys are left at their defaults."""
    options = {
        "direction": random.choice(["in", "out", "both"]),
        "latency": random.choice([0.05, 0.5, 4]),
        "jitter": random.choice([0, 0.05, 0.5]),
        "lag": random.choice([0.5, 5, 40]),
        "code": random.choice([409, 429, 500, 503]),
        "verb": random.choice([None, None, "bind", "bind", *VERBS]),
        "probability": random.choice([None, 0.2, 0.6]),
        "times": random.choice([None, None, 1, 5]),
        "resource": random.choice(["memory", "disk", "pid"]),
    }
    return {key: options[key] for key in FAULT_KEYS[kind] if options[key]}


def steps_of(incidents: list[Incident]) -> list[Obj]:
    return list(itertools.chain.from_iterable(incidents))


def shrink(incidents: list[Incident], still_fails: Callable[[list[Obj]], bool]) -> list[Obj]:
    """Drop, shorten and simplify the incidents while the run still fails, and return the steps that are left."""
    while True:
        simpler = next((each for each in _simpler_schedules(incidents) if still_fails(steps_of(each))), None)
        if simpler is None:
            return steps_of(incidents)
        incidents = simpler


def _simpler_schedules(incidents: list[Incident]) -> Iterator[list[Incident]]:
    """Yield each schedule that has one incident fewer, and then each that has one shorter or simpler fault."""
    for index in range(len(incidents)):
        yield [*incidents[:index], *incidents[index + 1 :]]
    for index, (step, *_) in enumerate(incidents):
        if "for" not in (fault := step.get("fault", {})):
            continue
        variants = [fault | {"for": duration} for duration in FAULT_DURATIONS_S if duration < fault["for"]]
        variants += [without(fault, key) for key in ("probability", "jitter", "direction") if key in fault]
        for variant in variants:
            yield [*incidents[:index], [step | {"fault": variant}], *incidents[index + 1 :]]
