"""What the agent concluded: passages that stand alone, whether each still holds, and which deserve space."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from msgspec import Struct

from capsulekit.sessions.excerpts import GAP, agents_words, joined
from capsulekit.sessions.pieces import CODE, Piece
from capsulekit.text.lines import size
from capsulekit.text.prose import content_words, is_narration, looks_like_code, without_filler

_USUAL_LENGTH, _LONGEST, _LONGEST_LIST = 420, 700, 1000
_FEWEST_TERMS = 5
_MOST_OF_A_MESSAGE = 3
_TOLD_ONCE = 0.4  # what is left of a term's weight each time that it is told
_COMMON_TOPIC = 6
_SAME_AGAIN = 0.55
_REASON, _REPORT, _OPENING, _RECENT, _TOOLING = 0.4, 0.3, 0.3, 0.6, 0.2  # weights, set by hand

_OFFERS = r"\b(?:want me|you could|you want|you'd like|if we|we could|(?:i|we)'d|i would)\b"
_WEIGHS_OPTIONS = r"\b(?:options?|alternativ\w+|approach [a-e\d]|pros|cons|trade-?offs?)\b"
_OF_THE_MOMENT = (
    r"\b(?:(?:tests?|lint\w*|build|checks?|all)\b[^.]{0,30}\b(?:pass|clean|green|succe)|committed|pushed|unstaged)"
)
_OF_THE_TOOLING = r"\b(?:tests?|lint\w*|compil\w+|imports?|unused|diagnostics?|i need|i'll|let me)\b"
_PROPOSES = r"\b(?:recommend\w*|hypothes\w+|suggest\w*|propos\w+|candidates?|questionable)\b"
_IS_A_REPLY = r"(?:yes|no)\W+(?:it|that|they|this)\b|that's |\*\w"  # to a question, or a footnote to a table
_IS_A_SCRAP = r"\.\.\.|…|//|(?:[a-z][\w.]*+,? ){1,3}(?::?= |[\w.]++\()"  # the end of a sentence, or unfenced code
_IS_LEFT = r"\b(?:still|remaining|not yet|to ?do|left|needs? to|follow-up)\b"
_IS_A_FAULT = (
    r"\b(?:bugs?|issues?|problems?|wrong|missing|broken|fail\w*|incorrect\w*|never|gaps?|risks?|current(?:ly)?"
    r"|(?:does|do|is|are|ca|wo)(?:n't| not)|cannot|needs?|should|would|fix)\b"
)
_NAMES_A_FAULT = r"\b(?:bugs?|issues?|problems?|fail\w*|suggest\w*|should)\b"
_IS_PAST = r"\b(?:fixed|resolved|was|were|previously|before|now|no longer|added|removed|replaced|changed)\b"
_GIVES_A_REASON = r"\b(?:because|since|so|cause[sd]?|due to|means|turns out|the reason|to avoid|prevents?|ensures?)\b"
_CHOOSES = r"\b(?:instead|rather than|decided?|chose|no longer|now \w+s|only|never|always)\b"
_WORKS_AROUND = r"\b(?:instead|rather than|so (?:i|we|the \w+) (?:use|switch|keep|kept|chose|went))"
_WAS_TRIED = r"\bi (?:tried|hit|had to|couldn't|could not)\b"
_UNDOES = r"\b(?:removed|reverted|deleted|dropped|renamed|replaced|gone)\b"
_LEADS_TO_THE_NEW = r"\b(?:with|to|by|for|as)\b"
# The share of its words that later work has to have to outdate an open problem, a report of work, or a finding.
_OUTDATES_A_PROBLEM, _OUTDATES_A_REPORT, _OUTDATES_A_FINDING = 0.15, 0.62, 0.42


class Conclusion(Struct, array_like=True):
    ref: str
    text: str
    terms: str
    worth: float  # the logarithm of a weight
    turn: int = 0
    edits: int = 0  # how many the thread had made when it was said
    is_open: bool = False  # it tells of a fault, or of something left to do
    reports_work: bool = False


def terms_of(text: str) -> list[str]:
    """Words cut to a stem, but names left whole."""
    words = content_words(text)
    return list(dict.fromkeys(word[:6] if word.isalpha() and len(word) < 12 else word for word in words))


def conclusions_in(ref: str, message: str, turn: int, edits: int, *, reports_work: bool) -> Iterator[Conclusion]:
    """`reports_work` says that the message closes a turn with edits, so a fault that it tells of may be past."""
    for place, run in enumerate(passages(agents_words(message))):
        text = joined(run)
        lowered, terms = f"{run[0].heading} {text}".lower(), terms_of(text)
        is_undecided = re.search(_OFFERS, lowered) or (not reports_work and re.search(_WEIGHS_OPTIONS, lowered[:100]))
        if _stands_alone(text, terms, opens_a_report=reports_work and not place) and not is_undecided:
            worth = worth_of(text) + _REPORT * reports_work + _OPENING / (1 + place)
            is_past = re.search(f"{_WORKS_AROUND}|{_WAS_TRIED}", lowered) or (
                reports_work and re.search(_IS_PAST, lowered)
            )
            is_fault = not is_past and re.search(_NAMES_A_FAULT if reports_work else _IS_A_FAULT, lowered)
            is_guess = not reports_work and re.search(_PROPOSES, lowered[:150])
            is_open = bool(is_fault or is_guess or re.search(_IS_LEFT, lowered[:100]))
            yield Conclusion(ref, text, " ".join(terms), round(worth, 3), turn, edits, is_open, reports_work)


def _stands_alone(text: str, terms: list[str], *, opens_a_report: bool) -> bool:
    """A short remark that names nothing and gives no reason is a verdict on something that it leaves out."""
    if opens_a_report:
        return len(terms) >= _FEWEST_TERMS - 2
    is_specific = "`" in text or re.search(f"{_GIVES_A_REASON}|{_CHOOSES}|{_IS_A_FAULT}", text.lower())
    return len(terms) >= _FEWEST_TERMS * (1 if is_specific else 2)


def worth_of(text: str) -> float:
    lowered = text.lower()
    cues = _REASON * bool(re.search(_GIVES_A_REASON, lowered)) + _REASON * bool(re.search(_CHOOSES, lowered))
    cues -= _TOOLING * min(len(re.findall(_OF_THE_TOOLING, lowered)), 3)
    return cues - 0.7 * min(1, 10 * len(re.findall(r"[{}=<>/\\|\d]", text)) / len(text))


def outlasts_the_moment(said: Conclusion) -> bool:
    """In mid-turn, most of what an agent says is about its next step or its tools' complaints."""
    lowered = said.text.lower()
    is_finding = said.is_open or re.search(f"{_GIVES_A_REASON}|{_CHOOSES}", lowered)
    return bool(is_finding) and not re.search(_OF_THE_TOOLING, lowered)


def tells_of_a_fault(text: str) -> bool:
    return bool(re.search(_IS_A_FAULT, text.lower()))


def undone_in(report: str) -> list[str]:
    """The names in code that a report of work says are gone."""
    lines = (line[:300] for line in report.splitlines() if "`" in line)
    told = (
        each for line in lines for each in re.findall(rf"(?i)(not |n't )?{_UNDOES}([^`.]{{0,20}})`(\w{{4,}})", line)
    )
    named = [name for denied, between, name in told if not (denied or re.search(_LEADS_TO_THE_NEW, between))]
    return [name for name in named[:20] if report.count(name) <= 2]  # one that it dwells on has only moved


def passages(pieces: Sequence[Piece]) -> Iterator[list[Piece]]:
    """Runs of pieces under one heading. None starts with a piece that needs the one before it."""
    run: list[Piece] = []
    follows_chatter = False
    for whole in pieces:
        piece = whole._replace(text=_or_its_lead(without_filler(whole.text)))
        is_kept = _says_something(piece.text)
        room = _LONGEST if piece.leans or (run and run[-1].paragraph == piece.paragraph) else _USUAL_LENGTH
        if run and (piece.opens or not is_kept or len(joined([*run, piece])) > room):
            yield run
            run = []
        if is_kept and (run or follows_chatter or not piece.leans):
            run.append(piece)
        follows_chatter = not piece.text
    if run:
        yield run


def still_holds(said: Conclusion, later_work: Collection[str], *, was_taken_up: bool) -> bool:
    """`later_work` has the terms of a later turn that changed files. `was_taken_up`: that turn was about it anyway."""
    terms = said.terms.split()
    share = sum(term in later_work for term in terms) / len(terms)
    if said.is_open:
        return not was_taken_up and share < _OUTDATES_A_PROBLEM
    return share < (_OUTDATES_A_REPORT if said.reports_work else _OUTDATES_A_FINDING)


def is_said_again(said: Conclusion, later: Iterable[Conclusion]) -> bool:
    """A later passage in mostly its words is its newer form."""
    terms = set(said.terms.split())
    needed = max(_SAME_AGAIN * len(terms), _FEWEST_TERMS + 1)
    return any(each.text == said.text or len(terms.intersection(each.terms.split())) >= needed for each in later)


def best_of(conclusions: Sequence[Conclusion], topics: Mapping[str, int], told: Iterable[str]) -> Iterator[Conclusion]:
    """Greedily, the one that says most for its bytes about what the thread dwells on and is not told yet."""
    turns = max((each.turn for each in conclusions), default=0) + 1
    left = [
        (
            each,
            each.terms.split(),
            math.exp(each.worth + _RECENT * each.turn / turns) / (size(each.text) + 20) ** 0.8,
        )
        for each in conclusions
    ]
    weights = {term: math.sqrt(min(topics.get(term, 1), _COMMON_TOPIC)) for _, terms, _ in left for term in terms}
    taken = Counter[str]()

    def tell(terms: Iterable[str]) -> None:
        for term in terms:
            weights[term] = weights.get(term, 0) * _TOLD_ONCE

    for text in told:
        tell(terms_of(text))
    while left:
        best, terms, _ = max(left, key=lambda each: each[2] * sum(map(weights.__getitem__, each[1])))
        yield best
        tell(terms)
        taken[best.ref] += 1
        left = [each for each in left if each[0] is not best and taken[each[0].ref] < _MOST_OF_A_MESSAGE]


def _or_its_lead(text: str) -> str:
    """Where a list or code cannot be kept, the sentence that leads in to it stays if it says enough by itself."""
    lead = re.split(r": (?:\(1\) |• |\[code\]|`)", text, maxsplit=1)[0]
    stands_alone = lead != text and lead.count(" ") >= 6 and not re.search(r"(?i)\b(?:here|following)\b", lead)
    return f"{lead} {GAP}" if stands_alone and not _says_something(text) else text


def _says_something(text: str) -> bool:
    if not text or len(text) > _LONGEST_LIST or text.endswith(("?", ":", CODE)) or text[0] == text[-1] == "`":
        return False
    if re.match(_IS_A_REPLY, text.lower()) or "«quoted" in text or is_narration(text) or looks_like_code(text):
        return False
    if re.match(_IS_A_SCRAP, text):
        return False
    return not (len(text) < 130 and re.search(_OF_THE_MOMENT, text.lower()))
