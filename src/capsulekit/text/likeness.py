"""The two tests of whether texts say the same: an exact one, and a measure. Neither guesses at sense."""

import re
from functools import lru_cache
from hashlib import sha256

from capsulekit.text.prose import CJK
from capsulekit.text.terms import stems, terms_in

ALIKE = 0.6

# Words that two statements may differ in and still say the same.
_PADDING = frozenset("a an the is are am s do does that really very quite just also please".split())  # noqa: SIM905
_FRONTED = r"(?i)((?:above|below|after|before|at|in|on|for|from|when|if|during|since|until|with|without) [^,]+), (.+)"
_TOKEN = rf"[{CJK}]|-?\d+(?:[.:/-]\d+)*|[^\W{CJK}]+|!(?=[=\w])|[^\w\s.,;:!'\"`()“”‘–—。，、！-]"


def fingerprint(statement: str) -> str:
    """Equal for the same words in the same order, but for padding, endings and a fronted clause.

    It is all that a store keeps of a forgotten memory, so it must not change.
    """
    text = re.sub(r"(?<=\d),(?=\d{3})", "", statement.lower().replace("’", "'").replace("n't", " not"))
    if fronted := re.fullmatch(_FRONTED, text):
        text = f"{fronted[2]} {fronted[1]}"
    # A lone letter in the middle is a name, as in "plan A"; a name keeps its ending, as in "Williams".
    names = {name.lower() for name in re.findall(r"(?<=\w )[A-Z]\w*", statement)}
    kept = [token for token in re.findall(_TOKEN, text) if token not in _PADDING or (token == "a" and token in names)]
    words = [
        word if word in names and word.endswith("s") else stem for word, stem in zip(kept, stems(kept), strict=True)
    ]
    return sha256(" ".join(words or [text]).encode()).hexdigest()[:24]


def is_same(one: str, other: str) -> bool:
    """A fingerprint ignores endings, but a tense changes the fact."""
    tenses = [set(re.findall(r"\b[a-z]{2,}(?:ed|ing)\b", each.lower())) for each in (one, other)]
    return tenses[0] == tenses[1] and fingerprint(one) == fingerprint(other)


def likeness(statement: str, other: str) -> float:
    """The share of the statement's terms that the other text has too, from 0 to 1."""
    terms = _terms(statement)
    return len(terms & _terms(other)) / len(terms) if terms else 0


@lru_cache(maxsize=32)
def _terms(text: str) -> frozenset[str]:
    return frozenset(terms_in(text))
