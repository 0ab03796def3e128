"""The views. Each shows what its verb returns, and none counts as a wake, an audit or a use of a memory."""

import re
from collections import Counter
from functools import partial
from itertools import groupby

from capsulekit.clients.catalog import CLIENTS, client_named
from capsulekit.ledger.listing import STATES, settling
from capsulekit.recall.options import MOST_HITS, time_of
from capsulekit.sessions.instances import ANY_INSTANCE, Instance, Start
from capsulekit.system.clock import local
from capsulekit.text.lines import size
from capsulekit.text.prose import sentences
from capsulekit.text.terms import terms_in
from capsulekit.wake.cold_boot import of_the_layout
from capsulekit.wake.deliveries import Delivery
from capsulekit.web import charts
from capsulekit.web.visit import PAGE, Query, Values, number
from capsulekit.workspace import Workspace

_HITS, _SHORT_MESSAGE = 20, 600


def status(workspace: Workspace, _: Query) -> Values:
    found = workspace.status()
    plots = {each.agent: charts.loop_bars(each.loops) for each in found.agents}
    return {"status": found, "plots": plots, "declared": workspace.agents()}


def wake(workspace: Workspace, query: Query) -> Values:
    everyone = map(client_named, CLIENTS)
    clients = {
        each.name: each for each in everyone if each.installed_hooks(workspace.home) or each.installed_hooks(None)
    }
    client = clients.get(query.get("client", ""))
    is_connected = bool(clients) or workspace.paths.approved_sources.exists()
    instance = (
        Instance("a new session", Start.NEW, client.name, most_bytes=client.most_bytes) if client else ANY_INSTANCE
    )
    preview = workspace.preview(instance, approved_only=is_connected)
    parts, last, budget = preview.sections, preview.last, workspace.config.budget
    drawn = [(each.block.title, int(each.cost.bytes)) for each in parts if each.is_open and not each.block.is_silent]
    return {
        "preview": preview,
        "findings": of_the_layout(workspace.context, preview.layout),
        "clients": clients,
        "client": client and client.name,
        "unapproved": [section.title for section in workspace.unapproved()] if is_connected else [],
        "used": size(preview.text),
        "budget": budget,
        "bar": charts.bar(drawn, budget.bytes),
        "cut": [each for each in parts if len(each.chosen) < each.block.total or not each.is_open],
        "failed": [each.block for each in parts if each.block.failure],
        "last": last,
        "changes": _changes(preview.last_deliveries, preview.deliveries) if last else {},
    }


def shadow(workspace: Workspace, _: Query) -> Values:
    found = workspace.preview_shadow()
    return {"shadow": found, "regions": charts.regions(found.items), "config_file": workspace.paths.config}


def actions(workspace: Workspace, query: Query) -> Values:
    prefix, most = query.get("prefix", ""), number(query, "most") or PAGE
    groups = {}
    for state in STATES:
        ledger = workspace.actions(state, prefix=prefix, limit=most)
        groups[state] = [workspace.action(action.key) for action in ledger.actions], ledger.total
    return {"groups": groups, "prefix": prefix, "most": most, "settling": partial(settling, workspace.command)}


def notes(workspace: Workspace, query: Query) -> Values:
    """Those that fade come last, since a loop may write hundreds."""
    found, skip = sorted(workspace.notes(), key=lambda note: (bool(note.fades), -note.id)), number(query, "skip")
    return {"notes": found[skip : skip + PAGE], "total": len(found), "skip": skip}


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
        for day, of_day in groupby(found.sessions[skip:], lambda each: local(each.ended)[:10])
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


def _changes(before: list[Delivery], after: list[Delivery]) -> dict[str, list[tuple[str, str]]]:
    """By section: the lines that went, came, or came with bad news. A line that has only aged is no change."""
    old, new = _lines(before), _lines(after)
    changes: dict[str, list[tuple[str, str]]] = {}
    for mark, these, those in (("went", old, new), ("came", new, old)):
        for title, timeless in (key for key in these if key not in those):
            line = these[title, timeless]
            is_bad = mark == "came" and re.search(r"\b(?:UNKNOWN|DOWN|STALE)\b|(?i:in doubt|fault)", f"{title} {line}")
            changes.setdefault(title, []).append(("bad" if is_bad else mark, line))
    return changes


def _lines(deliveries: list[Delivery]) -> dict[tuple[str, str], str]:
    def of(each: Delivery) -> list[str]:
        hidden = each.total - len(each.shown)
        summary = each.summary.splitlines()[each.title == "Handoff" :] if each.has_space else []  # its first line ticks
        return [*summary, *each.shown, *([f"({hidden:,} more)"] if hidden else [])]

    return {(each.title, re.sub(r"\b\d+ ?[a-z]+ ago", "", line)): line for each in deliveries for line in of(each)}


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
