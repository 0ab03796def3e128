"""Notes that lack a reason, and finished work of which only a note tells."""

from collections.abc import Iterator, Sequence

from capsulekit.config.context import Context
from capsulekit.shadow.coverage import Sight, shown_text
from capsulekit.shadow.in_git import GIT_SECONDS
from capsulekit.shadow.results import ShadowItem
from capsulekit.sources.git import git
from capsulekit.store import notes
from capsulekit.system.worktrees import checkout_of
from capsulekit.text.lines import clip, count, flatten
from capsulekit.wake.deliveries import Delivery


def items(context: Context, deliveries: Sequence[Delivery]) -> Iterator[ShadowItem]:
    db, now = context.db, context.db.now()
    for kind, risk in (("priority", 0.3), ("decision", 0.25), ("mood", 0.12)):
        if bare := [note for note in notes.newest_open(db, context.agent, kind, now, 100)[0] if not note.why]:
            why = (
                f"{count(len(bare), f'{kind} note')} with no reason, such as {clip(flatten(bare[0].text), 80)!r}. "
                "The next instance may overturn it, or keep to it after the reason has gone."
            )
            yield ShadowItem(
                f"notes:{kind} without a reason",
                "blind",
                "blind",
                why,
                f'{context.command("note", kind)} "TEXT" --why "REASON"',
                risk,
            )
    yield from _without_a_commit(context, deliveries)


def _without_a_commit(context: Context, deliveries: Sequence[Delivery]) -> Iterator[ShadowItem]:
    db, now = context.db, context.db.now()
    commits = (
        git(context.paths.project, "log", "--all", "-1", "--format=%ct", timeout=GIT_SECONDS)
        if checkout_of(context.paths.project)
        else ""
    )
    if done := [
        note
        for note in notes.newest_open(db, context.agent, "done", now, 100)[0]
        if note.written_at > int(commits or 0) + 600
    ]:
        said = shown_text(deliveries)
        told = sum(flatten(note.text).lower() in said for note in done)
        sight: Sight = "seen" if told == len(done) else "partial" if told else "blind"
        why = (
            f"{count(len(done), 'piece')} of finished work left no commit, such as "
            f"{clip(flatten(done[0].text), 80)!r}. Only a note that fades in three days tells of it."
        )
        fix = f"Commit it, or record it with `{context.command('ledger', 'done')} KEY`."
        yield ShadowItem(
            "notes:finished work with no commit", "blind", sight, why, fix, 0.12 if sight == "seen" else 0.35
        )
