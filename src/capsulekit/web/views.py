"""What each view shows. None of them counts as a wake, an audit or a use of a memory."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from capsulekit.errors import BadInput
from capsulekit.ledger import listing
from capsulekit.memory.records import complete, passage_of
from capsulekit.recall.search import recall
from capsulekit.shadow.audit import audit
from capsulekit.store import agents as agent_table
from capsulekit.store import memories as memory_table
from capsulekit.store import wakes
from capsulekit.store.context import Context
from capsulekit.system.clock import ago
from capsulekit.text.lines import size
from capsulekit.wake.deliver import render
from capsulekit.wake.deliveries import Delivery, deliveries_of
from capsulekit.wake.gather import preview
from capsulekit.web import pictures

PAGE = 50

Query = Mapping[str, str]
Values = dict[str, Any]


def wake(context: Context, _: Query) -> Values:
    layout, order, budget = preview(context), context.config.boot.order, context.config.budget
    text = render(layout, order)
    parts = [each for part in order for each in layout.shown if each.block.part == part]
    is_stored = not any(each.block.part == "handoff" and each.block.failure for each in parts)
    last = next(iter(wakes.latest(context.db, context.agent, 1)), None) if is_stored else None
    before = msgspec.json.decode(last.deliveries, type=list[Delivery]) if last else []
    return {
        "text": text,
        "used": size(text),
        "lines": render(layout, ["capsule"]).count("\n"),
        "budget": budget,
        "bar": pictures.bar([(each.block.title, int(each.cost.bytes)) for each in parts if each.is_open], budget.bytes),
        "cut": [each for each in parts if len(each.chosen) < each.block.total or not each.is_open],
        "failed": [each.block for each in parts if each.block.failure],
        "last": last and f"loop {last.loop}, {ago(last.woken_at, context.db.now())}",
        "changes": _changes(before, deliveries_of(layout, order)) if last else {},
    }


def shadow(context: Context, _: Query) -> Values:
    found = audit(context, record=False)
    return {"shadow": found, "regions": pictures.regions(found.items)}


def actions(context: Context, query: Query) -> Values:
    prefix, most = query.get("prefix", ""), _number(query, "most") or PAGE
    groups = {}
    for state in listing.STATES:
        ledger = listing.listing(context, state, prefix, most)
        groups[state] = [listing.with_history(context, action.key) for action in ledger.actions], ledger.total
    return {
        "groups": groups,
        "prefix": prefix,
        "most": most,
        "settling": lambda *step: listing.settling(context, *step),
    }


def memories(context: Context, query: Query) -> Values:
    words, trajectory, skip = query.get("q", "").strip(), query.get("trajectory", ""), _number(query, "skip")
    values: Values = {"q": words, "trajectory": trajectory, "skip": skip, "page": PAGE}
    if words:
        return values | {"found": recall(context, words, 20, None, record=False)}
    everything = memory_table.timeline(context.db, context.agent)
    chosen = [memory_id for memory_id, its_trajectory, _ in everything if trajectory in ("", its_trajectory)]
    rows = memory_table.with_ids(context.db, chosen[skip : skip + PAGE])
    listed = complete(context.db, sorted(rows, key=lambda row: (-row.dated, -row.id)))
    return values | {"timeline": pictures.timeline(everything), "memories": listed, "total": len(chosen)}


def line(context: Context, query: Query) -> Values:
    around = _number(query, "around") or 5
    return {"passage": passage_of(context, query.get("ref", ""), around), "ref": query.get("ref"), "around": around}


def agents(context: Context, _: Query) -> Values:
    declared, now = context.config.agent.names, context.db.now()
    agent_rows = dict.fromkeys(declared, agent_table.AgentRow()) | agent_table.by_name(context.db)
    return {"agent_rows": agent_rows, "declared": set(declared), "ago": lambda moment: ago(moment, now)}


def _changes(before: list[Delivery], after: list[Delivery]) -> dict[str, list[tuple[str, str]]]:
    """By section: the lines that went (del) and came (ins). A line that has only aged is no change."""
    old, new = _lines(before), _lines(after)
    changes: dict[str, list[tuple[str, str]]] = {}
    for mark, these, those in (("del", old, new), ("ins", new, old)):
        for title, timeless in (key for key in these if key not in those):
            changes.setdefault(title, []).append((mark, these[title, timeless]))
    return changes


def _lines(deliveries: list[Delivery]) -> dict[tuple[str, str], str]:
    return {
        (each.title, re.sub(r"\b\d+ ?[a-z]+ ago", "", line)): line
        for each in deliveries
        if each.has_space
        for line in (*each.summary.splitlines(), *each.shown)
    }


def _number(query: Query, name: str) -> int:
    if not re.fullmatch(r"[0-9]{0,7}", given := query.get(name, "")):
        raise BadInput(f"{name} must be a whole number below ten million. Correct the address.")
    return int(given or 0)
