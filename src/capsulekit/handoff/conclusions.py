"""What the agent concluded: passages that stand alone, whether each still holds, and which deserve space."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from msgspec import Struct

from capsulekit.handoff.excerpts import agents_words, joined
from capsulekit.handoff.pieces import CODE, Piece
from capsulekit.text.lines import size
from capsulekit.text.prose import content_words, is_narration, looks_like_code, without_filler

_USUAL_LENGTH, _LONGEST = 260, 480
_FEWEST_TERMS = 5
_MOST_OF_A_MESSAGE = 2
_TOLD_ONCE = 0.4  # what is left of a term's weight each time that it is told
_COMMON_TOPIC = 6

_LEANS_ON_WHAT_PRECEDES = r"(?:this|that|these|those|it|they|both|so|but|however|also|then|instead|otherwise|or|and)\b"
_OFFERS = (
    r"\b(?:would|could|recommend\w*|suggest\w*|propos\w+|options?|alternativ\w+|want me|if you|we can|i'd|pros|cons)\b"
)
_REPORTS_A_CHECK = r"\b(?:tests?|lint\w*|build|checks?)\b[^.]{0,30}\b(?:pass|clean|green|succe)"
_IS_OPEN = (
    r"\b(?:bugs?|issues?|problems?|wrong|missing|broken|fail\w*|incorrect\w*|never|gaps?|risks?|currently|current"
    r"|(?:does|do|is|are|ca|wo)(?:n't| not)|cannot|still|remaining|not yet|to ?do|needs?|should|fix|left)\b"
)
_IS_PAST = r"\b(?:fixed|was|were|previously|before|now|no longer|added|removed|replaced|changed)\b"
_GIVES_A_REASON = r"\b(?:because|since|so that|cause[sd]?|due to|which means|turns out|the reason|to avoid|prevents?)\b"
_CHOOSES = r"\b(?:instead|rather than|decided?|chose|no longer|now \w+s|only|never|always)\b"


class Conclusion(Struct, array_like=True):
    ref: str
    text: str
    terms: str
    worth: float  # the logarithm of a weight
    turn: int
    edits: int  # how many the thread had made when it was said
    is_open: bool  # it tells of a fault, or of something left to do


def terms_of(text: str) -> list[str]:
    """Words cut to a stem, but names left whole."""
    words = content_words(text)
    return list(dict.fromkeys(word[:6] if word.isalpha() and len(word) < 12 else word for word in words))


def conclusions_in(ref: str, message: str, turn: int, edits: int, *, reports_work: bool) -> Iterator[Conclusion]:
    """`reports_work` says that the message closes a turn with edits, so a fault that it tells of may be past."""
    for place, text in enumerate(passages(agents_words(message))):
        lowered, terms = text.lower(), terms_of(text)
        if len(terms) >= _FEWEST_TERMS and not re.search(_OFFERS, lowered):
            worth = 0.4 * bool(re.search(_GIVES_A_REASON, lowered)) + 0.4 * bool(re.search(_CHOOSES, lowered))
            worth += 0.3 * reports_work + 0.4 / (1 + place)
            worth -= 0.7 * min(1, 10 * len(re.findall(r"[{}=<>/\\|\d]", text)) / len(text))
            is_open = tells_of_a_fault(lowered) and not (reports_work and re.search(_IS_PAST, lowered))
            yield Conclusion(ref, text, " ".join(terms), round(worth, 3), turn, edits, bool(is_open))


def tells_of_a_fault(text: str) -> bool:
    return bool(re.search(_IS_OPEN, text.lower()))


def passages(pieces: Sequence[Piece]) -> Iterator[str]:
    """Runs of pieces under one heading. None starts with a piece that needs the one before it."""
    run: list[Piece] = []
    for before, whole in zip([None, *pieces], pieces, strict=False):
        piece = whole._replace(text=without_filler(whole.text))
        is_first = before is None or before.heading != piece.heading or not without_filler(before.text)
        leans = bool(re.match(_LEANS_ON_WHAT_PRECEDES, piece.text.lower())) and not (is_first and piece.heading)
        is_kept = _says_something(piece.text)
        room = _LONGEST if leans or (before and before.paragraph == piece.paragraph) else _USUAL_LENGTH
        if run and (is_first or not is_kept or len(joined([*run, piece])) > room):
            yield joined(run)
            run = []
        if is_kept and (run or not leans):
            run.append(piece)
    if run:
        yield joined(run)


def still_holds(said: Conclusion, later_work: Collection[str], *, was_taken_up: bool) -> bool:
    """`later_work` has the terms of a later turn that changed files. `was_taken_up`: that turn was about it anyway."""
    terms = said.terms.split()
    share = sum(term in later_work for term in terms) / len(terms)
    return not was_taken_up and share < 0.15 if said.is_open else share < 0.5


def best_of(conclusions: Sequence[Conclusion], topics: Mapping[str, int], told: Iterable[str]) -> Iterator[Conclusion]:
    """Greedily, the one that says most for its bytes about what the thread dwells on and is not told yet."""
    turns = max((each.turn for each in conclusions), default=0) + 1
    left = [
        (each, each.terms.split(), math.exp(each.worth + 0.6 * each.turn / turns) / (size(each.text) + 20) ** 0.8)
        for each in conclusions
    ]
    weights = {term: math.sqrt(min(topics.get(term, 1), _COMMON_TOPIC)) for _, terms, _ in left for term in terms}
    taken = Counter[str]()

    def tell(terms: Iterable[str]) -> None:
        for term in terms:
            weights[term] = weights.get(term, 0) * _TOLD_ONCE

    for text in told:
        tell(terms_of(text))
    while left:
        best, terms, _ = max(left, key=lambda each: each[2] * sum(map(weights.__getitem__, each[1])))
        yield best
        tell(terms)
        taken[best.ref] += 1
        left = [each for each in left if each[0] is not best and taken[each[0].ref] < _MOST_OF_A_MESSAGE]


def _says_something(text: str) -> bool:
    if not text or len(text) > _LONGEST or text.endswith(("?", ":")) or (text.startswith("`") and text.endswith("`")):
        return False
    if CODE in text or "«quoted" in text or is_narration(text) or looks_like_code(text):
        return False
    return not (len(text) < 100 and re.search(_REPORTS_A_CHECK, text.lower()))
