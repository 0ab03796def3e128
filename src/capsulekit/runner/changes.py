"""For `--if-changed`: whether there is anything that the last good loop had not seen."""

from hashlib import sha256

from capsulekit.config.context import Context
from capsulekit.ledger.listing import ALL, by_state
from capsulekit.sessions.instances import ANY_INSTANCE
from capsulekit.store import loops, notes
from capsulekit.wake.blocks import Block, Tier
from capsulekit.wake.capsule import Capsule
from capsulekit.wake.deliveries import without_ages


def digest_of_the_work(context: Context) -> str:
    """Every source is read with no limit, so that a row which wake would only count is a change too."""
    capsule = Capsule(context, full=True)
    blocks = capsule.blocks({}, context.db.now(), ANY_INSTANCE, with_store=True)
    with context.db.writing():
        capsule.count_failures()
    in_doubt = sorted(row.key for row in by_state(context, ALL, states=("in_doubt",))["in_doubt"][0])
    return sha256(ascii([*filter(None, map(_without_ages, blocks)), in_doubt]).encode()).hexdigest()[:32]


def is_idle(context: Context, digest: str, longest_rest: float | None) -> bool:
    now = context.db.now()
    return any(
        last.went_well
        and last.seen == digest
        and (longest_rest is None or now - last.began_at < longest_rest)
        and not notes.has_news(context.db, context.agent, last.began_at, now)
        for last in loops.latest(context.db, context.agent, 1)
    )


def _without_ages(block: Block) -> list[str]:
    if not block.source:
        lines = [item.text for item in block.items if item.tier == Tier.PRIORITY]
    elif block.failure:
        lines = [block.title, "unknown"]
    else:
        lines = [block.title, block.summary, str(block.total), *(item.text for item in block.items)]
    return list(map(without_ages, lines))
