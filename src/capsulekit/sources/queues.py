"""The reading of a queue: its open entries, and in what room they leave, the latest closed ones."""

from collections.abc import Sequence

from capsulekit.sources import Reading

LATEST_CLOSED = 3


def queue_reading(limit: int, closed: Sequence[str], waiting: Sequence[str], all_waiting: int, summary: str) -> Reading:
    shown = closed[: max(limit - all_waiting, 0)]
    lines = [*shown, *waiting[:limit]]
    return Reading(lines, summary, len(closed) + all_waiting, closed=list(range(len(shown))), waiting=all_waiting)
