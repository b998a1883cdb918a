"""Writes the sentences that a summary begins with: which workloads suffered, when and why, and where time went."""

from collections.abc import Iterator

from kube_model.duration import format_duration
from kube_model.objects import Obj
from schedlab.sentences import counted, some_of
from schedlab.summary.availability import Availability, Shortfall, severity
from schedlab.summary.causes import Spent
from schedlab.summary.losses import Losses
from schedlab.summary.settings import RunSettings

BAD, WARNING, INFO, GOOD = "bad", "warning", "info", "good"
_WORST_FIRST = (BAD, WARNING, INFO)
#: This many workloads get sentences of their own, and this many more are only named.
MAX_DESCRIBED = 5
MAX_NAMED = 20
#: Trouble before a workload first had all its replicas is told only if that took longer than this.
SLOW_START_S = 5.0
#: If the next throughput limit is less than this many times the bottleneck, both have to be raised.
CLOSE_LIMIT_FACTOR = 1.25


def news(now: float, figures: Obj, workloads: dict[str, Availability], losses: Losses) -> list[Obj]:
    """Return the lines that say who suffered, the worst first. `figures` are the other figures of the summary."""
    lines = [*_workload_news(now, workloads), *_other_news(now, figures, workloads, losses)]
    if not lines and any(workload.full_at is not None for workload in workloads.values()):
        subject = f"All {len(workloads):,} workloads" if len(workloads) > 1 else next(iter(workloads))
        return [_line(GOOD, f"{subject} started, and then never had fewer serving replicas than desired.")]
    return sorted(lines, key=lambda line: _WORST_FIRST.index(line["level"]))


def startup_lines(figures: Obj, spent: Spent, settings: RunSettings, faults: list[str]) -> Iterator[Obj]:
    """Yield the lines that say how long replicas took to start, and why."""
    if figures["startup"]["maxSeconds"] is not None:
        yield _line(INFO, _startup_sentence(figures["startup"]))
    if bottleneck := figures["bottleneck"]:
        text = _bottleneck_sentence(bottleneck, spent, settings)
        if bottleneck == "other" and faults:
            text += f" This run had {some_of(faults)}."
        yield _line(INFO, text + _next_limit(bottleneck, settings))


def _line(level: str, text: str, workload: str = "") -> Obj:
    return {"level": level, "text": text, "workload": workload}


def _workload_news(now: float, workloads: dict[str, Availability]) -> Iterator[Obj]:
    levels = {name: level for name, workload in workloads.items() if (level := _level(workload))}
    worst_first = sorted(levels, key=lambda name: workloads[name].badness(), reverse=True)
    worst_first.sort(key=lambda name: _WORST_FIRST.index(levels[name]))
    for name in worst_first[:MAX_DESCRIBED]:
        yield _line(levels[name], _describe(now, name, workloads[name]), name)
    rest = worst_first[MAX_DESCRIBED:]
    for level, what in ((BAD, "down"), (WARNING, "short of replicas"), (INFO, "short while new replicas started")):
        if names := [name for name in rest if levels[name] == level]:
            yield _line(level, f"Also {what}: {some_of(names, MAX_NAMED)}.")
    if levels and (fine := sum(1 for name in workloads if name not in levels and workloads[name].full_at is not None)):
        yield _line(INFO, f"{counted(fine, 'other workload')} started, and then never had fewer serving than desired.")


def _level(workload: Availability) -> str:
    """Return how bad the news of a workload is, or "" if there is none."""
    shortfalls = workload.shortfalls()
    if workload.lost_with_nodes:
        return WARNING if workload.min_serving else BAD
    if workload.full_at is None:
        if not shortfalls:
            return ""
        is_down = any(shortfall.went_down_at is not None for shortfall in shortfalls)
        return BAD if is_down or (workload.workload and workload.desired and not workload.serving) else WARNING
    start = workload.first_start
    if workload.down_s or (start and start.went_down_at is not None):
        return BAD
    has_trouble = any(shortfall.reasons.has_trouble for shortfall in shortfalls)
    if has_trouble or workload.current or _slow_start(workload) or (workload.has_budget and workload.below_budget_s):
        return WARNING
    return INFO if shortfalls else ""


def _slow_start(workload: Availability) -> Shortfall | None:
    start = workload.first_start
    if start is None or start.ended_at is None or not start.reasons.has_trouble:
        return None
    return start if start.ended_at - start.began_at > SLOW_START_S or start.went_down_at is not None else None


def _describe(now: float, name: str, workload: Availability) -> str:
    worst = max(workload.shortfalls(), key=lambda shortfall: severity(shortfall, now), default=None)
    sentences = []
    if worst and workload.full_at is None:
        sentences += [_never_full(name, workload), *_went_down(worst), *workload.why(worst)]
    elif worst:
        sentences += [_shortfall_sentence(now, name, worst), *workload.why(worst), *_other_shortfalls(workload, worst)]
    if workload.lost_with_nodes:
        subject = "It" if sentences else name
        sentences.append(f"{subject} lost pods with their nodes, and at worst {workload.min_serving:,} served.")
        sentences += workload.lost_with_nodes.sentences()
        sentences.append("A DaemonSet desires no pod on a NotReady node, so its seconds leave that time out.")
    if workload.has_budget and workload.below_budget_s:
        subject = "It" if sentences else name
        sentences.append(f"{subject} was below its PodDisruptionBudget for {format_duration(workload.below_budget_s)}.")
    if start := _slow_start(workload):
        subject = "At its start, it" if worst else name
        took = format_duration((start.ended_at or now) - start.began_at)
        if start.ended_by_scale_down:
            sentences.append(f"{subject} lacked replicas for {took}, until fewer were wanted.")
        else:
            sentences.append(f"{subject} took {took} to get all its replicas.")
        sentences += _went_down(start)
        if not worst:
            sentences += workload.why(start)
    return " ".join(sentences)


def _never_full(name: str, workload: Availability) -> str:
    if workload.current:
        return f"{name} never had all its replicas: {_served_now(workload)}."
    return f"{name} never had all its replicas before it was {'scaled to 0' if workload.workload else 'deleted'}."


def _served_now(workload: Availability) -> str:
    return f"{workload.serving:,} of {workload.desired:,} served at {format_duration(workload.at)}"


def _went_down(shortfall: Shortfall) -> list[str]:
    if shortfall.went_down_at is None:
        return []
    return [f"It went down at {format_duration(shortfall.went_down_at)}."]


def _shortfall_sentence(now: float, name: str, shortfall: Shortfall) -> str:
    ended_at = now if shortfall.ended_at is None else shortfall.ended_at
    length = format_duration(ended_at - shortfall.began_at)
    period = f"for {length}, from {format_duration(shortfall.began_at)} to {format_duration(ended_at)}"
    if shortfall.ended_at is None:
        period += ", and has not recovered"
    served = f"{shortfall.min_serving:,} of {counted(shortfall.desired, 'replica')} served"
    if shortfall.down_s and format_duration(shortfall.down_s) == length:
        return f"{name} was down {period}: {served}."
    if shortfall.down_s:
        down_at = shortfall.began_at if shortfall.went_down_at is None else shortfall.went_down_at
        down = f"{format_duration(shortfall.down_s)}, first at {format_duration(down_at)}"
        return f"{name} was down for {down}. It was short of its {counted(shortfall.desired, 'replica')} {period}."
    return f"{name} was short of replicas {period}: at worst {served}."


def _other_shortfalls(workload: Availability, worst: Shortfall) -> Iterator[str]:
    if (times := workload.shortfall_count + (1 if workload.current else 0)) > 1:
        down = f", and down for {format_duration(workload.down_s)}" if workload.down_s else ""
        total = format_duration(workload.below_desired_s)
        yield f"That was the worst of {times:,} times: in all, it was short for {total}{down}."
    if workload.current and workload.current is not worst:
        yield f"It is short again: {_served_now(workload)}."


def _other_news(now: float, figures: Obj, workloads: dict[str, Availability], losses: Losses) -> Iterator[Obj]:
    if losses.of_bare_pods.has_trouble:
        yield _line(BAD, " ".join(["Pods without a controller stopped serving.", *losses.of_bare_pods.sentences()]))
    if failed := figures["jobs"]["failed"]:
        yield _line(BAD, f"{counted(failed, 'Job')} failed.")
    # These are bare pods, the pods of Jobs, and the extra pods of a rollout.
    explained = sum(workload.desired - workload.serving for workload in workloads.values() if workload.current)
    if (others := figures["startup"]["unfinished"] - explained) > 0:
        what = counted(others, "more pod" if explained else "pod")
        yield _line(WARNING, f"{what} had been wanted and had not become Ready by {format_duration(now)}.")
    for fault, pods in losses.unnoticed().most_common(1):
        text = f"Kubernetes has not yet noticed {fault}, so it still counts {counted(pods, 'pod')} there as Ready."
        yield _line(WARNING, f"{text} A longer run shows what follows.")
    if figures["refusals"] and not any(workload.refusals for workload in workloads.values()):
        yield _line(WARNING, f"A request was refused: {figures['refusals'][0]['message'].rstrip('.')}.")


def _startup_sentence(startup: Obj) -> str:
    p50, p99, longest = (format_duration(startup[key]) for key in ("p50Seconds", "p99Seconds", "maxSeconds"))
    sentence = (
        f"From being wanted to being Ready, replicas took {p50} at the median, {p99} at p99 and at most {longest}."
    )
    if unfinished := startup["unfinished"]:
        sentence += f" That includes the wait so far of {unfinished:,} that had not become Ready."
    if abandoned := startup["abandoned"]:
        sentence += f" {counted(abandoned, 'replica')} stopped being wanted before becoming Ready."
    return sentence


def _bottleneck_sentence(bottleneck: str, spent: Spent, settings: RunSettings) -> str:
    cause = max((cause for cause in spent if cause.key == bottleneck), key=spent.__getitem__)
    share = spent[cause] / sum(spent.values())
    percent = f"{min(share, 0.99) if share < 0.9995 else 1:.0%}"
    subject = f"Most start-up time ({percent})" if share > 0.5 else f"The largest part of start-up time ({percent})"
    setting = f", {cause.setting} = {settings.values[cause.setting]}" if cause.setting in settings.values else ""
    return f"{subject} was spent {cause.phrase}{setting}."


def _next_limit(bottleneck: str, settings: RunSettings) -> str:
    """Return the sentences that say how much it can help to raise a throughput limit, or "" for another bottleneck."""
    others = {path: rate for path, rate in settings.rates.items() if path != bottleneck}
    if bottleneck not in settings.rates or not others:
        return ""
    rate = settings.rates[bottleneck]
    path = min(others, key=others.__getitem__)
    advice = ", so raise both" if others[path] < CLOSE_LIMIT_FACTOR * rate else ""
    return (
        f" That allows up to {round(rate, 2):,g} pods a second. "
        f"The next limit is {path} = {settings.values[path]}, which allows {round(others[path], 2):,g}{advice}."
    )
