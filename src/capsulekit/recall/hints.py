"""Hints: the few memories that bear on a prompt, and the earlier conversation that it concerns. Most get none."""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from capsulekit.config.context import Context
from capsulekit.index.by_words import index_messages
from capsulekit.memory.giving import MOST_AT_ONCE, Reminder, reminder, told
from capsulekit.recall.accounts import ENOUGH, account, matches, on_the_matter, rest_of_thread
from capsulekit.recall.question import Question, question_of
from capsulekit.sessions.instances import mark_of_a_brief
from capsulekit.store import backlog, in_context, memories, messages, passages, sessions, transcripts
from capsulekit.store.in_context import Reader
from capsulekit.store.memories import MemoryRow
from capsulekit.store.passages import Filter, PassageRow
from capsulekit.text.markers import HINT_TITLE
from capsulekit.text.prose import SEARCHED, has_a_subject

if TYPE_CHECKING:
    from capsulekit.text.embedder import Embedder

_CANDIDATES = 40  # by words, and as many by meaning
_SCANNED, _INDEXED_AT_ONCE = 2000, 60  # messages; hooks store them, and each prompt indexes the talk of a few turns
_AT_WORK = 1800  # bytes for a session with tool calls, whose outcome is mostly in the files
# Set by hand. A score of 1 is enough for a hint.
_ENOUGH_MEANING, _ENOUGH_WORDS = 0.55, 0.6
_FOR_AN_IDENTIFIER = _FOR_A_NAME = 0.3
_IF_DISTILLED = 0.7  # nobody chose to keep it
_LONG_PROMPT = 200  # characters; some distilled sentence is like a longer one by chance
_SHARE_OF_THE_BEST = 0.6
_COMMON_IDENTIFIER = 8  # so many memories have it that it points to none
_COMMON_NAME = 4
_NAME = r"(?<=[a-z,] )[A-ZÀ-Þ][a-zß-ÿ]{2,}\b"  # a capital within a sentence


@dataclass(frozen=True)
class Hint:
    text: str
    memories: list[str]  # their ids


def hint(context: Context, reader: Reader | None, prompt: str) -> Reminder:
    """Those given before keep their places, or each repeat of a prompt would bring up weaker ones."""
    is_worth_a_search = context.config.memory.hints and has_a_subject(prompt)
    had = in_context.of(context.db, reader) if reader else {}
    stores = [  # the model is not loaded for a context that has all there is
        each
        for each in (context.and_everywhere() if is_worth_a_search else ())
        if memories.has_others(each.db, each.agent, had, distilled_too=len(prompt) <= _LONG_PROMPT)
    ]
    scored = []
    for store in stores:
        scores = _bearing_on(store, prompt[:SEARCHED])
        scored += [(scores[each.row], each) for each in told(store, [row for row in scores if scores[row] >= 1])]
    scored.sort(key=lambda pair: (-pair[0], -pair[1].row.dated))
    best = [each for score, each in scored[:MOST_AT_ONCE] if score >= _SHARE_OF_THE_BEST * scored[0][0]]
    return reminder(context, reader, HINT_TITLE, best, is_brief=False)


def earlier_work(context: Context, reader: Reader, prompt: str, room: int) -> Reminder:
    """The account of the conversation that the prompt concerns. Its ids stand for transcripts."""
    db, only = context.db, Filter(context.agent)
    mark = mark_of_a_brief(context.paths.cache, reader.session)
    if was_briefed := mark.is_file():
        mark.unlink(missing_ok=True)
    is_a_command = re.fullmatch(r"(?s)\s*/[\w:-]+(?:\s.{0,80})?", prompt)  # it is like its own earlier uses
    if is_a_command or not context.config.memory.hints:
        return Reminder()
    own = sessions.find(db, context.agent, reader.session)
    if was_briefed and own.given:
        from capsulekit.sessions.digest import is_bare

        if is_bare(prompt) or not has_a_subject(prompt):
            return Reminder(rest_of_thread(context, own.given, room), _ids(_transcripts(context, [own.given])))
    if not has_a_subject(prompt):
        return Reminder()
    if waiting := backlog.newest_talk(db, context.agent, _SCANNED, _INDEXED_AT_ONCE):
        index_messages(context, waiting)
    thread = [each.session for each in sessions.of_thread(db, context.agent, own.thread)]
    present = _transcripts(context, [own.session, *thread, *([own.given] if own.in_loop and own.given else [])])
    question = question_of(db, prompt[:SEARCHED], db.now())
    found = matches(context, question, only, present)
    had = in_context.of(db, reader)
    if not found or found[0].lead < ENOUGH or _ids([found[0].transcript_id])[0] in had:
        return Reminder()
    chosen = on_the_matter(context, question, found, only, present)
    ids = [each.transcript_id for each in chosen]
    room = min(room, _AT_WORK) if messages.with_tool_work(db, ids[:1]) else room
    if was_briefed and own.given and set(ids) <= _transcripts(context, [own.given]):
        return Reminder(rest_of_thread(context, own.given, room), _ids(ids))
    return Reminder(account(context, chosen, room), _ids(ids))


def _transcripts(context: Context, names: Collection[str]) -> set[int]:
    return {file.id for name in set(names) for file in transcripts.of_session(context.db, context.agent, name)}


def _ids(transcript_ids: Collection[int]) -> list[str]:
    return [f"transcript {each}" for each in transcript_ids]


def _bearing_on(context: Context, prompt: str) -> dict[MemoryRow, float]:
    from capsulekit.index.catch_up import model_for_hints

    db, now = context.db, context.db.now()
    scored = _scored(context, question_of(db, prompt, now), model_for_hints(context))
    known = {row.id: row for row in memories.with_ids(db, {each.memory_id or 0 for each in scored})}
    at_work = messages.with_tool_work(db, {each.transcript_id or 0 for each in scored})
    named, found = _sharing_a_name(list(known.values()), prompt), {}
    for passage, score in scored.items():
        row = known[passage.memory_id or 0]
        is_distilled = row.origin == "distilled"
        is_of_its_moment = passage.role == "assistant" or passage.transcript_id in at_work  # a report, or an order
        is_left_to_accounts = is_distilled and (is_of_its_moment or len(prompt) > _LONG_PROMPT)
        if row.may_be_volunteered(now) and not is_left_to_accounts:
            found[row] = score * (_IF_DISTILLED if is_distilled else 1) + _FOR_A_NAME * (row.id in named)
    return found


def _scored(context: Context, question: Question, model: "Embedder | None") -> dict[PassageRow, float]:
    """Without a model only identifiers count, and in a language that it does not read, only words."""
    db, only = context.db, Filter(context.agent, memories_only=True, current_only=True)
    identifiers = {term: question.found[term] for term in question.identifiers if term in question.found}
    searches = (identifiers, question.rarest) if model else (identifiers,)
    ids = {each for terms in searches if terms for each in db.best_by_words(terms, *only.sql(), _CANDIDATES)}
    bearing = None
    if model and model.is_fluent_in(question.text):
        from capsulekit.recall.meaning import EmbeddedQuery

        bearing = EmbeddedQuery(context, model, question).bearing_of_memories(ids, _CANDIDATES, question.rarities)
    rows = passages.with_ids(db, ids.union(bearing or ()), only)
    shared = _holding_a_rare_one(identifiers, {row.id: set(row.terms.split()) for row in rows}, _COMMON_IDENTIFIER)
    if bearing is not None:
        return {row: bearing.get(row.id, 0) / _ENOUGH_MEANING + _FOR_AN_IDENTIFIER * (row.id in shared) for row in rows}
    rarities = question.rarities
    by_words = {row.id: _by_words(rarities, row) / _ENOUGH_WORDS if model else 0 for row in rows}
    return {row: max(by_words[row.id], (row.id in shared) / _IF_DISTILLED) for row in rows}


def _sharing_a_name(rows: list[MemoryRow], prompt: str) -> set[int]:
    """The model knows little of who a person is, so a name that few memories have counts by itself."""
    names = {row.id: set(re.findall(_NAME, row.essence)) for row in rows}
    return _holding_a_rare_one(set(re.findall(r"\w+", prompt)), names, _COMMON_NAME)


def _holding_a_rare_one(words: Collection[str], words_by_id: Mapping[int, set[str]], common: int) -> set[int]:
    holders = ([each for each, held in words_by_id.items() if word in held] for word in words)
    return {each for ids in holders if len(ids) < common for each in ids}


def _by_words(rarities: Mapping[str, float], row: PassageRow) -> float:
    """A long prompt shares more words by chance, though far less than in proportion."""
    shared = [rarities[term] for term in set(row.terms.split()) if term in rarities]
    return sum(shared) / math.cbrt(sum(rarities.values()) + 1) if len(shared) > 1 else 0
