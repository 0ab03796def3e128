"""One sentence may state several facts. This tells the part that states a given one from the rest."""

import re

from capsulekit.text.likeness import ALIKE, likeness
from capsulekit.text.prose import sentences
from capsulekit.text.terms import terms_in

_JOINT = (
    r"; |；|，|, (?:and|but) |, (?=with )| (?:and|but) (?=(?:my|our|his|her|their|the|I|we|he|she|they)\b(?: \S+){2})"
)
_SPEAKER = r"[^\W\d_][\w .'-]{0,24}: "
_OF_THE_BEST = 0.7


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
