"""Moments and durations. Inside the product a moment is seconds since the epoch; in JSON it is UTC text."""

import re
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from capsulekit.errors import BadInput

Duration = str | float | timedelta
Progress = Callable[[str, int, int], None]  # the step, how much of it is done, how much there is

MINUTE, HOUR, DAY = 60, 3600, 86400
NEVER = 1e12
_LONGEST = 100 * 365 * DAY
_UNITS = {
    "ms": 0.001,
    **dict.fromkeys(("", "s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), MINUTE),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), HOUR),
    **dict.fromkeys(("d", "day", "days"), DAY),
    **dict.fromkeys(("w", "week", "weeks"), 7 * DAY),
}
_AMOUNT = r"(\d+(?:\.\d+)?) *([a-z]*) *"


def seconds(duration: Duration, *, zero: bool = False) -> float:
    """The length of a duration such as "90s", "1h30m" or "2 days". A bare number is seconds."""
    if isinstance(duration, timedelta):
        length = duration.total_seconds()
    elif isinstance(duration, str):
        spelled = duration.strip().lower()
        amounts = re.findall(_AMOUNT, spelled)
        if not amounts or re.sub(_AMOUNT, "", spelled) or any(unit not in _UNITS for _, unit in amounts):
            raise BadInput(f"{duration[:80]!r} is not a duration. Write one like 90s, 15m, 2h, 1h30m or 7d.")
        length = sum(float(number) * _UNITS[unit] for number, unit in amounts)
    else:
        length = duration
    if not (0 < length <= _LONGEST or (zero and length == 0)):
        raise BadInput(f"the duration {duration} is out of range. Give one above zero and under 100 years, like 15m.")
    return length


def span(length: float) -> str:
    """A length of time in its largest useful unit: "40s", "90m", "5h", "3d"."""
    for unit, size in (("d", DAY), ("h", HOUR), ("m", MINUTE)):
        if length >= 2 * size:
            return f"{int(length // size)}{unit}"
    return f"{max(0, int(length))}s"


def ago(moment: float, now: float) -> str:
    return f"{span(now - moment)} ago"


def iso(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def stamp(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%d %H:%M UTC")


def local(moment: float | str) -> str:
    """As "2026-03-02 14:05", in the user's time zone. It also takes what `iso` gives."""
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(_moment(moment)))


def day(moment: float | str) -> str:
    """The user's. Midnight in UTC is how a bare date is stored, and that is the same day everywhere."""
    return (local if _moment(moment) % DAY else iso)(_moment(moment))[:10]


def midnight_before(moment: float) -> datetime:
    """The user's. It has no zone, so that adding days to it also holds across a change of the clocks."""
    return datetime.fromtimestamp(moment).replace(hour=0, minute=0, second=0, microsecond=0)  # noqa: DTZ006


def _moment(given: float | str) -> float:
    return datetime.fromisoformat(given).timestamp() if isinstance(given, str) else given
