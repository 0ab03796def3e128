"""What a caller may ask of recall, checked and turned into a filter."""

import re
import time
from datetime import datetime, timedelta
from typing import NamedTuple, TypedDict

from capsulekit.config.context import Context
from capsulekit.errors import BadInput, check_options, unknown
from capsulekit.memory.records import label
from capsulekit.recall.question import period_in
from capsulekit.store.passages import Filter
from capsulekit.system.clock import midnight_before
from capsulekit.system.dates import moment_of

MOST_HITS, LONGEST_QUERY = 500, 4000
_FILTERS = ("tag", "trajectory", "speaker", "author", "since", "until", "as_of")

When = str | float | datetime


class RecallOptions(TypedDict, total=False):
    tag: str | None
    trajectory: str | None
    speaker: str | None
    author: str | None  # only what this agent wrote
    since: When | None
    until: When | None
    as_of: When | None  # what was known then: nothing later, and each key's value at that time
    archived: bool  # archived memories too
    explain: bool
    record: bool  # unless False, the best hits count as used


class Asked(NamedTuple):
    query: str
    limit: int
    now: float | None
    only: Filter
    filters: list[str]  # the names of those that were given
    as_of: float | None
    archived: bool
    explain: bool

    @classmethod
    def of(cls, context: Context, query: str, limit: int, now: When | None, options: RecallOptions) -> "Asked":
        check_options(options, RecallOptions)
        if len(query) > LONGEST_QUERY or not query.strip():
            raise BadInput(f"a query needs 1 to {LONGEST_QUERY:,} characters. Ask for one thing, in a sentence.")
        if not 1 <= limit <= MOST_HITS:
            raise BadInput(f"ask for 1 to {MOST_HITS} hits.")
        return cls(
            query=query,
            limit=limit,
            now=time_of(now),
            only=_filter(context, options),
            filters=[name.replace("_", " ") for name in _FILTERS if options.get(name) is not None],
            as_of=time_of(options.get("as_of"), end_of_day=True),
            archived=options.get("archived", False),
            explain=options.get("explain", False),
        )


def _filter(context: Context, options: RecallOptions) -> Filter:
    if (author := options.get("author")) and author not in context.config.agent.names:
        raise unknown("agent", author, context.config.agent.names)
    ends = [time_of(options.get("until"), end_of_day=True), time_of(options.get("as_of"), end_of_day=True)]
    return Filter(
        context.agent,
        author,
        label(options.get("tag")),
        label(options.get("trajectory")),
        label(options.get("speaker")),
        time_of(options.get("since")),
        min((end for end in ends if end is not None), default=None),
    )


def time_of(when: When | None, *, end_of_day: bool = False) -> float | None:
    """As an end, a year, month, day or second counts whole."""
    if when is None:
        return None
    if isinstance(when, str) and re.fullmatch(r"(?i)\d{4}(?:-\d\d)?|[a-z][a-z ]+(?: \d{4})?|\d+ \w+ ago", when):
        period = period_in(f"in {when}", time.time())
        if period:
            return period.end - 1e-3 if end_of_day else period.start
    moment = moment_of(when)
    if end_of_day and isinstance(when, str) and moment % 1 == 0:
        is_a_day = not (":" in when or when.isdecimal())
        return ((midnight_before(moment) + timedelta(1)).timestamp() if is_a_day else moment + 1) - 1e-3
    return moment
