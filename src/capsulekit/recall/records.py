"""Ledger entries and notes that answer a question. They need no index, and are found as soon as they are written."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from capsulekit.config.context import Context
from capsulekit.memory.notes import with_reason
from capsulekit.recall.hits import Hit
from capsulekit.recall.question import Question
from capsulekit.store import actions, notes
from capsulekit.store.actions import ActionRow
from capsulekit.store.notes import NoteRow
from capsulekit.store.passages import Filter
from capsulekit.system.clock import iso
from capsulekit.text.lines import clip
from capsulekit.text.terms import identifiers_in, terms_in

_ENOUGH = 0.5  # of the question's weight
_MOST_OF_A_KIND, _NEEDLES = 3, 3
_STATES = {"done": "done", "in_doubt": "IN DOUBT", "running": "running", "released": "released, so not done"}


class Record(NamedTuple):
    hit: Hit  # its score is its share of the question
    identifiers: set[str]  # those of the question that it has
    comes_first: bool = False


def records_for(context: Context, question: Question, only: Filter) -> list[Record]:
    if only.tag or only.trajectory or only.speaker or only.author not in (None, context.agent):
        return []
    rarest = sorted((term for term in question.weights if term[0] != "_"), key=lambda term: -question.weights[term])
    named = [written.lower() for written in question.identifiers.values()][:_NEEDLES]
    needles = [*named, *(term.removesuffix("i") for term in rarest[:_NEEDLES])]
    found = []
    for kind in (_actions(context, question, named, needles), _notes(context, question, needles)):
        timely = [(at, each) for at, each in kind if (only.since or at) <= at <= (only.until or at)]
        good = [(at, each) for at, each in timely if each.identifiers or each.comes_first or each.hit.score >= _ENOUGH]
        good.sort(
            key=lambda pair: (pair[1].comes_first, len(pair[1].identifiers), pair[1].hit.score, pair[0]), reverse=True
        )
        found += [each for _, each in good[:_MOST_OF_A_KIND]]
    return found


def _actions(
    context: Context, question: Question, named: list[str], needles: list[str]
) -> Iterator[tuple[float, Record]]:
    """Every key is searched for an identifier, and the latest entries for words too."""
    db, words = context.db, {word.strip(".,?!\"'`") for word in question.text.split()[:40]}
    spelled_out = [row for word in words if re.search(r"\w\W\w", word) and (row := actions.find(db, word))]
    by_key = [row for needle in named for row in actions.with_key_holding(db, needle)]
    for row in dict.fromkeys((*spelled_out, *by_key, *actions.latest_holding(db, needles))):
        record = _record(question, _told(row), f"{row.key} {row.detail[:2000]}", row.changed_at, "ledger")
        is_named = row in spelled_out or (row in by_key and bool(record.identifiers))
        yield row.changed_at, record._replace(comes_first=is_named and row.state != "released")


def _told(row: ActionRow) -> str:
    return f"{row.key} is {_STATES[row.state]} ({row.agent})" + (f": {clip(row.detail, 300)}" if row.detail else "")


def _notes(context: Context, question: Question, needles: list[str]) -> Iterator[tuple[float, Record]]:
    for row in notes.latest_holding(context.db, context.agent, needles):
        if row.open_until or row.kind not in ("doing", "priority", "mood"):  # a later one has taken its place
            text = with_reason(row)
            yield row.written_at, _record(question, text, text, row.written_at, _label(row))


def _label(row: NoteRow) -> str:
    return f"{'' if row.open_until else 'closed '}{row.kind} note {row.id}"


def _record(question: Question, text: str, searched: str, at: float, speaker: str) -> Record:
    terms = {*terms_in(searched), *identifiers_in(searched, with_parts=True)}
    hit = Hit(text, None, iso(at), round(_share(question.weights, terms), 3), None, speaker, [], False, None)
    return Record(hit, terms & question.identifiers.keys())


def _share(weights: Mapping[str, float], terms: set[str]) -> float:
    """Of the words, whatever their rarity, since that was counted without the notes."""
    return len(terms & weights.keys()) / max(len(weights), 1)
