"""The stored result of an automatic handoff. Wake reads this, and needs none of the machinery that made it."""

import re
from collections import defaultdict
from enum import StrEnum
from typing import NamedTuple

import msgspec

from capsulekit.config.context import Context
from capsulekit.store import digests, memories, messages
from capsulekit.text.lines import bullet, clip, flatten, size

SHAPE = 9  # a stored digest or summary of another shape is made again from the messages


class Group(StrEnum):
    """A kind of entry, in the order of printing. Its value is its heading."""

    GOAL = "Goal"
    EARLIER = "Earlier in the conversation"
    REQUEST = "Last request"
    LAST_WORDS = "The agent's last words"
    STATE = "Where the work stood"
    ACTIONS = "Already done outside"
    CHANGED = "Files changed"


CHECKED = (Group.STATE, Group.ACTIONS, Group.CHANGED)  # the others hold quotations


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


class InGit(NamedTuple):
    text: str = ""
    stamp: int | None = None  # of the worktree, while git would say the same


class Summary(msgspec.Struct):
    transcript: str
    topic: str = ""  # the goal in a few words
    shape: int = 0
    lines: list[Entry] = []  # in the order in which they print
    unlisted: dict[str, int] = {}  # by group
    beside_a_summary: list[Entry] = []  # shorter quotations, for after a compaction
    in_brief: list[Entry] = []  # a few short ones, for a session that may be for something else
    changes: Changes | None = None
    in_git: InGit = InGit()


def with_short_ids(text: str) -> str:
    """Commands take the start of an id, and its first two parts tell it from any other."""
    return re.sub(r"\b([0-9a-f]{8}-[0-9a-f]{4})[0-9a-f-]{23}", r"\1", text)


def stored_summary(context: Context, session: str) -> Summary:
    """An empty one if the session has no handoff."""
    rows = digests.latest(context.db, context.agent, 1, session)
    return msgspec.json.decode(rows[0].summary, type=Summary) if rows else Summary("")


def cited_lines(context: Context, entries: list[Entry], transcript: str) -> list[Entry]:
    """With each text as it prints."""
    corrections = _corrections(context, {each.refs[0].rpartition("#")[0] for each in entries})
    lines = []
    for each in entries:
        cited = with_short_ids(", ".join(ref.replace(f"{transcript}#line_", "L") for ref in each.refs))
        since = "" if each.group in CHECKED else "".join(corrections.get(each.refs[0], ()))
        lines.append(each._replace(text=bullet(f"{each.text}{since} [{cited.replace('#line_', '#L')}]")))
    return lines


def _corrections(context: Context, transcripts: set[str]) -> dict[str, dict[str, None]]:
    """By each line of a turn that taught a memory, what has replaced that. No digest keeps a copy."""
    db, found = context.db, defaultdict[str, dict[str, None]](dict)
    for message_id, successor in memories.replaced_in(db, transcripts):
        new = next(reversed(memories.versions(db, context.agent, successor)), None)
        if new and new.author != memories.DISTILLER and new.may_be_volunteered(db.now()):
            remark = f' (Corrected since, by memory {new.capsule_id[:8]}: "{clip(flatten(new.essence), 300)}")'
            for row in messages.of_turn(db, messages.with_ids(db, [message_id])[0]):
                found[row.ref][remark] = None
    return found


def that_fit(lines: list[Entry], room: int) -> list[Entry]:
    chosen = set()
    for line in sorted(lines, key=lambda each: each.rank):
        if (cost := size(line.text) + 1) <= room:
            chosen.add(line)
            room -= cost
    return [each for each in lines if each in chosen]
