"""Which of the user's earlier messages still apply: rules, corrections, choices, wishes and facts that they gave."""

import re
from typing import NamedTuple

from capsulekit.sessions import requests
from capsulekit.sessions.conclusions import tells_of_a_fault, terms_of
from capsulekit.sessions.documents import is_plan
from capsulekit.sessions.excerpts import GAP, LEFT_OUT, users_words
from capsulekit.sessions.pieces import CODE
from capsulekit.text.prose import sentences
from capsulekit.text.quotes import own_words

_ROOM, _ROOM_FOR_AN_ERRAND = 450, 260
_FEWEST_WORDS = 5


class Instruction(NamedTuple):
    ref: str
    text: str
    terms: str
    is_rule: bool  # it outlasts the task that it came with


class Outcome(NamedTuple):
    """What came of a request."""

    is_answered: bool
    has_calls: bool
    has_edits: bool


def instruction_in(ref: str, request: str, offer: str, outcome: Outcome) -> Instruction | None:
    """`offer` is the agent's message before it. None for a question, an errand, or a report of a fault."""
    if is_plan(request):
        return None
    words = users_words(request, _ROOM, with_quotations=False)
    typed = own_words(words, by_user=True)
    asks = requests.asks(typed)
    is_rule = requests.lays_down(typed) or (requests.objects(typed) and not asks and not requests.is_bare(typed))
    text = f'"{words}"'
    if (outcome.has_edits or not asks) and (meant := requests.option_meant(typed, offer, _ROOM)):
        text += f", which meant: {meant}"
    elif requests.agrees(typed) and typed.count(" ") < 6 and not is_rule:
        if not (offer and outcome.is_answered) or outcome.has_calls:  # then the agent's report tells what came of it
            return None
        text += f", in answer to: {requests.proposal_in(offer, _ROOM)}"
    elif (requests.is_bare(re.sub(r"«[^»]*»", "", words)) and _has_pasted(words)) or not (
        is_rule or (not _has_pasted(words) and _outlasts_its_turn(typed, outcome))
    ):
        return None
    if outcome.is_answered and outcome.has_edits and not is_rule:
        text += " (done)"
    elif requests.objects(typed):
        text += f", said of: {requests.opening_of(offer, _ROOM // 2)}" if offer and requests.points_back(typed) else ""
    elif outcome.is_answered and requests.gives_an_errand(typed) and not requests.says_always(typed):
        text += " (said of an earlier task)"
    return Instruction(ref, text, " ".join(terms_of(typed)), is_rule)


def errand_in(request: str) -> str:
    """A request in short, if it can be understood without what came before it."""
    words = "" if is_plan(request) else users_words(request, _ROOM_FOR_AN_ERRAND, with_quotations=False)
    is_cut_within = re.search(rf"(?:^|\w ){re.escape(GAP)}", words)
    return "" if is_cut_within or _has_pasted(words) or requests.is_bare(words) else words


def without_overruled(instructions: list[Instruction], request: str) -> list[Instruction]:
    """A request that takes something back replaces the instructions that are mostly in its words."""
    typed = own_words(request, by_user=True)
    if not requests.takes_back(typed):
        return instructions
    terms = set(terms_of(typed))
    return [each for each in instructions if 2 * len(terms.intersection(each.terms.split())) <= each.terms.count(" ")]


def _has_pasted(words: str) -> bool:
    return any(mark in words for mark in (LEFT_OUT, CODE, "«quoted"))


def _outlasts_its_turn(typed: str, outcome: Outcome) -> bool:
    """It has a wish, or a fact that the agent took as given. What sent it off to look was a symptom."""
    stated = [each for each in sentences(typed) if each.count(" ") + 1 >= _FEWEST_WORDS and not requests.asks(each)]
    if any(requests.wishes(each) and not requests.gives_an_errand(each) for each in stated):
        return True
    facts = [each for each in stated if not (requests.gives_an_errand(each) or tells_of_a_fault(each))]
    return bool(facts) and not (outcome.has_calls or requests.asks(typed))
