"""Which written memories a new context is likeliest to need, by evidence that takes no understanding."""

import math
from bisect import bisect_right
from collections.abc import Sequence

from capsulekit.memory.giving import LONGEST_LINE, Told, in_families
from capsulekit.store.memories import PERSON
from capsulekit.text.lines import size

# Log-odds of being needed in a session, fitted by benchmarks/standing.py.
WEIGHTS = {"rule": 0.93, "repeats": 0.08, "idle": -0.23}
# Set by hand, since the data tells nothing of these.
_BY_A_PERSON, _OF_ANOTHER_BRANCH, _PER_IMPORTANCE, _EARLIER = 1, -0.5, 4, -2


def signals_of(candidates: Sequence[Told]) -> list[dict[str, float]]:
    """A memory is idle since it was written or last came up. That is counted in later memories, and not in days."""
    dates = sorted(each.row.dated for each in candidates)
    return [
        {
            "rule": row.is_rule,
            "repeats": math.log1p(row.repeats),
            "idle": math.log1p(len(dates) - bisect_right(dates, max(row.used_at or 0, row.dated))),
        }
        for row, *_ in candidates
    ]


def likeliest_first(candidates: Sequence[Told]) -> list[Told]:
    """A person's pins, then the agent's, then the rest: each by its odds for the room that it takes."""

    def order(pair: tuple[Told, dict[str, float]]) -> tuple[bool, bool, float]:
        each, signals = pair
        odds = sum(WEIGHTS[name] * value for name, value in signals.items()) + _PER_IMPORTANCE * each.row.importance
        odds += _BY_A_PERSON * (each.row.author == PERSON) + _OF_ANOTHER_BRANCH * bool(each.other_branch)
        odds += _EARLIER * bool(each.latest)
        room = 15 + size(each.row.essence) + size(each.row.users_words or "") * each.row.is_rule
        return each.row.pinned_by == PERSON, is_pinned(each), odds - math.log(room)

    return [each for each, _ in sorted(zip(candidates, signals_of(candidates), strict=True), key=order, reverse=True)]


def is_pinned(each: Told) -> bool:
    """The agent's pin gives way to a later pin on its matter."""
    return bool(each.row.pinned) and (each.row.pinned_by == PERSON or not (each.latest and each.latest.row.pinned))


def within(room: int, ranked: Sequence[Told]) -> list[Told]:
    """What names code that is gone does not stand, though a pin stays."""
    chosen: dict[str, Told] = {}
    for each in ranked:
        is_a_persons = each.row.pinned_by == PERSON
        if is_a_persons or (size(each.row.essence[:LONGEST_LINE]) < room and (each.row.pinned or not each.is_gone)):
            new = {one.row.capsule_id: one for one in in_families([each]) if one.row.capsule_id not in chosen}
            cost = sum(size(one.line(LONGEST_LINE, is_brief=True)) + 1 for one in new.values())
            if is_a_persons or cost <= room:
                chosen, room = chosen | new, room - cost
    return list(chosen.values())
