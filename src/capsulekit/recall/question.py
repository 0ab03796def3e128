"""A query, taken apart: its terms with their weights, its identifiers, and the time that it names."""

import math
import re
from collections.abc import Callable
from datetime import datetime, timedelta
from itertools import accumulate
from typing import NamedTuple

from capsulekit.store import passages
from capsulekit.store.database import Database
from capsulekit.system.clock import midnight_before
from capsulekit.text.languages import terms_asked
from capsulekit.text.lines import flatten
from capsulekit.text.prose import content_words, is_cjk
from capsulekit.text.redact import redact
from capsulekit.text.terms import identifiers_in, stems

_MOST_TERMS = 32
# Question words and particles of Chinese, and the runs of hiragana that do their work in Japanese.
_CJK_GRAMMAR = (
    "为什么|什么时候|什么|怎么样?|在?哪[里儿个]?|多少|我们?|你们?|[的了是吗呢吧谁]|(?<=[\u30a0-\u9fff])[\u3040-\u309f]+"
)
_MOST_POSTINGS, _MOST_IF_NEEDED = 5000, 15_000  # commoner terms still count in the score
_SMALLEST_CORPUS = 50  # in a smaller one, rarity says little

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_NUMBERS = {"a": 1, "an": 1, "a couple of": 2, "a few": 3, "few": 3, "couple of": 2} | {
    word: number
    for number, word in enumerate(("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"), 1)
}
_UNIT_DAYS = {"day": 1, "week": 7, "month": 30.4, "year": 365}
_TODAY, _YESTERDAY = "today|this morning|tonight|今天|今日", "yesterday|last night|昨天|昨日"
_MONTH = "(?P<month>" + "|".join(f"{name[:3]}(?:{name[3:]})?" for name in _MONTHS) + r")\b\.?"
_DAY, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?\b", r"(?P<year>(?:19|20)\d\d)\b"
_AMOUNT = rf"(?P<amount>\d{{1,3}}|{'|'.join(sorted(_NUMBERS, key=len, reverse=True))}) (?P<unit>day|week|month|year)s?"

Span = tuple[datetime, datetime]


class Period(NamedTuple):
    start: float
    end: float
    words: str  # as the question has them, in lower case


class Question(NamedTuple):
    text: str
    weights: dict[str, float]  # for each term, how rare it is
    found: dict[str, float]  # the same for those that occur at all, the rarest first
    rarest: dict[str, float]  # as many of them as are quick to fetch by; none if all are common
    affordable: dict[str, float]  # some more, for when those find too little
    identifiers: dict[str, str]
    phrase: str  # the terms of what it quotes
    period: Period | None
    now: float
    corpus: int  # how many passages there are

    @property
    def rarities(self) -> dict[str, float]:
        """The weights from 0 to 1, whatever the size of the store."""
        return {term: weight / math.log(self.corpus) for term, weight in self.weights.items()}


def question_of(db: Database, query: str, now: float) -> Question:
    text = flatten(redact(query))
    period = period_in(text, now)
    undated = re.sub(re.escape(period.words), " ", text, flags=re.IGNORECASE) if period else text
    identifiers = dict(list(identifiers_in(undated, with_parts=False).items())[:_MOST_TERMS])
    words = terms_asked(undated if undated.isascii() else re.sub(_CJK_GRAMMAR, " ", undated), db.frequencies)
    terms = list(dict.fromkeys((*identifiers, *words)))[: 4 * _MOST_TERMS]
    total = max(passages.count(db) + passages.count_steps(db), _SMALLEST_CORPUS)
    counts = db.frequencies(terms)
    rarity = {term: _rarity(term, count, total) for term, count in counts.items()}
    found = sorted((term for term in terms if counts[term]), key=lambda term: -rarity[term])[:_MOST_TERMS]
    weights = {term: weight for term, weight in rarity.items() if term in found or not counts[term]}
    postings = dict(zip(found, accumulate(counts[term] for term in found), strict=True))
    return Question(
        text,
        weights,
        {term: rarity[term] for term in found},
        {term: rarity[term] for term in found if postings[term] <= _MOST_POSTINGS},
        {term: rarity[term] for term in found if postings[term] <= _MOST_IF_NEEDED},
        identifiers,
        _phrase(text),
        period,
        now,
        total,
    )


def _phrase(text: str) -> str:
    quoted = re.search(r'["“`]([^"“”`]{3,300})["”`]', text)
    terms = stems(content_words(quoted[1])) if quoted else []
    return " ".join(terms) if len(terms) > 1 else ""


def _rarity(term: str, count: int, total: int) -> float:
    """In Chinese and Japanese one character is less than a word, and a pair found nowhere often spans two words."""
    share = 0.4 if is_cjk(term) and (len(term) == 1 or not count) else 1
    return share * math.log(1 + (max(total - count, 0) + 0.5) / (max(count, 1) + 0.5))


def period_in(question: str, now: float) -> Period | None:
    """The time that it names, such as "in March", "on 2 May 2026" or "three weeks ago", in the user's days."""
    today = midnight_before(now)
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
    start = today.replace(int(parts.get("year") or today.year), number, int(parts.get("day") or 1))
    if start > today and not parts.get("year"):
        start = start.replace(year=start.year - 1)
    if parts.get("day"):
        return start, start + timedelta(1)
    return start, (start + timedelta(32 if parts.get("month") else 366)).replace(day=1)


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
    start = today - timedelta(1) if parts["yesterday"] else today
    return start, start + timedelta(1)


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
    (f"{_TODAY}|(?P<yesterday>{_YESTERDAY})", _near_day),
    (rf"\b(?:in|during|of|summer|winter|spring|autumn|fall) {_YEAR}", _named),
)
