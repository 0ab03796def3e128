"""The geometry of the pictures."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from itertools import accumulate
from typing import NamedTuple

from capsulekit.runner.status import Loop
from capsulekit.sessions.session_list import Session
from capsulekit.shadow.results import ShadowItem
from capsulekit.system.clock import DAY, day, midnight_before

_PERIODS = 8
# For each pair (the capsule sees it, the handoff sees it): the middle of the first row of dots, and how many fit.
_GRIDS = {
    (False, False): (320, 74, 16, 1),
    (True, False): (150, 215, 4, 3),
    (True, True): (320, 215, 3, 3),
    (False, True): (490, 215, 4, 3),
}
_STEP = 36


class Segment(NamedTuple):
    title: str
    bytes: int
    start: float  # per cent of the budget
    width: float  # per cent of the budget


class Dot(NamedTuple):
    x: int
    y: int
    number: int
    item: ShadowItem


class Region(NamedTuple):
    dots: list[Dot]
    total: int


class Period(NamedTuple):
    first: str  # day
    last: str
    memories: int
    width: float  # per cent of the fullest


def bar(sections: Sequence[tuple[str, int]], budget: int) -> list[Segment]:
    starts = accumulate((used for _, used in sections), initial=0)
    return [
        Segment(title, used, round(100 * start / budget, 2), round(100 * used / budget, 2))
        for (title, used), start in zip(sections, starts, strict=False)
    ]


def regions(items: Sequence[ShadowItem]) -> dict[tuple[bool, bool], Region]:
    """Each has dots for its riskiest items."""
    found = {}
    for sights, (x, y, across, down) in _GRIDS.items():
        within = [
            (number, item)
            for number, item in enumerate(items, 1)
            if not item.accepted and (item.automated != "blind", item.deliberate != "blind") == sights
        ]
        left = x - _STEP * (min(len(within), across) - 1) // 2
        dots = [
            Dot(left + _STEP * (place % across), y + _STEP * (place // across), *numbered)
            for place, numbered in enumerate(within[: across * down])
        ]
        found[sights] = Region(dots, len(within))
    return found


def periods(times: Sequence[float]) -> list[Period]:
    """Stretches with equally many days that have a memory, the latest first."""
    held = Counter(map(day, times))
    days = sorted(held, reverse=True)
    length = -(-len(days) // _PERIODS) or 1
    stretches = [days[start : start + length] for start in range(0, len(days), length)]
    sizes = [sum(held[each] for each in stretch) for stretch in stretches]
    return [
        Period(stretch[-1], stretch[0], size, 100 * size / max(sizes))
        for stretch, size in zip(stretches, sizes, strict=True)
    ]


def loop_bars(latest_first: Sequence[Loop]) -> list[tuple[Loop, float]]:
    """The oldest first, each with its height from 0 to 1. One that failed at once still shows."""
    longest = max((each.seconds or 0 for each in latest_first), default=0) or 1
    return [
        (each, 1 if each.seconds is None else 0.2 + 0.8 * each.seconds / longest) for each in reversed(latest_first)
    ]


def within_its_day(session: Session) -> tuple[float, float]:
    """Where it starts and how wide it is, in per cent of the day on which it ended."""
    start, end = (datetime.fromisoformat(moment).timestamp() for moment in (session.started, session.ended))
    into_the_day = min(end - midnight_before(end).timestamp(), DAY)
    width = max(100 * min(end - start, into_the_day) / DAY, 1)
    return round(max(100 * into_the_day / DAY - width, 0), 1), round(width, 1)
