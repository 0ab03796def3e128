"""The stored result of an automatic handoff. Wake reads this, and needs none of the machinery that made it."""

from typing import NamedTuple

from msgspec import Struct

TITLES = (
    "Last request",
    "Where the work stood",
    "The user said earlier",
    "Findings and decisions",
    "Already done outside",
    "Files changed",
    "In use",
)
REQUEST, STANDING, ASKED, FOUND, ACTIONS, CHANGED, IN_USE = TITLES


class Entry(NamedTuple):
    title: str
    text: str
    refs: tuple[str, ...]
    rank: float  # the lowest gets space first


class Summary(Struct):
    transcript: str
    entries: list[Entry]  # in the order in which they print
    unlisted: dict[str, int]  # by title
