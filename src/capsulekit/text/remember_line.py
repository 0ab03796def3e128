"""The line by which an agent writes a memory: `Remember (lesson): TEXT`."""

import re
from bisect import bisect
from collections.abc import Iterator
from os.path import commonprefix
from typing import NamedTuple

from capsulekit.text.quotes import quoted_spans

_LINE = (
    r"(?i) {0,3}(?:(?:[-*+•]|\d{1,2}[.)]|#{1,6})\s+)?(?:[^\x00-\u24ff\w]{1,3}\s?)?[*_]{0,3}remember[*_]{0,3}\s{0,3}"
    r"(?:[(（\[]((?:[^()（）\[\]]|[(\[]+[^()\[\]]*[)\]]+){0,2000})[)）\]])?[*_]{0,3}\s?[:：][*_]{0,3}\s*(\S.*)"
)
_START_OF_A_LINE = r"(?i)[\W\d_]*+(?:r?e?m?e?m?b?e?r?$|remember[*_\s]*(?:[(（\[:：]|$))"
_CLOSING_FENCES = '\n```\n~~~\n"""'  # a line in an open fence turns out to be code only when that closes
_ID = r"[0-9a-f][0-9a-f-]{7,35}|note \d{1,15}"
_REPLACES = rf"(?i)[,; ]*[(\[]?(?:replaces|replacing|supersedes)(?::? |=)(?:memory )?[`#\[]?({_ID})`?[)\]]?\.?"
_OPTION = r"(?i)(?:^|[,;，；、|]) ?(key|when|on)(?: ?[:=]| )"
_EMPHASIS = r"(`[^`]*`|/\*\*?|\*\*?/)|\*\*|(?<=\W)[*_]{1,3}$|(?<=\w)\*{1,3}$"  # code and path patterns have none


class RememberLine(NamedTuple):
    kind: str  # the word in brackets, in lower case
    text: str
    replaces: str | None
    key: str | None = None
    cue: str | None = None
    day: str | None = None


class StreamedReply:
    """Takes the Remember lines out of a reply that comes in pieces. A line that may become one is held back."""

    def __init__(self) -> None:
        self.text = ""  # as the model wrote it, for `add`
        self._shown = self._read = 0

    def feed(self, piece: str | None) -> str:
        """Returns what may be shown now."""
        self.text += piece or ""  # the last chunk of a stream has none
        if len(self.text) - self._read < self._read // 200:  # to read all again at each piece takes quadratic time
            return ""
        self._read = len(self.text)
        whole_lines, _, last = self.text.rpartition("\n")
        settled = whole_lines if re.match(_START_OF_A_LINE, last) else self.text
        as_it_is, once_closed = map(without_remember_lines, (settled, settled + _CLOSING_FENCES))
        return self._new_in(commonprefix([as_it_is, once_closed]))  # noqa: RUF071 - by characters is meant

    def end(self) -> str:
        """Returns the rest."""
        return self._new_in(without_remember_lines(self.text))

    def _new_in(self, certain: str) -> str:
        new = certain[self._shown :]
        self._shown += len(new)
        return new


def is_remember_line(line: str) -> bool:
    return bool(re.match(_LINE, line))


def remember_lines_in(reply: str) -> Iterator[RememberLine]:
    return (_parsed(found[1] or "", found[2]) for _, found in _lines(reply) if found)


def without_remember_lines(reply: str) -> str:
    return "\n".join(line for line, found in _lines(reply) if not found).strip()


def _lines(reply: str) -> Iterator[tuple[str, re.Match[str] | None]]:
    """Only its own count: none that it quotes, or shows as code."""
    edges, start = [edge for span in quoted_spans(reply, by_user=False) for edge in (span.start, span.end)], 0
    for line in reply.split("\n"):
        may_be_one = "remember" in line.lower() and bisect(edges, start) % 2 == 0
        yield line, re.match(_LINE, line.rstrip()) if may_be_one else None
        start += len(line) + 1


def _parsed(kind: str, text: str) -> RememberLine:
    text = re.sub(_EMPHASIS, r"\1", text)
    kind = re.sub(r"(?i)^(?!key|when|on)(\w+)\W+(?=(?:key|when|on)\b)", r"\1, ", " ".join(kind.split()))  # its comma
    trailing = re.search(f"{_REPLACES}$", text[-80:])
    replaces = re.search(_REPLACES, kind) or trailing
    text = text.removesuffix(trailing[0]) if trailing else text
    first, *options = re.split(_OPTION, re.sub(_REPLACES, "", kind))
    given = {name.lower(): value.strip(" ,;`'\"“”") for name, value in zip(options[::2], options[1::2], strict=True)}
    key, cue, day = map(given.get, ("key", "when", "on"))
    return RememberLine(first.strip(" ,;*`").lower(), text.strip(), replaces and replaces[1].lower(), key, cue, day)
