"""What is known for or against each candidate, as numbers that are weighed and summed to its score.

A new signal is a column here and a name in `FITTED`. `benchmarks/fit_weights.py` then prints the weights.
"""

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from capsulekit.recall.candidates import TOLD_WITHIN, Candidate
from capsulekit.recall.meaning import EmbeddedQuery
from capsulekit.recall.question import Question
from capsulekit.store.passages import PassageRow, Trait
from capsulekit.system.clock import DAY
from capsulekit.text.terms import terms_in

FITTED = {
    "words": 0.86,
    "meaning": 2.68,
    "with line before: senses": 4.01,
    "with lines around: senses": 6.4,
    "transcript: words": 0.93,
    "transcript: meaning": 3.5,
    "transcript: senses": 3.08,
    "named speaker": 2.16,
    "in the period": 4.53,
    "asks": -0.86,
    "opens a chat": 1.1,
    "at work: senses": 11.13,
    "at work: transcript: words": 2.24,
    "at work: length": 1.54,
    "at work: size": -0.85,
    "ends a turn: its request": 2.53,
    "step": -9.65,
    "step: words": 4.17,
    "step, as asked": 3.51,
    "a call": 6.8,
    "a failure: talk nearby": 12.25,
    "a failure, as asked": 4.46,
}
# The data sets have no written memories, and in their chats an assistant's line is seldom what is asked for.
SET_BY_HAND = {"written": 4.0, "use": 0.1, "importance": 0.5, "recency": 0.3, "by the assistant": -2.0}
EXACT = {"exact identifiers": 100.0, "exact phrase": 1000.0}  # so large that nothing else makes up for them
WEIGHTS = FITTED | SET_BY_HAND | EXACT

_ASKS_OF_A_RUN = r"\b(?:commands?|r[au]n|running|output|commit(?:s|ted)?|push(?:ed)?|pull request|pr)\b"
_ASKS_OF_A_FAILURE = r"\b(?:fail\w*|errors?|br[eo]a?ke?|complain\w*|crash\w*|warning|exception|lint\w*|compil\w+)\b"
_USUAL_TERMS = 25
_WEIGHT_OF_DISTRUSTED_MEANING = 0.2
_PARAGRAPH = 400  # characters; a line of that length scores about as it would in a chat
_NEARBY = 40  # messages

Numbers = NDArray[np.float64]
Signals = dict[str, Numbers]  # for each signal, its value for each candidate


class Matches(NamedTuple):
    """How well passages or candidates match, in four ways. Each has a row for every one of them."""

    words: Numbers  # BM25, as a share of the best
    meaning: Numbers  # the cosine
    terms: Numbers  # for each of the query's terms, its share of the query if it is there
    senses: Numbers  # for each of the query's words, its share times the likeness of the nearest word

    def best_of_each(self, groups: Sequence[int]) -> "Matches":
        """A row for each group. `groups` has the number of every row's group, and they count from 0."""
        order = np.argsort(groups)
        starts = np.unique(np.sort(groups), return_index=True)[1]
        return Matches(*(np.maximum.reduceat(way[order], starts) for way in self))


def signals_of(
    question: Question, candidates: Sequence[Candidate], meaning: EmbeddedQuery | None
) -> tuple[Signals, dict[int, float]]:
    """With them comes how well each passage matches, by its id."""
    rows = [row for candidate in candidates for row in candidate.passages]
    speakers, asked = {row.speaker for row in rows if row.speaker and row.turn}, question.text.lower()
    named = {name for name in speakers if re.search(rf"(?<!\w){re.escape(name.split()[0])}(?!\w)", asked)}
    # A speaker's name is left out of the words: their own lines are the ones that do not have it.
    names = {term for name in named for term in terms_in(name)}
    weights = {term: weight for term, weight in question.weights.items() if term not in names}
    weights = weights or question.weights or {"": 1}
    matches = _by_words(rows, weights)
    if meaning:
        matches = _with_meaning(matches, rows, meaning, weights)
    own = matches.best_of_each([number for number, each in enumerate(candidates) for _ in each.passages])
    signals = {"words": own.words, "meaning": own.meaning, "terms": own.terms.sum(axis=1)}
    signals |= _from_the_line(question, candidates, named)
    signals |= _from_the_neighbours(candidates, own)
    signals |= _from_the_transcript(candidates, own)
    signals |= _from_the_work(question, candidates, own, signals["transcript: words"])
    closeness = matches.words + matches.meaning + matches.senses.sum(axis=1)
    return signals, dict(zip((row.id for row in rows), closeness.tolist(), strict=True))


def _by_words(rows: Sequence[PassageRow], weights: Mapping[str, float]) -> Matches:
    """Until there is a vector, the words stand in with what such a match usually comes to."""
    shares = np.array(list(weights.values())) / sum(weights.values())
    held, wanted = [f" {row.terms} " for row in rows], [f" {term} " for term in weights]
    counts = np.array([[terms.count(term) for term in wanted] for terms in held])
    damping = 0.6 + 0.6 * np.array([terms.count(" ") - 1 for terms in held]) / _USUAL_TERMS
    bm25 = (shares * counts / (counts + damping[:, None])).sum(axis=1)
    terms = shares * (counts > 0)
    return Matches(bm25 / max(bm25.max(), 1e-9), 0.2 + 0.5 * terms.sum(axis=1), terms, 0.3 * shares + 0.6 * terms)


def _with_meaning(
    matches: Matches, rows: Sequence[PassageRow], meaning: EmbeddedQuery, weights: Mapping[str, float]
) -> Matches:
    places = {row.id: place for place, row in enumerate(rows)}
    likeness = meaning.likeness(places, weights)
    embedded = [places[each] for each in likeness.passage_ids]
    trust = 1 if meaning.is_trusted else _WEIGHT_OF_DISTRUSTED_MEANING
    cosines, senses = matches.meaning.copy(), matches.senses
    cosines[embedded] += trust * (likeness.cosines - cosines[embedded])
    if meaning.is_trusted and (words := likeness.senses.shape[1]):
        senses = np.repeat(senses.sum(axis=1, keepdims=True) / words, words, axis=1)
        senses[embedded] = likeness.senses
    return matches._replace(meaning=cosines, senses=senses)


def _from_the_line(question: Question, candidates: Sequence[Candidate], named: set[str]) -> Signals:
    def of(candidate: Candidate) -> dict[str, float]:
        row, memories = candidate.first, candidate.memories
        is_in_a_chat = not candidate.is_at_work
        return {
            "exact identifiers": sum(map(candidate.has, question.identifiers)),
            "exact phrase": bool(question.phrase) and candidate.has(question.phrase),
            "named speaker": row.speaker in named or (bool(named) and not row.speaker),
            "by the assistant": is_in_a_chat and row.role not in ("user", "log") and not memories,
            "asks": any(each.traits & Trait.ENDS_ASKING for each in candidate.passages),
            "opens a chat": is_in_a_chat and row.turn == 1,
            "written": any(memory.origin not in ("distilled", "model") for memory in memories),
            "importance": max((memory.importance for memory in memories), default=0),
            "use": math.log1p(min(sum(memory.uses for memory in memories), 20)),
        }

    facts = [of(candidate) for candidate in candidates]
    signals = {name: np.array([each[name] for each in facts], float) for name in facts[0]}
    times = np.array([each.first.at for each in candidates])
    signals["recency"] = 0.5 ** (abs(question.now - times) / (90 * DAY))
    signals["in the period"] = np.zeros(len(times))
    if period := question.period:
        signals["in the period"] = (times >= period.start) * np.exp(-np.maximum(times - period.end, 0) / TOLD_WITHIN)
    return signals


def _from_the_neighbours(candidates: Sequence[Candidate], own: Matches) -> Signals:
    """In a chat, an answer often shares no word with the query, while the talk around it does."""
    places = [(each.first.transcript_id, each.first.turn) for each in candidates]
    numbers = {place: number for number, place in enumerate(places)}

    def together(parts: Numbers, *offsets: int) -> Numbers:
        """How much of the query each candidate has together with those so many turns from it."""
        best, padded = parts, np.vstack((parts, np.zeros_like(parts[0])))  # the last row stands for a missing line
        for offset in offsets:
            others = [numbers.get((transcript, turn + offset), -1) if turn else -1 for transcript, turn in places]
            best = np.maximum(best, padded[others])
        return np.asarray(best.sum(axis=1))

    in_a_chat = np.array([not each.is_at_work for each in candidates])
    return {
        "with line before: senses": in_a_chat * together(own.senses, -1),
        "with lines around: senses": in_a_chat * together(own.senses, -2, -1, 1),
        "with lines around: terms": together(own.terms, -2, -1, 1),
    }


def _from_the_transcript(candidates: Sequence[Candidate], own: Matches) -> Signals:
    """How much of the query all the candidates of a transcript have together. A memory with no line stands alone."""
    transcripts = [each.first.transcript_id or -each.first.id for each in candidates]
    groups = np.unique(transcripts, return_inverse=True)[1].tolist()
    best = own.best_of_each(groups)
    return {
        "transcript: words": best.words[groups],
        "transcript: meaning": best.meaning[groups],
        "transcript: senses": best.senses.sum(axis=1)[groups],
    }


def _from_the_work(question: Question, candidates: Sequence[Candidate], own: Matches, transcript: Numbers) -> Signals:
    """Where tools are used, the answer is seldom beside the question. It ends the turn, or it is in a step."""
    asked, rows = question.text.lower(), [each.first for each in candidates]
    of_a_failure = bool(re.search(_ASKS_OF_A_FAILURE, asked))
    of_a_step = (of_a_failure or bool(re.search(_ASKS_OF_A_RUN, asked))) and not re.search(r"\bwhy\b", asked)
    at_work = np.array([each.is_at_work for each in candidates], float)
    step = np.array([each.is_step for each in candidates], float)
    talk, failed = at_work - step, np.array([bool(row.traits & Trait.FAILED) for row in rows], float)
    sizes = np.array([sum(row.length for row in each.passages if not row.memory_id) for each in candidates])
    senses = own.senses.sum(axis=1)
    of_message = dict(zip((row.message_id for row in rows), senses.tolist(), strict=True))
    requests = [max((of_message.get(request, 0) for request in each.closes), default=0) for each in candidates]
    messages, transcripts = np.array([(row.message_id or 0, row.transcript_id or 0) for row in rows]).T
    is_talk_nearby = talk * (abs(messages[:, None] - messages) <= _NEARBY) * (transcripts[:, None] == transcripts)
    return {
        "at work: senses": at_work * senses,
        "at work: transcript: words": talk * transcript,
        "at work: length": talk * np.log(np.clip([row.length for row in rows], 20, _PARAGRAPH) / _PARAGRAPH),
        "at work: size": talk * np.log((sizes + 20) / _PARAGRAPH),
        "ends a turn: its request": np.array(requests, float),
        "step": step,
        "step: words": step * own.words,
        "step, as asked": step * of_a_step,
        "a call": np.array([row.role == "call" for row in rows], float),
        "a failure: talk nearby": failed * (is_talk_nearby * senses).max(axis=1),
        "a failure, as asked": failed * of_a_failure,
    }
