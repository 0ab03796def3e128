"""While the store cannot be read: what the generated files still say of it, marked as old."""

import re

from capsulekit.boot.blocks import Block, Item, Tier, unknown_block
from capsulekit.context import CAPSULE_FILE, HANDOFF_FILE, Context
from capsulekit.text import one_line

_NOTED = {
    "Last known rules": (r"(?m)^- .* \[note \d+\]$", "rules", Tier.RULES),
    "Last known priority": (r"(?m)^- .* \[set \w+ ago\]$", "state", Tier.PRIORITY),
}


def outage_blocks(context: Context, failure: str) -> list[Block]:
    capsule, handoff = (_text(context, name) for name in (CAPSULE_FILE, HANDOFF_FILE))
    cause = one_line(f"notes and actions cannot be read, so repeat no action on a guess; {failure}", 500)
    head = unknown_block("Handoff", "handoff", Tier.DOUBT, cause)
    if written := re.match(r".*, (.*? UTC)", handoff):
        head.summary += f"\nWhat follows is the last handoff, from {written[1]}. It may be stale."
    noted = [
        Block(title=title, part="capsule", role=role, tier=tier, items=[Item(line, tier) for line in lines])
        for title, (pattern, role, tier) in _NOTED.items()
        if (lines := re.findall(pattern, capsule))
    ]
    return [*noted, head, *map(_stale, handoff.split("\n## ")[1:])]


def _stale(section: str) -> Block:
    title, *lines = section.strip().split("\n")
    tier = Tier.DOUBT if title == "Actions in doubt" else Tier.HANDOFF
    items = [Item(one_line(line, 5000), tier, rank) for rank, line in enumerate(lines)]
    return Block(title=f"Last handoff: {one_line(title, 200)}", part="handoff", tier=tier, items=items)


def _text(context: Context, name: str) -> str:
    path = context.generated(name)
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
