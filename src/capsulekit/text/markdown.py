"""The blocks of a Markdown text. The parser is slow to import, so no hook may load this module."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from markdown_it import MarkdownIt

# Within a line, `__init__` and `2**8` are words and not emphasis. In chats, indented text and tags are seldom code.
_PARSER = MarkdownIt().enable("table").disable(["inline", "code", "html_block", "reference"])
_BOLD = r"(?<![\w/*])\*\*(?![\s/])([^*]{1,300}+)\*\*"


class Block(NamedTuple):
    shape: Literal["heading", "text", "item", "code"]  # a table's row is an item
    text: str
    start: int  # its first line, from 0
    end: int
    level: int = 0  # of a heading


def blocks(markdown: str) -> Iterator[Block]:
    """In order, and without their marks. A heading inside a list or a quotation heads nothing."""
    tokens = _PARSER.parse(markdown)
    lists = 0
    cells: list[Block] = []
    for before, token in zip([None, *tokens], tokens, strict=False):
        start, end = token.map or (0, 0)
        text = re.sub(_BOLD, r"\1", token.content)
        if token.tag == "li":
            lists += token.nesting
        elif token.type == "fence":
            yield Block("code", token.content, start, end)
        elif token.type == "tr_close":
            yield cells[0]._replace(text=" / ".join(cell.text for cell in cells if cell.text))
            cells = []
        elif token.type == "inline" and before:
            if before.tag in ("th", "td"):
                cells.append(Block("item", text, start, end))
            elif before.type == "heading_open" and before.map and before.level == 0:
                yield Block("heading", text, start, before.map[1], int(before.tag[1]))
            else:
                yield Block("item" if lists else "text", text, start, end)
