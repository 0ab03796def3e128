"""One list from what several workspaces have recalled."""

import heapq
import math
from collections.abc import Mapping
from dataclasses import replace
from itertools import accumulate, islice

from capsulekit.recall.hits import Hit, Recalled


def together(own: Recalled, others: Mapping[str, Recalled], limit: int) -> Recalled:
    """`others` are by the name to give their hits."""
    lists = [own.hits, *([replace(hit, project=name) for hit in each.hits] for name, each in others.items())]
    merged = heapq.merge(*map(_with_standing, lists), key=lambda pair: -pair[0])
    notices = [
        f"In {name}: {text}" for name, each in others.items() for text in each.notices if text not in own.notices
    ]
    return replace(
        own,
        hits=[hit for _, hit in islice(merged, limit)],
        unmatched=[name for name in own.unmatched if all(name in each.unmatched for each in others.values())],
        notices=own.notices + notices,
    )


def _with_standing(hits: list[Hit]) -> list[tuple[float, Hit]]:
    """A hit that a rule has put before a better one counts as that one, and a note or an action keeps the lead."""
    standings = [*accumulate((hit.score for hit in reversed(hits)), max)][::-1]
    if hits and not (hits[0].memory or hits[0].transcript_ref):
        standings[0] = math.inf
    return list(zip(standings, hits, strict=True))
