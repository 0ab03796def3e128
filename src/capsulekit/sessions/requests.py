"""What a user's message does: it goes on, agrees, picks an option, objects, asks, or lays down a rule."""

import re

from capsulekit.sessions.excerpts import abridged, agents_words
from capsulekit.sessions.pieces import pieces_of
from capsulekit.text.prose import content_words, sentences

# The stems of "go on" in some common languages, and the words that keep them company.
_GO_ON = (
    r"contin[uú]\w*|resume|proceed|carry on|keep (?:going|working|at it)|go on|pick (?:\w+ )?up|finish|try again|retry"
    r"|where (?:were we|\w+ (?:left|stopped))|weiter\w*|fortfahren|fortsetzen|s[ie]gue|pross?[ie]gu?\w+|repren\w+"
    r"|ga (?:door|verder)|forts[aäæe]t\w*|kontynuuj|devam|продолж\w+|дальше"
)
_GO_ON_UNSPACED = "继续|繼續|続け|続き|계속"
_COMPANY = frozenset(
    """work working task job left stopped last previous earlier session time rest remaining next step thanks thank
    handoff unfinished started bitte mach machen por favor""".split()  # noqa: SIM905
)
_AGREES = r"(?:yes|yeah|yep|yup|ok(?:ay)?|sure|agreed?|go ahead|do (?:it|that|this)|sounds good|lgtm|please do)\b"
_OBJECTS = (
    r"(?:(?:hm+|oh|ok|wait|actually|sorry)\W+){0,3}"
    r"(?:no+(?! (?:problem|worries))|nope|nah|not? (?:that|this|like)|don'?t|do not|but|wait|stop|revert|undo"
    r"|scrap|never ?mind|that'?s (?:not|wrong)|i (?:don'?t|do not|doubt|disagree)"
    r"|i'?d rather|(?:leave|skip|drop) (?:it|that|this))\b"
)
_ALWAYS = r"\b(?:never|always|must|make sure|from now on|remember|keep in mind|prefere?|avoid|unless)\b"
_LIMITS = r"\b(?:(?<!i )(?<!why )don'?t|do not|only|instead|no need|not needed|without|should(?:n't| not)?|rather)\b"
_WISHES = (
    r"\b(?:i (?:\w+ )?(?:think|feel|want|would|need)|i'd|we (?:want|use|could)|let'?s|the idea|perhaps)\b"
    r"|^(?:keep|use) "
)
_INVITES = r"(?:\w+\W+)?(?:can|could|would) (?:you|we)\b"
# An order starts with its verb, so what follows that is an object. A statement starts with its subject.
_ERRAND = (
    r"(?:(?:and|but|so|ok(?:ay)?|yes|yeah|now|then|also|maybe|first)\W+)*+(?:please|(?:can|could|would) (?:you|we)"
    r"|why don|let'?s (?:\w+ )?\w+ (?:the|a|this|it)"
    r"|(?!don|never|always|keep|use|i |we |it |that|this|the )\w+(?<!s) (?:\w+ )?(?:the|a|an|it|this|that|me|all|to))\b"
)
_TAKES_BACK = r"\b(?:actually|instead|after all|no longer|changed my mind|forget|scratch|rather than)\b"
_ASKS = r"(?:(?:and|but|so|ok|also|question)\W+)?(?:what|why(?! don)|how|where|which|who|is|are|does|did)\b"
_ORDINALS = ("first", "second", "third", "fourth", "fifth")
_OPTION = r"(?:option|approach|alternative|variant|choice|number|plan) #?(\d|[a-e])\b"
_MOST_WORDS_IF_BARE = 3


def only_goes_on(text: str) -> bool:
    """It says "continue", and nothing of its own."""
    if len(text) > 100 or not speaks_of_going_on(text):
        return False
    return _COMPANY.issuperset(
        content_words(re.sub(rf"\b(?:{_GO_ON})\b|\w*(?:{_GO_ON_UNSPACED})\w*", "", text.lower()))
    )


def speaks_of_going_on(text: str) -> bool:
    return bool(re.search(rf"\b(?:{_GO_ON})\b|{_GO_ON_UNSPACED}", text[:60].lower()))


def is_bare(text: str) -> bool:
    """It means little without the message that it answers."""
    return sum(not word.isdecimal() for word in content_words(text[:500])) <= _MOST_WORDS_IF_BARE


def agrees(text: str) -> bool:
    return bool(re.match(_AGREES, text[:40].lower()))


def objects(text: str) -> bool:
    return bool(re.match(_OBJECTS, text[:80].lower()))


def asks(text: str) -> bool:
    said = sentences(" ".join(text[:2000].lower().split()))
    return any(each.endswith(("?", "？")) or re.match(_ASKS, each) for each in said)


def lays_down(text: str) -> bool:
    """A rule, a limit or a preference, which outlasts the task that it came with."""
    said = sentences(" ".join(text[:2000].lower().split()))
    stated = [each for each in said if not asks(each)]
    return any(says_always(each) or (re.search(_LIMITS, each) and not re.match(_INVITES, each)) for each in stated)


def says_always(text: str) -> bool:
    return bool(re.search(_ALWAYS, text[:2000].lower()))


def wishes(text: str) -> bool:
    return bool(re.search(_WISHES, text[:2000].lower()))


def gives_an_errand(text: str) -> bool:
    return bool(re.match(_ERRAND, text[:200].lower()))


def takes_back(text: str) -> bool:
    return objects(text) or bool(re.search(_TAKES_BACK, text[:2000].lower()))


def option_meant(text: str, offer: str, room: int) -> str:
    """The option of `offer` that the text picks by its number or letter, if any."""
    label = _label_in(text[:200].lower())
    if not label:
        return ""
    pieces = agents_words(offer)
    for start in (rf"\w+ {label}\b(?<=[a-z] {label})[:.) ]", rf"\(?{label}[.):] "):
        under = [each for each in pieces if re.search(rf"(?i)(?:^|, ){start}", f"{each.heading} ")]
        named = [line for line in offer.splitlines() if re.match(rf"(?i)[-*# ]*+{start}", line.replace("**", ""))]
        if under:
            return abridged([each for each in under if each.heading == under[-1].heading], room, ending_share=0)
        if named:
            return abridged(pieces_of(named[-1]), room, ending_share=0)
    return ""


def proposal_in(offer: str, room: int) -> str:
    """What a "yes" answers: the end of the message, and its start as far as there is room."""
    return abridged(agents_words(offer), room, ending_share=0.7)


def opening_of(offer: str, room: int) -> str:
    return abridged(agents_words(offer), room, ending_share=0)


def points_back(text: str) -> bool:
    """It says "this" or "that" of something that it does not name."""
    return bool(re.search(r"\b(?:this|that)(?:[,.!]| again| out|$)", text[:40].lower()))


def _label_in(text: str) -> str:
    named = re.search(_OPTION, text) or re.fullmatch(r"(?:[a-z',]{1,8} ){0,4}#?(\d|[b-e])\W{0,2}(?: please)?", text)
    if named:
        return named[1]
    ordinal = re.search(rf"\b({'|'.join(_ORDINALS)}) (?:one|option|approach)\b", text)
    return str(_ORDINALS.index(ordinal[1]) + 1) if ordinal else ""
