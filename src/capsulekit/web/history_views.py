"""The views of the past: memories, sessions and transcripts. None counts as a use of a memory."""

import re
from collections import Counter
from itertools import groupby

from capsulekit.recall.options import MOST_HITS, time_of
from capsulekit.text.prose import sentences
from capsulekit.text.terms import terms_in
from capsulekit.web import charts
from capsulekit.web.visit import PAGE, Query, Values, number
from capsulekit.workspace import Workspace

_HITS, _SHORT_MESSAGE = 20, 600


def memories(workspace: Workspace, query: Query) -> Values:
    asked = {name: query.get(name, "").strip() for name in ("q", "trajectory", "state", "until")}
    skip = number(query, "skip")
    if asked["q"]:
        found = workspace.recall(asked["q"], limit=MOST_HITS, record=False, archived=True)
        return {"asked": asked, "skip": skip, "size": _HITS, "found": found, "most": MOST_HITS}
    entries, state, until = (
        workspace.timeline(),
        asked["state"] or "current",
        time_of(asked["until"] or None, end_of_day=True),
    )
    states = Counter(each.state for each in entries)
    states["pinned"] = sum(bool(each.pinned) and each.state == "current" for each in entries)
    of_state = [each for each in entries if state in (each.state, each.pinned and each.state == "current" and "pinned")]
    of_kind = [each for each in of_state if asked["trajectory"] in ("", each.trajectory)]
    chosen = [each for each in of_kind if until is None or each.dated <= until]
    return {
        "asked": asked,
        "skip": skip,
        "size": PAGE,
        "states": states,
        "trajectories": Counter(each.trajectory for each in of_state).most_common(),
        "periods": charts.periods([each.dated for each in of_kind]),
        "memories": workspace.memories_of(chosen[skip : skip + PAGE]).memories,
        "total": len(chosen),
    }


def memory(workspace: Workspace, query: Query) -> Values:
    first, *others = workspace.history(query.get("id", ""))
    return {"memory": first, "others": others}


def sessions(workspace: Workspace, query: Query) -> Values:
    asked, skip = {name: query.get(name, "").strip() for name in ("branch", "until")}, number(query, "skip")
    found = workspace.sessions(branch=asked["branch"], until=asked["until"] or None, limit=skip + PAGE)
    days = {
        day: [(each, charts.within_its_day(each)) for each in sorted(of_day, key=lambda each: each.branch or "")]
        for day, of_day in groupby(found.sessions[skip:], lambda each: each.ended[:10])
    }
    return {"asked": asked, "skip": skip, "days": days, "total": found.total}


def session(workspace: Workspace, query: Query) -> Values:
    return {"name": query.get("id", ""), "outline": workspace.show(query.get("id", ""))}


def line(workspace: Workspace, query: Query) -> Values:
    """`at` moves the window along the transcript, while `ref` stays the line that is cited."""
    ref, around = query.get("ref", ""), min(number(query, "around") or 5, 999)
    cited = workspace.show(ref, around=0).transcript_ref
    at = query.get("at") or cited
    lines = workspace.show(at or ref, around=around + 1).lines
    places = [place for place, each in enumerate(lines) if each.transcript_ref == at]
    has_earlier, has_later = places[0] > around, len(lines) - 1 - places[-1] > around
    return {
        "lines": lines[has_earlier : len(lines) - has_later],
        "cited": cited,
        "at": at,
        "has_earlier": has_earlier,
        "has_later": has_later,
        "find": query.get("find", ""),
        "split": lambda text: _around_the_match(
            text, query.get("find", ""), query.get("end", ""), number(query, "length")
        ),
    }


def _around_the_match(text: str, opening: str, ending: str, length: int) -> tuple[str, str, str]:
    """A hit is found by its first and last words. A memory has its own, and gets the sentence most like them."""
    if len(text) <= _SHORT_MESSAGE or not opening:
        return ("", text, "") if len(text) <= _SHORT_MESSAGE else ("", "", text)
    starts = (found.start() for found in re.finditer(f"(?={re.escape(opening)})", text))
    if (start := next((at for at in starts if text.endswith(ending, at, at + length)), text.find(opening))) < 0:
        wanted = set(terms_in(opening))
        best = max(sentences(text), key=lambda sentence: len(wanted.intersection(terms_in(sentence))), default="")
        start, length = max(text.find(best), 0), len(best)
    return text[:start], text[start : start + length], text[start + length :]
