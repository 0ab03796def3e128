"""The geometry of the three pictures."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from capsulekit.shadow.results import ShadowItem
from capsulekit.system.clock import iso

BINS = 60
_LANES = 12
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
    start: float  # this and the next: per cent
    width: float


class Dot(NamedTuple):
    x: int
    y: int
    number: int
    item: ShadowItem


class Region(NamedTuple):
    dots: list[Dot]
    total: int


class Bin(NamedTuple):
    place: int
    memories: int
    height: float  # from 0 to 1
    newer: int  # memories of its lane


class Timeline(NamedTuple):
    first: str
    last: str
    lanes: list[tuple[str, int, list[Bin]]]  # the trajectory, its count, and its bins
    other_trajectories: int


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
            if (item.automated != "blind", item.deliberate != "blind") == sights
        ]
        left = x - _STEP * (min(len(within), across) - 1) // 2
        dots = [
            Dot(left + _STEP * (place % across), y + _STEP * (place // across), *numbered)
            for place, numbered in enumerate(within[: across * down])
        ]
        found[sights] = Region(dots, len(within))
    return found


def timeline(memories: Sequence[tuple[int, str, float]]) -> Timeline | None:
    """`memories` has the latest first."""
    if not memories:
        return None
    last, first = memories[0][2], memories[-1][2]
    lanes: defaultdict[str, Counter[int]] = defaultdict(Counter)
    for _, trajectory, dated in memories:
        lanes[trajectory][round((BINS - 1) * (dated - first) / (last - first or 1))] += 1
    largest = sorted(lanes.items(), key=lambda lane: -lane[1].total())[:_LANES]
    tallest = max(max(bins.values()) for _, bins in largest)

    def drawn(bins: Counter[int]) -> list[Bin]:
        newer = accumulate(bins.values(), initial=0)
        return [
            Bin(place, held, (held / tallest) ** 0.5, before)
            for (place, held), before in zip(bins.items(), newer, strict=False)
        ]

    drawn_lanes = [(trajectory, bins.total(), drawn(bins)) for trajectory, bins in largest]
    return Timeline(iso(first)[:10], iso(last)[:10], drawn_lanes, len(lanes) - len(largest))
