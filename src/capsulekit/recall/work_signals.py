"""The signals for sessions in which an agent works with tools.

There the answer is seldom beside the question. It is in the reply that ends the turn, or in a tool's output.
"""

import math
import re
from collections.abc import Mapping, Sequence

from capsulekit.recall.candidates import Candidate
from capsulekit.recall.question import Question
from capsulekit.store.passages import Trait
from capsulekit.text.terms import terms_in

_ASKS_OF_A_RUN = r"\b(?:commands?|r[au]n|running|output|commit(?:s|ted)?|push(?:ed)?|pull request|pr)\b"
_ASKS_OF_A_FAILURE = r"\b(?:fail\w*|errors?|br[eo]a?ke?|complain\w*|crash\w*|warning|exception|lint\w*|compil\w+)\b"
_WEIGHED_AGAIN = ("terms", "senses", "with lines around: senses", "transcript: words", "opens the transcript")
_OF_A_CAUSE = frozenset(terms_in("cause problem issue bug reason found explains"))
_CROWDING = 1  # what each better step takes from the score of the next
_NEAR = 40  # messages

Values = Mapping[str, Sequence[float]]


def at_work(question: Question, candidates: Sequence[Candidate], values: Values) -> dict[str, Sequence[float]]:
    """They add to `values`, and are zero for any other candidate."""
    asked = question.text.lower()
    of_a_run, of_a_failure = bool(re.search(_ASKS_OF_A_RUN, asked)), bool(re.search(_ASKS_OF_A_FAILURE, asked))
    asks_why = _asks_why(question)
    numbers = {each.first.message_id: number for number, each in enumerate(candidates)}
    senses_near, meaning_near = (_best_talk_near(candidates, values[way]) for way in ("senses", "meaning"))

    def of(number: int, candidate: Candidate) -> dict[str, float]:
        row, is_step = candidate.first, candidate.is_step
        is_talk, failed = candidate.is_at_work and not is_step, bool(row.traits & Trait.FAILED)
        size = sum(each.length for each in candidate.passages if not each.memory_id)
        request = (values["senses"][numbers[each]] for each in candidate.closes if each in numbers)
        return {
            **{f"at work: {name}": values[name][number] * is_talk for name in _WEIGHED_AGAIN},
            "at work: length": is_talk * math.log(min(max(row.length, 20), 400)),
            "at work: size": is_talk * math.log(size + 20),
            "at work: asked of a run": is_talk and (of_a_run or of_a_failure),
            "at work: meaning nearby": meaning_near[number] * is_talk,
            "ends a turn: its request": max(request, default=0),
            "a cause, as asked why": is_talk and asks_why and not _OF_A_CAUSE.isdisjoint(candidate.terms),
            "a request, as asked why": is_talk and asks_why and row.role == "user",
            "step": is_step,
            "step: words": values["words"][number] * is_step,
            "step: terms": values["terms"][number] * is_step,
            "step: meaning nearby": meaning_near[number] * is_step,
            "step: asked why": is_step and asks_why,
            "a call": is_step and row.role == "call",
            "a failure: talk nearby": senses_near[number] * failed,
            "a failure, as asked": failed and of_a_failure,
        }

    facts = [of(number, candidate) for number, candidate in enumerate(candidates)]
    return dict(zip(facts[0], zip(*(each.values() for each in facts), strict=True), strict=True))


def uncrowded(question: Question, candidates: Sequence[Candidate], scores: list[float]) -> list[float]:
    """Steps resemble each other, and would bury the conversation unless they are what is asked for."""
    if re.search(f"{_ASKS_OF_A_RUN}|{_ASKS_OF_A_FAILURE}", question.text.lower()) and not _asks_why(question):
        return scores
    steps = sorted((number for number, each in enumerate(candidates) if each.is_step), key=lambda n: -scores[n])
    places = {number: place for place, number in enumerate(steps)}
    return [score - _CROWDING * places.get(number, 0) for number, score in enumerate(scores)]


def _asks_why(question: Question) -> bool:
    return bool(re.search(r"(?i)\bwhy\b", question.text))


def _best_talk_near(candidates: Sequence[Candidate], senses: Sequence[float]) -> list[float]:
    """How well the best other message nearby matches. It tells what the work was about."""
    talk: dict[int | None, list[tuple[int, float]]] = {}
    for each, match in zip(candidates, senses, strict=True):
        if not each.is_step and each.first.message_id:
            talk.setdefault(each.first.transcript_id, []).append((each.first.message_id, match))

    def best(row_id: int, transcript_id: int | None) -> float:
        return max(
            (match for other, match in talk.get(transcript_id, ()) if 0 < abs(other - row_id) <= _NEAR), default=0
        )

    return [best(each.first.message_id or 0, each.first.transcript_id) for each in candidates]
