"""The default distiller: picks the statements worth keeping by their wording, with no model."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from capsulekit.memory.trajectories import KINDS, named_kind, trajectory_of
from capsulekit.store.messages import MessageRow
from capsulekit.text.prose import (
    FIRST_PERSON,
    STOP_WORDS,
    TIME_SAID,
    content_words,
    is_narration,
    looks_like_code,
    paragraphs,
    sentences,
    without_filler,
)
from capsulekit.text.quotes import LONGEST_TYPED, own_words
from capsulekit.text.terms import stems

_CHATTY_SHARE = 0.345  # of a conversation's lines, at most, give a memory
_CHATTY_FROM = 9  # lines; a shorter one is judged by its wording alone
_MOST_FROM_A_MESSAGE = {"assistant": 2, "user": 4, "log": 8}
_LONGEST = 420
_NOTABLE = KINDS["technical record"][0]
_SMALL_TALK = frozenset(
    stems(
        """thanks thank hey hi hello wow yeah yep great good nice cool awesome amazing wonderful lovely glad happy sorry
        sure totally definitely absolutely super pretty lot lots thing things stuff something anything everything way
        feel think know hope guess mean make keep see look sound hear talk chat say tell want need help try take give
        come bit kind time day life always never still much people important special hard tough best better big little
        made agree appreciate support love""".split()  # noqa: SIM905
    )
)
_LEANS_BACK = (
    r"(?i)(?:and |but |so )?(?:it|its|this|that|these|those|they|he|she|both|here|there|which|then|otherwise)\b"
)
_OF_THE_MOMENT = (
    r"(?i)\b(?:above|below|as follows|option \w\b|step \d|lines? \d+|you(?:'re| are) right|let me|want me"
    r"|the tests?\b|lint\w*"
    r"|might|maybe|probably|likely|seems?|i think|i see|not sure|now i|wait|actually|hmm+|already)\b"
)
_OF_THE_TASK = r"(?i)\b(?:can|could|would) (?:you|we)\b|\b(?:let's|please|commit|branch|push|tests?|pr)\b|[`_/]|\w\.\w"
_UNSETTLED = (
    r"(?i)\b(?:your?|i'll|i need|i can|we need|we'd|would|could|we can|is working|tests? fail\w*"
    r"|simplest|cleanest|correctly|these|those|this pr)\b"
    r"|^(?:good|yes|no|ok|so|but|now|wait|add|added|change|update|remove|use|check|fix|\w+ing the)\b"
    r"|\bthe (?:first|second|third|two|other) "
)
_OF_THE_SESSION = (  # what only someone who watched the session could follow
    r"(?i)\b(?:my|i just|(?:phase|issue|task|prompt|session|scenario|case|test) #?(?:\d+|[a-d]\b)|looking at"
    r"|(?:this|that) (?:issue|line|session|case|isn't|is not|one|change|fix)|the (?:staged |same )?changes?"
    r"|the (?:new|old|current|existing) (?:code|behaviou?r|flow|approach|logic)|the function|the plan"
    r"|pre-existing|unrelated)\b|\b\d\d:\d\d\b|#\d"
)
_POINTS_ONLY = r"The (?:\w+ )?(?:issue|problem|bug) is (?:in |that (?:\S+ ){0,3}\S+$)"
_NEW_BEHAVIOUR = r"\w (?:now (?:also |only |always )?(?!is\b|has\b|pass)[a-z]+s|no longer) \w"
_PITFALL = r"(?i)(?:n't|\b(?:not|never|only|but|regardless|silently))\b.*(?:, so |, which (?:cause|mean|break)s )"
_DIRECTION = r"(?i)\b(?:we should(?:n't)?|i (?:don't |do not )?want|backwards? compat\w+|should (?:not|only|be))\b"
_VAGUE = (
    r"(?i)^(?:yes|no|ok|okay|yeah|hm+|but|and|so|also)\b|\b(?:this|these|those|here|it's|again|anything"
    r"|just)\b(?! (?:week|month|year))"
)
_MACHINE_MADE = r"[│⎿❯|=\[\]{}]|\.\.\.$|[0-9a-f]{8}|\b(?:INFO|DEBUG|TRACE)\b"
_ABOUT_ONESELF = r"\b(?:my|our|i(?:'ve|'m| \w+ed| am| have| was| got| went| live| work| use))\b"
_MARKS = r"\d+|(?<=\w )\w*[A-Z]\w*|\b(?:not?|never|without)\b|n't"  # numbers, names and negations
_NAME_IN_CODE = r"[a-z][A-Z]|\w_\w|\w\.[a-z]{1,4}\b|\w/\w|\w\(\)"
_REASON = r"(?i)\b(?:because|since|instead of|rather than|so that|which (?:caused|meant|means)|causing|due to)\b"
_PLACE = r"\b(?:in|at|off|near) (?:the )?((?:[A-Z][a-z]+)(?: (?:of )?[A-Z][a-z]+){0,2})\b(?!'s)"
_NOT_A_PLACE = r"(?:Jan|Febr)uary|March|April|May|June|July|August|\w+ber|\w+day|Christmas|Easter"


class Statement(NamedTuple):
    message: MessageRow
    essence: str
    trajectory: str
    importance: float
    facts: Mapping[str, str]


def extract(rows: Sequence[MessageRow], trajectories: Mapping[str, Sequence[str]]) -> list[Statement]:
    """`rows` are consecutive messages of one transcript."""
    found = {row: sorted(_scored(row, trajectories), key=lambda each: -each[0]) for row in rows}
    ranked = sorted((row for row in rows if found[row]), key=lambda row: -_worth_of_line(row, found[row]))
    talk = [row for row in rows if row.role != "log" or row.speaker]
    if len(talk) >= _CHATTY_FROM:
        best_talk = [row for row in ranked if row in talk][: int(len(talk) * _CHATTY_SHARE)]
        ranked = [row for row in ranked if row not in talk] + best_talk
    return _with_repeats_alike(
        [each for row in sorted(ranked) for each in _distinct(found[row])[: _MOST_FROM_A_MESSAGE[row.role]]]
    )


def _distinct(found: list[tuple[float, Statement]]) -> list[Statement]:
    """Without a sentence that a longer statement of the same trajectory holds."""
    statements = [statement for _, statement in found[:20]]
    return [
        each
        for each in statements
        if not any(
            each.essence != other.essence
            and other.essence.startswith(each.essence)
            and each.trajectory == other.trajectory
            for other in statements
        )
    ]


def _with_repeats_alike(statements: list[Statement]) -> list[Statement]:
    """An agent restates its findings in its summaries. Given the first wording, they merge when they are stored."""
    seen: list[tuple[set[str], set[str], str]] = []
    for number, each in enumerate(statements):
        if each.message.role == "assistant":
            words, marks = set(stems(content_words(each.essence))), set(re.findall(_MARKS, each.essence))
            wording = each.essence
            for earlier_words, earlier_marks, earlier_wording in seen:
                if earlier_marks == marks and len(words & earlier_words) > 0.75 * len(words | earlier_words):
                    wording = earlier_wording
                    break
            statements[number] = each._replace(essence=wording)
            seen.append((words, marks, wording))
    return statements


def _worth_of_line(row: MessageRow, found: list[tuple[float, Statement]]) -> float:
    """A line's best statement counts most, and a line that says more is likelier to be asked about."""
    return sum(score / place for place, (score, _) in enumerate(found, 1)) + min(_substance(row.text[:600]), 20) / 2


def _scored(row: MessageRow, trajectories: Mapping[str, Sequence[str]]) -> Iterator[tuple[float, Statement]]:
    by_agent = row.role == "assistant"
    text = own_words(row.text[:20_000], by_user=row.role == "user")
    is_pasted = row.role == "user" and len(text) > LONGEST_TYPED
    for sentence, whole in _candidates(text):
        trajectory, importance = trajectory_of(sentence, trajectories)
        substance = _substance(whole)
        if by_agent or is_pasted:
            if not _is_finding(whole, importance, substance):
                continue
            if importance < _NOTABLE:
                trajectory, importance = named_kind(_kind_of_finding(whole), trajectories), 0.55
        elif not _is_worth_keeping(row, whole, importance, substance):
            continue
        elif importance < _NOTABLE and row.role == "user" and not row.speaker and re.search(_DIRECTION, whole):
            trajectory, importance = named_kind("preference", trajectories), 0.55
        speaker = row.speaker or ("User" if row.role == "user" and not is_pasted else None)
        essence = f"{speaker}: {whole}" if speaker else whole
        lowered = whole.lower()
        score: float = (
            min(substance, 14)
            + 3 * bool(re.search(TIME_SAID, lowered))
            + 2 * len(re.findall(FIRST_PERSON, lowered)[:2])
        )
        score += 12 * max(importance - _NOTABLE, 0) - 2 * bool(re.search(r"\byou", lowered))
        yield (
            score,
            Statement(row, essence, trajectory, min(1, importance + min(substance, 10) / 100), _facts(row, whole)),
        )


def _candidates(text: str) -> Iterator[tuple[str, str]]:
    """Each sentence, and the same made readable alone: one that leans on the sentence before takes that with it."""
    for paragraph in paragraphs(text):
        before = ""
        spoken = re.sub(r"(?:^| )\[[^\[\]]{0,300}\]$", "", paragraph.text)  # a closing aside stands for an attachment
        for said in sentences(spoken) if paragraph.shape in ("text", "item") else ():
            sentence = without_filler(said)
            leans = bool(re.match(_LEANS_BACK, sentence))
            whole = f"{before} {sentence}" if leans else sentence
            is_statement = bool(sentence) and sentence[-1] not in "?？:" and not looks_like_code(sentence)
            if is_statement and len(whole) <= _LONGEST and (before or not leans):
                yield (
                    sentence,
                    whole[0].upper() + whole[1:]
                    if whole.split()[0].islower() and whole.split()[0].isalpha()
                    else whole,
                )
            before = whole if is_statement and not is_narration(sentence) and _substance(sentence) else ""


def _substance(text: str) -> int:
    """Counts the words that are about something. Names and numbers count twice."""
    return len(set(stems(content_words(text))) - _SMALL_TALK) + len(re.findall(r"(?<=[a-z,] )[A-Z][a-z]+|\b\d+", text))


def _is_finding(text: str, importance: float, substance: int) -> bool:
    """An agent says much; kept is only what it found or decided, about something named, and is sure of."""
    if is_narration(text) or re.search(_OF_THE_MOMENT, text) or re.search(_UNSETTLED, text) or substance < 6:
        return False
    if not _is_prose(text) or not text.endswith(".") or re.search(_OF_THE_SESSION, text):
        return False
    is_specific, has_reason = re.search(_NAME_IN_CODE, text), re.search(_REASON, text)
    if importance >= 0.75 and not re.match(_POINTS_ONLY, text):
        return bool(is_specific or re.search(r"(?i)\b(?:decided|chose|caused|root cause|turned out)", text))
    is_telling = has_reason or re.search(_NEW_BEHAVIOUR, text) or re.search(_PITFALL, text)
    return bool(is_specific and is_telling) and substance >= 8


def _kind_of_finding(text: str) -> str:
    if re.search(r"(?i)instead of|rather than", text) and not re.search(r"(?i)\bwas|bug|issue", text):
        return "decision"
    return "technical record" if re.search(_NEW_BEHAVIOUR, text) else "lesson"


def _is_worth_keeping(row: MessageRow, text: str, importance: float, substance: int) -> bool:
    if len(re.findall(r"[^\W\d\x00-\u024f]", text)) > len(text) / 2:  # a script that our cues barely read
        return substance >= (4 if importance >= _NOTABLE else 8)
    is_personal = re.search(_ABOUT_ONESELF, text.lower())
    if row.speaker:  # people talking
        return substance >= (2 if importance >= _NOTABLE else 3 if re.search(FIRST_PERSON, text.lower()) else 5)
    if row.role == "log":
        return substance >= (2 if importance >= _NOTABLE else 5) and not re.search(_MACHINE_MADE, text)
    # A user directing an agent says mostly what matters for a minute, and pastes what machines said.
    plain = re.sub(r"(?i)\bi think (?=we should)", "", text)
    if not _is_prose(text) or re.search(_OF_THE_MOMENT, plain) or re.search(_VAGUE, text):
        return False
    if re.search(_DIRECTION, text) and substance >= 7 and not re.search(r"(?i)whether|right now", text):
        return True
    if importance > _NOTABLE:
        return substance >= 3
    is_sentence = text.endswith((".", "!")) and text[0].isupper() and not re.search(_OF_THE_TASK, text)
    return is_sentence and substance >= 3 and bool(is_personal or (importance == _NOTABLE))


def _is_prose(text: str) -> bool:
    words = text.lower().split()
    plain = sum(word.partition("'")[0].strip(",.:") in STOP_WORDS for word in words)
    return text[0].isalpha() and plain >= len(words) / 6 and not re.search(_MACHINE_MADE, text)


def _facts(row: MessageRow, statement: str) -> dict[str, str]:
    """Only what the text states."""
    facts = {"topic": row.title} if row.title else {}
    place = re.search(_PLACE, statement)
    if (
        place
        and row.role != "assistant"
        and not re.match(_NOT_A_PLACE, place[1])
        and not re.search(_NAME_IN_CODE, statement)
    ):
        facts["location"] = place[1]
    if event := re.search(
        r"\b[Dd]uring (?:the|our|my|a) ((?:[a-z]+ )?[a-z]+)(?=[,.;]| (?:we|i|the|when|and|at|in|on)\b)", statement
    ):
        facts["event"] = event[1]
    labelled = re.findall(r"(?im)(?:^|[.;] )\W*(location|event|topic)\W*: *([^\n.;]{1,80})", row.text[:2000])
    return facts | {name.lower(): value.strip("* ") for name, value in labelled}
