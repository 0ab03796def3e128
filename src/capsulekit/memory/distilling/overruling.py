"""Which earlier statement a later one takes back. A wrong guess would lose a memory, so it needs plain signs."""

import re
from collections.abc import Collection

from capsulekit.memory.distilling.judging import Judged, likeness
from capsulekit.memory.distilling.paragraphs import OF_THE_AGENT, Paragraph, Voice
from capsulekit.text.senses import senses_of
from capsulekit.text.terms import terms_in

_TAKES_BACK = (
    r"(?i)^(?:\w+, )?(?:actually|no[,.]|correction|on second thought)|\bchanged? (?:of plans?|(?:my|our) minds?)"
    r"|\b(?:after all|instead(?! of)|I was wrong|I misspoke)\b"
)
_POINTS_BACK = r"(?i)\b(?:scratch|scrap|forget|ignore|cancel|revert|undo) (?:that|this|what I said)(?:[,.;:!]|$| [-–—])"
_CONTRASTS = r"(?i)\b(?:instead of|rather than|no longer|any ?more|forget)\b|, not "
_ADDS = r"(?i)\b(?:also|too|as well)\b"
_SAME_SUBJECT, _IF_CONTRADICTED = 0.4, 0.25


def may_take_back(said: Paragraph) -> bool:
    """An agent's "instead" and "actually" mostly explain, so it has to own up."""
    if said.voice in OF_THE_AGENT:
        return bool(re.search(r"(?i)\bI was (?:wrong|mistaken)|^correction\b|\bmy (?:mistake|earlier)", said.text))
    cues = (_TAKES_BACK, _POINTS_BACK, _CONTRASTS)
    return any(re.search(cue, said.text) for cue in cues) and not re.search(_ADDS, said.text)


def after(later: Judged, standing: list[Judged], just_before: Collection[int]) -> list[Judged]:
    """Without the statement that it takes back. It then stands in that one's place, if it says anything itself.

    `just_before` are the ids of the messages that a "scratch that" can mean.
    """
    open_to_it = [each for each in standing if _may_overrule(later.said, each.said)]
    targets = sorted(
        (each for each in open_to_it if _is_taken_back(each, later)), key=lambda each: likeness(each, later)
    )
    if not targets and re.search(_POINTS_BACK, later.said.text):
        targets = [each for each in open_to_it if each.said.row.id in just_before]
    if not targets:
        return standing
    rest = [each for each in standing if each.said not in (targets[-1].said, later.said)]
    return [*rest, later] if len(terms_in(later.said.text)) > 2 else rest


def _may_overrule(later: Paragraph, earlier: Paragraph) -> bool:
    """A user may overrule the agent. Anyone else overrules only themselves."""
    is_own = (later.row.role, later.row.speaker) == (earlier.row.role, earlier.row.speaker)
    return earlier.row.id < later.row.id and (is_own or (later.voice is Voice.USER and earlier.voice in OF_THE_AGENT))


def _is_taken_back(earlier: Judged, later: Judged) -> bool:
    said, now = senses_of(earlier.said.text), senses_of(later.said.text)
    denied = [word for word in said if said[word] == {False} and now.get(word) == {True}]
    if denied and 3 * len(denied) >= sum(senses == {True} for senses in now.values()):
        return likeness(earlier, later) >= _IF_CONTRADICTED
    is_plain = later.said.voice in OF_THE_AGENT or re.search(f"{_TAKES_BACK}|{_POINTS_BACK[4:]}", later.said.text)
    return bool(is_plain) and likeness(earlier, later) >= _SAME_SUBJECT
