"""The ledger's part of wake: actions in doubt, then running ones, then the latest done."""

from capsulekit.config.context import Context
from capsulekit.ledger.listing import attempt_of, by_state
from capsulekit.sources import Scope
from capsulekit.store.actions import ActionRow
from capsulekit.system.clock import ago
from capsulekit.text.lines import bullet, clip, count, flatten
from capsulekit.wake.blocks import UNLIMITED, Block, Item, Tier

_DOUBTS_ASSURED = 5
_LISTED = {"in_doubt": 30, "running": 10, "done": 10}
TITLES = {"in_doubt": "Actions in doubt", "running": "Actions running", "done": "Actions done"}


def action_blocks(context: Context, *, full: bool) -> list[Block]:
    found, now = by_state(context, UNLIMITED if full else max(_LISTED.values())), context.db.now()
    blocks = []
    for state, title in TITLES.items():
        rows, total = found[state]
        rows = rows if full else rows[: _LISTED[state]]
        tiers = [Tier.DOUBT if state == "in_doubt" and n < _DOUBTS_ASSURED else Tier.REST for n in range(len(rows))]
        if rows:
            items = [Item(_line(row, now, full=full), tier) for row, tier in zip(rows, tiers, strict=True)]
            summary = _doubt_summary(context, total) if state == "in_doubt" else ""
            block = Block(title, "actions", tiers[0], items, summary, unlisted=total - len(rows))
            block.scope = Scope([f"ledger:{state}"], "the latest", _LISTED[state])
            block.rest = "ledger", "list", "--state", state
            blocks.append(block)
    return blocks


def _doubt_summary(context: Context, total: int) -> str:
    return (
        f"{count(total, 'action')} in doubt: do not repeat. Find out what happened, "
        f"then `{context.command('ledger')} done|release KEY --attempt ID`."
    )


def _line(row: ActionRow, now: float, *, full: bool) -> str:
    detail = flatten(row.detail) if full else clip(flatten(row.detail), 60)
    attempt = f", attempt {attempt_of(row.token)}" if row.state == "in_doubt" else ""
    return bullet(f"{row.key} [{row.agent}, {ago(row.changed_at, now)}{attempt}]" + (f" {detail}" if detail else ""))
