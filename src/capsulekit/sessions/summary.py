"""The stored result of an automatic handoff. Wake reads this, and needs none of the machinery that made it."""

from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct


class Group(StrEnum):
    """A kind of entry, in the order of printing. Its value is stored, so a released one never changes."""

    GOAL = "goal"
    REQUEST = "request"
    SAID = "said"
    STANDING = "standing"
    ASKED = "asked"
    ACTIONS = "actions"
    CHANGED = "changed"
    FOUND = "found"
    SUMMARISED = "summarised"
    RETIRED = "retired"  # an earlier release stored it, and it is no longer printed

    @classmethod
    def _missing_(cls, value: object) -> "Group | None":
        return _STORED_BY_0_1.get(str(value))


_STORED_BY_0_1 = {
    "Last request": Group.REQUEST,
    "Where the work stood": Group.STANDING,
    "The user said earlier": Group.ASKED,
    "Findings and decisions": Group.FOUND,
    "Already done outside": Group.ACTIONS,
    "Files changed": Group.CHANGED,
    "In use": Group.RETIRED,
}


class Entry(NamedTuple):
    group: Group
    text: str
    refs: tuple[str, ...]
    rank: float  # the lowest gets space first


class Summary(Struct):
    transcript: str
    entries: list[Entry]  # in the order in which they print
    unlisted: dict[str, int]  # by group
    topic: str = ""  # the goal in a few words
    in_short: list[Entry] = []  # in place of the goal's and the request's entries, after a compaction

    def unlisted_in(self, group: Group) -> int:
        return sum(number for stored, number in self.unlisted.items() if stored and Group(stored) is group)
