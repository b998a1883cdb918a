"""Plays the rows of wakeup_rules.py on the real kube-scheduler, and prints those that it contradicts.

python -m tests.scheduler_shard.check_wakeups [PART OF A RULE'S NAME]
"""

import contextlib
import sys
import time

from reference.control_plane import ControlPlane, collection, wait_for
from tests.scheduler_shard.wakeup_rules import COMMON, CONFIG, RULES, Bind, Create, Delete, Patch, Terminate

#: The scheduler has this long to react to a change.
SETTLE_S = 0.3
ATTEMPT = '"Attempting to schedule pod" pod="default/waiter"'


def path_of(obj):
    return f"{collection(obj)}/{obj['metadata']['name']}"


def play(plane, change):
    match change:
        case Create(obj):
            plane.create(obj)
        case Patch(obj, patch, subresource):
            plane.call("PATCH", f"{path_of(obj)}/{subresource}".rstrip("/"), patch)
        case Delete(obj):
            plane.delete(obj)
        case Terminate(obj):
            plane.call("DELETE", path_of(obj))
        case Bind(obj, node):
            plane.call("POST", f"{path_of(obj)}/binding", {"metadata": obj["metadata"], "target": {"name": node}})


def is_woken(plane, rule):
    """Return whether the waiter gets an attempt after the rule's change."""
    steps = [Create(step) if isinstance(step, dict) else step for step in rule.scene.objects]
    try:
        for step in steps:
            play(plane, step)
        time.sleep(SETTLE_S / 2)
        plane.create(rule.scene.waiter)
        wait_for(lambda: plane.call("GET", path_of(rule.scene.waiter))["status"].get("conditions"), "rejection", 5)
        time.sleep(SETTLE_S)
        with plane.log("kube-scheduler").open() as log:
            before = log.seek(0, 2)
            play(plane, rule.change)
            time.sleep(SETTLE_S)
            log.seek(before)
            return ATTEMPT in log.read()
    finally:
        created = [step.obj for step in [*steps, rule.change] if isinstance(step, Create)]
        for obj in [rule.scene.waiter, *reversed(created)]:
            with contextlib.suppress(RuntimeError):  # The rule may have deleted it.
                plane.delete(obj)


def main(part=""):
    rules = {name: rule for name, rule in RULES.items() if part in name}
    wrong = 0
    with ControlPlane() as plane:
        for obj in COMMON:
            plane.create(obj)
        plane.start_scheduler(CONFIG, "-v=3")
        wait_for(lambda: "Handlers synced" in plane.log("kube-scheduler").read_text(), "scheduler")
        for name, rule in rules.items():
            # On a busy machine the scheduler can react late, so a difference must show twice.
            if all(is_woken(plane, rule) != rule.wakes for _ in range(2)):
                wrong += 1
                print(f"{name}: the real scheduler {'does not wake' if rule.wakes else 'wakes'} the pod", flush=True)
    print(f"{len(rules) - wrong} of {len(rules)} rules agree.")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
