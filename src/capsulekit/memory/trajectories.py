"""Why a statement may matter later. Each trajectory has example sentences, and a few words that mark it."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from capsulekit.text.prose import TIME_SAID

Configured = Mapping[str, Sequence[str]]


class Kind(NamedTuple):
    importance: float
    cue: str  # for text in lower case
    examples: tuple[str, ...]


FALLBACK, MARKED = "fact", 0.75  # the importance of what a user's own trajectory marks
KINDS = {
    "safety concern": Kind(
        0.85,
        r"danger(?:ous)?|unsafe|hazard\w*|injur\w+|allerg\w+|risky|risk of|data loss|vulnerab\w+|nearly|worr(?:y|ied)"
        r"|危险|危険|风险",
        (
            "The ladder slipped and he almost fell; someone could have been badly hurt.",
            "I am worried that the frayed cable will fail under load.",
            "She has a severe reaction to penicillin and must not be given it.",
            "Anyone can read the customers' records without signing in.",
            "There is a smell of gas by the heater, and the alarm does not work.",
        ),
    ),
    "decision": Kind(
        0.8,
        r"decided|decision:|chose|agreed|settled on|went with|go(?:ing)? with|决定|決定|決め",
        (
            "We are going with the second supplier, because the first is too slow.",
            "I have made up my mind to take the job and not to stay.",
            "Change of plan: we drop the rewrite and keep the present design.",
            "We picked a plain table rather than a message broker, to keep things simple.",
            "Cancelling the trip, we will stay at home instead.",
        ),
    ),
    "personal insight": Kind(
        0.6,
        r"i (?:\w+ )?(?:reali[sz]ed?|felt)|about myself",
        (
            "I notice that I say yes to everything so that people will like me.",
            "I felt lonely and ashamed, more than I would admit to anyone.",
            "It dawned on me that I get impatient whenever I am tired.",
            "I have never been as calm and happy as when I work with my hands.",
            "My pride is what stops me from asking for help.",
        ),
    ),
    "lesson": Kind(
        0.75,
        r"lesson|learn(?:ed|t) that|turn(?:s|ed) out|root cause|caused by|next time|原因|教训",
        (
            "The failure came from a stale cache, which is why it only showed after a restart.",
            "The tool silently ignores that option unless it is given first.",
            "That approach does not work, because the lock is released too early.",
            "Next time, start an hour earlier; rushing is what spoiled the batch.",
            "The real cause of the problem was a blocked filter.",
        ),
    ),
    "preference": Kind(
        0.75,
        r"prefer|dislike|can't stand|(?:would|'d) rather|favou?rite|from now on|always|never"
        r"|(?:i|we) use|喜欢|好き|不要",
        (
            "Keep your answers short, I don't like long explanations.",
            "In this project we write the tests first, and don't add dependencies without asking.",
            "I like quiet places and I hate early flights.",
            "Do not offer a discount unless a manager has approved it.",
            "Please call me by my first name, and write rather than phone.",
        ),
    ),
    "commitment": Kind(
        0.65,
        r"promised?|deadline|is due|plan(?:ning)? to|截止|締め切り",
        (
            "I told her that I will send the report by Friday.",
            "We will call you back on Monday with a replacement.",
            "The application has to be in before the end of the month.",
            "I owe him a reply, and said that he would have it next week.",
        ),
    ),
    "technical record": Kind(
        0.5,
        r"\d ?(?:[kmg]?(?:hz|w|b|pa|m)|ms|rpm|psi|bar|volts?|°[cf]?|degrees)|port \d+|version \d|v\d+\.\d+",
        (
            "Temperature 71 degrees, pressure 2.4 bar, flow 18 litres a minute.",
            "The service listens on port 8080 and runs version 3.2 with a limit of 512 MB.",
            "The reading rose to 140 and then dropped to 95 at position 12.5 N 40.1 E.",
            "The function now returns the list sorted, and the setting is stored in the configuration file.",
        ),
    ),
    "event": Kind(
        0.4,
        TIME_SAID,
        (
            "Last weekend we went to my cousin's wedding.",
            "I finished my first race yesterday and came third.",
            "The delivery arrived this morning and the old machine was taken away.",
            "She had her baby in the spring, just after they moved.",
        ),
    ),
    FALLBACK: Kind(
        0.35,
        r"(?!)",
        (
            "I have two children and work as a nurse in a small town.",
            "My brother lives abroad with his wife and their dog.",
            "Our company has three shops, and the account is in my partner's name.",
            "I have been playing the piano since I was a child.",
        ),
    ),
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
