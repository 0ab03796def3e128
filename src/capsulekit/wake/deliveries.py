"""What a wake did with each section: what that reads, what arrived, and what was dropped. The audit works from this."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from capsulekit.sources import traits_of
from capsulekit.text.redact import redact
from capsulekit.wake.blocks import Tier
from capsulekit.wake.budget import Fit, Shown

_CUT_LINES_KEPT = 20
_UNIT = r"(?:[smhd]| ?(?:sec|second|min|minute|hour|day|week|month|year)s?)"
_AGE = rf"\b\d{{1,9}}(?:\.\d{{1,9}})?{_UNIT}(?:,? \d{{1,9}}{_UNIT})? ago\b|(?<=, for )\d{{1,9}}[smhd]\b"


class Change(NamedTuple):
    mark: Literal["went", "came", "bad"]
    text: str


class Delivery(Struct, frozen=True):
    title: str
    part: str
    source: str | None  # the section's `source`
    identity: str = ""  # changes with the section's definition
    reads: list[str] = []
    touched: list[str] = []  # "table.column"
    window: str = ""
    code: str = ""
    is_age_only: bool = False
    limit: int | None = None
    failure: str | None = None
    has_space: bool = True
    summary: str = ""
    shown: list[str] = []
    cut: list[str] = []  # the first of the lines that the budget dropped
    over_budget: int = 0
    over_limit: int = 0
    waiting: int | None = None  # the open rows that it shows or counts, unless closed ones took their room
    is_wrong: bool = False  # it has failed, is down, or tells of doubt

    @property
    def runs_code(self) -> bool:
        return traits_of(self.source).runs_code

    @property
    def total(self) -> int:
        return len(self.shown) + self.over_budget + self.over_limit


def deliveries_of(layout: Fit, order: Sequence[str]) -> list[Delivery]:
    """In boot order. A part that the order leaves out comes last, and delivers nothing."""
    parts = dict.fromkeys((*order, *(each.block.part for each in layout.shown)))
    return [_delivery(each, part in order) for part in parts for each in layout.shown if each.block.part == part]


def _delivery(shown: Shown, is_printed: bool) -> Delivery:
    block, scope, chosen = shown.block, shown.block.scope, shown.chosen if is_printed else set()
    cut = [item.text for number, item in enumerate(block.items) if number not in chosen]
    return Delivery(
        title=block.title,
        part=block.part,
        source=block.source,
        identity=block.identity,
        reads=[redact(each) for each in scope.reads] if scope else [],
        touched=list(block.touched),
        window=redact(scope.window) if scope else "",
        code=redact(scope.code) if scope else "",
        is_age_only=scope is not None and scope.is_age_only,
        limit=scope.limit if scope and (block.source or block.part == "actions") else None,
        failure=block.failure,
        has_space=shown.is_open and is_printed,
        summary="\n".join(filter(None, (block.summary, *block.remarks))),
        shown=[block.items[number].text for number in sorted(chosen)],
        cut=cut[:_CUT_LINES_KEPT],
        over_budget=len(cut),
        over_limit=block.unlisted,
        waiting=None if block.open_beyond(chosen) and chosen.intersection(block.closed) else block.waiting,
        is_wrong=bool(block.failure) or block.up is False or block.tier == Tier.DOUBT,
    )


def changes(before: Sequence[Delivery], after: Sequence[Delivery]) -> dict[str, list[Change]]:
    """By section."""
    old, new = ({(each.part, each.title): each for each in deliveries} for deliveries in (before, after))
    found: dict[str, list[Change]] = {}
    for part, title in new | old:
        absent = Delivery(title, part, None)
        if changed := list(_changes(old.get((part, title), absent), new.get((part, title), absent))):
            found.setdefault(title, []).extend(changed)
    return found


def _changes(old: Delivery, new: Delivery) -> Iterator[Change]:
    if not new.source and new.identity and new.identity == old.identity:  # the same text, with today's placeholders
        return
    had, has = _items(old), _items(new)
    yield from (Change("went", line) for key, line in had.items() if key not in has)
    yield from (Change("bad" if new.is_wrong else "came", line) for key, line in has.items() if key not in had)
    if new.total != old.total and max(old.total - len(old.shown), new.total - len(new.shown)):
        yield Change("came", f"{new.total:,} in all, where there were {old.total:,}")
    elif new.total == old.total and None not in (old.waiting, new.waiting) and new.waiting != old.waiting:
        yield Change("came", f"{new.waiting:,} open, where there were {old.waiting:,}")


def _items(delivery: Delivery) -> dict[str, str]:
    """With a source's state. Our own summaries tell of the time and the loop, and so always differ."""
    state = delivery.summary.splitlines() if delivery.source or delivery.is_wrong else []
    return {without_ages(line): line.removeprefix("- ") for line in (*state, *delivery.shown, *delivery.cut)}


def without_ages(line: str) -> str:
    return re.sub(_AGE, "", line)
