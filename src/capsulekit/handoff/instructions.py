"""Which of the user's earlier messages still apply: rules, corrections, choices, and what they wanted in detail."""

from typing import NamedTuple

from capsulekit.handoff import requests
from capsulekit.handoff.conclusions import tells_of_a_fault, terms_of
from capsulekit.handoff.documents import is_plan
from capsulekit.handoff.excerpts import LEFT_OUT, users_words
from capsulekit.handoff.pieces import CODE
from capsulekit.text.prose import sentences
from capsulekit.text.quotes import own_words

_ROOM = 450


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
    asks, objects = requests.asks(typed), requests.objects(typed)
    is_rule = requests.lays_down(typed) or (objects and not asks and not requests.is_bare(typed))
    text = f'"{words}"'
    if (outcome.has_edits or not asks) and (meant := requests.option_meant(typed, offer, _ROOM)):
        text += f", which meant: {meant}"
    elif requests.agrees(typed) and typed.count(" ") < 6 and not is_rule:
        if not offer or outcome.has_calls:  # then the agent's report tells what came of it
            return None
        text += f", in answer to: {requests.proposal_in(offer, _ROOM)}"
    elif not (is_rule or (not _has_pasted(words) and _says_more_than_its_errand(typed, outcome))):
        return None
    if outcome.is_answered and not is_rule:
        text += " (done)" if outcome.has_edits else " (answered)" if asks else ""
    return Instruction(ref, text, " ".join(terms_of(typed)), is_rule)


def without_overruled(instructions: list[Instruction], request: str) -> list[Instruction]:
    """A request that takes something back replaces the instructions that are mostly in its words."""
    typed = own_words(request, by_user=True)
    if not requests.takes_back(typed):
        return instructions
    terms = set(terms_of(typed))
    return [each for each in instructions if 2 * len(terms.intersection(each.terms.split())) <= each.terms.count(" ")]


def _has_pasted(words: str) -> bool:
    return any(mark in words for mark in (LEFT_OUT, CODE, "«quoted"))


def _says_more_than_its_errand(typed: str, outcome: Outcome) -> bool:
    if not outcome.is_answered or requests.objects(typed):
        return typed.count(" ") >= 4
    if outcome.has_edits:
        return typed.count(" ") >= 7 and not tells_of_a_fault(typed[:80])  # which is mended by now
    fewest = 7 if outcome.has_calls else 4
    return any(len(each) >= 5 * fewest and not requests.asks(each) for each in sentences(typed))
