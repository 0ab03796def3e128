"""The search that recall and wake share: gather candidates, weigh them, put them in order. It only reads."""

import math
import re
from collections.abc import Sequence
from itertools import islice

from capsulekit.config.context import Context
from capsulekit.recall.candidates import Candidate, gather, gather_memories
from capsulekit.recall.order import Ranked, in_order, ranked
from capsulekit.recall.question import Question
from capsulekit.recall.signals import Meaning, Signals, signals_of
from capsulekit.recall.weights import WEIGHTS
from capsulekit.recall.work_signals import uncrowded
from capsulekit.store.passages import Filter

_CONSIDERED = 20
# Either shows that the store has something on the question; a share of it, that a hit has.
_ENOUGH_TERMS, _ENOUGH_MEANING = 0.4, 0.4
_ENOUGH_FOR_ONE_WORD = 0.42
_SHARE_FOR_A_HIT = 0.45
_SHARE_OF_THE_BEST = 1 / 3


def search(
    context: Context,
    question: Question,
    only: Filter,
    limit: int,
    meaning: Meaning | None = None,
    *,
    archived: bool = False,
    as_of: float | None = None,
    is_topic: bool = False,
) -> list[Ranked]:
    """With no `meaning` it goes by words, and loads no heavy library.

    A topic, unlike a question, has many words that no one hit has, so a hit need only come near the best.
    """
    if not re.search(r"\w", question.text):
        return []
    if only.memories_only:
        candidates = gather_memories(context, question, only, limit)
    else:
        candidates = gather(context, question, only, meaning.nearest if meaning else None, limit, archived=archived)
    if not candidates:
        return []
    signals = signals_of(question, candidates, meaning)
    trusts_meaning = meaning is not None and meaning.is_trusted
    relevant = _near_the_best(signals) if is_topic else _answering(question, candidates, signals, trusts_meaning)
    most = None if question.identifiers or question.phrase else _CONSIDERED + 3 * limit  # those outrank any score
    scores = uncrowded(question, candidates, signals.weighed(WEIGHTS))
    best = sorted(relevant, key=lambda number: -scores[number])[:most]
    hits = [ranked(candidates[n], question, scores[n], signals.of(n), signals.by_passage) for n in best]
    return list(islice(in_order(context, hits, question, as_of), limit))


def _near_the_best(signals: Signals) -> list[int]:
    enough = _SHARE_OF_THE_BEST * max(signals.values["terms"])
    return [number for number, terms in enumerate(signals.values["terms"]) if terms and terms >= enough]


def _answering(
    question: Question, candidates: Sequence[Candidate], signals: Signals, trusts_meaning: bool
) -> list[int]:
    """The numbers of the candidates that have enough of the question."""
    values = signals.values
    evidence = [terms / _ENOUGH_TERMS for terms in values["terms"]]
    if trusts_meaning:
        evidence = [_with_meaning(*pair, question.corpus) for pair in zip(evidence, values["meaning"], strict=True)]
    identifiers = question.identifiers.keys() & question.found.keys()
    exact = {number for number, each in enumerate(candidates) if identifiers and identifiers & each.terms}
    in_period = {number for number, is_in in enumerate(values["in the period"]) if is_in}
    if max(evidence) < 1 and not exact:
        return sorted(in_period) if len(question.weights) <= 2 else []  # as in "what happened yesterday?"
    if len(question.weights) == 1:  # with no context, a word is vaguely like a great many lines
        alike = (cosine >= _ENOUGH_FOR_ONE_WORD and trusts_meaning for cosine in values["meaning"])
        return [number for number, is_alike in enumerate(alike) if is_alike or values["terms"][number]]
    beside = [terms / _ENOUGH_TERMS / 2 for terms in values["with lines around: terms"]]
    close = {number for number, share in enumerate(map(max, evidence, beside)) if share >= _SHARE_FOR_A_HIT}
    return sorted(close | exact | in_period)


def _with_meaning(by_terms: float, cosine: float, corpus: int) -> float:
    """The more passages there are, the nearer the nearest is by chance. Words in another sense count for less."""
    enough = min(_ENOUGH_MEANING, 0.16 + 0.07 * math.log10(corpus))
    return max(by_terms / 2 if cosine < 0.6 * enough else by_terms, cosine / enough)
