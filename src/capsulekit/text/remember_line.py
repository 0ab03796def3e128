"""The line by which an agent writes a memory: `Remember (lesson): TEXT`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from capsulekit.text.quotes import quoted_spans

_LINE = (
    r"(?i) {0,3}(?:(?:[-*+•]|\d{1,2}[.)]|#{1,6}) +)?(?:[^\x00-\u24ff\w]{1,3} ?)?[*_]{0,3}remember[*_]{0,3} ?"
    r"(?:[(（\[]([^()（）\[\]]{1,80})[)）\]])?[*_]{0,3} ?[:：][*_]{0,3}\s*(\S.*)"
)
_REPLACES = r"(?i)[,; ]*[(\[]?(?:replaces|replacing|supersedes):? (?:memory )?`?([0-9a-f][0-9a-f-]{7,35})`?[)\]]?\.?"


class RememberLine(NamedTuple):
    kind: str  # the word in brackets, in lower case
    text: str
    replaces: str | None


def is_remember_line(line: str) -> bool:
    return bool(re.match(_LINE, line))


def is_rule_line(line: str) -> bool:
    found = re.match(_LINE, line)
    return found is not None and _parsed(found[1] or "", found[2]).kind == "rule"


def remember_lines_in(reply: str) -> Iterator[RememberLine]:
    """Only its own: none that it quotes, or shows as code."""
    spans, start = quoted_spans(reply, by_user=False), 0
    for line in reply.split("\n"):
        found = re.match(_LINE, line.rstrip())
        if found and not any(span.start <= start < span.end for span in spans):
            yield _parsed(found[1] or "", found[2])
        start += len(line) + 1


def _parsed(kind: str, text: str) -> RememberLine:
    text = re.sub(r"(?<=\W)[*_]{1,3}$|(?<=\w)\*{1,3}$", "", text.replace("**", ""))
    trailing = re.search(f"{_REPLACES}$", text[-80:])
    replaces = re.search(_REPLACES, kind) or trailing
    text = text.removesuffix(trailing[0]) if trailing else text
    return RememberLine(
        re.sub(_REPLACES, "", kind).strip(" ,;*`").lower(), text.strip(), replaces and replaces[1].lower()
    )
