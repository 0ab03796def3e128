"""Makes messages and memories findable by words. Hooks only store messages; whoever searches next does this."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from enum import IntEnum

from capsulekit.readers import SPOKEN
from capsulekit.store import backlog, messages, passages
from capsulekit.store.backlog import Step
from capsulekit.store.context import Context
from capsulekit.store.memories import MemoryRow, Pointer
from capsulekit.store.messages import MessageRow
from capsulekit.store.passages import NOT_EMBEDDED, WORDS_ONLY, PassageRow
from capsulekit.system.progress import Progress
from capsulekit.text.prose import FIRST_PERSON, TIME_SAID
from capsulekit.text.terms import identifiers_in, terms_in

PASSAGE_LENGTH = 800
UNTELLING = ("event", "fact")  # trajectories that are too common to search by
_BATCH = 100  # small, so that a hook never waits long for the store
_MOST_IDENTIFIERS = 40  # of a tool's input or output


class Trait(IntEnum):
    """Bits of a passage's `traits`."""

    ASKS = 1
    ENDS_ASKING = 2
    FIRST_PERSON = 4
    SAYS_WHEN = 8


def index_backlog(context: Context, progress: Progress | None = None) -> None:
    db, agent = context.db, context.agent
    total, done = backlog.count(db, agent, Step.INDEX) if progress else 0, 0
    while ids := backlog.waiting(db, agent, Step.INDEX, _BATCH):
        rows = sorted(messages.with_ids(db, ids))
        made = {row.id: list(_passages(agent, row)) for row in rows}
        with db.writing():
            mine = backlog.take(db, agent, Step.INDEX, ids)
            passages.add(db, list(_numbered(context, [made[row.id] for row in rows if row.id in mine])))
            backlog.add(db, agent, Step.DISTIL, [row.id for row in rows if row.id in mine and row.role in SPOKEN])
        done += len(ids)
        if progress:
            progress("Indexing", done, total)


def memory_passage(context: Context, row: MemoryRow, pointers: Sequence[Pointer]) -> PassageRow:
    message_id = pointers[0].message_id if pointers else None
    line = passages.first_of(context.db, message_id) if message_id else None
    facts = () if row.origin == "distilled" else json.loads(row.context).values()
    about = " ".join((row.essence, *facts, row.key or "", row.trajectory * (row.trajectory not in UNTELLING)))
    return PassageRow(
        id=0,
        agent=None if row.shared else row.agent,
        message_id=message_id,
        memory_id=row.id,
        transcript_id=line.transcript_id if line else None,
        turn=line.turn if line else None,
        role=line.role if line else "memory",
        speaker=line.speaker if line else None,
        at=row.dated,
        start=0,
        length=len(row.essence),
        traits=_traits(row.essence),
        embedded=NOT_EMBEDDED,
        terms=_terms(about),
    )


def _passages(agent: str, row: MessageRow) -> Iterator[PassageRow]:
    speaker = row.speaker.lower() if row.speaker else None
    blank = PassageRow(0, agent, row.id, None, row.transcript_id, None, row.role, speaker, row.dated, 0, 0, 0, 0, "")
    if row.role in (*SPOKEN, "helper"):
        for start, end in _stretches(row.text):
            text = row.text[start:end]
            yield blank._replace(start=start, length=end - start, traits=_traits(text), terms=_terms(text))
    elif row.kind not in ("read", "search") and not re.match(r"\s*\d+[→\t]", row.text):  # not a file's own lines
        # What tools say would drown what people say, so it is found by its identifiers alone.
        found = list(identifiers_in(row.text, with_parts=False))[:_MOST_IDENTIFIERS]
        if found:
            yield blank._replace(length=len(row.text), embedded=WORDS_ONLY, terms=" ".join(found))


def _numbered(context: Context, by_message: list[list[PassageRow]]) -> Iterator[PassageRow]:
    turns: dict[int, int] = {}
    for rows in filter(None, by_message):
        transcript_id = rows[0].transcript_id or 0
        if rows[0].embedded == WORDS_ONLY:
            yield from rows
            continue
        turns[transcript_id] = (turns.get(transcript_id) or passages.last_turn(context.db, transcript_id)) + 1
        yield from (row._replace(turn=turns[transcript_id]) for row in rows)


def _stretches(text: str) -> Iterator[tuple[int, int]]:
    """About equal in length, and ending with a line or a sentence where they can."""
    start = 0
    while (left := len(text) - start) > PASSAGE_LENGTH:
        even = left // math.ceil(left / PASSAGE_LENGTH)
        low, high = start + even * 2 // 3, start + min(even * 5 // 4, PASSAGE_LENGTH)
        ends = (text.rfind(mark, low, high) + 1 for mark in ("\n", ". ", "。", " "))
        end = next(filter(None, ends), high)
        yield start, end
        start = end
    yield start, len(text)


def _terms(text: str) -> str:
    return " ".join((*terms_in(text), *identifiers_in(text, with_parts=True)))


def _traits(text: str) -> int:
    lowered = text.lower()
    return int(
        Trait.ASKS * ("?" in text or "？" in text)
        | Trait.ENDS_ASKING * text.rstrip().endswith(("?", "？"))
        | Trait.FIRST_PERSON * bool(re.search(FIRST_PERSON, lowered))
        | Trait.SAYS_WHEN * bool(re.search(TIME_SAID, lowered))
    )
