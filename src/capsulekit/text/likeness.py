"""The two tests of whether texts say the same: an exact one, and a measure. Neither guesses at sense."""

import re
from hashlib import sha256
from unicodedata import normalize

from capsulekit.text.terms import terms_in

ALIKE = 0.6

_WORD_OR_SIGN = r"-?\d+(?:[.:/-]\d+)*|\w+|!(?=[=\w])|[^\w\s.,;:!'\"`*()“”‘’–—。，、！-]"


def fingerprint(text: str) -> str:
    """Equal for texts that differ only in letter case, spacing and punctuation."""
    plain = re.sub(r"(?<=\d),(?=\d{3})", "", normalize("NFKC", text).casefold())
    return sha256(" ".join(re.findall(_WORD_OR_SIGN, plain) or [plain]).encode()).hexdigest()[:24]


def likeness(statement: str, other: str) -> float:
    """The share of the statement's terms that the other text has too, from 0 to 1."""
    terms = set(terms_in(statement))
    return len(terms.intersection(terms_in(other))) / len(terms) if terms else 0
