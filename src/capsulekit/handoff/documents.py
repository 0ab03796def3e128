"""The gist of a long text that is cited whole: a plan, or the summary that a client wrote at a compaction."""

import re
from collections.abc import Sequence

from capsulekit.handoff.conclusions import tells_of_a_fault
from capsulekit.handoff.excerpts import abridged
from capsulekit.handoff.pieces import CODE, Piece, pieces_of, title_of
from capsulekit.text.lines import clip, size

_BEFORE_THE_PLAN = r"(?i)context|background|problem|motivation|current|why|verif|test"
_SECTION = r"(?m)^(?:\d{1,2}\. |#{1,3} )\**([^\n:*]{3,60})[:*]*+[ \t]*+$|^[ \t]*+<(\w{3,30})>"
_LASTS = r"(?i)intent|goal|objective|request|decision|constraint|preference|knowledge|solving"
_IS_NEXT = r"(?i)pending|next|remain|current|state|progress"
_PREAMBLE = r"\A(?:This session is being continued|Another language model started)[^\n]*+"


def plan_gist(text: str, room: int) -> str:
    """Its title, and the first of what it means to do. What it says of the fault is outdated once work begins."""
    title = title_of(text)
    pieces = [each._replace(heading=each.heading.removeprefix(title).lstrip(", ")) for each in pieces_of(text)]
    aims = [
        each
        for each in pieces
        if each.heading
        and CODE not in each.text
        and size(each.text) < room
        and not (re.search(_BEFORE_THE_PLAN, each.heading) and tells_of_a_fault(f"{each.heading} {each.text}"))
    ]
    first = [each for each in aims if each.heading == aims[0].heading]
    gist = abridged(first, room, ending_share=0).removesuffix(" […]")
    return f'"{clip(title, 150)}". {gist}'.strip() if title else abridged(pieces, room, ending_share=0)


def summary_gist(text: str, room: int) -> tuple[list[str], list[str]]:
    """What lasts in a client's summary, and what it says about the next steps."""
    text = re.sub(_PREAMBLE, "", text)
    found = list(re.finditer(_SECTION, text))
    ends = [each.start() for each in found[1:]] + [len(text)]
    sections = {
        (each[1] or each[2]).replace("_", " "): text[each.end() : end] for each, end in zip(found, ends, strict=False)
    }
    lasting, upcoming = (
        [_gist(title, body, room) for title, body in sections.items() if re.search(kind, title)][:2]
        for kind in (_LASTS, _IS_NEXT)
    )
    if not any(lasting):
        lasting = [abridged(_pieces(text), room, ending_share=0)]
    return list(filter(None, lasting)), list(filter(None, upcoming))


def _gist(title: str, body: str, room: int) -> str:
    pieces = _pieces(body)
    fitting = [each for each in pieces if size(each.text) <= room]
    gist = abridged(pieces, room, ending_share=0) if pieces[:1] == fitting[:1] else ""
    return f"{title}: {gist}" if gist else ""


def _pieces(text: str) -> Sequence[Piece]:
    return pieces_of(re.sub(r"</?\w{3,30}>", "", text))
