"""`recall`: from what was asked to what is returned. It only reads; `index/catch_up.py` has run before it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice

from capsulekit.config.context import Context
from capsulekit.index.by_words import PASSAGE_LENGTH
from capsulekit.index.catch_up import CaughtUp
from capsulekit.memory.records import complete
from capsulekit.readers import SPOKEN
from capsulekit.recall.candidates import gather
from capsulekit.recall.hits import Hit, Recalled
from capsulekit.recall.meaning import EmbeddedQuery
from capsulekit.recall.options import Asked
from capsulekit.recall.order import Ranked, in_order, with_successors
from capsulekit.recall.question import Question, question_of
from capsulekit.recall.records import Record, overview, records_for
from capsulekit.recall.signals import WEIGHTS
from capsulekit.sessions.show import speaker_of
from capsulekit.store import messages, passages
from capsulekit.store.messages import MessageRow
from capsulekit.store.passages import WORDS_ONLY, PassageRow
from capsulekit.system.clock import iso
from capsulekit.text.lines import clip
from capsulekit.text.quotes import quoted_spans
from capsulekit.text.terms import terms_in

_MOST_BEFORE_A_RECORD = 3  # hits
_LEADING = 10_000.0  # a score that no hit of any workspace reaches
_SIGNALS_EXPLAINED = 6


def recall(context: Context, asked: Asked, index: CaughtUp) -> Recalled:
    question = question_of(context.db, asked.query, context.db.now() if asked.now is None else asked.now)
    if turns := overview(context, question, asked.only, asked.limit):
        return Recalled(turns, [], index.model is not None, [])
    meaning = EmbeddedQuery(context, index.model, question) if index.model else None
    candidates = gather(context, question, asked.only, meaning, asked.limit, archived=asked.archived)
    ranked = in_order(context, question, candidates, meaning)
    best = list(islice(with_successors(context, question, ranked, asked.as_of), asked.limit))
    hits = _hits(context, question, best, explain=asked.explain)
    records = records_for(context, question, asked.only)
    essences = {hit.memory.essence for hit in hits if hit.memory}  # a note that became a memory is given once
    hits += [replace(each.hit, score=_score_among(best, each)) for each in records if each.hit.text not in essences]
    notices = list(index.notices)
    if asked.filters and not hits:
        filters = " and ".join(asked.filters)
        notices.append(f"The search was narrowed by {filters}. Check the values, or search without.")
    known = question.found.keys() | {term for record in records for term in record.identifiers}
    unmatched = [written for term, written in question.identifiers.items() if term not in known]
    return Recalled(_first(hits, asked.limit), unmatched if index.has_seen_all else [], meaning is not None, notices)


def together(own: Recalled, others: Mapping[str, Recalled], limit: int) -> Recalled:
    """One list from what several workspaces have recalled. `others` are by the name to give their hits."""
    hits, unmatched, notices = list(own.hits), own.unmatched, list(own.notices)
    for name, other in others.items():
        hits += [replace(hit, project=name) for hit in other.hits]
        unmatched = [identifier for identifier in unmatched if identifier in other.unmatched]
        notices += [f"In {name}: {text}" for text in other.notices if text not in own.notices]
    return replace(own, hits=_first(hits, limit), unmatched=unmatched, notices=notices)


def _first(hits: list[Hit], limit: int) -> list[Hit]:
    return sorted(hits, key=lambda hit: -hit.score)[:limit]


def _score_among(hits: list[Ranked], record: Record) -> float:
    """A record follows the first few hits while they have as much of the question, with the score of the last."""
    score, strength = _LEADING, (len(record.identifiers), record.hit.score)
    for hit in [] if record.comes_first else hits[:_MOST_BEFORE_A_RECORD]:
        is_weaker = (hit.signals.get("exact identifiers", 0), hit.signals.get("terms", 1)) < strength
        if is_weaker and not hit.is_superseded:
            break
        score = round(hit.score, 3)
    return score


def _hits(context: Context, question: Question, best: Sequence[Ranked], *, explain: bool) -> list[Hit]:
    db = context.db
    rows = [hit.passage for hit in best if hit.passage]
    texts = passages.texts(db, (row.id for row in rows))
    lines = {row.id: row for row in messages.with_ids(db, [row.message_id for row in rows if row.message_id])}
    known = [memory for hit in best for memory in hit.memories]
    whole = dict(zip((memory.id for memory in known), complete(db, known), strict=True))
    hits = []
    for hit in best:
        passage, memories = hit.passage, [whole[memory.id] for memory in hit.memories]
        line = lines.get(passage.message_id or 0) if passage else None
        if memories and (line is None or _memory_speaks_for_the_line(hit, question)):
            text = memories[0].essence
            time: str | None = memories[0].context["date"]
        else:
            text = clip(hit.still_true, PASSAGE_LENGTH) or (_excerpt(passage, texts, question) if passage else "")
            time = iso(line.at) if line and line.at else None
        hits.append(
            Hit(
                text=text.strip(),
                transcript_ref=line.ref if line else memories[0].transcript_ref if memories else None,
                time=time,
                score=round(hit.score, 3),
                memory=memories[0] if memories else None,
                speaker=speaker_of(line) if line else None,
                other_memories=memories[1:],
                superseded=hit.is_superseded,
                why=_why(hit, best) if explain else None,
                quotes=bool(line and passage and not passage.memory_id and _quotes(line, passage)),
            )
        )
    return hits


def _memory_speaks_for_the_line(hit: Ranked, question: Question) -> bool:
    """A distilled one, or a `Remember` line, is only a part of its message, so it has to match as well."""
    memory = hit.memories[0]
    if hit.passage is None or hit.passage.memory_id:
        return True
    if memory.origin == "said":
        asked = question.weights.keys()
        return len(asked & terms_in(memory.essence)) >= len(asked & hit.passage.terms.split())
    return memory.origin != "distilled"


def _quotes(line: MessageRow, passage: PassageRow) -> bool:
    spans = quoted_spans(line.text, by_user=line.role == "user") if line.role in SPOKEN else []
    foreign = (span for span in spans if line.role == "user" or not span.is_code)
    return any(span.start < passage.start + passage.length and passage.start < span.end for span in foreign)


def _excerpt(passage: PassageRow, texts: Mapping[int, str], question: Question) -> str:
    """Of a call or its output, only the part around an identifier of the question."""
    text = texts.get(passage.id) or ""
    if passage.embedded != WORDS_ONLY:
        return text
    places = (text.lower().find(each.lower()[:7]) for each in question.identifiers.values())
    start = max(max(places, default=0) - 100, 0)
    return ("…" if start else "") + clip(text[start:], 300)


def _why(hit: Ranked, among: Sequence[Ranked]) -> dict[str, float]:
    """The signals that lift it most above the weakest of the hits."""
    if not hit.signals:
        return {"current value of its key": 0}
    weighed = [other.signals for other in among if other.signals]
    lifts = {
        name: weight * hit.signals[name] - (min(weight * other[name] for other in weighed) if len(weighed) > 1 else 0)
        for name, weight in WEIGHTS.items()
    }
    largest = sorted(lifts.items(), key=lambda lift: -lift[1])[:_SIGNALS_EXPLAINED]
    return {name if WEIGHTS[name] > 0 else f"less of: {name}": round(lift, 2) for name, lift in largest if lift > 0.005}
