"""The candidates for one question: the best by words, the best by meaning, and the lines around them."""

import re

from capsulekit.config.context import Context
from capsulekit.recall.meaning import EmbeddedQuery
from capsulekit.recall.question import Question
from capsulekit.store import memories, messages, passages
from capsulekit.store.memories import MemoryRow
from capsulekit.store.passages import WORDS_ONLY, Filter, PassageRow, Trait
from capsulekit.system.clock import DAY

TOLD_WITHIN = 7 * DAY  # an event is often told of some days later
_BEST = 60
_WITH_NEIGHBOURS = 30
_MOST_NEIGHBOURS = 260  # passages, which long messages have many of


class Candidate:
    """What becomes one hit: a line with its memories, or a memory that has no line."""

    def __init__(self) -> None:
        self.passages: list[PassageRow] = []
        self.memories: list[MemoryRow] = []
        self.is_at_work = False  # its session uses tools
        self.closes: list[int] = []  # the requests among the candidates whose turn it ends

    @property
    def is_step(self) -> bool:
        return self.first.embedded == WORDS_ONLY

    @property
    def first(self) -> PassageRow:
        return self.passages[0]

    def has(self, terms: str) -> bool:
        return any(holds(row, terms) for row in self.passages)


def holds(row: PassageRow, terms: str) -> bool:
    return f" {terms} " in f" {row.terms} "


def gather(
    context: Context, question: Question, only: Filter, meaning: EmbeddedQuery | None, limit: int, *, archived: bool
) -> list[Candidate]:
    if not re.search(r"\w", question.text):
        return []
    db = context.db
    lists = _best_lists(context, question, only, meaning, max(_BEST, limit * 3 // 2))
    rows = {row.id: row for row in passages.with_ids(db, {each for ids in lists for each in ids}, only)}
    heads = {ids[place]: place for place in reversed(range(_WITH_NEIGHBOURS)) for ids in lists if place < len(ids)}
    transcripts = {row.transcript_id for row in rows.values() if row.transcript_id}
    at_work = messages.with_tool_work(db, transcripts) if passages.count_steps(db) else set()
    turns = {
        (row.transcript_id, row.turn + step): None
        for row in sorted(rows.values(), key=lambda row: heads.get(row.id, _BEST))
        if row.transcript_id and row.turn and (row.id in heads or row.transcript_id in at_work)
        for step in ((0,) if row.transcript_id in at_work else (0, 1, -1, 2))
    }
    rows |= {row.id: row for row in passages.at_turns(db, turns, only, _MOST_NEIGHBOURS + len(rows) * bool(at_work))}
    talk = {
        row.message_id or 0: row.role
        for row in rows.values()
        if row.id in heads and row.transcript_id in at_work and row.turn
    }
    replies = messages.closing_replies(db, [each for each, role in talk.items() if role == "user"])
    following = {*replies.values(), *messages.next_failures(db, list(talk))}
    rows |= {row.id: row for row in passages.of_messages(db, following, only)}
    candidates = _grouped(context, sorted(rows.values(), key=lambda row: row.id), only, archived)
    for each in candidates:
        if each.is_step or each.first.transcript_id in at_work:
            each.is_at_work = True
            each.closes = [asked for asked, reply in replies.items() if reply == each.first.message_id]
    return candidates


def _best_lists(
    context: Context, question: Question, only: Filter, meaning: EmbeddedQuery | None, best: int
) -> list[list[int]]:
    db = context.db
    searches = [(only, best)]
    if period := question.period:
        since, until = max(period.start, only.since or period.start), period.end + TOLD_WITHIN
        searches.append((only._replace(since=since, until=min(until, only.until or until)), best // 2))
    # Terms that very many passages have are slow to fetch by, and the nearest vectors stand in for them.
    terms = question.rarest or question.affordable or ({} if meaning else dict(list(question.found.items())[:1]))
    prose = only._replace(steps=False)
    lists = [db.best_by_words(terms, *within._replace(steps=False).sql(), most) for within, most in searches if terms]
    if lists and len(lists[0]) < best // 4 and len(question.affordable) > len(terms):
        lists.append(db.best_by_words(question.affordable, *prose.sql(), best // 2))
    if (terms := question.affordable or terms) and passages.count_steps(db):  # their words are common ones
        steps = searches[-1][0]._replace(steps=True)
        lists += [
            db.best_by_words(terms, *each.sql(), best // 2)
            for each in (steps, steps._replace(traits=int(Trait.FAILED)))
        ]
    lists += [meaning.nearest(within, most) for within, most in searches] if meaning else []
    if exact := {term: weight for term, weight in question.found.items() if term in question.identifiers}:
        lists.append(db.best_by_words(exact, *only.sql(), best // 2))
    if period:
        lists.append(passages.latest(db, searches[1][0]._replace(until=min(period.end, only.until or period.end)), 20))
    return lists


def _grouped(context: Context, rows: list[PassageRow], only: Filter, archived: bool) -> list[Candidate]:
    db = context.db
    own = {memory.id: memory for memory in memories.with_ids(db, {row.memory_id for row in rows if row.memory_id})}
    candidates: dict[int, Candidate] = {}
    for row in rows:
        memory = own.get(row.memory_id or 0)
        if row.memory_id is None or (memory and (archived or memory.state != "archived")):
            candidate = candidates.setdefault(row.message_id or -row.id, Candidate())
            candidate.passages.append(row)
            candidate.memories += [memory] if memory else []
    # A memory is indexed with its first line, and belongs to every line that it cites.
    for message_id, memory in memories.citing(db, context.agent, [key for key in candidates if key > 0]):
        fits = (
            (archived or memory.state != "archived")
            and not (only.tag or only.trajectory)
            and memory.dated <= (only.until or memory.dated)
        )
        if (fits or memory.key or memory.state == "superseded") and memory not in candidates[message_id].memories:
            candidates[message_id].memories.append(memory)
    return list(candidates.values())
