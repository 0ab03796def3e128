"""What is known for or against each candidate, as numbers that `weights.py` sums to a score."""

import math
import re
from collections.abc import Mapping, Sequence
from operator import methodcaller
from typing import NamedTuple

import numpy as np

from capsulekit.index.by_words import Trait
from capsulekit.index.embedder import Embedding, Floats, unpacked
from capsulekit.recall.candidates import TOLD_WITHIN, Candidate
from capsulekit.recall.question import Question
from capsulekit.store.passages import PassageRow
from capsulekit.system.clock import DAY
from capsulekit.text.terms import terms_in

_ASKS_WHAT_THE_AGENT_SAID = (
    r"\byou(?:'d| had| have)? (?:\w+ )?(?:said|say|told|tell|gave|wrote|made|\w{4,}ed)\b|\bremind me\b|\bdid you\b"
)
_ASKS_WHEN = r"\b(?:when|how long|how many (?:days|weeks|months|years)|(?:what|which) (?:date|day|month|year))\b"
_USUAL_TERMS = 25
_NEIGHBOURS = {"line before": -1, "line after": 1, "two before": -2, "two after": 2}


class Meaning(NamedTuple):
    query: Embedding
    stored: Mapping[int, tuple[bytes, bytes]]  # by passage
    trust: float  # from 0 to 1


class Matches(NamedTuple):
    """How well each of some passages or candidates matches, in four ways."""

    words: Floats  # BM25, as a share of the best
    meaning: Floats  # the cosine
    terms: Floats  # for each of the query's terms, its share of the query if it is there
    senses: Floats  # for each of the query's words, its share times the likeness of the nearest word


class Signals(NamedTuple):
    values: dict[str, Floats]  # by candidate
    by_passage: dict[int, float]  # which of a candidate's passages matches best


def signals_of(question: Question, candidates: Sequence[Candidate], meaning: Meaning | None) -> Signals:
    rows = [row for candidate in candidates for row in candidate.passages]
    speakers = {row.speaker for row in rows if row.speaker and row.turn}
    named = {
        name for name in speakers if re.search(rf"(?<!\w){re.escape(name.split()[0])}(?!\w)", question.text.lower())
    }
    of_passages = _matches(question, rows, meaning, {term for name in named for term in terms_in(name)})
    starts = np.cumsum([0, *(len(candidate.passages) for candidate in candidates[:-1])])
    own = Matches(*(np.maximum.reduceat(each, starts) for each in of_passages))
    values = _totals(own) | _from_the_conversation(candidates, own) | _from_the_line(question, candidates, named)
    closeness = of_passages.words + of_passages.meaning + of_passages.senses.sum(axis=1)
    return Signals(values, dict(zip((row.id for row in rows), closeness.tolist(), strict=True)))


def _totals(matches: Matches) -> dict[str, Floats]:
    return {
        "words": matches.words,
        "meaning": matches.meaning,
        "terms": matches.terms.sum(axis=1),
        "senses": matches.senses.sum(axis=1),
    }


def _matches(question: Question, rows: Sequence[PassageRow], meaning: Meaning | None, names: set[str]) -> Matches:
    """A speaker's name is left out of the words: their own lines are the ones that do not have it."""
    weights = (
        {term: weight for term, weight in question.weights.items() if term not in names} or question.weights or {"": 1}
    )
    shares = np.array(list(weights.values()), np.float32) / sum(weights.values())
    bags = [f" {row.terms} ".replace(" ", "  ") for row in rows]  # so that each term has spaces of its own
    counts = np.zeros((len(rows), len(weights)), np.float32)
    for column, term in enumerate(weights):
        if term in question.found:
            counts[:, column] = list(map(methodcaller("count", f" {term} "), bags))
    lengths = np.array([row.terms.count(" ") + 1 for row in rows], np.float32)[:, None]
    bm25 = (shares * counts / (counts + 1.2 * (0.5 + 0.5 * lengths / _USUAL_TERMS))).sum(axis=1)
    terms = shares * (counts > 0)
    # Where there is no vector, the words stand in with what such a match usually comes to.
    cosines, senses = 0.2 + 0.5 * terms.sum(axis=1), 0.3 * shares + 0.6 * terms
    if meaning:
        has = np.array([row.id in meaning.stored for row in rows])
        real_cosines, real_senses = _by_meaning(
            meaning, [meaning.stored[row.id] for row in rows if row.id in meaning.stored], weights
        )
        cosines[has] += meaning.trust * (real_cosines - cosines[has])
        if real_senses.size and meaning.trust == 1:
            stand_in = senses.sum(axis=1, keepdims=True) / real_senses.shape[1]
            senses = np.repeat(stand_in, real_senses.shape[1], axis=1)
            senses[has] = real_senses
    return Matches(bm25 / max(bm25.max(), 1e-9), cosines, terms, senses.astype(np.float32))


def _by_meaning(
    meaning: Meaning, stored: Sequence[tuple[bytes, bytes]], weights: Mapping[str, float]
) -> tuple[Floats, Floats]:
    query = meaning.query
    dimensions, width = len(query.vector), math.ceil(len(query.vector) / 8)
    matrix = unpacked([vector for vector, _ in stored], dimensions)
    cosines = np.einsum("nd,d->n", matrix, query.vector)
    rarities = np.array(
        [max((weights.get(term, 0) for term in terms_in(word)), default=0) for word in query.words], np.float32
    )
    if not stored or not rarities.any():
        return cosines, np.empty(0, np.float32)
    signs = [words or bytes(width) for _, words in stored]
    bits = np.frombuffer(b"".join(signs), np.uint8).reshape(-1, width)
    asked = query.word_vectors[rarities > 0]
    asked = asked / np.abs(asked).sum(axis=1, keepdims=True)
    # The dot product with a vector of signs, looked up a byte at a time.
    padded = np.pad(asked, ((0, 0), (0, 8 * width - dimensions))).reshape(len(asked), width, 8)
    table = np.einsum(
        "wbk,vk->bvw", padded, np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1) * np.float32(2) - 1
    )
    likeness = sum(np.take(table[place], bits[:, place], axis=0) for place in range(width))
    starts = np.cumsum([0, *(len(each) // width for each in signs[:-1])])
    return cosines, np.maximum.reduceat(likeness, starts) * (rarities[rarities > 0] / rarities.sum())


def _from_the_conversation(candidates: Sequence[Candidate], own: Matches) -> dict[str, Floats]:
    """An answer often shares no word with the query, while the question before it, or the talk around it, does."""
    firsts = [candidate.first for candidate in candidates]
    places = {(row.transcript_id, row.turn): number for number, row in enumerate(firsts) if row.turn}
    totals, values = _totals(own), {}
    beside = {
        step: np.array([places.get((row.transcript_id, (row.turn or -9) + step), -1) for row in firsts])
        for step in _NEIGHBOURS.values()
    }
    # A memory with no line is its own surroundings, or else it would lose to any line of a conversation.
    alone = np.array([row.turn is None for row in firsts])
    above = {way: np.maximum(each - np.median(each) * (len(each) > 20), 0) for way, each in totals.items()}
    for name, step in _NEIGHBOURS.items():
        for way in ("words", "meaning", "senses") if abs(step) == 1 else ("senses",):
            values[f"{name}: {way}"] = np.where(alone, above[way] / 2, above[way][beside[step]] * (beside[step] >= 0))
    asks = np.array([bool(candidate.passages[0].traits & Trait.ASKS) for candidate in candidates])
    for way in ("words", "meaning", "senses"):
        values[f"question before: {way}"] = values[f"line before: {way}"] * asks[beside[-1]] * ~alone
    talks = np.unique([row.transcript_id or -row.id for row in firsts], return_inverse=True)[1]
    for way, each in own._asdict().items():
        columns = each.reshape(len(firsts), -1)
        best = np.zeros((talks.max() + 1, columns.shape[1]), np.float32)
        np.maximum.at(best, talks, columns)
        values[f"transcript: {way}"] = best[talks].sum(axis=1)
        if each.ndim == 2:
            near = [np.where(beside[step][:, None] >= 0, each[beside[step]], 0) for step in (-1, 1, -2)]
            values[f"with line before: {way}"] = np.maximum(each, near[0]).sum(axis=1)
            values[f"with lines around: {way}"] = np.maximum.reduce([each, *near]).sum(axis=1)
    return values


def _from_the_line(question: Question, candidates: Sequence[Candidate], named: set[str]) -> dict[str, Floats]:
    asked = question.text.lower()
    about_agent, asks_when = bool(re.search(_ASKS_WHAT_THE_AGENT_SAID, asked)), bool(re.search(_ASKS_WHEN, asked))

    def of(candidate: Candidate) -> dict[str, float]:
        row, traits, period = candidate.first, 0, question.period
        for each in candidate.passages:
            traits |= each.traits
        is_written = any(memory.origin != "distilled" for memory in candidate.memories)
        by_agent = row.role not in ("user", "log") and not is_written
        late = (row.at - period.end) / TOLD_WITHIN if period else -1
        return {
            "named speaker": row.speaker in named or (bool(named) and not row.speaker),
            "by the agent": by_agent and not about_agent and not candidate.memories,
            "by the agent, as asked": (by_agent or is_written) and about_agent,
            "length": math.log(200 if is_written else min(max(row.length, 20), 400)),
            "asks": bool(traits & Trait.ENDS_ASKING),
            "first person": is_written or bool(traits & Trait.FIRST_PERSON and not by_agent),
            "says when": bool(traits & Trait.SAYS_WHEN),
            "says when, as asked": bool(traits & Trait.SAYS_WHEN) and asks_when,
            "opens the transcript": row.turn == 1,
            "in the period": bool(period and period.start <= row.at < period.end),
            "just after the period": math.exp(-late) if late >= 0 else 0,
            "importance": max((memory.importance for memory in candidate.memories), default=0),
            "has a memory": bool(candidate.memories),
            "recency": 0.5 ** (abs(question.now - row.at) / (90 * DAY)),
            "use": math.log1p(min(sum(memory.uses for memory in candidate.memories), 20)),
        }

    facts = [of(candidate) for candidate in candidates]
    return dict(zip(facts[0], np.array([list(each.values()) for each in facts], np.float32).T, strict=True))
