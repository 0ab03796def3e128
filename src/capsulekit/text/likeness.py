"""Whether texts say the same, by an exact test and by a measure, and which clauses of a text state a given fact."""

import re
from functools import lru_cache
from hashlib import sha256

from capsulekit.text.prose import CJK, sentences
from capsulekit.text.terms import stems, terms_in

ALIKE = 0.6

# Words that two statements may differ in and still say the same.
_PADDING = frozenset("a an the is are am s do does that really very quite just also please".split())  # noqa: SIM905
_FRONTED = r"(?i)((?:above|below|after|before|at|in|on|for|from|when|if|during|since|until|with|without) [^,]+), (.+)"
_TOKEN = rf"[{CJK}]|-?\d+(?:[.:/-]\d+)*|[^\W{CJK}]+|!(?=[=\w])|[^\w\s.,;:!'\"`()“”‘–—。，、！-]"
_JOINT = (
    r"; |；|，|, (?:and|but) |, (?=with )| (?:and|but) (?=(?:my|our|his|her|their|the|I|we|he|she|they)\b(?: \S+){2})"
)
_SPEAKER = r"[^\W\d_][\w .'-]{0,24}: "
_OF_THE_BEST = 0.7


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


def restates(sentence: str, fact: str, share: float) -> bool:
    """Whether it has all the words of the fact, and they make up this share of it. The user may be "I" or "you"."""
    return _terms(fact) - {"user"} <= _terms(sentence) and likeness(sentence, fact) > share


@lru_cache(maxsize=32)
def _terms(text: str) -> frozenset[str]:
    return frozenset(terms_in(text))


def part_about(text: str, fact: str) -> tuple[str, str]:
    """The clauses that share most words with `fact`, and the others. The first is empty if none shares any."""
    speaker = named[0] if (named := re.match(_SPEAKER, text)) else ""
    said = (sentence for line in text.removeprefix(speaker).splitlines() for sentence in sentences(line))
    clauses = [clause.strip() for sentence in said for clause in re.split(_JOINT, sentence) if clause.strip()]
    terms = set(terms_in(fact))
    shares = [len(terms.intersection(terms_in(clause))) for clause in clauses]
    enough = max(_OF_THE_BEST * max(shares, default=0), 1)
    about = [clause for clause, share in zip(clauses, shares, strict=True) if share >= enough]
    return _joined(speaker, about), _joined(speaker, [clause for clause in clauses if clause not in about])


def _joined(speaker: str, clauses: list[str]) -> str:
    closed = (clause if clause[-1] in ".!?。！？" else f"{clause}." for clause in clauses)
    return speaker + " ".join(closed) if clauses else ""


def without_fact(text: str, fact: str) -> str:
    """The text itself if it does not state the fact."""
    about, rest = part_about(text, fact)
    return rest if max(likeness(fact, about), likeness(about, fact)) >= ALIKE else text
