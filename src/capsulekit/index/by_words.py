"""Cuts messages and memories into passages, each with the terms by which it is found."""

import math
import re
import time
from collections.abc import Iterator, Sequence

from capsulekit.config.context import Context
from capsulekit.readers import SPOKEN
from capsulekit.store import backlog, messages, passages
from capsulekit.store.backlog import Step
from capsulekit.store.messages import MessageRow
from capsulekit.store.passages import NOT_EMBEDDED, WORDS_ONLY, PassageRow, Trait, terms_of, traits_of
from capsulekit.store.settings import OLD_PASSAGES
from capsulekit.system.clock import Progress
from capsulekit.text.languages import other_forms
from capsulekit.text.terms import identifiers_in, terms_in

PASSAGE_LENGTH = 800
_IN_PROSE = (*SPOKEN, "helper")
_BATCH = 100  # small, so that a hook never waits long for the store
_FAILURE = ("fail", "error")  # as terms
_MOST_IDENTIFIERS = 40
_OF_A_COMMAND, _OF_AN_OUTPUT = 1000, 300  # characters
_ONLY_LOOKS = (
    r"(?:cd \S+ && )?(?:ls|cat|head|tail|sed -n|find|fd|tree|grep|rg|wc|pwd|which|stat|du"
    r"|git (?:-C \S+ )?(?:diff|status|log|show|branch|ls-\w+|blame))\b"
)


def index_backlog(context: Context, progress: Progress | None = None) -> None:
    """All that waits, oldest first."""
    db, agent = context.db, context.agent
    renew_old_passages(context)
    total, done = backlog.count(db, agent, Step.INDEX) if progress else 0, 0
    while ids := backlog.waiting(db, agent, Step.INDEX, _BATCH):
        index_messages(context, ids)
        done += len(ids)
        if progress:
            progress("Indexing", done, total)


def renew_old_passages(context: Context, seconds: float = math.inf) -> None:
    """Gives what releases 0.1 and 0.2 indexed its other forms, the newest first. In the upgrade, a hook would wait."""
    db, deadline = context.db, time.monotonic() + seconds
    while OLD_PASSAGES.get(db) and time.monotonic() < deadline:
        with db.writing():
            last = OLD_PASSAGES.get(db)
            rows = passages.prose_between(db, last - _BATCH + 1, last)
            texts = passages.texts(db, [row.id for row in rows]) if rows else {}
            for row in rows:
                if (forms := other_forms(texts[row.id] or "")) and forms[0] not in row.terms:
                    passages.add(db, [row._replace(embedded=NOT_EMBEDDED, terms=" ".join((row.terms, *forms)))])
                    passages.remove(db, "id = ?", row.id)
            OLD_PASSAGES.put(db, max(last - _BATCH, 0))


def index_messages(context: Context, ids: Sequence[int]) -> None:
    """Those of them that still wait. They then wait to be distilled."""
    db, agent = context.db, context.agent
    rows = sorted(messages.with_ids(db, ids))
    calls = messages.calls_of(db, [row.id for row in rows if row.role == "result"])
    made = {row.id: list(_passages(agent, row, calls.get(row.id))) for row in rows}
    with db.writing():
        taken = backlog.take(db, agent, Step.INDEX, ids)
        mine = [row for row in rows if row.id in taken]
        turns = _turns(context, mine)
        passages.add(db, [passage._replace(turn=turns.get(row.id)) for row in mine for passage in made[row.id]])
        backlog.add(db, agent, Step.DISTIL, [row.id for row in mine if row.role in SPOKEN])


def _passages(agent: str, row: MessageRow, call: MessageRow | None) -> Iterator[PassageRow]:
    speaker = row.speaker.lower() if row.speaker else None
    blank = PassageRow(0, agent, row.id, None, row.transcript_id, None, row.role, speaker, row.dated, 0, 0, 0, 0, "")
    if row.role in _IN_PROSE:
        for start, end in _stretches(row.text):
            text = row.text[start:end]
            yield blank._replace(start=start, length=end - start, traits=traits_of(text), terms=terms_of(text))
    elif row.role != "event" and (terms := _step_terms(row, call)):
        traits = int(Trait.FAILED) if row.kind == "error" else 0
        yield blank._replace(length=len(row.text), traits=traits, embedded=WORDS_ONLY, terms=" ".join(terms))


def _turns(context: Context, rows: Sequence[MessageRow]) -> dict[int, int]:
    """By message. They are the same in whatever order the messages are indexed."""
    turns: dict[int, int] = {}
    for transcript_id in {row.transcript_id for row in rows}:
        lines = [row.line for row in rows if row.transcript_id == transcript_id]
        turns |= passages.turns(context.db, transcript_id, min(lines), max(lines), _IN_PROSE)
    return turns


def _stretches(text: str) -> Iterator[tuple[int, int]]:
    """About equal in length, and ending with a line or a sentence where they can."""
    start = 0
    while (left := len(text) - start) > PASSAGE_LENGTH:
        even = left // math.ceil(left / PASSAGE_LENGTH)
        low, high = start + even * 2 // 3, start + min(even * 5 // 4, PASSAGE_LENGTH)
        end = _best_break(text, low, high)
        yield start, end
        start = end
    yield start, len(text)


def _best_break(text: str, low: int, high: int) -> int:
    for mark in ("\n", ". ", "。", " "):
        if (place := text.rfind(mark, low, high)) >= 0:
            return place + 1
    return high


def _step_terms(row: MessageRow, call: MessageRow | None) -> list[str]:
    """A result comes with its `call`, and a failure is found by the words of both.

    What a tool only read or listed would drown the rest.
    """
    if row.kind in ("read", "search") or re.match(r"\s*\d+[→\t]", row.text):  # a file's own lines
        return []
    words: list[str] = []
    if row.role == "call" and _does_something(row):
        words = _words(row.text if row.kind == "other" else row.text[:_OF_A_COMMAND])  # that may be a whole document
    elif row.kind == "error":
        words = [*_FAILURE, *_words(f"{call.text[:_OF_AN_OUTPUT] if call else ''}\n{row.text}")]
    elif row.kind == "ok" and call and _does_something(call):
        words = _words(row.text[:_OF_AN_OUTPUT])
    return [*words, *list(identifiers_in(row.text, with_parts=False))[:_MOST_IDENTIFIERS]]


def _does_something(call: MessageRow) -> bool:
    is_a_look = re.match(_ONLY_LOOKS, call.text) and not re.search(r"&& git (?:add|commit|push)|<<", call.text)
    return call.kind == "other" or (call.kind == "shell" and not is_a_look)


def _words(text: str) -> list[str]:
    """Each once, since output repeats itself, and without the folders of a path."""
    return list(dict.fromkeys(terms_in(re.sub(r"(?<!\S)(?:[\w.@~-]{0,80}+/){2,}", "", text))))
