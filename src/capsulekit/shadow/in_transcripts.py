"""Outward actions in recent transcripts that no ledger key covers."""

import re
from collections.abc import Iterator, Sequence

from capsulekit.config.context import Context
from capsulekit.config.snippets import table_toml
from capsulekit.ledger.guarded_calls import call_of
from capsulekit.ledger.listing import by_state
from capsulekit.sessions.outward_actions import IN_GIT, OutwardAction, outward_actions
from capsulekit.shadow.coverage import DELIBERATE_PARTS, Sight, shown_text
from capsulekit.shadow.results import ShadowItem
from capsulekit.store import messages
from capsulekit.text.lines import count
from capsulekit.wake.deliveries import Delivery

_CALLS_LOOKED_AT = 3000


def items(context: Context, deliveries: Sequence[Delivery]) -> Iterator[ShadowItem]:
    """An action is covered if it went through `once` or a guard, or if it names what a recent key names."""
    recorded = [row for rows, _ in by_state(context, 1000).values() for row in rows]
    calls = {call.id for call in map(call_of, recorded) if call}
    subjects = {row.key.rpartition(":")[2].lower() for row in recorded}
    uncovered: dict[str, list[tuple[str, str, str]]] = {}
    for call, result in messages.latest_calls(context.db, context.agent, _CALLS_LOOKED_AT):
        words = set(re.findall(r"[\w@.-]{2,}", call.text.lower()))
        if call.call_id in calls or "capsule once" in call.text or subjects & words:
            continue
        for action in outward_actions(call.speaker or "", call.kind or "", call.text, result.text, succeeded=True):
            if action.kind not in IN_GIT:
                uncovered.setdefault(_step_of(action), []).append((call.ref, call.kind or "", action.name))
    said = shown_text(each for each in deliveries if each.part in DELIBERATE_PARTS)
    for step, found in uncovered.items():
        ref, kind, name = found[0]
        why = (
            f"{count(len(found), 'such action')} that no ledger key covers, the latest at {ref}. Nothing stops the "
            "next instance from doing one again."
        )
        label, command = re.split(r"[ /_]", step)[-1], r"\s+".join(map(re.escape, step.split()))
        guard = {"tool": "shell", "match": f"{command}(?P<rest>.*)", "key": f"{label}:{{rest?}}"}
        heading = "[[guard]]  # make the key name what must happen once"
        fix = table_toml(heading, **(guard if kind == "shell" else {"tool": step, "key": f"{label}:{{id}}"}))
        sight: Sight = "partial" if name.lower() in said else "blind"
        yield ShadowItem(f"transcripts:{step}", "blind", sight, why, fix, 0.4 if sight == "partial" else 0.5)


def _step_of(action: OutwardAction) -> str:
    """The command or tool without its arguments."""
    if action.kind == "pull_request":
        return "gh pr create"
    words = re.findall(r"(?<!\S)[a-z_./][\w./-]*", action.name)
    return " ".join(words[:3] if words[:1] == ["gh"] else words[:2]) or action.name
