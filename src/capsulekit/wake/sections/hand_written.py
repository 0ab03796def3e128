"""Hand-written text, inline or from a file, as a block."""

import re
from collections.abc import Mapping
from textwrap import dedent

from capsulekit.config.context import Context
from capsulekit.config.schema import Section
from capsulekit.errors import BadInput
from capsulekit.sources import Scope
from capsulekit.sources.approvals import NOT_APPROVED, is_withheld
from capsulekit.system.files import read_handwritten
from capsulekit.text.lines import one_line
from capsulekit.text.redact import redact
from capsulekit.wake.blocks import Block, Item, Tier, tier_of, unknown_block

LIST_MARKER = r"(?:[-*+•]|\d{1,3}[.)])\s"


def text_of(context: Context, section: Section) -> str:
    if section.file is None:
        return dedent(section.text or "")
    if is_withheld(context, section):
        raise BadInput(NOT_APPROVED)
    # The section has a title already.
    return re.sub(r"\A\s*# .*\n(?=\s*\S)", "", read_handwritten(context.path(section.file)))


def split_items(text: str) -> list[str]:
    """One item a line, except that a list item keeps its wrapped and nested lines, and a code block stays whole."""
    items: list[list[str]] = []
    fenced = in_list_item = False
    for line in map(str.rstrip, text.splitlines()):
        starts_block = bool(re.match(rf"{LIST_MARKER}|#|\||```", line))
        if not line:
            in_list_item = False
        elif items and (fenced or line[0].isspace() or (in_list_item and not starts_block)):
            items[-1].append(line)
        else:
            items.append([line])
            in_list_item = bool(re.match(LIST_MARKER, line))
        fenced ^= line.lstrip().startswith("```") and line.count("```") == 1
    return ["\n".join(lines) for lines in items]


def section_block(context: Context, section: Section, values: Mapping[str, str], part: str = "capsule") -> Block:
    tier = tier_of(section.role) if part == "capsule" else Tier.REST
    title = one_line(section.title, 200)
    try:
        text = text_of(context, section)
    except BadInput as error:
        block = unknown_block(title, part, tier, one_line(str(error), 300))
    else:
        filled = re.sub(r"\{(\w+)\}", lambda field: values.get(field[1], field[0]), redact(text))
        items = [Item(item, tier) for item in split_items(filled)]
        listed = items[: section.limit]
        block = Block(title, part, tier, listed, unlisted=len(items) - len(listed), is_hand_written=True)
    block.role = section.role
    block.scope = Scope([section.file], "its text") if section.file else None
    return block
