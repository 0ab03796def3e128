"""The stored result of an automatic handoff. Wake reads this, and needs none of the machinery that made it."""

import re
from enum import StrEnum
from typing import NamedTuple

import msgspec

from capsulekit.config.context import Context
from capsulekit.store import digests

SHAPE = 6  # a stored digest or summary of another shape is made again from the messages


class Group(StrEnum):
    """A kind of entry, in the order of printing. Its value is its heading."""

    GOAL = "Goal"
    EARLIER = "Earlier in the conversation"
    REQUEST = "Last request"
    LAST_WORDS = "The agent's last words"
    STATE = "Where the work stood"
    ACTIONS = "Already done outside"
    CHANGED = "Files changed"


class Entry(NamedTuple):
    group: Group
    text: str
    refs: tuple[str, ...]
    rank: float  # the lowest gets space first


class Changes(NamedTuple):
    """What to ask git about."""

    files: list[str]  # from the top of the worktree
    edited_at: float | None
    commit: str | None  # the agent's latest in this project


class Summary(msgspec.Struct):
    transcript: str
    topic: str = ""  # the goal in a few words
    shape: int = 0
    lines: list[Entry] = []  # in the order in which they print
    unlisted: dict[str, int] = {}  # by group
    beside_a_summary: list[Entry] = []  # shorter quotations, for after a compaction
    in_brief: list[Entry] = []  # a few short ones, for a session that may be for something else
    changes: Changes | None = None


def with_short_ids(text: str) -> str:
    """Commands take the start of an id, and its first two parts tell it from any other."""
    return re.sub(r"\b([0-9a-f]{8}-[0-9a-f]{4})[0-9a-f-]{23}", r"\1", text)


def stored_summary(context: Context, session: str) -> Summary:
    """An empty one if the session has no handoff."""
    rows = digests.latest(context.db, context.agent, 1, session)
    return msgspec.json.decode(rows[0].summary, type=Summary) if rows else Summary("")
