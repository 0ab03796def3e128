"""The stored result of an automatic handoff. Wake reads this, and needs none of the machinery that made it."""

from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct


class Group(StrEnum):
    """A kind of entry, in the order of printing. Its value is stored, so a released one never changes."""

    REQUEST = "request"
    STANDING = "standing"
    ASKED = "asked"
    QUOTED = "quoted"
    FOUND = "found"
    ACTIONS = "actions"
    CHANGED = "changed"
    IN_USE = "in_use"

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
    "In use": Group.IN_USE,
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

    def unlisted_in(self, group: Group) -> int:
        return sum(number for stored, number in self.unlisted.items() if stored and Group(stored) is group)
