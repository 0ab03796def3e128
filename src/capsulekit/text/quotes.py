"""Which parts of a message are someone else's words: quoted, fenced or pasted."""

import re
from collections.abc import Iterator
from typing import NamedTuple

LONGEST_TYPED = 1500  # of a longer message, the user typed little more than its first and last paragraphs
_LONGEST_PARAGRAPH = 500

_FENCE = r'[ \t>]*+(```|~~~|""")'
_TAG = r"(?i)[ \t]*+<(\w{0,20}(?:paste|quote|mail|message|document|output|comment|ticket|article|letter)\w{0,20})[ >]"
_MAIL_BEGINS = (
    r"(?i)[-_=* ]*+(?:(?:begin )?forwarded message|original message)\b|On .{6,200} wrote:\s*$"
    r"|\W{0,2}(?:from|von|de):.{0,200}@|\W{0,2}(?:subject|betreff|objet|asunto):"
)
_GREETING = r"(?i)(?:dear|hi|hello|hey|good \w+)\b[^.?!,]{0,40}[,:!]\s*$"
_SPEECH = r"wrote|writes|says|said|reads|replied|asks|asked|sent(?: me| us)?(?: this)?"
_DOCUMENT = r"e-?mail|mail|message|letter|ticket|comments?|review|feedback|reply|post|sms|pasted?|pasting|forwarded"
_OUTPUT = r"errors?|logs?|output|trace(?:back)?|warnings?"
_NOT_THE_USER = r"(?<!\bI )(?<!\bwe )"
_REPORTED = (
    rf"(?i){_NOT_THE_USER}\b(?:{_SPEECH}|(?:this|the following) (?:{_DOCUMENT})[^:.\n]{{0,40}}): ++(?=[^\n]{{20}})"
)
_IN_MARKS = (
    r"\"[^\"]{20,2000}+\"|“[^“”]{20,2000}+”|„[^„“]{20,2000}+“|«[^«»]{20,2000}+»|「[^「」]{8,2000}+」|\"[^\"]{0,19}+\""
)


class Span(NamedTuple):
    start: int
    end: int
    is_code: bool = False


def quoted_spans(text: str, *, by_user: bool) -> list[Span]:
    """In order. An agent marks what it quotes; a user often just pastes it, after a line that announces it."""
    spans = list(_blocks(text, by_user))
    if not by_user:
        return spans
    if len(text) > LONGEST_TYPED:
        spans.append(_middle(text, spans))
    edges = [0, *(edge for span in _merged(spans) for edge in (span.start, span.end)), len(text)]
    own = zip(edges[::2], edges[1::2], strict=True)
    return _merged([*spans, *(span for start, end in own for span in _within_lines(text, start, end))])


def parts(text: str, *, by_user: bool) -> list[tuple[str, bool]]:
    """The text in order, each part with whether it is quoted. Code stays in its fence, as part of what is around it."""
    found, place = [], 0
    for span in quoted_spans(text, by_user=by_user):
        if not span.is_code:
            found += [(text[place : span.start], False), (text[span.start : span.end], True)]
            place = span.end
    return [(part, is_quoted) for part, is_quoted in (*found, (text[place:], False)) if part.strip()]


def own_words(text: str, *, by_user: bool) -> str:
    return "\n\n".join(part for part, is_quoted in parts(text, by_user=by_user) if not is_quoted)


def with_marks(text: str, *, by_user: bool) -> str:
    """Each quotation on one line, within marks that survive when the whole is put on one line too."""
    return "\n".join(marked(part) if is_quoted else part for part, is_quoted in parts(text, by_user=by_user))


def marked(quotation: str) -> str:
    words = re.sub(r"(?m)^[ \t>]++|```|~~~|[«»]", "", quotation).split()
    return f"«quoted: {' '.join(words)}»"


def _blocks(text: str, by_user: bool) -> Iterator[Span]:
    place = 0
    while place < len(text):
        line_end = text.find("\n", place) + 1 or len(text)
        span = _block_at(text, place, line_end, by_user)
        if span:
            yield span
        place = span.end if span else line_end


def _block_at(text: str, start: int, line_end: int, by_user: bool) -> Span | None:
    line = text[start : min(line_end, start + 400)]
    # An agent that leaves a fence open has slipped, and goes on in its own words.
    if (fence := re.match(rf"{_FENCE}(?!.*\1)", line)) and (by_user or text.find(fence[1], line_end) >= 0):
        return Span(start, _end_of_line_with(text, fence[1], line_end), is_code=fence[1] == "```")
    if line.lstrip().startswith(">"):
        return Span(start, line_end)
    if tag := re.match(_TAG, line):
        return Span(start, _end_of_line_with(text, f"</{tag[1]}>", start))
    if not by_user:
        return None
    if re.match(_MAIL_BEGINS, line) or (start and re.match(_GREETING, line)):
        return Span(start, len(text))
    return _announced(text, line, line_end)


def _announced(text: str, line: str, line_end: int) -> Span | None:
    """What follows a line such as "She sent me this:", unless it has marks of its own."""
    following = text[line_end : line_end + 400].lstrip()
    if not line.rstrip().endswith((":", "：")) or not following or re.match(rf"{_FENCE}|[><\"“]", following):
        return None
    last_clause = re.split(r"[.?!] ", line)[-1]
    if re.search(rf"(?i)\b(?:{_OUTPUT})\b", last_clause):
        paragraph = re.compile(r"\S[^\n]*+(?:\n[ \t]*+\S[^\n]*+)*+").search(text, line_end)
        return Span(line_end, paragraph.end()) if paragraph else None
    is_received = re.search(rf"(?i){_NOT_THE_USER}\b(?:{_SPEECH})\b|\b(?:got|received|this|here|from)\b", last_clause)
    is_text = re.search(rf"(?i)\b(?:{_DOCUMENT}|{_SPEECH})\b|\b(?:got|received) this\b", last_clause)
    return Span(line_end, len(text)) if is_received and is_text else None


def _within_lines(text: str, start: int, end: int) -> Iterator[Span]:
    """Reported speech, and quotations of several sentences, each of which would lose the marks."""
    own = text[start:end]
    for found in re.finditer(_IN_MARKS, own):
        is_reported = re.search(
            rf"(?i)\b(?:{_SPEECH}|{_DOCUMENT})\W{{0,3}}$", own[max(found.start() - 30, 0) : found.start()]
        )
        if len(found[0]) > 21 and (is_reported or re.search(r"[.!?] +\w|\n|。.", found[0][:-2])):
            yield Span(start + found.start(), start + found.end())
    for found in re.finditer(rf"{_REPORTED}(?![\"“„«])([^\n]++)", own):
        yield Span(start + found.start(1), start + found.end(1))


def _middle(text: str, marked_spans: list[Span]) -> Span:
    """Of a long message. It is empty if little is left outside the spans that have marks."""
    if len(text) - sum(span.end - span.start for span in marked_spans) <= LONGEST_TYPED:
        return Span(0, 0)
    first_end, last_start = text.find("\n\n"), text.rstrip().rfind("\n\n")
    if first_end < 0:  # one paragraph, as from dictation
        return Span(0, 0)
    return Span(first_end, last_start if len(text) - last_start <= _LONGEST_PARAGRAPH else len(text))


def _end_of_line_with(text: str, closing: str, start: int) -> int:
    found = text.find(closing, start)
    return len(text) if found < 0 else text.find("\n", found) + 1 or len(text)


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for span in sorted(span for span in spans if span.end > span.start):
        if merged and (
            span.start < merged[-1].end or (span.start == merged[-1].end and span.is_code == merged[-1].is_code)
        ):
            merged[-1] = Span(merged[-1].start, max(span.end, merged[-1].end), span.is_code and merged[-1].is_code)
        else:
            merged.append(span)
    return merged
