"""This module reads a CronJob's schedule. cronsim finds the times, once the schedule is in its dialect."""

import math
import re
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

from kube_model.duration import parse_duration

_DESCRIPTORS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_FIELDS = ("minute", "hour", "day of the month", "month", "day of the week")
_DAY, _WEEKDAY = 2, 4
_VALUE = r"(?:[0-9]{1,4}|[A-Za-z]{3})"
_TERM = re.compile(rf"(?P<range>\*|(?P<first>{_VALUE})(?:-(?P<last>{_VALUE}))?)(?:/(?P<step>[0-9]{{1,9}}))?")
ZONE_PREFIX = re.compile(r"(?:CRON_)?TZ=(\S+) +")
_ADVICE = 'Write five fields: minute, hour, day of the month, month and day of the week, as in "*/5 * * * *".'


@dataclass(frozen=True)
class Schedule:
    #: This is for cronsim. It is empty if the schedule has a period instead, as "@every 90s" has.
    expression: str
    period_s: int = 0
    zone: tzinfo = UTC

    @classmethod
    def parse(cls, text: str, zone_name: str | None = None) -> "Schedule":
        """Return the schedule, or raise ValueError. A time zone that `text` itself begins with comes first."""
        if prefix := ZONE_PREFIX.match(text):
            text, zone_name = text[prefix.end() :], prefix[1]
        zone = time_zone(zone_name)
        if text.startswith("@every "):
            return cls("", period_s=max(1, int(parse_duration(text.removeprefix("@every ")))), zone=zone)
        fields = _DESCRIPTORS.get(text, text).replace("?", "*").split()
        if len(fields) != len(_FIELDS):
            raise ValueError(f'"{text}" is not a schedule. {_ADVICE}')
        # With a field for the seconds, cronsim follows the clock when summer time begins or ends, as Kubernetes does.
        return cls(" ".join(["0", *(_field(position, field) for position, field in enumerate(fields))]), zone=zone)

    def next_after(self, unix_time: float) -> float:
        """Return the first scheduled time after `unix_time`, or infinity if there is none."""
        if self.period_s:
            return int(unix_time) + self.period_s
        try:
            return next(CronSim(self.expression, datetime.fromtimestamp(unix_time, self.zone))).timestamp()
        except (CronSimError, StopIteration):  # An example is the 30th of February.
            return math.inf


def time_zone(name: str | None) -> tzinfo:
    """Return the time zone with this name, or raise ValueError. The controller manager's own zone is UTC."""
    try:
        return UTC if name is None else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f'"{name}" is not a time zone. Write a name such as Europe/Berlin or Etc/UTC.') from None


def _field(position: int, field: str) -> str:
    """Check one field, and return it as cronsim needs it."""
    error = ValueError(f'"{field}" is not allowed as the {_FIELDS[position]}. {_ADVICE}')
    terms = []
    for text in field.split(","):
        term = _TERM.fullmatch(text)
        if term is None or (position == _WEEKDAY and "7" in (term["first"], term["last"])):
            raise error
        if text in ("*", "*/1"):
            return "*"
        if term["step"] and position in (_DAY, _WEEKDAY) and not term["last"]:
            # In Kubernetes, a day with a step is restricted like any other, and the week ends on day 6.
            first, last = ("1", "31") if position == _DAY else ("0", "6")
            text = f"{term['first'] or first}-{last}/{term['step']}"
        terms.append(text)
    try:
        CronSim(" ".join(",".join(terms) if other == position else "*" for other in range(5)), datetime.min)
    except CronSimError:
        raise error from None
    return ",".join(terms)
