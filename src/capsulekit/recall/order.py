"""From scores to the final order: the rules that no weight may override."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

from capsulekit.recall.candidates import Candidate
from capsulekit.recall.question import Question
from capsulekit.store import memories
from capsulekit.store.context import Context
from capsulekit.store.memories import MemoryRow
from capsulekit.store.passages import PassageRow
from capsulekit.system.clock import NEVER

_ALIKE = 0.7  # the share of their words that two near-identical statements have in common
_COMPARED = 20
_OF_CHANGE = frozenset(("longer", "anymor", "instead", "chang", "new", "current", "move"))


class Ranked(NamedTuple):
    score: float
    signals: dict[str, float]
    passage: PassageRow | None  # the one that matches best
    memories: list[MemoryRow]  # the best first
    is_superseded: bool = False
    identifiers: int = 0


def ranked(
    candidate: Candidate, question: Question, score: float, signals: dict[str, float], closeness: Mapping[int, float]
) -> Ranked:
    best_first = sorted(candidate.passages, key=lambda row: -closeness[row.id])
    places = {row.memory_id: place for place, row in enumerate(best_first)}
    identifiers = candidate.terms & question.identifiers.keys() if question.identifiers else set()
    exact = [row for row in best_first if identifiers and identifiers.intersection(row.terms.split())]
    return Ranked(
        score,
        signals,
        (exact or best_first)[0],
        sorted(
            candidate.memories, key=lambda memory: (memory.origin == "distilled", places.get(memory.id, len(places)))
        ),
        identifiers=len(identifiers),
    )


def in_order(context: Context, hits: Sequence[Ranked], question: Question, as_of: float | None) -> Iterator[Ranked]:
    by_score = sorted(hits, key=lambda hit: (-hit.identifiers, -hit.score))
    return _current_values_first(context, by_score if question.period else _newer_first(by_score), as_of)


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


def _current_values_first(context: Context, hits: Sequence[Ranked], as_of: float | None) -> Iterator[Ranked]:
    """A superseded value, or the line that it came from, follows the current value. Without one, it is left out."""
    current_value = cache(partial(_current_value, context, as_of))
    hit_of = {memory.id: hit for hit in hits for memory in hit.memories}
    given: set[int] = set()
    for hit in hits:
        known = [memory for memory in hit.memories if as_of is None or memory.dated <= as_of]
        superseded = [memory for memory in known if memory.key and memory != current_value(memory.key)]
        successors = [value for memory in superseded if (value := current_value(memory.key))]
        for successor in successors:
            if successor.id not in given:
                given.add(successor.id)
                its_hit = hit_of.get(successor.id) or hit._replace(passage=None, signals={})
                yield its_hit._replace(score=hit.score, memories=[successor])
        if (superseded and not successors) or any(memory.id in given for memory in known):
            continue
        given.update(memory.id for memory in known if memory.key)
        yield hit._replace(is_superseded=bool(superseded), memories=superseded or known)


def _current_value(context: Context, as_of: float | None, key: str) -> MemoryRow | None:
    """Then, a value that has been superseded since was still current."""
    latest = memories.with_key(context.db, context.agent, key, NEVER if as_of is None else as_of, 1)
    if latest and (as_of is not None or latest[0].state != "superseded"):
        return latest[0]
    return None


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
