"""State that is in no table or file: git, missing reasons, work with no commit, and actions that no key covers."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from capsulekit.boot.deliveries import Delivery
from capsulekit.context import Context
from capsulekit.handoff.outward import outward_actions
from capsulekit.ledger.book import by_state
from capsulekit.shadow.coverage import DELIBERATE_PARTS, Sight, shown_text
from capsulekit.shadow.items import ShadowItem
from capsulekit.sources.git import git
from capsulekit.starter.template import section_toml
from capsulekit.store import messages, notes
from capsulekit.text import clip, count, flatten, one_line

_GIT_SECONDS = 3
_CALLS_LOOKED_AT = 3000


def in_git(home: Path, deliveries: Sequence[Delivery]) -> Iterator[ShadowItem]:
    """Raises `SourceError` or `TimeoutError` if git cannot tell."""
    if not has_repository(home):
        return

    def lines(*arguments: str) -> list[str]:
        return git(home, *arguments, timeout=_GIT_SECONDS).splitlines()

    working = [each for each in deliveries if each.has_space and not each.failure]
    said = shown_text(each for each in deliveries if each.part in DELIBERATE_PARTS)

    def item(
        name: str, why: str, risk: float, command: str, *, by_git_source: bool, names: Sequence[str]
    ) -> ShadowItem:
        is_seen = any(
            (by_git_source and each.source == "git") or f"git {command.split()[1]}" in each.window for each in working
        )
        fix = (
            section_toml(title="Repository", source="git")
            if by_git_source
            else section_toml(title=name.capitalize(), source="command", command=command)
        )
        told = sum(each.lower() in said for each in names)
        deliberate: Sight = "blind" if not told else "seen" if told == len(names) else "partial"
        return ShadowItem(
            f"git:{name}",
            "seen" if is_seen else "blind",
            deliberate,
            one_line(why, 400),
            fix,
            risk * (0.1 if is_seen else 1),
        )

    if changed := [
        line[3:] for line in lines("status", "--porcelain", "--", ".") if line[3:] not in ("capsule.toml", ".gitignore")
    ]:
        why = f"{count(len(changed), 'uncommitted change')}. The next instance may redo or overwrite that work."
        yield item(
            "uncommitted work",
            why,
            0.3,
            "git status --short",
            by_git_source=True,
            names=[Path(each).name for each in changed],
        )
    if stashes := lines("stash", "list"):
        why = f"{count(len(stashes), 'stash', 'stashes')}. The next instance may write that work again."
        yield item("stashes", why, 0.32, "git stash list", by_git_source=False, names=["stash"])
    unpushed = "git log --branches --not --remotes --simplify-by-decoration --format=%D"
    heads = [
        name
        for line in (lines(*unpushed.split()[1:], "--decorate-refs=refs/heads") if lines("remote") else ())
        for name in line.split(", ")
        if name
    ]
    if heads:
        why = f"Unpushed: {', '.join(heads)}. The next instance may take that work for published, or not know of it."
        yield item(
            "unpushed branches",
            why,
            0.28,
            unpushed,
            by_git_source=heads == lines("branch", "--show-current"),
            names=heads,
        )


def has_repository(home: Path) -> bool:
    return any((folder / ".git").exists() for folder in (home, *home.parents))


def in_notes(context: Context, deliveries: Sequence[Delivery]) -> Iterator[ShadowItem]:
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
    commits = (
        git(context.home, "log", "--all", "-1", "--format=%ct", timeout=_GIT_SECONDS)
        if has_repository(context.home)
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


def in_transcripts(context: Context, deliveries: Sequence[Delivery]) -> Iterator[ShadowItem]:
    """An action is covered if it went through `once` or a guard, or if it names what a recent key names."""
    recorded = [row for rows, _ in by_state(context, 1000).values() for row in rows]
    calls, subjects = (
        {json.loads(row.call)[0] for row in recorded if row.call},
        {row.key.rpartition(":")[2].lower() for row in recorded},
    )
    uncovered: dict[str, list[tuple[str, str, str]]] = {}
    for call, result in messages.latest_calls(context.db, context.agent, _CALLS_LOOKED_AT):
        words = set(re.findall(r"[\w@.-]{2,}", call.text.lower()))
        if call.call_id in calls or "capsule once" in call.text or subjects & words:
            continue
        for name, _ in outward_actions(call.speaker or "", call.kind or "", call.text, result.text, succeeded=True):
            if not name.startswith(("commit", "push", "git ")):  # git is its own ledger
                step = (
                    "gh pr create"
                    if name.startswith("pull request")
                    else " ".join(re.findall(r"(?<!\S)[a-z_./][\w./-]*", name)[: 3 if name.startswith("gh") else 2])
                )
                uncovered.setdefault(step or name, []).append((call.ref, call.kind or "", name))
    said = shown_text(each for each in deliveries if each.part in DELIBERATE_PARTS)
    for step, found in uncovered.items():
        ref, kind, name = found[0]
        why = (
            f"{count(len(found), 'such action')} that no ledger key covers, the latest at {ref}. Nothing stops the "
            "next instance from doing one again."
        )
        guard = (
            {"tool": "shell", "match": f"{re.escape(step.split()[-1])}.*?(?P<id>\\d+)"}
            if kind == "shell"
            else {"tool": step}
        )
        fix = section_toml(**guard, key=f"{re.split(r'[ /_]', step)[-1]}:{{id}}").replace(
            "[[section]]", "[[guard]]  # make the key name what must happen once"
        )
        sight: Sight = "partial" if name.lower() in said else "blind"
        yield ShadowItem(f"transcripts:{step}", "blind", sight, why, fix, 0.4 if sight == "partial" else 0.5)
