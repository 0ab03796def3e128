"""Whether a prompt names anything, or only steers the conversation."""

import re

from capsulekit.text.prose import content_words

_STEERING = frozenset(
    """yeah yep yup nope sure fine good great nice perfect cool right correct exactly thanks thank thx sorry hi hello
    hey continue proceed ahead keep carry finish next first second last rest option options one two three idea plan way
    try retry fix implement add apply change make give check double look looks see sounds works work worked thing
    things stop wait undo lgtm""".split()  # noqa: SIM905
)
SEARCHED = 2000  # characters of a prompt


def has_a_subject(prompt: str) -> bool:
    if re.fullmatch(r"\s*/[\w:-]+\s*", prompt):  # a slash command alone
        return False
    words = content_words(prompt[:SEARCHED])
    return any(word not in _STEERING and len(word) > (2 if word.isdecimal() else 1) for word in words)
