"""The day on which a note first shows, as people write it."""

import re
from datetime import UTC, date, datetime

from capsulekit.errors import BadInput
from capsulekit.readers.dates import moment_of
from capsulekit.system.clock import DAY

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


def first_day(written: str | date, now: float) -> float:
    """A weekday, or a day and month with no year, means the next one. Days are in UTC."""
    today, midnight = datetime.fromtimestamp(now, UTC), now - now % DAY
    text = str(written).strip().lower()
    if text in ("today", "tomorrow"):
        return midnight + DAY * (text == "tomorrow")
    if text in _WEEKDAYS:
        return midnight + DAY * ((_WEEKDAYS.index(text) - today.weekday() - 1) % 7 + 1)
    try:
        if isinstance(written, datetime) or re.search(r"\d{4}", text):
            return moment_of(written if isinstance(written, datetime) else text.upper())
        this_year = moment_of(f"{text} {today.year}")
        return this_year if this_year >= midnight else moment_of(f"{text} {today.year + 1}")
    except BadInput:
        raise BadInput(f"{text[:40]!r} is not a clear day. Write one like 2026-03-02, 2 March or Friday.") from None
