"""The wording by which a statement shows why it may matter later. Patterns are for text in lower case."""

import re
from collections.abc import Mapping, Sequence

from capsulekit.text.prose import TIME_SAID

FALLBACK = "fact"
# Trajectory: how important such a statement is, and its wording. The first that matches wins.
KINDS = {
    "safety concern": (
        0.85,
        r"danger(?:ous)?|unsafe|hazard\w*|safety(?! (?:net|check|mechanism))|injur\w+|allerg\w+"
        r"|(?:a|the|at|real|serious) risk|risk (?:of|that|is)|risky"
        r"|data loss|vulnerab\w+|(?:nearly|almost) (?:\w+ )?(?:lost|fell|went|hit|swept|died)|overboard|caught fire"
        r"|could (?:have )?(?:\w+ )?(?:kill|hurt|lose|lost|corrupt|leak|fail|break|sink|crash)\w*|危险|危険|风险",
    ),
    "decision": (
        0.8,
        r"(?<!user )decided|decision:|(?:we|i) (?:chose|agreed|settled on|went with|opted|switched)"
        r"|(?:we'll|we will|let's) (?:go with|use|keep)"
        r"|going with|决定|決定|決め",
    ),
    "personal insight": (
        0.6,
        r"i(?:'ve| have)? (?:\w+ )?(?:reali[sz]ed?|came to see|understood)|made me (?:reali[sz]e|see)|about myself"
        r"|i (?:was|felt) (?:\w+ )?(?:afraid|scared|frightened|ashamed)",
    ),
    "lesson": (
        0.75,
        r"lessons?(?: learned)?(?::| is| was)|(?:we|i)(?:'ve| have)? learn(?:ed|t) (?:that|to)|turn(?:s|ed) out"
        r"|root cause|next time"
        r"|(?:was|is|were) caused by|the (?:\w+ )?(?:bug|issue|problem|cause|fix) (?:was|is)|fail(?:s|ed) because|原因"
        r"|教训",
    ),
    "preference": (
        0.75,
        r"(?:i|we) (?:\w+ )?(?:prefer|dislike|hate|can't stand)|(?:i|we)(?:'d| would) rather|my favou?rite|from now on"
        r"|(?:i|we) (?:don't|do not|never) want|we should(?:n't| not| only)"
        r"|(?:^|[:,;-] |please |should |must )(?:always|never)|(?:^|please )(?:don't|do not) (?!worry|forget|know"
        r"|think|give|let|hesitate)\w+|喜欢|好き|不要",
    ),
    "commitment": (
        0.65,
        r"promised?|deadline|is due|(?:will|'ll|must|need to|have to) (?:\w+ ){1,9}(?:by|before|on) (?:\w+day"
        r"|tomorrow|the end)"
        r"|(?:i|we)(?:'m|'re| am| are)? plan(?:ning)? to|截止|締め切り",
    ),
    "technical record": (
        0.5,
        r"\d[\d,.]* ?(?:rpm|knots?|kn|hpa|mb|mbar|bar|psi|volts?|v|amps?|kw|hz|ms|gb|kb|°[cf]?|degrees|litres|liters"
        r"|nm|mm)"
        r"|port \d+|version \d|v\d+\.\d+",
    ),
    "event": (0.4, TIME_SAID),
    FALLBACK: (0.35, r"(?!)"),
}


def trajectory_of(statement: str, configured: Mapping[str, Sequence[str]]) -> tuple[str, float]:
    """The trajectory and the importance.

    A configured set replaces ours, and its first entry takes what fits no other.
    """
    lowered = statement.lower().replace("’", "'")
    for name, words in configured.items():
        if any(re.search(rf"(?<![a-z]){re.escape(word.lower())}", lowered) for word in words if word):
            return name, 0.75
    kind = _kind_by_cue(lowered)
    return named_kind(kind, configured), KINDS[kind][0]


def _kind_by_cue(lowered: str) -> str:
    edge = r"\b" if lowered.isascii() else "(?:(?<![a-z])|(?![a-z]))"
    for kind, (_, cue) in KINDS.items():
        if re.search(rf"{edge}(?:{cue})(?:{edge}|(?<=\W))", lowered):
            return kind
    return FALLBACK


def named_kind(kind: str, configured: Mapping[str, Sequence[str]]) -> str:
    return kind if kind in configured or not configured else next(iter(configured))
