"""`recall`: from what was asked to what is returned. It only reads; `index/catch_up.py` has run before it."""

from capsulekit.index.catch_up import CaughtUp
from capsulekit.recall.hits import Recalled, hits_of
from capsulekit.recall.meaning import EmbeddedQuery
from capsulekit.recall.options import Asked
from capsulekit.recall.question import question_of
from capsulekit.recall.search import search
from capsulekit.store.context import Context


def recall(context: Context, asked: Asked, index: CaughtUp) -> Recalled:
    question = question_of(context.db, asked.query, context.db.now() if asked.now is None else asked.now)
    meaning = EmbeddedQuery(context, index.model, question) if index.model else None
    best = search(context, question, asked.only, asked.limit, meaning, archived=asked.archived, as_of=asked.as_of)
    notices = list(index.notices)
    if asked.filters and not best:
        filters = " and ".join(asked.filters)
        notices.append(f"The search was narrowed by {filters}. Check the values, or search without.")
    unmatched = [written for term, written in question.identifiers.items() if term not in question.found]
    return Recalled(
        hits=hits_of(context, question, best, explain=asked.explain),
        unmatched=unmatched if index.has_seen_all else [],
        by_meaning=meaning is not None,
        notices=notices,
    )
