"""What answers a question without the index, as soon as it is written: ledger entries, notes and whole sessions."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from capsulekit.config.context import Context
from capsulekit.recall.hits import Hit
from capsulekit.recall.question import Question
from capsulekit.sessions.show import Line
from capsulekit.store import actions, notes, sessions
from capsulekit.store.passages import Filter
from capsulekit.system.clock import iso
from capsulekit.text.lines import clip
from capsulekit.text.terms import identifiers_in, terms_in

_ENOUGH = 0.5  # of the question's words
_MOST_OF_A_KIND, _NEEDLES = 3, 3
_STATES = {"done": "done", "in_doubt": "IN DOUBT", "running": "running", "released": "released, so not done"}
_ASKS_WHAT_WENT_ON = frozenset(
    terms_in("work happen change touch edit discuss talk finish session branch file recap summarise summary list show")
)


class Record(NamedTuple):
    hit: Hit  # its score is its share of the question
    at: float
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
        timely = [each for each in kind if (only.since or each.at) <= each.at <= (only.until or each.at)]
        good = [each for each in timely if each.identifiers or each.comes_first or each.hit.score >= _ENOUGH]
        good.sort(key=lambda each: (each.comes_first, len(each.identifiers), each.hit.score, each.at), reverse=True)
        found += good[:_MOST_OF_A_KIND]
    return found


def _actions(context: Context, question: Question, named: list[str], needles: list[str]) -> Iterator[Record]:
    """Every key is searched for an identifier, and the latest entries for words too."""
    db, words = context.db, {word.strip(".,?!\"'`") for word in question.text.split()[:40]}
    spelled_out = [row for word in words if re.search(r"\w\W\w", word) and (row := actions.find(db, word))]
    by_key = [row for needle in named for row in actions.with_key_holding(db, needle)]
    for row in dict.fromkeys((*spelled_out, *by_key, *actions.latest_holding(db, needles))):
        text = f"{row.key} is {_STATES[row.state]} ({row.agent})" + (f": {clip(row.detail, 300)}" if row.detail else "")
        record = _record(question, text, f"{row.key} {row.detail[:2000]}", row.changed_at, "ledger")
        is_named = row in spelled_out or (row in by_key and bool(record.identifiers))
        yield record._replace(comes_first=is_named and row.state != "released")


def _notes(context: Context, question: Question, needles: list[str]) -> Iterator[Record]:
    for row in notes.latest_holding(context.db, context.agent, needles):
        if row.open_until or row.kind not in ("doing", "priority", "mood"):  # a later one has taken its place
            label = f"{'' if row.open_until else 'closed '}{row.kind} note {row.id}"
            yield _record(question, row.line, row.line, row.written_at, label)


def _record(question: Question, text: str, searched: str, at: float, speaker: str) -> Record:
    terms = {*terms_in(searched), *identifiers_in(searched, with_parts=True)}
    share = len(terms & question.weights.keys()) / max(len(question.weights), 1)  # rarity was counted without the notes
    hit = Hit(text, None, iso(at), round(share, 3), None, speaker, [], False, None)
    return Record(hit, at, terms & question.identifiers.keys())


def overview(context: Context, question: Question, only: Filter, limit: int) -> list[Hit]:
    """For a question that is only about a time, a branch or a file: the requests of then, and their outcomes."""
    period, text = question.period, question.text
    if only.tag or only.trajectory or only.speaker or only.author:
        return []
    if period:
        text = re.sub(re.escape(period.words), " ", text, flags=re.IGNORECASE)
    names = [word.strip(".,?!\"'`") for word in text.split() if not _ASKS_WHAT_WENT_ON.issuperset(terms_in(word))]
    is_a_search = len(names) == len(text.split()) and not period  # such as a file's name alone
    since, until = (period.start, period.end - 1) if period else (only.since, only.until)
    if len(names) > 1 or is_a_search or not (names or since or until) or not re.search(r"\w", question.text):
        return []
    if names and not re.search(r"(?i)\b(?:did|done|do|happened|changed|worked|work|touched)\b", text):
        return []
    branch = next((name for name in names if sessions.has_branch(context.db, context.agent, name)), None)
    file = next((name for name in names if not branch and re.search(r"\w[./]\w", name)), None)
    if names and not (branch or file):
        return []
    from capsulekit.sessions.session_list import lines_of_session, list_sessions  # slow to load, and seldom needed

    found = list_sessions(context, branch, file, since, until, limit).sessions
    each = math.ceil(limit / max(len(found), 1))
    turns = (list(_turns(lines_of_session(context, context.agent, one.session), since, until)) for one in found)
    return list(islice((hit for of_one in turns for hit in _with_the_rest_counted(of_one, each)), limit))


def _turns(lines: Iterable[Line], since: float | None, until: float | None) -> Iterator[Hit]:
    turns: list[list[Line]] = []
    for line in lines:
        if line.role == "user":
            turns.append([line])
        elif turns:
            turns[-1].append(line)
    for request, *after in turns:
        if not request.time or iso(since or 0) <= request.time <= (iso(until) if until else "9"):
            outcomes = [line.text for line in reversed(after)][:3]
            text = " → ".join([clip(request.text, 140) if outcomes else request.text, *outcomes])
            yield Hit(text, request.transcript_ref, request.time, 0, None, request.speaker, [], False, None)


def _with_the_rest_counted(turns: list[Hit], most: int) -> list[Hit]:
    """A session's first request says what it was about, and its last ones how it ended."""
    if len(turns) <= most:
        return turns
    session = (turns[0].transcript_ref or "").rpartition("#")[0]
    rest = f"{turns[0].speaker}, with {len(turns) - most} more requests in `capsule show {session}`"
    return [replace(turns[0], speaker=rest), *turns[len(turns) - most + 1 :]]
