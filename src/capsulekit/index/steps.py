"""The terms by which a tool call or its result is found. What a tool only read or listed would drown the rest."""

import re

from capsulekit.store.messages import MessageRow
from capsulekit.text.terms import identifiers_in, terms_in

FAILURE = ("fail", "error")  # as terms
_MOST_IDENTIFIERS = 40
_OF_A_COMMAND, _OF_AN_OUTPUT = 1000, 300  # characters
_ONLY_LOOKS = (
    r"(?:cd \S+ && )?(?:ls|cat|head|tail|sed -n|find|fd|tree|grep|rg|wc|pwd|which|stat|du"
    r"|git (?:-C \S+ )?(?:diff|status|log|show|branch|ls-\w+|blame))\b"
)


def step_terms(row: MessageRow, call: MessageRow | None) -> list[str]:
    """A result comes with its `call`. A failure is found by the words of both."""
    if row.kind in ("read", "search") or re.match(r"\s*\d+[→\t]", row.text):  # a file's own lines
        return []
    words: list[str] = []
    if row.role == "call" and _does_something(row):
        words = _words(row.text if row.kind == "other" else row.text[:_OF_A_COMMAND])  # that may be a whole document
    elif row.kind == "error":
        words = [*FAILURE, *_words(f"{call.text[:_OF_AN_OUTPUT] if call else ''}\n{row.text}")]
    elif row.kind == "ok" and call and _does_something(call):
        words = _words(row.text[:_OF_AN_OUTPUT])
    return [*words, *list(identifiers_in(row.text, with_parts=False))[:_MOST_IDENTIFIERS]]


def _does_something(call: MessageRow) -> bool:
    is_a_look = re.match(_ONLY_LOOKS, call.text) and not re.search(r"&& git (?:add|commit|push)|<<", call.text)
    return call.kind == "other" or (call.kind == "shell" and not is_a_look)


def _words(text: str) -> list[str]:
    """Each once, since output repeats itself, and without the folders of a path."""
    return list(dict.fromkeys(terms_in(re.sub(r"(?<!\S)(?:[\w.@~-]{0,80}+/){2,}", "", text))))
