"""The views of the present. Each shows what its verb returns, and none counts as a wake or an audit."""

import re
from functools import partial

from capsulekit.clients.catalog import CLIENTS, client_named
from capsulekit.config.user_data import approved_sources_file
from capsulekit.ledger.listing import STATES, settling
from capsulekit.sessions.instances import ANY_INSTANCE, Instance, Start
from capsulekit.text.lines import size
from capsulekit.wake.deliveries import Delivery
from capsulekit.web import charts
from capsulekit.web.visit import PAGE, Query, Values, number
from capsulekit.workspace import Workspace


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
    is_connected = bool(clients) or approved_sources_file(workspace.paths.home).exists()
    instance = (
        Instance("a new session", Start.NEW, client.name, most_bytes=client.most_bytes) if client else ANY_INSTANCE
    )
    preview = workspace.preview(instance, approved_only=is_connected)
    parts, last, budget = preview.sections, preview.last, workspace.config.budget
    drawn = [(each.block.title, int(each.cost.bytes)) for each in parts if each.is_open and not each.block.is_silent]
    return {
        "preview": preview,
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
