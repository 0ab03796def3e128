"""The views. Each shows what its verb returns, and none counts as a wake, an audit or a use of a memory."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from capsulekit.clients.catalog import connected_here
from capsulekit.errors import BadInput
from capsulekit.ledger.listing import STATES, settling
from capsulekit.memory.records import Memory
from capsulekit.recall.options import MOST_HITS
from capsulekit.sessions.instances import ANY_INSTANCE, Instance, Start
from capsulekit.text.lines import flatten, size
from capsulekit.text.prose import sentences
from capsulekit.text.terms import terms_in
from capsulekit.wake.cold_boot import of_the_layout
from capsulekit.web.visit import PAGE, Query, Values, number
from capsulekit.workspace import Workspace

_HITS = 20


def status(workspace: Workspace, _: Query) -> Values:
    return {"status": workspace.status(), "declared": workspace.agents()}


def wake(workspace: Workspace, query: Query) -> Values:
    clients = _new_sessions(workspace)
    instance = clients.get(query.get("client", ""), ANY_INSTANCE)
    preview = workspace.preview(instance, approved_only=bool(instance.client))
    return {
        "preview": preview,
        "findings": of_the_layout(workspace.context, preview.layout),
        "waiting": [each for each in workspace.status().problems if each.code == "not_approved"],
        "clients": clients,
        "client": instance.client,
        "used": size(preview.text),
        "budget": workspace.config.budget,
    }


def shadow(workspace: Workspace, _: Query) -> Values:
    return {"shadow": workspace.preview_shadow()}


def actions(workspace: Workspace, query: Query) -> Values:
    prefix, most = query.get("prefix", ""), number(query, "most") or PAGE
    groups = {}
    for state in STATES:
        ledger = workspace.actions(state, prefix=prefix, limit=most)
        groups[state] = [workspace.action(action.key) for action in ledger.actions], ledger.total
    return {"groups": groups, "prefix": prefix, "most": most, "settling": partial(settling, workspace.command)}


def notes(workspace: Workspace, query: Query) -> Values:
    """Those that fade come last, since a loop may write hundreds."""
    found = sorted(workspace.notes(), key=lambda note: (bool(note.fades), -note.id))
    return {"notes": found, "skip": _skip(query, len(found))}


def memories(workspace: Workspace, query: Query) -> Values:
    asked = {name: query.get(name, "").strip() for name in ("q", "trajectory", "state", "until")}
    if asked["q"]:
        hits = workspace.recall(asked["q"], limit=MOST_HITS, record=False, archived=True)
        skip = _skip(query, len(hits.hits), _HITS)
        shown = [each for hit in hits.hits[skip : skip + _HITS] for each in (hit.memory, *hit.other_memories) if each]
        return {"asked": asked, "skip": skip, "size": _HITS, "found": hits, "most": MOST_HITS} | _places(
            workspace, shown
        )
    state = asked["state"]
    found = workspace.memories(
        trajectory=asked["trajectory"],
        pinned=state == "pinned",
        distilled=state != "written",
        state=None if state in ("pinned", "written") else state,
        until=asked["until"] or None,
        limit=number(query, "skip") + PAGE,
    )
    shown = found.memories[(skip := _skip(query, found.total)) :]
    return {"asked": asked, "skip": skip, "memories": shown, "total": found.total} | _places(workspace, shown)


def memory(workspace: Workspace, query: Query) -> Values:
    about, others = workspace.about(query.get("id", "")), workspace.history(query.get("id", ""))[1:]
    return {"about": about, "others": others} | _places(workspace, [about.memory, *about.family])


def confirm(workspace: Workspace, query: Query) -> Values:
    return {"memories": _still_there(workspace, query.getlist("id")), "places": {}}


def sessions(workspace: Workspace, query: Query) -> Values:
    asked, skip = {name: query.get(name, "").strip() for name in ("branch", "until")}, number(query, "skip")
    found = workspace.sessions(branch=asked["branch"], until=asked["until"] or None, limit=skip + PAGE)
    return {"asked": asked, "skip": skip, "found": replace(found, sessions=found.sessions[skip:])}


def session(workspace: Workspace, query: Query) -> Values:
    given = workspace.given(name := query.get("id", ""))
    shown = _still_there(workspace, sorted({memory for each in given for memory in each.memories}))
    by_id = {each.capsule_id: each for each in shown}
    try:
        outline = workspace.show(name)
    except BadInput:
        if not given:
            raise
        outline = None  # its first turn has not ended
    return {"name": name, "outline": outline, "given": given, "memories": by_id, "places": {}}


def line(workspace: Workspace, query: Query) -> Values:
    """`at` moves the window along the transcript, while `ref` stays the line that is cited."""
    ref, around = query.get("ref", ""), min(number(query, "around") or 5, 999)
    cited = workspace.show(ref, around=0).transcript_ref
    at = workspace.show(query.get("at") or ref, around=0).transcript_ref
    lines = workspace.show(at or ref, around=around + 1).lines
    places = [place for place, each in enumerate(lines) if each.transcript_ref == at]
    has_earlier, has_later = places[0] > around, len(lines) - 1 - places[-1] > around
    return {
        "lines": lines[has_earlier : len(lines) - has_later],
        "cited": cited,
        "at": at,
        "has_earlier": has_earlier,
        "has_later": has_later,
        "split": partial(_around_the_match, query.get("find", ""), query.get("q", "")),
    }


def _skip(query: Query, total: int, page: int = PAGE) -> int:
    """An edit may have emptied the last page."""
    return min(number(query, "skip"), max(total - 1, 0) // page * page)


def _new_sessions(workspace: Workspace) -> dict[str, Instance]:
    clients = connected_here(workspace.home)
    return {each.name: Instance("a new session", Start.NEW, each.name, most_bytes=each.most_bytes) for each in clients}


def _places(workspace: Workspace, shown: Sequence[Memory]) -> Values:
    return {"places": workspace.places_in_wake(shown, next(iter(_new_sessions(workspace).values()), ANY_INSTANCE))}


def _still_there(workspace: Workspace, ids: Sequence[str]) -> list[Memory]:
    found = []
    for each in dict.fromkeys(ids):
        with suppress(BadInput):  # it has been erased
            found.append(workspace.history(each)[0])
    return found


def _around_the_match(passage: str, question: str, text: str) -> tuple[str, str, str]:
    """The match is the sentence of the passage that bears most on the question, or else the one most like it."""
    flat, wanted = flatten(passage), [set(terms_in(question)), set(terms_in(passage))]

    def fit(sentence: str) -> tuple[int, ...]:
        shared = [len(terms.intersection(terms_in(sentence))) for terms in wanted]
        return flatten(sentence) in flat and shared[0], shared[1]

    best = max((each for line in text.splitlines() for each in sentences(line)), key=fit, default="")
    return text.partition(best) if passage and best else ("", "", text)
