"""Which written memories a new context is likeliest to need, by evidence that takes no understanding."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence

from capsulekit.memory.giving import LONGEST_LINE, Told, in_families
from capsulekit.store.memories import PERSON
from capsulekit.text.lines import size

# Log-odds of being needed in a session, fitted by benchmarks/standing.py.
WEIGHTS = {
    "rule": 0.5,
    "decision": -0.5,
    "family": 0.5,
    "earlier": -1.0,
    "repeats": 0.5,
    "age": -0.3,
    "uses": 0.3,
    "idle": -0.3,
}
# Set by hand, since the data has none of these.
_BY_A_PERSON, _OF_ANOTHER_BRANCH, _PER_IMPORTANCE = 1, -0.5, 4


def signals_of(candidates: Sequence[Told]) -> list[dict[str, float]]:
    """Time is counted in memories written since, so that a project that rests does not age."""
    dates, families = sorted(each.row.dated for each in candidates), Counter(each.row.family for each in candidates)

    def since(moment: float) -> float:
        return math.log1p(len(dates) - bisect_right(dates, moment))

    return [
        {
            "rule": row.is_rule,
            "decision": row.trajectory == "decision",
            "family": math.log(families[row.family]) if row.family else 0,
            "earlier": latest is not None,
            "repeats": math.log1p(row.repeats),
            "age": since(row.dated),
            "uses": math.log1p(row.uses),
            "idle": since(max(row.used_at or 0, row.dated)),
        }
        for row, latest, *_ in candidates
    ]


def likeliest_first(candidates: Sequence[Told]) -> list[Told]:
    """A person's pins, then the agent's, then the rest: each by its odds for the room that it takes."""

    def order(pair: tuple[Told, dict[str, float]]) -> tuple[bool, bool, float]:
        each, signals = pair
        odds = sum(WEIGHTS[name] * value for name, value in signals.items()) + _PER_IMPORTANCE * each.row.importance
        odds += _BY_A_PERSON * (each.row.author == PERSON) + _OF_ANOTHER_BRANCH * bool(each.other_branch)
        room = 15 + size(each.row.essence) + size(each.row.users_words or "") * each.row.is_rule
        return each.row.pinned_by == PERSON, is_pinned(each), odds - math.log(room)

    return [each for each, _ in sorted(zip(candidates, signals_of(candidates), strict=True), key=order, reverse=True)]


def is_pinned(each: Told) -> bool:
    """The agent's pin gives way to a later statement of its matter."""
    return bool(each.row.pinned) and (each.row.pinned_by == PERSON or not each.latest)


def within(room: int, ranked: Sequence[Told]) -> list[Told]:
    """What names code that is gone does not stand, unless a person pinned it."""
    chosen: dict[str, Told] = {}
    for each in ranked:
        is_a_persons = each.row.pinned_by == PERSON
        if is_a_persons or (size(each.row.essence[:LONGEST_LINE]) < room and not each.is_gone):
            new = {one.row.capsule_id: one for one in in_families([each]) if one.row.capsule_id not in chosen}
            cost = sum(size(one.line(LONGEST_LINE, is_brief=True)) + 1 for one in new.values())
            if is_a_persons or cost <= room:
                chosen, room = chosen | new, room - cost
    return list(chosen.values())
