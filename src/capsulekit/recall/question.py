"""A query, taken apart: its terms with their weights, its identifiers, and the time that it names."""

import math
import re
from itertools import accumulate
from typing import NamedTuple

from capsulekit.errors import BadInput
from capsulekit.recall.periods import Period, period_in
from capsulekit.store import passages
from capsulekit.store.database import Database
from capsulekit.text.lines import flatten
from capsulekit.text.prose import content_words, is_cjk
from capsulekit.text.redact import redact
from capsulekit.text.terms import identifiers_in, stems, terms_in

LONGEST_QUERY = 4000
_MOST_TERMS = 32
# Question words and particles of Chinese, and the runs of hiragana that do their work in Japanese.
_CJK_GRAMMAR = (
    "为什么|什么时候|什么|怎么样?|在?哪[里儿个]?|多少|我们?|你们?|[的了是吗呢吧谁]|(?<=[\u30a0-\u9fff])[\u3040-\u309f]+"
)
_MOST_POSTINGS, _MOST_IF_NEEDED = 5000, 15_000  # commoner terms still count in the score
_SMALLEST_CORPUS = 50  # in a smaller one, rarity says little


class Question(NamedTuple):
    text: str
    weights: dict[str, float]  # for each term, how rare it is
    found: dict[str, float]  # the same for those that occur at all, the rarest first
    rarest: dict[str, float]  # as many of them as are quick to fetch by; none if all are common
    affordable: dict[str, float]  # some more, for when those find too little
    identifiers: dict[str, str]
    phrase: str  # the terms of what it quotes, or of all of it if it is no question
    period: Period | None
    now: float
    corpus: int  # how many passages there are


def check_query(query: str) -> None:
    if len(query) > LONGEST_QUERY or not query.strip():
        raise BadInput(f"a query needs 1 to {LONGEST_QUERY:,} characters. Ask for one thing, in a sentence.")


def question_of(db: Database, query: str, now: float) -> Question:
    text = flatten(redact(query))
    period = period_in(text, now)
    undated = re.sub(re.escape(period.words), " ", text, flags=re.IGNORECASE) if period else text
    identifiers = dict(list(identifiers_in(undated, with_parts=False).items())[:_MOST_TERMS])
    terms = list(
        dict.fromkeys((*identifiers, *terms_in(undated if undated.isascii() else re.sub(_CJK_GRAMMAR, " ", undated))))
    )[: 4 * _MOST_TERMS]
    total = max(passages.count(db) + passages.count_steps(db), _SMALLEST_CORPUS)
    counts = db.frequencies(terms)
    rarity = {term: _rarity(term, count, total) for term, count in counts.items()}
    found = sorted((term for term in terms if counts[term]), key=lambda term: -rarity[term])[:_MOST_TERMS]
    weights = {term: weight for term, weight in rarity.items() if term in found or not counts[term]}
    postings = dict(zip(found, accumulate(counts[term] for term in found), strict=True))
    return Question(
        text,
        weights,
        {term: rarity[term] for term in found},
        {term: rarity[term] for term in found if postings[term] <= _MOST_POSTINGS},
        {term: rarity[term] for term in found if postings[term] <= _MOST_IF_NEEDED},
        identifiers,
        _phrase(text),
        period,
        now,
        total,
    )


def _phrase(text: str) -> str:
    if quoted := re.search(r'["“`]([^"“”`]{3,300})["”`]', text):
        terms = stems(content_words(quoted[1]))
        return " ".join(terms) if len(terms) > 1 else ""
    terms = stems(content_words(text))
    is_a_question = text.endswith(("?", "？")) or re.match(r"(?i)(?:wh\w+|how|did|do|does|is|are|was|were|can)\b", text)
    return " ".join(terms) if len(terms) > 2 and not is_a_question and text.isascii() else ""


def _rarity(term: str, count: int, total: int) -> float:
    """In Chinese and Japanese one character is less than a word, and a pair found nowhere often spans two words."""
    share = 0.4 if is_cjk(term) and (len(term) == 1 or not count) else 1
    return share * math.log(1 + (max(total - count, 0) + 0.5) / (max(count, 1) + 0.5))
