"""Whether the agent's rule restates what the user typed. Only then may it be pinned."""

from collections.abc import Iterable

from capsulekit.text.quotes import own_words
from capsulekit.text.senses import senses_of
from capsulekit.text.terms import identifiers_in

_ENOUGH = 0.5  # of the rule's words


def restates(rule: str, messages: Iterable[str]) -> bool:
    """One message has most of its words, in the same sense, and every address, path and number that it names."""
    claimed, named = senses_of(rule), identifiers_in(rule, with_parts=False).keys()
    for message in messages:
        typed = own_words(message[:20_000], by_user=True)
        said = senses_of(typed)
        shared = claimed.keys() & said.keys()
        agreeing = [word for word in shared if claimed[word] & said[word]]
        is_close = agreeing and len(shared) >= _ENOUGH * len(claimed) and 2 * len(agreeing) > len(shared)
        if is_close and named <= identifiers_in(typed, with_parts=True).keys():
            return True
    return False
