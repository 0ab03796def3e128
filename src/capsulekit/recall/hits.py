"""What recall returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from capsulekit.config.context import Context
from capsulekit.index.by_words import PASSAGE_LENGTH
from capsulekit.memory.records import Memory, complete
from capsulekit.readers import SPOKEN
from capsulekit.recall.order import Ranked
from capsulekit.recall.question import Question
from capsulekit.recall.weights import WEIGHTS
from capsulekit.sessions.show import speaker_of
from capsulekit.store import messages, passages
from capsulekit.store.messages import MessageRow
from capsulekit.store.passages import WORDS_ONLY, PassageRow
from capsulekit.system.clock import iso
from capsulekit.text.lines import clip
from capsulekit.text.quotes import quoted_spans
from capsulekit.text.terms import terms_in

_SIGNALS_EXPLAINED = 6


@dataclass(frozen=True)
class Hit:
    text: str
    transcript_ref: str | None
    time: str | None
    score: float
    memory: Memory | None
    speaker: str | None
    other_memories: list[Memory]  # from the same line
    superseded: bool
    why: dict[str, float] | None  # what each signal adds to the score
    quotes: bool = False  # the text is, at least in part, something that the speaker quoted or pasted
    project: str | None = None  # where it is from, if that is another workspace


@dataclass(frozen=True)
class Recalled:
    hits: list[Hit]
    unmatched: list[str]  # identifiers in the query that appear nowhere
    by_meaning: bool
    notices: list[str]
    answer: str | None = None


def hits_of(context: Context, question: Question, best: Sequence[Ranked], *, explain: bool) -> list[Hit]:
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
            text = clip(hit.still_true, PASSAGE_LENGTH) or _excerpt(passage, texts, question)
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


def _excerpt(passage: PassageRow | None, texts: Mapping[int, str], question: Question) -> str:
    if passage is None:
        return ""
    text = texts.get(passage.id) or ""
    return _around(text, list(question.identifiers.values())) if passage.embedded == WORDS_ONLY else text


def _around(output: str, identifiers: list[str]) -> str:
    start = max(max((output.lower().find(each.lower()[:7]) for each in identifiers), default=0) - 100, 0)
    return ("…" if start else "") + clip(output[start:], 300)


def _why(hit: Ranked, among: Sequence[Ranked]) -> dict[str, float]:
    """The signals that lift it most above the weakest of the hits."""
    if not hit.signals:
        return {"current value of its key": 0}
    weighed = [other.signals for other in among if other.signals]
    lifts = {
        name: weight * hit.signals[name] - (min(weight * other[name] for other in weighed) if len(weighed) > 1 else 0)
        for name, weight in WEIGHTS.items()
        if name in hit.signals
    }
    largest = sorted(lifts.items(), key=lambda lift: -lift[1])[:_SIGNALS_EXPLAINED]
    exact = {"exact identifiers, which outrank any score": float(hit.identifiers)} if hit.identifiers else {}
    return exact | {
        name if WEIGHTS[name] > 0 else f"less of: {name}": round(lift, 2) for name, lift in largest if lift > 0.005
    }
