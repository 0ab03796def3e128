"""`recall`: from what was asked to what is returned. It only reads; `index/catch_up.py` has run before it."""

from capsulekit.config.context import Context
from capsulekit.index.catch_up import CaughtUp
from capsulekit.recall.hits import Hit, Recalled, hits_of
from capsulekit.recall.meaning import EmbeddedQuery
from capsulekit.recall.options import Asked
from capsulekit.recall.order import Ranked
from capsulekit.recall.overview import overview
from capsulekit.recall.question import question_of
from capsulekit.recall.records import Record, records_for
from capsulekit.recall.search import search

_LATEST_PLACE = 3  # of a note or a ledger entry


def recall(context: Context, asked: Asked, index: CaughtUp) -> Recalled:
    question = question_of(context.db, asked.query, context.db.now() if asked.now is None else asked.now)
    if turns := overview(context, question, asked.only, asked.limit):
        return Recalled(turns, [], index.model is not None, [])
    meaning = EmbeddedQuery(context, index.model, question) if index.model else None
    best = search(context, question, asked.only, asked.limit, meaning, archived=asked.archived, as_of=asked.as_of)
    records = records_for(context, question, asked.only)
    hits = _together(hits_of(context, question, best, explain=asked.explain), best, records)[: asked.limit]
    notices = list(index.notices)
    if asked.filters and not hits:
        filters = " and ".join(asked.filters)
        notices.append(f"The search was narrowed by {filters}. Check the values, or search without.")
    known = question.found.keys() | {term for record in records for term in record.identifiers}
    unmatched = [written for term, written in question.identifiers.items() if term not in known]
    return Recalled(hits, unmatched if index.has_seen_all else [], meaning is not None, notices)


def _together(hits: list[Hit], ranked: list[Ranked], records: list[Record]) -> list[Hit]:
    """A record goes before the first hit that has less of the question. A note that became a memory is given once."""
    strengths = [(each.identifiers, each.signals.get("terms", 1)) for each in ranked]
    placed = [(place + 0.5, hit) for place, hit in enumerate(hits)]
    for record in records:
        strength = len(record.identifiers), record.hit.score
        place = next(
            (n for n, other in enumerate(strengths) if other < strength and not hits[n].superseded), _LATEST_PLACE
        )
        if not any(hit.memory and hit.memory.essence == record.hit.text for hit in hits):
            placed.append((-1 if record.comes_first else min(place, _LATEST_PLACE), record.hit))
    return [hit for _, hit in sorted(placed, key=lambda pair: pair[0])]
