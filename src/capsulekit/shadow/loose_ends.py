"""Work that no encoder may show: what git holds uncommitted, stashed or unpushed, and what only a note tells."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from capsulekit.config.context import Context
from capsulekit.config.snippets import section_toml
from capsulekit.shadow.coverage import SEEN, Sight, shown_text
from capsulekit.shadow.results import ShadowItem
from capsulekit.sources.git import git
from capsulekit.store import notes
from capsulekit.system.worktrees import checkout_of
from capsulekit.text.lines import clip, count, flatten, one_line
from capsulekit.wake.deliveries import Delivery

_RISK, _SLIGHT_RISK = 0.3, 0.12
_UNPUSHED = "git log --branches --not --remotes --simplify-by-decoration --format=%D"


def in_git(context: Context, deliveries: Sequence[Delivery]) -> Iterator[ShadowItem]:
    working = [each for each in deliveries if each.has_space and not each.failure]

    def item(name: str, why: str, command: str, names: Sequence[str], *, by_git_source: bool) -> ShadowItem:
        verb = " ".join(command.split()[:2])
        is_seen = any((by_git_source and each.source == "git") or verb in each.code for each in working)
        fix = section_toml(title=name.capitalize(), source="command", command=command)
        fix = section_toml(title="Repository", source="git") if by_git_source else fix
        said, risk = _sight(names, shown_text(deliveries, "deliberate")), _RISK * (SEEN if is_seen else 1)
        return ShadowItem(f"git:{name}", "seen" if is_seen else "blind", said, one_line(why, 400), fix, risk)

    changed = [line[3:] for line in _lines(context, "git status --porcelain -- .")]
    if names := [Path(each).name for each in changed if each not in ("capsule.toml", ".gitignore")]:
        why = f"{count(len(names), 'uncommitted change')}. The next instance may redo or overwrite that work."
        yield item("uncommitted work", why, "git status --short", names, by_git_source=True)
    if stashes := _lines(context, "git stash list"):
        why = f"{count(len(stashes), 'stash', 'stashes')}. The next instance may write that work again."
        yield item("stashes", why, "git stash list", ["stash"], by_git_source=False)
    tips = _lines(context, f"{_UNPUSHED} --decorate-refs=refs/heads") if _lines(context, "git remote") else []
    if heads := [name for line in tips for name in line.split(", ") if name]:
        why = f"Unpushed: {', '.join(heads)}. The next instance may take that work for published, or not know of it."
        is_current = heads == _lines(context, "git branch --show-current")
        yield item("unpushed branches", why, _UNPUSHED, heads, by_git_source=is_current)


def in_notes(context: Context, deliveries: Sequence[Delivery]) -> Iterator[ShadowItem]:
    db, now = context.db, context.db.now()
    for kind, risk in (("priority", _RISK), ("decision", _RISK), ("mood", _SLIGHT_RISK)):
        if bare := [note for note in notes.newest_open(db, context.agent, kind, now, 100)[0] if not note.why]:
            why = (
                f"{count(len(bare), f'{kind} note')} with no reason, such as {clip(flatten(bare[0].text), 80)!r}. "
                "The next instance may overturn it, or keep to it after the reason has gone."
            )
            close, again = ("note", "close", str(bare[0].id)), ("note", kind, "--why", "REASON", "--", bare[0].text)
            fix = f"{context.command(*close)} && {context.command(*again)}"
            yield ShadowItem(f"notes:{kind} without a reason", "blind", "blind", why, fix, risk)
    committed_at = max(map(int, _lines(context, "git log --all -1 --format=%ct")), default=0)
    finished, _ = notes.newest_open(db, context.agent, "done", now, 100)
    finished = [note for note in finished if note.written_at > committed_at + 600]
    if done := [flatten(note.text) for note in finished]:
        why = (
            f"{count(len(done), 'piece')} of finished work left no commit, such as {clip(done[0], 80)!r}. "
            "Only a note that fades in three days tells of it."
        )
        closing = context.command("note", "close", *(str(note.id) for note in finished))
        fix = f"Commit it. Or record it with `{context.command('ledger', 'done')} KEY`, and then run `{closing}`."
        said = _sight(done, shown_text(deliveries))
        risk = _SLIGHT_RISK if said == "seen" else _RISK
        yield ShadowItem("notes:finished work with no commit", "blind", said, why, fix, risk)


def _lines(context: Context, command: str) -> list[str]:
    """None outside a repository. Raises `SourceError` or `TimeoutError` if git cannot tell."""
    project = context.paths.project
    return git(project, *command.split()[1:], timeout=3).splitlines() if checkout_of(project) else []


def _sight(names: Sequence[str], text: str) -> Sight:
    told = [name.lower() in text for name in names]
    return "seen" if all(told) else "partial" if any(told) else "blind"
