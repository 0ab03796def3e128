"""From candidates to the final order: which have enough of the question, and which statement is the current one."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from capsulekit.config.context import Context
from capsulekit.memory.records import current_version
from capsulekit.recall.candidates import Candidate, holds
from capsulekit.recall.meaning import EmbeddedQuery
from capsulekit.recall.question import Question
from capsulekit.recall.signals import EXACT, WEIGHTS, Signals, signals_of
from capsulekit.store import messages, passages
from capsulekit.store.memories import MemoryRow
from capsulekit.store.passages import PassageRow
from capsulekit.text.likeness import ALIKE, likeness, without_fact
from capsulekit.text.terms import terms_in

# Either shows that the store has something on the question; a share of it, that a hit has.
_ENOUGH_TERMS, _ENOUGH_MEANING = 0.4, 0.4
_ENOUGH_FOR_ONE_WORD = 0.42
_SHARE_FOR_A_HIT = 0.45
_COMPARED = 20  # hits, for a later statement of the best one
_TELL_APART = ("terms", "named speaker", "in the period", *EXACT)
_NEARLY_AS_ALIKE = 0.15  # in the cosine to the question


class Ranked(NamedTuple):
    score: float
    signals: dict[str, float]  # empty for a memory that is only there as the successor of a hit
    passage: PassageRow | None  # the one that matches best
    memories: list[MemoryRow]  # the best first
    is_superseded: bool = False
    still_true: str = ""  # of a line on which another fact is superseded


def in_order(
    context: Context, question: Question, candidates: Sequence[Candidate], meaning: EmbeddedQuery | None
) -> list[Ranked]:
    """The scores never rise down the list."""
    if not candidates:
        return []
    signals, closeness = signals_of(question, candidates, meaning)
    scores = np.sum([weight * signals[name] for name, weight in WEIGHTS.items()], axis=0).tolist()
    values = np.array(list(signals.values())).T.tolist()
    hits = [
        _ranked(
            candidates[number], question, scores[number], dict(zip(signals, values[number], strict=True)), closeness
        )
        for number in _answering(question, signals, trusts_meaning=meaning is not None and meaning.is_trusted)
    ]
    return _latest_statement_first(context, sorted(hits, key=lambda hit: -hit.score)) if hits else []


def _answering(question: Question, signals: Signals, *, trusts_meaning: bool) -> list[int]:
    """The numbers of the candidates that have enough of the question."""
    evidence, cosines = signals["terms"] / _ENOUGH_TERMS, signals["meaning"] * trusts_meaning
    if trusts_meaning:
        # The more passages there are, the nearer the nearest is by chance. Words in another sense count for less.
        enough = min(_ENOUGH_MEANING, 0.16 + 0.07 * math.log10(question.corpus))
        evidence = np.maximum(np.where(cosines < 0.6 * enough, evidence / 2, evidence), cosines / enough)
    exact, in_period = signals["exact identifiers"] > 0, signals["in the period"] == 1
    if evidence.max() < 1 and not exact.any():
        answers = in_period & (len(question.weights) <= 2)  # as in "what happened yesterday?"
    elif len(question.weights) == 1:  # with no context, a word is vaguely like a great many lines
        answers = (signals["terms"] > 0) | (cosines >= _ENOUGH_FOR_ONE_WORD)
    else:
        beside = signals["with lines around: terms"] / _ENOUGH_TERMS / 2
        answers = (np.maximum(evidence, beside) >= _SHARE_FOR_A_HIT) | exact | in_period
    return list(np.flatnonzero(answers).tolist())


def _ranked(
    candidate: Candidate, question: Question, score: float, signals: dict[str, float], closeness: Mapping[int, float]
) -> Ranked:
    def match(row: PassageRow) -> tuple[bool, bool, float]:
        has_the_phrase = bool(question.phrase) and holds(row, question.phrase)
        return has_the_phrase, any(holds(row, each) for each in question.identifiers), closeness[row.id]

    by_memory = {row.memory_id: closeness[row.id] for row in candidate.passages}
    memories = sorted(candidate.memories, key=lambda each: (each.origin == "distilled", -by_memory.get(each.id, -1)))
    return Ranked(score, signals, max(candidate.passages, key=match), memories)


def _latest_statement_first(context: Context, hits: list[Ranked]) -> list[Ranked]:
    """Where the best hit was said again later in nearly the same words, the later one leads, with as good a score."""
    best = hits[0]
    later = [hit for hit in hits[:_COMPARED] if _age(hit) > _age(best) and _matches_as_well(hit, best)]
    texts = passages.texts(context.db, [hit.passage.id for hit in (best, *later) if hit.passage])
    said = texts.get(best.passage.id, "") if best.passage else ""
    for hit in sorted(later, key=_age, reverse=True):
        again = texts.get(hit.passage.id, "") if hit.passage else ""
        if likeness(said, again) >= ALIKE and likeness(again, said) >= ALIKE:
            return [hit._replace(score=best.score), *(each for each in hits if each is not hit)]
    return hits


def _age(hit: Ranked) -> tuple[float, int]:
    written = [memory.dated for memory in hit.memories if hit.passage and memory.id == hit.passage.memory_id]
    return (max(written, default=hit.passage.at), hit.passage.message_id or hit.passage.id) if hit.passage else (0, 0)


def _matches_as_well(hit: Ranked, best: Ranked) -> bool:
    """Whether the query is silent on how they differ: "the staging port" must not get a newer note on production."""
    has_as_much = all(hit.signals[name] >= best.signals[name] - 1e-6 for name in _TELL_APART)
    return has_as_much and hit.signals["meaning"] > best.signals["meaning"] - _NEARLY_AS_ALIKE


def with_successors(
    context: Context, question: Question, hits: Sequence[Ranked], as_of: float | None
) -> Iterator[Ranked]:
    """What was superseded follows the memory that took its place. Without one, it is left out."""
    hit_of = {memory.id: hit for hit in hits for memory in hit.memories}
    given: set[MemoryRow] = set()
    for hit in hits:
        known = [memory for memory in hit.memories if as_of is None or memory.dated <= as_of]
        successors = _outdated(context, known, as_of)
        if not successors:
            if given.isdisjoint(known):
                given.update(known)
                yield hit._replace(memories=known)
        elif rest := _other_fact_asked_for(context, question, hit, list(successors)):
            current = [memory for memory in known if memory not in successors]
            given.update(current)
            yield hit._replace(memories=current, still_true=rest)
        elif any(successors.values()):
            for successor in successors.values():
                if successor and successor not in given:
                    given.add(successor)
                    yield _in_place_of(hit, successor, hit_of.get(successor.id))
            yield hit._replace(memories=list(successors), is_superseded=True)


def _outdated(context: Context, memories: list[MemoryRow], as_of: float | None) -> dict[MemoryRow, MemoryRow | None]:
    """Those that no longer hold, each with the one that does."""
    replaceable = [memory for memory in memories if memory.key or memory.state == "superseded"]
    versions = {memory: current_version(context, memory, as_of) for memory in replaceable}
    return {memory: version for memory, version in versions.items() if version != memory}


def _in_place_of(old: Ranked, successor: MemoryRow, its_own_hit: Ranked | None) -> Ranked:
    if its_own_hit is None or its_own_hit is old:
        return Ranked(old.score, {}, None, [successor])
    return its_own_hit._replace(score=old.score, memories=[successor])


def _other_fact_asked_for(context: Context, question: Question, hit: Ranked, old: list[MemoryRow]) -> str:
    """What the line says besides the superseded facts, if that has more of the question than they have."""
    lines = messages.with_ids(context.db, [hit.passage.message_id or 0] if hit.passage else [])
    line = rest = "".join(each.text for each in lines)
    # What was distilled of a whole line goes with a correction of one part, which the shortest states.
    old = [*{each.replaced_by: each for each in sorted(old, key=lambda each: -len(each.essence))}.values()]
    for memory in old:
        rest = without_fact(rest, memory.essence)
    kept = set(terms_in(rest))
    outdated = {term for memory in old for term in terms_in(memory.essence)} - kept
    for_rest, for_old = (sum(question.found.get(term, 0) for term in terms) for terms in (kept, outdated))
    return rest if for_rest > for_old and (rest != line or not for_old) else ""
