"""What is known for or against each candidate, as numbers that `weights.py` sums to a score.

It does without numpy, which wake has no time to load.
"""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from operator import mul
from typing import NamedTuple, Protocol

from capsulekit.recall.candidates import TOLD_WITHIN, Candidate
from capsulekit.recall.question import Question
from capsulekit.recall.work_signals import at_work
from capsulekit.store.passages import Filter, PassageRow, Trait
from capsulekit.system.clock import DAY
from capsulekit.text.terms import terms_in

_ASKS_WHAT_THE_AGENT_SAID = (
    r"\byou(?:'d| had| have)? (?:\w+ )?(?:said|say|told|tell|gave|wrote|made|\w{4,}ed)\b|\bremind me\b|\bdid you\b"
)
_ASKS_WHEN = r"\b(?:when|how long|how many (?:days|weeks|months|years)|(?:what|which) (?:date|day|month|year))\b"
_USUAL_TERMS = 25
_WEIGHT_OF_DISTRUSTED_MEANING = 0.2
_NEIGHBOURS = (-1, 1, -2)  # in turns

Parts = Sequence[float]  # one for each of the query's terms or words
Columns = dict[str, Sequence[float]]  # for each signal, its value for each candidate


class Likeness(NamedTuple):
    cosine: float
    senses: Parts  # empty if the model finds no word in the query that matters


class Meaning(Protocol):
    """The query as an embedding model sees it."""

    is_trusted: bool  # the model can read the query's script

    def nearest(self, only: Filter, limit: int) -> list[int]: ...

    def likeness(self, passage_ids: Collection[int], weights: Mapping[str, float]) -> dict[int, Likeness]:
        """Of those that have a vector."""


class Match(NamedTuple):
    """How well a passage or a candidate matches, in four ways."""

    words: float  # BM25, as a share of the best
    meaning: float  # the cosine
    terms: Parts  # for each of the query's terms, its share of the query if it is there
    senses: Parts  # for each of the query's words, its share times the likeness of the nearest word


class Signals(NamedTuple):
    values: Columns
    by_passage: dict[int, float]  # which of a candidate's passages matches best

    def of(self, number: int) -> dict[str, float]:
        return {name: column[number] for name, column in self.values.items()}

    def weighed(self, weights: Mapping[str, float]) -> list[float]:
        factors = [weights.get(name, 0) for name in self.values]
        return [sum(map(mul, factors, row)) for row in zip(*self.values.values(), strict=True)]


def signals_of(question: Question, candidates: Sequence[Candidate], meaning: Meaning | None) -> Signals:
    rows = [row for candidate in candidates for row in candidate.passages]
    speakers, asked = {row.speaker for row in rows if row.speaker and row.turn}, question.text.lower()
    named = {name for name in speakers if re.search(rf"(?<!\w){re.escape(name.split()[0])}(?!\w)", asked)}
    # A speaker's name is left out of the words: their own lines are the ones that do not have it.
    names = {term for name in named for term in terms_in(name)}
    weights = {term: weight for term, weight in question.weights.items() if term not in names}
    weights = weights or question.weights or {"": 1}
    matches = _by_words(question, rows, weights)
    if meaning:
        matches = _with_meaning(matches, meaning, weights)
    own = [_best_of([matches[row.id] for row in candidate.passages]) for candidate in candidates]
    totals = _totals(own)
    beside = _neighbours(candidates)
    around = _from_the_neighbours(candidates, totals, beside) | _with_the_neighbours(own, beside)
    values = totals | around | _from_the_transcript(candidates, own) | _from_the_line(question, candidates, named)
    if any(each.is_at_work or each.is_step for each in candidates):
        values |= at_work(question, candidates, values)
    return Signals(values, {key: each.words + each.meaning + sum(each.senses) for key, each in matches.items()})


def _by_words(question: Question, rows: Sequence[PassageRow], weights: Mapping[str, float]) -> dict[int, Match]:
    """By passage. Until there is a vector, the words stand in with what such a match usually comes to."""
    total = sum(weights.values())
    shares = {term: weight / total for term, weight in weights.items()}
    found = [(term, f" {term} ") for term in sorted(shares.keys() & question.found.keys())]
    scores, held = {}, {}
    for row in rows:
        damping, spaced = 0.6 + 0.6 * (row.terms.count(" ") + 1) / _USUAL_TERMS, f" {row.terms} "
        counts = {term: spaced.count(word) for term, word in found if word in spaced}
        held[row.id] = tuple(counts)
        scores[row.id] = sum([shares[term] * times / (times + damping) for term, times in counts.items()])
    best, by_terms = max(*scores.values(), 1e-9), {}
    for some in set(held.values()):  # many passages hold the same few terms
        parts = [share if term in some else 0 for term, share in shares.items()]
        senses = [0.3 * share + 0.6 * part for share, part in zip(shares.values(), parts, strict=True)]
        by_terms[some] = 0.2 + 0.5 * sum(parts), parts, senses
    return {row.id: Match(scores[row.id] / best, *by_terms[held[row.id]]) for row in rows}


def _with_meaning(matches: dict[int, Match], meaning: Meaning, weights: Mapping[str, float]) -> dict[int, Match]:
    known = meaning.likeness(matches, weights)
    trust = 1 if meaning.is_trusted else _WEIGHT_OF_DISTRUSTED_MEANING
    width = max((len(each.senses) for each in known.values()), default=0) if meaning.is_trusted else 0
    improved = {}
    for passage_id, (words, cosine, terms, senses) in matches.items():
        likeness = known.get(passage_id)
        if likeness:
            cosine += trust * (likeness.cosine - cosine)
        if width:
            senses = likeness.senses if likeness else [sum(senses) / width] * width
        improved[passage_id] = Match(words, cosine, terms, senses)
    return improved


def _best_of(matches: Sequence[Match]) -> Match:
    if len(matches) == 1:
        return matches[0]
    words, meaning, terms, senses = zip(*matches, strict=True)
    return Match(max(words), max(meaning), list(map(max, *terms)), list(map(max, *senses)))


def _nothing_like(match: Match) -> Match:
    return Match(0, 0, [0] * len(match.terms), [0] * len(match.senses))


def _totals(matches: Sequence[Match]) -> Columns:
    words, meaning, terms, senses = zip(*matches, strict=True)
    return {"words": words, "meaning": meaning, "terms": list(map(sum, terms)), "senses": list(map(sum, senses))}


def _neighbours(candidates: Sequence[Candidate]) -> dict[int, list[int]]:
    """For each step, the number of the candidate so many turns from each one; where there is none, one past the end."""
    turns = [(each.first.transcript_id, each.first.turn) for each in candidates]
    numbers, nobody = {place: number for number, place in enumerate(turns)}, len(candidates)
    return {
        step: [numbers.get((transcript, turn + step), nobody) if turn else nobody for transcript, turn in turns]
        for step in _NEIGHBOURS
    }


def _from_the_neighbours(candidates: Sequence[Candidate], totals: Columns, beside: Mapping[int, list[int]]) -> Columns:
    """An answer often shares no word with the query, while the question before it, or the talk around it, does."""
    # A memory with no line is its own surroundings, or else it would lose to any line of a conversation.
    alone = [number for number, each in enumerate(candidates) if each.first.turn is None]
    asks = [*(each.first.traits & Trait.ASKS for each in candidates), 0]
    words, senses = ([*_above_the_usual(totals[way]), 0] for way in ("words", "senses"))
    values: Columns = {"question before: words": [words[before] if asks[before] else 0 for before in beside[-1]]}
    for name, step in (("line before", -1), ("two before", -2)):
        values[f"{name}: senses"] = column = [senses[neighbour] for neighbour in beside[step]]
        for number in alone:
            column[number] = senses[number] / 2
    return values


def _above_the_usual(column: Sequence[float]) -> list[float]:
    ordered, size = sorted(column), len(column)
    median = (ordered[size // 2] + ordered[(size - 1) // 2]) / 2 if size > 20 else 0
    return [value - median if value > median else 0 for value in column]


def _with_the_neighbours(own: Sequence[Match], beside: Mapping[int, list[int]]) -> Columns:
    """How much of the query a line has together with those around it."""

    def together(way: str, steps: Sequence[int]) -> list[float]:
        parts = [getattr(match, way) for match in (*own, _nothing_like(own[0]))]
        return list(map(_sum_of_the_best, parts, *([parts[neighbour] for neighbour in beside[step]] for step in steps)))

    return {
        "with lines around: terms": together("terms", _NEIGHBOURS),
        "with lines around: senses": together("senses", _NEIGHBOURS),
        "with line before: senses": together("senses", [-1]),
    }


def _sum_of_the_best(*parts: Parts) -> float:
    return float(sum(map(max, *parts)))


def _from_the_transcript(candidates: Sequence[Candidate], own: Sequence[Match]) -> Columns:
    """How much of the query all the candidates of a transcript have together."""
    transcripts = [each.first.transcript_id or -each.first.id for each in candidates]
    members: dict[int, list[Match]] = {}
    for transcript, match in zip(transcripts, own, strict=True):
        members.setdefault(transcript, []).append(match)
    best = {transcript: _best_of(matches) for transcript, matches in members.items()}
    totals = _totals([best[transcript] for transcript in transcripts])
    return {f"transcript: {way}": totals[way] for way in ("words", "meaning", "senses")}


def _from_the_line(question: Question, candidates: Sequence[Candidate], named: set[str]) -> Columns:
    asked = question.text.lower()
    about_agent, asks_when = bool(re.search(_ASKS_WHAT_THE_AGENT_SAID, asked)), bool(re.search(_ASKS_WHEN, asked))

    def of(candidate: Candidate) -> dict[str, float]:
        row, traits, period = candidate.first, 0, question.period
        for each in candidate.passages:
            traits |= each.traits
        is_written = any(memory.origin != "distilled" for memory in candidate.memories)
        by_agent = row.role not in ("user", "log") and not is_written
        in_a_chat = not (candidate.is_at_work or candidate.is_step)
        late = (row.at - period.end) / TOLD_WITHIN if period else -1
        return {
            "named speaker": row.speaker in named or (bool(named) and not row.speaker),
            "by the agent": by_agent and in_a_chat and not about_agent and not candidate.memories,
            "by the agent, as asked": (by_agent or is_written) and in_a_chat and about_agent,
            "asks": bool(traits & Trait.ENDS_ASKING),
            "first person": is_written or bool(traits & Trait.FIRST_PERSON and not by_agent),
            "says when, as asked": bool(traits & Trait.SAYS_WHEN) and asks_when,
            "opens the transcript": row.turn == 1,
            "in the period": bool(period and period.start <= row.at < period.end),
            "just after the period": math.exp(-late) if late >= 0 else 0,
            "importance": max((memory.importance for memory in candidate.memories), default=0),
            "recency": 0.5 ** (abs(question.now - row.at) / (90 * DAY)),
            "use": math.log1p(min(sum(memory.uses for memory in candidate.memories), 20)),
        }

    facts = [of(candidate) for candidate in candidates]
    return dict(zip(facts[0], zip(*(each.values() for each in facts), strict=True), strict=True))
