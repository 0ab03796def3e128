"""What each view shows. None of them counts as a wake, an audit or a use of a memory."""

import re
from collections.abc import Mapping
from typing import Any

from capsulekit.errors import BadInput
from capsulekit.ledger.listing import STATES
from capsulekit.system.clock import ago
from capsulekit.text.lines import size
from capsulekit.wake.deliveries import Delivery
from capsulekit.web import charts
from capsulekit.workspace import InternalWorkspace

PAGE = 50

Query = Mapping[str, str]
Values = dict[str, Any]


def wake(workspace: InternalWorkspace, _: Query) -> Values:
    preview, budget = workspace.preview(), workspace.config.budget
    parts, last = preview.sections, preview.last
    return {
        "text": preview.text,
        "used": size(preview.text),
        "lines": preview.capsule_lines,
        "budget": budget,
        "bar": charts.bar([(each.block.title, int(each.cost.bytes)) for each in parts if each.is_open], budget.bytes),
        "cut": [each for each in parts if len(each.chosen) < each.block.total or not each.is_open],
        "failed": [each.block for each in parts if each.block.failure],
        "last": last and f"loop {last.loop}, {ago(last.woken_at, workspace.now())}",
        "changes": _changes(preview.last_deliveries, preview.deliveries) if last else {},
    }


def shadow(workspace: InternalWorkspace, _: Query) -> Values:
    found = workspace.unrecorded_shadow()
    return {"shadow": found, "regions": charts.regions(found.items)}


def actions(workspace: InternalWorkspace, query: Query) -> Values:
    prefix, most = query.get("prefix", ""), _number(query, "most") or PAGE
    groups = {}
    for state in STATES:
        ledger = workspace.actions(state, prefix=prefix, limit=most)
        groups[state] = [workspace.action(action.key) for action in ledger.actions], ledger.total
    return {"groups": groups, "prefix": prefix, "most": most, "settling": workspace.settling}


def memories(workspace: InternalWorkspace, query: Query) -> Values:
    words, trajectory, skip = query.get("q", "").strip(), query.get("trajectory", ""), _number(query, "skip")
    values: Values = {"q": words, "trajectory": trajectory, "skip": skip, "page": PAGE}
    if words:
        return values | {"found": workspace.recall(words, limit=20, record=False)}
    everything = workspace.memory_timeline()
    chosen = [memory_id for memory_id, its_trajectory, _ in everything if trajectory in ("", its_trajectory)]
    listed = workspace.memories_with_ids(chosen[skip : skip + PAGE])
    return values | {"timeline": charts.timeline(everything), "memories": listed, "total": len(chosen)}


def line(workspace: InternalWorkspace, query: Query) -> Values:
    ref, around = query.get("ref", ""), _number(query, "around") or 5
    return {"passage": workspace.show(ref, around=around), "ref": ref, "around": around}


def agents(workspace: InternalWorkspace, _: Query) -> Values:
    declared, now = set(workspace.config.agent.names), workspace.now()
    return {"agent_rows": workspace.agent_rows(), "declared": declared, "ago": lambda moment: ago(moment, now)}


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
