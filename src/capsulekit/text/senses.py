"""The words of a statement, each with whether it stands negated."""

import re

from capsulekit.text.prose import content_words
from capsulekit.text.terms import stems

_STEM = 4  # letters, which serves most languages
# Words that turn a remark into a rule, and add nothing to it.
_FRAME = frozenset(
    """always never user users want wants prefer prefers preferred use uses using used instead project repo repository
    codebase rule every make sure keep""".split()  # noqa: SIM905
)
_CLAUSE_END = r"[,;:!?\n—–()]|\.(?: |$)| - |\b(?:but|just|so|and)\b"
_NEGATION = (
    r"\b(?:not|never|without|avoid|stop|forget|instead of|rather than|dont|no(?! (?:we|i|it|use|you|that)\b))\b"
    r"|n['’]t\b"
)


def senses_of(text: str) -> dict[str, set[bool]]:
    """Its keys are the starts of the words."""
    senses: dict[str, set[bool]] = {}
    for clause in re.split(_CLAUSE_END, text.lower()):
        for negations, stretch in enumerate(re.split(_NEGATION, clause)):
            for stem in stems([word for word in content_words(stretch) if word not in _FRAME]):
                senses.setdefault(stem[:_STEM], set()).add(negations % 2 == 1)
    return senses
