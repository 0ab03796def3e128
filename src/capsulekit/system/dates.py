"""Dates and times as programs and people write them."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Any

from msgspec import Struct

from capsulekit.errors import BadInput, BrokenRecord
from capsulekit.system.clock import midnight_before

_LATEST = datetime(9000, 1, 1, tzinfo=UTC).timestamp()
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_NUMERIC = r"(\d\d?)([-/.])(\d\d?)[-/.](?:\d{4}|\d\d)"
TIME = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]\.?m\b\.?)?(?: ?(?:Z|UTC|GMT)\b| ?[+-]\d\d:?\d\d)?"
DATE = (
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
    rf"(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|{_NUMERIC}|{_DAY}[ -](?:of )?{_MONTH},?[ -]\d{{4}}|{_DAY}-{_MONTH}-\d\d"
    rf"|{_MONTH} +{_DAY},? \d{{4}})(?!\d)(?:(?:T|,? +(?:at )?){TIME})?"
)
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


def moment(value: Any) -> float | None:
    """A machine-written time: ISO 8601, or seconds or milliseconds since 1970. With no zone it is UTC."""
    if value is None or value == "":
        return None
    try:
        if isinstance(value, str):
            when = datetime.fromisoformat(value)
            return _epoch(when if when.tzinfo else when.replace(tzinfo=UTC))
        seconds = value / 1000 if value > 1e11 else value
        if 0 <= seconds < _LATEST:
            return float(seconds)
    except (ValueError, TypeError, OverflowError):
        pass
    raise BrokenRecord(f"{str(value)[:40]!r} is not a time; write one like 2026-03-02T14:05:00Z")


def _epoch(when: datetime) -> float:
    if not 1000 <= when.year < 9000:
        raise ValueError(when)
    return when.timestamp()


class Dates(Struct):
    day_first: bool | None = None  # given by the user, or learned from a date that can be read only one way

    def field(self, value: object) -> float | None:
        if not isinstance(value, str):
            return moment(value)
        if re.fullmatch(r"\d{9,13}(?:\.\d+)?", value := " ".join(value.split())):
            return moment(float(value))
        try:
            return moment(value)
        except BrokenRecord:
            if not re.match(DATE, value, re.IGNORECASE):
                raise
        return self.parse(value)

    def parse(self, written: str, on: float | None = None) -> float:
        """With no zone it is the user's time. `on` gives the day for a bare time."""
        from dateutil import parser

        numeric = re.match(rf"(?:[A-Za-z]+\.?,? +)?{_NUMERIC}", written)
        midnight = midnight_before(on or 0)
        try:
            return _epoch(parser.parse(written, default=midnight, dayfirst=bool(numeric and self._order(numeric))))
        except (ValueError, OverflowError):
            raise BrokenRecord(f"{written[:40]!r} is not a date; write one like 2026-03-02") from None

    def _order(self, numeric: re.Match[str]) -> bool:
        first, second = int(numeric[1]), int(numeric[3])
        if self.day_first is None and (first > 12) != (second > 12):
            self.day_first = first > 12
        if self.day_first is None and first != second and first <= 12 and numeric[2] != ".":
            raise BadInput(f"the date {numeric[0]!r} can be read two ways. Add --day-first or --month-first.")
        return self.day_first is not False


def moment_of(written: str | float | datetime) -> float:
    """A time that a user gives as an argument. With no zone it is their own."""
    with suppress(ValueError):  # it may be written another way
        written = datetime.fromisoformat(written) if isinstance(written, str) else written
    try:
        found = _epoch(written) if isinstance(written, datetime) else Dates().field(written)
    except (BrokenRecord, BadInput, ValueError):
        found = None
    if found is None:
        raise BadInput(f"{str(written)[:40]!r} is not a clear time. Write one like 2026-03-02 or 2026-03-02T14:05:00Z.")
    return found


def first_day(written: str | date, now: float) -> float:
    """A weekday, or a day and month with no year, means the next one."""
    today, text = midnight_before(now), str(written).strip().lower()
    if text in ("today", "tomorrow"):
        return (today + timedelta(text == "tomorrow")).timestamp()
    if text in _WEEKDAYS:
        return (today + timedelta((_WEEKDAYS.index(text) - today.weekday() - 1) % 7 + 1)).timestamp()
    try:
        if isinstance(written, datetime) or re.search(rf"\d{{4}}|{DATE}", text):
            return moment_of(written if isinstance(written, datetime) else text.upper())
        this_year = moment_of(f"{text} {today.year}")
        return this_year if this_year >= today.timestamp() else moment_of(f"{text} {today.year + 1}")
    except BadInput:
        raise BadInput(f"{text[:40]!r} is not a clear day. Write one like 2026-03-02, 2 March or Friday.") from None
