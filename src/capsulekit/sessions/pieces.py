"""A message as the pieces that can be left out without changing the sense of the rest: sentences, and whole lists."""

import re
from collections.abc import Iterator
from itertools import groupby, islice
from typing import NamedTuple

from capsulekit.text.lines import flatten
from capsulekit.text.prose import sentences

CODE = "[code]"
_LEANING = r"(?:this|that|these|those|it|they|so|but|however|also|then|instead|otherwise|or|and|after|same)\b"
_SAYS_NOTHING = r"(?i)(?:summary|changes|what|implementation)(?: of| summary| made| changes| changed| i did| was done)*"
_ITEM = r"(?:[-*•]|(\d{1,2})[.)]) +"


class Piece(NamedTuple):
    text: str  # on one line
    heading: str  # that it stands under
    paragraph: int
    opens: bool = False  # it is the first under that heading

    @property
    def leans(self) -> bool:
        """It needs the piece before it."""
        return not self.opens and bool(re.match(_LEANING, self.text[:20].lower()))


class _Line(NamedTuple):
    shape: str  # heading, text, item, row, code or blank
    text: str = ""
    level: int = 0  # of a heading


def pieces_of(markdown: str, longest_code: int = 100) -> list[Piece]:
    """A sentence that leads in to a list, a table or code is one piece with it."""
    pieces: list[Piece] = []
    headings: list[_Line] = []
    leads_in, opens = False, True
    for number, block in enumerate(_blocks(markdown, longest_code)):
        if block.shape == "heading":
            headings = [*(above for above in headings if above.level < block.level), block]
            leads_in, opens = False, True
            continue
        texts = sentences(block.text) if block.shape == "text" else [block.text]
        if leads_in and (block.shape != "text" or pieces[-1].text.endswith(":")):
            pieces[-1] = pieces[-1]._replace(text=f"{pieces[-1].text.rstrip(':')}: {texts.pop(0)}")
        heading = ", ".join(each.text for each in headings[-2:] if not re.fullmatch(_SAYS_NOTHING, each.text))
        pieces += [Piece(text, heading, number, opens and not place) for place, text in enumerate(texts)]
        opens = False
        leads_in = block.shape == "text" and not block.text.endswith((".", "!", "?", "。"))
    return pieces


def title_of(markdown: str) -> str:
    """Its first heading, if it has several, as a plan or another document has."""
    headings = list(islice((line.text for line in _lines(markdown, 0) if line.shape == "heading"), 2))
    return headings[0] if len(headings) > 1 else ""


def _blocks(markdown: str, longest_code: int) -> Iterator[_Line]:
    """Each list and each table on one line. Blank lines and code do not end a list."""
    items: list[str] = []
    for shape, run in groupby(_lines(markdown, longest_code), key=lambda line: line.shape):
        lines = list(run)
        if shape == "item" or (items and shape in ("blank", "code")):
            items += [line.text for line in lines if line.text]
            continue
        if items:
            yield _Line("item", " ".join(items))
            items = []
        if shape == "row":
            yield _Line(shape, " ".join(line.text for line in lines))
        elif shape == "text":
            yield from _unwrapped(lines)
        elif shape != "blank":
            yield from lines
    if items:
        yield _Line("item", " ".join(items))


def _unwrapped(lines: list[_Line]) -> Iterator[_Line]:
    """A line that starts in lower case goes on with the sentence of the line before."""
    parts = [lines[0].text]
    for line in lines[1:]:
        if not line.text[0].islower():
            yield _Line("text", " ".join(parts))
            parts = []
        parts.append(line.text)
    yield _Line("text", " ".join(parts))


def _lines(markdown: str, longest_code: int) -> Iterator[_Line]:
    lines, is_in_list = iter(markdown.splitlines()), False
    for written in lines:
        if written.lstrip().startswith("```") and written.count("```") == 1:
            code = flatten(" ".join(_up_to_fence(lines)))
            yield _Line("code", f"`{code}`" if 0 < len(code) <= longest_code else CODE)
            continue
        line = _shaped(written.strip())
        if line.shape == "text" and is_in_list and written.startswith((" ", "\t")):
            line = line._replace(shape="item")
        if line.shape != "blank":
            is_in_list = line.shape == "item"
        if line.shape != "blank" or not written.startswith("|"):  # the rule below a table's head does not end it
            yield line


def _up_to_fence(lines: Iterator[str]) -> Iterator[str]:
    for line in lines:
        if line.lstrip().startswith("```"):
            return
        yield line


def _shaped(line: str) -> _Line:
    if not any(map(str.isalnum, text := _plain(line))):
        return _Line("blank")
    if marks := re.match(r"#{1,6} ", text):
        return _Line("heading", _title(text[marks.end() :]), marks.end())
    if line.startswith("**") and line.rstrip(":").endswith("**") and line.count("**") == 2 and text[-1] not in ".?!":
        return _Line("heading", _title(text), 9)
    if re.match(r"\*\*\d{1,2}\. ", line) and line.endswith(":"):
        return _Line("heading", _title(text), 9)
    if item := re.match(_ITEM, text):
        return _Line("item", (f"({item[1]}) " if item[1] else "• ") + text[item.end() :])
    if text.startswith("|") and text.endswith("|"):
        return _Line("row", "• " + " / ".join(filter(None, map(str.strip, text.split("|")))))
    return _Line("text", text)


def _title(text: str) -> str:
    """Without its number, which means nothing away from the others."""
    return re.sub(r"^\d{1,2}\. ", "", text).rstrip(":")


def _plain(line: str) -> str:
    if "**" in line:
        line = re.sub(r"(?<![\w/*])\*\*(?![\s/])([^*]{1,300}+)\*\*", r"\1", line)
    return flatten(line)
