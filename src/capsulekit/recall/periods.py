"""The stretch of time that a question names, such as "in March", "on 2 May 2026" or "three weeks ago". All in UTC."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_NUMBERS = {"a": 1, "an": 1, "a couple of": 2, "a few": 3, "few": 3, "couple of": 2} | {
    word: number
    for number, word in enumerate(("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"), 1)
}
_UNIT_DAYS = {"day": 1, "week": 7, "month": 30.4, "year": 365}
_DAYS_BACK = {
    "today": 0,
    "this morning": 0,
    "tonight": 0,
    "yesterday": 1,
    "last night": 1,
    "今天": 0,
    "今日": 0,
    "昨天": 1,
    "昨日": 1,
}
_MONTH = "(?P<month>" + "|".join(f"{name[:3]}(?:{name[3:]})?" for name in _MONTHS) + r")\b\.?"
_DAY, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?\b", r"(?P<year>(?:19|20)\d\d)\b"
_AMOUNT = rf"(?P<amount>\d{{1,3}}|{'|'.join(sorted(_NUMBERS, key=len, reverse=True))}) (?P<unit>day|week|month|year)s?"

_MAY_NAME_A_TIME = r"\d|ago|last|past|this |day|night|今|昨|\b(?:" + "|".join(name[:3] for name in _MONTHS) + ")"

Span = tuple[datetime, datetime]


class Period(NamedTuple):
    start: float
    end: float
    words: str  # as the question has them, in lower case


def period_in(question: str, now: float) -> Period | None:
    if not re.search(_MAY_NAME_A_TIME, question.lower()):  # spares a cold start compiling the readings
        return None
    today = datetime.fromtimestamp(now, UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    for pattern, span in _READINGS:
        if found := re.search(pattern, question.lower()):
            try:
                start, end = span(found.groupdict(), today)
            except (ValueError, OverflowError):  # such as 31 February: the next reading may still take the month
                continue
            return Period(start.timestamp(), end.timestamp(), found[0])
    return None


def _named(parts: dict[str, str], today: datetime) -> Span:
    """Without a year, the latest such day or month."""
    month = parts.get("month") or "1"
    number = int(month) if month.isdecimal() else [name[:3] for name in _MONTHS].index(month[:3]) + 1
    start = datetime(int(parts.get("year") or today.year), number, int(parts.get("day") or 1), tzinfo=UTC)
    if start > today and not parts.get("year"):
        start = start.replace(year=start.year - 1)
    if parts.get("day"):
        return start, start + timedelta(1)
    return start, _next_month(start) if parts.get("month") else start.replace(year=start.year + 1)


def _length(parts: dict[str, str]) -> timedelta:
    return timedelta((_NUMBERS.get(parts["amount"]) or int(parts["amount"])) * _UNIT_DAYS[parts["unit"]])


def _ago(parts: dict[str, str], today: datetime) -> Span:
    slack = timedelta(_UNIT_DAYS[parts["unit"]] // 2)
    return today - _length(parts) - slack, today - _length(parts) + slack + timedelta(1)


def _past(parts: dict[str, str], today: datetime) -> Span:
    return today - _length({"amount": "1"} | parts), today + timedelta(1)


def _calendar(parts: dict[str, str], today: datetime) -> Span:
    unit, monday = parts["unit"], today - timedelta(today.weekday())
    if unit == "weekend":
        return monday - timedelta(2), monday
    start = {"week": monday, "month": today.replace(day=1), "year": today.replace(month=1, day=1)}[unit]
    if parts["which"] == "this":
        return start, today + timedelta(1)
    return _calendar({"which": "this", "unit": unit}, start - timedelta(1))[0], start


def _weekday(parts: dict[str, str], today: datetime) -> Span:
    start = today - timedelta((today.weekday() - _DAYS.index(parts["name"]) - 1) % 7 + 1)
    return start, start + timedelta(1)


def _near_day(parts: dict[str, str], today: datetime) -> Span:
    start = today - timedelta(_DAYS_BACK[parts["name"]])
    return start, start + timedelta(1)


def _next_month(first: datetime) -> datetime:
    return (first + timedelta(32)).replace(day=1)


_READINGS: tuple[tuple[str, Callable[[dict[str, str], datetime], Span]], ...] = (
    (r"(?<![a-z\d/_-])(?P<year>(?:19|20)\d\d)[-/年](?P<month>\d\d?)(?:[-/月](?:(?P<day>\d\d?)日?)?)?(?!\d)", _named),
    (rf"\b{_DAY} (?:of )?{_MONTH}(?:,? {_YEAR})?", _named),
    (rf"\b{_MONTH} {_DAY}(?:,? ?{_YEAR})?", _named),
    (rf"\b{_MONTH},? (?:of )?{_YEAR}", _named),
    (rf"\b(?:in|during|of|last|early|late|mid)[ -]{_MONTH}", _named),
    (rf"\b{_AMOUNT} ago", _ago),
    (rf"\b(?:last|past) {_AMOUNT}", _past),
    (r"\b(?:the last|past) (?P<unit>day|week|month|year)\b(?! of)", _past),
    (r"\b(?P<which>last|this|past) (?P<unit>weekend|week|month|year)\b(?! of)", _calendar),
    (rf"\b(?:last|on) (?P<name>{'|'.join(_DAYS)})\b", _weekday),
    (f"(?P<name>{'|'.join(_DAYS_BACK)})", _near_day),
    (rf"\b(?:in|during|of|summer|winter|spring|autumn|fall) {_YEAR}", _named),
)
