"""Whether a new session goes on with the thread that it was given, or begins another."""

import re

from capsulekit.sessions import requests
from capsulekit.sessions.conclusions import terms_of
from capsulekit.sessions.digest import Digest
from capsulekit.text.quotes import own_words

_MOST_CALLS_IF_SLIGHT = 3


def concerns(request: str, earlier: Digest) -> bool:
    """It says "continue" or "yes", or most of its words are those of the earlier goal and where that stood."""
    typed = own_words(request[:5000], by_user=True)
    if requests.only_goes_on(re.split(r"[,.;:!\n]| and ", typed.strip())[0]):
        return True
    if requests.agrees(typed) and requests.is_bare(typed):
        return True
    turn = earlier.turn
    if turn.last_message and requests.option_meant(typed, turn.last_message.text, 100):
        return True
    said = filter(None, (earlier.goal, earlier.plan, turn.request, turn.account, *turn.asides))
    known, terms = set(terms_of(" ".join(each.text[:3000] for each in said))), terms_of(typed)
    shared = len(known.intersection(terms))
    if requests.speaks_of_going_on(typed):
        return shared >= max((len(terms) - 1) / 3, 1)
    return shared >= max(0.7 * len(terms), 3)


def is_one_line(digest: Digest) -> bool:
    """One request, and nothing came of it but an answer."""
    work = digest.work
    has_traces = work.changed or work.tasks.open or any(each.kind != "unknown" for each in work.actions.values())
    return digest.turn.number <= 1 and work.calls <= _MOST_CALLS_IF_SLIGHT and not has_traces
