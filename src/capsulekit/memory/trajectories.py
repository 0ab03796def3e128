"""Why a statement may matter later, as far as its words tell. The distiller also goes by its meaning."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

Configured = Mapping[str, Sequence[str]]


class Kind(NamedTuple):
    importance: float
    cue: str  # for text in lower case


FALLBACK, MARKED = "fact", 0.75  # the importance of what a user's own trajectory marks
KINDS = {
    "safety concern": Kind(0.85, r"danger(?:ous)?|unsafe|allerg\w+|risk(?:y| of)|data loss|worried|危险|危険|风险"),
    "decision": Kind(0.8, r"decided|decision:|chose|agreed|settled on|(?:went|go|going) with|决定|決定|決め"),
    "personal insight": Kind(0.6, r"i (?:\w+ )?(?:reali[sz]ed?|felt)"),
    "lesson": Kind(0.75, r"lesson|turn(?:s|ed) out|root cause|caused by|next time|原因|教训"),
    "preference": Kind(0.75, r"prefers?|can't stand|from now on|always|(?:^|(?<=[.:,] ))never|喜欢|好き|不要"),
    "commitment": Kind(0.65, r"promised|deadline|is due|截止|締め切り"),
    "technical record": Kind(0.5, r"\d ?(?:[kmg]?(?:hz|w|b|pa|m)|ms|rpm|psi|bar|°[cf]?)|port \d+|v\d+\.\d+"),
    "event": Kind(0.4, r"yesterday|ago|last (?:night|week)"),
    FALLBACK: Kind(0.35, r"(?!)"),
}


def trajectory_of(statement: str, configured: Configured) -> tuple[str, float]:
    """The trajectory and the importance, by words alone.

    A configured set replaces ours, and its first entry takes what fits no other.
    """
    if marked := marked_by_a_word(statement, configured):
        return marked, MARKED
    return as_configured(kind_by_cue(statement.lower()), configured)


def marked_by_a_word(statement: str, configured: Configured) -> str | None:
    lowered = statement.lower().replace("’", "'")
    for name, words in configured.items():
        if any(re.search(rf"(?<![a-z]){re.escape(word.lower())}", lowered) for word in words if word):
            return name
    return None


def kind_by_cue(lowered: str) -> str:
    cued = (name for name, kind in KINDS.items() if re.search(rf"(?<![a-z])(?:{kind.cue})(?![a-z])", lowered))
    return next(cued, FALLBACK)


def as_configured(name: str, configured: Configured) -> tuple[str, float]:
    importance = KINDS[name].importance if name in KINDS else MARKED
    return name if name in configured or not configured else next(iter(configured)), importance


def trajectory_named(name: str, configured: Configured) -> str | None:
    """The trajectory of that name in any letter case, if there is one."""
    return next((each for each in configured or KINDS if each.lower() == name), None)
