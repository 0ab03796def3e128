"""Which remarks deserve space first. The weights are set by hand; `benchmarks/handoff.py` measures them."""

import heapq
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct

from capsulekit.handoff.summary import Group
from capsulekit.text.lines import size
from capsulekit.text.prose import content_words

LONGEST_TYPED = 700  # a longer message from the user is mostly pasted
CONCLUSION = 0.5  # for the last message of the agent's turn
_TYPED, _PASTED, _OPENING, _RECENT, _SYMBOLS = 1.6, 0.5, 0.2, 0.4, -0.7
_INSTRUCTION = 0.8, r"never|always|don'?t|do not|must|make sure|from now on|remember|prefer|stop|no|only|instead|not"
_CUES = (
    (0.4, r"because|since|so that|cause[sd]?|due to|which means|that's why|turns out|the reason|otherwise"),
    (
        0.4,
        r"instead|rather than|decided?|chose|no longer|now \w+s|removed|reverted|replaced|switch\w*|keep|should|only",
    ),
    (0.3, r"bug|issue|problem|never|wrong|missing|stale|broken|fail\w*|(?:does|did|is|was|ca)(?:n't| not)|cannot"),
    (0.3, r"still|remaining|not yet|later|to ?do|follow-up|next step|needs?"),
    (-0.7, r"tests? (?:\w+ )?pass\w*|lint\w*|all \d+|committed|pushed|compiles|formatt\w+|added (?:\w+ )?tests?"),
)
_TOLD_ONCE = 0.4  # what is left of a term's weight each time that it is told
_COMMON_TOPIC = 6


class Remark(Struct, array_like=True):
    ref: str
    by_user: bool
    text: str
    worth: float  # the logarithm of a weight
    turn: int  # the number of its message in the session
    terms: str
    is_quoted: bool = False

    @property
    def group(self) -> Group:
        if not self.by_user:
            return Group.FOUND
        return Group.QUOTED if self.is_quoted else Group.ASKED


def weighed(ref: str, text: str, turn: int, *, by_user: bool, is_typed: bool, is_first: bool) -> Remark:
    lowered = text.lower()
    cues = (*_CUES, _INSTRUCTION) if by_user else _CUES
    worth = sum(weight for weight, cue in cues if re.search(rf"\b(?:{cue})\b", lowered))
    if by_user:
        worth += _TYPED if is_typed else _PASTED
    if is_first:
        worth += _OPENING
    worth += _SYMBOLS * min(1, 10 * len(re.findall(r"[{}=<>/\\|_\d]", text)) / len(text))
    return Remark(ref, by_user, text, round(worth, 3), turn, " ".join(terms_of(text)))


def is_instruction(remark: Remark) -> bool:
    return (
        remark.by_user
        and remark.worth >= _TYPED + _INSTRUCTION[0] / 2
        and bool(re.search(rf"\b(?:{_INSTRUCTION[1]})\b", remark.text.lower()))
    )


def terms_of(text: str) -> list[str]:
    """Words cut to a stem, but names left whole."""
    words = content_words(text)
    return list(dict.fromkeys(word[:6] if word.isalpha() and len(word) < 12 else word for word in words))


def by_merit(remarks: Sequence[Remark], topics: Mapping[str, int], told: Iterable[str]) -> Iterator[Remark]:
    """Greedily, the remark that says most for its bytes about what the session dwells on and is not told yet."""
    turns = max((remark.turn for remark in remarks), default=0) + 1
    terms = [remark.terms.split() for remark in remarks]
    weights = {term: math.sqrt(min(topics.get(term, 1), _COMMON_TOPIC)) for each in terms for term in each}
    scales: list[float] = [
        math.exp(each.worth + _RECENT * each.turn / turns) / (size(each.text) + 20) ** 0.8 for each in remarks
    ]

    def tell(said: Iterable[str]) -> None:
        for term in said:
            weights[term] = weights.get(term, 0) * _TOLD_ONCE

    def gain(index: int) -> float:
        return scales[index] * sum(map(weights.__getitem__, terms[index]))

    for text in told:
        tell(terms_of(text))
    queue = [(-gain(index), index) for index in range(len(remarks))]
    heapq.heapify(queue)
    while queue:
        _, index = heapq.heappop(queue)
        if queue and (entry := (-gain(index), index)) > queue[0]:  # gains only fall, so a stale one is an upper bound
            heapq.heappush(queue, entry)
        else:
            tell(terms[index])
            yield remarks[index]
