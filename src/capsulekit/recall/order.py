"""From scores to the final order: the rules that no weight may override."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

from capsulekit.config.context import Context
from capsulekit.memory.records import current_version
from capsulekit.recall.candidates import Candidate
from capsulekit.recall.question import Question
from capsulekit.store import messages
from capsulekit.store.memories import MemoryRow
from capsulekit.store.passages import PassageRow
from capsulekit.text.clauses import without_fact
from capsulekit.text.terms import terms_in

_ALIKE = 0.7  # the share of their words that two near-identical statements have in common
_COMPARED, _RIVALS = 20, 5
_NEARLY_AS_GOOD, _NEARLY_AS_ALIKE = 5, 0.1  # in score, and in the cosine to the question
_ANOTHER_OCCASION = 3600  # seconds later
_ASKS_OF_NOW = (
    r"\b(?:now|currently|current|latest|still|these days|nowadays|most recent(?:ly)?)\b"
    r"|^(?:where|what|which|who|how many|how much)\b(?: \w+){0,3}(?:'s| is| are| am| do| does)\b"
)
_OF_CHANGE = frozenset(("longer", "anymor", "instead", "chang", "new", "current", "move"))


class Ranked(NamedTuple):
    score: float
    signals: dict[str, float]
    passage: PassageRow | None  # the one that matches best
    memories: list[MemoryRow]  # the best first
    is_superseded: bool = False
    identifiers: int = 0
    has_the_phrase: bool = False
    still_true: str = ""  # of a line on which another fact is superseded


def ranked(
    candidate: Candidate, question: Question, score: float, signals: dict[str, float], closeness: Mapping[int, float]
) -> Ranked:
    best_first = sorted(candidate.passages, key=lambda row: -closeness[row.id])
    places = {row.memory_id: place for place, row in enumerate(best_first)}
    identifiers = candidate.terms & question.identifiers.keys() if question.identifiers else set()
    exact = [row for row in best_first if identifiers and identifiers.intersection(row.terms.split())]
    verbatim = [row for row in best_first if question.phrase and f" {question.phrase} " in f" {row.terms} "]
    return Ranked(
        score,
        signals,
        (verbatim or exact or best_first)[0],
        sorted(
            candidate.memories, key=lambda memory: (memory.origin == "distilled", places.get(memory.id, len(places)))
        ),
        identifiers=len(identifiers),
        has_the_phrase=bool(verbatim),
    )


def in_order(context: Context, hits: Sequence[Ranked], question: Question, as_of: float | None) -> Iterator[Ranked]:
    by_score = sorted(hits, key=lambda hit: (-hit.has_the_phrase, -hit.identifiers, -hit.score))
    if not question.period:
        by_score = _newer_first(by_score)
        if re.search(_ASKS_OF_NOW, question.text.lower()):
            by_score = _latest_answer_first(by_score)
    return _current_versions_first(context, by_score, question, as_of)


def _latest_answer_first(hits: list[Ranked]) -> list[Ranked]:
    """Of the statements that answer a question about now nearly as well as the best, the latest is the one to trust."""
    if not hits:
        return hits
    best = hits[0]
    latest = max((hit for hit in hits[:_RIVALS] if hit is best or _is_later_rival(hit, best)), key=_age)
    return [latest._replace(score=best.score), *(hit for hit in hits if hit is not latest)]


def _is_later_rival(hit: Ranked, best: Ranked) -> bool:
    return (
        bool(hit.passage and best.passage and hit.passage.role == best.passage.role and not hit.signals.get("step"))
        and _age(hit)[0] > _age(best)[0] + _ANOTHER_OCCASION
        and (hit.has_the_phrase, hit.identifiers) == (best.has_the_phrase, best.identifiers)
        and hit.score > best.score - _NEARLY_AS_GOOD
        and hit.signals["meaning"] > best.signals["meaning"] - _NEARLY_AS_ALIKE
        and hit.signals["named speaker"] >= best.signals["named speaker"]
    )


def _newer_first(hits: list[Ranked]) -> list[Ranked]:
    """Near-identical statements change places, and scores with them."""
    words, ages = [_words(hit) for hit in hits[:_COMPARED]], [_age(hit) for hit in hits[:_COMPARED]]
    for first in range(len(words)):
        for second in range(first + 1, len(words)):
            one, other = hits[first], hits[second]
            if ages[second] > ages[first] and _are_alike(words[first], words[second]) and _match_equally(one, other):
                hits[first], hits[second] = other._replace(score=one.score), one._replace(score=other.score)
                words[first], words[second] = words[second], words[first]
                ages[first], ages[second] = ages[second], ages[first]
    return hits


def _current_versions_first(
    context: Context, hits: Sequence[Ranked], question: Question, as_of: float | None
) -> Iterator[Ranked]:
    """What was superseded follows the memory that took its place. Without one, it is left out."""
    current = cache(partial(current_version, context, as_of=as_of))
    hit_of = {memory.id: hit for hit in hits for memory in hit.memories}
    given: set[int] = set()
    for hit in hits:
        known = [memory for memory in hit.memories if as_of is None or memory.dated <= as_of]
        old = [memory for memory in known if (memory.key or memory.state == "superseded") and memory != current(memory)]
        others = [memory for memory in known if memory not in old]
        if old and (rest := _other_fact_asked_for(context, hit, old, question)):
            given.update(memory.id for memory in others)
            yield hit._replace(memories=others, still_true=rest)
            continue
        successors = [version for memory in old if (version := current(memory))]
        for successor in successors:
            if successor.id not in given:
                given.add(successor.id)
                its_hit = hit_of.get(successor.id, hit)
                its_hit = hit._replace(passage=None, signals={}) if its_hit is hit else its_hit
                yield its_hit._replace(score=hit.score, memories=[successor])
        if successors if old else not given.intersection(memory.id for memory in known):
            given.update(memory.id for memory in known if not old)
            yield hit._replace(is_superseded=bool(old), memories=old or known)


def _other_fact_asked_for(context: Context, hit: Ranked, old: list[MemoryRow], question: Question) -> str:
    """What the line says besides the superseded facts, if that has more of the question than they have."""
    lines = messages.with_ids(context.db, [hit.passage.message_id or 0] if hit.passage else [])
    line = rest = "".join(each.text for each in lines)
    for memory in old:
        rest = without_fact(rest, memory.essence)
    kept = set(terms_in(rest))
    outdated = {term for memory in old for term in terms_in(memory.essence)} - kept
    for_rest, for_old = (sum(question.found.get(term, 0) for term in terms) for terms in (kept, outdated))
    return rest if for_rest > for_old and (rest != line or not for_old) else ""


def _words(hit: Ranked) -> set[str]:
    terms = hit.passage.terms.split() if hit.passage else []
    return {term for term in terms if term.isalpha()} - _OF_CHANGE


def _age(hit: Ranked) -> tuple[float, int]:
    written = [memory.dated for memory in hit.memories if hit.passage and memory.id == hit.passage.memory_id]
    return (max(written, default=hit.passage.at), hit.passage.message_id or hit.passage.id) if hit.passage else (0, 0)


def _are_alike(one: set[str], other: set[str]) -> bool:
    shared, either = len(one & other), len(one | other)
    return shared >= max(1, _ALIKE * either) or (shared >= 2 and either - shared <= 2)


def _match_equally(older: Ranked, newer: Ranked) -> bool:
    """Whether the query is silent on how they differ: "the staging port" must not get a newer note on production."""
    as_well = (newer.signals[name] >= older.signals[name] - 1e-6 for name in ("terms", "named speaker"))
    return (
        all(as_well)
        and newer.signals["meaning"] > older.signals["meaning"] - 0.15
        and newer.identifiers == older.identifiers
    )
