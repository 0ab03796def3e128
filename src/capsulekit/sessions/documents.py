"""The gist of a long text that is cited whole: a plan, or the summary that a client wrote at a compaction."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice

from capsulekit.sessions.conclusions import Conclusion, best_of, passages, tells_of_a_fault, terms_of, worth_of
from capsulekit.sessions.excerpts import GAP, abridged, joined, users_words
from capsulekit.sessions.pieces import CODE, Piece, pieces_of, title_of
from capsulekit.text.lines import clip, size

_SHORTEST_PLAN = 400
_NAMES_A_PLAN = r"(?i)\b(?:plan|spec|specification|design|implement|proposal)\b"
_BEFORE_THE_PLAN = r"(?i)context|background|problem|motivation|current|cause"
_AFTER_THE_PLAN = r"(?i)verif|files"
_SECTION = r"(?m)^(?:\d{1,2}\. |#{1,3} )\**([^\n:*]{3,60})[:*]*+[ \t]*+$|^[ \t]*+<(\w{3,30})>"
_LASTS = r"(?i)intent|goal|objective|request|decision|constraint|preference|knowledge|solving"
_IS_NEXT = r"(?i)pending|next|remain|current|state|progress"
_PREAMBLE = r"\A(?:This session is being continued|Another language model started)[^\n]*+"


def is_plan(request: str) -> bool:
    """A pasted document that is to be worked from."""
    return len(request) > _SHORTEST_PLAN and bool(re.search(_NAMES_A_PLAN, request[:300])) and bool(title_of(request))


def topic_of(request: str) -> str:
    return clip(title_of(request) if is_plan(request) else users_words(request, 160, with_quotations=False), 120)


def request_in_short(request: str, room: int) -> str:
    if is_plan(request):
        return f"{users_words(request.partition('#')[0], 200)} «the plan {topic_of(request)}»".strip()
    return users_words(request, room)


def plan_gist(text: str, room: int) -> str:
    """Its title, and what it means to do. What it says of the fault is set apart, since the work outdates it."""
    title = title_of(text)
    pieces = [
        each._replace(heading=each.heading.removeprefix(title).lstrip(", "), text=_without_its_code(each.text))
        for each in pieces_of(text[max(text.find("#"), 0) :])
    ]
    parts, motives = [], set()
    for place, run in enumerate(islice(passages(pieces), 60)):
        told, heading = joined(run), run[0].heading
        if not re.search(_AFTER_THE_PLAN, heading) and len(told) >= 40:
            parts.append(Conclusion(str(place), told, " ".join(terms_of(told)), worth_of(told) + 2 / (2 + place)))
            motives |= {str(place)} if re.search(_BEFORE_THE_PLAN, heading) and tells_of_a_fault(told) else set()
    topics, chosen, left = Counter(term for part in parts for term in part.terms.split()), [], room
    for part in best_of(parts, topics, ()):
        if size(part.text) <= left:
            chosen.append(part)
            left -= size(part.text) + len(GAP)
    why, what = (
        f" {GAP} ".join(part.text for part in parts if part in chosen and (part.ref in motives) is is_motive)
        for is_motive in (True, False)
    )
    gist = (f'"{clip(title, 150)}".' if title else "", what, why and f"What it set out to change: {why}")
    return " ".join(filter(None, gist)) or abridged(pieces, room)


def _without_its_code(step: str) -> str:
    """A few words, such as "Replace it with", mean nothing without the code that they lead in to."""
    return step.removesuffix(f": {CODE}") if step.count(" ") > 5 else step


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
